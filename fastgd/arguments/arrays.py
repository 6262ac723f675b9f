"""Arrays of numbers, in any form that NumPy or a dataframe library holds them."""

import itertools
import numbers
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..compiler import Array, inline, jitable, twin
from ..compiler.inlining import constant, converted
from ..data.source import Names
from ..data.summary import rounding_of
from ..errors import refuse
from .numbers import REAL_TYPES, describe, is_real, wrong_type

FLOAT64, FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
FLOATS = frozenset({FLOAT64, FLOAT32})


def on_device(values: Any) -> bool:
    try:
        return hasattr(values, "__cuda_array_interface__")
    except RuntimeError as error:  # PyTorch
        raise TypeError(
            f"a tensor that requires a gradient cannot be used; pass tensor.detach() ({error})"
        ) from None


def check_unmasked(name: str, values: Any) -> None:
    """NumPy drops the masks of what a list holds."""
    if not isinstance(values, list | tuple):
        if np.ma.is_masked(values):
            raise TypeError(f"{name} has masked entries; fill them in or drop their rows")
    elif any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, values))):
        rows = set(map(type, values)) <= {list, tuple}
        for part in [list(itertools.chain.from_iterable(values))] if rows else values:
            check_unmasked(name, part)


def plain_array(name: str, values: Any) -> Array:
    check_unmasked(name, values)
    if on_device(values):
        raise TypeError(f"{name} is on a CUDA device, but is needed on the host here; copy it there yourself")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


class Columns(NamedTuple):
    array: Any  # or a CSR matrix, with `keep_sparse`
    names: Names
    rounding: Any  # `rounding_of` the dtype that the caller had, or of each column's


def named_floats(
    name: str, values: Any, expected: Names = None, strict: bool = False, keep_sparse: bool = False
) -> Columns:
    """Native float64 or float32 as it is, and other real numbers as float64. See also `tables.read`."""
    names: Names = None
    rounding: Any = None
    if not (
        isinstance(values, np.ndarray | numbers.Number) or type(values) in (list, tuple) or on_device(values)
    ):
        from . import tables

        values, names, rounding = tables.read(name, values, expected, strict, keep_sparse)
        if names is not None and not isinstance(values, np.ndarray):
            return Columns(values, names, rounding)
    array = values if type(values) is np.ndarray else plain_array(name, values)
    rounding = rounding_of(array.dtype) if rounding is None else rounding
    if array.dtype in FLOATS:
        return Columns(array, names, rounding)
    if array.dtype == object:
        for entry in array.flat:
            if not is_real(entry):
                raise TypeError(f"{name} must hold real numbers; got {describe(entry)}")
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers; got {describe(array)}")
    return Columns(array.astype(np.float64), names, rounding)


def check_real_array(name: Any, kind: Any, *ndims: int) -> None:
    """For twins."""
    if not (isinstance(kind, types.Array) and isinstance(kind.dtype, REAL_TYPES) and kind.ndim in ndims):
        raise wrong_type(
            name, f"a {' or '.join(f'{ndim}-D' for ndim in ndims)} NumPy array of real numbers", kind
        )


def floats(name: str, values: Any) -> Array:
    return (
        values if type(values) is np.ndarray and values.dtype in FLOATS else named_floats(name, values).array
    )


@twin(floats)
def _floats(name: Any, values: Any) -> Any:
    if isinstance(values.dtype, types.Float):
        return converted(values, values)
    return lambda name, values: values.astype(np.float64)


def vector(name: str, values: Any) -> Array:
    array = floats(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D; got shape {array.shape}")
    return array


@twin(vector)
def _vector(name: Any, values: Any) -> Any:
    check_real_array(name, values, 1)
    return _floats(name, values)


def row(name: str, values: Any) -> Array:
    """`vector`, but compiled code converts the numbers as it reads them, and allocates nothing."""
    return vector(name, values)


@twin(row)
def _row(name: Any, values: Any) -> Any:
    check_real_array(name, values, 1)
    return converted(values, values)


def column(name: str, values: Any) -> Array:
    array = floats(name, values)
    if array.ndim == 1:
        return array
    if array.shape[1:] != (1,):
        raise ValueError(f"{name} must have shape (m,) or (m, 1); got {array.shape}")
    return array[:, 0]


@twin(column)
def _column(name: Any, values: Any) -> Any:
    def first_column(name: Any, values: Any) -> Any:
        if values.shape[1] != 1:
            raise ValueError("y and sample_weight must have shape (m,) or (m, 1)")
        return floats(name, values[:, 0])

    check_real_array(name, values, 1, 2)
    return _floats(name, values) if values.ndim == 1 else first_column


def in_precision(dtype: Any, values: Array) -> Array:
    """`values` as float64, unless both they and `dtype` are float32. That keeps the signatures few."""
    return values if values.dtype == dtype else values.astype(np.float64, copy=False)


@twin(in_precision)
def _in_precision(dtype: Any, values: Any) -> Any:
    if values.dtype in (types.float64, dtype.dtype):
        return converted(values, values)
    return lambda dtype, values: values.astype(np.float64)


def result_dtype(dtype: Any, values: Array) -> Any:
    """float32 if both are, and else float64."""
    return FLOAT32 if values.dtype == FLOAT32 and dtype == FLOAT32 else FLOAT64


@twin(result_dtype)
def _result_dtype(dtype: Any, values: Any) -> Any:
    return constant(FLOAT32 if dtype.dtype == values.dtype == types.float32 else FLOAT64)


def check_writable(name: Any, values: Any) -> None:
    """Of an array, or in a twin of its type."""
    if isinstance(values, types.Type):
        if not (isinstance(values, types.Array) and isinstance(values.dtype, types.Float) and values.mutable):
            raise wrong_type(name, "a writable float64 or float32 array, as it is updated in place", values)
    elif not (isinstance(values, np.ndarray) and values.dtype in FLOATS and values.flags.writeable):
        raise TypeError(
            f"{name} is updated in place, so it must be a writable float64 or float32 array; got "
            f"{describe(values)}"
        )


def updatable(name: str, values: Any) -> Array:
    check_writable(name, values)
    return vector(name, values)


@twin(updatable)
def _updatable(name: Any, values: Any) -> Any:
    check_writable(name, values)
    return _vector(name, values)


def updatable_or_new(name: str, length: int, dtype: Any, values: Any) -> Array:
    """A new array holds anything."""
    return np.empty(length, dtype) if values is None else updatable(name, values)


@twin(updatable_or_new)
def _updatable_or_new(name: Any, length: Any, dtype: Any, values: Any) -> Any:
    if values == types.none:
        return lambda name, length, dtype, values: np.empty(length, dtype)
    return _updatable(name, values)


@jitable
def checked_out(out: Any, length: int, dtype: Any) -> Array:
    array = updatable_or_new("out", length, dtype, out)
    if len(array) != length:
        refuse("out must have the length of the result", "{} in place of {}", len(array), length)
    return array


def may_overlap(a: Any, b: Array) -> bool:
    return isinstance(a, np.ndarray) and np.may_share_memory(a, b)


@inline
def _extent(array: Array) -> tuple[Any, Any]:
    """The addresses of the first byte, and of the one after the last."""
    low = high = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + array.itemsize


@twin(may_overlap)
def _may_overlap(a: Any, b: Any) -> Any:
    def extents_overlap(a: Array, b: Array) -> bool:
        (a_low, a_high), (b_low, b_high) = _extent(a), _extent(b)
        return a_low < b_high and b_low < a_high

    return extents_overlap


@inline
def check_shape(m: int, n: int) -> None:
    if m == 0 or n == 0:
        refuse("X is empty; it needs at least one row and one column", "shape ({}, {})", m, n)


@inline
def check_theta(theta: Array, n: int) -> None:
    if not n <= len(theta) <= n + 1:
        rule = "theta must have one value for each feature, after an optional intercept"
        refuse(rule, "{} values for {} features", len(theta), n)
