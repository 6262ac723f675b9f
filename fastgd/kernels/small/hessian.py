"""The Hessian of a small problem, its Cholesky factor, and the columns that turn out to be dependent."""

import math

import numpy as np

from ...compiler import inline, kernel, simd
from ..scan import signed
from .table import (
    ACTIVE,
    DETERMINANT,
    DIAGONAL,
    FACTS,
    INVERSE,
    MOVE,
    POINT,
    RIDGE,
    ROUNDING,
    SCALE,
    SHIFT,
    SPARE,
    TIED,
    TRIAL,
    Table,
    length,
    multiply,
    multiply_transposed,
)

BLOCK = 512  # rows, whose columns stay in cache from tile to tile
LEAST_PIVOT = 1e-10  # as a share of its diagonal; one under it has fewer than five digits
UNRELATED = 1e-9  # a column's part in a dependence, under which it is taken for rounding
DEPENDENT = 1e-13  # how nearly the terms of a dependence must cancel in every row


@inline
def _fill(table: Table, line: int, p: int) -> None:
    """The lower triangle of Aᵀ·diag(line)·A, in tiles of 4 × 4."""
    A, lines, _, factor = table
    zero, end = simd.register(A), length(table)
    for start in range(0, end, BLOCK):
        for a in range(0, p, 4):
            for b in range(0, a + 1, 4):
                left, right = simd.capped(simd.span(a, 4), p - 1), simd.capped(simd.span(b, 4), p - 1)
                s = simd.tile_of(zero, simd.span(0, 16))
                for i in range(start, min(start + BLOCK, end), simd.lanes(zero)):
                    weighted = simd.multiply_add(
                        simd.load(A, (left, i), zero), simd.load(lines, (line, i), zero), -0.0
                    )
                    s = simd.add_outer_product(s, weighted, simd.load(A, (right, i), zero))
                tile = (
                    simd.row_sums(s[:4]),
                    simd.row_sums(s[4:8]),
                    simd.row_sums(s[8:12]),
                    simd.row_sums(s[12:]),
                )
                if start:
                    simd.add_to(factor, (simd.span(a, 4), b), tile)
                else:
                    simd.store(factor, (simd.span(a, 4), b), tile)


@kernel
def solve(table: Table, note: int, p: int) -> float:
    """Replaces a row g of `notes` by H⁻¹g, on the first p columns. Returns gᵀH⁻¹g."""
    factor, values, inverse, total = table.factor, table.notes[note], table.notes[INVERSE], 0.0
    for j in range(np.uint64(p)):
        value = values[j]
        for k in range(j):
            value -= factor[j, k] * values[k]
        values[j] = value = value * inverse[j]
        total += value * value
    for back in range(p):
        last = np.uint64(p - 1 - back)
        values[last] = value = values[last] * inverse[last]
        for k in range(last):
            at = np.uint64(simd.opaque(k))  # or LLVM would load as a vector what was stored as scalars
            values[at] -= factor[last, at] * value
    return total


@kernel
def _drop_if_dependent(table: Table, line: int, j: int) -> bool:
    """Whether column j is a combination of the earlier ones in every row, each to its own rounding.

    The moments alone cannot tell, as one huge or heavy row can make any columns look alike.
    """
    A, lines, notes, _ = table
    null, intercept, size = notes[TRIAL], 0.0, 0.0
    for k in range(j + 1):
        null[k] = k == j
    for _ in range(3):
        multiply(table, TRIAL, j + 1, MOVE)
        for i in range(length(table)):
            lines[MOVE, i] *= lines[line, i]
        multiply_transposed(table, MOVE, j, SPARE)
        solve(table, SPARE, j)
        for k in range(j):
            null[k] -= notes[SPARE, k]
    for k in range(j):
        null[k] *= abs(null[k]) > UNRELATED
    for i in range(length(table)):
        left = allowed = 0.0
        for k in range(j + 1):
            term, raw = A[k, i] * null[k], (A[k, i] + notes[SHIFT, k] * notes[SCALE, k]) * null[k]
            left, allowed = left + term, allowed + DEPENDENT * abs(term) + notes[ROUNDING, k] * abs(raw)
        if not abs(left) <= allowed:
            return False
    for k in range(j + 1):
        notes[POINT, k] -= notes[POINT, j] * null[k]
        notes[TIED, k] += k > 0 and abs(null[k]) > 1e-6
        term = null[k] * (-notes[SHIFT, k] * notes[SCALE, k] if k else 1.0)
        intercept, size = intercept + term, size + abs(term)
    notes[ACTIVE, j] = 0.0
    notes[TIED, 0] += abs(intercept) > 1e-6 * size
    return True


@kernel
def factorise(table: Table, line: int, p: int) -> bool:
    """For the curvatures in a line. Returns whether it has every direction that the columns span."""
    _, _, notes, factor = table
    inverse, whole, determinant = notes[INVERSE], True, 1.0
    _fill(table, line, p)
    weight = factor[0, 0]
    for j in range(np.uint64(p)):
        pivot = diagonal = factor[j, j] + notes[RIDGE, j]
        for k in range(j):
            value = factor[j, k]
            for i in range(k):
                value -= factor[j, i] * factor[k, i]
            factor[j, k] = value = value * inverse[k]
            pivot -= value * value
        noise = notes[ROUNDING, j] * notes[SHIFT, j] * notes[SCALE, j]
        usable = notes[ACTIVE, j] > 0 and pivot > LEAST_PIVOT * diagonal + weight * noise * noise
        notes[DIAGONAL, j], inverse[j] = diagonal, 1 / math.sqrt(pivot) if usable else 0.0
        if usable:
            determinant *= pivot / diagonal
        elif notes[ACTIVE, j]:
            whole = whole and j > 0 and not notes[RIDGE, j] and _drop_if_dependent(table, line, signed(j))
    notes[FACTS, DETERMINANT] = determinant
    return whole


@inline
def is_conditioned(table: Table, p: int, limit: float) -> bool:
    """Whether the trace of the scaled inverse is under the limit. Fair pivots can hide a huge one."""
    notes, trace = table.notes, 0.0
    for j in range(p if 3 * p > limit * notes[FACTS, DETERMINANT] else 0):
        for k in range(p):
            notes[SPARE, k] = k == j
        trace += solve(table, SPARE, p) * notes[DIAGONAL, j]
    return trace < limit
