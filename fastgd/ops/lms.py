"""The adaptive filter."""

import math
from typing import Any

import numpy as np

from ..arguments.arrays import result_dtype, updatable, updatable_or_new, vector
from ..arguments.labels import check_pair
from ..arguments.numbers import checked_eps, non_negative
from ..arguments.optimizers import checked_lrs
from ..compiler import Array, jitable, public_kernel
from ..errors import refuse
from ..kernels.commit import assign, copy_of, fill, storable
from ..kernels.lms import FilterRule, run_filter
from .passes import failed


def gave_nan(result: tuple[Array, Array]) -> bool:
    return not len(result[0]) or math.isnan(result[0][0])  # with no samples, nothing shows a fault


@jitable
def signal_and_history(signal: Array, desired: Array, taps: Array, history: Any) -> tuple[Array, Array]:
    """All the samples, with the history first, and the array that is to get the next history."""
    m, n = len(signal), len(taps)
    if n == 0:
        refuse("taps is empty; it needs at least one value", "shape {}", taps.shape)
    if len(desired) != m:
        refuse("desired must have the length of signal", "{} samples for {}", len(desired), m)
    past = updatable_or_new("history", n - 1, np.float64, history)
    if history is None:
        fill(past, 0.0)
    if len(past) != n - 1:
        refuse("history must have len(taps) - 1 samples", "{} samples for {} taps", len(past), n)
    samples = np.empty(n - 1 + m)
    assign(samples[: n - 1], past)
    assign(samples[n - 1 :], signal)
    return samples, past


@public_kernel(failed=gave_nan)
def lms_filter(
    signal: Any,
    desired: Any,
    taps: Array,
    lr: float | Array,
    *,
    normalized: bool = False,
    eps: float | None = None,
    history: Array | None = None,
    l2: float = 0.0,
) -> tuple[Array, Array]:
    """The LMS rule over a sliding window of `signal`.

    Parameters
    ----------
    signal, desired : arrays of shape (m,)
    taps : writable float array of shape (n,)
        The filter, newest sample first. It is updated in place.
    lr : float, or array of shape (m,)
    normalized, eps, l2
        As in `sgd_step`. `l2` is the leak.
    history : writable float array of shape (n − 1,), optional
        The samples before `signal`, oldest first; zeros if None. Pass the same array for each block
        of a stream to get the result of one long call.

    Returns
    -------
    output, error : arrays of shape (m,)
        The filter's output before each update, and `desired − output`.

    Examples
    --------
    >>> taps = np.zeros(1)
    >>> fastgd.lms_filter([1.0, 1.0], [2.0, 2.0], taps, 0.5), taps
    ((array([0., 1.]), array([2., 1.])), array([1.5]))
    """
    check_pair("signal", signal, "desired", desired)
    heard, wanted, weights = vector("signal", signal), vector("desired", desired), updatable("taps", taps)
    m = len(heard)
    step, lrs = checked_lrs(lr, m)
    leak, floor = non_negative("l2", l2), checked_eps(normalized, eps)
    samples, past = signal_and_history(heard, wanted, weights, history)
    dtype = result_dtype(heard.dtype, weights)
    output, error, updated = np.empty(m, dtype), np.empty(m, dtype), copy_of(weights)
    if leak:
        finite = run_filter(samples, wanted, updated, FilterRule(step, lrs, leak, floor), output, error)
    else:
        finite = run_filter(samples, wanted, updated, FilterRule(step, lrs, None, floor), output, error)
    if finite and storable(weights, updated) and storable(past, samples[m:]):
        assign(weights, updated)
        assign(past, samples[m:])
    else:
        nan: float = failed(
            step, normalized, None, "signal", heard, "desired", wanted, "taps", weights, "history", past
        )
        fill(output, nan)
        fill(error, nan)
    return output, error
