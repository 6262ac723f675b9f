"""The commonest epoch: plain steps of one dense row each, at one learning rate."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, kernel, simd, twin
from ...compiler.inlining import constant
from ...compiler.views import as_contiguous
from ...losses import Loss
from ..buffers import padded_coef
from ..steps import Scaling, Step, prefetch_targets, row_at
from ..sums import Targets, intercept_of, row_loss, weighted
from . import products
from .fetching import LINES_IN_FLIGHT, prefetch_visits, visits_ahead

GROUP = 4  # rows whose ten products fit the registers
NOTED = 128  # visits whose losses are taken together
CACHED_BYTES = 1 << 21  # of X, up to which prefetching only takes time


@inline
def _group(order: Input, first: int) -> Any:
    """`row_at` each visit of a group."""
    return simd.take(order, simd.capped(simd.span(first, GROUP), len(order) - 1))


@inline
def _prefetch_along(X: Input, wanted: Any, j: int) -> None:
    far, later, soon = wanted
    if far:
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
def _decayed(x: Any, scaling: Scaling | None, j: int) -> Any:
    """A decay that all coefficients share is left to `_shared_decays`, outside the loop over them."""
    return x if scaling is None else x * simd.load(scaling.l2_decay, j, x)


@inline
def _shared_decays(step: Step, scaling: Scaling | None) -> tuple[float, float, float, float]:
    """Over one to four steps."""
    decay = 1 - step.lr * step.l2 if scaling is None else 1.0
    return decay, decay * decay, decay * decay * decay, (decay * decay) * (decay * decay)


def _is_dear(loss: Loss) -> bool:
    """Whether its value needs logarithms, which are much quicker in bulk."""
    return loss.vectorised and (loss.has_log_link or loss.gives_probability)


@twin(_is_dear)
def _is_dear_type(loss: Any) -> Any:
    return constant(_is_dear(loss.instance_class))


@inline
def _add_losses(loss: Loss, targets: Targets, visits: Input, noted: Buffer, total: float) -> float:
    """`noted` has each visit's h."""
    for first in range(0, len(visits), 8):
        rows = simd.take(visits, simd.capped(simd.span(first, 8), len(visits) - 1))
        h = simd.load(noted, first, simd.zeros(noted))
        y = h * 0.0 + simd.pack(simd.take(targets.y, rows))
        if len(targets.offset):
            h += simd.pack(simd.take(targets.offset, rows))
        value = loss.value_and_slope(h, y)[0]
        if len(targets.weights):
            value = weighted(simd.pack(simd.take(targets.weights, rows)), value, value, h, y)[0]
        simd.store(noted, first, value)
    for k in range(len(visits)):
        total += noted[k]
    return total


@inline
def _group_products(X: Input, rows: Any, coef: Buffer, step: Step, wanted: Any) -> Any:
    """Each row's product with the coefficients, and with each earlier row, as decayed by its turn."""
    zero, scaling = simd.register(coef), step.scaling
    h0 = h1 = h2 = h3 = g10 = g20 = g21 = g30 = g31 = g32 = zero
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _prefetch_along(X, wanted, j)
        x0, x1, x2, x3 = _shifted_tile(X, rows, j, zero, step.scaling)
        c = simd.load(coef, j, zero)
        h0 = simd.multiply_add(c, x0, h0)
        c, d0 = _decayed(c, scaling, j), scaled(x0, scaling, j)
        h1, g10 = simd.multiply_add((c, d0), x1, (h1, g10))
        c, d0, d1 = _decayed(c, scaling, j), _decayed(d0, scaling, j), scaled(x1, scaling, j)
        h2, g20, g21 = simd.multiply_add((c, d0, d1), x2, (h2, g20, g21))
        c, d0, d1 = _decayed(c, scaling, j), _decayed(d0, scaling, j), _decayed(d1, scaling, j)
        d2 = scaled(x2, scaling, j)
        h3, g30, g31, g32 = simd.multiply_add((c, d0, d1, d2), x3, (h3, g30, g31, g32))
    return simd.row_sums((h0, h1, h2, h3)), simd.row_sums((g10, g20, g21, g30, g31, g32, zero, zero))


@inline
def _stepped(c: Any, x: Any, factor: float, scaling: Scaling | None, j: int) -> Any:
    if scaling is None:
        return simd.multiply_add(x, factor, c)
    return simd.multiply_add(c, simd.load(scaling.l2_decay, j, c), scaled(x, scaling, j) * factor)


@inline
def _group_steps(X: Input, rows: Any, move: Any, count: int, coef: Buffer, step: Step, wanted: Any) -> None:
    (decay, factors), zero = move, simd.register(coef)
    for j in range(0, X.shape[1], simd.lanes(zero)):
        _prefetch_along(X, wanted, j)
        tile, c = _shifted_tile(X, rows, j, zero, step.scaling), simd.load(coef, j, zero) * decay
        for r in range(GROUP):
            if r < count:
                c = _stepped(c, tile[r], factors[r], step.scaling, j)
        simd.store(coef, j, c)


@inline
def _epoch(
    X: Input, targets: Targets, order: Input, model: Any, loss: Loss, step: Step, total: float
) -> float:
    """One step per row.

    Four rows are predicted at once, and their inner products make up for the steps between them.
    The iterates are the textbook's, but a row need not wait for the last one's update.
    """
    (theta, coef), n, ahead, lr = model, X.shape[1], visits_ahead(X), step.lr
    intercept, noted = intercept_of(theta, n), simd.on_stack(NOTED, 0.0)
    x0, far = np.float64(len(theta) - n), X.size * X.itemsize > CACHED_BYTES
    d1, d2, d3, d4 = _shared_decays(step, step.scaling)
    of_h, of_g = simd.pack((1.0, d1, d2, d3)), simd.pack((1.0, d1, 1.0, d2, d1, 1.0, 0.0, 0.0))
    for first in range(0, len(order), GROUP):
        rows, soon = _group(order, first), _group(order, first + GROUP)
        later = soon
        if far:
            later = _group(order, first + ahead)
            prefetch_visits(X, targets, later + soon)
        h, g = _group_products(X, rows, coef, step, (far, later[:2], soon[:2]))
        h0, h1, h2, h3 = simd.unpack(simd.multiply_add(h, of_h, intercept))
        g10, g20, g21, g30, g31, g32, _, _ = simd.unpack(simd.multiply_add(g, of_g, x0) * -lr)
        v0, s0 = row_loss(loss, h0, targets, rows[0])
        h1 = simd.multiply_add(s0, g10, h1)
        v1, s1 = row_loss(loss, h1, targets, rows[1])
        h2 = simd.multiply_add(s1, g21, h2 + s0 * g20)
        v2, s2 = row_loss(loss, h2, targets, rows[2])
        h3 = simd.multiply_add(s2, g32, h3 + s0 * g30 + s1 * g31)
        v3, s3 = row_loss(loss, h3, targets, rows[3])
        count, place = len(order) - first, first % NOTED
        simd.store(noted, place, simd.pack((h0, h1, h2, h3)))
        f0, f1, f2, f3 = factors = -lr * s0, -lr * s1, -lr * s2, -lr * s3
        if count >= GROUP:  # a constant count compiles to no test
            _group_steps(
                X, rows, (d4, (f0 * d3, f1 * d2, f2 * d1, f3)), GROUP, coef, step, (far, later[2:], soon[2:])
            )
        else:
            move = (
                (d1, factors)
                if count == 1
                else (d2, (f0 * d1, f1, f2, f3))
                if count == 2
                else (d3, (f0 * d2, f1 * d1, f2, f3))
            )
            _group_steps(X, rows, move, count, coef, step, (False, rows, rows))
        for r in range(GROUP):
            if r < count:
                intercept = simd.multiply_add(x0, factors[r], intercept)
                total += 0.0 if _is_dear(loss) else (v0, v1, v2, v3)[r]
        if _is_dear(loss) and (place + GROUP == NOTED or count <= GROUP):
            total = _add_losses(loss, targets, order[first - place : first + GROUP], noted, total)
    _write_back(theta, intercept, coef, n)
    return total


@kernel
def row_epoch(
    X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step, total: float
) -> float:
    return _epoch(X, targets, order, (theta, padded_coef(theta, X.shape[1], np.float64)), loss, step, total)


@kernel
def contiguous_epoch(
    X: Input, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step, total: float
) -> float:
    """`row_epoch`, with no tests of strides."""
    model = theta, padded_coef(theta, X.shape[1], np.float64)
    return _epoch(as_contiguous(X), targets, order, model, loss, step, total)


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
