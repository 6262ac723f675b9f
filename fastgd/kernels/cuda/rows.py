"""Kernels that give a value for each row."""

import functools
from typing import Any

import numpy as np
from numba import cuda, float64

from .functions import at, on_device


@functools.cache
def predict_kernel(lanes: int) -> Any:
    """`lanes` threads of a warp share a row. For column-major X that is one."""
    shuffles = lanes.bit_length() - 1

    def predict(X: Any, m: int, n: int, model: Any, offset: Any, out: Any) -> None:
        """`model` is the intercept, the coefficients and the shift."""
        lane, height = cuda.threadIdx.x % lanes, cuda.blockDim.x // lanes
        for first in range(cuda.blockIdx.x * height, m, cuda.gridDim.x * height):
            row, h = first + cuda.threadIdx.x // lanes, 0.0
            for j in range(lane, n, lanes):
                h += (at(X, min(row, m - 1), j) - model[np.uint64(1 + n + j)]) * model[np.uint64(1 + j)]
            for s in range(shuffles):
                h += cuda.shfl_xor_sync(0xFFFFFFFF, h, 1 << s)
            if lane == 0 and row < m:
                out[row] = h + model[0] + at(offset, row, 0)

    return cuda.jit(predict)


@functools.cache
def derivative_kernel(loss_class: Any, second: bool) -> Any:
    method = on_device(loss_class.curvature if second else loss_class.value_and_slope)

    if not second:
        value_and_slope = method
        method = cuda.jit(lambda loss, h, y: value_and_slope(loss, h, y)[1], device=True, inline="always")

    def derivative(h: Any, y: Any, weights: Any, loss: Any, out: Any) -> None:
        """The weighted slope, or curvature. A row of weight 0 gets 0, unless its h is not finite."""
        for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
            prediction, weight = float64(at(h, i, 0)), float64(at(weights, i, 0))
            out[i] = (
                weight * method(loss, prediction, float64(at(y, i, 0))) if weight else 0.0
            ) + prediction * 0.0

    return cuda.jit(derivative)


@cuda.jit
def gather(X: Any, n: int, out: Any) -> None:
    """A row-major copy, of as many rows as fit."""
    for k in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[k] = at(X, k // n, k % n)
