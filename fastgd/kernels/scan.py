"""Scans that let the checks look at every entry at the speed of memory."""

import math
from typing import Any

import numpy as np

from ..compiler import Buffer, Input, inline, simd, small_kernel


@small_kernel
def extremes(values: Input) -> tuple[float, float, bool]:
    """The least and the greatest of 0 and the values other than NaN, and whether all are finite."""
    least = most = faults = zero = simd.zeros(values)
    for i in range(0, len(values), simd.lanes(zero)):
        simd.prefetch(values, i + 512)
        x = simd.load(values, i, zero, len(values) - i)
        least, most, faults = min(least, x), max(most, x), faults + x * zero
    return simd.lowest(least), simd.highest(most), not math.isnan(simd.total(faults))


@inline
def signed(number: Any) -> Any:
    """As an int64, whatever its type: Numba makes a float of a sum of signed and unsigned."""
    return np.int64(number)


@small_kernel
def all_below(indices: Buffer, bound: int) -> bool:
    """Whether all lie in 0…bound − 1."""
    least, most = indices.dtype.type(0), indices.dtype.type(0)
    for index in range(len(indices)):
        least, most = min(least, indices[index]), max(most, indices[index])
    return len(indices) == 0 or (least >= 0 and 0 <= signed(most) < bound)
