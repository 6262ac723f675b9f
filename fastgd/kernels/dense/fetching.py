"""Bringing rows that lie scattered in memory to hand."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ..scan import signed
from ..steps import prefetch_targets
from ..sums import Targets

LINES_IN_FLIGHT = 256
PANEL = 8  # columns that are gathered together: a line of each row, from as many streams
RUN = 512  # rows


@inline
def visits_ahead(X: Input) -> int:
    lines = 2 + X.shape[1] * min(abs(X.strides[1]), simd.LINE) // simd.LINE
    return max(4, LINES_IN_FLIGHT // lines)


@inline
def prefetch_visits(X: Input, targets: Targets, rows: Any) -> None:
    """Prefetches all of a tuple of visits that a loop over the vectors of contiguous rows would not."""
    prefetch_targets(targets, rows)
    if X.shape[1] > 1 and X.strides[1] == X.itemsize:
        simd.prefetch(X, (rows, (X.shape[1] - 1) | 7))  # a masked load waits for its unused lanes too
    else:
        for j in range(X.shape[1]):
            simd.prefetch(X, (rows, j))


@kernel
def sort_visits(order: Input, ranks: Buffer, rows: Buffer, renumbered: Buffer) -> int:
    """A counting sort. `rows` gets the distinct visits in rising order, and `renumbered` their places there.

    `ranks` is scratch for each row of X, and `rows` has a place to spare. Returns how many are distinct.
    """
    for i in range(len(ranks)):
        ranks[i] = 0
    for i in order:
        ranks[i] = 1
    count = np.uint64(0)
    for i in range(len(ranks)):
        visited, ranks[i], rows[count] = np.uint64(ranks[i]), count, i
        count += visited
    for visit in range(len(order)):
        renumbered[visit] = ranks[order[visit]]
    return signed(count)


@kernel
def gather(X: Input, rows: Input, out: Output) -> None:
    """`out[:] = X[rows]` for column-major X and rising rows, which makes each column a stream."""
    n = X.shape[1]
    for start in range(0, len(rows), RUN):
        stop = min(start + RUN, len(rows))
        for first in range(0, n, PANEL):
            columns = simd.capped(simd.span(first, PANEL), n - 1)
            for k in range(start, stop):
                values = simd.take(X[rows[np.uint64(k)]], columns)
                simd.prefetch(out, (k + 16, first + PANEL - 1))
                if first + PANEL <= n:
                    simd.store(out, (k, first), simd.pack(values))
                else:
                    for r in range(PANEL):
                        out[k, columns[r]] = values[r]
