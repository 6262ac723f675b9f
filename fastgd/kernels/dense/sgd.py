"""Plain stochastic steps on dense rows. `kernels.steps` has the update."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...losses import Loss
from ..buffers import padded_coef, scratch
from ..steps import Step, prefetch_target, row_at
from ..sums import COST, GRADIENT, Targets, intercept_of, row_loss, to_slopes
from . import products
from .products import TILE

LINES_IN_FLIGHT = 256
GROUP = 4  # rows whose ten products fit the registers


@inline
def _visits_ahead(X: Input) -> int:
    lines = 2 + X.shape[1] * min(abs(X.strides[1]), simd.LINE) // simd.LINE
    return max(4, LINES_IN_FLIGHT // lines)


@inline
def _group(order: Input, first: int) -> Any:
    """`row_at` each visit of a group."""
    return simd.take(order, simd.capped(simd.span(first, GROUP), len(order) - 1))


@inline
def _prefetch_row(X: Input, targets: Targets, i: int) -> None:
    """Prefetches all of visit i that a loop over the vectors of a contiguous row would not."""
    prefetch_target(targets, i)
    if X.shape[1] > 1 and X.strides[1] == X.itemsize:
        simd.prefetch(X, (i, (X.shape[1] - 1) | 7))  # a masked load waits for its unused lanes too
    else:
        for j in range(X.shape[1]):
            simd.prefetch(X, (i, j))


@inline
def _prefetch_along(X: Input, wanted: Any, j: int) -> None:
    later, soon = wanted
    simd.prefetch(X, (later, j))
    simd.prefetch_soon(X, (soon, j))


@inline
def _write_back(theta: Buffer, intercept: float, coef: Buffer, n: int) -> None:
    theta[0] = intercept
    for j in range(n):
        theta[len(theta) - n + j] = coef[j]


@inline
def _scaled(x: Any, inverse_variance: Buffer | None, j: int) -> Any:
    return x if inverse_variance is None else x * simd.load(inverse_variance, j, x)


@inline
def _first_or(values: Buffer | None, default: float) -> float:
    return default if values is None else values[0]


@inline
def _group_products(X: Input, rows: Any, coef: Buffer, step: Step, wanted: Any) -> Any:
    """Each row's product with the coefficients, and with each earlier row, as decayed by its turn."""
    zero, scaling = simd.register(coef), step.inverse_variance
    h0 = h1 = h2 = h3 = g10 = g20 = g21 = g30 = g31 = g32 = zero
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _prefetch_along(X, wanted, j)
        x0, x1, x2, x3 = products.shifted_tile(X, rows, j, zero, None, step.shift)
        c, decay = simd.load(coef, j, zero), simd.load(step.l2_decay, j, zero)
        h0 = simd.multiply_add(c, x0, h0)
        c, d0 = c * decay, _scaled(x0, scaling, j)
        h1, g10 = simd.multiply_add((c, d0), x1, (h1, g10))
        c, d0, d1 = c * decay, d0 * decay, _scaled(x1, scaling, j)
        h2, g20, g21 = simd.multiply_add((c, d0, d1), x2, (h2, g20, g21))
        c, d0, d1, d2 = c * decay, d0 * decay, d1 * decay, _scaled(x2, scaling, j)
        h3, g30, g31, g32 = simd.multiply_add((c, d0, d1, d2), x3, (h3, g30, g31, g32))
    return simd.row_sums((h0, h1, h2, h3)), simd.row_sums((g10, g20, g21, g30, g31, g32, zero, zero))


@inline
def _group_steps(
    X: Input, rows: Any, factors: Any, count: int, coef: Buffer, step: Step, wanted: Any
) -> None:
    zero = simd.register(coef)
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _prefetch_along(X, wanted, j)
        tile = products.shifted_tile(X, rows, j, zero, None, step.shift)
        c, decay = simd.load(coef, j, zero), simd.load(step.l2_decay, j, zero)
        for r in range(GROUP):
            if r < count:
                c = simd.multiply_add(c, decay, _scaled(tile[r], step.inverse_variance, j) * factors[r])
        simd.store(coef, j, c)


@kernel
def row_epoch(X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step) -> float:
    """One step per row. Returns the sum of the losses.

    Four rows are predicted at once, and their inner products make up for the steps between them.
    The iterates are the textbook's, but a row need not wait for the last one's update.
    """
    n, ahead, lr = X.shape[1], _visits_ahead(X), step.lr
    intercept, coef = intercept_of(theta, n), padded_coef(theta, n, np.float64)
    x0, total = np.float64(len(theta) - n), 0.0
    for first in range(0, len(order), GROUP):
        rows, count = _group(order, first), len(order) - first
        soon, later = _group(order, first + GROUP), _group(order, first + ahead)
        for i in later + soon:
            _prefetch_row(X, targets, i)
        h, g = _group_products(X, rows, coef, step, (later[:2], soon[:2]))
        h0, h1, h2, h3 = simd.unpack(h + intercept)
        g10, g20, g21, g30, g31, g32, _, _ = simd.unpack((g + x0) * -lr)
        v0, s0 = row_loss(loss, h0, targets, rows[0])
        v1, s1 = row_loss(loss, simd.multiply_add(s0, g10, h1), targets, rows[1])
        v2, s2 = row_loss(loss, simd.multiply_add(s1, g21, h2 + s0 * g20), targets, rows[2])
        v3, s3 = row_loss(loss, simd.multiply_add(s2, g32, h3 + s0 * g30 + s1 * g31), targets, rows[3])
        values, factors = (v0, v1, v2, v3), (-lr * s0, -lr * s1, -lr * s2, -lr * s3)
        if count >= GROUP:  # a constant count compiles to no test
            _group_steps(X, rows, factors, GROUP, coef, step, (later[2:], soon[2:]))
        else:
            _group_steps(X, rows, factors, count, coef, step, (rows, rows))
        for r in range(GROUP):
            if r < count:
                total, intercept = total + values[r], intercept + x0 * factors[r]
    _write_back(theta, intercept, coef, n)
    return total


@kernel
def single_feature_epoch(
    X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step
) -> float:
    """`row_epoch` for n = 1, where all of the state fits in scalar registers."""
    x0, lr, decay = np.float64(len(theta) - 1), step.lr, step.l2_decay[0]
    shift, inverse_variance = _first_or(step.shift, 0.0), _first_or(step.inverse_variance, 1.0)
    intercept, coef, total = x0 * theta[0], theta[-1], 0.0
    for visit in range(len(order)):
        for ahead in (LINES_IN_FLIGHT // 4, LINES_IN_FLIGHT // 8):
            later = row_at(order, visit + ahead)
            simd.prefetch(X, (later, 0))
            prefetch_target(targets, later)
        i = order[visit]
        x = X[i, 0] - shift
        value, slope = row_loss(loss, simd.multiply_add(x, coef, intercept), targets, i)
        total += value
        coef = simd.multiply_add(slope, -lr * (x * inverse_variance), decay * coef)
        intercept = simd.multiply_add(slope, -lr * x0, intercept)
    theta[0] = intercept
    theta[-1] = coef
    return total


@kernel
def batch_epoch(X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step) -> float:
    """One step per batch, whose rows are taken a tile at a time. Returns the sum of the losses."""
    n, ahead, last, shifts = X.shape[1], max(TILE, _visits_ahead(X)), len(order) - 1, (None, step.shift)
    intercept, coef = intercept_of(theta, n), padded_coef(theta, n, np.float64)
    gradient, work = scratch(1, n, np.float64)[0], scratch(4, TILE, np.float64)
    h, y, weights, sums = work[0], work[1], work[2], work[3]
    zero, x0, weighted = simd.zeros(coef), len(theta) - n, len(targets.weights) > 0
    for start in range(0, len(order), step.batch_size):
        stop = min(start + step.batch_size, len(order))
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            for k in range(count):
                _prefetch_row(X, targets, row_at(order, first + k + ahead))
            rows = simd.take(order, simd.capped(simd.span(first, TILE), stop - 1))
            later = simd.take(order, simd.capped(simd.span(first + ahead, TILE), last))
            simd.store(y, 0, simd.pack(simd.take(targets.y, rows)))
            if weighted:
                simd.store(weights, 0, simd.pack(simd.take(targets.weights, rows)))
            simd.store(h, 0, products.dot_rows(X, rows, coef, shifts, (later[:4], 0, False)))
            to_slopes(loss, h, intercept, Targets(y[:count], weights[: count * weighted]), sums, 0)
            products.add_rows(
                X, rows, simd.take(h, simd.span(0, TILE)), gradient, shifts, (later[4:], 0, False)
            )
        factor = -step.lr / (stop - start)
        for j in range(0, n, simd.lanes(zero)):
            direction = _scaled(simd.load(gradient, j, zero), step.inverse_variance, j)
            decayed = simd.load(coef, j, zero) * simd.load(step.l2_decay, j, zero)
            simd.store(coef, j, simd.multiply_add(direction, factor, decayed))
            simd.store(gradient, j, zero)
        intercept += factor * x0 * sums[GRADIENT]
        sums[GRADIENT] = 0.0
    _write_back(theta, intercept, coef, n)
    return sums[COST]


@jitable
def dense_epoch(X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step) -> float:
    if step.batch_size > 1:
        return batch_epoch(X, targets, order, theta, loss, step)
    if X.shape[1] == 1:
        return single_feature_epoch(X, targets, order, theta, loss, step)
    return row_epoch(X, targets, order, theta, loss, step)


@kernel
def gather(X: Input, targets: Targets, order: Input, rows: Buffer, scalars: Buffer) -> None:
    """Copies the visits to `rows`, which has a vector's room after it, and y and weights to `scalars`."""
    n, ahead = X.shape[1], _visits_ahead(X)
    zero = simd.zeros(0.0)
    for visit in range(len(order)):
        i, later = order[visit], row_at(order, visit + ahead)
        _prefetch_row(X, targets, later)
        scalars[0, visit] = targets.y[i]
        if len(targets.weights):
            scalars[1, visit] = targets.weights[i]
        for j in range(0, n, simd.lanes(zero)):
            simd.store(rows, (visit, j), simd.load(X, (i, j), zero, n - j))
