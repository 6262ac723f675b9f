"""Feature scaling."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..arguments.arrays import named_floats, vector
from ..arguments.labels import as_one_row
from ..arguments.numbers import choose
from ..arguments.sources import as_source
from ..arguments.sparse import is_sparse
from ..compiler import Array
from ..data.source import Names, column_label
from ..data.summary import Summary
from ..losses import LEAST_SQUARES
from .stored import Stored

# method: whether it centres, and its scale
METHODS: dict[str, tuple[bool, Callable[[Summary], Array]]] = {
    "range": (False, lambda s: s.high - s.low),
    "mean_max": (True, lambda s: np.maximum(s.high, -s.low)),
    "mean_range": (True, lambda s: s.high - s.low),
    "standard": (True, lambda s: np.sqrt(s.variance)),
}
LIMIT = 1e140  # squares of values must fit in float64, with room for sums and ratios


def check_range(summary: Summary, names: Names) -> None:
    size = np.maximum(summary.high, -summary.low)
    with np.errstate(over="ignore"):
        spread = np.where(summary.varies, summary.high - summary.low, size)
    beyond = (size > LIMIT) | ((spread < 1 / LIMIT) & (spread > 0))
    if beyond.any():
        j = int(beyond.argmax())
        y = "y" if summary.n_targets == 1 else f"y column {j - summary.n_features}"
        raise ValueError(
            f"{y if j >= summary.n_features else column_label(names, j)} runs from {summary.low[j]:g} to "
            f"{summary.high[j]:g}. Values must be under {LIMIT:g} in size, and spread over more than "
            f"{1 / LIMIT:g}; change its units"
        )
    if not (np.isfinite(summary.scatter).all() and 1 / LIMIT < summary.weight < LIMIT):
        raise ValueError(
            f"sample_weight sums to {summary.weight:g}, too far from 1 for these values; rescale it"
        )


def shift_and_scale(summary: Summary, method: str | None) -> tuple[Array, Array]:
    if method is None:
        return np.zeros(summary.n_features), np.ones(summary.n_features)
    centred, spread = METHODS[method]
    scale = spread(summary)
    varies = summary.varies & (scale > 0)
    return np.where(varies & centred, summary.mean, 0.0)[:-1], np.where(varies, scale, 1.0)[:-1]


class Scaler(Stored):
    """The map (X − shift) / scale, from `fit_scaler`.

    Attributes
    ----------
    shift, scale : arrays of shape (n,)
    method : str

    Examples
    --------
    >>> scaler = fastgd.fit_scaler([[10.0], [30.0]])
    >>> scaler.transform([[40.0]]), scaler.unscale_theta([5.0, 10.0])
    (array([[2.]]), array([-15.,   1.]))
    """

    __module__ = "fastgd"
    _STORED: ClassVar = {"shift": "shift", "scale": "scale", "method": "method", "_names": "_names"}

    def __init__(self, shift: Array, scale: Array, method: str, names: Names = None) -> None:
        self.shift, self.scale, self.method, self._names = shift, scale, method, names

    def __repr__(self) -> str:
        return f"Scaler(method={self.method!r}, {len(self.scale)} features)"

    def _map(self, name: str, X: Any, first: Any, a: Array, second: Any, b: Array) -> Array:
        if is_sparse(X):
            raise TypeError(
                f"{name} is sparse, and scaling would make it dense; fit scales sparse data as it reads it"
            )
        if (row := as_one_row(name, X, self._names, len(self.scale))) is not None:
            return self._map(name, row, first, a, second, b)[0]
        array = named_floats(name, X, self._names).array
        if not (array.shape[1:] == self.scale.shape or (array.ndim == 1 and len(self.scale) == 1)):
            raise ValueError(f"{name} must have shape (m, {len(self.scale)}); got {array.shape}")
        with np.errstate(all="ignore"):
            result = first(array, a)
            return second(result, b, out=result)

    def transform(self, X: Any) -> Array:
        """(X − shift) / scale, in float64. Columns are matched by name, and a 1-D X is one row."""
        return self._map("X", X, np.subtract, self.shift, np.divide, self.scale)

    def inverse_transform(self, Z: Any) -> Array:
        """Z·scale + shift."""
        return self._map("Z", Z, np.multiply, self.scale, np.add, self.shift)

    def _theta(self, theta: Any) -> Array:
        values = vector("theta", theta).astype(np.float64)
        if len(values) != len(self.scale) + 1:
            raise ValueError(
                f"theta must have an intercept and {len(self.scale)} coefficients; got {len(values)} values"
            )
        return values

    def unscale_theta(self, theta: Any) -> Array:
        """The model on X that equals `theta` on the scaled features."""
        values = self._theta(theta)
        values[1:] /= self.scale
        values[0] -= self.shift @ values[1:]
        return values

    def scale_theta(self, theta: Any) -> Array:
        """The model on the scaled features that equals `theta` on X."""
        values = self._theta(theta)
        values[0] += self.shift @ values[1:]
        values[1:] *= self.scale
        return values


def fit_scaler(X: Any, method: str = "standard") -> Scaler:
    """Learns each column's shift and scale. A constant column is left as it is.

    Parameters
    ----------
    X : array, table, sparse matrix or Dask array of shape (m, n)
    method : {"standard", "range", "mean_max", "mean_range"}

    Returns
    -------
    Scaler

    Examples
    --------
    >>> scaler = fastgd.fit_scaler([[10.0], [30.0]])
    >>> scaler.shift, scaler.scale
    (array([20.]), array([10.]))
    """
    choose("method", method, METHODS)
    source = as_source(X, None, LEAST_SQUARES, False).for_fitting(LEAST_SQUARES)
    summary = source.summarise(max_narrow=0)
    check_range(summary, source.names)
    return Scaler(*shift_and_scale(summary, method), method, source.names)
