"""Coordinate descent on the quadratic model of J, over some columns of a sparse matrix.

The columns come as the rows of a `CSR`. They are centred on the fly, which eliminates the intercept.

A sweep waits on memory, and its step need not be exact. So it reads a float32 copy of the entries, times
the roots of their rows' weights. Each column of the copy has length 1, so no unit is out of range.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ..coordinate import soft_threshold
from ..steps import row_at
from .rows import CSR, entries, prefetch_span

# The columns of `state`, which has a row for each coefficient. SLOPE is at the start, where none has moved.
COEF, SLOPE, LENGTH, MEAN, CURVATURE, L1, L2, LOW, HIGH = range(9)
AHEAD = 256  # entries of a column


class Columns(NamedTuple):
    matrix: CSR
    copy: Buffer  # laid out as `matrix.data`, and filled for the chosen columns
    chosen: Input


@inline
def _prefetch_start(X: CSR, values: Buffer, j: int) -> None:
    prefetch_span(values, X.indices, X.indptr[j], min(X.indptr[j] + AHEAD, X.indptr[j + 1]))


@kernel
def weigh(columns: Columns, roots: Buffer, state: Output) -> None:
    """Fills the copy and `LENGTH`. For x as it is rounded there, `MEAN` gets Σ w·x and `CURVATURE` Σ w·x²."""
    X, copy, chosen = columns
    for place in range(len(chosen)):
        j, squares, first, second = chosen[place], 0.0, 0.0, 0.0
        _prefetch_start(X, X.data, chosen[min(place + 1, len(chosen) - 1)])
        for k in entries(X, j):
            simd.prefetch(X.data, k + np.uint64(AHEAD))
            simd.prefetch(X.indices, k + np.uint64(AHEAD))
            term = roots[np.uint64(X.indices[k])] * X.data[k]
            squares += term * term
        length = math.sqrt(squares)
        inverse = 1 / length if length else 0.0
        for k in entries(X, j):
            root = roots[np.uint64(X.indices[k])]
            copy[k] = root * X.data[k] * inverse
            term = np.float64(copy[k])
            first, second = first + root * term, second + term * term
        state[place, LENGTH], state[place, MEAN] = length, first * length
        state[place, CURVATURE] = second * squares


@inline
def _dot(columns: Columns, j: int, values: Buffer) -> float:
    """With four running sums, so that none waits for the last add."""
    X, copy, _ = columns
    start, stop = X.indptr[j], X.indptr[j + 1]
    sums, rest = simd.pack((0.0, 0.0, 0.0, 0.0)), 0.0
    for k in range(start, stop - 3, 4):
        simd.prefetch(copy, min(k + AHEAD, stop))
        simd.prefetch(X.indices, min(k + AHEAD, stop))
        found = simd.pack(simd.take(values, simd.take(X.indices, simd.span(k, 4))))
        sums = simd.multiply_add(simd.load(copy, k, sums), found, sums)
    for k in range(stop - (stop - start) % 4, stop):
        rest += copy[k] * values[np.uint64(X.indices[k])]
    return simd.total(sums) + rest


@kernel
def sweep(columns: Columns, order: Input, moves: Buffer, total: float, state: Buffer) -> float:
    """Returns the largest violation that it met of the conditions for a minimum.

    `moves` are those of h so far, times the roots of the weights, and then their weighted sum.
    `total` is the sum of the weights.
    """
    (X, copy, chosen), worst = columns, 0.0
    for visit in range(len(order)):
        place = order[visit]
        _prefetch_start(X, copy, chosen[row_at(order, visit + 1)])
        j, coef, mean = chosen[place], state[place, COEF], state[place, MEAN]
        length, curvature = state[place, LENGTH], state[place, CURVATURE]
        slope = state[place, SLOPE] + state[place, L2] * coef
        slope += length * _dot(columns, j, moves) - mean * moves[-1]
        best = soft_threshold(coef * curvature - slope, state[place, L1]) / curvature
        best = min(max(best, state[place, LOW]), state[place, HIGH])
        if best != coef:
            change = best - coef
            for k in entries(X, j):
                moves[np.uint64(X.indices[k])] += change * length * copy[k]
            moves[-1] += change * mean * total
            state[place, COEF], worst = best, max(worst, abs(change) * math.sqrt(curvature))
    return worst
