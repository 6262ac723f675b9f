"""The problem that every solver minimises.

Solvers work on x = (b, coef), where h = b + (X − shift) @ coef and the shift is the mean. The
coefficients are in the caller's units, but no digits go to a column's offset. Without an
intercept, b and the shift stay 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.source import Source
from ..data.summary import Array, Summary
from ..kernels.buffers import padded
from ..kernels.sums import COST, GRADIENT, WEIGHT
from ..losses import HUBER, LOGISTIC, SQUARED, Loss, max_curvature

EPS = float(np.finfo(np.float64).eps)


class Point(NamedTuple):
    x: Array
    data_cost: float
    slope: Array  # the gradient of data_cost
    cost: float  # J


class Iterate(NamedTuple):
    """What a solver yields, first for its start and then for each iteration."""

    theta: Array  # for the raw X, with an intercept
    cost: float
    status: str | None = None  # set on the last


def pad(values: Array) -> Array:
    result = np.zeros(padded(len(values)))
    result[: len(values)] = values
    return result


def dot(a: Array, b: Array) -> float:
    # BLAS would thread a long one, then spin on the cores that the next pass needs.
    return float(a.dot(b) if len(a) < 4096 else np.einsum("i,i", a, b))


@dataclass(frozen=True)
class Problem:
    source: Source | None  # None where only the summary is left of the rows
    summary: Summary
    loss: Loss
    l1: float
    l2: float
    positive: bool
    intercept: bool

    @property
    def n(self) -> int:
        return self.summary.n_features

    @property
    def rows(self) -> Source:
        assert self.source is not None
        return self.source

    @property
    def smooth(self) -> bool:
        return not (self.l1 or self.positive)

    @property
    def quadratic(self) -> bool:
        """Whether the summary holds all that the cost depends on."""
        return self.loss[0] == SQUARED and not self.summary.wide

    @cached_property
    def shift(self) -> Array:
        return self.summary.mean[:-1] if self.intercept else np.zeros(self.n)

    @cached_property
    def padded_shift(self) -> Array:
        return pad(self.shift)

    @cached_property
    def free(self) -> Array:
        """Which of x may move. With an intercept, a constant column adds nothing."""
        usable = self.summary.varies[:-1]
        return np.append(self.intercept, usable if self.intercept else usable | (self.summary.high[:-1] != 0))

    @cached_property
    def mean_squares(self) -> Array:
        """Of the columns of [1, X − shift]."""
        return np.append(1.0, self.summary.variance[:-1] + self.summary.mean_about(self.shift) ** 2)

    @cached_property
    def raw_sizes(self) -> Array:
        """The root mean squares of the columns of [1, X], to which their rounding is relative."""
        return np.append(1.0, np.hypot(np.sqrt(self.summary.variance[:-1]), self.summary.mean[:-1]))

    def to_raw(self, x: Array) -> Array:
        theta = x.copy()
        theta[0] -= dot(self.shift, x[1:])
        return theta

    def from_raw(self, theta: Array) -> Array:
        """The nearest x that is allowed. A constant column's share goes to the intercept."""
        x = np.append(theta[0], np.maximum(theta[1:], 0) if self.positive else theta[1:])
        x[0] += dot(self.shift, x[1:])
        return np.where(self.free, x, 0.0)

    def penalty(self, x: Array) -> float:
        ridge = 0.5 * self.l2 * dot(x[1:], x[1:]) if self.l2 else 0.0
        return ridge + (self.l1 * float(np.abs(x[1:]).sum()) if self.l1 else 0.0)

    def point(self, x: Array, data_cost: float, slope: Array) -> Point:
        return Point(x, data_cost, slope, data_cost + self.penalty(x))

    def from_sums(self, x: Array, sums: Array) -> Point:
        return self.point(x, float(sums[COST] / sums[WEIGHT]), sums[GRADIENT:] / sums[WEIGHT])

    def measure(self, x: Array, gradient: bool = True) -> Point:
        """One pass over the rows."""
        return self.from_sums(x, self.rows.total(x, self.padded_shift, self.loss, gradient))

    def smooth_slope(self, point: Point) -> Array:
        """The gradient of J without its L1 term."""
        slope = point.slope * self.free
        slope[1:] += self.l2 * point.x[1:]
        return slope

    def steepest(self, point: Point) -> Array:
        """The subgradient of J of least norm, which is 0 at the minimum."""
        slope = self.smooth_slope(point)
        if not self.smooth:
            smooth, coef = slope[1:], point.x[1:]
            at_zero = np.minimum(smooth + self.l1, 0) + (
                0 if self.positive else np.maximum(smooth - self.l1, 0)
            )
            slope[1:] = np.where(coef == 0, at_zero, smooth + self.l1 * np.sign(coef))
        return slope

    @cached_property
    def _constant_model(self) -> tuple[float, float]:
        """The best constant, or 0 without an intercept, and its cost."""
        kind, mean, variance = self.loss[0], float(self.summary.mean[-1]), float(self.summary.variance[-1])
        if not self.intercept:
            if kind == HUBER:
                return 0.0, self.measure(np.zeros(self.n + 1), gradient=False).cost
            return 0.0, math.log(2) if kind == LOGISTIC else 0.5 * (variance + mean * mean)
        if kind == LOGISTIC:
            p = min(max(mean, EPS / 2), 1 - EPS / 2)  # one class alone has no finite best
            return math.log(p / (1 - p)), -mean * math.log(p) - (1 - mean) * math.log1p(-p)
        if kind == HUBER and variance:
            return self._search_constant(mean, 2 * math.sqrt(variance))
        return mean, 0.5 * variance

    def _search_constant(self, centre: float, radius: float) -> tuple[float, float]:
        """Cuts with tangents until their crossing, a lower bound on the cost, is within 1% of it."""

        def at(b: float) -> tuple[float, float, float]:
            point = self.measure(np.append(b, np.zeros(self.n)), gradient=False)
            return b, point.cost, float(point.slope[0])

        left, right = at(centre - radius), at(centre + radius)
        for _ in range(100):
            (a, cost_a, slope_a), (b, cost_b, slope_b) = left, right
            best = min(left, right, key=lambda tangent: tangent[1])
            if not slope_a < 0 < slope_b:
                break
            crossing = a + (cost_a - cost_b + slope_b * (b - a)) / (slope_b - slope_a)
            if (bound := cost_a + slope_a * (crossing - a)) >= 0.99 * best[1]:
                return best[0], min(bound, best[1])
            tangent = at(crossing)
            left, right = (tangent, right) if tangent[2] < 0 else (left, tangent)
        return best[:2]

    @property
    def constant(self) -> Array:
        return np.append(self._constant_model[0], np.zeros(self.n))

    @property
    def baseline(self) -> float:
        """J₀."""
        return self._constant_model[1]

    def rounding(self, x: Array) -> float:
        """How much cost may come of computing it, and of storing x as float64 for the raw X."""
        blur = EPS * dot(np.abs(self.to_raw(x)), self.raw_sizes)
        # Huge coefficients are no excuse: beyond the rounding of y, little is forgiven.
        most = max(1e-6 * self.baseline, (8 * EPS * float(self.summary.mean[-1])) ** 2)
        computing = 8 * EPS * (1.0 if self.loss[0] == LOGISTIC else self.baseline)
        return min(2 * max_curvature(self.loss) * blur * blur, most) + computing

    def allowed_gap(self, x: Array, tol: float) -> float:
        return tol * self.baseline + self.rounding(x)
