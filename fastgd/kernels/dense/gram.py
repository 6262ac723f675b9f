"""Weighted second moments of dense rows.

A block of rows of any layout is copied to float64 *columns*: the features, then y, then ones. With
an origin subtracted and the root of the weight multiplied in, every moment is a dot product of two
of them.
"""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ...compiler.views import as_matrix
from ..buffers import scratch
from . import products

BLOCK = 256  # rows
STRIDE = BLOCK + 16  # not a power of two, or the columns would compete for the same cache sets
SIDE = 8  # the most rows in a tile of dot products
CACHED = 192  # columns of a block that stay in the second-level cache
PANEL = 62  # features at a time, where only each one's own moments are wanted


@kernel
def _copy_columns(X: Input, memory: Buffer) -> None:
    (m, n), zero = X.shape, simd.zeros(memory)
    for j in range(n):
        for i in range(0, m, 8):
            simd.prefetch(X.T, (j, i + BLOCK))
            simd.store(memory, j * STRIDE + i, simd.load(X.T, (j, i), zero, m - i))


@kernel
def _transpose_rows(X: Input, memory: Buffer) -> None:
    (m, n), like = X.shape, simd.register(memory)
    side = simd.lanes(like)
    for i in range(0, m, side):
        for j in range(0, n, side):
            simd.prefetch(X, (simd.span(i + 64, side), j))
            tile = simd.load(X, (simd.capped(simd.span(i, side), m - 1), j), like, n - j)
            simd.store(as_matrix(memory, 0, n, STRIDE), (simd.span(j, side), i), simd.transpose(tile))


@inline
def to_columns(X: Input, columns: Buffer) -> None:
    """Copies a block to rows of `STRIDE`. What lies past its end, in a column's last vector, is finite."""
    if products.by_column(X):
        _copy_columns(X, columns[0])
    else:
        _transpose_rows(X, columns[0])


@inline
def _centre(columns: Buffer, n: int, m: int, weights: Input, origin: Buffer, extremes: Buffer) -> None:
    """Centres and weights n columns, and notes their lows and highs over the rows that have weight."""
    zero = simd.zeros(columns)
    for i in range(0, m, 8):
        root = math.sqrt(simd.load(weights, i, zero, m - i)) if len(weights) else zero + 1.0
        simd.store(columns, (n, i), simd.keep_first(root, m - i))
    for j in range(n):
        centre = zero + origin[j]
        least = most = centre
        for i in range(0, m, 8):
            x, root = simd.load(columns, ((j, n), i), zero)
            counted = simd.where_positive(root, x, centre)
            least, most = min(least, counted), max(most, counted)
            simd.store(columns, (j, i), (x - centre) * root)
        extremes[0, j] = min(extremes[0, j], simd.lowest(least))
        extremes[1, j] = max(extremes[1, j], simd.highest(most))


@inline
def _add_dot_products(columns: Buffer, left: Any, b: int, m: int, gram: Buffer) -> None:
    """Of the `left` columns with each of three from b on."""
    zero, right = simd.register(columns), simd.span(b, 3)
    sums = simd.tile_of(zero, left + left + left)
    simd.prefetch_soon(gram, (right, left[-1]))
    for i in range(0, m, simd.lanes(zero)):
        at = simd.opaque(i)
        sums = simd.add_outer_product(
            sums, simd.load(columns, (left, at), zero), simd.load(columns, (right, at), zero)
        )
    totals = simd.row_sums(sums[::3]), simd.row_sums(sums[1::3]), simd.row_sums(sums[2::3])
    simd.add_to(gram, (right, left[0]), totals)


@inline
def _add_products(columns: Buffer, shape: tuple[int, int, int], tile: Any, gram: Buffer) -> None:
    """For a block of this many rows, features and columns. `tile` has a lane for each row of a tile."""
    (m, features, count), side = shape, simd.lanes(tile)
    for first in range(0, count, CACHED):
        for a in range(first, count, side):
            for b in range(first, min(min(a + side, count), first + CACHED), 3):
                if not (features <= b <= a - 3 and a + side < count):  # between two targets
                    _add_dot_products(columns, simd.span(a, side), b, m, gram)


@kernel
def _add_small_tiles(memory: Buffer, shape: tuple[int, int, int], gram: Buffer) -> None:
    _add_products(as_matrix(memory, 0, shape[2], STRIDE), shape, simd.pack((0.0, 0.0, 0.0, 0.0)), gram)


@kernel
def _add_large_tiles(memory: Buffer, shape: tuple[int, int, int], gram: Buffer) -> None:
    _add_products(as_matrix(memory, 0, shape[2], STRIDE), shape, simd.register(memory), gram)


@kernel
def add_gram(X: Input, y: Input, weights: Input, origin: Buffer, extremes: Buffer, gram: Buffer) -> None:
    """Adds the moments of [X, y, 1] to `gram`, which has `SIDE` rows and columns to spare."""
    m, n = len(X), X.shape[1] + y.shape[1] - 1  # the last column of y
    memory = scratch(1, (n + 2 + SIDE) * STRIDE, np.float64)[0]
    columns = as_matrix(memory, 0, n + 2 + SIDE, STRIDE)  # with strides that are constants
    for start in range(0, m, BLOCK):
        stop = min(start + BLOCK, m)
        to_columns(X[start:stop], columns)
        to_columns(y[start:stop], columns[X.shape[1] :])
        _centre(columns, n + 1, stop - start, weights[start:stop], origin, extremes)
        shape = stop - start, X.shape[1], n + 2
        if n < 40:  # a large tile would be mostly padding
            _add_small_tiles(memory, shape, gram)
        else:
            _add_large_tiles(memory, shape, gram)
    for a in range(n + 2):
        for b in range(a):
            gram[a, b] = gram[b, a]


@kernel
def add_spreads(X: Input, weights: Input, origin: Buffer, extremes: Output, out: Buffer) -> None:
    """Adds each column's sum and sum of squares to its row of `out`."""
    m, n = X.shape
    columns = scratch(PANEL + 8, STRIDE, np.float64)
    zero = simd.zeros(columns)
    for start in range(0, m, BLOCK):
        stop = min(start + BLOCK, m)
        for first in range(0, n, PANEL):
            panel = X[start:stop, first : first + PANEL]
            count = panel.shape[1]
            to_columns(panel, columns)
            _centre(columns, count, stop - start, weights[start:stop], origin[first:], extremes[:, first:])
            for j in range(count):
                sums = (zero, zero)
                for i in range(0, stop - start, 8):
                    root, z = simd.load(columns, ((count, j), i), zero)
                    sums = simd.multiply_add((root, z), z, sums)
                simd.add_to(out, (first + j, 0), simd.row_sums(sums))


@kernel
def largest_row(X: Input, weights: Input, shift: Buffer, inverse_variance: Buffer, x0: float) -> float:
    """The largest w·(x0 + Σ inverse_variance·(x − shift)²), which limits a stochastic step."""
    zero, largest = simd.zeros(inverse_variance), 0.0
    for i in range(len(X)):
        if len(weights) and not weights[i]:
            continue
        squares = zero
        for j in range(0, X.shape[1], 8):
            z = simd.load(X, (i, j), zero, X.shape[1] - j) - simd.load(shift, j, zero)
            squares = simd.multiply_add(z * simd.load(inverse_variance, j, zero), z, squares)
        size = (x0 + simd.total(squares)) * (weights[i] if len(weights) else 1.0)
        if size > largest:
            largest = size
    return largest
