"""What a skilled Numba user would write for each kernel: `fastmath`, no checks, no allocation in a loop.

`RACES` sets each beside the same work done by fastgd inside `@njit`.
"""

import math
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

import fastgd

from . import common

skilled = numba.njit(fastmath=True, error_model="numpy")
Race = tuple[Callable[[], np.ndarray], Callable[[], np.ndarray], int]  # fastgd, the loop, and their calls
LR, FORGET, FTRL_LR, FTRL_L1 = 1e-3, 0.9995, 0.1, 0.05


@numba.njit(fastmath=True, inline="always")
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a.dtype.type(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@numba.njit(fastmath=True, inline="always")
def _add(out: np.ndarray, factor: float, x: np.ndarray) -> None:
    for j in range(len(x)):
        out[j] += factor * x[j]


@skilled
def gradient(X: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
    coef, slopes, level = theta[1:].copy(), np.zeros(X.shape[1], X.dtype), 0.0
    for i in range(len(y)):
        residual = theta[0] + _dot(coef, X[i]) - y[i]
        level += residual
        _add(slopes, residual, X[i])
    return np.append(level, slopes) / len(y)


@skilled
def epoch(
    X: np.ndarray, y: np.ndarray, theta: np.ndarray, lr: float, order: np.ndarray, logistic: bool
) -> np.ndarray:
    intercept, coef = theta[0], theta[1:]
    for i in order:
        h = intercept + _dot(coef, X[i])
        move = lr * (y[i] - (1 / (1 + math.exp(-h)) if logistic else h))
        intercept += move
        _add(coef, move, X[i])
    theta[0] = intercept
    return theta


@numba.njit
def _our_steps(X: np.ndarray, y: np.ndarray, theta: np.ndarray, logistic: bool) -> np.ndarray:
    if logistic:
        for i in range(len(y)):
            fastgd.sgd_step(X[i], y[i], theta, LR, loss="logistic")
    else:
        for i in range(len(y)):
            fastgd.sgd_step(X[i], y[i], theta, LR)
    return theta


def steps(n: int, loss: str = "squared", whole_epoch: bool = False) -> Race:
    X, y, theta = common.dense(n, 1 << 17)
    y, order = (1.0 * (y > 0) if (logistic := loss == "logistic") else y), np.arange(len(y))

    def ours() -> np.ndarray:
        if not whole_epoch:
            return _our_steps(X, y, theta.copy(), logistic)
        fastgd.sgd_epoch(X, y, model := theta.copy(), LR, loss=loss, sampling="cyclic")
        return model

    return ours, lambda: epoch(X, y, theta.copy(), LR, order, logistic), len(y)


@skilled
def _ftrl(events: np.ndarray, y: np.ndarray, theta: np.ndarray, state: np.ndarray) -> np.ndarray:
    for i in range(len(y)):
        h = 0.0
        for j in events[i]:
            h += theta[j]
        g = 1 / (1 + math.exp(-h)) - y[i]
        for j in events[i]:
            before, after = math.sqrt(state[j, 1]), math.sqrt(state[j, 1] + g * g)
            state[j, 0] = z = state[j, 0] + g - theta[j] * (after - before) / FTRL_LR
            state[j, 1] += g * g
            theta[j] = (min(max(z, -FTRL_L1), FTRL_L1) - z) * FTRL_LR / (1 + after)
    return theta


@numba.njit
def _our_ftrl(events: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
    rule, ones = fastgd.FTRL(FTRL_L1, 0.0, 1.0), np.ones(events.shape[1])
    state = fastgd.optimizer_state(rule, theta)
    for i in range(len(y)):
        event = fastgd.SparseRow(ones, events[i], len(theta))
        fastgd.sgd_step(event, y[i], theta, FTRL_LR, loss="logistic", optimizer=rule, state=state)
    return theta


def ftrl_events(entries: int, field: int = 4096, m: int = 50_000) -> Race:
    rng, n = np.random.default_rng(0), entries * field
    events, y = rng.zipf(1.2, (m, entries)) % field + field * np.arange(entries), 1.0 * (rng.random(m) < 0.3)
    return (
        lambda: _our_ftrl(events, y, np.zeros(n)),
        lambda: _ftrl(events, y, np.zeros(n), np.zeros((n, 2))),
        m,
    )


@skilled
def _nlms(padded: np.ndarray, desired: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The taps are held oldest first, and the window's energy is a running sum."""
    n, energy = len(taps), 0.01
    for t in range(len(desired)):
        window = padded[t + 1 : t + 1 + n]
        energy += np.float64(window[-1]) ** 2 - np.float64(padded[t]) ** 2
        _add(taps, taps.dtype.type(0.2 * (desired[t] - _dot(taps, window)) / energy), window)
    return taps[::-1]


def nlms(n: int, dtype: str, m: int = 30_000) -> Race:
    signal, noise = np.random.default_rng(0).standard_normal((2, m), dtype)
    desired, padded = signal + noise, np.pad(signal, (n, 0))

    def ours() -> np.ndarray:
        fastgd.lms_filter(signal, desired, taps := np.zeros(n, dtype), 0.2, normalized=True, eps=0.01)
        return taps

    return ours, lambda: _nlms(padded, desired, np.zeros(n, dtype)), m


@skilled
def _rls(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The textbook's recursion, which loses its digits where the data is badly scaled or falls silent."""
    n = X.shape[1]
    P, theta, gain = np.eye(n), np.zeros(n), np.empty(n)
    for t in range(len(y)):
        for i in range(n):
            gain[i] = _dot(P[i], X[t])
        share = 1 / (FORGET + _dot(gain, X[t]))
        _add(theta, share * (y[t] - _dot(theta, X[t])), gain)
        for i in range(n):
            for j in range(n):
                P[i, j] = (P[i, j] - share * gain[i] * gain[j]) * (1 / FORGET)
    return theta


@numba.njit
def _our_rls(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    theta = np.zeros(X.shape[1])
    state = fastgd.rls_state(theta, prior=1.0)
    for t in range(len(y)):
        fastgd.rls_step(X[t], y[t], theta, state, forget=FORGET)
    return theta


def rls(n: int, as_filter: bool = False, m: int = 10_000) -> Race:
    signal, y = np.random.default_rng(0).normal(size=(2, m))
    X = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (n - 1, 0)), n)[:, ::-1].copy()

    def by_filter() -> np.ndarray:
        fastgd.rls_filter(signal, y, taps := np.zeros(n), fastgd.rls_state(taps, prior=1.0), forget=FORGET)
        return taps

    return by_filter if as_filter else lambda: _our_rls(X, y), lambda: _rls(X, y), m


@skilled
def newton(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A logistic fit. It stops on a small step, and neither scales, damps nor proves."""
    A, theta = np.hstack((np.ones((len(y), 1)), X)), np.zeros(X.shape[1] + 1)
    hessian, slope = np.empty((len(theta), len(theta))), np.empty(len(theta))
    for _ in range(30):
        hessian[:], slope[:] = 0.0, 0.0
        for i in range(len(y)):
            p = 1 / (1 + math.exp(-_dot(theta, A[i])))
            _add(slope, p - y[i], A[i])
            for j in range(len(theta)):
                _add(hessian[j], p * (1 - p) * A[i, j], A[i])
        step = np.linalg.solve(hessian, slope)
        theta -= step
        if _dot(step, slope) < 1e-10 * len(y):
            break
    return theta


@numba.njit
def _our_fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    theta = np.zeros(X.shape[1] + 1)
    fastgd.minimize(X, y, theta, loss="logistic")
    return theta


def small_fit(n: int) -> Race:
    X, h, _ = common.dense(n, 40 * n * (n + 1))
    y = 1.0 * (h / h.std() > np.random.default_rng(0).logistic(size=len(h)))
    return lambda: _our_fit(X, y), lambda: newton(X, y), 1


# For each kernel, its race at a size, and the sizes.
RACES: dict[str, tuple[Callable[[int], Race], tuple[int, ...]]] = {
    "`sgd_step`": (steps, (3, 32, 300)),
    "`sgd_step`, logistic": (partial(steps, loss="logistic"), (3, 32, 300)),
    "`sgd_epoch`, in cache": (partial(steps, whole_epoch=True), (3, 32, 300)),
    "`sgd_epoch`, logistic": (partial(steps, loss="logistic", whole_epoch=True), (3, 32, 300)),
    "`sgd_step`, FTRL on a sparse row": (ftrl_events, (5, 20, 80)),
    "`lms_filter`, normalised": (partial(nlms, dtype="float64"), (16, 128, 1024)),
    "`lms_filter`, float32": (partial(nlms, dtype="float32"), (16, 128, 1024)),
    "`rls_step`": (rls, (4, 16, 64)),
    "`rls_filter`": (partial(rls, as_filter=True), (4, 16, 64)),
    "`minimize`, logistic on 40n rows": (small_fit, (2, 5, 30)),
}


def race(name: str, size: int) -> tuple[float, float]:
    """The seconds of one call, and the loop's time over that."""
    ours, loop, calls = RACES[name][0](size)
    common.agree(ours(), loop(), 1e-3)
    mine, theirs = common.fastest(ours, loop, rounds=15 if calls > 1 else 300)
    return mine / calls, theirs / mine


class LoopRatios:
    params = tuple(RACES)
    param_names = ("kernel",)
    timeout = 180
    unit = "ratio"

    def track_time_over_skilled_loop(self, kernel: str) -> float:
        return 1 / race(kernel, RACES[kernel][1][1])[1]
