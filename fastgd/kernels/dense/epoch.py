"""The epoch on dense rows for any optimizer, batch size and option. `kernels.steps` has the update."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...compiler.views import as_vector
from ...losses import Loss
from ...optimizers import Optimizer
from ..buffers import scratch
from ..steps import (
    Scaling,
    Step,
    lr_at,
    optimise_intercept,
    optimised,
    row_at,
    shift_of,
    shrunk,
    slot_numbers,
    weight_unit,
)
from ..sums import COST, GRADIENT, Targets, row_loss, to_slopes, with_offset
from . import products
from .fetching import prefetch_row, visits_ahead
from .plain_epoch import l2_decay_at, row_epoch, scaled, single_feature_epoch
from .products import TILE


@inline
def _inverse_variance(scaling: Scaling | None, j: int, like: Any) -> Any:
    return None if scaling is None else simd.load(scaling.inverse_variance, j, like)


@inline
def _update_vector(rule: Optimizer | None, step: Step, model: Buffer, j: int, total: Any, moment: Any) -> Any:
    """The coefficients from j on, after a batch whose gradient sums to `total`.

    The rows of `model` are the coefficients and then the slots. `moment` is lr, t and the batch's size.
    """
    (lr, t, size), coef = moment, simd.load(model, (0, j), total)
    if rule is None:
        decayed = coef * l2_decay_at(step.scaling, j, total, 1 - lr * step.l2)
        moved = simd.multiply_add(scaled(total, step.scaling, j), -lr / size, decayed)
        return (
            shrunk(moved, scaled(simd.register(model) + lr * step.l1, step.scaling, j)) if step.l1 else moved
        )
    g, rows = total * (1 / (size * weight_unit(step.scaling))) + step.l2 * coef, slot_numbers(rule)
    slots = simd.load(model[1:], (rows, j), total)
    moved, slots = optimised(rule, coef, g, slots, (lr, t), _inverse_variance(step.scaling, j, total))
    simd.store(model[1:], (rows, j), slots)
    return moved


@inline
def _update_intercept(rule: Optimizer | None, step: Step, work: Buffer, total: float, moment: Any) -> None:
    lr, t, size = moment
    if rule is None:
        work[0, 0] += -lr / size * total
    else:
        optimise_intercept(rule, work, total / (size * weight_unit(step.scaling)), (lr, t))


@inline
def _store_coef(model: Buffer, j: int, coef: Any, n: int) -> None:
    """The padding stays 0, whatever a rule makes of it."""
    simd.store(model, (0, j), coef if n - j >= simd.lanes(coef) else simd.keep_first(coef, n - j))


@jitable
def _by_slot(work: Buffer, n: int) -> Buffer:
    """The coefficients' part of `work`, transposed and padded."""
    model = scratch(work.shape[1], n, np.float64)
    for slot in range(work.shape[1]):
        for j in range(n):
            model[slot, j] = work[len(work) - n + j, slot]
    return model


@inline
def _put_back(model: Buffer, work: Buffer, n: int) -> None:
    for slot in range(work.shape[1]):
        for j in range(n):
            work[len(work) - n + j, slot] = model[slot, j]


@kernel
def _by_row(
    X: Input, targets: Targets, order: Input, work: Buffer, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    n, ahead, shift, total = X.shape[1], visits_ahead(X), shift_of(step.scaling), 0.0
    model = _by_slot(work, n)
    coef, zero = model[0], simd.register(model)
    for visit in range(len(order)):
        i, later = order[visit], row_at(order, visit + ahead)
        prefetch_row(X, targets, later)
        h = simd.total(products.dot_rows(X, (i,), coef, (None, shift), ((later,), 0, False)))
        h += work[0, 0] if len(work) > n else 0.0
        if len(step.out):
            step.out[visit] = with_offset(h, targets, i)
        value, slope = row_loss(loss, h, targets, i)
        total, moment = total + value, (lr_at(step, visit), step.done + visit + 1, 1)
        for j in range(0, n, simd.lanes(zero)):
            (x,) = products.shifted_tile(X, (i,), j, zero, None, shift)
            _store_coef(model, j, _update_vector(rule, step, model, j, x * slope, moment), n)
        if len(work) > n:
            _update_intercept(rule, step, work, slope, moment)
    _put_back(model, work, n)
    return total


@kernel
def _by_batch(
    X: Input, targets: Targets, order: Input, work: Buffer, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    """A batch's rows are taken a tile at a time."""
    n, ahead, shifts = X.shape[1], max(TILE, visits_ahead(X)), (None, shift_of(step.scaling))
    model, gradient, tile = _by_slot(work, n), scratch(1, n, np.float64)[0], scratch(4, TILE, np.float64)
    coef, h, y, weights, sums = model[0], tile[0], tile[1], tile[2], tile[3]
    zero, weighted = simd.register(model), len(targets.weights) > 0
    for update, start in enumerate(range(0, len(order), step.batch_size)):
        stop, intercept = min(start + step.batch_size, len(order)), work[0, 0] if len(work) > n else 0.0
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            for k in range(count):
                prefetch_row(X, targets, row_at(order, first + k + ahead))
            rows = simd.take(order, simd.capped(simd.span(first, TILE), stop - 1))
            later = simd.take(order, simd.capped(simd.span(first + ahead, TILE), len(order) - 1))
            simd.store(y, 0, simd.pack(simd.take(targets.y, rows)))
            if weighted:
                simd.store(weights, 0, simd.pack(simd.take(targets.weights, rows)))
            simd.store(h, 0, products.dot_rows(X, rows, coef, shifts, (later[:4], 0, False)))
            if len(targets.offset):
                simd.add_to(h, 0, simd.pack(simd.take(targets.offset, rows)))
            for k in range(count if len(step.out) else 0):
                step.out[first + k] = h[k] + intercept
            to_slopes(loss, h, intercept, Targets(y[:count], weights[: count * weighted], y[:0]), sums, 0)
            products.add_rows(
                X, rows, simd.take(h, simd.span(0, TILE)), gradient, shifts, (later[4:], 0, False)
            )
        moment = lr_at(step, update), step.done + update + 1, stop - start
        for j in range(0, n, simd.lanes(zero)):
            _store_coef(
                model, j, _update_vector(rule, step, model, j, simd.load(gradient, j, zero), moment), n
            )
            simd.store(gradient, j, zero)
        if len(work) > n:
            _update_intercept(rule, step, work, sums[GRADIENT], moment)
        sums[GRADIENT] = 0.0
    _put_back(model, work, n)
    return sums[COST]


@jitable
def dense_epoch(
    X: Input, targets: Targets, order: Input, work: Buffer, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    """Updates `work`, and returns the sum of the losses."""
    if step.batch_size > 1:
        return _by_batch(X, targets, order, work, loss, step, rule)
    if rule is None and not (step.l1 or len(step.lrs) or len(step.out)):
        if X.shape[1] == 1:
            return single_feature_epoch(X, targets, order, as_vector(work), loss, step)
        return row_epoch(X, targets, order, as_vector(work), loss, step)
    return _by_row(X, targets, order, work, loss, step, rule)
