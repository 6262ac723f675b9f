"""The least-squares gradient in doubled precision, for refining an ill-conditioned solution.

A number is a pair (high, low): each sum and product keeps what rounding took from it.
"""

from typing import Any

import numpy as np

from ...compiler import Buffer, Input, inline, kernel, simd
from ..buffers import scratch
from ..sums import Targets
from .gram import BLOCK, STRIDE, fill_roots, to_columns


@inline
def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@inline
def _add_product(high: Any, low: Any, a: Any, b: Any) -> tuple[Any, Any]:
    high, lost = _two_sum(high, a * b)
    return high, low + (lost + simd.product_error(a, b))


@kernel
def add_precise_sums(X: Input, targets: Targets, theta: Buffer, shift: Buffer, parts: Buffer) -> None:
    """The sums of `add_sums`, each as 16 parts in its row of `parts`.

    `theta` has an intercept and applies to the raw X. Only the gradient is taken about `shift`.
    """
    (m, n), (y, weights, _) = X.shape, targets
    columns, slopes = scratch(n + 8, STRIDE, np.float64), scratch(2, BLOCK, np.float64)
    zero, ones, blank = simd.zeros(columns), scratch(1, BLOCK, np.float64)[0], scratch(3, n, np.float64)
    fill_roots(weights[:0], BLOCK, ones)
    for start in range(0, m, BLOCK):
        count = min(BLOCK, m - start)
        to_columns(X[start : start + count], ones, blank[0], blank[1:], columns)
        for i in range(0, count, 8):
            high, low = _two_sum(zero + theta[0], -simd.load(y, start + i, zero, count - i))
            for j in range(n):
                high, low = _add_product(high, low, simd.load(columns, (j, i), zero), zero + theta[1 + j])
            residual, low = _two_sum(high, low)
            weight = simd.load(weights, start + i, zero, count - i) if len(weights) else zero + 1.0
            weight = simd.keep_first(weight, count - i)
            high, low = _add_product(zero, low * weight, residual, weight)
            simd.store(slopes, ((0, 1), i), (high, low))
            simd.add_to(parts, ((0, 1), 0), (weight, 0.5 * high * residual))
            total, lost = _two_sum(simd.load(parts, (2, 0), zero), high)
            simd.store(parts, (2, 0), total)
            simd.add_to(parts, (2, 8), lost + low)
        for j in range(n):
            high, low = simd.load(parts, (3 + j, 0), zero), simd.load(parts, (3 + j, 8), zero)
            for i in range(0, count, 8):
                z, z_low = _two_sum(simd.load(columns, (j, i), zero), zero - shift[j])
                slope, slope_low = simd.load(slopes, ((0, 1), i), zero)
                high, low = _add_product(high, low + (z * slope_low + z_low * slope), z, slope)
            simd.store(parts, (3 + j, 0), high)
            simd.store(parts, (3 + j, 8), low)
