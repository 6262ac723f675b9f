"""Device functions that the kernels share."""

import functools
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda

device = cuda.jit(device=True, inline="always")


@functools.cache
def on_device(function: Any) -> Any:
    """A loss's method as a device function, along with the helpers that it calls."""
    helpers = {
        name: value
        for name in function.__code__.co_names
        if isinstance(value := function.__globals__.get(name), FunctionType)
    }
    namespace = function.__globals__ | {name: on_device(helper) for name, helper in helpers.items()}
    return device(FunctionType(function.__code__, namespace))


@device
def at(matrix: Any, i: int, j: int) -> Any:
    return matrix[0][np.uint64(matrix[1] + i * matrix[2] + j * matrix[3])]
