"""The adaptive filter."""

from typing import Any

import numpy as np

from ..arguments.arrays import refuse, result_dtype, updatable, updatable_or_new, vector
from ..arguments.checks import checked_eps, checked_rate
from ..data.summary import Array
from ..kernels.commit import assign, storable
from ..kernels.lms import run_filter
from .embedded import embeddable
from .passes import failed


@embeddable()
def lms_filter(
    signal: Any, desired: Any, taps: Array, lr: float, *,
    normalized: bool = False, eps: float | None = None, history: Array | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The LMS rule over a sliding window of `signal`. Returns the output and the error.

    `taps` and `history`, the `len(taps) − 1` samples before `signal`, are updated in place.
    """
    heard, wanted, weights = vector("signal", signal), vector("desired", desired), updatable("taps", taps)
    rate, floor, m, n = checked_rate(lr), checked_eps(normalized, eps), len(heard), len(weights)
    if n == 0:
        refuse("taps is empty; it needs at least one value", "shape {}", weights.shape)
    if len(wanted) != m:
        refuse("desired must have the length of signal", "{} samples for {}", len(wanted), m)
    past = updatable_or_new("history", history, n - 1, np.float64)
    if len(past) != n - 1:
        refuse("history must have len(taps) − 1 samples", "{} samples for {} taps", len(past), n)

    samples = np.empty(n - 1 + m)
    assign(samples[: n - 1], past)
    assign(samples[n - 1 :], heard)
    dtype = result_dtype(heard, weights)
    output, error, updated = np.empty(m, dtype), np.empty(m, dtype), np.empty(n)
    assign(updated, weights)
    finite = run_filter(samples, wanted, updated, rate, floor, output, error)
    if finite and storable(weights, updated) and storable(past, samples[m:]):
        assign(weights, updated)
        assign(past, samples[m:])
    else:
        nan: float = failed(rate, None, "signal", heard, "desired", wanted, "taps", weights, "history", past)
        output.fill(nan)
        error.fill(nan)
    return output, error
