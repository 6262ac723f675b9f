"""Recursive least squares by a QR factorisation of the old factor over the new row.

It is exact forgetting, with none of the kernels' guards for directions that are no longer excited.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]


def _add_row(state: _Array, x: _Array, y: float, length: int, forget: float, weight: float) -> _Array:
    """Returns the new `theta`. A state holds the factor R = √D·U of [1, X, y], as U and 1 / D."""
    table, x0 = state[8:].reshape(length + 5, -1)[:, : length + 1], length - len(x)
    U, pivots = table[:length] + np.eye(length, length + 1), 1 / table[-5, :length]
    if x0:  # the intercept's pivot is the total weight, and its row is kept in two parts
        U[0], pivots[0] = U[0] + table[-3], state[3]
    if weight:
        rows = np.vstack([np.sqrt(forget * pivots)[:, None] * U, np.sqrt(weight) * np.r_[[1.0] * x0, x, y]])
        R = np.linalg.qr(rows).R[:length]
        U, pivots = R / R.diagonal()[:, None], R.diagonal() ** 2
    else:
        pivots = forget * pivots
    state[1:4] = state[1] + 1, x0, pivots[0] * x0
    table[:length], table[-5, x0:length], table[-3] = np.triu(U, 1), 1 / pivots[x0:], 0
    return np.linalg.solve(U[:, :-1], U[:, -1])


def rls_step(
    x: Any, y: float, theta: _Array, state: _Array, *, forget: float = 1.0, weight: float = 1.0
) -> float:
    x = np.asarray(x, dtype=np.float64)
    h = float(np.r_[1.0, x][-len(theta) :] @ theta)
    theta[:] = _add_row(state, x, y, len(theta), forget, weight)
    return h
