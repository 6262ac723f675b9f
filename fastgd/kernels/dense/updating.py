"""An update of all the coefficients, a vector at a time, for any optimizer. See `kernels.steps`."""

from typing import Any

import numpy as np

from ...compiler import Buffer, inline, jitable, simd
from ...optimizers import Optimizer
from ..buffers import scratch
from ..steps import Scaling, Step, optimise_intercept, optimised, shrunk, slot_numbers, weight_unit
from .plain_epoch import l2_decay_at, scaled


@inline
def _inverse_variance(scaling: Scaling | None, j: int, like: Any) -> Any:
    return None if scaling is None else simd.load(scaling.inverse_variance, j, like)


@inline
def _threshold(scaling: Scaling | None, j: int, like: Any) -> Any:
    return 1.0 if scaling is None else simd.load(scaling.threshold, j, like)


@inline
def _l2(scaling: Scaling | None, j: int, like: Any, shared: float) -> Any:
    return shared if scaling is None else simd.load(scaling.l2, j, like)


@inline
def updated_vector(
    rule: Optimizer | None, step: Step, model: Buffer, j: int, total: Any, step_info: Any
) -> Any:
    """The coefficients from j on, after a batch whose gradient sums to `total`.

    The rows of `model` are the coefficients and then the slots. `step_info` is lr, t and the batch's size.
    """
    (lr, t, size), coef = step_info, simd.load(model, (0, j), total)
    if rule is None:
        decayed = coef * l2_decay_at(step.scaling, j, total, 1 - lr * step.l2)
        moved = simd.multiply_add(scaled(total, step.scaling, j), -lr / size, decayed)
        if not step.l1:
            return moved
        return shrunk(moved, lr * step.l1 * _threshold(step.scaling, j, total))
    g = total * (1 / (size * weight_unit(step.scaling))) + _l2(step.scaling, j, total, step.l2) * coef
    rows = slot_numbers(rule)
    slots = simd.load(model[1:], (rows, j), total)
    moved, slots = optimised(rule, coef, g, slots, (lr, t), _inverse_variance(step.scaling, j, total))
    simd.store(model[1:], (rows, j), slots)
    return moved


@inline
def update_intercept(rule: Optimizer | None, step: Step, work: Buffer, total: float, step_info: Any) -> None:
    lr, t, size = step_info
    if rule is None:
        work[0, 0] += -lr / size * total
    else:
        optimise_intercept(rule, work, total / (size * weight_unit(step.scaling)), (lr, t))


@inline
def store_coef(model: Buffer, j: int, coef: Any, n: int) -> None:
    """The padding stays 0, whatever a rule makes of it."""
    simd.store(model, (0, j), coef if n - j >= simd.lanes(coef) else simd.keep_first(coef, n - j))


@jitable
def by_slot(work: Buffer, n: int) -> Buffer:
    """The coefficients' part of `work`, transposed and padded."""
    model = scratch(work.shape[1], n, np.float64)
    for slot in range(work.shape[1]):
        for j in range(n):
            model[slot, j] = work[len(work) - n + j, slot]
    return model


@inline
def put_back(model: Buffer, work: Buffer, n: int) -> None:
    for slot in range(work.shape[1]):
        for j in range(n):
            work[len(work) - n + j, slot] = model[slot, j]
