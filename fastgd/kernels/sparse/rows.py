"""One row of a CSR matrix. Its indices have been checked, and may be unsorted or repeated.

`origin` is None, or is subtracted from the stored entries as they are read. That centres a column
which has an entry in every row, and it is 0 for the others.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, inline, simd


class CSR(NamedTuple):
    """`indptr` need not begin at 0, so a block of rows shares its parent's entries."""

    data: Buffer
    indices: Buffer
    indptr: Buffer
    n_features: int


@inline
def entries(X: CSR, i: Any) -> range:
    # Unsigned numbers spare the test for a negative index.
    return range(np.uint64(X.indptr[np.uint64(i)]), np.uint64(X.indptr[np.uint64(i) + np.uint64(1)]))


@inline
def entry(X: CSR, k: int, origin: Buffer | None) -> tuple[Any, Any]:
    j = np.uint64(X.indices[k])
    return j, np.float64(X.data[k]) if origin is None else X.data[k] - origin[j]


@inline
def dot(X: CSR, i: int, origin: Buffer | None, coef: Buffer) -> float:
    total = 0.0
    for k in entries(X, i):
        j, x = entry(X, k, origin)
        total += x * coef[j]
    return total


@inline
def add_row(
    X: CSR, i: int, origin: Buffer | None, factor: float, scaling: Buffer | None, out: Buffer
) -> None:
    for k in entries(X, i):
        j, x = entry(X, k, origin)
        out[j] = simd.multiply_add(factor, x if scaling is None else x * scaling[j], out[j])
