"""Recursive least squares by a QR factorisation of the old factor over the new row.

It is exact forgetting, with none of the kernels' guards for directions that are no longer excited.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]


def _table(state: _Array, length: int) -> _Array:
    return state[8:].reshape(length + 5, -1)[:, : length + 1]


def share_prior(state: _Array, window: _Array) -> None:
    """By default, a filter's taps all get their prior from the first window that is not silent."""
    inverse_pivots = _table(state, len(window))[-5, :-1]
    if window.any():
        inverse_pivots[inverse_pivots == 0] = 1e6 / np.square(window).max()


def _add_row(state: _Array, x: _Array, y: float, length: int, forget: float, weight: float) -> _Array:
    """Returns the new `theta`. A state holds the factor R = √D·U of [1, X, y], as U and 1 / D."""
    table, x0 = _table(state, length), length - len(x)
    unset = (table[-5, :length] == 0) & (np.arange(length) >= x0)
    U, pivots = table[:length] + np.eye(length, length + 1), 1 / np.where(table[-5] > 0, table[-5], 1)[:-1]
    if x0:  # the intercept's pivot is the total weight, and its row is kept in two parts
        U[0], pivots[0] = U[0] + table[-3], state[3]
    if weight:
        # By default, a column gets its prior when it first moves. Till then any will do.
        left = weight * forget * state[3] / (weight + forget * state[3]) if x0 else weight
        moves = np.r_[0.0, x - U[0, 1:-1]] if x0 else x
        moved = unset & (left * np.abs(moves) > 1e-15 * np.abs(np.r_[[1.0] * x0, x]) * left)
        pivots[moved], unset = 1e-6 * left * moves[moved] ** 2 / forget, unset & ~moved
        rows = np.vstack([np.sqrt(forget * pivots)[:, None] * U, np.sqrt(weight) * np.r_[[1.0] * x0, x, y]])
        R = np.linalg.qr(rows).R[:length]
        U, pivots = R / R.diagonal()[:, None], R.diagonal() ** 2
    else:
        pivots = forget * pivots
    state[1:4] = state[1] + 1, x0, pivots[0] * x0
    table[:length], table[-5, x0:length], table[-3] = np.triu(U, 1), 1 / pivots[x0:], 0
    table[-5, :length][unset] = 0
    return np.linalg.solve(U[:, :-1], U[:, -1])


def rls_step(
    x: Any, y: float, theta: _Array, state: _Array, *, forget: float = 1.0, weight: float = 1.0
) -> float:
    x = np.asarray(x, dtype=np.float64)
    h = float(np.r_[1.0, x][-len(theta) :] @ theta)
    theta[:] = _add_row(state, x, y, len(theta), forget, weight)
    return h


def _inverse(state: _Array, x0: int | None) -> _Array:
    """A⁻¹ from the factor. `x0` is None to take from the state whether there is an intercept."""
    length = next(n for n in range(1, 4097) if 8 + (n + 5) * (n // 8 + 1) * 8 == len(state))
    table, x0 = _table(state, length), int(state[2] == 1) if x0 is None else x0
    U, inverse_pivots = table[:length, :length] + np.eye(length), table[-5, :length].copy()
    if not inverse_pivots[x0:].all() or (x0 and not state[3]):
        return np.full((length, length), np.inf)
    if x0:
        U[0], inverse_pivots[0] = U[0] + table[-3, :length], 1 / state[3]
    return np.linalg.inv(U) * inverse_pivots @ np.linalg.inv(U).T


def rls_covariance(state: Any) -> _Array:
    return _inverse(state, None)


def rls_variance(x: Any, state: Any) -> float:
    x0 = len(rls_covariance(state)) - len(x)
    a, inverse = np.r_[[1.0] * x0, x], _inverse(state, x0)
    return float(a @ inverse @ a) if np.isfinite(inverse).all() else np.inf
