"""The LMS rule over a sliding window of a signal."""

import math

import numpy as np

from ..compiler import Buffer, Input, kernel, simd
from .buffers import padded_coef


@kernel
def run_filter(
    samples: Buffer, desired: Input, weights: Buffer, lr: float, eps: float, output: Buffer, error: Buffer
) -> bool:
    """Normalised if eps > 0. `samples` leads with the history. Returns whether all stayed finite.

    One sweep applies the last sample's update and takes this sample's products. The norm is summed
    afresh each time: a running one would drift, and depend on how a stream is cut into blocks.
    """
    n, taps = (
        len(weights),
        padded_coef(weights[::-1], len(weights), np.float64),
    )  # oldest first, like a window
    zero, finite = simd.zeros(taps), True
    width = simd.lanes(zero)
    paired = n // (2 * width) * 2 * width
    step = 0.0
    for t in range(len(desired) + (len(desired) > 0)):
        # The first sweep has no update to apply, and the last no sample to predict.
        before, now = max(t - 1, 0), min(t, len(desired) - 1)
        sums = simd.tile_of(zero, simd.span(0, 4))
        for j in range(0, paired, 2 * width):  # two sets of sums, so that none waits for the last add
            a, b = simd.load(samples, now + j, zero), simd.load(samples, now + j + width, zero)
            tap_a = simd.multiply_add(simd.load(samples, before + j, zero), step, simd.load(taps, j, zero))
            tap_b = simd.multiply_add(
                simd.load(samples, before + j + width, zero), step, simd.load(taps, j + width, zero)
            )
            simd.store(taps, j, tap_a)
            simd.store(taps, j + width, tap_b)
            sums = simd.multiply_add((tap_a, tap_b, a, b), (a, b, a, b), sums)
        dot, norm = sums[0] + sums[1], sums[2] + sums[3]
        for j in range(paired, n, width):
            a = simd.load(samples, now + j, zero, n - j)
            tap_a = simd.multiply_add(
                simd.load(samples, before + j, zero, n - j), step, simd.load(taps, j, zero)
            )
            simd.store(taps, j, tap_a)
            dot, norm = simd.multiply_add((tap_a, a), a, (dot, norm))
        if t < len(desired):
            h, energy = simd.unpack(simd.row_sums((dot, norm)))
            step = (lr / (eps + energy) if eps else lr) * (desired[t] - h)
            output[t], error[t] = h, desired[t] - h
            finite &= math.isfinite(output[t]) & math.isfinite(error[t])
    for k in range(n):
        weights[k] = taps[n - 1 - k]
    return finite
