"""The LMS rule over a sliding window of a signal."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Buffer, Input, inline, kernel, simd
from .buffers import padded_coef


class FilterRule(NamedTuple):
    lr: float
    lrs: Input  # one for each sample in place of `lr`, or empty
    l2: float
    eps: float  # above 0 for normalised steps


@inline
def _leaked(taps: Buffer, j: int, like: Any, decay: float | None) -> Any:
    return simd.load(taps, j, like) if decay is None else simd.load(taps, j, like) * decay


@inline
def _sweep(
    samples: Buffer, before: int, now: int, taps: Buffer, n: int, step: float, decay: float | None
) -> Any:
    """Updates the taps by the window at `before`. Returns their product with that at `now`, and its norm."""
    zero = simd.zeros(taps)
    width = simd.lanes(zero)
    paired = n // (2 * width) * 2 * width
    sums = simd.tile_of(zero, simd.span(0, 4))
    for j in range(0, paired, 2 * width):  # two sets of sums, so that none waits for the last add
        a, b = simd.load(samples, now + j, zero), simd.load(samples, now + j + width, zero)
        tap_a = simd.multiply_add(simd.load(samples, before + j, zero), step, _leaked(taps, j, zero, decay))
        tap_b = simd.multiply_add(
            simd.load(samples, before + j + width, zero), step, _leaked(taps, j + width, zero, decay)
        )
        simd.store(taps, j, tap_a)
        simd.store(taps, j + width, tap_b)
        sums = simd.multiply_add((tap_a, tap_b, a, b), (a, b, a, b), sums)
    dot, norm = sums[0] + sums[1], sums[2] + sums[3]
    for j in range(paired, n, width):
        a = simd.load(samples, now + j, zero, n - j)
        tap_a = simd.multiply_add(
            simd.load(samples, before + j, zero, n - j), step, _leaked(taps, j, zero, decay)
        )
        simd.store(taps, j, tap_a)
        dot, norm = simd.multiply_add((tap_a, a), a, (dot, norm))
    return simd.unpack(simd.row_sums((dot, norm)))


@kernel
def run_filter(
    samples: Buffer, desired: Input, weights: Buffer, rule: FilterRule, output: Buffer, error: Buffer
) -> bool:
    """`samples` leads with the history. Returns whether all stayed finite.

    One sweep applies the last sample's update and takes this sample's products. The norm is summed
    afresh each time: a running one would drift, and depend on how a stream is cut into blocks.
    """
    n, taps = (
        len(weights),
        padded_coef(weights[::-1], len(weights), np.float64),
    )  # oldest first, like a window
    finite, step, decay = True, 0.0, 1.0
    for t in range(len(desired) + (len(desired) > 0)):
        # The first sweep has no update to apply, and the last no sample to predict.
        before, now = max(t - 1, 0), min(t, len(desired) - 1)
        if rule.l2:
            h, energy = _sweep(samples, before, now, taps, n, step, decay)
        else:
            h, energy = _sweep(samples, before, now, taps, n, step, None)
        if t < len(desired):
            lr = rule.lrs[t] if len(rule.lrs) else rule.lr
            lr = lr / (rule.eps + energy) if rule.eps else lr
            step, decay = lr * (desired[t] - h), 1 - lr * rule.l2
            output[t], error[t] = h, desired[t] - h
            finite &= math.isfinite(output[t]) & math.isfinite(error[t])
    for k in range(n):
        weights[k] = taps[n - 1 - k]
    return finite
