"""One row at a time, on the caller's own arrays. Nothing here allocates."""

import math
from typing import Any

from ...compiler import Input, Output, inline, simd, small_kernel
from ...losses import Loss
from ...optimizers import Optimizer
from ..steps import RowStep, shrunk
from ..sums import weighted_loss
from .optimise import optimise


@inline
def _load(x: Input, theta: Input, j: int) -> tuple[Any, Any]:
    """Features from j on, and their coefficients."""
    zero, left = simd.zeros(0.0), len(x) - j
    return simd.load(x, j, zero, left), simd.load(theta, len(theta) - left, zero, left)


@inline
def _prediction_and_norm(x: Input, theta: Input) -> tuple[float, float]:
    dot = norm = zero = simd.zeros(0.0)
    for j in range(0, len(x), simd.lanes(zero)):
        feature, coef = _load(x, theta, j)
        dot, norm = simd.multiply_add((coef, feature), feature, (dot, norm))
    h, squares = simd.total(dot), simd.total(norm)
    return (h + theta[0], squares + 1) if len(theta) > len(x) else (h, squares)


@inline
def _updated(x: Input, theta: Input, j: int, move: tuple[float, float, float]) -> Any:
    (feature, coef), (l2_decay, factor, threshold) = _load(x, theta, j), move
    moved = simd.multiply_add(feature, factor, coef * l2_decay)
    return simd.rounded_to(theta, shrunk(moved, threshold) if threshold else moved)


@small_kernel
def predict_one(x: Input, theta: Input) -> float:
    return _prediction_and_norm(x, theta)[0]


@small_kernel
def step_one(x: Input, y: float, theta: Output, loss: Loss, step: RowStep) -> float:
    """A plain step. Returns h, or NaN and leaves `theta` as it was."""
    n, x0 = len(x), len(theta) - len(x)
    h, norm = _prediction_and_norm(x, theta)
    h = h + step.offset if step.offset else h
    lr = step.lr / (step.eps + norm) if step.eps else step.lr
    l2_decay, factor, threshold = move = (
        1 - lr * step.l2,
        -lr * weighted_loss(loss, h, y, step.weight)[1],
        lr * step.l1 if step.l1 else 0.0,
    )
    intercept = theta.dtype.type(theta[0] + factor * x0)
    # A dry run first: times 0, a finite number gives 0, and any other NaN.
    faults = zero = simd.zeros(0.0)
    for j in range(0, n, simd.lanes(zero)):
        faults = simd.multiply_add(zero, _updated(x, theta, j, move), faults)
    if not math.isfinite(simd.total(faults) + (h * 0 + y * 0) + intercept):
        return math.nan
    whole = n - n % simd.lanes(zero) if theta.strides[0] == theta.itemsize else 0
    for j in range(0, whole, simd.lanes(zero)):
        simd.store(theta, x0 + j, _updated(x, theta, j, move))
    for j in range(whole, n):
        moved = simd.multiply_add(x[j], factor, l2_decay * theta[x0 + j])
        theta[x0 + j] = shrunk(moved, threshold) if threshold else moved
    if x0:
        theta[0] = intercept
    return h


@small_kernel
def optimise_one(
    x: Input, y: float, theta: Output, slots: Output, loss: Loss, step: RowStep, rule: Optimizer
) -> float:
    """`step_one` with an optimizer."""
    h = predict_one(x, theta) + step.offset
    slope = weighted_loss(loss, h, y, step.weight)[1]
    done = math.isfinite(slope + (h * 0 + y * 0)) and optimise(
        rule, theta, slots, x, (slope, slope, step.l2), (step.lr, step.t)
    )
    return h if done else math.nan
