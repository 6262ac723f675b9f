"""One row at a time, on the caller's own arrays. Nothing here allocates."""

import math
from typing import Any

from ...compiler import Input, Output, inline, simd, small_kernel
from ...losses import Loss
from ..sums import weighted_loss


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
def _updated(x: Input, theta: Input, j: int, l2_decay: float, step: float) -> Any:
    feature, coef = _load(x, theta, j)
    return simd.rounded_to(theta, simd.multiply_add(feature, step, coef * l2_decay))


@small_kernel
def predict_one(x: Input, theta: Input) -> float:
    return _prediction_and_norm(x, theta)[0]


@small_kernel
def step_one(
    x: Input, y: float, theta: Output, loss: Loss, lr: float, l2: float, weight: float, eps: float
) -> float:
    """The LMS rule, normalised if eps > 0. Returns h, or NaN and leaves `theta` as it was."""
    n, x0 = len(x), len(theta) - len(x)
    h, norm = _prediction_and_norm(x, theta)
    if eps:
        lr /= eps + norm
    step, l2_decay = -lr * weighted_loss(loss, h, y, weight)[1], 1 - lr * l2
    intercept = theta.dtype.type(theta[0] + step * x0)
    # A dry run first: times 0, a finite number gives 0, and any other NaN.
    faults = zero = simd.zeros(0.0)
    for j in range(0, n, simd.lanes(zero)):
        faults = simd.multiply_add(zero, _updated(x, theta, j, l2_decay, step), faults)
    if not math.isfinite(simd.total(faults) + (h * 0 + y * 0) + intercept):
        return math.nan
    whole = n - n % simd.lanes(zero) if theta.strides[0] == theta.itemsize else 0
    for j in range(0, whole, simd.lanes(zero)):
        simd.store(theta, x0 + j, _updated(x, theta, j, l2_decay, step))
    for j in range(whole, n):
        theta[x0 + j] = simd.multiply_add(x[j], step, l2_decay * theta[x0 + j])
    if x0:
        theta[0] = intercept
    return h
