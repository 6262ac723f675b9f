"""Stochastic steps on dense rows.

An epoch applies, for each batch and each coefficient j,

    coef[j] = keep[j]·coef[j] − rate[j]·lr·mean(slope·(x[j] − shift[j]))

`keep` carries the penalty, and `rate` and `shift` the feature scaling. Rows come in random order,
so an epoch is bound by memory latency, and asks for each row well before its turn.
"""

import numpy as np

from ..losses import Loss, value_and_slope
from . import products, simd
from .buffers import padded_copy, scratch
from .jit import Buffer, Input, inline, jitable, kernel
from .products import TILE
from .sums import COST, GRADIENT, split, to_slopes, weighted_loss

LINES_IN_FLIGHT = 128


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
def _ask_for(X: Input, y: Input, weights: Input, i: int) -> None:
    """Prefetches all of visit i that a loop over the vectors of a contiguous row would not."""
    simd.prefetch(y, i)
    if len(weights):
        simd.prefetch(weights, i)
    if X.shape[1] > 1 and X.strides[1] == X.itemsize:
        simd.prefetch(X, (i, (X.shape[1] - 1) | 7))  # a masked load waits for its unused lanes too
    else:
        for j in range(X.shape[1]):
            simd.prefetch(X, (i, j))


@inline
def _finish(theta: Buffer, intercept: float, coef: Buffer, n: int) -> None:
    theta[0] = intercept
    for j in range(n):
        theta[len(theta) - n + j] = coef[j]


@kernel
def row_epoch(
    X: Input, y: Input, weights: Input, order: Input, theta: Buffer, loss: Loss, lr: float,
    keep: Buffer, rate: Buffer | None, shift: Buffer | None,
) -> float:  # fmt: skip
    """One step per row. Returns the sum of the losses.

    The coefficients run one step late, and an inner product of the two rows makes up for it. The
    iterates are the textbook's, but a row need not wait for the last one's update.
    """
    n, ahead, last = X.shape[1], _visits_ahead(X), len(order) - 1
    intercept, given = split(theta, n)
    coef, directions = padded_copy(given, np.float64), scratch(2, n, np.float64)
    zero, x0 = simd.zeros(coef), np.float64(len(theta) - n)
    total = step = older_step = 0.0
    for visit in range(len(order)):
        i, later, turn = order[visit], order[np.uint64(min(visit + ahead, last))], visit & 1
        _ask_for(X, y, weights, later)
        dot = overlap = zero
        for j in range(0, n, simd.lanes(zero)):
            simd.prefetch(X, (later, j))
            x = simd.load(X, (i, j), zero, n - j)
            if shift is not None:
                x -= simd.load(shift, j, zero)
            older, previous = simd.load(directions, ((turn, 1 - turn), j), zero)
            late = simd.multiply_add(older, older_step, simd.load(coef, j, zero))
            if visit:
                late *= simd.load(keep, j, zero)
            dot, overlap = simd.multiply_add((late, previous), x, (dot, overlap))
            simd.store(coef, j, late)
            simd.store(directions, (turn, j), x if rate is None else x * simd.load(rate, j, zero))
        stale, correction = simd.unpack(simd.row_sums((dot, overlap)))
        h = simd.multiply_add(step, correction + x0, stale + intercept)
        value, slope = row_loss(loss, h, y, weights, i)
        total += value
        intercept += step * x0
        older_step, step = step, -lr * slope
    turn = len(order) & 1
    for j in range(n):
        coef[j] = keep[j] * (coef[j] + older_step * directions[turn, j]) + step * directions[1 - turn, j]
    _finish(theta, intercept + step * x0, coef, n)
    return total


@kernel
def single_feature_epoch(
    X: Input, y: Input, weights: Input, order: Input, theta: Buffer, loss: Loss, lr: float,
    keep: Buffer, rate: Buffer | None, shift: Buffer | None,
) -> float:  # fmt: skip
    """`row_epoch` for n = 1, where all of the state fits in scalar registers."""
    x0, last = np.float64(len(theta) - 1), len(order) - 1
    intercept, coef, total = x0 * theta[0], theta[-1], 0.0
    for visit in range(len(order)):
        i, later = order[visit], order[np.uint64(min(visit + LINES_IN_FLIGHT // 2, last))]
        simd.prefetch(X, (later, 0))
        simd.prefetch(y, later)
        if len(weights):
            simd.prefetch(weights, later)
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
                _ask_for(X, y, weights, order[np.uint64(min(first + k + ahead, last))])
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
            direction = simd.load(gradient, j, zero)
            if rate is not None:
                direction *= simd.load(rate, j, zero)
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
def gather(X: Input, order: Input, rows: Buffer) -> None:
    """`rows[:] = X[order]`. `rows` must have a vector's room after its end."""
    n, ahead, last = X.shape[1], _visits_ahead(X), len(order) - 1
    zero = simd.zeros(0.0)
    for visit in range(len(order)):
        i, later = order[visit], order[np.uint64(min(visit + ahead, last))]
        for j in range(0, n, simd.lanes(zero)):
            for k in range(j, min(j + simd.lanes(zero), n)):
                simd.prefetch(X, (later, k))
            simd.store(rows, (visit, j), simd.load(X, (i, j), zero, n - j))
