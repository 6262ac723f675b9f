"""The passes over CSR rows. Their indices have been checked, and may be unsorted or repeated.

`origin` is None, or is subtracted from the stored entries as they are read. That centres a column
which has an entry in every row, and it is 0 for the others.
"""

import math
from typing import Any

import numpy as np

from ..compiler import simd
from ..compiler.jit import Buffer, Input, Output, inline, kernel
from ..losses import Loss
from .buffers import scratch
from .dense.sgd import ask_for_target, row_at, row_loss
from .sums import GRADIENT, split, to_slopes

BLOCK = 128  # rows
FAINT = 1e-50  # a shared factor is multiplied in before it can underflow
AHEAD, SOON = 8, 3  # visits: a row is asked for twice, as in a dense epoch
MAX_CACHED_COEFFICIENTS = 1 << 18


@inline
def _entries(starts: Buffer, i: Any) -> range:
    # Unsigned numbers spare the test for a negative index.
    return range(np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)]))


@inline
def _entry(values: Buffer, columns: Buffer, k: int, origin: Buffer | None) -> tuple[Any, Any]:
    j = np.uint64(columns[k])
    return j, np.float64(values[k]) if origin is None else values[k] - origin[j]


@inline
def _dot(
    values: Buffer, columns: Buffer, starts: Buffer, i: int, origin: Buffer | None, coef: Buffer
) -> float:
    total = 0.0
    for k in _entries(starts, np.uint64(i)):
        j, x = _entry(values, columns, k, origin)
        total += x * coef[j]
    return total


@inline
def _add_row(
    values: Buffer, columns: Buffer, starts: Buffer, i: int, origin: Buffer | None,
    factor: float, rate: Buffer | None, out: Buffer,
) -> None:  # fmt: skip
    for k in _entries(starts, np.uint64(i)):
        j, x = _entry(values, columns, k, origin)
        out[j] = simd.multiply_add(factor, x if rate is None else x * rate[j], out[j])


@kernel
def add_sums(
    values: Buffer, columns: Buffer, starts: Buffer, n: int, y: Input, weights: Input,
    theta: Buffer, origin: Buffer | None, loss: Loss, sums: Buffer,
) -> None:  # fmt: skip
    intercept, coef = split(theta, n)
    h, gradient = scratch(1, BLOCK, np.float64)[0], sums[GRADIENT + 1 :]
    for start in range(0, len(y), BLOCK):
        stop = min(start + BLOCK, len(y))
        for i in range(start, stop):
            h[i - start] = _dot(values, columns, starts, i, origin, coef)
        to_slopes(loss, h, intercept, y[start:stop], weights[start:stop], sums, BLOCK)
        for i in range(start, stop if len(gradient) else start):
            _add_row(values, columns, starts, i, origin, h[i - start], None, gradient)


@kernel
def predict_into(
    values: Buffer, columns: Buffer, starts: Buffer, n: int, theta: Buffer, origin: Buffer | None, out: Output
) -> None:
    intercept, coef = split(theta, n)
    for i in range(len(out)):
        out[i] = intercept + _dot(values, columns, starts, i, origin, coef)


@kernel
def add_spreads(
    values: Buffer, columns: Buffer, starts: Buffer, weights: Input, origin: Buffer,
    low: Buffer, high: Buffer, counts: Buffer, out: Buffer,
) -> None:  # fmt: skip
    """As for dense rows, over the stored entries. It counts those that have weight."""
    for i in range(len(starts) - 1):
        weight = weights[i] if len(weights) else 1.0
        for k in _entries(starts, np.uint64(i)):
            j, z = _entry(values, columns, k, origin)
            out[j, 0] += weight * z
            out[j, 1] += weight * z * z
            if weight:
                low[j], high[j] = min(low[j], values[k]), max(high[j], values[k])
                counts[j] += 1


@inline
def _ask_for(entries: Buffer, start: int, stop: int) -> None:
    while start < stop:
        simd.prefetch(entries, start)
        start += simd.lanes(simd.zeros(entries))
    simd.prefetch(entries, stop - 1)


@inline
def _ask_for_row(values: Buffer, columns: Buffer, starts: Buffer, y: Input, weights: Input, i: Any) -> None:
    start, stop = starts[i], starts[i + np.uint64(1)]
    _ask_for(values, start, stop)
    _ask_for(columns, start, stop)
    ask_for_target(y, weights, i)


@inline
def _catch_up(coef: Buffer, keep: Buffer, log_keep: Buffer, decayed: Buffer, j: Any, steps: int) -> None:
    """Gives coefficient j the decay of the steps it has missed."""
    missed = steps - decayed[j]
    if missed == 1:
        coef[j] *= keep[j]
    elif missed:
        coef[j] *= math.copysign(math.exp(missed * log_keep[j]), keep[j] if missed & 1 else 1.0)
    decayed[j] = steps


@kernel
def epoch(
    values: Buffer, columns: Buffer, starts: Buffer, n: int, y: Input, weights: Input, order: Input,
    theta: Buffer, loss: Loss, lr: float, decay: float, keep: Buffer | None, rate: Buffer | None,
    origin: Buffer | None, batch_size: int,
) -> float:  # fmt: skip
    """The dense epoch's steps in O(non-zeros).

    A `decay` that all coefficients share is kept as one factor. By `keep`, which is slower, each
    coefficient catches up with its own when its column is met.
    """
    intercept, coef = split(theta, n)
    slopes = np.empty(batch_size)
    if keep is not None:
        log_keep, decayed = np.log(np.abs(keep)), np.zeros(n, np.int64)
    total, steps, scale = 0.0, 0, 1.0
    for start in range(0, len(order), batch_size):
        stop = min(start + batch_size, len(order))
        for visit in range(start, stop):
            # Where a row lies must arrive before the row can be asked for.
            simd.prefetch(starts, row_at(order, visit + 3 * AHEAD))
            simd.prefetch(starts, row_at(order, visit + 2 * AHEAD) + 1)
            _ask_for_row(values, columns, starts, y, weights, row_at(order, visit + AHEAD))
            _ask_for_row(values, columns, starts, y, weights, row_at(order, visit + SOON))
            if n > MAX_CACHED_COEFFICIENTS:
                for k in _entries(starts, row_at(order, visit + 1)):
                    simd.prefetch(coef, columns[k])
            i = order[visit]
            if keep is not None:
                for k in _entries(starts, i):
                    _catch_up(coef, keep, log_keep, decayed, np.uint64(columns[k]), steps)
            h = intercept + scale * _dot(values, columns, starts, i, origin, coef)
            value, slopes[visit - start] = row_loss(loss, h, y, weights, i)
            total += value
        steps, scale = steps + 1, scale * decay
        for visit in range(start, stop):
            i, step = order[visit], -lr / (stop - start) * slopes[visit - start]
            if keep is not None:
                for k in _entries(starts, i):
                    _catch_up(coef, keep, log_keep, decayed, np.uint64(columns[k]), steps)
            _add_row(values, columns, starts, i, origin, step * (1 / scale), rate, coef)
            intercept += step
        intercept *= len(theta) - n
        if scale < FAINT or stop == len(order):
            for j in range(n):
                coef[j] *= scale
            scale = 1.0
    if keep is not None:
        for j in range(n):
            _catch_up(coef, keep, log_keep, decayed, j, steps)
    if len(theta) > n:
        theta[0] = intercept
    return total
