"""Whole jobs, each beside the fastest of the peers that reach its answer. `cpu.py` publishes them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
import padasip
import scipy.interpolate
import scipy.optimize
import skglm
import statsmodels.api
from sklearn import linear_model as sk
from sklearn.svm import LinearSVC
from sklearnex import linear_model as intel

import fastgd

from ..benchmarks import common

Run = Callable[[], np.ndarray]
SAME_COST = 1e-6  # fastgd's `tol`, and how far above a peer's cost it may end


class Job(NamedTuple):
    name: str
    size: str
    ours: Run
    peers: dict[str, Run]
    cost: Callable[[np.ndarray], Any] | None = None  # without one, the results themselves must agree


def measured(job: Job) -> list[object]:
    mine = job.ours()
    for name, peer in job.peers.items():
        if job.cost is None:
            common.agree(mine, peer(), 1e-6)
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


@numba.njit(fastmath=True)
def textbook_rls(X: np.ndarray, y: np.ndarray, forget: float) -> np.ndarray:
    n = X.shape[1]
    P, taps = 1e3 * np.eye(n), np.zeros(n)
    for t in range(len(y)):
        Px = P @ X[t]
        share = 1 / (forget + X[t] @ Px)
        step = share * (y[t] - X[t] @ taps)
        for i in range(n):
            taps[i] += step * Px[i]
        Px *= np.sqrt(share)
        for i in range(n):
            for j in range(n):
                P[i, j] = (P[i, j] - Px[i] * Px[j]) / forget
    return taps


def filters() -> Iterator[Job]:
    n, (signal, noise) = 64, np.random.default_rng(0).normal(size=(2, 30_000))
    X = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (n - 1, 0)), n)[:, ::-1].copy()
    desired = X @ np.cos(np.arange(n)) + noise

    def rls() -> np.ndarray:
        taps = np.zeros(n)
        fastgd.rls_filter(signal, desired, taps, fastgd.rls_state(taps, prior=1e-3), forget=0.9995)
        return taps

    yield Job(
        "RLS filter",
        size_of(X),
        rls,
        {"the textbook's, in `@njit`": lambda: textbook_rls(X, desired, 0.9995)},
    )
    yield Job(
        "Normalised LMS filter",
        size_of(X),
        lambda: fastgd.lms_filter(signal, desired, np.zeros(n), 0.2, normalized=True, eps=0.01)[0],
        {"padasip": lambda: padasip.filters.FilterNLMS(n, mu=0.2, eps=0.01, w="zeros").run(desired, X)[0]},
    )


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


def rows() -> list[list[object]]:
    kinds = least_squares, smooth_losses, kinks, penalties, filters, small_problems
    return [measured(job) for kind in kinds for job in kind()]
