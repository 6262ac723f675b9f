"""One row at a time, on the caller's own arrays. Nothing here allocates."""

import math
from typing import Any

from ..losses import LEAST_SQUARES, Loss
from . import simd
from .gradient import split, weighted_loss
from .jit import Input, Output, inline, kernel


@inline
def _dot_and_norm(x: Input, coef: Input) -> tuple[float, float]:
    dot = norm = zero = simd.zeros(0.0)
    for j in range(0, len(x), simd.lanes(zero)):
        feature = simd.load(x, j, zero, len(x) - j)
        dot, norm = simd.multiply_add((simd.load(coef, j, zero, len(x) - j), feature), feature, (dot, norm))
    return simd.unpack(simd.row_sums((dot, norm)))


@kernel
def predict_one(x: Input, theta: Input) -> float:
    intercept, coef = split(theta, len(x))
    return intercept + _dot_and_norm(x, coef)[0]


@inline
def _updated(x: Input, coef: Input, j: int, keep: float, step: float) -> Any:
    zero, left = simd.zeros(0.0), len(x) - j
    return simd.multiply_add(simd.load(x, j, zero, left), step, simd.load(coef, j, zero, left) * keep)


@kernel
def step_one(
    x: Input, y: float, theta: Output, loss: Loss, lr: float, l2: float, weight: float, eps: float
) -> float:
    """The LMS rule, normalised if eps > 0. Returns h, or NaN and leaves `theta` as it was."""
    n, x0 = len(x), len(theta) - len(x)
    intercept, coef = split(theta, n)
    dot, norm = _dot_and_norm(x, coef)
    h = intercept + dot
    if eps:
        lr /= eps + x0 + norm
    step, keep = -lr * weighted_loss(loss, h, y, weight)[1], 1 - lr * l2
    intercept += step * x0
    # A dry run first: times 0, a number that theta's dtype can hold gives 0, and any other NaN.
    faults = zero = simd.zeros(0.0)
    for j in range(0, n, simd.lanes(zero)):
        faults = simd.multiply_add(zero, simd.rounded_to(theta, _updated(x, coef, j, keep, step)), faults)
    if not math.isfinite(simd.total(faults) + (h * 0 + y * 0) + theta.dtype.type(intercept)):
        return math.nan
    whole = n // simd.lanes(zero) * simd.lanes(zero) if theta.strides[0] == theta.itemsize else 0
    for j in range(0, whole, simd.lanes(zero)):
        simd.store(theta, x0 + j, _updated(x, coef, j, keep, step))
    for j in range(whole, n):
        theta[x0 + j] = simd.multiply_add(x[j], step, keep * coef[j])
    if x0:
        theta[0] = intercept
    return h


@kernel
def plain_step(x: Input, y: float, theta: Output, lr: float, l2: float, weight: float) -> float:
    """`step_one` for squared loss, which returns NaN for a bad argument too."""
    if len(x) and 0 <= len(theta) - len(x) <= 1 and min(lr, l2, weight) >= 0:
        return step_one(x, y, theta, LEAST_SQUARES, lr, l2, weight, 0.0)
    return math.nan
