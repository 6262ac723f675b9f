"""The signals of an adaptive filter."""

from typing import Any

import numpy as np
from numba import types

from ..compiler import Array, jitable, twin
from ..errors import refuse
from ..kernels.commit import copy_like
from ..kernels.lms import Stream
from ..kernels.steps import no_values
from .arrays import may_overlap, result_dtype, row, updatable
from .labels import check_pair
from .numbers import describe, wrong_type

_PAIR = "a pair of arrays, (output, error)"


@jitable
def _given_pair(out: Any) -> tuple[Array, Array]:
    return updatable("out", out[0]), updatable("out", out[1])


def _pair(out: Any) -> tuple[Array, Array]:
    if not (isinstance(out, tuple | list) and len(out) == 2):
        raise TypeError(f"out must be {_PAIR}; got {describe(out)}")
    return _given_pair(out)


@twin(_pair)
def _pair_type(out: Any) -> Any:
    if not (isinstance(out, types.BaseTuple) and len(out) == 2):
        raise wrong_type("out", _PAIR, out)
    return _given_pair


@jitable
def _outputs(out: Any, m: int, dtype: Any) -> tuple[Array, Array]:
    if out is None:
        return np.empty(m, dtype), np.empty(m, dtype)
    return _pair(out)


@jitable
def _history(history: Any, n: int) -> Array:
    if history is None:
        return no_values()
    past = updatable("history", history)
    if len(past) != n - 1:
        refuse("history must have len(taps) - 1 samples", "{} samples for {} taps", len(past), n)
    return past


@jitable
def _overlaps(values: Array, a: Array, b: Array, c: Array) -> bool:
    return may_overlap(values, a) or may_overlap(values, b) or may_overlap(values, c)


@jitable
def _share_values(a: Array, b: Array) -> bool:
    """Two columns of one matrix do not, though each lies between the ends of the other."""
    stride, apart = abs(a.strides[0]), np.int64(a.ctypes.data) - np.int64(b.ctypes.data)
    interleaved = (
        stride and stride == abs(b.strides[0]) and b.itemsize <= apart % stride <= stride - a.itemsize
    )
    return len(a) > 0 and may_overlap(a, b) and not interleaved


@jitable
def _apart(values: Array, stream: Stream, taps: Array, state: Array) -> Array:
    """`values`, or a copy if the filter writes to their memory."""
    if _overlaps(values, stream.past, stream.output, stream.error) or _overlaps(values, taps, state, state):
        return copy_like(values)
    return values


@jitable
def checked_stream(signal: Any, desired: Any, taps: Array, history: Any, out: Any, state: Array) -> Stream:
    check_pair("signal", signal, "desired", desired)
    heard, wanted, n = row("signal", signal), row("desired", desired), len(taps)
    if n == 0:
        refuse("taps is empty; it needs at least one value", "shape {}", taps.shape)
    if len(wanted) != len(heard):
        refuse("desired must have the length of signal", "{} samples for {}", len(wanted), len(heard))
    past, (output, error) = _history(history, n), _outputs(out, len(heard), result_dtype(heard.dtype, taps))
    if len(output) != len(heard) or len(error) != len(heard):
        refuse("out must have the length of signal", "{} and {} for {}", len(output), len(error), len(heard))
    if out is not None and (
        _overlaps(output, taps, past, state)
        or _overlaps(error, taps, past, state)
        or _share_values(output, error)
    ):
        refuse(
            "the arrays of out must lie apart from each other, and from the filter's own",
            "{}",
            "views of one",
        )
    given = Stream(past, heard, wanted, output, error)
    return Stream(past, _apart(heard, given, taps, state), _apart(wanted, given, taps, state), output, error)
