"""The gradient of wide column-major data, where few coefficients are not 0. Only their columns predict."""

from ...compiler import Buffer, Input, kernel, simd
from ...losses import Loss
from ..sums import Targets, to_slopes
from . import products
from .products import TILE


@kernel
def find_slopes(
    X: Input, targets: Targets, theta: Buffer, shift: Buffer, loss: Loss, h: Buffer, sums: Buffer
) -> None:
    """Into `h`, which is padded zeros. `theta` has an intercept."""
    for j in range(X.shape[1]):
        if theta[1 + j]:
            products.add_rows(X.T, (j,), (theta[1 + j],), h, (shift, None), ((j,), 64, False))
    to_slopes(loss, h, theta[0], targets, sums, 64)


@kernel
def column_products(X: Input, shift: Buffer, slopes: Buffer, out: Buffer, first: int) -> None:
    """`slopes @ (X − shift)`, into `out` from its column `first` on. The rows of both are padded."""
    for j in range(0, X.shape[1], TILE):
        columns = simd.capped(simd.span(j, TILE), X.shape[1] - 1)
        later = (simd.span(j + TILE, TILE), 0, False)
        for c in range(len(slopes)):
            simd.store(out, (c, first + j), products.dot_rows(X.T, columns, slopes[c], (shift, None), later))
