"""Predictions, cost and gradient of dense rows, in one read of X.

Throughout the kernels, `theta` leads with an intercept if it is longer than a row, an empty
`weights` means all ones, and `shift` is None or a padded row to subtract as X is read.
"""

from typing import Any

import numpy as np

from ..losses import Loss, value_and_slope
from . import products, simd
from .buffers import padded_copy, scratch
from .jit import Buffer, Input, Output, inline, jitable, kernel

inline(value_and_slope)

# What a pass adds up: Σw, Σw·loss, then the gradient with the intercept's component first.
WEIGHT, COST, GRADIENT = range(3)


@jitable
def split(theta: Input, n: int) -> tuple[float, Input]:
    return (np.float64(theta[0]) if len(theta) > n else 0.0), theta[len(theta) - n :]


@inline
def weighted_loss(loss: Loss, h: Any, y: Any, weight: Any) -> tuple[Any, Any]:
    # A row of weight 0 may pass on a NaN, but must not make one by overflowing.
    h, y = simd.where_positive(weight, h, h * 0.0), simd.where_positive(weight, y, y * 0.0)
    value, slope = value_and_slope(loss, h, y)
    return weight * value, weight * slope


@inline
def to_slopes(
    loss: Loss, h: Buffer, intercept: float, y: Input, weights: Input, sums: Buffer, ahead: int
) -> None:
    """Turns `h + intercept` into the weighted slopes of the loss, and adds their sums."""
    zero = simd.zeros(h)
    mass = values = slopes = zero
    for i in range(0, len(y), simd.lanes(zero)):
        left = len(y) - i
        simd.prefetch(y, i + ahead)
        prediction, target = simd.load(h, i, zero) + intercept, simd.load(y, i, zero, left)
        if len(weights):
            simd.prefetch(weights, i + ahead)
            weight = simd.load(weights, i, zero, left)
            value, slope = weighted_loss(loss, prediction, target, weight)
            mass += weight
        else:
            value, slope = value_and_slope(loss, prediction, target)
        if left < simd.lanes(zero):
            value, slope = simd.keep_first(value, left), simd.keep_first(slope, left)
        values += value
        slopes += slope
        simd.store(h, i, slope)
    sums[WEIGHT] += simd.total(mass) if len(weights) else len(y)
    sums[COST] += simd.total(values)
    sums[GRADIENT] += simd.total(slopes)


@kernel
def add_sums(
    X: Input, y: Input, weights: Input, theta: Input, shift: Buffer | None, loss: Loss, sums: Buffer
) -> None:
    """Adds these rows' sums, in the precision of `theta` within a block and float64 across blocks.

    The coefficients' gradient is left out if `sums` has no room for it.
    """
    m, n = X.shape
    size, wanted = products.block_rows(X), len(sums) - GRADIENT - 1
    ahead = products.rows_ahead(X, size)
    intercept, given = split(theta, n)
    coef, h = padded_copy(given, theta.dtype), scratch(1, min(m, size), theta.dtype)[0]
    columns = scratch(n if m >= size and products.narrow(X) else 0, size, X.dtype)
    gradient = scratch(1, wanted, np.float64)[0]
    for start in range(0, m, size):
        block, stop = products.read_block(X, start, size, columns, ahead), start + size
        products.multiply(block, shift, coef, h, ahead)
        to_slopes(loss, h, intercept, y[start:stop], weights[start:stop], sums, ahead)
        if wanted:
            products.add_transposed(block, shift, h, gradient, ahead)
    for j in range(wanted):
        sums[GRADIENT + 1 + j] += gradient[j]


@kernel
def predict_into(X: Input, theta: Input, shift: Buffer | None, out: Output) -> None:
    m, n = X.shape
    size = products.block_rows(X)
    ahead = products.rows_ahead(X, size)
    intercept, given = split(theta, n)
    coef, h = padded_copy(given, theta.dtype), scratch(1, min(m, size), theta.dtype)[0]
    columns = scratch(n if m >= size and products.narrow(X) else 0, size, X.dtype)
    for start in range(0, m, size):
        block = products.read_block(X, start, size, columns, ahead)
        products.multiply(block, shift, coef, h, ahead)
        for i in range(len(block)):
            out[np.uint64(start + i)] = h[i] + intercept


@kernel
def conclude(sums: Buffer, theta: Input, mean: bool, l2: float, n: int) -> float:
    """Turns sums into the gradient of J, in place, and returns J. NaN if a mean has no weight."""
    share = 1 / sums[WEIGHT] if mean else 1.0
    for k in range(COST, len(sums)):
        sums[k] *= share
    if l2:
        _, coef = split(theta, n)
        for j in range(n):
            sums[COST] += 0.5 * l2 * coef[j] * coef[j]
        for j in range(len(sums) - GRADIENT - 1):
            sums[GRADIENT + 1 + j] += l2 * coef[j]
    return sums[COST]
