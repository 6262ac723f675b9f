"""Awkward fitting problems, and an optimum for each that owes nothing to fastgd."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.optimize
from scipy.special import expit, log_softmax, xlogy

from fastgd import Huber, Quantile, Tweedie


def has_kink(loss):
    return loss == "hinge" or isinstance(loss, Quantile)


def kink(loss, y):
    """The loss is the largest a·(target − h) for a from low to high."""
    return (2 * y - 1, y - 1, y) if loss == "hinge" else (y, loss.q - 1 + 0 * y, loss.q + 0 * y)


def losses(loss, h, y):
    """Value, slope and curvature."""
    r = h - y
    if loss == "squared":
        return r * r / 2, r, np.ones_like(r)
    if loss == "logistic":
        p = expit(h.astype(float))
        return y * np.logaddexp(0, -h) + (1 - y) * np.logaddexp(0, h), p - y, p * (1 - p)
    if isinstance(loss, Tweedie):
        p, mu = loss.power, np.exp(np.clip(h, -600, 600))
        if p == 1:
            value = xlogy(y, y) - y * h - y + mu
        elif p == 2:
            value = h - np.log(y) + y / mu - 1
        else:
            value = y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p)
        return value, (mu - y) * mu ** (1 - p), ((2 - p) * mu + (p - 1) * y) * mu ** (1 - p)
    if has_kink(loss):
        target, low, high = kink(loss, y)
        a = np.where(target > h, high, low)
        return a * (target - h), -a, np.zeros_like(r)
    slope = np.clip(r, -loss.delta, loss.delta)
    return slope * (r - slope / 2), slope, np.where(abs(r) <= loss.delta, 1.0, 0.0)


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray | None = None
    loss: object = "squared"
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    intercept: bool = True
    simpler: tuple = ()  # cases whose minima are also worth trying here
    slack: float = 0.0  # of J₀, for data that is itself rounded
    judged_as: object = None  # the same columns, without those that differ from others only by rounding
    huge: bool = False  # whether some entries are
    extra: object = None  # `penalty_factor`, `standardize_penalty` and `bounds`

    @property
    def options(self):
        names = "loss", "l1", "l2", "positive", "intercept"
        return {name: getattr(self, name) for name in names} | {"sample_weight": self.w} | (self.extra or {})

    @property
    def penalty(self):
        """Each coefficient's l1, l2, low and high."""
        extra, ones, X = self.extra or {}, np.ones(self.X.shape[1]), self.X[self.shares > 0].astype(float)
        p, spread = self.shares[self.shares > 0], ones
        if extra.get("standardize_penalty"):
            spread = np.sqrt(p @ (X - p @ X * self.intercept) ** 2)
            spread[np.ptp(X, axis=0) == 0 if self.intercept else spread == 0] = 1
        factor, (low, high) = (
            extra.get("penalty_factor", 1),
            extra.get("bounds", (0 if self.positive else -np.inf, np.inf)),
        )
        return self.l1 * factor * spread, self.l2 * factor * spread**2, low * ones, high * ones

    def price(self, coef):
        l1, l2, *_ = self.penalty
        return (l1 * abs(coef) + l2 / 2 * coef**2).sum()

    def parts(self, unit):
        """Bounds on the two parts, each at least 0, whose difference is a coefficient in this unit."""
        _, _, low, high = self.penalty
        ends = np.array([np.r_[low, -high], np.r_[high, -low]]).clip(0)
        return list(
            np.divide(ends, np.r_[unit, unit], 0 * np.isfinite(ends) * 1.0, where=np.r_[unit, unit] > 0).T
        )

    @property
    def of_residual(self):
        return self.loss == "squared" or isinstance(self.loss, Huber | Quantile)

    @property
    def shares(self):
        w = np.ones(len(self.y)) if self.w is None else self.w
        return w / w.sum()

    def rows(self, kept):
        w = None if self.w is None else self.w[kept]
        return replace(self, X=self.X[kept], y=self.y[kept], w=w, simpler=(), judged_as=None)

    def cost(self, intercept, coef):
        coef = np.asarray(coef, np.longdouble)
        values = losses(self.loss, intercept + self.X.astype(np.longdouble) @ coef, self.y)[0]
        return float(self.shares @ values + self.price(coef))

    def baseline(self):
        zeros = np.clip(0, *self.penalty[2:])
        if not self.intercept:
            return self.cost(0, zeros)
        h = self.X @ zeros
        low, high = (
            ((self.y - h).min(), (self.y - h).max()) if self.of_residual else (-100 - h.max(), 100 - h.min())
        )
        for _ in range(300):
            middle = (low + high) / 2
            rising = self.shares @ losses(self.loss, h + middle, self.y)[1] > 0
            low, high = (low, middle) if rising else (middle, high)
        return self.cost(middle, zeros)

    def rivals(self, found):
        """The costs and the coefficients that SciPy reaches, from scratch and from the fit `found`."""
        case = self.judged_as or self
        models = [model for other in (case, *case.simpler) for model in other.candidates(found)]
        return np.array([case.cost(*model) for model in models]), [coef for _, coef in models]

    def lowest_cost(self, found):
        return np.nanmin(self.rivals(found)[0])

    def candidates(self, found):
        p, n, J0 = self.shares, self.X.shape[1], self.baseline() or 1.0
        centre = p @ self.X if self.intercept else np.zeros(n)
        varies = np.ptp(self.X[p > 0], axis=0) > 0 if self.intercept else self.X[p > 0].any(axis=0)
        Z = (self.X - centre) * varies
        reach = (self.of_residual and np.sqrt(p @ (self.y - p @ self.y * self.intercept) ** 2)) or 1.0
        l1, l2, least, most = self.penalty
        unit = np.where(varies, reach / np.sqrt(p @ Z**2 + l2 + ~varies), 0)
        level = p @ self.y if self.intercept and self.of_residual else 0.0

        def model(v):  # the intercept, and each coefficient as a difference of two that are ≥ 0
            return level + v[0] * reach * self.intercept, ((v[1 : n + 1] - v[n + 1 :]) * unit).clip(
                least, most
            )

        def objective(v):
            b, coef = model(v)
            values, slopes, _ = losses(self.loss, b + Z @ coef, self.y)
            smooth = ((p * slopes) @ Z + l2 * coef) * unit
            J = p @ values + (l2 / 2 * coef) @ coef + l1 * unit @ (v[1 : n + 1] + v[n + 1 :])
            slope = np.r_[p @ slopes * reach * self.intercept, smooth + l1 * unit, l1 * unit - smooth]
            return J / J0, slope / J0

        theirs = np.divide(found.coef, unit, np.zeros(n), where=varies)
        b = (found.intercept + centre @ found.coef - level) / reach
        starts = np.zeros(2 * n + 1), np.r_[b, np.maximum(theirs, 0), np.maximum(-theirs, 0)]
        bounds = [(None, None), *self.parts(unit)]
        limits = {"ftol": 0, "gtol": 0, "maxiter": 300, "maxcor": 30}
        models = [
            model(scipy.optimize.minimize(objective, start, jac=True, bounds=bounds, options=limits).x)
            for start in starts
        ]
        if has_kink(self.loss):  # a linear programme, with any l2 replaced by its tangent at `found`
            (target, low, high), m = kink(self.loss, self.y), len(p)
            tangent, A = l2 * found.coef * unit, Z * unit / reach
            prices = np.r_[0, l1 * unit + tangent, l1 * unit - tangent, reach * p * high, -reach * p * low]
            solution = scipy.optimize.linprog(
                prices / J0,
                A_eq=np.c_[np.full(m, float(self.intercept)), A, -A, np.eye(m), -np.eye(m)],
                b_eq=np.clip((target - level) / reach, -1e15, 1e15),
                bounds=bounds + [(0, None)] * 2 * m,
            ).x
            if solution is not None:
                v = np.r_[solution[0], np.maximum(solution[1 : 2 * n + 1], 0)]
                models += [model(starts[1] + share * (v - starts[1])) for share in 0.1 ** np.arange(7)]
        elif not (
            self.l1 or np.isfinite([least, most]).any()
        ):  # Newton's method, by SVD, sees nearly collinear columns
            b, coef = models[1]
            A = np.c_[np.full(len(p), float(self.intercept)), Z * unit / reach]
            ridge = np.c_[np.zeros(n), np.diag(np.sqrt(l2) * unit / reach)]
            for _ in range(4):
                _, slopes, bends = losses(self.loss, b + Z @ coef, self.y)
                root = np.sqrt(p * np.maximum(bends, 1e-9))
                wanted = np.r_[-np.divide(p * slopes, root, 0 * p, where=p > 0), -np.sqrt(l2) * coef]
                if not np.isfinite(wanted).all():
                    break
                step = np.linalg.lstsq(np.r_[A * root[:, None], ridge], wanted, rcond=1e-8)[0]
                b, coef = b + step[0], coef + step[1:] * unit / reach
                models.append((b, coef))
        return [(b - centre.astype(np.longdouble) @ coef, coef) for b, coef in models]


class SoftmaxCase(Case):
    def cost(self, intercept, coef):
        coef = np.asarray(coef, np.longdouble)
        h = intercept + self.X.astype(np.longdouble) @ coef.T
        h -= h.max(axis=1, keepdims=True)
        values = np.log(np.exp(h).sum(axis=1)) - h[np.arange(len(h)), self.y.astype(int)]
        return float(self.shares @ values + self.price(coef))

    def baseline(self):
        shares = np.bincount(self.y.astype(int), self.shares)
        price = len(shares) * self.price(np.clip(0, *self.penalty[2:]))
        return price + (-xlogy(shares, shares).sum() if self.intercept else np.log(len(shares)))

    def candidates(self, found):
        p, (k, n) = self.shares, found.coef.shape
        centre = p @ self.X if self.intercept else np.zeros(n)
        varies = np.ptp(self.X[p > 0], axis=0) > 0 if self.intercept else self.X[p > 0].any(axis=0)
        Z, Y = (self.X - centre) * varies, self.y[:, None] == np.arange(k)
        l1, l2, least, most = self.penalty
        unit = np.where(varies, 1 / np.sqrt(p @ Z**2 + l2 + ~varies), 0)

        def model(v):
            up, down = v[k:].reshape(2, k, n)
            return v[:k] * self.intercept, ((up - down) * unit).clip(least, most)

        def objective(v):
            (b, coef), price = model(v), np.tile(l1 * unit, 2 * k)
            logs = log_softmax(b + Z @ coef.T, axis=1)
            slopes = (np.exp(logs) - Y).T * p
            smooth = ((slopes @ Z + l2 * coef) * unit).ravel()
            J = -p @ logs[Y] + (l2 / 2 * coef**2).sum() + price @ v[k:]
            return J, np.r_[slopes.sum(axis=1) * self.intercept, np.r_[smooth, -smooth] + price]

        theirs = np.divide(found.coef, unit, np.zeros((k, n)), where=varies).ravel()
        start = np.r_[found.intercept + found.coef @ centre, np.maximum(theirs, 0), np.maximum(-theirs, 0)]
        bounds = [(None, None)] * k + self.parts(unit)[:n] * k + self.parts(unit)[n:] * k
        limits = {"ftol": 0, "gtol": 0, "maxiter": 300, "maxcor": 30}
        models = [
            model(scipy.optimize.minimize(objective, v, jac=True, bounds=bounds, options=limits).x)
            for v in (0 * start, start)
        ]
        return [(b - coef @ centre.astype(np.longdouble), coef) for b, coef in models]


def _as_classes(case, rank, k):
    y, counted = np.floor(rank * k), case.shares > 0
    present = np.unique(y[counted])
    if len(present) < 2:
        y[np.flatnonzero(counted)[0]], present = -1, np.r_[-1, present]
    changed = SoftmaxCase(**vars(case) | {"loss": "softmax", "judged_as": None, "simpler": ()})
    changed.y = np.searchsorted(present, y).clip(max=len(present) - 1).astype(float)
    for other in case.simpler:  # without the huge rows
        changed.simpler += (changed.rows((case.X[:, None] == other.X).all(axis=2).any(axis=1)),)
    return changed


def draw(seed, smooth=False):
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.25):
        return rng.random() < chance

    m, n = int(rng.choice([3, 8, 40, 300])), int(rng.choice([1, 2, 5, 12]))
    X = rng.standard_t(1.5, (m, n)) if sometimes() else rng.normal(size=(m, n))
    X += rng.choice([0, 1, 10]) * X[:, :1]
    if sometimes():
        X[:, -1] = rng.random(m) < 0.03  # rare
    if n > 2 and sometimes():
        X[:, 1] = X[:, 0] - X[:, 2] + rng.choice([0, 1e-3, 1e-6]) * rng.normal(size=m)
    if sometimes():
        X[:, rng.integers(n)] = 0.1
    h = X @ (rng.normal(size=n) / (X.std(axis=0) + 0.1))
    if sometimes():
        X += rng.choice([0, 10, 1e5], n)
    if sometimes(0.5):
        X *= 10 ** rng.uniform(-8, 8, n)

    case = Case(X, h, intercept=not sometimes(0.2), loss=str(rng.choice(["squared", "huber", "logistic"])))
    if case.loss == "logistic":
        case.y = (rng.random(m) < expit(h * rng.choice([0.5, 5]))).astype(float)
    else:
        unit = 10 ** rng.uniform(-8, 8) if sometimes(0.5) else 1.0
        case.y = unit * (h + rng.choice([0, 0.1, 1]) * rng.standard_t(2, m) + rng.choice([0, 1e3]))
        if case.loss == "huber":
            case.loss = Huber(1.0 if sometimes(0.1) else unit * rng.choice([0.01, 1]))
    if sometimes(0.4):
        case.w = np.r_[1.0, rng.lognormal(0, 2, m - 1) * (rng.random(m - 1) > 0.2)]
    if sometimes(0.4):
        case.l2 = 10 ** rng.uniform(-6, 1)
    if not smooth:
        case.l1, case.positive = sometimes(0.3) * 10 ** rng.uniform(-4, 0), sometimes(0.2)
    return case


OTHER_LOSSES = {
    "poisson": Tweedie(1.0),
    "tweedie": Tweedie(1.6),
    "gamma": Tweedie(2.0),
    "quantile": Quantile(0.8),
    "hinge": "hinge",
    "softmax": "softmax",
}


def with_loss(case, name, seed):
    """The same rows, with targets in the range of another loss."""
    rng, loss, judge = np.random.default_rng([seed, 2]), OTHER_LOSSES[name], case.judged_as
    rank = (case.y + (case.loss == "logistic") * rng.random(len(case.y))).argsort().argsort() / len(case.y)
    if name == "softmax":
        if not case.shares[1:].any():  # there must be two classes
            case, judge = draw(seed, smooth=True), None
            case.w = None
        blurred = (rank + rng.choice([0, 0.05, 0.5]) * rng.normal(size=len(rank))).clip(0, 0.99)
        case = _as_classes(case, blurred, rng.choice([2, 3, 5]))
    if name in ("quantile", "softmax"):
        y = case.y
    elif name == "hinge":
        y = (rank >= rng.choice([0.5, 0.9])).astype(float)
    else:
        mean = np.exp(rng.choice([1, 6]) * (rank - 0.5))
        y = (rng.gamma(2, mean) if name == "gamma" else rng.poisson(mean)) * 10.0 ** rng.choice([-8, 0, 0, 8])
    changed = replace(case, loss=loss, y=y, simpler=case.simpler * (name == "softmax"), judged_as=None)
    if judge is not None:
        same_rows = len(judge.y) == len(y)
        changed.judged_as = replace(changed, X=judge.X) if same_rows else changed.rows(case.w > 0)
    return changed


def with_categories(case, seed):
    """With two full sets of dummies more, and the same data as a table with those as categories."""
    rng, counted = np.random.default_rng([seed, 3]), case.shares > 0
    table, sets = pd.DataFrame(case.X).add_prefix("x"), []
    for name, k in zip("ab", rng.choice([2, 3, 9], 2), strict=True):
        codes = rng.choice(k, len(case.y), p=rng.dirichlet(np.full(k, 0.7)))
        table[name] = pd.Categorical(codes)
        sets.append(codes[:, None] == np.unique(codes[counted]))

    def widened(one, rows=slice(None)):
        return replace(one, X=np.column_stack([one.X, np.hstack(sets)[rows]]), simpler=(), judged_as=None)

    changed, judge = widened(case), case.judged_as
    changed.simpler = tuple(
        changed.rows((case.X[:, None] == one.X).all(axis=2).any(axis=1)) for one in case.simpler
    )
    if judge is not None:
        same_rows = len(judge.y) == len(case.y)
        changed.judged_as = widened(judge) if same_rows else widened(judge.rows(judge.shares > 0), counted)
    return changed, table


def _huge(rng, size=None):
    return rng.choice([-1, 1, 1], size) * 10.0 ** rng.choice([9, 12, 15, 20, 30])


def _some_rows(rng, m):
    """Never the first, which has weight."""
    return np.isin(np.arange(m), rng.choice(np.arange(1, m), rng.choice([1, 1, 2, m // 5 + 1])))


def _huge_entries(rng, case):
    rows = _some_rows(rng, len(case.y))
    case.simpler, case.huge = (case.rows(~rows),), True
    case.X[rows, rng.integers(case.X.shape[1])] = _huge(rng)


def _huge_rows(rng, case):
    rows = _some_rows(rng, len(case.y))
    case.simpler, case.huge = (case.rows(~rows),), True
    case.X[rows] = _huge(rng) * (1 if rng.random() < 0.5 else rng.normal(size=case.X[rows].shape))


def _huge_targets(rng, case):
    rows = _some_rows(rng, len(case.y))
    if case.loss != "logistic":
        case.simpler = (case.rows(~rows),)
        case.y[rows] = _huge(rng, rows.sum())


def _wild_rows_of_no_weight(rng, case):
    rows = _some_rows(rng, len(case.y))
    case.w = (np.ones(len(rows)) if case.w is None else case.w) * ~rows
    case.judged_as = case.rows(~rows)
    case.X[rows] = rng.choice([0, 1e20, -1e100, 1.7e308])
    if case.loss != "logistic":
        case.y[rows] = rng.choice([0, 1e20, -1.7e308])


def _a_nearly_constant_column(rng, case):
    value, j = rng.choice([0.3, -7e9, 1e-5]), rng.integers(case.X.shape[1])
    case.X[:, j] = value
    case.judged_as = replace(case, X=case.X.copy())
    case.X[rng.random(len(case.y)) < 0.5, j] = np.nextafter(value, 9)


def _float32_dependence(rng, case):
    celsius = rng.uniform(-10, 35, len(case.y))
    case.X = np.c_[case.X, celsius, celsius + 273.15].astype(np.float32)
    case.X[:, :-2] = rng.normal(size=case.X[:, :-2].shape) * case.X[:, :-2].std(axis=0)  # no other dependence
    case.intercept, case.slack = True, 1e-3
    case.judged_as = replace(case, X=np.c_[case.X[:, :-1], case.X[:, -2].astype(float) + 273.15])


def _partly_separable(rng, case):
    m = len(case.y)
    dummies = np.eye(8)[rng.choice(8, m, p=[0.65] + [0.05] * 7)]
    case.loss, case.y = (
        "logistic",
        np.where(dummies[:, :7:2].any(axis=1) & (rng.random() < 0.5), 0, rng.random(m) < 0.5),
    )
    case.X, case.y = np.c_[case.X, dummies[:, rng.integers(2) :]], np.where(dummies[:, 1], 1.0, case.y)


def _one_hot(rng, case):
    """Full sets of dummies, with rare levels and levels of one class."""
    m = len(case.y)
    sets = [
        np.eye(k)[rng.choice(k, m, p=rng.dirichlet(np.full(k, 0.7)))] for k in rng.choice([2, 2, 5, 9], 3)
    ]
    case.X = np.column_stack(
        [case.X[:, : rng.integers(2)] * 0 + rng.normal(size=(m, 1)), *sets[: rng.integers(1, 4)]]
    )
    case.loss, case.y = "logistic", (rng.random(m) < 0.3) * (1 - case.X[:, -1])
    case.l2 *= rng.random() < 0.3


def _float32_beside_a_coarse_column(rng, case):
    m = len(case.y)
    x, noise = rng.normal(size=(2, m))
    case.X = np.c_[
        1.7e9 + 3600 * rng.random(m), x, x + 0.01 * noise, np.eye(4)[rng.integers(4, size=m)]
    ].astype(np.float32)
    case.y = (
        (noise + rng.logistic(size=m) > 0) * 1.0 if case.loss == "logistic" else noise + rng.normal(size=m)
    )
    case.intercept, case.slack = True, (m < 10) * 1.0  # so few rows can be fitted by the time's rounding


def _a_small_l2_on_separable_classes(rng, case):
    case.loss, case.y = "logistic", (case.X[:, 0] > np.median(case.X[:, 0])) * 1.0
    case.l2 = 10 ** rng.uniform(-12, -4)


def _no_intercept_on_large_targets(rng, case):
    case.X, case.intercept = np.c_[case.X, np.eye(3)[rng.integers(3, size=len(case.y))]], False
    if case.loss != "logistic":
        case.y = case.y + 1e6 * case.y.std()


def _a_penalty_for_each_coefficient(rng, case):
    n, size = (
        case.X.shape[1],
        (1 if case.loss == "logistic" else case.y.std() or 1) / (case.X.std(axis=0) + abs(case.X[0]) + 1e-9),
    )
    case.extra = {"penalty_factor": rng.choice([0, 0.3, 1, 5], n), "standardize_penalty": rng.random() < 0.5}
    case.l2 = case.l2 or (not case.l1) * 0.01
    if case.positive or (case.l1 and rng.random() < 0.5):
        low = rng.choice([-np.inf, -0.5, 0, 0.2 * (rng.random() < 0.3)], n)
        high = np.maximum(low, rng.choice([np.inf, np.inf, 0.3, 0], n))
        case.positive, case.extra["bounds"] = False, (low * size, high * size)


DIRT = {
    spoil.__name__.strip("_").replace("_", " "): spoil
    for spoil in (
        _huge_entries,
        _huge_rows,
        _huge_targets,
        _wild_rows_of_no_weight,
        _a_nearly_constant_column,
        _float32_dependence,
        _partly_separable,
        _one_hot,
        _float32_beside_a_coarse_column,
        _a_small_l2_on_separable_classes,
        _no_intercept_on_large_targets,
        _a_penalty_for_each_coefficient,
    )
}


def draw_dirty(seed, kind, smooth=False):
    case = draw(seed, smooth)
    DIRT[kind](np.random.default_rng([seed, 1]), case)
    return case
