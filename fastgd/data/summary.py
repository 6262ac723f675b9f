"""Weighted statistics of the columns [X, y], which merge without loss of digits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..compiler import Array

FLOAT64_ROUNDING = 1e-15
STRIP = 1 << 14  # numbers
EXACT_UP_TO = 2.4999  # a value times its `rounding_of`, up to which its dtype holds every whole number


def rounding_of(dtype: Any) -> float:
    """The share of a value's size that may be the rounding of a few operations in its dtype."""
    coarse = dtype.kind == "f" and dtype.itemsize < 8
    return 1.25 * float(np.finfo(dtype).eps) if coarse else FLOAT64_ROUNDING


@dataclass(frozen=True)
class Summary:
    """The mean is kept as `origin + mean_remainder`: one float cannot hold a timestamp's and its fraction.

    `scatter` is Σ w·(z − mean)(z − mean)ᵀ, or just its diagonal where the data is wide. `low` and
    `high` are over the rows that have weight. `rounding` is `rounding_of` each feature. Products between
    two targets are not to be relied on.
    """

    n_rows: int
    weight: float
    origin: Array
    mean_remainder: Array
    scatter: Array
    low: Array
    high: Array
    rounding: Array
    n_counted: int  # the rows that have weight

    @classmethod
    def about(
        cls,
        origin: Array,
        n_rows: int,
        weight: float,
        sums: tuple[Array, Array],
        extremes: Array,
        rounding: Array,
    ) -> "Summary":
        """From the sums and the sums of squares or products about `origin`, and the lows and highs.

        It takes over the products' array.
        """
        first, second = sums
        mean_remainder = first / weight if weight else first
        scatter = _add_square(second, first, -mean_remainder)
        return cls(
            n_rows,
            weight,
            origin,
            mean_remainder,
            scatter,
            extremes[0],
            extremes[1],
            rounding,
            n_rows,
        )

    @property
    def n_features(self) -> int:
        return len(self.rounding)

    @property
    def n_targets(self) -> int:
        return len(self.origin) - self.n_features

    @property
    def wide(self) -> bool:
        return self.scatter.ndim == 1

    @property
    def mean(self) -> Array:
        return self.origin + self.mean_remainder

    @property
    def anchor(self) -> Array:
        """The value of each column's range that is nearest to 0. Subtracting it costs no entry a digit."""
        return np.clip(0.0, self.low, self.high)

    @cached_property
    def varies(self) -> Array:
        """By more than rounding, for a feature."""
        noise = np.append(2 * self.rounding, np.zeros(self.n_targets)) * np.maximum(self.high, -self.low)
        return self.high - self.low > noise

    @cached_property
    def variance(self) -> Array:
        return np.maximum(self._diagonal, 0) * self.varies / self.weight

    @property
    def dummies(self) -> Array:
        """Which features hold only 0 and 1. No other values in that range give the same variance."""
        mean, variance, low, high = (
            v[: self.n_features] for v in (self.mean, self.variance, self.low, self.high)
        )
        return (low == 0) & (high == 1) & np.isclose(variance, mean * (1 - mean), atol=0)

    @cached_property
    def covariance(self) -> Array:
        return self._covariance(len(self.origin))

    def _covariance(self, size: int) -> Array:
        result, constant = self.scatter[:size, :size] * np.divide(1, self.weight), ~self.varies[:size]
        result[constant], result[:, constant] = 0.0, 0.0
        return result

    def second_moments(self, mean: Array | None) -> Array:
        """A new matrix, for the features: about their mean, or about a point from which that is `mean`."""
        result = self._covariance(self.n_features)
        return result if mean is None else _add_square(result, mean, mean)

    @property
    def _diagonal(self) -> Array:
        return self.scatter if self.wide else self.scatter.diagonal()

    def mean_about(self, centre: Array) -> Array:
        """The mean of the first columns less `centre`, with all its digits."""
        return (self.origin[: len(centre)] - centre) + self.mean_remainder[: len(centre)]

    def diagonal_only(self) -> "Summary":
        return replace(self, scatter=self._diagonal.copy())

    def only(self, features: Any, targets: Any) -> "Summary":
        """Of these columns, in this order."""
        order = np.append(features, np.add(self.n_features, targets))
        vectors = {name: getattr(self, name)[order] for name in ("origin", "mean_remainder", "low", "high")}
        scatter = self.scatter[order] if self.wide else self.scatter[order].take(order, axis=1)
        return replace(self, scatter=scatter, rounding=self.rounding[features], **vectors)

    def widened(self, used: Array, n: int) -> "Summary":
        """The diagonal, for n features of which it has the `used` ones. The others are 0."""
        places, fields = np.append(used, n + np.arange(self.n_targets)), {}
        for name in ("origin", "mean_remainder", "low", "high", "scatter"):
            fields[name] = np.zeros(n + self.n_targets)
            fields[name][places] = self._diagonal if name == "scatter" else getattr(self, name)
        rounding = np.full(n, self.rounding.min(initial=1.0))
        rounding[used] = self.rounding
        return replace(self, rounding=rounding, **cast(Any, fields))

    def target(self, c: int) -> "Summary":
        return self if self.n_targets == 1 else self.only(np.arange(self.n_features), [c])

    def with_indicator(self, share: float) -> "Summary":
        """For a y that is 1 in this share of the weight, and else 0. Its products with X are not kept."""
        scatter = self.scatter.copy()
        scatter[(-1,) * scatter.ndim] = self.weight * share * (1 - share)
        last = {"origin": share, "mean_remainder": 0.0, "low": share == 1, "high": share > 0}
        vectors: Any = {name: np.append(getattr(self, name)[:-1], value) for name, value in last.items()}
        return replace(self, scatter=scatter, **vectors)

    def beside(self, others: "Iterable[Summary]") -> "Summary":
        """The diagonal, with the targets of other summaries of the same rows after its own."""
        whole, names = self.diagonal_only(), ("origin", "mean_remainder", "low", "high", "scatter")
        parts = [[getattr(whole, name) for name in names]]
        for other in map(Summary.diagonal_only, others):
            parts.append([getattr(other, name)[self.n_features :].copy() for name in names])
        columns: Any = dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        return replace(self, **columns)

    def __add__(self, other: "Summary") -> "Summary":
        if self.n_targets != other.n_targets:
            raise ValueError(f"y has {other.n_targets} columns, but the earlier rows had {self.n_targets}")
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        n_rows, weight = self.n_rows + other.n_rows, self.weight + other.weight
        if not light.weight:
            return replace(heavy, n_rows=n_rows)
        gap = light.mean_about(heavy.origin) - heavy.mean_remainder
        shift = gap * (light.weight / weight)
        scatter = (
            self._diagonal + other._diagonal if self.wide or other.wide else self.scatter + other.scatter
        )
        _add_square(scatter, gap * heavy.weight, shift)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Summary(
            n_rows,
            weight,
            heavy.origin,
            heavy.mean_remainder + shift,
            scatter,
            low,
            high,
            np.maximum(self.rounding, other.rounding),
            self.n_counted + other.n_counted,
        )


def _add_square(total: Array, a: Array, b: Array) -> Array:
    """Adds a·bᵀ, or its diagonal to a vector. It goes by strips, so that no second matrix is allocated."""
    if total.ndim == 1:
        total += a * b
        return total
    for top in range(0, len(a), height := 1 + STRIP // len(b)):
        total[top : top + height] += a[top : top + height, None] * b
    return total
