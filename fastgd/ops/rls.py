"""Recursive least squares."""

import math
from typing import Any

import numpy as np

from ..arguments.arrays import check_theta, may_overlap, updatable, vector
from ..arguments.numbers import checked_forget, number
from ..arguments.sparse import dense_row
from ..arguments.streams import checked_stream
from ..arguments.targets import LARGEST, refuse_outside
from ..compiler import Array, embeddable, jitable, public_kernel, twin
from ..compiler.inlining import constant
from ..compiler.views import as_matrix
from ..data.source import check_finite
from ..errors import refuse
from ..kernels.commit import assign, fill, storable
from ..kernels.dense.row import predict_one
from ..kernels.triangular import rls, uncertainty
from .lms import gave_nan

MAX_LENGTH = 4096  # 134 MB of state


@embeddable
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
        refuse("theta must have from 1 to 4,096 values; for more, use sgd_step", "{}", len(start))
    if not 1e-100 <= strength <= 1e100:
        refuse("prior must be above 0, from 1e-100 to 1e100", "{}", strength)
    if not storable(start, start):
        refuse_outside("theta must be finite", start, -LARGEST, LARGEST, "position")
    length = len(start)
    size = rls.state_size(length)
    memory = np.zeros(size + 8)
    state = memory[-np.int64(memory.ctypes.data) % 64 // 8 :][:size]  # on whole cache lines
    state[rls.TAG], state[rls.X0] = rls.RLS_TAG, -1
    matrix = as_matrix(state, rls.HEADER, length + rls.EXTRA, rls.width_of(length))
    assign(matrix[:length, length], start)
    if prior is not None:
        fill(matrix[rls.INVERSE_PIVOTS, :length], 1 / strength)
        fill(matrix[rls.SQUARES, :length], strength)
    return state


@jitable
def _check_kind(state: Array) -> None:
    if (
        state.itemsize != 8
        or len(state) < rls.HEADER
        or state.strides[0] != 8
        or state[rls.TAG] != rls.RLS_TAG
    ):
        refuse("state must come from rls_state, and stay a contiguous float64 array", "{}", "another")


@jitable
def _length_of(state: Array) -> int:
    """Of the `theta` that the state was made for."""
    _check_kind(state)
    length = max(int(math.sqrt(len(state))) - 8, 1)
    while rls.state_size(length) < len(state):
        length += 1
    if rls.state_size(length) != len(state):
        refuse("state must come from rls_state, and stay whole", "{} numbers", len(state))
    return length


@jitable
def _check_intercept(state: Array, length: int, n: int) -> None:
    if state[rls.X0] != -1 and state[rls.X0] != length - n:
        refuse("state must always be used with an intercept, or always without", "{} features", n)


@jitable
def _checked_state(state: Any, theta: Array, n: int) -> Array:
    array = updatable("state", state)
    _check_kind(array)
    if len(array) != rls.state_size(len(theta)):
        refuse("state must be made for a theta of this length", "another's, for {} values", len(theta))
    _check_intercept(array, len(theta), n)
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
    if math.isfinite(h) and not math.isnan(rls.step(features, target, values, memory, decay, share)):
        return h
    return _failed("x", features, "y", target, "weight", share, "theta", values, "state", memory)


@public_kernel(failed=gave_nan)
def rls_filter(
    signal: Any,
    desired: Any,
    taps: Array,
    state: Array,
    *,
    forget: float = 1.0,
    history: Array | None = None,
    out: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """`rls_step` over a sliding window of `signal`, in O(n²) a sample.

    Parameters
    ----------
    signal, desired, taps, history, out
        As in `lms_filter`. With `out` and more than 82 taps, the state cannot be copied: a sample then
        takes about twice as long, and after an overflow all is as it was before that sample.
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
    weights, decay = updatable("taps", taps), checked_forget(forget)
    memory = _checked_state(state, weights, len(weights))
    past, heard, wanted, output, error = stream = checked_stream(
        signal, desired, weights, history, out, memory
    )
    if out is not None and len(memory) > rls.ON_STACK:
        finite = rls.filter_by_sample(stream, weights, memory, decay)
    else:
        finite = rls.run_filter(stream, weights, memory, decay)
    if not finite:
        fill(output, math.nan)
        fill(error, math.nan)
        _failed("signal", heard, "desired", wanted, "history", past, "state", memory)
    return output, error


@public_kernel()
def rls_variance(x: Any, state: Any) -> float:
    """aᵀA⁻¹a, where a is x with its 1 for an intercept, and A holds the weighted rows so far and the prior.

    Times the noise's variance, it is the variance of the prediction for x. It changes nothing.

    Parameters
    ----------
    x : array of shape (n,)
    state : array
        From `rls_state`, best with a `prior`: with the default one it is inf until every column has moved.
        An intercept is free, so with one it is inf before the first row. A bandit uses a column of ones.

    Returns
    -------
    float

    Examples
    --------
    >>> fastgd.rls_variance([3.0, 4.0], fastgd.rls_state(np.zeros(2), prior=5.0))
    5.0
    """
    features, memory = dense_row(x), vector("state", state)
    length = _length_of(memory)
    if not 0 <= length - len(features) <= 1:
        refuse(
            "x must have a value for each coefficient of the state",
            "{} for a theta of {}",
            len(features),
            length,
        )
    _check_intercept(memory, length, len(features))
    return uncertainty.variance(features, memory, length)


@public_kernel()
def rls_covariance(state: Any) -> Array:
    """A⁻¹, as in `rls_variance`, in the order of `theta`. Times the noise's variance, it is that of `theta`.

    Parameters
    ----------
    state : array

    Returns
    -------
    float64 array of shape (len(theta), len(theta))

    Examples
    --------
    >>> fastgd.rls_covariance(fastgd.rls_state(np.zeros(1), prior=4.0))
    array([[0.25]])
    """
    memory = vector("state", state)
    length = _length_of(memory)
    result = np.zeros((length, length))
    uncertainty.fill_covariance(memory, result)
    return result
