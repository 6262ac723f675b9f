"""The epoch, on dense and on sparse rows, for any optimizer. `kernels.steps` has the update."""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ...losses import Loss
from ...optimizers import Optimizer
from ..buffers import scratch
from ..dense.fetching import visits_ahead
from ..scan import signed
from ..sparse.rows import AHEAD, CSR, entries, entry, prefetch_entries
from ..steps import (
    Scaling,
    Step,
    is_lazy,
    lr_at,
    optimise_intercept,
    optimised,
    prefetch_targets,
    row_at,
    shift_of,
    shrunk,
    slot_numbers,
    weight_unit,
)
from ..sums import Targets
from .passes import copy_into
from .products import (
    add_block_gradient,
    add_multiple,
    block_rows,
    by_output,
    clear,
    copy_row,
    multiply_row,
    multiply_sparse,
    new_block,
    predict_block,
)
from .slopes import new_notes, to_slopes

StepInfo = tuple[float, int]  # lr and t
Clock = tuple[float, float, float]


@inline
def _inverse_variance(scaling: Scaling | None, j: int) -> float | None:
    return None if scaling is None else scaling.inverse_variance[j]


@inline
def _plain_factors(scaling: Scaling | None, j: int, shared_decay: float) -> tuple[float, float, float]:
    if scaling is None:
        return 1.0, shared_decay, 1.0
    return scaling.inverse_variance[j], scaling.l2_decay[j], scaling.threshold[j]


@inline
def _l2(scaling: Scaling | None, j: int, shared: float) -> float:
    return shared if scaling is None else scaling.l2[j]


@inline
def _update_feature(
    rule: Optimizer | None, step: Step, row: Output, j: int, g: Any, step_info: StepInfo
) -> None:
    """`row` is feature j's part of `work`. Its gradient, before `l2`, is the product of the pair `g`."""
    (totals, factor), lr, zero = g, step_info[0], simd.register(row)
    for c in range(0, row.shape[1], simd.lanes(zero)):
        coef, total = simd.load(row, (0, c), zero), simd.load(totals, c, zero, row.shape[1] - c)
        if rule is None:
            size, decay, threshold = _plain_factors(step.scaling, j, 1 - lr * step.l2)
            coef = simd.multiply_add(total, -lr * size * factor, coef * decay)
            coef = shrunk(coef, lr * threshold * step.l1) if step.l1 else coef
        else:
            numbers = slot_numbers(rule)
            slope = total * (factor / weight_unit(step.scaling)) + _l2(step.scaling, j, step.l2) * coef
            slots = simd.load(row[1:], (numbers, c), zero)
            coef, slots = optimised(rule, coef, slope, slots, step_info, _inverse_variance(step.scaling, j))
            simd.store(row[1:], (numbers, c), slots)
        simd.store(row, (0, c), coef)


@inline
def _update_intercepts(rule: Optimizer | None, step: Step, row: Output, g: Any, step_info: StepInfo) -> None:
    totals, factor = g
    for c in range(row.shape[1]):
        if rule is None:
            row[0, c] -= step_info[0] * factor * totals[c]
        else:
            optimise_intercept(rule, row.T[c:], totals[c] * factor / weight_unit(step.scaling), step_info)


@inline
def _update(rule: Optimizer | None, step: Step, work: Output, at: Any, g: Any, step_info: StepInfo) -> None:
    """Of row `place` of `work`, whose features begin at row `x0`."""
    place, x0 = at
    if place < x0:
        _update_intercepts(rule, step, work[0], g, step_info)
    else:
        _update_feature(rule, step, work[place], place - x0, g, step_info)


@kernel
def descend(work: Output, gradient: Input, n: int, step: Step, rule: Optimizer | None) -> None:
    """One update from a whole gradient."""
    for place in range(len(work)):
        _update(rule, step, work, (place, len(work) - n), (gradient[place], 1.0), (step.lr, step.done + 1))


@inline
def _dense_batch(
    X: Input, targets: Targets, order: Input, batch: Any, theta: Input, loss: Loss, step: Step, memory: Any
) -> float:
    """Leaves the batch's gradient in `memory`, or for one row its two factors."""
    (start, stop), (block, row, h, gradient, notes), total = batch, memory, 0.0
    n, ahead, shift = X.shape[1], visits_ahead(X), shift_of(step.scaling)
    for first in range(start, stop, len(h)):
        visits = order[first : min(first + len(h), stop)]
        slopes = h[: len(visits)]
        for visit in range(first, first + len(visits)):
            for j in range(0, n + 7, 8):
                simd.prefetch(X, (row_at(order, visit + ahead), j))
            prefetch_targets(targets, (row_at(order, visit + ahead),))
        if stop - start == 1:
            copy_row(X, signed(visits[0]), shift, 0, n, row, len(theta) - n)
            multiply_row(row[: len(theta)], theta, h[0])
        else:
            predict_block(X, visits, shift, theta, block, slopes, X[:0])
        copy_into(step.out[first : first + len(visits)], slopes, False)
        total += to_slopes(loss, slopes, targets, visits, notes)
        if stop - start > 1:
            add_block_gradient(block, n, slopes, gradient, X[:0])
    return total


@inline
def _dense_update(
    rule: Optimizer | None, step: Step, work: Output, x0: int, size: int, memory: Any, step_info: StepInfo
) -> None:
    _, row, h, gradient, _ = memory
    for place in range(len(work)):
        if size == 1:
            _update(rule, step, work, (place, x0), (h[0], row[place]), step_info)
        else:
            _update(rule, step, work, (place, x0), (gradient[place], 1 / size), step_info)
            clear(gradient[place])


@kernel
def dense_epoch(
    X: Input, targets: Targets, order: Input, work: Output, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    """Updates `work`, and returns the sum of the losses."""
    theta, k, total = work[:, 0], work.shape[2], 0.0
    size = min(block_rows(theta), step.batch_size)
    gradient = by_output(len(work) * (size > 1), k, theta)
    block, row = new_block(size, X.shape[1] * (size > 1), theta), scratch(1, len(work) + 8, np.float64)[0]
    row[0] = 1  # which a row with no intercept overwrites
    memory = block, row, by_output(size, k, theta), gradient, new_notes(theta)
    for update, start in enumerate(range(0, len(order), step.batch_size)):
        stop = min(start + step.batch_size, len(order))
        step_info = lr_at(step, update), step.done + update + 1
        total += _dense_batch(X, targets, order, (start, stop), theta, loss, step, memory)
        _dense_update(rule, step, work, len(work) - X.shape[1], stop - start, memory, step_info)
    return total


# Plain steps with a penalty move every coefficient. A sparse column pays for the steps that it has missed
# when it is next met: together they are one decay, and then one shrinking.


@inline
def _tick(scaling: Scaling | None, step: Step, lr: float, clock: Clock) -> Clock:
    """log |the decays' product|, its sign, and the decayed sum of the thresholds. With scaling, a count."""
    if scaling is not None:
        return clock[0] + 1, 1.0, 0.0
    decay = 1 - lr * step.l2
    return (
        clock[0] + max(math.log(abs(decay)), -800.0),
        math.copysign(1.0, clock[1] * decay),
        abs(decay) * clock[2] + lr * step.l1,
    )


@inline
def _missed(scaling: Scaling | None, step: Step, j: int, then: Any, now: Clock) -> tuple[float, float]:
    if scaling is None:
        decay = math.exp(now[0] - then[0])
        return math.copysign(decay, now[1] * then[1]), max(now[2] - decay * then[2], 0.0)
    count, each = now[0] - then[0], scaling.l2_decay[j]
    change = math.expm1(count * math.log(each))
    return 1 + change, step.lr * step.l1 * scaling.threshold[j] * (change / (each - 1) if change else count)


@inline
def _catch_up(step: Step, coef: Output, j: int, settled: Buffer, clock: Clock) -> None:
    decay, threshold = _missed(step.scaling, step, j, simd.take(settled[j], (0, 1, 2)), clock)
    zero = simd.register(coef)
    for c in range(0, coef.shape[1], simd.lanes(zero)):
        simd.store(coef, (j, c), shrunk(simd.load(coef, (j, c), zero) * decay, threshold))
    settled[j, 0], settled[j, 1], settled[j, 2] = clock


@inline
def _sparse_updates(
    X: CSR,
    targets: Targets,
    order: Input,
    work: Output,
    loss: Loss,
    step: Step,
    rule: Optimizer | None,
    memory: Any,
) -> float:
    """A batch's gradient is `totals`, for `count` `listed` rows of `work`. `ranks` finds them, from 1."""
    h, totals, notes, listed, ranks, settled = memory
    n, origin, theta, total = X.n_features, shift_of(step.scaling), work[:, 0], 0.0
    x0, clock = len(work) - n, (0.0, 0.0, 0.0)
    always = x0 if len(settled) or (is_lazy(rule) and not step.l2) else len(work)  # rows in every update
    for place in range(always):
        listed[place], ranks[place] = place, place + 1
    for update, start in enumerate(range(0, len(order), step.batch_size)):
        stop = min(start + step.batch_size, len(order))
        step_info = lr_at(step, update), step.done + update + 1
        count = always
        for visit in range(start, stop):
            simd.prefetch(X.indptr, row_at(order, visit + 2 * AHEAD))
            prefetch_entries(X, row_at(order, visit + AHEAD))
            prefetch_targets(targets, (row_at(order, visit + AHEAD),))
            for at in entries(X, order[visit]):
                place = x0 + signed(X.indices[at])
                if not ranks[place]:
                    listed[count], ranks[place], count = place, count + 1, count + 1
                    if len(settled):
                        _catch_up(step, theta[x0:], place - x0, settled, clock)
            multiply_sparse(X, order[visit], origin, theta, h[0])
            copy_into(step.out[visit : visit + 1], h, False)
            total += to_slopes(loss, h, targets, order[visit:], notes)
            if x0:
                add_multiple(1.0, h[0], totals[0])
            for at in entries(X, order[visit]):
                j, x = entry(X, at, origin)
                add_multiple(x, h[0], totals[ranks[x0 + np.int64(j)] - 1])
        clock = _tick(step.scaling, step, step_info[0], clock) if len(settled) else clock
        for rank in range(count):
            place = listed[rank]
            _update(rule, step, work, (place, x0), (totals[rank], 1 / (stop - start)), step_info)
            clear(totals[rank])
            if rank >= always:
                ranks[place] = 0
                if len(settled):
                    settled[place - x0, 0], settled[place - x0, 1], settled[place - x0, 2] = clock
    for j in range(len(settled)):
        _catch_up(step, theta[x0:], j, settled, clock)
    return total


@kernel
def sparse_epoch(
    X: CSR, targets: Targets, order: Input, work: Output, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    """Updates `work`, and returns the sum of the losses. It gives the iterates of the rows made dense."""
    theta, k = work[:, 0], work.shape[2]
    settled = np.zeros((X.n_features if rule is None and (step.l1 or step.l2) else 0, 3))
    memory = (
        by_output(1, k, theta),
        by_output(len(work), k, theta),
        new_notes(theta),
        np.empty(len(work), np.int64),
        np.zeros(len(work), np.int64),
        settled,
    )
    return _sparse_updates(X, targets, order, work, loss, step, rule, memory)
