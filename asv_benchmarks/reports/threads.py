"""What the threads gain. `cpu.py` publishes it."""

import timeit

import numba
import numpy as np

import fastgd

from ..benchmarks import common, loops

HEADER = "rows", "µs", "× one thread", "× a `prange` loop", "share of a threaded read"


@numba.njit(parallel=True)
def prange_gradient(X: np.ndarray, y: np.ndarray, theta: np.ndarray, parts: int) -> np.ndarray:
    """The rows must divide into `parts`."""
    sums, size = np.empty((parts, len(theta))), len(y) // parts
    for k in numba.prange(parts):
        sums[k] = loops.gradient(X[k * size :][:size], y[k * size :][:size], theta)
    return sums.sum(axis=0) / parts


@numba.njit(parallel=True, fastmath=True)
def threaded_read(X: np.ndarray, y: np.ndarray) -> float:
    return X.sum() + y.sum()


def scaling_row(m: int) -> list[object]:
    threads = fastgd.get_num_threads()
    X, y, theta = common.dense(32, m // threads * threads * 33)
    common.agree(fastgd.gradient(X, y, theta), prange_gradient(X, y, theta, threads))

    def alone() -> None:
        fastgd.set_num_threads(1)
        fastgd.gradient(X, y, theta)
        fastgd.set_num_threads(threads)

    runs = (
        lambda: fastgd.gradient(X, y, theta),
        alone,
        lambda: prange_gradient(X, y, theta, threads),
        lambda: threaded_read(X.ravel(), y),
    )
    calls = max(2_000_000 // m, 4)  # back to back, as in a fit
    ours, *others = common.fastest(
        *(lambda run=run: timeit.timeit(run, number=calls) for run in runs), rest=0.1
    )
    return [f"{m:,}", ours / calls * 1e6, *(other / ours for other in others)]


def rows() -> list[list[object]]:
    return [scaling_row(m) for m in (20_000, 50_000, 100_000, 1_000_000)]
