"""An epoch of mini-batches on dense rows."""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...compiler.sharing import as_job
from ...losses import Loss
from ...optimizers import Optimizer
from ..buffers import PADDING, scratch
from ..crew import next_task, share
from ..steps import Step, lr_at, shift_of
from ..sums import COST, GRADIENT, Targets, intercept_of, to_slopes
from ..tasks import rows_per_batch_task
from . import products
from .fetching import prefetch_visits, visits_ahead
from .products import TILE
from .updating import by_slot, put_back, store_coef, update_intercept, updated_vector

# A batch's *sums* are a padded row: those of `kernels.sums`, a tile's values, and the coefficients' gradient.
H, Y, WEIGHTS, COEF = (PADDING + k * TILE for k in (0, 1, 2, 4))


class Visits(NamedTuple):
    """What an epoch reads, and where it records each h."""

    X: Input
    targets: Targets
    order: Input
    loss: Loss
    shift: Buffer | None
    out: Buffer


@inline
def _add_visits(visits: Visits, start: int, stop: int, intercept: float, coef: Buffer, sums: Buffer) -> None:
    """Adds their losses and gradient to `sums`, a tile of rows at a time."""
    X, targets, order, loss, shift, out = visits
    ahead, shifts, weighted = max(TILE, visits_ahead(X)), (None, shift), len(targets.weights) > 0
    h, y, weights, gradient = sums[H:], sums[Y:], sums[WEIGHTS:], sums[COEF:]
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        rows = simd.take(order, simd.capped(simd.span(first, TILE), stop - 1))
        later = simd.take(order, simd.capped(simd.span(first + ahead, TILE), len(order) - 1))
        prefetch_visits(X, targets, later)
        simd.store(y, 0, simd.pack(simd.take(targets.y, rows)))
        if weighted:
            simd.store(weights, 0, simd.pack(simd.take(targets.weights, rows)))
        simd.store(h, 0, products.dot_rows(X, rows, coef, shifts, (later[:4], 0, products.APART)))
        if len(targets.offset):
            simd.add_to(h, 0, simd.pack(simd.take(targets.offset, rows)))
        for k in range(count if len(out) else 0):
            out[first + k] = h[k] + intercept
        to_slopes(loss, h, intercept, Targets(y[:count], weights[: count * weighted], y[:0]), sums, 0)
        slopes = simd.take(h, simd.span(0, TILE))
        products.add_rows(X, rows, slopes, gradient, shifts, (later[4:], 0, products.APART))


@inline
def _apply(
    rule: Optimizer | None, step: Step, work: Buffer, model: Buffer, sums: Buffer, n: int, batch: Any
) -> None:
    """Steps along the gradient in `sums`, and clears it. `batch` is its number and its size."""
    (update, size), zero = batch, simd.zeros(model)
    step_info = lr_at(step, update), step.done + update + 1, size
    for j in range(0, n, simd.lanes(zero)):
        gradient = simd.load(sums, COEF + j, zero)
        store_coef(model, j, updated_vector(rule, step, model, j, gradient, step_info), n)
        simd.store(sums, COEF + j, zero)
    if len(work) > n:
        update_intercept(rule, step, work, sums[GRADIENT], step_info)
    sums[GRADIENT] = 0.0


@kernel
def small_batches(
    X: Input,
    targets: Targets,
    order: Input,
    work: Buffer,
    loss: Loss,
    step: Step,
    rule: Optimizer | None,
    total: float,
) -> float:
    n, visits = X.shape[1], Visits(X, targets, order, loss, shift_of(step.scaling), step.out)
    model, sums = by_slot(work, n), scratch(1, COEF + n, np.float64)[0]
    sums[COST] = total
    for update, start in enumerate(range(0, len(order), step.batch_size)):
        stop = min(start + step.batch_size, len(order))
        _add_visits(visits, start, stop, intercept_of(work[:, 0], n), model[0], sums)
        _apply(rule, step, work, model, sums, n, (update, stop - start))
    put_back(model, work, n)
    return sums[COST]


@jitable
def _take_tasks(
    board: Buffer, visits: Visits, tasks: Any, intercept: float, coef: Buffer, slots: Buffer
) -> None:
    (start, stop, size), task = tasks, next_task(board)
    while start + task * size < stop:
        first = start + task * size
        for j in range(slots.shape[1]):
            slots[task, j] = 0.0
        _add_visits(visits, first, min(first + size, stop), intercept, coef, slots[task])
        task = next_task(board)


@kernel
def large_batches(
    board: Buffer,
    X: Input,
    targets: Targets,
    order: Input,
    work: Buffer,
    loss: Loss,
    step: Step,
    rule: Optimizer | None,
    total: float,
) -> float:
    """Each batch is cut into tasks, for the threads at `board`."""
    n, visits = X.shape[1], Visits(X, targets, order, loss, shift_of(step.scaling), step.out)
    size = rows_per_batch_task(step.batch_size, n)
    model = by_slot(work, n)
    slots = scratch(-(-min(step.batch_size, len(order)) // size), COEF + n, np.float64)
    for update, start in enumerate(range(0, len(order), step.batch_size)):
        stop, intercept = min(start + step.batch_size, len(order)), intercept_of(work[:, 0], n)
        job = as_job(_take_tasks, (board, visits, (start, stop, size), intercept, model[0], slots))
        share(board, job, job)
        for task in range(1, -(-(stop - start) // size)):
            for j in range(0, slots.shape[1], TILE):
                simd.add_to(slots[0], j, simd.load(slots, (task, j), simd.zeros(slots)))
        total += slots[0, COST]
        _apply(rule, step, work, model, slots[0], n, (update, stop - start))
    put_back(model, work, n)
    return total
