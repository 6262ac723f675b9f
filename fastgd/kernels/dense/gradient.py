"""Cost and gradient of dense rows, in one read of X.

Each kernel takes as many rows as stay at hand, and does the textbook's three steps on them:

    h = intercept + X @ coef,    slopes = w·loss′(h, y),    gradient += slopes @ X

Arithmetic has the precision of `theta` within a block, and is float64 across blocks. The
coefficients' gradient is left out if `sums` has no room for it.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...compiler.sharing import as_job
from ...compiler.views import as_contiguous, is_contiguous
from ...losses import Loss
from ..buffers import PADDING, padded_coef, scratch
from ..commit import add
from ..crew import next_task, share
from ..sums import GRADIENT, Tally, Targets, add_tally, intercept_of, sliced, slopes_at, to_slopes
from . import products
from .products import HALF, TILE

BLOCK = 1024  # rows


class Pass(NamedTuple):
    """The model, and the buffer that a block's gradient is added to."""

    loss: Loss
    intercept: float
    coef: Buffer
    shift: Buffer | None
    gradient: Buffer


@inline
def _flush(gradient: Buffer, sums: Buffer) -> None:
    for j in range(len(sums) - GRADIENT - 1):
        sums[GRADIENT + 1 + j] += gradient[j]
        gradient[j] = 0


@inline
def _narrow_block(X: Input, targets: Targets, state: Pass, sums: Buffer, columns: Any, zero: Any) -> None:
    loss, intercept, coef, shift, gradient = state
    ahead, factors = products.rows_ahead(X), simd.take(coef, columns)
    tally, partial = (zero, zero, zero), simd.tile_of(zero, columns)
    for first in range(0, len(X), simd.lanes(zero)):
        i = simd.opaque(first)
        tile = products.narrow_tile(X, i, columns, zero, shift, ahead)
        slopes, tally = slopes_at(loss, simd.combine(tile, factors) + intercept, targets, i, ahead, tally)
        partial = simd.multiply_add(tile, slopes, partial)
    add_tally(sums, tally, targets, len(X))
    simd.add_to(gradient, 0, simd.row_sums(partial))


@kernel
def narrow_sums(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """For a few features: vectors run across rows, and all stays in registers."""
    m, n = X.shape
    coef, gradient = padded_coef(theta, n, theta.dtype), scratch(1, n, np.float64)[0]
    state = Pass(loss, intercept_of(theta, n), coef, shift, gradient)
    for start in range(0, m, BLOCK):
        rows, part = X[start : start + BLOCK], sliced(targets, start, start + BLOCK)
        if n == 1:
            _narrow_block(rows, part, state, sums, (0,), simd.zeros(coef))
        elif n <= HALF:
            _narrow_block(rows, part, state, sums, simd.span(0, HALF), simd.register(coef))
        else:
            _narrow_block(rows, part, state, sums, simd.span(0, TILE), simd.register(coef))
    _flush(gradient, sums)


@inline
def _row_tile(
    X: Input, targets: Targets, state: Pass, ahead: int, rows: Any, tally: Tally, width: int
) -> Tally:
    loss, intercept, coef, shift, gradient = state
    later, pattern = rows[0] + ahead, products.END_TO_END if width else products.row_pattern(X)
    h = products.dot_rows(X, rows, coef, (None, shift), (simd.span(later, HALF), 0, pattern), width)
    slopes, tally = slopes_at(loss, h + intercept, targets, rows[0], ahead + 64, tally)
    others = simd.span(later + HALF, HALF), 0, pattern
    if len(gradient):
        products.add_rows(X, rows, simd.unpack(slopes), gradient, (None, shift), others, width)
    else:
        products.prefetch_rows(X, others)
    return tally


@jitable
def _row_major(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer, width: int
) -> None:
    """A tile of rows at a time, which the second product finds in the first-level cache."""
    (m, n), ahead = X.shape, products.rows_ahead(X)
    coef, gradient = padded_coef(theta, n, theta.dtype), scratch(1, len(sums) - GRADIENT - 1, theta.dtype)[0]
    state = Pass(loss, intercept_of(theta, n), coef, shift, gradient)
    zero = simd.rounded_to(coef, simd.zeros(0.0))
    for start in range(0, m, BLOCK):
        stop, tally = min(start + BLOCK, m), (zero, zero, zero)
        for i in range(start, stop - TILE + 1, TILE):
            tally = _row_tile(X, targets, state, ahead, simd.span(simd.opaque(i), TILE), tally, width)
        if stop % TILE:  # the last row fills the tile, with slopes of 0
            tally = _row_tile(
                X, targets, state, ahead, simd.capped(simd.span(m - m % TILE, TILE), m - 1), tally, width
            )
        add_tally(sums, tally, targets, stop - start)
        _flush(gradient, sums)


@kernel
def row_major_sums(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    _row_major(X, targets, theta, shift, loss, sums, 0)


@kernel
def contiguous_sums(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """`row_major_sums` with no tests of strides, which on short rows cost as much as the arithmetic."""
    if X.shape[1] <= PADDING:
        _row_major(as_contiguous(X), targets, theta, shift, loss, sums, PADDING)
    else:
        _row_major(as_contiguous(X), targets, theta, shift, loss, sums, 0)


@kernel
def column_major_sums(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """A block of rows at a time, which the second product finds in the second-level cache."""
    (m, n), size = X.shape, products.block_rows(X)
    coef, h = padded_coef(theta, n, theta.dtype), scratch(1, min(m, size), theta.dtype)[0]
    gradient = scratch(1, n, np.float64)[0]
    for start in range(0, m, size):
        rows = X[start : start + size]
        products.predict_columns(rows, shift, coef, h)
        to_slopes(loss, h, intercept_of(theta, n), sliced(targets, start, start + size), sums, size)
        if len(sums) > GRADIENT + 1:
            products.add_column_products(rows, shift, h, gradient)
    _flush(gradient, sums)


@jitable
def add_sums(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    if products.narrow(X):
        narrow_sums(X, targets, theta, shift, loss, sums)
    elif is_contiguous(X):
        contiguous_sums(X, targets, theta, shift, loss, sums)
    elif products.by_column(X):
        column_major_sums(X, targets, theta, shift, loss, sums)
    else:
        row_major_sums(X, targets, theta, shift, loss, sums)


@jitable
def _take_tasks(
    board: Buffer, X: Input, targets: Targets, model: Any, size: int, slots: Buffer, length: int
) -> None:
    theta, shift, loss = model
    task = next_task(board)
    while task < len(slots):
        start, stop = task * size, (task + 1) * size
        add_sums(X[start:stop], sliced(targets, start, stop), theta, shift, loss, slots[task][:length])
        task = next_task(board)


@kernel
def add_shared_sums(
    board: Buffer,
    X: Input,
    targets: Targets,
    theta: Input,
    shift: Buffer | None,
    loss: Loss,
    size: int,
    sums: Buffer,
) -> None:
    """`add_sums`, in tasks of `size` rows."""
    count, length = -(-len(X) // size), len(sums)
    slots = scratch(count + 1, length, np.float64)
    # Two rows that do not count, so that any compiling is done here and not by a helper.
    add_sums(X[:2], sliced(targets, 0, 2), theta, shift, loss, slots[count][:length])
    job = as_job(_take_tasks, (board, X, targets, (theta, shift, loss), size, slots[:count], length))
    share(board, job, job)
    for task in range(count):
        add(sums, slots[task][:length])
