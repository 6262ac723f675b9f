"""One update of `theta` from its gradient, as a textbook has each optimizer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]


def _momentum(
    rule: Any, theta: _Array, g: _Array, slots: _Array, lr: float, t: int, is_coef: _Array
) -> _Array:
    v = slots[0] = rule.beta * slots[0] + g
    return theta - lr * (g + rule.beta * v if rule.nesterov else v)


def _adagrad(
    rule: Any, theta: _Array, g: _Array, slots: _Array, lr: float, t: int, is_coef: _Array
) -> _Array:
    slots[0] += g**2
    return theta - lr * g / (np.sqrt(slots[0]) + rule.eps)


def _adam(rule: Any, theta: _Array, g: _Array, slots: _Array, lr: float, t: int, is_coef: _Array) -> _Array:
    u = slots[0] = rule.beta1 * slots[0] + (1 - rule.beta1) * g
    v = slots[1] = rule.beta2 * slots[1] + (1 - rule.beta2) * g**2
    return theta - lr * (u / (1 - rule.beta1**t)) / (np.sqrt(v / (1 - rule.beta2**t)) + rule.eps)


def _ftrl(rule: Any, theta: _Array, g: _Array, slots: _Array, lr: float, t: int, is_coef: _Array) -> _Array:
    z, s = slots
    z += g - theta * (np.sqrt(s + g**2) - np.sqrt(s)) / lr
    s += g**2
    pull = -np.sign(z) * np.maximum(np.abs(z) - rule.l1 * is_coef, 0)
    return np.divide(pull, (rule.beta + np.sqrt(s)) / lr + rule.l2 * is_coef, out=theta.copy(), where=g != 0)


def _custom(rule: Any, theta: _Array, g: _Array, slots: _Array, lr: float, t: int, is_coef: _Array) -> _Array:
    """It has only its own method, which runs here in the interpreter."""
    moved, kept = theta.copy(), slots[: rule.n_slots]
    for j in range(len(theta)):
        moved[j], kept[:, j] = rule.update(theta[j], g[j], tuple(kept[:, j]), lr, t)
    return moved


_BUILT_IN = {"Momentum": _momentum, "AdaGrad": _adagrad, "Adam": _adam, "FTRL": _ftrl}


def update(theta: _Array, g: _Array, lr: float, n: int, l1: float, optimizer: Any, state: Any) -> None:
    """Each output's last n values are coefficients. A state is a tag, a count of updates, and the slots."""
    if optimizer is None:
        theta -= lr * g
        if l1:
            theta[..., -n:] = np.sign(theta[..., -n:]) * np.maximum(np.abs(theta[..., -n:]) - lr * l1, 0)
        return
    state[1] += 1
    rule = _BUILT_IN[type(optimizer).__name__] if type(optimizer).__module__ == "fastgd" else _custom
    is_coef = np.resize(np.arange(theta.shape[-1]) >= theta.shape[-1] - n, theta.size)
    values, slots = theta.astype(np.float64).ravel(), state[2:].reshape(-1, theta.size)
    theta.flat[:] = rule(optimizer, values, g.ravel(), slots, lr, int(state[1]), is_coef)
