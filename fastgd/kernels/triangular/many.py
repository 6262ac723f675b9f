"""Many small least-squares problems, each by modified Gram-Schmidt on [1, X, y].

With many rows to a problem, that is quicker than rotations. A long problem goes in blocks, each
stacked under the factor of those before it.
"""

import math

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ..buffers import scratch
from ..small.fits import Problems
from .triangle import COUNT, LANES, UNDERFLOW, WEIGHT, Model, mean_at, new_triangles, row_at, solve

BLOCK = 256  # rows
AHEAD = 24  # rows that are prefetched


@inline
def _dot(columns: Buffer, a: int, b: int, length: int) -> float:
    total = zero = simd.zeros(columns)
    for i in range(0, length, 8):
        left, right = simd.load(columns, ((a, b), i), zero)
        total = simd.multiply_add(left, right, total)
    return simd.total(total)


@inline
def _eliminate(columns: Buffer, a: int, length: int, square: float, multiples: Buffer) -> None:
    """Takes column a out of the later ones, noting how much of it each held."""
    zero, inverse = simd.zeros(columns), 1 / square if square > UNDERFLOW else 0.0
    for b in range(a + 1, len(columns)):
        multiples[a, b] = _dot(columns, a, b, length) * inverse
    for b in range(a + 1, len(columns)):
        for i in range(0, length, 8):
            pivot, other = simd.load(columns, ((a, b), i), zero)
            simd.store(columns, (b, i), simd.multiply_add(pivot, -multiples[a, b], other))


@inline
def _underflows(columns: Buffer, factor: Buffer, a: int, length: int) -> bool:
    """Whether column a is too small to be squared, though it is not 0."""
    spread, found = factor[a, a], False
    for k in range(a):
        spread += factor[k, k] * factor[k, a] * factor[k, a]
    for k in range(length if spread < UNDERFLOW else 0):
        found |= columns[a, k] != 0
    return found


@inline
def _factorise(
    problems: Problems, p: int, intercept: bool, columns: Buffer, factor: Buffer, origin: Buffer
) -> bool:
    """Of [1, X, y] less `origin`, with the pivots on the diagonal. Returns whether the values allow it."""
    X, y, weights, offset, rows, starts, stops = problems
    first, last, n, side, sound = starts[p], stops[p], X.shape[2], len(columns), True
    for start in range(first, last, BLOCK):
        count, top = min(BLOCK, last - start), side if start > first else 0
        for a in range(top):
            for b in range(side):
                columns[b, a] = math.sqrt(factor[a, a]) * (factor[a, b] if b > a else 1.0 * (a == b))
        for k in range(count):
            i, place = np.uint64(rows[start + k]), np.uint64(top + k)
            later = rows[np.uint64(min(start + k + AHEAD, len(rows) - 1))]
            simd.prefetch(X[p], (later, 0))
            simd.prefetch(X[p], (later, n - 1))
            simd.prefetch(y[p], later)
            root = math.sqrt(weights[p, i]) if weights.shape[1] else 1.0
            columns[0, place] = root if intercept else 0.0
            for j in range(n):
                columns[1 + j, place] = (X[p, i, j] - origin[j]) * root
            columns[1 + n, place] = (y[p, i] - origin[n] - (offset[p, i] if offset.shape[1] else 0.0)) * root
        length = top + count
        for a in range(side):
            simd.store(columns, (a, length), simd.zeros(columns))
        for a in range(side):
            factor[a, a] = square = _dot(columns, a, a, length)
            if not UNDERFLOW <= square < math.inf and start + count == last:
                sound &= square < UNDERFLOW and not (0 < a <= n and _underflows(columns, factor, a, length))
            _eliminate(columns, a, length, square, factor)
    return sound


@kernel
def solve_many(problems: Problems, model: Model, theta: Output, costs: Output, finite: Output) -> None:
    X, y, weights, _, rows, starts, stops = problems
    n, side = X.shape[2], X.shape[2] + 1
    columns, factor = scratch(n + 2, n + BLOCK + 10, np.float64), scratch(n + 2, n + 2, np.float64)
    triangle, work = new_triangles(1, side)[0], scratch(2, 2 * side * LANES, np.float64)
    origin = work[1]
    for p in range(len(theta)):
        lane, weight_sum, heaviest = p % LANES, float(stops[p] - starts[p]), rows[starts[p]]
        if weights.shape[1]:
            weight_sum = 0.0
            for k in range(starts[p], stops[p]):
                weight_sum += weights[p, rows[k]]
                heaviest = rows[k] if weights[p, rows[k]] > weights[p, heaviest] else heaviest
        for b in range(side if model.intercept else 0):  # about a row, a constant column is exactly 0
            origin[b] = X[p, heaviest, b] if b < n else y[p, heaviest]
        finite[p] = _factorise(problems, p, model.intercept, columns, factor, origin)
        triangle[WEIGHT + lane], triangle[COUNT + lane] = weight_sum, weight_sum > 0
        for a in range(side):
            triangle[mean_at(a) + lane], triangle[mean_at(a) + LANES + lane] = origin[a], factor[0, 1 + a]
            for b in range(a, side):
                triangle[np.uint64(row_at(a, side) + b * LANES + lane)] = factor[1 + a, 1 + b]
        if lane == LANES - 1 or p == len(theta) - 1:
            for at in range(0, len(triangle) if lane < LANES - 1 else 0, LANES):  # so that none is singular
                triangle[at + lane : at + LANES] = triangle[at + lane]
            solve(triangle, model, work[0], theta[p - lane :], costs[p - lane :], 1)


@kernel
def group_rows(codes: Input, k: int) -> tuple[Buffer, Buffer]:
    """A counting sort: the rows in order of their codes 0…k − 1, and the k + 1 edges between codes."""
    edges, rows = np.zeros(k + 2, np.int64), np.empty(len(codes), np.int64)
    for i in range(len(codes)):
        edges[codes[i] + 2] += 1
    for code in range(k):
        edges[code + 2] += edges[code + 1]
    for i in range(len(codes)):
        rows[edges[codes[i] + 1]] = i
        edges[codes[i] + 1] += 1
    return rows, edges[:-1]
