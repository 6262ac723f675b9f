"""Whole jobs, each beside the fastest of the peers that reach its answer. `cpu.py` publishes them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import glum
import numba
import numpy as np
import pyfixest
import scipy.interpolate
import scipy.optimize
import skglm
import statsmodels.api
from sklearn import linear_model as sk
from sklearn.svm import LinearSVC
from sklearnex import linear_model as intel

import fastgd

from ..benchmarks import common, loops

Run = Callable[[], np.ndarray]
SAME_COST = 1e-6  # fastgd's `tol`, and how far above a peer's cost it may end


class Job(NamedTuple):
    name: str
    size: str
    ours: Run
    peers: dict[str, Run]
    cost: Callable[[np.ndarray], Any] | None = None  # without one, the results themselves must agree
    agreement: float = 1e-6


def measured(job: Job) -> list[object]:
    mine = job.ours()
    for name, peer in job.peers.items():
        if job.cost is None:
            common.agree(mine, peer(), job.agreement)
        else:
            allowed = job.cost(peer()) + SAME_COST * job.cost(0 * mine)
            np.testing.assert_array_less(job.cost(mine), allowed, f"{job.name}, beside {name}")
    ours, *times = common.fastest(job.ours, *job.peers.values(), rounds=3, rest=0.15)
    return [job.name, job.size, ours * 1e3, list(job.peers)[np.argmin(times)], min(times) / ours]


def size_of(X: Any) -> str:
    return " × ".join(f"{length:,}" for length in X.shape)


def features(m: int, n: int, matter: int | None = None) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    """Columns that correlate with their neighbours, and an h of variance 1 from `matter` of them."""
    rng = np.random.default_rng(n)
    X = rng.normal(size=(m, n))
    X += np.roll(X, 1, axis=1) * 0.6 + np.roll(X, 2, axis=1) * 0.4
    h = X @ (rng.normal(size=n) * (rng.permutation(n) < (matter or n)))
    return X, h / h.std(), rng


def fitting(name: str, X: Any, y: np.ndarray, peers: dict[str, Any], **options: Any) -> Job:
    """A peer is an estimator, or a function that returns theta."""
    objective = {key: value for key, value in options.items() if key not in ("intercept", "positive")}

    def theta_of(model: Any) -> np.ndarray:
        model.fit(X, y)
        theta = np.column_stack([np.ravel(model.intercept_), np.atleast_2d(model.coef_)]).squeeze()
        return theta[..., int(not options.get("intercept", True)) :]

    runs = {key: peer if callable(peer) else functools.partial(theta_of, peer) for key, peer in peers.items()}
    return Job(
        name,
        size_of(X),
        lambda: fastgd.fit(X, y, tol=SAME_COST, **options).theta,
        runs,
        lambda theta: fastgd.cost(X, y, theta, **objective),
    )


def normal_equations(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    sums = np.ones(len(X)) @ X
    gram = np.block([[len(X), sums], [sums[:, None], X.T @ X]])
    return np.linalg.solve(gram, np.concatenate([y.sum(axis=0)[None], X.T @ y])).T


def least_squares() -> Iterator[Job]:
    for m, n, k in (1_000_000, 32, 1), (20_000, 1000, 1), (100_000, 100, 20):
        X, h, rng = features(m, n)
        y = (h[:, None] + rng.normal(size=(m, k))).squeeze()
        peers = {
            "NumPy's normal equations": functools.partial(normal_equations, X, y),
            "scikit-learn-intelex": intel.LinearRegression(),
            "`Ridge`": sk.Ridge(1e-9),
        }
        yield fitting("Least squares" + f", {k} targets" * (k > 1), X, y, peers)


def smooth_losses() -> Iterator[Job]:
    X, h, rng = features(m := 300_000, 40)
    y = h + rng.standard_t(2, m)

    def huber(theta: np.ndarray) -> tuple[float, np.ndarray]:
        r = X @ theta[1:] + theta[0] - y
        slope = r.clip(-1, 1)
        return slope @ (r - slope / 2) / m, np.append(slope.mean(), slope @ X / m)

    def by_scipy() -> np.ndarray:
        return scipy.optimize.minimize(huber, np.zeros(41), jac=True, method="L-BFGS-B", tol=1e-6).x

    yield fitting("Huber", X, y, {"SciPy's L-BFGS": by_scipy}, loss=fastgd.Huber(1.0))
    peers = {
        "`LogisticRegression`": sk.LogisticRegression(),
        "scikit-learn-intelex": intel.LogisticRegression(tol=1),
    }
    yield fitting("Logistic", X, 1.0 * (h > rng.logistic(size=m)), peers, loss="logistic", l2=1 / m)
    counts = rng.poisson(np.exp(h / 2))
    for name, y, loss, model in [
        ("Poisson", counts, "poisson", sk.PoissonRegressor),
        ("Gamma", rng.gamma(2, np.exp(h / 2)), "gamma", sk.GammaRegressor),
        ("Tweedie", rng.gamma(counts), fastgd.Tweedie(1.5), sk.TweedieRegressor),
    ]:
        options = {"alpha": 0, "tol": 1e-3} | ({"power": 1.5} if name == "Tweedie" else {})
        peers = {f"`{model.__name__}`, {s}": model(solver=s, **options) for s in ("lbfgs", "newton-cholesky")}
        yield fitting(name, X, y, peers, loss=loss)
    X, _, rng = features(m := 50_000, 100)
    y = np.argmax(X @ rng.normal(0, 0.15, (100, 10)) + rng.gumbel(size=(m, 10)), axis=1)
    peers = {
        "`LogisticRegression`": sk.LogisticRegression(),
        "scikit-learn-intelex": intel.LogisticRegression(tol=1),
    }
    yield fitting("Softmax, 10 classes", X, y, peers, loss="softmax", l2=1 / m)


def kinks() -> Iterator[Job]:
    X, h, rng = features(m := 100_000, 20)
    y, A = h + rng.laplace(size=m), np.column_stack([np.ones(m), X])
    peers = {"statsmodels": lambda: statsmodels.api.QuantReg(y, A).fit(0.75, p_tol=1e-4).params}
    yield fitting("Quantile", X, y, peers, loss=fastgd.Quantile(0.75))
    svm = LinearSVC(C=0.01, loss="hinge", fit_intercept=False, tol=1e-2, max_iter=10**5)
    labels = 1.0 * (y > 0)
    yield fitting("Hinge", X, labels, {"`LinearSVC`": svm}, loss="hinge", l2=100 / m, intercept=False)


def penalties() -> Iterator[Job]:
    X, h, rng = features(500_000, 50, matter=15)
    y = h + rng.normal(size=len(h))
    yield fitting("Lasso", X, y, {"`Lasso`": sk.Lasso(0.02, precompute=True)}, l1=0.02)
    X, h, rng = features(600, 12_000, matter=30)
    X, y = np.asfortranarray(X - X.mean(axis=0)), h - h.mean() + rng.normal(0, 0.3, len(h))
    peers = {"skglm": skglm.Lasso(0.03, tol=1e-3), "`Lasso`": sk.Lasso(0.03)}
    yield fitting("Lasso", X, y, peers, l1=0.03)

    grid = np.abs(y @ X).max() / len(y) * np.geomspace(1, 0.02, 100)

    def lars() -> np.ndarray:
        knots, _, coef = sk.lars_path(X, y - y.mean(), method="lasso", alpha_min=grid[-1], max_iter=5000)
        return scipy.interpolate.make_interp_spline(knots[::-1], coef.T[::-1], k=1)(grid)

    yield Job(
        "Lasso path, 100 penalties",
        size_of(X),
        lambda: fastgd.fit_path(X, y, l1=grid, tol=SAME_COST).coef,
        {"`lars_path`": lars, "`lasso_path`": lambda: sk.lasso_path(X, y - y.mean(), alphas=grid)[1].T},
        lambda coef: np.var(coef @ X.T - y, axis=1) / 2 + grid * np.abs(coef).sum(axis=1),
    )
    labels = 1.0 * (3 * h > rng.logistic(size=len(h)))
    l1s = np.abs((labels - labels.mean()) @ X).max() / len(y) * np.geomspace(1, 0.02, 100)

    def by_skglm() -> np.ndarray:
        model = skglm.SparseLogisticRegression(warm_start=True, tol=1e-4)
        fits = (model.set_params(alpha=l1).fit(X, labels) for l1 in l1s)
        return np.array([np.append(one.intercept_, one.coef_) for one in fits])

    yield Job(
        "Lasso path, logistic",
        size_of(X),
        lambda: fastgd.fit_path(X, labels, l1=l1s, loss="logistic", tol=SAME_COST).theta,
        {"skglm": by_skglm},
        lambda path: np.array(
            [fastgd.cost(X, labels, t, loss="logistic", l1=a) for t, a in zip(path, l1s, strict=True)]
        ),
    )
    A, b = np.ascontiguousarray(X[:300, :400]), y[:300]
    peers = {"SciPy's `nnls`": lambda: scipy.optimize.nnls(A, b)[0]}
    yield fitting("Non-negative least squares", A, b, peers, positive=True, intercept=False)
    S, h, _ = common.sparse(m := 200_000, 20_000)
    peers = {
        "liblinear": sk.LogisticRegression(solver="liblinear", l1_ratio=1, fit_intercept=False, tol=1e-2)
    }
    yield fitting(
        "Sparse logistic with `l1`", S, 1.0 * (h > 0), peers, loss="logistic", l1=1 / m, intercept=False
    )


def categories() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    for levels in (5, 10, 30, 250), (5, 10, 30, 250, 3000):
        frame, h = common.table(500_000, 6, levels)
        yield _poisson_on_categories(frame, rng.poisson(np.exp(h - 1)), sum(levels))
    frame, h = common.table(1_000_000, 3, (50_000, 5000))
    yield _fixed_effects("squared", frame.assign(y=h + rng.normal(size=len(h))), pyfixest.feols)
    yield _fixed_effects("poisson", frame.assign(y=rng.poisson(np.exp(h))), pyfixest.fepois)


def _poisson_on_categories(frame: Any, y: np.ndarray, levels: int) -> Job:
    peer = glum.GeneralizedLinearRegressor(family="poisson", alpha=1e-5, l1_ratio=0, gradient_tol=1e-3)
    return Job(
        f"Categories: Poisson, {levels:,} levels",
        size_of(frame),
        lambda: fastgd.fit(frame, y, loss="poisson", l2=1e-5, tol=SAME_COST).coef[:6],
        {"glum": lambda: peer.fit(frame, y).coef_[:6]},
        agreement=1e-2,
    )


def _fixed_effects(loss: str, frame: Any, peer: Callable[..., Any]) -> Job:
    formula, options = "y ~ x0 + x1 + x2 | c0 + c1", {"vcov": "iid", "lean": True, "store_data": False}
    return Job(
        f"Categories: {loss.replace('p', 'P')}, 55,000 fixed effects",
        size_of(frame.drop(columns="y")),
        lambda: fastgd.fit(frame, "y", loss=loss, tol=SAME_COST).coef[:3],
        {"pyfixest": lambda: peer(formula, frame, **options).coef().to_numpy()},
        agreement=1e-4,
    )


@numba.njit(parallel=True)
def newton_for_each(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    thetas = np.empty((len(X), X.shape[2] + 1))
    for k in numba.prange(len(X)):
        thetas[k] = loops.newton(X[k], y[k])
    return thetas


def small_problems() -> Iterator[Job]:
    (X, y, _), window = common.dense(6, 7 * 400_000), 200

    def running_sums() -> np.ndarray:
        gram, right = (np.cumsum(X[:, :, None] * other[:, None], axis=0) for other in (X, y[:, None]))
        return np.linalg.solve(gram[window:] - gram[:-window], right[window:] - right[:-window])[..., 0]

    yield Job(
        "Rolling fits",
        size_of(X),
        lambda: fastgd.fit_rolling(X, y, window, intercept=False).theta[window:],
        {"NumPy's running sums": running_sums},
    )
    A, b = X.reshape(-1, 80, 6), y.reshape(-1, 80)
    yield Job(
        "A fit for each group",
        size_of(A),
        lambda: fastgd.fit_many(A, b, intercept=False).theta,
        {"NumPy's normal equations": lambda: np.linalg.solve(A.mT @ A, A.mT @ b[..., None])[..., 0]},
    )
    stack, labels = X.reshape(-1, 200, 6), 1.0 * (y > 3 * np.roll(y, 1)).reshape(-1, 200)
    yield Job(
        "A logistic fit for each group",
        size_of(stack),
        lambda: fastgd.fit_many(stack, labels, loss="logistic").theta,
        {"a skilled Newton loop in `prange`": lambda: newton_for_each(stack, labels)},
        agreement=1e-4,
    )


def rows() -> list[list[object]]:
    kinds = least_squares, smooth_losses, kinks, penalties, categories, small_problems
    return [measured(job) for kind in kinds for job in kind()]
