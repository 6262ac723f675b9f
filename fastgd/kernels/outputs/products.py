"""The two products, `A @ theta` and `A.T @ slopes`, for a block A = [1, X − shift] that stays in cache.

The block is a copy, in panels of a fixed width. So one tiled loop does both products with constant
strides, and the part of the other factor that meets a panel stays in the first-level cache.
"""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, jitable, kernel, simd
from ...compiler.views import as_matrix
from ..buffers import PADDING, scratch
from ..dense.products import by_column
from ..scan import signed
from ..sparse.rows import CSR, entries, entry

PANEL = 48  # columns: whole vectors and whole tiles
MAX_BLOCK, BLOCK_BYTES = 96, 160 << 10  # half of a second-level cache is left for the next block
EVERY_ROW = np.empty(0, np.uint32)


@jitable
def by_output(height: int, k: int, theta: Input) -> Output:
    """Zeros of the dtype of `theta`, with each row padded to whole registers, and a tile of rows to spare."""
    lanes = simd.lanes(simd.register(theta))
    width = (k + lanes - 1) // lanes * lanes
    return as_matrix(scratch(1, (height + PADDING) * width, theta.dtype)[0], 0, height, width)[:, :k]


@inline
def block_rows(theta: Input) -> int:
    """With many outputs the gradient is large too, and a longer block pays for each visit to it."""
    large = MAX_BLOCK * len(theta) * theta.itemsize > BLOCK_BYTES * (1 + theta.shape[1] // 32)
    return MAX_BLOCK // 2 if large else MAX_BLOCK


@jitable
def new_block(rows: int, n: int, theta: Input) -> Buffer:
    """A row of it is a panel."""
    return scratch(-(-n // PANEL), (rows + PADDING) * PANEL, theta.dtype)


@inline
def row_number(order: Input, visit: int) -> int:
    return signed(order[visit]) if len(order) else visit


@inline
def _shifted(tile: Any, shift: Buffer | None, j: int, like: Any) -> Any:
    return tile if shift is None else simd.minus(tile, simd.load(shift, j, like))


@inline
def copy_row(X: Input, i: int, shift: Buffer | None, first: int, stop: int, out: Buffer, at: int) -> None:
    """`out[at:] = (X[i] − shift)[first:stop]`, in whole vectors."""
    like = simd.register(out)
    for j in range(first, stop, simd.lanes(like)):
        simd.store(out, at + j - first, _shifted(simd.load(X, (i, j), like, stop - j), shift, j, like))


@inline
def _copy_panel(X: Input, order: Input, shift: Buffer | None, first: int, panel: Buffer) -> None:
    (m, n), like = X.shape, simd.register(panel)
    side, stop = simd.lanes(like), min(first + PANEL, n)
    if by_column(X) and not len(order):
        for j in range(first, stop, side):
            columns = simd.capped(simd.span(j, side), n - 1)
            for i in range(0, m, side):
                simd.prefetch(X.T, (columns, i + m))
                tile = _shifted(simd.transpose(simd.load(X.T, (columns, i), like, m - i)), shift, j, like)
                simd.store(as_matrix(panel, 0, m, PANEL), (simd.span(i, side), j - first), tile)
    elif stop - first == PANEL and X.strides[1] == X.itemsize:
        for r in range(len(order) or m):
            i = row_number(order, r)
            for j in range(0, PANEL, side):
                simd.store(
                    panel, r * PANEL + j, _shifted(simd.load(X, (i, first + j), like), shift, first + j, like)
                )
    else:
        for r in range(len(order) or m):
            copy_row(X, row_number(order, r), shift, first, stop, panel, r * PANEL)


@inline
def _vectors(B: Input, p: int, c: int, second: int | None, like: Any) -> Any:
    first = simd.load(B, (p, c), like)
    if second is None:
        return (first,)
    return first, simd.load(B, (p, second), like)


@inline
def _each_sum(rows: Any, second: int | None) -> Any:
    if second is None:
        return rows
    return rows + rows


@inline
def _add_tile(A: Input, B: Input, C: Output, corner: Any, second: int | None, ahead: Any) -> None:
    """From `corner` on, one vector wide or with a `second`. At each step it prefetches `pace` further on."""
    (i, c), (later, at, pace) = corner, ahead
    zero, rows = simd.register(B), simd.span(i, simd.tile_height())
    sums = simd.tile_of(zero, _each_sum(rows, second))
    for p in range(A.shape[1]):
        simd.prefetch(later, (0, at + p * pace))
        sums = simd.add_outer_product(sums, simd.take(A[:, p], rows), _vectors(B, p, c, second, zero))
    if second is None:
        simd.add_to(C, (rows, c), sums)
    else:
        simd.add_to(C, (rows, c), sums[::2])
        simd.add_to(C, (rows, second), sums[1::2])


@inline
def _add_product(A: Input, B: Input, C: Output, later: Input, share: tuple[int, int]) -> None:
    """`C += A @ B`. Meanwhile it prefetches a `share` of the values of `later`, if those lie end to end."""
    k, lanes, height = B.shape[1], simd.lanes(simd.register(B)), simd.tile_height()
    at, size = share if later.strides[0] == later.shape[1] * later.strides[1] else (0, 0)
    each = size // (-(-len(A) // height) * -(-k // (2 * lanes)))
    pace = -(-each // A.shape[1])
    for c in range(0, k, 2 * lanes):
        for i in range(0, len(A), height):
            if c + lanes < k:
                _add_tile(A, B, C, (i, c), c + lanes, (later, at, pace))
            else:
                _add_tile(A, B, C, (i, c), None, (later, at, pace))
            at += each


@kernel
def predict_block(
    X: Input, order: Input, shift: Buffer | None, theta: Input, block: Buffer, h: Output, later: Input
) -> None:
    """Fills `block` from `X[order]`, where an empty order is all rows, and `h`. It prefetches `later`."""
    n, zero = X.shape[1], simd.register(h)
    for c in range(0, h.shape[1], simd.lanes(zero)):
        intercepts = simd.load(theta, (0, c), zero) if len(theta) > n else zero
        for r in range(len(h)):
            simd.store(h, (r, c), intercepts)
    for number in range(len(block)):
        first, width = number * PANEL, min(PANEL, n - number * PANEL)
        _copy_panel(X, order, shift, first, block[number])
        A, share = as_matrix(block[number], 0, len(h), PANEL), (first * len(later), width * len(later))
        _add_product(A[:, :width], theta[len(theta) - n + first :], h, later, share)


@kernel
def add_block_gradient(block: Buffer, n: int, slopes: Input, gradient: Output, later: Input) -> None:
    zero = simd.register(slopes)
    for c in range(0, slopes.shape[1] if len(gradient) > n else 0, simd.lanes(zero)):
        total = zero
        for r in range(len(slopes)):
            total += simd.load(slopes, (r, c), zero)
        simd.add_to(gradient, (0, c), total)
    for number in range(len(block)):
        first, width = number * PANEL, min(PANEL, n - number * PANEL)
        A, share = as_matrix(block[number], 0, len(slopes), PANEL), (first * len(later), width * len(later))
        _add_product(A.T[:width], slopes, gradient[len(gradient) - n + first :], later, share)


@inline
def clear(row: Output) -> None:
    zero = simd.register(row)
    for c in range(0, len(row), simd.lanes(zero)):
        simd.store(row, c, zero)


@inline
def multiply_row(a: Input, B: Input, out: Output) -> None:
    """`out = a @ B`, with four running sums so that none waits for the last add."""
    zero, whole = simd.register(B), len(a) - len(a) % 4
    for c in range(0, B.shape[1], simd.lanes(zero)):
        sums, rest = (zero, zero, zero, zero), zero
        for p in range(0, whole, 4):
            places = simd.span(p, 4)
            sums = simd.multiply_add(simd.load(B, (places, c), zero), simd.take(a, places), sums)
        for p in range(whole, len(a)):
            rest = simd.multiply_add(simd.load(B, (p, c), zero), a[p], rest)
        simd.store(out, c, (sums[0] + sums[1]) + (sums[2] + sums[3]) + rest)


@inline
def multiply_sparse(X: CSR, i: int, origin: Buffer | None, theta: Input, out: Output) -> None:
    """h for row i."""
    zero, x0 = simd.register(theta), np.uint64(len(theta) - X.n_features)
    for c in range(0, theta.shape[1], simd.lanes(zero)):
        h = simd.load(theta, (0, c), zero) if x0 else zero
        for at in entries(X, i):
            j, x = entry(X, at, origin)
            h = simd.multiply_add(simd.load(theta, (x0 + j, c), zero), x, h)
        simd.store(out, c, h)


@inline
def add_multiple(factor: float, slopes: Input, out: Output) -> None:
    zero = simd.register(out)
    for c in range(0, len(slopes), simd.lanes(zero)):
        simd.store(out, c, simd.multiply_add(simd.load(slopes, c, zero), factor, simd.load(out, c, zero)))
