"""A small problem's own copy of its rows: by columns, shifted and scaled to lie within ±1.

Each column is shifted by the value of its range that is nearest to 0, which costs no entry a digit even
beside a huge one. Rows of weight 0 are left out, and the first row pads the last vectors with no weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...compiler.views import as_matrix
from ..buffers import padded
from ..sums import Targets

# The rows of `lines`. Weights sum to 1, and the slope and both curvatures include them.
Y, WEIGHT, OFFSET, H, SLOPE, CURVATURE, DAMPED, MOVE = range(8)
# The rows of `notes`, with a value for each column. ACTIVE is 1 where it is fitted, and TIED where dependent.
SHIFT, SCALE, ROUNDING, ACTIVE, TIED, RIDGE, POINT, TRIAL, STEP, DIAGONAL, INVERSE, SPARE, FACTS = range(13)
LINES, NOTES = MOVE + 1, FACTS + 1
# The places in the row FACTS.
ROWS, TOTAL_WEIGHT, MEAN_Y, MEAN_OFFSET, COST, GAIN, ITERATIONS, DETERMINANT = range(8)
FINEST = 1e-15  # the share of a float64 that may be the rounding of a few operations
TO_WHOLE = 1.5 * 2.0**52  # adding it rounds to a whole number


class Table(NamedTuple):
    A: Buffer  # a row for each column of [1, X]
    lines: Buffer
    notes: Buffer
    factor: Buffer  # the Hessian's lower triangle, and then its Cholesky factor


@jitable
def new_table(m: int, n: int) -> Table:
    """For up to m rows."""
    width, side = padded(m) + 8, (n + 8) & -8  # not a power of two, or lines would compete for the cache
    memory = np.empty((n + 1 + LINES) * width + (NOTES + side) * side + 8)
    start: Any = -np.int64(memory.ctypes.data) % simd.LINE // 8
    notes = start + (n + 1 + LINES) * width
    return Table(
        as_matrix(memory, start, n + 1, width),
        as_matrix(memory, start + (n + 1) * width, LINES, width),
        as_matrix(memory, notes, NOTES, side),
        as_matrix(memory, notes + NOTES * side, side, side),
    )


@inline
def length(table: Table) -> int:
    """Of the lines, with their padding."""
    return padded(int(table.notes[FACTS, ROWS]))


@inline
def _standardise(table: Table, j: int, rounding: float, intercept: bool) -> float:
    """Returns 0, or NaN if a value is not finite."""
    A, _, notes, _ = table
    fault = fraction = zero = simd.zeros(A)
    low = high = simd.load(A, (j, 0), zero)
    for i in range(0, length(table), 8):
        x = simd.load(A, (j, i), zero)
        low, high, fault = min(low, x), max(high, x), simd.multiply_add(x, zero, fault)
        fraction = max(fraction, abs((x + TO_WHOLE) - TO_WHOLE - x))
    least, most = simd.lowest(low), simd.highest(high)
    size, shift = max(most, -least), min(max(0.0, least), most) * intercept
    if rounding > FINEST and not simd.highest(fraction) and size * rounding < 2.5:  # exact whole numbers
        rounding = FINEST
    active = most - least > 2 * rounding * size if intercept else size > 0
    scale = 1 / max(most - shift, shift - least) if active else 0.0
    for i in range(0, length(table), 8):
        simd.store(A, (j, i), (simd.load(A, (j, i), zero) - shift) * scale)
    notes[SHIFT, j], notes[SCALE, j], notes[ROUNDING, j] = shift, scale, rounding
    notes[ACTIVE, j], notes[TIED, j] = active, not active
    return simd.total(fault)


@kernel
def load(X: Input, targets: Targets, rows: Input, rounding: Input, intercept: bool, table: Table) -> bool:
    """Of these rows, or of all if none is given. Returns whether all values are finite."""
    (A, lines, notes, _), (y, weights, offset), n = table, targets, X.shape[1]
    count, total, fault = np.uint64(0), 0.0, 0.0
    for k in range(len(rows) or len(X)):
        i = np.uint64(rows[k] if len(rows) else k)
        weight = np.float64(weights[i]) if len(weights) else 1.0
        lines[Y, count] = y[i]
        lines[WEIGHT, count] = weight
        lines[OFFSET, count] = offset[i] if len(offset) else 0.0
        if weight:
            for j in range(np.uint64(n)):
                A[j + np.uint64(1), count] = X[i, j]
            count, total = count + np.uint64(1), total + weight
        else:
            fault += lines[Y, count] * 0 + lines[OFFSET, count] * 0
            for j in range(np.uint64(n)):
                fault += X[i, j] * 0.0
    notes[FACTS, ROWS], notes[FACTS, TOTAL_WEIGHT] = count, total
    if not count:
        return fault == 0
    for k in range(np.int64(count), length(table)):
        lines[Y, k], lines[WEIGHT, k], lines[OFFSET, k] = lines[Y, 0], 0.0, lines[OFFSET, 0]
        for c in range(1, n + 1):
            A[c, k] = A[c, 0]
    means = zero = simd.zeros(A)
    offsets = zero
    for k in range(0, length(table), 8):
        share = simd.load(lines, (WEIGHT, k), zero) * (1 / total)
        simd.store(lines, (WEIGHT, k), share)
        simd.store(A, (0, k), zero + 1.0)
        means, offsets = simd.multiply_add(simd.load(lines, ((Y, OFFSET), k), zero), share, (means, offsets))
    notes[FACTS, MEAN_Y], notes[FACTS, MEAN_OFFSET] = simd.total(means), simd.total(offsets)
    notes[SHIFT, 0] = 0.0
    notes[SCALE, 0] = 1.0
    notes[ROUNDING, 0] = 0.0
    notes[ACTIVE, 0] = intercept
    notes[TIED, 0] = 0.0
    for c in range(n):
        fault += _standardise(table, 1 + c, rounding[min(c, len(rounding) - 1)], intercept)
    return math.isfinite(fault + total + notes[FACTS, MEAN_Y] + notes[FACTS, MEAN_OFFSET])


@kernel
def multiply(table: Table, note: int, p: int, line: int) -> None:
    """A line becomes the product of the first p columns with a row of `notes`."""
    A, lines, notes, _ = table
    zero = simd.zeros(A)
    for i in range(0, length(table), 16):
        sums = zero, zero
        for j in range(p):
            sums = simd.multiply_add(
                (simd.load(A, (j, i), zero), simd.load(A, (j, i + 8), zero)), notes[note, np.uint64(j)], sums
            )
        simd.store(lines, (line, i), sums[0])
        simd.store(lines, (line, i + 8), sums[1])


@kernel
def multiply_transposed(table: Table, line: int, p: int, note: int) -> None:
    """A row of `notes` becomes the products of the first p columns with a line."""
    A, lines, notes, _ = table
    zero = simd.zeros(A)
    for j in range(0, p, 4):
        columns = simd.capped(simd.span(j, 4), p - 1)
        sums = simd.tile_of(zero, columns)
        for i in range(0, length(table), 8):
            sums = simd.multiply_add(
                simd.load(A, (columns, i), zero), simd.load(lines, (line, i), zero), sums
            )
        simd.store(notes, (note, j), simd.row_sums(sums))
