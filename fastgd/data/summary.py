"""Weighted statistics of the columns [X, y], which merge without loss of digits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Summary:
    """The mean is kept as `origin + offset`: one float cannot hold a timestamp's and its fraction.

    `scatter` is Σ w·(z − mean)(z − mean)ᵀ, or just its diagonal where the data is wide. `low` and
    `high` are over the rows that have weight.
    """

    n_rows: int
    weight: float
    origin: Array
    offset: Array
    scatter: Array
    low: Array
    high: Array

    @classmethod
    def about(
        cls, origin: Array, n_rows: int, weight: float, sums: Array, squares: Array, low: Array, high: Array
    ) -> "Summary":
        """From sums taken about `origin`."""
        offset = sums / weight if weight else sums
        return cls(n_rows, weight, origin, offset, squares - _square(sums, offset, squares.ndim), low, high)

    @property
    def n_features(self) -> int:
        return len(self.origin) - 1

    @property
    def wide(self) -> bool:
        return self.scatter.ndim == 1

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def varies(self) -> Array:
        return self.low < self.high

    @property
    def variance(self) -> Array:
        return np.maximum(self._diagonal, 0) * self.varies / self.weight

    @property
    def covariance(self) -> Array:
        return self.scatter * np.outer(self.varies / self.weight, self.varies)

    @property
    def _diagonal(self) -> Array:
        return self.scatter if self.wide else self.scatter.diagonal()

    def mean_about(self, centre: Array) -> Array:
        """The mean of the first columns less `centre`, with all its digits."""
        return (self.origin[: len(centre)] - centre) + self.offset[: len(centre)]

    def diagonal_only(self) -> "Summary":
        return replace(self, scatter=self._diagonal.copy())

    def reordered(self, columns: list[int]) -> "Summary":
        order = [*columns, self.n_features]
        vectors = {name: getattr(self, name)[order] for name in ("origin", "offset", "low", "high")}
        return replace(self, scatter=self.scatter[np.ix_(order, order)], **vectors)

    def __add__(self, other: "Summary") -> "Summary":
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        n_rows, weight = self.n_rows + other.n_rows, self.weight + other.weight
        if not light.weight:
            return replace(heavy, n_rows=n_rows)
        gap = light.mean_about(heavy.origin) - heavy.offset
        shift = gap * (light.weight / weight)
        scatter = (
            self._diagonal + other._diagonal if self.wide or other.wide else self.scatter + other.scatter
        )
        scatter += _square(gap * heavy.weight, shift, scatter.ndim)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Summary(n_rows, weight, heavy.origin, heavy.offset + shift, scatter, low, high)


def _square(a: Array, b: Array, ndim: int) -> Array:
    return a * b if ndim == 1 else a[:, None] * b
