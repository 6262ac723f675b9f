"""What a pass adds up, and how predictions become slopes.

Throughout the kernels, `theta` leads with an intercept if it is longer than a row, an empty
`weights` means all ones, and `shift` is None or a padded row to subtract as X is read.
"""

from typing import Any

import numpy as np

from ..compiler import simd
from ..compiler.jit import Buffer, Input, inline, jitable, kernel
from ..losses import Loss, value_and_slope

inline(value_and_slope)

# Σw, Σw·loss, then the gradient with the intercept's component first.
WEIGHT, COST, GRADIENT = range(3)
Tally = tuple[Any, Any, Any]  # those three sums, lane by lane


@jitable
def split(theta: Input, n: int) -> tuple[float, Input]:
    return (np.float64(theta[0]) if len(theta) > n else 0.0), theta[len(theta) - n :]


@inline
def muted(weight: Any, x: Any) -> Any:
    """A row of weight 0 may pass on a NaN, but must not make one by overflowing."""
    return simd.where_positive(weight, x, x * 0.0)


@inline
def weighted_loss(loss: Loss, h: Any, y: Any, weight: Any) -> tuple[Any, Any]:
    value, slope = value_and_slope(loss, muted(weight, h), muted(weight, y))
    return weight * value, weight * slope


@inline
def slopes_at(loss: Loss, h: Any, y: Input, weights: Input, i: int, ahead: int, tally: Tally) -> Any:
    """The weighted slopes of the vector of rows from i on, and the tally with those rows."""
    (mass, values, slopes), left = tally, len(y) - i
    simd.prefetch(y, i + ahead)
    weight = target = simd.load(y, i, h, left)
    if len(weights):
        simd.prefetch(weights, i + ahead)
        weight = simd.load(weights, i, h, left)
        h, target = muted(weight, h), muted(weight, target)
    value, slope = value_and_slope(loss, h, target)
    if len(weights):
        mass, value, slope = mass + weight, weight * value, weight * slope
    if left < simd.lanes(h):
        value, slope = simd.keep_first(value, left), simd.keep_first(slope, left)
    return slope, (mass, values + value, slopes + slope)


@inline
def add_tally(sums: Buffer, tally: Tally, y: Input, weights: Input) -> None:
    sums[WEIGHT] += simd.total(tally[WEIGHT]) if len(weights) else len(y)
    sums[COST] += simd.total(tally[COST])
    sums[GRADIENT] += simd.total(tally[GRADIENT])


@inline
def to_slopes(
    loss: Loss, h: Buffer, intercept: float, y: Input, weights: Input, sums: Buffer, ahead: int
) -> None:
    """Turns `h + intercept` into the weighted slopes of the loss, and adds their sums."""
    zero = simd.zeros(h)
    tally = zero, zero, zero
    for first in range(0, len(y), simd.lanes(zero)):
        i = simd.opaque(first)
        slope, tally = slopes_at(loss, simd.load(h, i, zero) + intercept, y, weights, i, ahead, tally)
        simd.store(h, i, slope)
    add_tally(sums, tally, y, weights)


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
