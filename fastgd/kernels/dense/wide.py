"""Products that paths and working sets need of wide data: with some columns, or several vectors of slopes.

X is column-major, but for `row_products`.
"""

from typing import Any

from ...compiler import Buffer, Input, inline, kernel, simd
from ...losses import Loss
from ..sums import Targets, to_slopes
from . import products
from .products import APART, HALF, TILE

PANEL = 256  # columns, of which a tile of rows stays in the first-level cache
GROUP = 3  # vectors of slopes that share the loads of a tile of columns


@kernel
def predict(X: Input, used: Buffer, coef: Buffer, shift: Buffer, h: Buffer) -> None:
    """Adds `(X − shift)[:, used] @ coef` to the padded `h`. `coef` is padded with zeros."""
    for j in range(0, len(used), HALF):
        places = simd.span(j, HALF)
        columns = simd.take(used, simd.capped(places, len(used) - 1))
        later = simd.take(used, simd.capped(simd.span(j + HALF, HALF), len(used) - 1))
        products.add_rows(X.T, columns, simd.take(coef, places), h, (shift, None), (later, 0, APART))


@kernel
def find_slopes(targets: Targets, intercept: float, loss: Loss, h: Buffer, sums: Buffer) -> None:
    to_slopes(loss, h, intercept, targets, sums, 64)


@inline
def _dot_group(A: Input, rows: Any, later: Any, shift: Buffer, slopes: Buffer, group: Any) -> Any:
    zero = simd.register(slopes)
    sums = simd.tile_of(zero, rows + rows + rows)
    for i in range(0, A.shape[1], simd.lanes(zero)):
        simd.prefetch(A, (later, i))
        tile = products.shifted_tile(A, rows, i, zero, shift, None)
        sums = simd.add_outer_product(sums, tile, simd.load(slopes, (group, i), zero))
    return simd.row_sums(sums[::3]), simd.row_sums(sums[1::3]), simd.row_sums(sums[2::3])


@kernel
def group_products(X: Input, chosen: Buffer, shift: Buffer, slopes: Buffer, out: Buffer, first: int) -> None:
    """`column_products` for whole groups of slopes."""
    last = len(chosen) - 1
    for j in range(0, len(chosen), HALF):
        columns = simd.take(chosen, simd.capped(simd.span(j, HALF), last))
        later = simd.take(chosen, simd.capped(simd.span(j + TILE, HALF), last))
        for c in range(0, len(slopes), GROUP):
            group = simd.span(c, GROUP)
            simd.store(out, (group, first + j), _dot_group(X.T, columns, later, shift, slopes, group))


@kernel
def column_products(X: Input, chosen: Buffer, shift: Buffer, slopes: Buffer, out: Buffer, first: int) -> None:
    """`slopes @ (X − shift)[:, chosen]`, into `out` from its column `first` on. Both have padded rows."""
    last = len(chosen) - 1
    for j in range(0, len(chosen), TILE):
        columns = simd.take(chosen, simd.capped(simd.span(j, TILE), last))
        later = simd.take(chosen, simd.capped(simd.span(j + TILE, TILE), last)), 0, APART
        simd.store(out, (0, first + j), products.dot_rows(X.T, columns, slopes[0], (shift, None), later))


@kernel
def row_products(X: Input, shift: Buffer, slopes: Buffer, out: Buffer, first: int, stop: int) -> None:
    """Adds `slopes @ (X − shift)` to `out`, in the columns `first:stop` of row-major X. Rows are padded."""
    for i in range(0, len(X), TILE):
        places = simd.span(i, TILE)
        rows = simd.capped(places, len(X) - 1)
        for left in range(first, stop, PANEL):
            panel = X[:, left : min(left + PANEL, stop)]
            for c in range(len(slopes)):  # each fetches its share of the next panel
                later = simd.span(i + 2 * c % TILE, 2), PANEL, APART
                factors = simd.take(slopes[c], places)
                products.add_rows(panel, rows, factors, out[c, left:], (None, shift[left:]), later)
