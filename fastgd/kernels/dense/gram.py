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
PANEL = 64  # features at a time, where only each one's own moments are wanted


@inline
def fill_roots(weights: Input, m: int, roots: Buffer) -> None:
    """Of the weights of m rows, padded with zeros."""
    zero = simd.zeros(roots)
    for i in range(0, m, 8):
        simd.prefetch(weights, i + BLOCK)
        root = math.sqrt(simd.load(weights, i, zero, m - i)) if len(weights) else zero + 1.0
        simd.store(roots, i, simd.keep_first(root, m - i))


@inline
def _widen(extremes: Output, j: int, low: float, high: float) -> None:
    extremes[0, j], extremes[1, j] = min(extremes[0, j], low), max(extremes[1, j], high)


@kernel
def _copy_columns(X: Input, roots: Buffer, origin: Buffer, extremes: Output, memory: Buffer) -> None:
    (m, n), zero = X.shape, simd.zeros(memory)
    for j in range(n):
        least = most = centre = zero + origin[j]
        for i in range(0, m, 8):
            simd.prefetch(X.T, (min(j + 2, n - 1), i + BLOCK * (j + 2 >= n)))
            x, root = simd.load(X.T, (j, i), zero, m - i), simd.load(roots, i, zero)
            counted = simd.where_positive(root, x, centre)
            least, most = min(least, counted), max(most, counted)
            simd.store(memory, j * STRIDE + i, (x - centre) * root)
        _widen(extremes, j, simd.lowest(least), simd.highest(most))


@kernel
def _transpose_rows(X: Input, roots: Buffer, origin: Buffer, extremes: Output, memory: Buffer) -> None:
    (m, n), like = X.shape, simd.register(memory)
    side = simd.lanes(like)
    for j in range(0, n, side):
        columns = simd.span(j, side)
        centres = simd.minus(simd.take(origin, simd.capped(columns, n - 1)), like)
        least = most = centres
        for i in range(0, (m + 7) // 8 * 8, side):  # whole vectors, even if a register holds half of one
            rows, root = simd.span(simd.opaque(i), side), simd.load(roots, i, like)
            simd.prefetch(X, (rows, j + 2 * side))
            if i + side <= m:
                tile = simd.transpose(simd.load(X, (rows, j), like, n - j))
            else:
                tile = simd.transpose(simd.load(X, (simd.capped(rows, m - 1), j), like, n - j))
            counted = simd.where_positive(root, tile, centres)
            least, most = min(least, counted), max(most, counted)
            weighted = simd.multiply_add(simd.minus(tile, centres), root, -0.0)
            simd.store(as_matrix(memory, 0, n, STRIDE), (columns, i), weighted)
        for k in range(min(side, n - j)):
            _widen(extremes, j + k, simd.lowest(least[k]), simd.highest(most[k]))


@inline
def to_columns(X: Input, roots: Buffer, origin: Buffer, extremes: Output, columns: Buffer) -> None:
    """Copies (X − origin)·roots to rows of `STRIDE`, and may write over seven more of them.

    `extremes` takes in the lows and highs of the rows that have weight.
    """
    if products.by_column(X):
        _copy_columns(X, roots, origin, extremes, columns[0])
    else:
        _transpose_rows(X, roots, origin, extremes, columns[0])


@inline
def _add_dot_products(columns: Buffer, left: Any, b: int, m: int, gram: Buffer, later: Any) -> None:
    """Of the `left` columns with each of three from b on. It prefetches a run of as many numbers."""
    zero, right, (runs, run, first) = simd.register(columns), simd.span(b, 3), later
    sums = simd.tile_of(zero, left + left + left)
    simd.prefetch_soon(gram, (right, left[-1]))
    for i in range(0, m, simd.lanes(zero)):
        at = simd.opaque(i)
        simd.prefetch(runs, (run, first + at))
        sums = simd.add_outer_product(
            sums, simd.load(columns, (left, at), zero), simd.load(columns, (right, at), zero)
        )
    totals = simd.row_sums(sums[::3]), simd.row_sums(sums[1::3]), simd.row_sums(sums[2::3])
    simd.add_to(gram, (right, left[0]), totals)


@inline
def _add_products(
    columns: Buffer, shape: tuple[int, int, int], tile: Any, later: Input, gram: Buffer
) -> None:
    """For a block of this many rows, features and columns. `tile` has a lane for each row of a tile.

    Meanwhile the `later` block of X arrives from memory, at an even pace.
    """
    (m, features, count), side, long_columns = shape, simd.lanes(tile), products.by_column(later)
    runs, done = later.T if long_columns else later, 0.0
    pace = min(features * 6 * side / ((count + side) * (count + side)), 1.0)  # runs for each tile
    for first in range(0, count, CACHED):
        for a in range(first, count, side):
            for b in range(first, min(min(a + side, count), first + CACHED), 3):
                if not (features <= b <= a - 3 and a + side < count):  # between two targets
                    run, done = min(int(done), features - 1), done + pace
                    place = (runs, run, 0) if long_columns else (runs, 0, run * BLOCK)
                    _add_dot_products(columns, simd.span(a, side), b, m, gram, place)


@kernel
def _add_small_tiles(memory: Buffer, shape: tuple[int, int, int], later: Input, gram: Buffer) -> None:
    _add_products(as_matrix(memory, 0, shape[2], STRIDE), shape, simd.pack((0.0, 0.0, 0.0, 0.0)), later, gram)


@kernel
def _add_large_tiles(memory: Buffer, shape: tuple[int, int, int], later: Input, gram: Buffer) -> None:
    _add_products(as_matrix(memory, 0, shape[2], STRIDE), shape, simd.register(memory), later, gram)


@kernel
def add_gram(X: Input, y: Input, weights: Input, origin: Buffer, extremes: Buffer, gram: Buffer) -> None:
    """Adds the moments of [X, y, 1] to `gram`, which has `SIDE` rows and columns to spare."""
    m, features = X.shape
    n = features + y.shape[1] - 1  # the last column of y
    memory = scratch(1, (n + 2 + SIDE) * STRIDE, np.float64)[0]
    columns = as_matrix(memory, 0, n + 2 + SIDE, STRIDE)  # with strides that are constants
    roots, zero = scratch(1, BLOCK, np.float64)[0], simd.zeros(memory)
    for start in range(0, m, BLOCK):
        stop = min(start + BLOCK, m)
        fill_roots(weights[start:stop], stop - start, roots)
        to_columns(X[start:stop], roots, origin, extremes, columns)
        to_columns(y[start:stop], roots, origin[features:], extremes[:, features:], columns[features:])
        for i in range(0, stop - start, 8):
            simd.store(columns, (n + 1, i), simd.load(roots, i, zero))
        shape = stop - start, features, n + 2
        if n < 40:  # a large tile would be mostly padding
            _add_small_tiles(memory, shape, X[stop:], gram)
        else:
            _add_large_tiles(memory, shape, X[stop:], gram)
    for a in range(n + 2):
        for b in range(a):
            gram[a, b] = gram[b, a]


@kernel
def add_spreads(X: Input, weights: Input, origin: Buffer, extremes: Output, out: Buffer) -> None:
    """Adds each column's sum and sum of squares to its row of `out`."""
    m, n = X.shape
    columns = scratch(PANEL + 1, STRIDE, np.float64)
    zero, roots = simd.zeros(columns), columns[PANEL]
    for start in range(0, m, BLOCK):
        stop = min(start + BLOCK, m)
        fill_roots(weights[start:stop], stop - start, roots)
        for first in range(0, n, PANEL):
            panel = X[start:stop, first : first + PANEL]
            to_columns(panel, roots, origin[first:], extremes[:, first:], columns)
            for j in range(panel.shape[1]):
                sums = (zero, zero)
                for i in range(0, stop - start, 8):
                    root, z = simd.load(columns, ((PANEL, j), i), zero)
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
