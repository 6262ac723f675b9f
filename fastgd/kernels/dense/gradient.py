"""Cost and gradient of dense rows, in one read of X.

Each kernel takes as many rows as stay at hand, and does the textbook's three steps on them:

    h = intercept + X @ coef,    slopes = w·loss′(h, y),    gradient += slopes @ X

Arithmetic has the precision of `theta` within a block, and is float64 across blocks. The
coefficients' gradient is left out if `sums` has no room for it.
"""

from typing import Any

import numpy as np

from ...compiler import simd
from ...compiler.jit import Buffer, Input, inline, jitable, kernel
from ...losses import Loss
from ..buffers import padded_copy, scratch
from ..sums import GRADIENT, Tally, add_tally, slopes_at, split, to_slopes
from . import products
from .products import HALF, TILE

BLOCK = 1024  # rows


@inline
def _move(gradient: Buffer, sums: Buffer) -> None:
    for j in range(len(sums) - GRADIENT - 1):
        sums[GRADIENT + 1 + j] += gradient[j]
        gradient[j] = 0


@inline
def _narrow_block(
    X: Input, y: Input, weights: Input, intercept: float, coef: Buffer, shift: Buffer | None,
    loss: Loss, sums: Buffer, gradient: Buffer, columns: Any, zero: Any,
) -> None:  # fmt: skip
    ahead, factors = products.rows_ahead(X), simd.take(coef, columns)
    tally, partial = (zero, zero, zero), simd.tile_of(zero, columns)
    for first in range(0, len(X), simd.lanes(zero)):
        i = simd.opaque(first)
        tile = products.narrow_tile(X, i, columns, zero, shift, ahead)
        slopes, tally = slopes_at(loss, simd.combine(tile, factors) + intercept, y, weights, i, ahead, tally)
        partial = simd.multiply_add(tile, slopes, partial)
    add_tally(sums, tally, y, weights)
    simd.add_to(gradient, 0, simd.row_sums(partial))


@kernel
def narrow_sums(
    X: Input, y: Input, weights: Input, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """For a few features: vectors run across rows, and all stays in registers."""
    m, n = X.shape
    intercept, given = split(theta, n)
    coef, gradient = padded_copy(given, theta.dtype), scratch(1, n, np.float64)[0]
    for start in range(0, m, BLOCK):
        rows = slice(start, start + BLOCK)
        block = X[rows], y[rows], weights[rows], intercept, coef, shift, loss, sums, gradient
        if n == 1:
            _narrow_block(*block, (0,), simd.zeros(coef))
        elif n <= HALF:
            _narrow_block(*block, simd.span(0, HALF), simd.register(coef))
        else:
            _narrow_block(*block, simd.span(0, TILE), simd.register(coef))
    _move(gradient, sums)


@inline
def _row_tile(
    X: Input, y: Input, weights: Input, intercept: float, coef: Buffer, shift: Buffer | None,
    loss: Loss, gradient: Buffer, ahead: int, rows: Any, tally: Tally,
) -> Tally:  # fmt: skip
    later, short = rows[0] + ahead, products.short_rows(X)
    h = products.dot_rows(X, rows, coef, None, shift, (simd.span(later, HALF), 0, short)) + intercept
    slopes, tally = slopes_at(loss, h, y, weights, rows[0], ahead + 64, tally)
    others = simd.span(later + HALF, HALF), 0, short
    if len(gradient):
        products.add_rows(X, rows, simd.unpack(slopes), gradient, None, shift, others)
    else:
        products.ask_for(X, others)
    return tally


@kernel
def row_major_sums(
    X: Input, y: Input, weights: Input, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """A tile of rows at a time, which the second product finds in the first-level cache."""
    m, n = X.shape
    intercept, given = split(theta, n)
    coef, gradient = padded_copy(given, theta.dtype), scratch(1, len(sums) - GRADIENT - 1, theta.dtype)[0]
    problem = X, y, weights, intercept, coef, shift, loss, gradient, products.rows_ahead(X)
    zero = simd.rounded_to(coef, simd.zeros(0.0))
    for start in range(0, m, BLOCK):
        stop, tally = min(start + BLOCK, m), (zero, zero, zero)
        for i in range(start, stop - TILE + 1, TILE):
            tally = _row_tile(*problem, simd.span(simd.opaque(i), TILE), tally)
        if stop % TILE:  # the last row fills the tile, with slopes of 0
            tally = _row_tile(*problem, simd.capped(simd.span(m - m % TILE, TILE), m - 1), tally)
        add_tally(sums, tally, y[start:stop], weights)
        _move(gradient, sums)


@kernel
def column_major_sums(
    X: Input, y: Input, weights: Input, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """A block of rows at a time, which the second product finds in the second-level cache."""
    (m, n), size = X.shape, products.block_rows(X)
    intercept, given = split(theta, n)
    coef, h = padded_copy(given, theta.dtype), scratch(1, min(m, size), theta.dtype)[0]
    gradient = scratch(1, n, np.float64)[0]
    for start in range(0, m, size):
        rows = slice(start, start + size)
        products.predict_columns(X[rows], shift, coef, h)
        to_slopes(loss, h, intercept, y[rows], weights[rows], sums, size)
        if len(sums) > GRADIENT + 1:
            products.add_column_products(X[rows], shift, h, gradient)
    _move(gradient, sums)


@jitable
def add_sums(
    X: Input, y: Input, weights: Input, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """From Python, this compiles only the kernel that is needed."""
    if products.narrow(X):
        narrow_sums(X, y, weights, theta, shift, loss, sums)
    elif products.by_column(X):
        column_major_sums(X, y, weights, theta, shift, loss, sums)
    else:
        row_major_sums(X, y, weights, theta, shift, loss, sums)
