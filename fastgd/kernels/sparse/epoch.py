"""The epoch on CSR rows for any optimizer. It gives the iterates of the same rows made dense."""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...compiler.views import as_vector
from ...losses import Loss
from ...optimizers import Optimizer
from ..scan import signed
from ..steps import (
    Scaling,
    Step,
    is_lazy,
    lr_at,
    optimise_intercept,
    optimised,
    row_at,
    shift_of,
    slot_numbers,
    weight_unit,
)
from ..sums import Targets, row_loss, with_offset
from .plain_epoch import plain_epoch
from .rows import CSR, entries, entry, prefetch_rows

LANES = 4  # columns whose roots and quotients are taken together
COEF_AHEAD = 2  # visits


@inline
def _inverse_variance(scaling: Scaling | None, columns: Any) -> Any:
    return None if scaling is None else simd.pack(simd.take(scaling.inverse_variance, columns))


@inline
def _l2(scaling: Scaling | None, columns: Any, shared: float) -> Any:
    return shared if scaling is None else simd.pack(simd.take(scaling.l2, columns))


@inline
def _update_columns(rule: Optimizer, step: Step, model: Buffer, columns: Any, g: Any, step_info: Any) -> None:
    """Gathers a tuple of columns from `model` into vectors. A column may repeat, with its g."""
    coef, numbers = simd.pack(simd.take(model[:, 0], columns)), slot_numbers(rule)
    slots = simd.take_columns(model[:, 1:], columns, numbers)
    coef, slots = optimised(
        rule,
        coef,
        g + _l2(step.scaling, columns, step.l2) * coef,
        slots,
        step_info,
        _inverse_variance(step.scaling, columns),
    )
    simd.put_columns(model, columns, (0,), (coef,))
    simd.put_columns(model[:, 1:], columns, numbers, slots)


@inline
def _update_listed(
    rule: Optimizer, step: Step, model: Buffer, columns: Input, totals: Input, factor: float, step_info: Any
) -> None:
    """Of distinct columns, whose gradients are `factor` times `totals`."""
    for first in range(0, len(columns), LANES):
        places = simd.capped(simd.span(first, LANES), len(columns) - 1)
        g = simd.rounded_to(model, simd.pack(simd.take(totals, places))) * factor
        _update_columns(rule, step, model, simd.take(columns, places), g, step_info)


@inline
def _is_none(value: Any) -> bool:
    return value is None


@kernel
def _epoch(
    X: CSR, targets: Targets, order: Input, work: Buffer, loss: Loss, step: Step, rule: Optimizer
) -> float:
    n, origin, lazy = X.n_features, shift_of(step.scaling), is_lazy(rule) and not step.l2
    model, total = work[len(work) - n :], 0.0
    # A batch's gradient: `totals` for `count` distinct `columns`, and where each column is, from 1.
    totals, columns, places, count = np.empty(n), np.empty(n, np.int64), np.empty(n, np.int64), -1
    for update, start in enumerate(range(0, len(order), step.batch_size)):
        stop = min(start + step.batch_size, len(order))
        step_info = lr_at(step, update), step.done + update + 1
        share, slopes = 1 / ((stop - start) * weight_unit(step.scaling)), 0.0
        for visit in range(start, stop):
            prefetch_rows(X, targets, order, visit)
            for k in entries(X, row_at(order, visit + COEF_AHEAD)):
                simd.prefetch_soon(model, (X.indices[k], 0))
            i, h, last, rising = order[visit], 0.0, -1, True
            for k in entries(X, i):
                j, x = entry(X, k, origin)
                h, rising, last = h + x * model[j, 0], rising & (signed(j) > last), signed(j)
            h += work[0, 0] if len(work) > n else 0.0
            if len(step.out):
                step.out[visit] = with_offset(h, targets, i)
            value, slope = row_loss(loss, h, targets, i)
            total, slopes = total + value, slopes + slope
            if lazy and rising and stop - start == 1 and _is_none(origin):  # the row is its own gradient
                row = slice(X.indptr[i], X.indptr[i + np.uint64(1)])
                _update_listed(rule, step, model, X.indices[row], X.data[row], slope * share, step_info)
                continue
            if count < 0:  # so that most epochs never touch these pages
                count = 0 if lazy else n
                for column in range(n):
                    totals[column], columns[column], places[column] = 0.0, column, 0 if lazy else column + 1
            for k in entries(X, i):
                j, x = entry(X, k, origin)
                if not places[j]:
                    columns[count], places[j], count = j, count + 1, count + 1
                totals[places[j] - 1] += slope * x
        if count > 0:
            _update_listed(rule, step, model, columns[:count], totals[:count], share, step_info)
            for place in range(count):
                totals[place] = 0.0
                if lazy:
                    places[columns[place]] = 0
            count = 0 if lazy else n
        if len(work) > n:
            optimise_intercept(rule, work, slopes * share, step_info)
    return total


@jitable
def sparse_epoch(
    X: CSR, targets: Targets, order: Input, work: Buffer, loss: Loss, step: Step, rule: Optimizer | None
) -> float:
    """Updates `work`, and returns the sum of the losses."""
    if rule is None:
        return plain_epoch(X, targets, order, as_vector(work), loss, step)
    return _epoch(X, targets, order, work, loss, step, rule)
