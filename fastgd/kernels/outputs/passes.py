"""Predictions, cost and gradient, in one read of X.

`sums` has the rows of one output's: the weight and the cost, in its first column, and then the
gradient, unless it has no room for that.
"""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, jitable, kernel, small_kernel
from ...losses import Loss
from ..sparse.rows import CSR, entries, entry, prefetch_beyond
from ..sums import COST, GRADIENT, WEIGHT, Targets, sliced
from .products import (
    EVERY_ROW,
    MAX_BLOCK,
    add_block_gradient,
    add_multiple,
    block_rows,
    by_output,
    clear,
    multiply_sparse,
    new_block,
    predict_block,
)
from .slopes import new_notes, to_slopes

FLUSH = 1024  # rows whose gradient is summed in the precision of `theta`


@small_kernel
def copy_into(target: Output, values: Input, adding: bool) -> None:
    for j in range(len(target)):
        for c in range(target.shape[1]):
            target[j, c] = target[j, c] + values[j, c] if adding else values[j, c]


@jitable
def _padded(theta: Input) -> Output:
    model = by_output(len(theta), theta.shape[1], theta)
    copy_into(model, theta, False)
    return model


@inline
def _add_weights(targets: Targets, sums: Output) -> None:
    total = 0.0 if len(targets.weights) else len(targets.y)
    for weight in targets.weights:
        total += weight
    sums[WEIGHT, 0] += total


@kernel
def add_dense_sums(
    X: Input, targets: Targets, theta: Input, shift: Buffer | None, loss: Loss, sums: Output
) -> None:
    (m, n), k, size = X.shape, theta.shape[1], block_rows(theta)
    model, block, h = _padded(theta), new_block(min(m, size), n, theta), by_output(size, k, theta)
    gradient, notes = by_output(len(sums) - GRADIENT, k, theta), new_notes(theta)
    for start in range(0, m, size):
        stop = min(start + size, m)
        slopes, later = h[: stop - start], X[stop : stop + size]
        half = len(later) // 2 if len(gradient) else len(later)
        predict_block(X[start:stop], EVERY_ROW, shift, model, block, slopes, later[:half])
        sums[COST, 0] += to_slopes(loss, slopes, sliced(targets, start, stop), EVERY_ROW, notes)
        if len(gradient):
            add_block_gradient(block, n, slopes, gradient, later[half:])
        if stop == m or (stop % FLUSH < size and theta.itemsize < sums.itemsize):
            copy_into(sums[GRADIENT:], gradient, True)
            for j in range(len(gradient)):
                clear(gradient[j])
    _add_weights(targets, sums)


@kernel
def add_sparse_sums(
    X: CSR, targets: Targets, theta: Input, origin: Buffer | None, loss: Loss, sums: Output
) -> None:
    m, k, x0 = len(targets.y), theta.shape[1], np.uint64(len(theta) - X.n_features)
    model, h = _padded(theta), by_output(MAX_BLOCK, k, theta)
    gradient, notes = by_output(len(sums) - GRADIENT, k, sums), new_notes(theta)
    for start in range(0, m, MAX_BLOCK):
        stop = min(start + MAX_BLOCK, m)
        for i in range(start, stop):
            prefetch_beyond(X, i)
            multiply_sparse(X, i, origin, model, h[i - start])
        sums[COST, 0] += to_slopes(loss, h[: stop - start], sliced(targets, start, stop), EVERY_ROW, notes)
        for i in range(start, stop if len(gradient) else start):
            _add_row(X, i, origin, x0, h, start, gradient)
    _add_weights(targets, sums)
    copy_into(sums[GRADIENT:], gradient, True)


@inline
def _add_row(X: CSR, i: int, origin: Buffer | None, x0: Any, h: Input, first: int, gradient: Output) -> None:
    if x0:
        add_multiple(1.0, h[i - first], gradient[0])
    for at in entries(X, i):
        j, x = entry(X, at, origin)
        add_multiple(x, h[i - first], gradient[x0 + j])


@kernel
def predict_dense(X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    (m, n), k, size = X.shape, theta.shape[1], block_rows(theta)
    model, block, h = _padded(theta), new_block(min(m, size), n, theta), by_output(min(m, size), k, theta)
    for start in range(0, m, size):
        stop = min(start + size, m)
        predict_block(X[start:stop], EVERY_ROW, shift, model, block, h[: stop - start], X[stop : stop + size])
        copy_into(out[start:stop], h, False)


@kernel
def predict_sparse(X: CSR, theta: Input, origin: Buffer | None, out: Output) -> None:
    model, h = _padded(theta), by_output(1, theta.shape[1], theta)
    for i in range(len(out)):
        prefetch_beyond(X, i)
        multiply_sparse(X, i, origin, model, h[0])
        copy_into(out[i : i + 1], h, False)


@small_kernel
def finish_gradient(sums: Output, theta: Input, mean: bool, l1: float, l2: float, n: int) -> float:
    """Turns sums into the gradient of J's smooth part, in place, and returns J."""
    share, penalty = 1 / sums[WEIGHT, 0] if mean else 1.0, 0.0
    for j in range(len(theta)):
        is_coef = j >= len(theta) - n
        for c in range(theta.shape[1]):
            coef = np.float64(theta[j, c]) if is_coef and (l1 or l2) else 0.0
            penalty += (l1 + 0.5 * l2 * abs(coef)) * abs(coef)
            if len(sums) > GRADIENT:
                sums[GRADIENT + j, c] = sums[GRADIENT + j, c] * share + l2 * coef
    return sums[COST, 0] * share + penalty
