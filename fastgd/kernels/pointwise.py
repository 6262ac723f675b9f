"""A loss on arrays of predictions, for the checks and the solvers."""

import numpy as np

from ..compiler import Array, Buffer, Input, kernel, simd, small_kernel
from ..losses import Loss
from .buffers import padded
from .sums import GRADIENT, Targets, add_tally, slopes_at


@small_kernel
def first_outside(loss: Loss, y: Input) -> int:
    """The first row whose y is outside the loss's range, or −1. NaN is not."""
    worst = zero = simd.zeros(0.0)
    for i in range(0, len(y), simd.lanes(zero)):
        simd.prefetch(y, i + 512)
        excess = loss.y_excess(simd.load(y, i, zero, len(y) - i))
        worst = max(worst, simd.keep_first(excess, min(len(y) - i, simd.lanes(zero))))
    for i in range(len(y) if simd.highest(worst) > 0 else 0):
        if loss.y_excess(np.float64(y[i])) > 0:
            return i
    return -1


@small_kernel
def first_row_outside(loss: Loss, y: Input) -> int:
    """`first_outside`, for y with a column for each output."""
    for i in range(len(y)):
        for c in range(y.shape[1]):
            if loss.y_excess(np.float64(y[i, c])) > 0:
                return i
    return -1


@kernel
def _fill_curvatures(loss: Loss, h: Input, y: Input, out: Buffer) -> None:
    zero = simd.zeros(out)
    for i in range(0, len(y), simd.lanes(zero)):
        simd.store(
            out, i, loss.curvature(simd.load(h, i, zero, len(y) - i), simd.load(y, i, zero, len(y) - i))
        )


@kernel
def _fill_values_and_slopes(loss: Loss, h: Input, y: Input, out: Buffer) -> None:
    zero = simd.zeros(out)
    for i in range(0, len(y), simd.lanes(zero)):
        pair = loss.value_and_slope(simd.load(h, i, zero, len(y) - i), simd.load(y, i, zero, len(y) - i))
        simd.store(out, ((0, 1), i), pair)


@kernel
def _add_constant_sums(loss: Loss, constant: float, targets: Targets, sums: Buffer) -> None:
    zero = simd.zeros(sums)
    tally = zero, zero, zero
    for i in range(0, len(targets.y), simd.lanes(zero)):
        tally = slopes_at(loss, zero + constant, targets, i, 256, tally)[1]
    add_tally(sums, tally, targets, len(targets.y))


def constant_sums(loss: Loss, constant: float, targets: Targets) -> Array:
    """The sums of a pass for a model with no coefficients, which needs no X."""
    _add_constant_sums(loss, constant, targets, sums := np.zeros(GRADIENT + 1))
    return sums


def curvatures(loss: Loss, h: Array, y: Array) -> Array:
    out = np.empty(padded(len(y)))
    _fill_curvatures(loss, h, y, out)
    return out[: len(y)]


def values_and_slopes(loss: Loss, h: Array, y: Array) -> Array:
    out = np.empty((2, padded(len(y))))
    _fill_values_and_slopes(loss, h, y, out)
    return out[:, : len(y)]
