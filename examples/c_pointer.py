"""An SGD step as a C function: double step(double *x, double y, double *theta, int64_t n, double lr)."""

import ctypes
import math

import numba
import numpy as np
from numba.types import CPointer, float64, int64

import fastgd


@numba.cfunc(float64(CPointer(float64), float64, CPointer(float64), int64, float64))
def step(x: int, y: float, theta: int, n: int, lr: float) -> float:
    if n < 1 or not 0 <= lr < math.inf:  # an exception could not cross into C
        return math.nan
    return fastgd.sgd_step(numba.carray(x, n), y, numba.carray(theta, n + 1), lr)


# `step.address` can go to any C library. Here ctypes plays that part.
double, pointer = ctypes.c_double, ctypes.c_void_p
call = ctypes.CFUNCTYPE(double, pointer, double, pointer, ctypes.c_int64, double)(step.address)

theta = np.zeros(3)
for x in np.random.default_rng(0).normal(size=(2000, 2)):
    call(x.ctypes.data, 1 + 2 * x[0] - 3 * x[1], theta.ctypes.data, 2, 0.05)
print("theta:", theta)
np.testing.assert_allclose(theta, [1, 2, -3])
