"""A `theta` with many outputs, and the targets that go with it.

A 2-D `theta` is transposed on its way in, so that in either case it has a row for each feature.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from ..compiler import Array, jitable, twin
from ..compiler.inlining import constant, either
from ..errors import refuse
from ..losses.softmax import MAX_OUTPUTS
from .arrays import check_real_array, check_writable, floats, row, vector

ANY = 0  # as a number of outputs: as many as y has
NO_GPU_PATH = "many outputs, of softmax or a 2-D y, have no GPU path; copy the data to the host"
_TOO_MANY = f"theta must have from 1 to {MAX_OUTPUTS:,} outputs, with a row for each"


def by_outputs(one: Callable[..., Any], many: Callable[..., Any]) -> Any:
    """A function that is one of these two, by its argument `theta`."""
    return either("theta", lambda theta: theta.ndim == 2, many, one)


@jitable
def _transposed(values: Any) -> Array:
    if not 1 <= len(values) <= MAX_OUTPUTS:
        refuse(_TOO_MANY, "shape {}", values.shape)
    return floats("theta", values).T


@jitable
def _vector(values: Any) -> Array:
    return vector("theta", values)


@jitable
def _unconverted(values: Any) -> Array:
    return row("theta", values)


def checked_theta(values: Any) -> Array:
    array = floats("theta", values)
    if array.ndim not in (1, 2):
        raise ValueError(f"theta must be 1-D, or 2-D with a row for each output; got shape {array.shape}")
    return array if array.ndim == 1 else _transposed(array)


@twin(checked_theta)
def _checked_theta(values: Any) -> Any:
    check_real_array("theta", values, 1, 2)
    return _vector if values.ndim == 1 else _transposed


def theta_for_row(values: Any) -> Array:
    """Compiled code converts one output's numbers as it reads them."""
    return checked_theta(values)


@twin(theta_for_row)
def _theta_for_row(values: Any) -> Any:
    return _transposed if _checked_theta(values) is _transposed else _unconverted


def updatable_theta(values: Any) -> Array:
    check_writable("theta", values)
    return checked_theta(values)


@twin(updatable_theta)
def _updatable_theta(values: Any) -> Any:
    check_writable("theta", values)
    return _checked_theta(values)


def outputs_of(theta: Array) -> int | None:
    return theta.shape[1] if theta.ndim == 2 else None


@twin(outputs_of)
def _outputs_of(theta: Any) -> Any:
    return (lambda theta: theta.shape[1]) if theta.ndim == 2 else constant(None)


def _matrix_or_new(shape: tuple[int, int], dtype: Any, out: Any) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    check_writable("out", out)
    return out


@twin(_matrix_or_new)
def _matrix_or_new_type(shape: Any, dtype: Any, out: Any) -> Any:
    if out == types.none:
        return lambda shape, dtype, out: np.empty(shape, dtype)
    check_writable("out", out)
    check_real_array("out", out, 2)
    return lambda shape, dtype, out: out


@jitable
def checked_matrix_out(out: Any, shape: tuple[int, int], dtype: Any) -> Array:
    array = _matrix_or_new(shape, dtype, out)
    if array.shape != shape:
        refuse("out must have the shape of the result", "{} in place of {}", array.shape, shape)
    return array
