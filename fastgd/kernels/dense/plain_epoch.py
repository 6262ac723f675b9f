"""The commonest epoch: plain steps of one dense row each, at one learning rate."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, kernel, simd
from ...losses import Loss
from ..buffers import padded_coef
from ..steps import Scaling, Step, prefetch_targets, row_at
from ..sums import Targets, intercept_of, row_loss
from . import products
from .fetching import LINES_IN_FLIGHT, prefetch_visits, visits_ahead

GROUP = 4  # rows whose ten products fit the registers


@inline
def _group(order: Input, first: int) -> Any:
    """`row_at` each visit of a group."""
    return simd.take(order, simd.capped(simd.span(first, GROUP), len(order) - 1))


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
def scaled(x: Any, scaling: Scaling | None, j: int) -> Any:
    return x if scaling is None else x * simd.load(scaling.inverse_variance, j, x)


@inline
def l2_decay_at(scaling: Scaling | None, j: int, like: Any, shared: float) -> Any:
    return shared if scaling is None else simd.load(scaling.l2_decay, j, like)


@inline
def _first_feature(scaling: Scaling | None, shared_decay: float) -> tuple[float, float, float]:
    if scaling is None:
        return 0.0, 1.0, shared_decay
    return scaling.shift[0], scaling.inverse_variance[0], scaling.l2_decay[0]


@inline
def _shifted_tile(X: Input, rows: Any, j: int, like: Any, scaling: Scaling | None) -> Any:
    if scaling is None:
        return products.shifted_tile(X, rows, j, like, None, None)
    return products.shifted_tile(X, rows, j, like, None, scaling.shift)


@inline
def _group_products(X: Input, rows: Any, coef: Buffer, step: Step, wanted: Any) -> Any:
    """Each row's product with the coefficients, and with each earlier row, as decayed by its turn."""
    zero, scaling = simd.register(coef), step.scaling
    h0 = h1 = h2 = h3 = g10 = g20 = g21 = g30 = g31 = g32 = zero
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _prefetch_along(X, wanted, j)
        x0, x1, x2, x3 = _shifted_tile(X, rows, j, zero, step.scaling)
        c, decay = simd.load(coef, j, zero), l2_decay_at(step.scaling, j, zero, 1 - step.lr * step.l2)
        h0 = simd.multiply_add(c, x0, h0)
        c, d0 = c * decay, scaled(x0, scaling, j)
        h1, g10 = simd.multiply_add((c, d0), x1, (h1, g10))
        c, d0, d1 = c * decay, d0 * decay, scaled(x1, scaling, j)
        h2, g20, g21 = simd.multiply_add((c, d0, d1), x2, (h2, g20, g21))
        c, d0, d1, d2 = c * decay, d0 * decay, d1 * decay, scaled(x2, scaling, j)
        h3, g30, g31, g32 = simd.multiply_add((c, d0, d1, d2), x3, (h3, g30, g31, g32))
    return simd.row_sums((h0, h1, h2, h3)), simd.row_sums((g10, g20, g21, g30, g31, g32, zero, zero))


@inline
def _group_steps(
    X: Input, rows: Any, factors: Any, count: int, coef: Buffer, step: Step, wanted: Any
) -> None:
    zero = simd.register(coef)
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _prefetch_along(X, wanted, j)
        tile = _shifted_tile(X, rows, j, zero, step.scaling)
        c, decay = simd.load(coef, j, zero), l2_decay_at(step.scaling, j, zero, 1 - step.lr * step.l2)
        for r in range(GROUP):
            if r < count:
                c = simd.multiply_add(c, decay, scaled(tile[r], step.scaling, j) * factors[r])
        simd.store(coef, j, c)


@kernel
def row_epoch(
    X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step, total: float
) -> float:
    """One step per row.

    Four rows are predicted at once, and their inner products make up for the steps between them.
    The iterates are the textbook's, but a row need not wait for the last one's update.
    """
    n, ahead, lr = X.shape[1], visits_ahead(X), step.lr
    intercept, coef = intercept_of(theta, n), padded_coef(theta, n, np.float64)
    x0 = np.float64(len(theta) - n)
    for first in range(0, len(order), GROUP):
        rows, count = _group(order, first), len(order) - first
        soon, later = _group(order, first + GROUP), _group(order, first + ahead)
        prefetch_visits(X, targets, later + soon)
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
    X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step, total: float
) -> float:
    """`row_epoch` for n = 1, where all of the state fits in scalar registers."""
    x0, lr = np.float64(len(theta) - 1), step.lr
    shift, inverse_variance, decay = _first_feature(step.scaling, 1 - lr * step.l2)
    intercept, coef = x0 * theta[0], theta[-1]
    for visit in range(len(order)):
        for ahead in (LINES_IN_FLIGHT // 4, LINES_IN_FLIGHT // 8):
            later = row_at(order, visit + ahead)
            simd.prefetch(X, (later, 0))
            prefetch_targets(targets, (later,))
        i = order[visit]
        x = X[i, 0] - shift
        value, slope = row_loss(loss, simd.multiply_add(x, coef, intercept), targets, i)
        total += value
        coef = simd.multiply_add(slope, -lr * (x * inverse_variance), decay * coef)
        intercept = simd.multiply_add(slope, -lr * x0, intercept)
    theta[0] = intercept
    theta[-1] = coef
    return total
