"""Matrices in device memory, and scratch that is kept from call to call."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.cuda.core import config

from ...compiler import Array
from ...kernels.cuda import rows, tiling

BLOCKS = 1056  # eight for each of an H100's multiprocessors; fixed, so that sums do not depend on the device
MAX_KEPT = 1 << 23  # numbers in a buffer
_scratch = threading.local()  # so that threads never share one
_configuring = threading.Lock()


def scratch(name: str, size: int) -> Any:
    """Of float64. It is this thread's until it next asks for that name."""
    kept, key = vars(_scratch), f"{name} {id(cuda.current_context())}"
    if size > MAX_KEPT:
        return cuda.device_array(size)
    if key not in kept or len(kept[key]) < size:
        kept[key] = cuda.device_array(1 << (size - 1).bit_length())
    return kept[key][:size]


def sent(name: str, values: Array) -> Any:
    (buffer := scratch(name, len(values))).copy_to_device(values)
    return buffer


def on_grid(kernel: Any, blocks: int, threads: int) -> Any:
    """`kernel[blocks, threads]`, without numba-cuda's warning of a small grid, which suits small data."""
    with _configuring:
        wanted, config.CUDA_LOW_OCCUPANCY_WARNINGS = config.CUDA_LOW_OCCUPANCY_WARNINGS, 0
        try:
            return kernel[blocks, threads]
        finally:
            config.CUDA_LOW_OCCUPANCY_WARNINGS = wanted


def launch(kernel: Any, tasks: int) -> Any:
    return on_grid(kernel, min(BLOCKS, -(-tasks // tiling.THREADS)), tiling.THREADS)


class Matrix(NamedTuple):
    """Its first four fields are a matrix as the kernels take it."""

    values: Any
    start: int
    down: int
    across: int
    shape: tuple[int, int]

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def by_column(self) -> bool:
        return self.shape[1] == 1 or abs(self.down) < abs(self.across)

    def cut(self, start: int, stop: int) -> "Matrix":
        return self._replace(start=self.start + start * self.down, shape=(stop - start, self.shape[1]))

    def to_host(self) -> Array:
        m, n = self.shape
        launch(rows.gather, m * n)(self[:4], n, out := scratch("copy", m * n))
        return out.copy_to_host().reshape(m, n)


def as_column(values: Any) -> Matrix:
    """Of a contiguous device array."""
    return Matrix(values, 0, 1, 0, (len(values), 1))


def constant(value: float, m: int) -> Matrix:
    """A column of zeros or of ones."""
    return Matrix(sent(f"constant {value}", np.array([value])), 0, 0, 0, (m, 1))
