"""Writing to the caller's arrays: with finite numbers, or not at all."""

import math

import numpy as np

from ..compiler import Buffer, Input, Output, jitable, small_kernel
from .steps import plainly_updated


@small_kernel
def descend(theta: Output, gradient: Input, lr: float, l1: float, n: int) -> bool:
    """`theta -= lr * gradient`, and then `l1` shrinks the last n. Returns whether it could be done."""
    for j in range(len(theta)):
        if not math.isfinite(theta.dtype.type(theta[j] - lr * gradient[j])):
            return False
    for j in range(len(theta)):
        theta[j] = plainly_updated(
            np.float64(theta[j]), gradient[j], (1.0, -lr, lr * l1 * (j >= len(theta) - n))
        )
    return True


@small_kernel
def storable(target: Input, values: Input) -> bool:
    """Whether all values are finite in the dtype of `target`."""
    finite = True
    for j in range(len(values)):
        finite &= math.isfinite(target.dtype.type(values[j]))
    return finite


@small_kernel
def assign(target: Output, values: Input) -> None:
    """`target[:] = values`, which Numba takes seconds to compile for its error message."""
    for j in range(len(target)):
        target[j] = values[j]


@small_kernel
def add(target: Output, values: Input) -> None:
    """Nothing, if there are no values."""
    for j in range(len(values)):
        target[j] += values[j]


@small_kernel
def fill(target: Output, value: float) -> None:
    for j in range(len(target)):
        target[j] = value


@jitable
def copy_of(values: Input) -> Buffer:
    """In float64."""
    copy = np.empty(len(values))
    assign(copy, values)
    return copy


@jitable
def copy_like(values: Input) -> Buffer:
    copy = np.empty(len(values), values.dtype)
    assign(copy, values)
    return copy
