"""Stochastic steps on dense rows.

An epoch applies, for each batch and each coefficient j,

    coef[j] = keep[j]·coef[j] − rate[j]·lr·mean(slope·(x[j] − shift[j]))

`keep` carries the penalty, and `rate` and `shift` the feature scaling. Rows come in random order,
so an epoch is bound by memory latency, and asks for each row well before its turn. Asking again
shortly before it pays too: a busy processor may drop a hint, and the row moves to a nearer cache.
"""

from typing import Any

import numpy as np

from ...compiler import simd
from ...compiler.jit import Buffer, Input, inline, jitable, kernel
from ...losses import Loss, value_and_slope
from ..buffers import padded_copy, scratch
from ..sums import COST, GRADIENT, split, to_slopes, weighted_loss
from . import products
from .products import TILE

LINES_IN_FLIGHT = 256
GROUP = 4  # rows whose ten products fit the registers


@inline
def row_loss(loss: Loss, h: float, y: Input, weights: Input, i: int) -> tuple[float, float]:
    if len(weights):
        return weighted_loss(loss, h, np.float64(y[i]), weights[i])
    return value_and_slope(loss, h, np.float64(y[i]))


@inline
def _visits_ahead(X: Input) -> int:
    lines = 2 + X.shape[1] * min(abs(X.strides[1]), simd.LINE) // simd.LINE
    return max(4, LINES_IN_FLIGHT // lines)


@inline
def row_at(order: Input, visit: int) -> Any:
    """The last row stands in past the end."""
    return order[np.uint64(min(visit, len(order) - 1))]


@inline
def _group(order: Input, first: int) -> Any:
    """`row_at` each visit of a group."""
    return simd.take(order, simd.capped(simd.span(first, GROUP), len(order) - 1))


@inline
def ask_for_target(y: Input, weights: Input, i: int) -> None:
    simd.prefetch(y, i)
    if len(weights):
        simd.prefetch(weights, i)


@inline
def _ask_for(X: Input, y: Input, weights: Input, i: int) -> None:
    """Prefetches all of visit i that a loop over the vectors of a contiguous row would not."""
    ask_for_target(y, weights, i)
    if X.shape[1] > 1 and X.strides[1] == X.itemsize:
        simd.prefetch(X, (i, (X.shape[1] - 1) | 7))  # a masked load waits for its unused lanes too
    else:
        for j in range(X.shape[1]):
            simd.prefetch(X, (i, j))


@inline
def _ask_along(X: Input, wanted: Any, j: int) -> None:
    later, soon = wanted
    simd.prefetch(X, (later, j))
    simd.prefetch_soon(X, (soon, j))


@inline
def _finish(theta: Buffer, intercept: float, coef: Buffer, n: int) -> None:
    theta[0] = intercept
    for j in range(n):
        theta[len(theta) - n + j] = coef[j]


@inline
def _scaled(x: Any, rate: Buffer | None, j: int) -> Any:
    return x if rate is None else x * simd.load(rate, j, x)


@inline
def _group_products(
    X: Input, rows: Any, coef: Buffer, keep: Buffer, rate: Buffer | None, shift: Buffer | None, wanted: Any
) -> Any:
    """Each row's product with the coefficients, and with each earlier row, as decayed by its turn."""
    zero = simd.register(coef)
    h0 = h1 = h2 = h3 = g10 = g20 = g21 = g30 = g31 = g32 = zero
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _ask_along(X, wanted, j)
        x0, x1, x2, x3 = products.shifted_tile(X, rows, j, zero, None, shift)
        c, k = simd.load(coef, j, zero), simd.load(keep, j, zero)
        h0 = simd.multiply_add(c, x0, h0)
        c, d0 = c * k, _scaled(x0, rate, j)
        h1, g10 = simd.multiply_add((c, d0), x1, (h1, g10))
        c, d0, d1 = c * k, d0 * k, _scaled(x1, rate, j)
        h2, g20, g21 = simd.multiply_add((c, d0, d1), x2, (h2, g20, g21))
        c, d0, d1, d2 = c * k, d0 * k, d1 * k, _scaled(x2, rate, j)
        h3, g30, g31, g32 = simd.multiply_add((c, d0, d1, d2), x3, (h3, g30, g31, g32))
    return simd.row_sums((h0, h1, h2, h3)), simd.row_sums((g10, g20, g21, g30, g31, g32, zero, zero))


@inline
def _group_steps(
    X: Input, rows: Any, steps: Any, count: int, coef: Buffer, keep: Buffer, rate: Buffer | None,
    shift: Buffer | None, wanted: Any,
) -> None:  # fmt: skip
    zero = simd.register(coef)
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _ask_along(X, wanted, j)
        tile = products.shifted_tile(X, rows, j, zero, None, shift)
        c, k = simd.load(coef, j, zero), simd.load(keep, j, zero)
        for r in range(GROUP):
            if r < count:
                c = simd.multiply_add(c, k, _scaled(tile[r], rate, j) * steps[r])
        simd.store(coef, j, c)


@kernel
def row_epoch(
    X: Input, y: Input, weights: Input, order: Input, theta: Buffer, loss: Loss, lr: float,
    keep: Buffer, rate: Buffer | None, shift: Buffer | None,
) -> float:  # fmt: skip
    """One step per row. Returns the sum of the losses.

    Four rows are predicted at once, and their inner products make up for the steps between them.
    The iterates are the textbook's, but a row need not wait for the last one's update.
    """
    n, ahead = X.shape[1], _visits_ahead(X)
    intercept, given = split(theta, n)
    coef, x0, total = padded_copy(given, np.float64), np.float64(len(theta) - n), 0.0
    for first in range(0, len(order), GROUP):
        rows, count = _group(order, first), len(order) - first
        soon, later = _group(order, first + GROUP), _group(order, first + ahead)
        for i in later + soon:
            _ask_for(X, y, weights, i)
        h, g = _group_products(X, rows, coef, keep, rate, shift, (later[:2], soon[:2]))
        h0, h1, h2, h3 = simd.unpack(h + intercept)
        g10, g20, g21, g30, g31, g32, _, _ = simd.unpack((g + x0) * -lr)
        v0, s0 = row_loss(loss, h0, y, weights, rows[0])
        v1, s1 = row_loss(loss, simd.multiply_add(s0, g10, h1), y, weights, rows[1])
        v2, s2 = row_loss(loss, simd.multiply_add(s1, g21, h2 + s0 * g20), y, weights, rows[2])
        v3, s3 = row_loss(loss, simd.multiply_add(s2, g32, h3 + s0 * g30 + s1 * g31), y, weights, rows[3])
        values, steps = (v0, v1, v2, v3), (-lr * s0, -lr * s1, -lr * s2, -lr * s3)
        if count >= GROUP:  # a constant count compiles to no test
            _group_steps(X, rows, steps, GROUP, coef, keep, rate, shift, (later[2:], soon[2:]))
        else:
            _group_steps(X, rows, steps, count, coef, keep, rate, shift, (rows, rows))
        for r in range(GROUP):
            if r < count:
                total, intercept = total + values[r], intercept + x0 * steps[r]
    _finish(theta, intercept, coef, n)
    return total


@kernel
def single_feature_epoch(
    X: Input, y: Input, weights: Input, order: Input, theta: Buffer, loss: Loss, lr: float,
    keep: Buffer, rate: Buffer | None, shift: Buffer | None,
) -> float:  # fmt: skip
    """`row_epoch` for n = 1, where all of the state fits in scalar registers."""
    x0 = np.float64(len(theta) - 1)
    intercept, coef, total = x0 * theta[0], theta[-1], 0.0
    for visit in range(len(order)):
        for ahead in (LINES_IN_FLIGHT // 4, LINES_IN_FLIGHT // 8):
            later = row_at(order, visit + ahead)
            simd.prefetch(X, (later, 0))
            simd.prefetch(y, later)  # written out: `ask_for_target` costs this loop 8%
            if len(weights):
                simd.prefetch(weights, later)
        i = order[visit]
        x = np.float64(X[i, 0]) if shift is None else X[i, 0] - shift[0]
        value, slope = row_loss(loss, simd.multiply_add(x, coef, intercept), y, weights, i)
        total += value
        coef = simd.multiply_add(slope, -lr * (x if rate is None else x * rate[0]), keep[0] * coef)
        intercept = simd.multiply_add(slope, -lr * x0, intercept)
    theta[0] = intercept
    theta[-1] = coef
    return total


@kernel
def batch_epoch(
    X: Input, y: Input, weights: Input, order: Input, theta: Buffer, loss: Loss, lr: float,
    keep: Buffer, rate: Buffer | None, shift: Buffer | None, batch_size: int,
) -> float:  # fmt: skip
    """One step per batch, whose rows are taken a tile at a time. Returns the sum of the losses."""
    n, ahead, last = X.shape[1], max(TILE, _visits_ahead(X)), len(order) - 1
    intercept, given = split(theta, n)
    coef, gradient = padded_copy(given, np.float64), scratch(1, n, np.float64)[0]
    work = scratch(4, TILE, np.float64)
    h, targets, masses, sums = work[0], work[1], work[2], work[3]
    zero, x0 = simd.zeros(coef), len(theta) - n
    for start in range(0, len(order), batch_size):
        stop = min(start + batch_size, len(order))
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            for k in range(count):
                _ask_for(X, y, weights, row_at(order, first + k + ahead))
            rows = simd.take(order, simd.capped(simd.span(first, TILE), stop - 1))
            later = simd.take(order, simd.capped(simd.span(first + ahead, TILE), last))
            simd.store(targets, 0, simd.pack(simd.take(y, rows)))
            if len(weights):
                simd.store(masses, 0, simd.pack(simd.take(weights, rows)))
            simd.store(h, 0, products.dot_rows(X, rows, coef, None, shift, (later[:4], 0, False)))
            to_slopes(loss, h, intercept, targets[:count], masses[: min(count, len(weights) * TILE)], sums, 0)
            slopes = simd.take(h, simd.span(0, TILE))
            products.add_rows(X, rows, slopes, gradient, None, shift, (later[4:], 0, False))
        step = -lr / (stop - start)
        for j in range(0, n, simd.lanes(zero)):
            direction = _scaled(simd.load(gradient, j, zero), rate, j)
            kept = simd.load(coef, j, zero) * simd.load(keep, j, zero)
            simd.store(coef, j, simd.multiply_add(direction, step, kept))
            simd.store(gradient, j, zero)
        intercept += step * x0 * sums[GRADIENT]
        sums[GRADIENT] = 0.0
    _finish(theta, intercept, coef, n)
    return sums[COST]


@jitable
def dense_epoch(
    X: Input, y: Input, weights: Input, order: Input, theta: Buffer, loss: Loss, lr: float,
    keep: Buffer, rate: Buffer | None, shift: Buffer | None, batch_size: int,
) -> float:  # fmt: skip
    """From Python, this compiles only the kernel that is needed."""
    if batch_size > 1:
        return batch_epoch(X, y, weights, order, theta, loss, lr, keep, rate, shift, batch_size)
    if X.shape[1] == 1:
        return single_feature_epoch(X, y, weights, order, theta, loss, lr, keep, rate, shift)
    return row_epoch(X, y, weights, order, theta, loss, lr, keep, rate, shift)


@kernel
def gather(X: Input, y: Input, weights: Input, order: Input, rows: Buffer, scalars: Buffer) -> None:
    """Copies the visits to `rows`, which has a vector's room after it, and y and weights to `scalars`."""
    n, ahead = X.shape[1], _visits_ahead(X)
    zero = simd.zeros(0.0)
    for visit in range(len(order)):
        i, later = order[visit], row_at(order, visit + ahead)
        _ask_for(X, y, weights, later)
        scalars[0, visit] = y[i]
        if len(weights):
            scalars[1, visit] = weights[i]
        for j in range(0, n, simd.lanes(zero)):
            simd.store(rows, (visit, j), simd.load(X, (i, j), zero, n - j))
