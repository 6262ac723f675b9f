"""One row at a time, on the caller's own arrays. Nothing here allocates.

The end of a row is read and written as scalars: a vector load of what was just stored as scalars stalls.
"""

import math
from typing import Any

import numpy as np

from ...compiler import Input, Output, inline, simd, small_kernel
from ...losses import Loss
from ...optimizers import Optimizer
from ..steps import RowStep, plainly_updated
from ..sums import intercept_of, weighted_slope
from .optimise import optimise

LANES = 8
Move = tuple[float, float, float]  # see `plainly_updated`


@inline
def _add_products(x: Input, coef: Input, j: int, sums: Any) -> Any:
    feature = simd.load(x, j, sums[0], LANES)
    return simd.multiply_add((simd.load(coef, j, feature, LANES), feature), feature, sums)


@inline
def _prediction_and_norm(x: Input, theta: Input) -> tuple[float, float]:
    n, zero = len(x), simd.zeros(0.0)
    coef = theta[len(theta) - n :]
    whole = n & -LANES
    h = intercept_of(theta, n)
    norm = np.float64(len(theta) - n)
    for j in range(np.uint64(whole), np.uint64(n)):
        h, norm = simd.multiply_add(x[j], coef[j], h), simd.multiply_add(x[j], x[j], norm)
    if not whole:
        return h, norm
    even = odd = zero, zero  # two sets of sums, so that none waits for the last add
    for j in range(0, whole - LANES, 2 * LANES):
        even, odd = _add_products(x, coef, j, even), _add_products(x, coef, j + LANES, odd)
    if whole & LANES:
        even = _add_products(x, coef, whole - LANES, even)
    return h + simd.total(even[0] + odd[0]), norm + simd.total(even[1] + odd[1])


@inline
def plain_move(step: RowStep, slope: float, norm: float) -> Move:
    lr = step.lr / (step.eps + norm) if step.eps else step.lr
    return 1 - lr * step.l2 if step.l2 else 1.0, -lr * slope, lr * step.l1 if step.l1 else 0.0


@inline
def cannot_overflow(theta: Input, move: Move, norm: float) -> bool:
    """For finite coefficients. A move is at most factor·√norm, and a small one rounds off a huge number."""
    return move[1] * move[1] * (norm + 1) < (1e300 if theta.itemsize == 8 else 1e50) and move[0] >= -1


@inline
def stays_finite(x: Input, theta: Input, move: Move) -> bool:
    """The dry run, for when `cannot_overflow` is in doubt."""
    x0 = len(theta) - len(x)
    finite = math.isfinite(theta.dtype.type(theta[0] + move[1] * x0))
    for j in range(len(x)):
        finite &= math.isfinite(theta.dtype.type(plainly_updated(np.float64(theta[x0 + j]), x[j], move)))
    return finite


@inline
def update(x: Input, theta: Output, move: Move) -> None:
    n, zero = len(x), simd.zeros(0.0)
    coef, whole = theta[len(theta) - n :], n & -LANES if theta.strides[0] == theta.itemsize else 0
    for j in range(0, whole, LANES):
        simd.store(coef, j, plainly_updated(simd.load(coef, j, zero), simd.load(x, j, zero, LANES), move))
    for j in range(np.uint64(whole), np.uint64(n)):
        at = np.uint64(simd.opaque(j))  # or LLVM would vectorise these few
        coef[at] = plainly_updated(np.float64(coef[at]), x[at], move)
    if len(theta) > n:
        theta[0] += move[1]


@small_kernel
def predict_one(x: Input, theta: Input) -> float:
    return _prediction_and_norm(x, theta)[0]


@small_kernel
def step_one(x: Input, y: float, theta: Output, loss: Loss, step: RowStep) -> float:
    """A plain step. Returns h, or NaN and leaves `theta` as it was."""
    h, norm = _prediction_and_norm(x, theta)
    h = h + step.offset if step.offset else h
    move, fault = plain_move(step, weighted_slope(loss, h, y, step.weight), norm), (h - h) + (y - y)
    if not cannot_overflow(theta, move, norm + fault) and (
        math.isnan(fault) or not stays_finite(x, theta, move)
    ):
        return math.nan
    update(x, theta, move)
    return h


@small_kernel
def optimise_one(
    x: Input, y: float, theta: Output, slots: Output, loss: Loss, step: RowStep, rule: Optimizer
) -> float:
    """`step_one` with an optimizer."""
    h = predict_one(x, theta) + step.offset
    slope = weighted_slope(loss, h, y, step.weight)
    done = math.isfinite(slope + (h * 0 + y * 0)) and optimise(
        rule, theta, slots, x, (slope, slope, step.l2), (step.lr, step.t)
    )
    return h if done else math.nan
