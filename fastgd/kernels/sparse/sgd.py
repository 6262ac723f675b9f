"""Plain stochastic steps on CSR rows, in O(non-zeros). `kernels.steps` has the update."""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, kernel, simd
from ...losses import Loss
from ..steps import Step, prefetch_target, row_at
from ..sums import Targets, intercept_of, row_loss
from .rows import CSR, add_row, dot, entries

FAINT = 1e-50  # a shared factor is multiplied in before it can underflow
AHEAD, SOON = 8, 3  # visits: a row is prefetched twice, as in a dense epoch
MAX_CACHED_COEFFICIENTS = 1 << 18


@inline
def _prefetch_range(values: Buffer, start: int, stop: int) -> None:
    while start < stop:
        simd.prefetch(values, start)
        start += simd.lanes(simd.zeros(values))
    simd.prefetch(values, stop - 1)


@inline
def _prefetch_row(X: CSR, targets: Targets, i: Any) -> None:
    start, stop = X.indptr[i], X.indptr[i + np.uint64(1)]
    _prefetch_range(X.data, start, stop)
    _prefetch_range(X.indices, start, stop)
    prefetch_target(targets, i)


@inline
def _catch_up(coef: Buffer, decay: Buffer, log_decay: Buffer, decayed: Buffer, j: Any, steps: int) -> None:
    """Gives coefficient j the decay of the steps it has missed."""
    missed = steps - decayed[j]
    if missed == 1:
        coef[j] *= decay[j]
    elif missed:
        coef[j] *= math.copysign(math.exp(missed * log_decay[j]), decay[j] if missed & 1 else 1.0)
    decayed[j] = steps


@kernel
def epoch(
    X: CSR, targets: Targets, order: Input, theta: Buffer, loss: Loss, step: Step, decay: Buffer | None
) -> float:
    """Returns the sum of the losses.

    If all coefficients share their decay, it is kept as one factor. Otherwise `decay` is given,
    which is slower: each coefficient catches up with its own when its column is met.
    """
    n, origin, shared = X.n_features, step.shift, step.l2_decay[0] if decay is None else 1.0
    intercept, coef = intercept_of(theta, n), theta[len(theta) - n :]
    slopes = np.empty(min(step.batch_size, len(order)))
    if decay is not None:
        log_decay, decayed = np.empty(n), np.zeros(n, np.int64)
        for j in range(n):
            log_decay[j] = math.log(abs(decay[j]))
    total, steps, scale = 0.0, 0, 1.0
    for start in range(0, len(order), len(slopes)):
        stop = min(start + len(slopes), len(order))
        for visit in range(start, stop):
            # Where a row lies must arrive before the row can be prefetched.
            simd.prefetch(X.indptr, row_at(order, visit + 3 * AHEAD))
            simd.prefetch(X.indptr, row_at(order, visit + 2 * AHEAD) + 1)
            _prefetch_row(X, targets, row_at(order, visit + AHEAD))
            _prefetch_row(X, targets, row_at(order, visit + SOON))
            if n > MAX_CACHED_COEFFICIENTS:
                for k in entries(X, row_at(order, visit + 1)):
                    simd.prefetch(coef, X.indices[k])
            i = order[visit]
            if decay is not None:
                for k in entries(X, i):
                    _catch_up(coef, decay, log_decay, decayed, np.uint64(X.indices[k]), steps)
            value, slopes[visit - start] = row_loss(
                loss, intercept + scale * dot(X, i, origin, coef), targets, i
            )
            total += value
        steps, scale = steps + 1, scale * shared
        for visit in range(start, stop):
            i, factor = order[visit], -step.lr / (stop - start) * slopes[visit - start]
            if decay is not None:
                for k in entries(X, i):
                    _catch_up(coef, decay, log_decay, decayed, np.uint64(X.indices[k]), steps)
            add_row(X, i, origin, factor * (1 / scale), step.inverse_variance, coef)
            intercept += factor
        intercept *= len(theta) - n
        if scale < FAINT or stop == len(order):
            for j in range(n):
                coef[j] *= scale
            scale = 1.0
    if decay is not None:
        for j in range(n):
            _catch_up(coef, decay, log_decay, decayed, j, steps)
    if len(theta) > n:
        theta[0] = intercept
    return total
