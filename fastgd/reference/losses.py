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


_BUILT_IN: dict[str, Any] = {"squared": _squared, "logistic": _logistic, "Huber": _huber}


def value_and_slope(loss: Any, h: _Array, y: _Array) -> tuple[_Array, _Array]:
    """A custom loss has only its own method, which runs here in the interpreter."""
    if isinstance(loss, str):
        return _BUILT_IN[loss](h, y)
    if type(loss).__module__ == "fastgd":
        return _BUILT_IN[type(loss).__name__](h, y, *loss)
    values, slopes = np.array([loss.value_and_slope(*pair) for pair in zip(h, y, strict=True)], np.float64).T
    return values, slopes
