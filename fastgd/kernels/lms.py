"""The LMS rule over a sliding window of a signal. Up to `ON_STACK` taps, nothing here allocates."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Buffer, Input, Output, inline, kernel, simd
from .buffers import PADDING, scratch
from .commit import storable

ON_STACK = 4096
STRETCH = 1024  # the fewest samples that are copied at a time
TAPS_ROOM, SAMPLES_ROOM = ON_STACK + PADDING, ON_STACK + STRETCH + PADDING


class Stream(NamedTuple):
    """One block of a filter's signals. None of these arrays overlaps one that is written."""

    past: Output  # the samples before the block, oldest first; empty for zeros that are not kept
    signal: Input
    desired: Input
    output: Output
    error: Output


class FilterRule(NamedTuple):
    lr: float
    lrs: Input  # one for each sample in place of `lr`, or empty
    l2: float | None  # None compiles the loop without a leak, which needs every register
    eps: float  # above 0 for normalised steps


@inline
def read_samples(stream: Stream, first: int, samples: Output) -> None:
    """From number `first` of the block on. Those before the block have negative numbers."""
    early = min(max(-first, 0), len(samples))
    for k in range(early):
        samples[k] = stream.past[first + k] if len(stream.past) else 0.0
    later, source = samples[early:], stream.signal[first + early :]
    for k in range(np.uint64(len(later))):
        later[k] = source[k]


@inline
def can_keep_history(stream: Stream) -> bool:
    latest = stream.signal[max(len(stream.signal) - len(stream.past), 0) :]
    return storable(stream.past, latest) and storable(stream.past, stream.past[len(latest) :])


@inline
def keep_history(stream: Stream, count: int) -> None:
    """After the first `count` samples of the block. In place, as each comes from a later place."""
    read_samples(stream, count - len(stream.past), stream.past)


@inline
def _decay(lr: float, l2: float | None) -> float | None:
    return None if l2 is None else 1 - lr * l2


@inline
def _leaked(taps: Buffer, j: int, like: Any, decay: float | None) -> Any:
    return simd.load(taps, j, like) if decay is None else simd.load(taps, j, like) * decay


@inline
def _advance(taps: Buffer, j: int, before: Any, now: Any, move: Any, sums: Any) -> Any:
    """`_sweep` for the vector of taps from j on, and those of the two windows."""
    tap = simd.multiply_add(before, move[0], _leaked(taps, j, now, move[1]))
    simd.store(taps, j, tap)
    return simd.multiply_add((tap, now), now, sums)


@inline
def _sweep(samples: Buffer, t: int, taps: Buffer, n: int, move: Any) -> tuple[Any, Any]:
    """Updates the taps by the window at t. Returns their product with the next window, and its norm.

    The first window is the second one shifted by a lane, which saves a load that straddles two cache lines.
    """
    zero = simd.zeros(taps)
    width, last = simd.lanes(zero), zero + samples[np.uint64(t)]
    paired = n & -2 * width
    even = odd = zero, zero  # two sets of sums, so that none waits for the last add
    for j in range(0, paired, 2 * width):
        one, two = simd.load(samples, t + 1 + j, zero), simd.load(samples, t + 1 + j + width, zero)
        even = _advance(taps, j, simd.shifted_in(last, one), one, move, even)
        odd, last = _advance(taps, j + width, simd.shifted_in(one, two), two, move, odd), two
    sums = (even[0] + odd[0], even[1] + odd[1]) if paired else even
    for j in range(paired, n, width):
        left, one = min(n - j, width), simd.load(samples, t + 1 + j, zero)
        before, last = simd.keep_first(simd.shifted_in(last, one), left), one
        sums = _advance(taps, j, before, simd.keep_first(one, left), move, sums)
    return simd.total(sums[0]), simd.total(sums[1])


@kernel
def run_filter(stream: Stream, weights: Output, rule: FilterRule, zero: Any) -> bool:
    """It computes in the dtype of `zero`. Returns whether all stayed finite; if not, only outputs change.

    One sweep applies the last sample's update and takes this sample's products. The norm is summed
    afresh each time: a running one would drift, and depend on how a stream is cut into blocks.
    """
    (_, signal, desired, output, error), n = stream, len(weights)
    taps = simd.on_stack(TAPS_ROOM, zero)
    samples, kind, fault = simd.on_stack(SAMPLES_ROOM, zero), taps.dtype.type, zero
    if n > ON_STACK:
        taps, samples = scratch(1, n, taps.dtype)[0], scratch(1, 2 * n, taps.dtype)[0]
    simd.store(taps, (n - 1) & -simd.lanes(simd.zeros(taps)), simd.zeros(taps))
    for k in range(n):
        taps[k] = weights[np.uint64(n - 1 - k)]  # oldest first, like a window
    stretch, eps = len(samples) - n - PADDING - 1, kind(rule.eps)
    for start in range(0, len(signal), stretch):
        count, samples[0] = min(stretch, len(signal) - start), 0.0
        read_samples(stream, start - (n - 1), samples[1 : n + count])
        step, decay = zero, _decay(0.0, rule.l2)
        for k in range(count + 1):  # the first sweep has no update, and the last no prediction
            (h, energy), t = _sweep(samples, k, taps, n, (step, decay)), np.uint64(start + k)
            if k < count:
                lr, missed = kind(rule.lrs[t] if len(rule.lrs) else rule.lr), kind(desired[t]) - h
                lr = lr / (eps + energy) if rule.eps else lr
                step, decay = lr * missed, _decay(lr, rule.l2)
                output[t], error[t] = h, missed
                fault += (
                    (output[t] - output[t]) + (error[t] - error[t]) + (energy - energy if rule.eps else zero)
                )
    if math.isnan(fault) or not (storable(weights, taps[:n]) and can_keep_history(stream)):
        return False
    for k in range(n if len(signal) else 0):
        weights[np.uint64(n - 1 - k)] = taps[k]
    keep_history(stream, len(signal))
    return True
