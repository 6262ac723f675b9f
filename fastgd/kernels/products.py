"""The two products with a block of dense rows: `X @ coef` and `slopes @ X`.

Each is one of two loops along the contiguous axis: dot products of rows with a vector, or a
combination of rows. For column-major X the two trade places. Each loop prefetches half of a later
block, so that memory stays busy while this one is worked on in cache.
"""

from typing import Any

from . import simd
from .jit import Buffer, Input, inline, jitable

TILE = 8  # rows in registers at once: they share their horizontal sums, loads and stores
HALF = TILE // 2
ROW_BLOCK_BYTES = 8 << 10
COLUMN_RUN_BYTES = 1 << 10  # of one column: enough for the processor to stream
COLUMN_BLOCK_BYTES = 1 << 19  # this block and the next share the second-level cache


@inline
def by_column(X: Input) -> bool:
    return X.shape[1] == 1 or abs(X.strides[0]) < abs(X.strides[1])


@inline
def narrow(X: Input) -> bool:
    """Whether rows fill so little of a vector that blocks are better turned into columns first."""
    n = X.shape[1]
    return 1 < n <= min(simd.NARROW, 32 // X.itemsize) and X.strides == (n * X.itemsize, X.itemsize)


@inline
def block_rows(X: Input) -> int:
    n = max(X.shape[1], 1)
    if by_column(X) or narrow(X):
        run = min(max(COLUMN_RUN_BYTES, ROW_BLOCK_BYTES // 2 // n), COLUMN_BLOCK_BYTES // n)
        return max(32, run // X.itemsize // 16 * 16)
    return max(TILE, ROW_BLOCK_BYTES // (n * X.itemsize) // TILE * TILE)


@inline
def rows_ahead(X: Input, size: int) -> int:
    return size * (1 + 4096 // (size * max(X.shape[1], 1) * X.itemsize))


@jitable
def read_block(X: Input, start: int, size: int, columns: Buffer, ahead: int) -> Input:
    """`X[start : start + size]`, transposed into `columns` where X is narrow."""
    block = X[start : start + size]
    if len(columns) and len(block) == size:
        step = simd.lanes(simd.zeros(X))
        for i in range(0, size, step):
            for line in range(X.shape[1]):
                simd.prefetch(block, (i + ahead, line * step))
            simd.deinterleave(block, i, columns, i)
        block = columns.T[:size]
    return block


@inline
def _load(A: Input, rows: Any, j: int, like: Any, row_shift: Any, lane_shift: Any) -> Any:
    tile = simd.load(A, (rows, j), like, A.shape[1] - j)
    if row_shift is not None:
        tile = simd.minus(tile, simd.take(row_shift, rows))
    if lane_shift is not None:
        tile = simd.minus(tile, simd.load(lane_shift, j, like))
    return tile


@inline
def dot_rows(A: Input, rows: Any, v: Buffer, row_shift: Any, lane_shift: Any, later: Any) -> Any:
    """`A[rows] @ v`. It prefetches along `later`, a tuple of rows and a first column."""
    zero = simd.zeros(v)
    sums = simd.tile_of(zero, rows)
    for j in range(0, A.shape[1], simd.lanes(zero)):
        simd.prefetch(A, (later[0], later[1] + j))
        tile = _load(A, rows, j, zero, row_shift, lane_shift)
        sums = simd.multiply_add(tile, simd.load(v, j, zero), sums)
    return simd.row_sums(sums)


@inline
def add_rows(
    A: Input, rows: Any, factors: Any, like: Any, out: Buffer, row_shift: Any, lane_shift: Any, later: Any
) -> None:
    """`out += factors @ A[rows]`, prefetching as `dot_rows` does."""
    for j in range(0, A.shape[1], simd.lanes(like)):
        simd.prefetch(A, (later[0], later[1] + j))
        simd.add_to(out, j, simd.combine(_load(A, rows, j, like, row_shift, lane_shift), factors))


@inline
def _dots(A: Input, v: Buffer, out: Buffer, row_shift: Any, lane_shift: Any, down: int, across: int) -> None:
    whole = len(A) // TILE * TILE
    for i in range(0, whole, TILE):
        later = simd.span(i + down, HALF), across
        simd.add_to(out, i, dot_rows(A, simd.span(i, TILE), v, row_shift, lane_shift, later))
    for i in range(whole, len(A)):
        simd.add_to(out, i, dot_rows(A, (i,), v, row_shift, lane_shift, (i + down, across)))


@inline
def _combination(
    A: Input, v: Buffer, out: Buffer, row_shift: Any, lane_shift: Any, down: int, across: int
) -> None:
    whole, zero = len(A) // TILE * TILE, simd.zeros(v)
    for i in range(0, whole, TILE):
        rows, later = simd.span(i, TILE), (simd.span(i + down + HALF, HALF), across)
        add_rows(A, rows, simd.take(v, rows), zero, out, row_shift, lane_shift, later)
    for i in range(whole, len(A)):
        add_rows(A, (i,), simd.take(v, (i,)), zero, out, row_shift, lane_shift, (i + down, across))


@inline
def multiply(block: Input, shift: Buffer | None, coef: Buffer, h: Buffer, ahead: int) -> None:
    """h = (block − shift) @ coef"""
    zero = simd.zeros(h)
    for i in range(0, len(block), simd.lanes(zero)):
        simd.store(h, i, zero)
    if by_column(block):
        _combination(block.T, coef, h, shift, None, 0, ahead)
    else:
        _dots(block, coef, h, None, shift, ahead, 0)


@inline
def add_transposed(block: Input, shift: Buffer | None, slopes: Buffer, gradient: Buffer, ahead: int) -> None:
    """gradient += slopes @ (block − shift)"""
    if by_column(block):
        _dots(block.T, slopes, gradient, shift, None, 0, ahead)
    else:
        _combination(block, slopes, gradient, None, shift, ahead, 0)
