"""Coordinate descent on the quadratic model of J, over some columns of a sparse matrix.

The columns come as the rows of a `CSR`. They are centred on the fly, which eliminates the intercept.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ..coordinate import soft_threshold
from ..steps import row_at
from .rows import CSR, entries

# The columns of `state`, which has a row for each coefficient. SLOPE is at the start, where none has moved.
COEF, SLOPE, MEAN, CURVATURE, L1, L2, LOW, HIGH = range(8)
AHEAD = 256  # entries of a column


class Columns(NamedTuple):
    matrix: CSR
    weighted: Buffer  # each entry times its row's weight, so that a sweep reads only one value of a row
    chosen: Input


@inline
def _prefetch_start(X: CSR, values: Buffer, j: int) -> None:
    start = np.int64(X.indptr[j])
    for k in range(start, min(start + AHEAD, np.int64(X.indptr[j + 1])), 8):
        simd.prefetch(values, simd.opaque(k))
        simd.prefetch(X.indices, k)


@kernel
def weigh(columns: Columns, weights: Buffer, state: Output) -> None:
    """Also leaves Σ w·x in `MEAN`, and Σ w·x² in `CURVATURE`."""
    X, weighted, chosen = columns
    for place in range(len(chosen)):
        first = second = 0.0
        _prefetch_start(X, X.data, chosen[min(place + 1, len(chosen) - 1)])
        for k in entries(X, chosen[place]):
            simd.prefetch(X.data, k + np.uint64(AHEAD))
            simd.prefetch(X.indices, k + np.uint64(AHEAD))
            weighted[k] = term = weights[np.uint64(X.indices[k])] * X.data[k]
            first, second = first + term, second + term * X.data[k]
        state[place, MEAN], state[place, CURVATURE] = first, second


@inline
def _weighted_dot(columns: Columns, j: int, values: Buffer) -> float:
    """With four running sums, so that none waits for the last add."""
    X, weighted, _ = columns
    start, stop = np.int64(X.indptr[j]), np.int64(X.indptr[j + 1])
    sums, rest = simd.pack((0.0, 0.0, 0.0, 0.0)), 0.0
    for k in range(start, stop - 3, 4):
        simd.prefetch(X.data, k)
        simd.prefetch(weighted, min(k + AHEAD, stop))
        simd.prefetch(X.indices, min(k + AHEAD, stop))
        found = simd.pack(simd.take(values, simd.take(X.indices, simd.span(k, 4))))
        sums = simd.multiply_add(simd.load(weighted, k, sums), found, sums)
    for k in range(stop - (stop - start) % 4, stop):
        rest += weighted[k] * values[np.uint64(X.indices[k])]
    return simd.total(sums) + rest


@kernel
def sweep(columns: Columns, order: Input, moves: Buffer, total: float, state: Buffer) -> float:
    """Returns the largest violation that it met of the conditions for a minimum.

    `moves` are those of h so far, and then their weighted sum. `total` is the sum of the weights.
    """
    (X, weighted, chosen), worst = columns, 0.0
    for visit in range(len(order)):
        place = order[visit]
        _prefetch_start(X, weighted, chosen[row_at(order, visit + 1)])
        j = chosen[place]
        coef = state[place, COEF]
        mean = state[place, MEAN]
        curvature = state[place, CURVATURE]
        slope = (
            state[place, SLOPE]
            + state[place, L2] * coef
            + _weighted_dot(columns, j, moves)
            - mean * moves[-1]
        )
        best = soft_threshold(coef * curvature - slope, state[place, L1]) / curvature
        best = min(max(best, state[place, LOW]), state[place, HIGH])
        if best != coef:
            change = best - coef
            for k in entries(X, j):
                moves[np.uint64(X.indices[k])] += change * X.data[k]
            moves[-1] += change * mean * total
            state[place, COEF], worst = best, max(worst, abs(change) * math.sqrt(curvature))
    return worst
