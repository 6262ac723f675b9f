"""Predictions for dense rows."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, jitable, kernel, simd
from ..buffers import padded_coef, scratch
from ..sums import intercept_of
from . import products
from .products import TILE


@inline
def _predict_rows(X: Input, shift: Buffer | None, coef: Buffer, h: Buffer) -> None:
    m, ahead = len(X), products.rows_ahead(X)
    for first in range(0, m - TILE + 1, TILE):
        i = simd.opaque(first)
        later = simd.span(i + ahead, TILE), 0, products.row_pattern(X)
        simd.store(h, i, products.dot_rows(X, simd.span(i, TILE), coef, (None, shift), later))
    for i in range(m - m % TILE, m):
        simd.store(h, i, products.dot_rows(X, (i,), coef, (None, shift), ((i,), 0, products.APART)))


@inline
def _predict_narrow(X: Input, shift: Buffer | None, coef: Buffer, h: Buffer) -> None:
    zero, columns, ahead = simd.register(h), simd.span(0, TILE), products.rows_ahead(X)
    for i in range(0, len(X), simd.lanes(zero)):
        tile = products.narrow_tile(X, simd.opaque(i), columns, zero, shift, ahead)
        simd.store(h, i, simd.combine(tile, simd.take(coef, columns)))


@jitable
def _by_blocks(predict: Any, X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    (m, n), size = X.shape, products.block_rows(X)
    intercept = intercept_of(theta, n)
    coef, h = padded_coef(theta, n, theta.dtype), scratch(1, min(m, size), theta.dtype)[0]
    for start in range(0, m, size):
        block = X[start : start + size]
        predict(block, shift, coef, h)
        for i in range(len(block)):
            out[np.uint64(start + i)] = h[i] + intercept


@kernel
def predict_column_major(X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    _by_blocks(products.predict_columns, X, theta, shift, out)


@kernel
def predict_narrow(X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    _by_blocks(_predict_narrow, X, theta, shift, out)


@kernel
def predict_row_major(X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    _by_blocks(_predict_rows, X, theta, shift, out)


@jitable
def predict_into(X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    """Each layout has its own kernel, so that a call compiles only one."""
    if products.by_column(X):
        predict_column_major(X, theta, shift, out)
    elif products.narrow(X):
        predict_narrow(X, theta, shift, out)
    else:
        predict_row_major(X, theta, shift, out)
