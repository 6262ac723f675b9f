"""The passes over all CSR rows."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ...losses import Loss
from ..buffers import scratch
from ..scan import signed
from ..sums import GRADIENT, Targets, intercept_of, sliced, to_slopes
from ..tasks import MIN_TASK_ROWS, SERIAL_WORK
from .rows import CSR, add_row, dot, entries, entry, prefetch_beyond

BLOCK = 128  # rows
WRITES_AHEAD = 24  # entries; each goes to a cache line of its own


@inline
def work_of(X: CSR) -> Any:
    """How many numbers a pass reads."""
    return 2 * (signed(X.indptr[-1]) - signed(X.indptr[0])) + len(X.indptr) - 1


@inline
def min_rows(X: CSR) -> int:
    """Of a task with a result for each column, which must cost little beside its rows."""
    if X.n_features < SERIAL_WORK // 32:  # any task reads more
        return MIN_TASK_ROWS
    return max(MIN_TASK_ROWS, int(4.0 * X.n_features * len(X.indptr) / (work_of(X) + 1)))


@kernel
def add_sums(
    X: CSR, targets: Targets, theta: Buffer, origin: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    intercept, coef = intercept_of(theta, X.n_features), theta[len(theta) - X.n_features :]
    h, gradient = scratch(1, BLOCK, np.float64)[0], sums[GRADIENT + 1 :]
    for start in range(0, len(targets.y), BLOCK):
        stop = min(start + BLOCK, len(targets.y))
        for i in range(start, stop):
            prefetch_beyond(X, i)
            h[i - start] = dot(X, i, origin, coef)
        to_slopes(loss, h, intercept, sliced(targets, start, stop), sums, BLOCK)
        for i in range(start, stop if len(gradient) else start):
            add_row(X, i, origin, h[i - start], None, gradient)


@kernel
def predict_into(X: CSR, theta: Buffer, origin: Buffer | None, out: Output) -> None:
    intercept, coef = intercept_of(theta, X.n_features), theta[len(theta) - X.n_features :]
    for i in range(len(out)):
        prefetch_beyond(X, i)
        out[i] = intercept + dot(X, i, origin, coef)


@kernel
def add_spreads(
    X: CSR, weights: Input, origin: Buffer, extremes: Buffer, counts: Buffer, out: Buffer
) -> None:
    """As for dense rows, over the stored entries. It counts those that have weight."""
    for i in range(len(X.indptr) - 1):
        prefetch_beyond(X, i)
        weight = weights[i] if len(weights) else 1.0
        for k in entries(X, i):
            j, z = entry(X, k, origin)
            out[j, 0] += weight * z
            out[j, 1] += weight * z * z
            if weight:
                extremes[0, j], extremes[1, j] = (
                    min(extremes[0, j], X.data[k]),
                    max(extremes[1, j], X.data[k]),
                )
                counts[j] += 1


@kernel
def count_entries(X: CSR, counts: Buffer) -> None:
    for k in range(signed(X.indptr[0]), signed(X.indptr[-1])):
        counts[np.uint64(X.indices[k])] += 1


@kernel
def transpose(X: CSR, first_row: int, places: Buffer, out: CSR) -> None:
    """`places` says where in `out` each column's next entry goes."""
    last = np.uint64(X.indptr[-1] - 1)
    for i in range(len(X.indptr) - 1):
        prefetch_beyond(X, i)
        for k in entries(X, i):
            later = places[np.uint64(X.indices[min(k + np.uint64(WRITES_AHEAD), last)])]
            simd.prefetch(out.data, later)
            simd.prefetch(out.indices, later)
            j = np.uint64(X.indices[k])
            place = np.uint64(places[j])
            out.data[place], out.indices[place] = X.data[k], first_row + i
            places[j] += 1
