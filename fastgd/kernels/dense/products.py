"""The two products with dense rows, `X @ coef` and `slopes @ X`, a tile at a time.

Each is one of two loops along the contiguous axis: dot products of rows with a vector, or a
combination of rows. For column-major X the two trade places. Each loop prefetches half of what
comes later, so that memory stays busy through both.
"""

from typing import Any

from ...compiler import Buffer, Input, inline, simd
from ...compiler.views import is_contiguous

TILE = 8  # rows in registers at once: they share their horizontal sums, loads and stores
HALF = TILE // 2
BYTES_AHEAD = 8 << 10
COLUMN_RUN_BYTES = 2 << 10  # of one column: enough for the processor to stream
MAX_CACHED_COLUMNS = 256  # so many runs fit a second-level cache
SHORT_ROW_BYTES = 2 << 10
Shifts = tuple[Any, Any]  # to subtract from each row, and from each column; either may be None
Later = tuple[Any, int, int]  # rows to prefetch, from which column on, and in which pattern
# Each row on its own; short ones that lie several to a page; or each, and the next `HALF` rows too.
APART, END_TO_END, TWICE = range(3)


@inline
def by_column(X: Input) -> bool:
    return X.shape[1] == 1 or abs(X.strides[0]) < abs(X.strides[1])


@inline
def narrow(X: Input) -> bool:
    """Whether a tile holds all the columns, and they can be loaded as such."""
    return X.shape[1] <= TILE and (by_column(X) or is_contiguous(X))


@inline
def rows_ahead(X: Input) -> int:
    return TILE + BYTES_AHEAD // (X.shape[1] * X.itemsize)


@inline
def block_rows(X: Input) -> int:
    return COLUMN_RUN_BYTES // X.itemsize


@inline
def narrow_tile(X: Input, i: int, columns: Any, like: Any, shift: Buffer | None, ahead: int) -> Any:
    """A vector from each of `columns` of X − shift, from row i on. Columns past the last are 0."""
    left, present = len(X) - i, simd.capped(columns, X.shape[1] - 1)
    if by_column(X) or left < simd.lanes(like):
        simd.prefetch(X.T, (present, i + ahead))
        tile = simd.where_positive(
            simd.minus(like + X.shape[1], columns), simd.load(X.T, (present, i), like, left), like
        )
    else:
        tile = simd.deinterleave(X, i, columns, like, ahead)
    return tile if shift is None else simd.minus(tile, simd.take(shift, columns))


@inline
def shifted_tile(A: Input, rows: Any, j: int, like: Any, row_shift: Any, lane_shift: Any) -> Any:
    tile = simd.load(A, (rows, j), like, A.shape[1] - j)
    if row_shift is not None:
        tile = simd.minus(tile, simd.take(row_shift, rows))
    if lane_shift is not None:
        tile = simd.minus(tile, simd.load(lane_shift, j, like))
    return tile


@inline
def row_pattern(X: Input) -> int:
    return END_TO_END if X.strides[0] == X.shape[1] * X.itemsize <= SHORT_ROW_BYTES else APART


@inline
def _prefetch_along(A: Input, later: Later, j: int, like: Any) -> None:
    rows, first, pattern = later
    if pattern == END_TO_END:  # taking turns within a page would throw the processor's own prefetcher off
        for k in range(0, len(rows) * simd.lanes(like), simd.lanes(simd.zeros(A))):
            simd.prefetch(A, (rows[0], len(rows) * j + k))
    else:
        simd.prefetch(A, (rows, first + j))
        if pattern == TWICE:
            simd.prefetch(A, (simd.span(rows[0] + HALF, HALF), first + j))


@inline
def dot_rows(A: Input, rows: Any, v: Buffer, shifts: Shifts, later: Later, width: int = 0) -> Any:
    """`A[rows] @ v`, prefetching `later` at the same pace. A constant `width` to cover a row unrolls it."""
    zero = simd.register(v)
    sums = simd.tile_of(zero, rows)
    for j in range(0, width or A.shape[1], simd.lanes(zero)):
        _prefetch_along(A, later, j, zero)
        tile = shifted_tile(A, rows, j, zero, shifts[0], shifts[1])
        sums = simd.multiply_add(tile, simd.load(v, j, zero), sums)
    return simd.row_sums(sums)


@inline
def add_rows(
    A: Input, rows: Any, factors: Any, out: Buffer, shifts: Shifts, later: Later, width: int = 0
) -> None:
    """`out += factors @ A[rows]`, prefetching as `dot_rows` does."""
    like = simd.register(out)
    for j in range(0, width or A.shape[1], simd.lanes(like)):
        _prefetch_along(A, later, j, like)
        simd.add_to(out, j, simd.combine(shifted_tile(A, rows, j, like, shifts[0], shifts[1]), factors))


@inline
def prefetch_rows(A: Input, later: Later) -> None:
    """The prefetches of a loop that is left out."""
    j, line = 0, simd.zeros(A)
    while j < A.shape[1]:
        _prefetch_along(A, later, j, line)
        j = simd.opaque(j + simd.lanes(line))


@inline
def _later(block: Input, j: int, half: int) -> Later:
    """Half of this tile of columns in the next block, or all of the next tile if no cache holds that."""
    cached = block.shape[1] <= MAX_CACHED_COLUMNS
    return (
        simd.span(j + (half * HALF if cached else TILE), HALF),
        len(block) * cached,
        APART if cached else TWICE,
    )


@inline
def predict_columns(block: Input, shift: Buffer | None, coef: Buffer, h: Buffer) -> None:
    """h = (block − shift) @ coef"""
    (m, n), zero = block.shape, simd.zeros(h)
    for i in range(0, m, simd.lanes(zero)):
        simd.store(h, i, zero)
    for j in range(0, n - TILE + 1, TILE):
        columns, later = simd.span(j, TILE), _later(block, j, 0)
        add_rows(block.T, columns, simd.take(coef, columns), h, (shift, None), later)
    for j in range(n - n % TILE, n):
        add_rows(block.T, (j,), simd.take(coef, (j,)), h, (shift, None), ((j,), m, APART))


@inline
def add_column_products(block: Input, shift: Buffer | None, slopes: Buffer, gradient: Buffer) -> None:
    """gradient += slopes @ (block − shift)"""
    m, n = block.shape
    for j in range(0, n - TILE + 1, TILE):
        later = _later(block, j, 1)
        simd.add_to(gradient, j, dot_rows(block.T, simd.span(j, TILE), slopes, (shift, None), later))
    for j in range(n - n % TILE, n):
        simd.add_to(gradient, j, dot_rows(block.T, (j,), slopes, (shift, None), ((j,), m, APART)))
