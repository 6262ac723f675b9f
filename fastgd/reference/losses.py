"""Each loss's value and its derivative in h, as a textbook has them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]


def _squared(h: _Array, y: _Array) -> tuple[_Array, _Array]:
    return (h - y) ** 2 / 2, h - y


def _logistic(h: _Array, y: _Array) -> tuple[_Array, _Array]:
    return np.logaddexp(0, h) - y * h, np.exp(-np.logaddexp(0, -h)) - y


def _huber(h: _Array, y: _Array, delta: float) -> tuple[_Array, _Array]:
    r = h - y
    return np.where(abs(r) <= delta, r**2 / 2, delta * (abs(r) - delta / 2)), np.clip(r, -delta, delta)


def _poisson(h: _Array, y: _Array) -> tuple[_Array, _Array]:
    return y * (np.log(np.where(y > 0, y, 1)) - h) - y + np.exp(h), np.exp(h) - y


def _gamma(h: _Array, y: _Array) -> tuple[_Array, _Array]:
    return h - np.log(y) + y * np.exp(-h) - 1, 1 - y * np.exp(-h)


def _tweedie(h: _Array, y: _Array, p: float) -> tuple[_Array, _Array]:
    if p in (1, 2):
        return (_poisson if p == 1 else _gamma)(h, y)
    mu = np.exp(h)
    value = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p)
    return value, mu ** (1 - p) * (mu - y)


def _quantile(h: _Array, y: _Array, q: float) -> tuple[_Array, _Array]:
    return np.maximum(q * (y - h), (1 - q) * (h - y)), (1 - q) * (h > y) - q * (h < y)


def _hinge(h: _Array, y: _Array) -> tuple[_Array, _Array]:
    sign = 2 * y - 1
    return np.maximum(0, 1 - sign * h), -sign * (sign * h < 1)


def _softmax(h: _Array, y: _Array) -> tuple[_Array, _Array]:
    log_p, is_label = h - np.logaddexp.reduce(h, axis=1, keepdims=True), y[:, None] == np.arange(h.shape[1])
    return np.where(is_label, -log_p, 0), np.exp(log_p) - is_label


_BUILT_IN: dict[str, Any] = {
    "squared": _squared,
    "logistic": _logistic,
    "poisson": _poisson,
    "gamma": _gamma,
    "hinge": _hinge,
    "softmax": _softmax,
    "Huber": _huber,
    "Tweedie": _tweedie,
    "Quantile": _quantile,
}


def value_and_slope(loss: Any, h: _Array, y: _Array) -> tuple[_Array, _Array]:
    """A custom loss has only its own method, which runs here in the interpreter."""
    if isinstance(loss, str):
        return _BUILT_IN[loss](h, y)
    if type(loss).__module__ == "fastgd":
        return _BUILT_IN[type(loss).__name__](h, y, *loss)
    pairs = [loss.value_and_slope(*pair) for pair in zip(h.flat, y.flat, strict=True)]
    values, slopes = np.array(pairs, np.float64).T.reshape(2, *h.shape)
    return values, slopes
