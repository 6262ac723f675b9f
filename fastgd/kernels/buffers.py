"""Scratch memory that whole vectors can be loaded from and stored to."""

from typing import Any

import numpy as np

from ..compiler import Buffer, Input, inline, jitable
from ..compiler.simd import LINE
from ..compiler.views import as_matrix

PADDING = 16  # the most lanes in a vector


@inline
def padded(size: int) -> int:
    return (size + PADDING - 1) // PADDING * PADDING


@jitable
def scratch(height: int, width: int, dtype: Any) -> Buffer:
    """Rows of zeros, padded to whole vectors, aligned so that none straddles two cache lines."""
    size = height * padded(width)
    memory = np.empty(size + PADDING, dtype)
    for k in range(len(memory)):
        memory[k] = 0
    skip: Any = -np.int64(memory.ctypes.data) % LINE // memory.itemsize
    return as_matrix(memory, skip, height, padded(width))


@jitable
def padded_coef(theta: Input, n: int, dtype: Any) -> Buffer:
    """A padded copy of the last n values of `theta`."""
    coef = scratch(1, n, dtype)[0]
    for j in range(n):
        coef[j] = theta[len(theta) - n + j]
    return coef


def pad(values: Buffer) -> Buffer:
    """A float64 copy with room for whole vectors."""
    result = np.zeros(padded(len(values)))
    result[: len(values)] = values
    return result
