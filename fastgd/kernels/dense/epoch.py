"""The epoch on dense rows for any optimizer, batch size and option.

Each kernel updates `work`, and returns `total` plus its losses. So pieces of an epoch add up to the bit.
"""

import numpy as np

from ...compiler import Buffer, Input, jitable, kernel, simd
from ...compiler.views import as_vector, is_contiguous
from ...losses import Loss
from ...optimizers import Optimizer
from ..crew import HELPERS
from ..steps import Step, lr_at, row_at, shift_of
from ..sums import Targets, row_loss, with_offset
from ..tasks import rows_per_batch_task
from . import products
from .batches import large_batches, small_batches
from .fetching import prefetch_visits, visits_ahead
from .plain_epoch import contiguous_epoch, row_epoch, single_feature_epoch
from .updating import by_slot, put_back, store_coef, update_intercept, updated_vector


@kernel
def _by_row(
    X: Input,
    targets: Targets,
    order: Input,
    work: Buffer,
    loss: Loss,
    step: Step,
    rule: Optimizer | None,
    total: float,
) -> float:
    n, ahead, shift = X.shape[1], visits_ahead(X), shift_of(step.scaling)
    model = by_slot(work, n)
    coef, zero = model[0], simd.register(model)
    for visit in range(len(order)):
        i, later = order[visit], row_at(order, visit + ahead)
        prefetch_visits(X, targets, (later,))
        h = simd.total(products.dot_rows(X, (i,), coef, (None, shift), ((later,), 0, products.APART)))
        h += work[0, 0] if len(work) > n else 0.0
        if len(step.out):
            step.out[visit] = with_offset(h, targets, i)
        value, slope = row_loss(loss, h, targets, i)
        total, step_info = total + value, (lr_at(step, visit), step.done + visit + 1, 1)
        for j in range(0, n, simd.lanes(zero)):
            (x,) = products.shifted_tile(X, (i,), j, zero, None, shift)
            store_coef(model, j, updated_vector(rule, step, model, j, x * slope, step_info), n)
        if len(work) > n:
            update_intercept(rule, step, work, slope, step_info)
    put_back(model, work, n)
    return total


@jitable
def dense_epoch(
    X: Input,
    targets: Targets,
    order: Input,
    work: Buffer,
    loss: Loss,
    step: Step,
    rule: Optimizer | None,
    total: float = 0.0,
) -> float:
    if rows_per_batch_task(step.batch_size, X.shape[1]) < step.batch_size:
        return large_batches(np.zeros(HELPERS, np.int64), X, targets, order, work, loss, step, rule, total)
    if step.batch_size > 1:
        return small_batches(X, targets, order, work, loss, step, rule, total)
    if rule is None and not (step.l1 or len(step.lrs) or len(step.out)):
        if X.shape[1] == 1:
            return single_feature_epoch(X, targets, order, as_vector(work), loss, step, total)
        if is_contiguous(X):
            return contiguous_epoch(X, targets, order, as_vector(work), loss, step, total)
        return row_epoch(X, targets, order, as_vector(work), loss, step, total)
    return _by_row(X, targets, order, work, loss, step, rule, total)
