"""The adaptive filter."""

import math
from typing import Any

from ..arguments.arrays import result_dtype, updatable
from ..arguments.numbers import checked_eps, non_negative
from ..arguments.optimizers import checked_lrs
from ..arguments.streams import checked_stream
from ..compiler import Array, public_kernel
from ..kernels.commit import fill
from ..kernels.lms import FilterRule, run_filter
from ..kernels.steps import no_values
from .passes import failed


def gave_nan(result: tuple[Array, Array]) -> bool:
    return not len(result[0]) or math.isnan(result[0][0])  # with no samples, nothing shows a fault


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
    out: tuple[Array, Array] | None = None,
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
    out : pair of writable float arrays of shape (m,), optional
        Gets the results, and is returned. With it, up to 4,096 taps, compiled code allocates nothing.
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
    weights = updatable("taps", taps)
    stream = checked_stream(signal, desired, weights, history, out, no_values())
    past, heard, wanted, output, error = stream
    step, lrs = checked_lrs(lr, len(heard))
    leak = non_negative("l2", l2)
    floor = checked_eps(normalized, eps)
    zero = result_dtype(heard.dtype, weights).type(0)
    if leak:
        finite = run_filter(stream, weights, FilterRule(step, lrs, leak, floor), zero)
    else:
        finite = run_filter(stream, weights, FilterRule(step, lrs, None, floor), zero)
    if not finite:
        fill(output, math.nan)
        fill(error, math.nan)
        failed(step, normalized, None, "signal", heard, "desired", wanted, "taps", weights, "history", past)
    return output, error
