"""Recursive least squares."""

import math
from typing import Any

import numpy as np

from ..arguments.arrays import check_theta, may_overlap, result_dtype, updatable, vector
from ..arguments.labels import check_pair
from ..arguments.numbers import checked_forget, number
from ..arguments.sparse import dense_row
from ..compiler import Array, jitable, public_kernel, twin
from ..compiler.inlining import constant
from ..data.source import check_finite
from ..errors import refuse
from ..kernels.buffers import scratch
from ..kernels.commit import assign, fill, storable
from ..kernels.dense.row import predict_one
from ..kernels.triangular import rls
from .lms import gave_nan, signal_and_history

MAX_LENGTH = 4096  # 134 MB of state


def rls_state(theta: Any, *, prior: float | None = None) -> Array:
    """A new state for `rls_step` or `rls_filter`, which remembers `theta` as the start.

    Parameters
    ----------
    theta : array of at most 4,096 values
    prior : float, optional
        Above 0. It adds prior·‖coef − coef₀‖² to the sum of squares, and is forgotten as a row is.
        By default each column gets 1e-6 of the square of its own first move, and a filter's taps all get
        that of the first sound, so that results do not depend on units.

    Returns
    -------
    float64 array
        It is yours to copy or store. A saved state resumes to the bit, in later releases too.

    Examples
    --------
    >>> theta = np.zeros(1)
    >>> fastgd.rls_step([1.0], 4.0, theta, fastgd.rls_state(theta, prior=1.0)), theta
    (0.0, array([2.]))
    """
    start, strength = vector("theta", theta), 1.0 if prior is None else number("prior", prior)
    if not 1 <= len(start) <= MAX_LENGTH:
        refuse(f"theta must have from 1 to {MAX_LENGTH:,} values; for more, use sgd_step", "{}", len(start))
    if not 1e-100 <= strength <= 1e100:
        refuse("prior must be above 0, from 1e-100 to 1e100", "{}", strength)
    check_finite("theta", start, place="position")
    size = rls.state_size(length := len(start))
    memory = np.zeros(size + 8)
    state = memory[-memory.ctypes.data % 64 // 8 :][:size]  # so that no vector straddles two cache lines
    state[rls.TAG], state[rls.X0] = rls.RLS_TAG, -1
    matrix = state[rls.HEADER :].reshape(length + rls.EXTRA, -1)
    matrix[:length, length] = start
    if prior is not None:
        matrix[rls.INVERSE_PIVOTS, :length], matrix[rls.SQUARES, :length] = 1 / strength, strength
    return state


@jitable
def _checked_state(state: Any, theta: Array, n: int) -> Array:
    array = updatable("state", state)
    if (
        array.itemsize != 8
        or len(array) < rls.HEADER
        or array.strides[0] != 8
        or array[rls.TAG] != rls.RLS_TAG
    ):
        refuse("state must come from rls_state, and stay a contiguous float64 array", "{}", "another")
    if len(array) != rls.state_size(len(theta)):
        refuse("state must be made for a theta of this length", "another's, for {} values", len(theta))
    if array[rls.X0] != -1 and array[rls.X0] != len(theta) - n:
        refuse("state must always be used with an intercept, or always without", "{} features", n)
    if may_overlap(array, theta):
        refuse("state and theta must lie apart in memory", "{}", "views of one array")
    return array


def _failed(*named: Any) -> float:
    for name, values in zip(named[::2], named[1::2], strict=True):
        check_finite(name, np.ravel(values), place="position")
    raise ValueError(
        "the update overflowed, and was not applied: the values are too large; change their units"
    )


@twin(_failed)
def _gives_nan(**named: Any) -> Any:
    return constant(math.nan)


@public_kernel(failed=math.isnan)
def rls_step(
    x: Any, y: float, theta: Array, state: Array, *, forget: float = 1.0, weight: float = 1.0
) -> float:
    """Adds a row, and sets `theta` to the least-squares fit of all rows so far. On an error nothing changes.

    Parameters
    ----------
    x : array of shape (n,)
    y : float
    theta : writable float array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept.
    state : array
        From `rls_state`. It holds the model, so writing to `theta` between steps does not move the fit.
    forget : float
        Above 0 and at most 1. It multiplies the weights of all earlier rows.
    weight : float

    Returns
    -------
    float
        h before the step.

    Examples
    --------
    >>> theta = np.zeros(2)
    >>> state = fastgd.rls_state(theta)
    >>> [round(fastgd.rls_step([x], 1 + 2 * x, theta, state), 3) for x in (0.0, 1.0, 5.0)]
    [0.0, 1.0, 11.0]
    """
    values, features, target = updatable("theta", theta), dense_row(x), number("y", y)
    decay, share = checked_forget(forget), number("weight", weight)
    if -math.inf < share < 0:
        refuse("weight must be at least 0", "{}", share)
    check_theta(values, len(features))
    memory, h = _checked_state(state, values, len(features)), predict_one(features, values)
    if math.isfinite(h) and rls.step(features, target, values, memory, decay, share):
        return h
    return _failed("x", features, "y", target, "weight", share, "theta", values, "state", memory)


@public_kernel(failed=gave_nan)
def rls_filter(
    signal: Any, desired: Any, taps: Array, state: Array, *, forget: float = 1.0, history: Array | None = None
) -> tuple[Array, Array]:
    """`rls_step` over a sliding window of `signal`, in O(n²) a sample.

    Parameters
    ----------
    signal, desired, taps, history
        As in `lms_filter`.
    state, forget
        As in `rls_step`.

    Returns
    -------
    output, error : arrays of shape (m,)
        The filter's output before each update, and `desired − output`.

    Examples
    --------
    >>> taps = np.zeros(2)
    >>> _ = fastgd.rls_filter([1.0, 2.0, 0.0], [3.0, 5.0, -2.0], taps, fastgd.rls_state(taps))
    >>> taps.round(4)
    array([ 3., -1.])
    """
    check_pair("signal", signal, "desired", desired)
    heard, wanted, weights = vector("signal", signal), vector("desired", desired), updatable("taps", taps)
    (samples, past), m, n = signal_and_history(heard, wanted, weights, history), len(heard), len(weights)
    decay, memory = checked_forget(forget), _checked_state(state, weights, n)
    work, backwards = scratch(1, len(memory), np.float64)[0][: len(memory)], np.empty(len(samples))
    assign(work, memory)
    assign(backwards, samples[::-1])
    dtype = result_dtype(heard.dtype, weights)
    output, error, updated = np.empty(m, dtype), np.empty(m, dtype), np.empty(n)
    finite = rls.run_filter(backwards, wanted, updated, work, decay, output, error)
    if finite and storable(work, work) and storable(weights, updated) and storable(past, samples[m:]):
        assign(memory, work)
        assign(weights, updated)
        assign(past, samples[m:])
    else:
        nan = _failed("signal", heard, "desired", wanted, "history", past, "state", memory)
        fill(output, nan)
        fill(error, nan)
    return output, error
