"""Many small least-squares problems, each by modified Gram-Schmidt on [1, X, y].

Moments would square the condition number, and a small group is often nearly singular. A long
problem goes in blocks, each stacked under the triangular factor of those before it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ..buffers import scratch

BLOCK = 256  # rows
UNDERFLOW = 1e-290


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
    zero, inverse = simd.zeros(columns), 1 / square if square else 0.0
    for b in range(a + 1, len(columns)):
        multiples[a, b] = _dot(columns, a, b, length) * inverse
    for b in range(a + 1, len(columns)):
        for i in range(0, length, 8):
            pivot, other = simd.load(columns, ((a, b), i), zero)
            simd.store(columns, (b, i), simd.multiply_add(pivot, -multiples[a, b], other))


@inline
def _regress(multiples: Buffer, b: int, out: Buffer) -> None:
    """The coefficients of column b on the columns before it."""
    for a in range(b - 1, -1, -1):
        coefficient = multiples[a, b]
        for k in range(a + 1, b):
            coefficient -= multiples[a, k] * out[k]
        out[a] = coefficient


class Problems(NamedTuple):
    """Problem p is `X[p, rows[starts[p] : stops[p]]]`, and likewise y and the weights."""

    X: Input
    y: Input
    weights: Input
    rows: Input
    starts: Input
    stops: Input


@kernel
def solve_many(
    problems: Problems,
    l2: float,
    noise_floors: tuple[float, Buffer],
    theta: Output,
    costs: Output,
    finite: Output,
) -> None:
    """A column gets no coefficient if what is left of it is noise.

    That is, of the columns that explain it, the first of `noise_floors` times their spread, plus
    their entries in the second times their size.
    """
    (X, y, weights, rows, starts, stops), (floor, rounding) = problems, noise_floors
    n, weighted, intercept = X.shape[2], weights.shape[1] > 0, theta.shape[1] > X.shape[2]
    side = n + 2
    columns, multiples = scratch(side, side + BLOCK + 8, np.float64), scratch(side, side, np.float64)
    work = scratch(4, side, np.float64)
    origin, squares, noise, fitted = work[0], work[1], work[2], work[3]
    for p in range(len(theta)):
        first, last = starts[p], stops[p]
        weight_sum, heaviest = float(last - first), rows[first]
        if weighted:
            weight_sum = 0.0
            for k in range(first, last):
                weight_sum += weights[p, rows[k]]
                heaviest = rows[k] if weights[p, rows[k]] > weights[p, heaviest] else heaviest
        for j in range(n):
            origin[1 + j] = X[p, heaviest, j] if intercept else 0.0
        origin[1 + n] = y[p, heaviest] if intercept else 0.0

        sound = True
        # The penalty is n more rows, which are triangular already.
        for a in range(side):
            squares[a] = l2 * weight_sum if 0 < a <= n else 0.0
            for b in range(side):
                multiples[a, b] = a == b
        for start in range(first, last, BLOCK):
            count, top = min(BLOCK, last - start), side if l2 or start > first else 0
            for a in range(top):
                for b in range(side):
                    columns[b, a] = math.sqrt(squares[a]) * multiples[a, b]
            for k in range(count):
                i, place = np.uint64(rows[start + k]), np.uint64(top + k)
                root = math.sqrt(weights[p, i]) if weighted else 1.0
                columns[0, place] = root if intercept else 0.0
                for j in range(n):
                    columns[1 + j, place] = (X[p, i, j] - origin[1 + j]) * root
                columns[1 + n, place] = (y[p, i] - origin[1 + n]) * root
            length, final = top + count, start + count == last
            for a in range(side):
                simd.store(columns, (a, length), simd.zeros(columns))
            for a in range(side):
                squares[a] = _dot(columns, a, a, length)
                sound &= math.isfinite(squares[a])
                if final and 0 < a <= n:
                    spread = squares[a]
                    for k in range(a):
                        spread += squares[k] * multiples[k, a] ** 2
                    if spread < UNDERFLOW:
                        for k in range(length):
                            sound &= columns[a, k] == 0
                    doubt = noise[a] = floor**2 * spread + rounding[a - 1] ** 2 * (
                        origin[a] ** 2 * weight_sum + spread
                    )
                    _regress(multiples, a, fitted)
                    for k in range(1, a):
                        doubt += fitted[k] ** 2 * noise[k]
                    if squares[a] <= doubt:
                        squares[a] = 0.0
                _eliminate(columns, a, length, squares[a], multiples)

        _regress(multiples, n + 1, fitted)
        fitted[0] += origin[1 + n]
        for j in range(1, n + 1):
            fitted[0] -= fitted[j] * origin[j]
        costs[p] = 0.5 * squares[n + 1] / weight_sum
        finite[p] = sound and math.isfinite(fitted[0])
        for j in range(theta.shape[1]):
            theta[p, j] = fitted[j + (not intercept)] if weight_sum else math.nan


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
