"""Plain stochastic steps on CSR rows, in O(non-zeros). `kernels.steps` has the update.

The penalties move every coefficient at every step. Here a coefficient pays for the steps that it has
missed when its column is next met.
"""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd, small_kernel
from ...losses import Loss
from ..commit import assign, fill
from ..steps import Scaling, Step, lr_at, row_at, shift_of, shrunk
from ..sums import Targets, intercept_of, row_loss, with_offset
from .rows import CSR, add_row, dot, entries, prefetch_rows

FAINT = 1e-50  # a shared factor is multiplied in before it can underflow
MAX_CACHED_COEFFICIENTS = 1 << 18


@jitable
def _inverse_variances(scaling: Scaling | None) -> Buffer | None:
    return None if scaling is None else scaling.inverse_variance


@inline
def _threshold(scaling: Scaling | None, j: Any) -> float:
    return 1.0 if scaling is None else scaling.threshold[j]


@inline
def _catch_up(coef: Buffer, j: Any, step: Step, decays: Buffer | None, settled: Buffer, clock: float) -> None:
    """Brings coefficient j from the time `settled[j]` to `clock`.

    With a shared decay, time is the sum of the thresholds so far, on the scale of the stored
    coefficients. Otherwise it counts steps, and the rows of `decays` are the decay and log |decay|.
    """
    missed, threshold = clock - settled[j], _threshold(step.scaling, j)
    if not missed:
        return
    settled[j] = clock
    if decays is None:
        coef[j] = shrunk(coef[j], missed * threshold)
        return
    decay, exponent = decays[0, j], missed * decays[1, j]
    coef[j] *= (
        decay if missed == 1 else math.copysign(math.exp(exponent), decay if np.int64(missed) & 1 else 1.0)
    )
    if step.l1:  # each threshold has decayed since its step
        steps = math.expm1(exponent) / (abs(decay) - 1) if abs(decay) != 1 else missed
        coef[j] = shrunk(coef[j], steps * step.lr * step.l1 * threshold)


@inline
def _decay_of(decays: Buffer | None, lr: float, step: Step, scaling: Scaling | None) -> float:
    """The part of a step's decay that all coefficients share."""
    if decays is not None:
        return 1.0
    return 1 - lr * step.l2 if scaling is None else scaling.l2_decay[0]


@kernel
def _epoch(
    X: CSR, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step, decays: Buffer | None
) -> float:
    n, origin, scaling = X.n_features, shift_of(step.scaling), _inverse_variances(step.scaling)
    intercept, coef = intercept_of(theta, n), theta[len(theta) - n :]
    lazy = decays is not None or step.l1 > 0
    slopes, settled = np.empty(min(step.batch_size, len(order))), np.zeros(n * lazy)
    total, clock, scale = 0.0, 0.0, 1.0  # the true coefficients are `scale` times the stored ones
    for update, start in enumerate(range(0, len(order), len(slopes))):
        stop, lr = min(start + len(slopes), len(order)), lr_at(step, update)
        for visit in range(start, stop):
            prefetch_rows(X, targets, order, visit)
            if n > MAX_CACHED_COEFFICIENTS:
                for k in entries(X, row_at(order, visit + 1)):
                    simd.prefetch(coef, X.indices[k])
            i = order[visit]
            if lazy:
                for k in entries(X, i):
                    _catch_up(coef, np.uint64(X.indices[k]), step, decays, settled, clock)
            h = intercept + scale * dot(X, i, origin, coef)
            if len(step.out):
                step.out[visit] = with_offset(h, targets, i)
            value, slopes[visit - start] = row_loss(loss, h, targets, i)
            total += value
        scale *= _decay_of(decays, lr, step, step.scaling)
        if not FAINT <= abs(scale) < 1 / FAINT:
            _settle_all(coef, step, decays, settled, clock, scale)
            clock, scale = 0.0, 1.0
        if decays is not None:  # this step's decay comes before its gradient, and its threshold after
            clock += 1
            for visit in range(start, stop):
                for k in entries(X, order[visit]):
                    j = np.uint64(X.indices[k])
                    coef[j], settled[j] = coef[j] * (decays[0, j] if settled[j] < clock else 1.0), clock
        for visit in range(start, stop):
            factor = -lr / (stop - start) * slopes[visit - start]
            add_row(X, order[visit], origin, factor * (1 / scale), scaling, coef)
            intercept += factor
        intercept *= len(theta) - n
        if decays is None:
            clock += lr * step.l1 / abs(scale)
        elif step.l1:
            _shrink_visited(X, order[start:stop], coef, step, settled, clock)
    _settle_all(coef, step, decays, settled, clock, scale)
    if len(theta) > n:
        theta[0] = intercept
    return total


@inline
def _shrink_visited(X: CSR, visits: Input, coef: Buffer, step: Step, settled: Buffer, clock: float) -> None:
    """Once each, however often a column occurs. A negative time marks those that are done."""
    for marking in range(2):
        for i in visits:
            for k in entries(X, i):
                j = np.uint64(X.indices[k])
                if not marking and settled[j] >= 0:
                    coef[j] = shrunk(coef[j], step.lr * step.l1 * _threshold(step.scaling, j))
                settled[j] = clock if marking else -1.0


@inline
def _settle_all(
    coef: Buffer, step: Step, decays: Buffer | None, settled: Buffer, clock: float, scale: float
) -> None:
    for j in range(len(settled)):
        _catch_up(coef, j, step, decays, settled, clock)
        settled[j] = 0.0
    for j in range(len(coef) if scale != 1 else 0):
        coef[j] *= scale


@jitable
def _unshared_decays(step: Step, scaling: Scaling | None, n: int) -> Buffer:
    """Each coefficient's decay and its logarithm, or none if one shared factor will do.

    Multiplying that factor in costs O(n), so it must fade no faster than in n steps.
    """
    decay = _decay_of(None, step.lr, step, scaling)
    shared = len(step.lrs) > 0 or decay > FAINT ** (1 / n)
    if scaling is not None:
        shared = shared and (scaling.l2_decay[:n] == decay).all()
    decays = np.empty((2, 0 if shared else n))
    if not shared:
        if scaling is None:
            fill(decays[0], decay)
        else:
            assign(decays[0], scaling.l2_decay)
        _fill_logarithms(decays)
    return decays


@small_kernel
def _fill_logarithms(decays: Buffer) -> None:
    for j in range(decays.shape[1]):
        decays[1, j] = math.log(abs(decays[0, j]))


@jitable
def plain_epoch(X: CSR, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step) -> float:
    """Returns the sum of the losses."""
    if step.l2:
        decays = _unshared_decays(step, step.scaling, X.n_features)
        if decays.shape[1]:
            return _epoch(X, targets, order, theta, loss, step, decays)
    return _epoch(X, targets, order, theta, loss, step, None)
