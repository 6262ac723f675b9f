"""One update of an optimizer, on the caller's own arrays. Nothing here allocates."""

import math
from typing import Any

import numpy as np

from ...compiler import Input, Output, inline, simd, small_kernel
from ...optimizers import Optimizer
from ..steps import slot_numbers, updated


@inline
def _store_first(array: Output, j: int, vector: Any, count: int) -> None:
    if count >= simd.lanes(vector) and array.strides[0] == array.itemsize:
        simd.store(array, j, vector)
    else:
        values = simd.unpack(vector)
        for lane in range(simd.lanes(vector)):
            if lane < count:
                array[j + lane] = values[lane]


@inline
def optimise_pass(
    rule: Optimizer,
    theta: Output,
    slots: Output,
    x: Input,
    factors: Any,
    step_info: tuple[float, int],
    writing: int,
) -> bool:
    """A dry run, or the update itself. Returns whether all is finite: times 0, any other number gives NaN."""
    (of_intercept, of_x, l2), x0, numbers = factors, len(theta) - len(x), slot_numbers(rule)
    zero = simd.register(0.0)
    faults, fault = zero, 0.0
    for j in range(0, len(x), simd.lanes(zero)):
        left = len(x) - j
        coef = simd.load(theta, x0 + j, zero, left)
        before = simd.load(slots, (numbers, x0 + j), zero, left)
        coef, after = updated(rule, coef, simd.load(x, j, zero, left) * of_x + l2 * coef, before, *step_info)
        check = zero * simd.rounded_to(theta, coef)
        for slot in numbers:
            check += zero * after[slot]
            if writing:
                _store_first(slots[slot], x0 + j, after[slot], left)
        faults += simd.keep_first(check, min(left, simd.lanes(zero)))
        if writing:
            _store_first(theta, x0 + j, coef, left)
    if x0:
        intercept, kept = updated(
            rule, np.float64(theta[0]), of_intercept, simd.take(slots[:, 0], numbers), *step_info
        )
        fault = theta.dtype.type(intercept) * 0.0
        for slot in numbers:
            fault += kept[slot] * 0.0
            if writing:
                slots[slot, 0] = kept[slot]
        if writing:
            theta[0] = intercept
    return not math.isnan(simd.total(faults) + fault)


@small_kernel
def optimise(
    rule: Optimizer,
    theta: Output,
    slots: Output,
    x: Input,
    factors: tuple[float, float, float],
    step_info: tuple[float, int],
) -> bool:
    """Updates for `step_info`, (lr, t), if all stays finite. Returns whether it did.

    For `factors` (a, b, l2), the gradient is a for the intercept and b·x + l2·coef for the rest.
    """
    writing = 0
    while writing < 2 and optimise_pass(rule, theta, slots, x, factors, step_info, writing):
        writing += 1
    return writing == 2
