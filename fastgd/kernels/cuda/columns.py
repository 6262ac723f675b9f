"""Passes in which a thread keeps to its columns and takes every `groups`-th row, and the final sum."""

import functools
import math
from typing import Any

import numpy as np
from numba import cuda, float64

from .functions import at, device

# What `survey` finds for each column: sums, and then least values.
SUM, SQUARES, DROWNED, LOG_DROWNED, LOW, MINUS_HIGH, FIRST_NONFINITE = range(7)
STATISTICS = 7
SHARING = 4  # columns that share each read of a slope


@device
def _place(task: int, groups: int, n: int, by_column: bool) -> tuple[int, int]:
    """The group and the column, such that neighbouring threads read neighbouring addresses."""
    return (task % groups, task // groups) if by_column else (task // n, task % n)


@functools.cache
def fold_kernel(threads: int) -> Any:
    def fold(parts: Any, count: int, sums: int, out: Any) -> None:
        """A block for each run of `count` parts. The first `sums` give their sum, the rest their least."""
        me, run, shared = cuda.threadIdx.x, cuda.blockIdx.x, cuda.shared.array(threads, float64)
        total = 0.0 if run < sums else math.inf
        for k in range(run * count + me, (run + 1) * count, threads):
            total = total + parts[k] if run < sums else min(total, parts[k])
        shared[me], half = total, threads // 2
        while half:
            cuda.syncthreads()
            if me < half:
                shared[me] = (
                    shared[me] + shared[me + half] if run < sums else min(shared[me], shared[me + half])
                )
            half //= 2
        if me == 0:
            out[run] = shared[0]

    return cuda.jit(fold)


@cuda.jit
def column_products(X: Any, shape: Any, by_column: bool, shift: Any, slopes: Any, parts: Any) -> None:
    """`slopes @ (X − shift)`, the second of two passes."""
    m, n, groups = shape
    width = (n + SHARING - 1) // SHARING
    for task in range(cuda.grid(1), groups * width, cuda.gridsize(1)):
        group, first = _place(task, groups, width, by_column)
        totals, centres = cuda.local.array(SHARING, float64), cuda.local.array(SHARING, float64)
        for k in range(SHARING):
            totals[k], centres[k] = 0.0, shift[min(first + k * width, n - 1)]
        for i in range(group, m, groups):
            for k in range(SHARING):
                totals[k] += slopes[np.uint64(i)] * (at(X, i, min(first + k * width, n - 1)) - centres[k])
        for k in range(SHARING):
            if first + k * width < n:
                parts[(first + k * width) * groups + group] = totals[k]


@functools.cache
def survey_kernel(weighted: bool, copying: bool) -> Any:
    def survey(X: Any, shape: Any, by_column: bool, weights: Any, given: Any, Z: Any, parts: Any) -> None:
        """Of rows `first` to `stop`, added to earlier rows' parts. `copying` leaves √w·(X − origin) in Z.

        `given` has each column's origin, and then the distance from it under which an entry is drowned.
        """
        first, stop, n, groups = shape
        for task in range(cuda.grid(1), groups * n, cuda.gridsize(1)):
            group, j = _place(task, groups, n, by_column)
            found, origin, near = cuda.local.array(STATISTICS, float64), given[j], given[n + j]
            for k in range(STATISTICS):
                found[k] = parts[(k * n + j) * groups + group] if first else (0.0 if k < LOW else math.inf)
            for i in range(first + group, stop, groups):
                x, weight = float64(at(X, i, j)), float64(at(weights, i, 0)) if weighted else 1.0
                z = x - origin if weight > 0 else 0.0
                found[SUM] += weight * z
                found[SQUARES] += weight * z * z
                if weight > 0:
                    found[LOW], found[MINUS_HIGH] = min(found[LOW], x), min(found[MINUS_HIGH], -x)
                if 0 < abs(z) < near:
                    found[DROWNED] += 1
                    found[LOG_DROWNED] += math.log(abs(z))
                if not math.isfinite(x):
                    found[FIRST_NONFINITE] = min(found[FIRST_NONFINITE], float64(i))
                if copying:
                    Z[0][np.uint64(Z[1] + (i - first) * Z[2] + j * Z[3])] = (
                        z * math.sqrt(weight) if weighted else z
                    )
            for k in range(STATISTICS):
                parts[(k * n + j) * groups + group] = found[k]

    return cuda.jit(survey)
