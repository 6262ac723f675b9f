"""An SGD step as a C function pointer, which tells an error from a result and never takes the GIL.

int32_t step(double *h, double *x, double y, double *theta, int64_t n, double lr)

For a program that has no Python at all, see `export_ftrl.py`.
"""

import ctypes

import numba
import numpy as np

import fastgd


@numba.njit
def learn(x: np.ndarray, y: float, theta: np.ndarray, lr: float) -> float:
    """Inside `try`, Numba passes keywords by position, so the kernel is called from a function of its own."""
    return fastgd.sgd_step(x, y, theta, lr)


@numba.cfunc("int32(CPointer(float64), CPointer(float64), float64, CPointer(float64), int64, float64)")
def step(h: np.ndarray, x: int, y: float, theta: int, n: int, lr: float) -> int:
    try:
        h[0] = learn(numba.carray(x, n), y, numba.carray(theta, n + 1), lr)
    except Exception:  # uncaught, it would take the GIL to be printed, and the call would return 0
        return 1
    return 0


# `step.address` can go to any C library. Here ctypes plays that part.
double, pointer = ctypes.c_double, ctypes.c_void_p
prototype = ctypes.CFUNCTYPE(ctypes.c_int32, pointer, pointer, double, pointer, ctypes.c_int64, double)
call = prototype(step.address)

theta, h = np.zeros(3), np.zeros(1)
for x in np.random.default_rng(0).normal(size=(2000, 2)):
    assert call(h.ctypes.data, x.ctypes.data, 1 + 2 * x[0] - 3 * x[1], theta.ctypes.data, 2, 0.05) == 0
print("a negative lr returns", status := call(h.ctypes.data, x.ctypes.data, 0.0, theta.ctypes.data, 2, -1.0))
print("theta:", theta)
assert status == 1
np.testing.assert_allclose(theta, [1, 2, -3])
