"""Data, peers and a stopwatch, shared by the asv suite and the reports."""

import time
from collections.abc import Callable

import numba
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.linear_model import SGDRegressor

import fastgd

Data = tuple[np.ndarray, np.ndarray, np.ndarray]


def dense(n: int, numbers: int = 1 << 23, dtype: str = "float64", order: str = "C") -> Data:
    """X, y and a theta, with about `numbers` values in X and y together."""
    rng, m = np.random.default_rng(n), numbers // (n + 1)
    X = rng.standard_normal((m, n), dtype) if order == "C" else rng.standard_normal((n, m), dtype).T
    y = np.einsum("ij,j", X, rng.standard_normal(n, dtype)) + rng.standard_normal(m, dtype)
    return X, y, np.zeros(n + 1, dtype)


def sparse(m: int, n: int, per_row: int = 20) -> Data:
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((m, n), density=per_row / n, format="csr", rng=rng)
    X.data -= 0.5
    return X, X @ rng.normal(size=n) + rng.normal(size=m), np.zeros(n + 1)


def optimising(optimizer: object, theta: np.ndarray) -> dict[str, object]:
    return {"optimizer": optimizer, "state": fastgd.optimizer_state(optimizer, theta)}


def agree(ours: np.ndarray, theirs: np.ndarray, tol: float = 1e-9) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tol * np.abs(theirs).max())


def fastest(*runs: Callable[[], object], rounds: int = 5, rest: float = 0.0) -> np.ndarray:
    """Each run's least time. They take turns, after a rest in which BLAS threads stop spinning."""

    def once(run: Callable[[], object]) -> float:
        time.sleep(rest)
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    return np.min([[once(run) for run in runs] for _ in range(rounds)], axis=0)


@numba.njit(fastmath=True)
def read_through(X: np.ndarray, y: np.ndarray) -> float:
    """The memory limit of a pass."""
    return X.sum() + y.sum()


def read(X: np.ndarray, y: np.ndarray) -> float:
    return read_through(X.ravel("K"), y)


def numpy_gradient(X: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
    residual = X @ theta[1:]
    residual -= y
    residual += theta[0]
    return np.concatenate([[residual.mean()], residual @ X / len(y)])


def table(m: int, n: int, levels: tuple[int, ...]) -> tuple[pd.DataFrame, np.ndarray]:
    """n numbers and some categories, most of whose levels are rare, and an h that depends on them all."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(m, n))).add_prefix("x")
    h = frame.to_numpy().sum(axis=1) / 10
    for k, count in enumerate(levels):
        codes = (count * rng.random(m) ** 3).astype(int)
        frame[f"c{k}"], h = pd.Categorical(codes), h + rng.normal(0, 0.3, count)[codes]
    return frame, h


def sklearn_sgd(X: np.ndarray, y: np.ndarray, lr: float, epochs: int, **options: bool) -> SGDRegressor:
    model = SGDRegressor(penalty=None, learning_rate="constant", eta0=lr, max_iter=epochs, tol=None)
    return model.set_params(**options).fit(X, y)
