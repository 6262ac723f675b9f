"""One row of a CSR matrix. Past `are_sound`, its indices are trusted. They may repeat.

`origin` is None, or is subtracted from the stored entries as they are read. That centres a column
which has an entry in every row, and it is 0 for the others.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, Input, inline, simd, small_kernel
from ..scan import all_below, signed
from ..steps import prefetch_targets, row_at
from ..sums import Targets


class CSR(NamedTuple):
    """A sparse matrix by rows, of plain arrays. Compiled code can build and pass it.

    Parameters
    ----------
    data, indices, indptr : arrays
        As in SciPy: row i has the values `data[indptr[i]:indptr[i + 1]]`, in those `indices`. They may
        be unsorted, and repeated ones are summed. `indptr` need not begin at 0.
    n_features : int

    Examples
    --------
    >>> X = fastgd.CSR(np.array([2.0, 1.0]), np.array([3, 0]), np.array([0, 1, 2]), n_features=5)
    >>> fastgd.predict(X, np.arange(5.0))
    array([6., 0.])
    """

    data: Buffer
    indices: Buffer
    indptr: Buffer
    n_features: int


CSR.__module__ = "fastgd"
ENTRIES_AHEAD, CACHED_ENTRIES = 512, 1 << 17
AHEAD, SOON = 8, 3  # visits: a row is prefetched twice, as in a dense epoch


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


@small_kernel
def are_sound(X: CSR, rows: Input) -> bool:
    """Whether the entries of these rows, or of all if none is given, lie in the arrays and in the columns."""
    size, sound = min(len(X.data), len(X.indices)), True
    for k in range(len(rows) or len(X.indptr) - 1):
        i = signed(rows[k]) if len(rows) else k
        start, stop = signed(X.indptr[i]), signed(X.indptr[i + 1])
        sound &= (start >= 0) & (start <= stop) & (stop <= size)
        if len(rows) and not (sound and all_below(X.indices[start:stop], X.n_features)):
            return False
    everything = slice(signed(X.indptr[0]), signed(X.indptr[-1]))
    return sound and (len(rows) > 0 or all_below(X.indices[everything], X.n_features))


@inline
def _prefetch_range(values: Buffer, start: int, stop: int) -> None:
    while start < stop:
        simd.prefetch(values, start)
        start += simd.lanes(simd.zeros(values))
    simd.prefetch(values, stop - 1)


@inline
def prefetch_span(values: Buffer, indices: Buffer, start: int, stop: int) -> None:
    while start < stop:
        simd.prefetch(values, start)
        simd.prefetch(indices, start)
        start = simd.opaque(start + 8)


@inline
def prefetch_beyond(X: CSR, i: int) -> None:
    """For a pass in order: as many entries as row i has. Scattered loads stall the processor's prefetcher."""
    if len(X.data) >= CACHED_ENTRIES:
        start, stop = signed(X.indptr[i]), signed(X.indptr[i + 1])
        prefetch_span(X.data, X.indices, start + ENTRIES_AHEAD, stop + ENTRIES_AHEAD)


@inline
def prefetch_entries(X: CSR, i: Any) -> None:
    start, stop = signed(X.indptr[i]), signed(X.indptr[i + np.uint64(1)])
    _prefetch_range(X.data, start, stop)
    _prefetch_range(X.indices, start, stop)


@inline
def _prefetch_row(X: CSR, targets: Targets, i: Any) -> None:
    prefetch_entries(X, i)
    prefetch_targets(targets, (i,))


@inline
def prefetch_rows(X: CSR, targets: Targets, order: Input, visit: int) -> None:
    """Those that come later. Where a row lies must arrive before the row can be prefetched."""
    simd.prefetch(X.indptr, row_at(order, visit + 3 * AHEAD))
    simd.prefetch(X.indptr, row_at(order, visit + 2 * AHEAD) + 1)
    _prefetch_row(X, targets, row_at(order, visit + AHEAD))
    _prefetch_row(X, targets, row_at(order, visit + SOON))
