"""The LMS rule over a sliding window of a signal."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Buffer, Input, inline, kernel, simd
from .buffers import padded_coef


class FilterRule(NamedTuple):
    lr: float
    lrs: Input  # one for each sample in place of `lr`, or empty
    l2: float | None  # None compiles the loop without a leak, which needs every register
    eps: float  # above 0 for normalised steps


@inline
def _decay(lr: float, l2: float | None) -> float | None:
    return None if l2 is None else 1 - lr * l2


@inline
def _leaked(taps: Buffer, j: int, like: Any, decay: float | None) -> Any:
    return simd.load(taps, j, like) if decay is None else simd.load(taps, j, like) * decay


@inline
def _advance(
    samples: Buffer, windows: Any, taps: Buffer, j: int, move: Any, sums: Any, count: int | None
) -> Any:
    """`_sweep` for the vector of taps from j on."""
    like = sums[0]
    tap = simd.multiply_add(
        simd.load(samples, windows[0] + j, like, count), move[0], _leaked(taps, j, like, move[1])
    )
    simd.store(taps, j, tap)
    sample = simd.load(samples, windows[1] + j, like, count)
    return simd.multiply_add((tap, sample), sample, sums)


@inline
def _sweep(
    samples: Buffer, before: int, now: int, taps: Buffer, n: int, step: float, decay: float | None
) -> Any:
    """Updates the taps by the window at `before`. Returns their product with that at `now`, and its norm."""
    zero = simd.zeros(taps)
    width = simd.lanes(zero)
    paired = n // (2 * width) * 2 * width
    even = odd = zero, zero  # two sets of sums, so that none waits for the last add
    for j in range(0, paired, 2 * width):
        even = _advance(samples, (before, now), taps, j, (step, decay), even, None)
        odd = _advance(samples, (before, now), taps, j + width, (step, decay), odd, None)
    sums = even[0] + odd[0], even[1] + odd[1]
    for j in range(paired, n, width):
        sums = _advance(samples, (before, now), taps, j, (step, decay), sums, n - j)
    return simd.unpack(simd.row_sums(sums))


@kernel
def run_filter(
    samples: Buffer, desired: Input, weights: Buffer, rule: FilterRule, output: Buffer, error: Buffer
) -> bool:
    """`samples` leads with the history. Returns whether all stayed finite.

    One sweep applies the last sample's update and takes this sample's products. The norm is summed
    afresh each time: a running one would drift, and depend on how a stream is cut into blocks.
    """
    n = len(weights)
    taps = padded_coef(weights[::-1], n, np.float64)  # oldest first, like a window
    finite, step, decay = True, 0.0, _decay(0.0, rule.l2)
    for t in range(len(desired) + (len(desired) > 0)):
        # The first sweep has no update to apply, and the last no sample to predict.
        before, now = max(t - 1, 0), min(t, len(desired) - 1)
        h, energy = _sweep(samples, before, now, taps, n, step, decay)
        if t < len(desired):
            lr = rule.lrs[t] if len(rule.lrs) else rule.lr
            lr = lr / (rule.eps + energy) if rule.eps else lr
            step, decay = lr * (desired[t] - h), _decay(lr, rule.l2)
            output[t], error[t] = h, desired[t] - h
            finite &= math.isfinite(output[t]) & math.isfinite(error[t])
    for k in range(n):
        weights[k] = taps[n - 1 - k]
    return finite
