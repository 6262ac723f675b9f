"""The problem that every solver minimises.

Solvers work on x = (b, coef), where h = b + (X − shift) @ coef. The coefficients are in the
caller's units, but no digits go to a column's offset. Without an intercept, b and the shift stay 0.
For softmax, x has such a column for each class.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..compiler import Array
from ..data.rows import BlockSource
from ..data.summary import Summary
from ..kernels.sums import COST, GRADIENT, WEIGHT
from ..losses import Loss
from ..penalty import Penalty
from .baseline import Baseline
from .survey import Survey

T = TypeVar("T")
MAX_BLAS_DOT = 4096  # BLAS would thread a longer one, then spin on the cores that the next pass needs


class Point(NamedTuple):
    x: Array
    data_cost: float
    slope: Array  # the gradient of data_cost
    cost: float  # J


def cheaper(a: Point, b: Point) -> Point:
    """`a`, unless `b` costs less."""
    return b if b.cost < a.cost else a


def dot(a: Array, b: Array) -> Any:
    """Of two arrays of one shape, or of a vector with each class's column."""
    if b.ndim == 2:
        return np.einsum("i,ik", a, b) if a.ndim == 1 else float(np.einsum("ik,ik", a, b))
    return float(a.dot(b) if len(a) < MAX_BLAS_DOT else np.einsum("i,i", a, b))


def per_feature(values: Array, x: Array) -> Array:
    """`values`, shaped to broadcast against x."""
    return values if x.ndim == 1 else values[:, None]


@dataclass(frozen=True, eq=False)
class Problem:
    survey: Survey
    loss: Loss
    penalty: Penalty
    baseline: Baseline
    shared: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # with other targets and penalties
    budget: Iterator[int] | None = None  # of iterations, within another problem's proof

    @classmethod
    def of(cls, survey: Survey, loss: Loss, penalty: Penalty) -> "Problem":
        if survey.shares is not None and all(np.ndim(field) < 2 for field in penalty.fields):
            penalty = penalty.on(np.s_[:, None])
        coef = None
        if penalty.bounded:
            nearest = penalty.nearest(np.zeros(survey.n if survey.shares is None else (survey.n, 1)))
            coef = nearest if nearest.any() else None
        return cls(survey, loss, penalty, Baseline(survey, loss, coef))

    def on_rows(self, source: BlockSource, summary: Summary, penalty: Penalty) -> "Problem":
        survey = Survey.of(source, summary, self.intercept, self.loss.can_saturate, self.survey.shares)
        return Problem.of(survey, self.loss, penalty)

    def with_penalty(self, penalty: Penalty) -> "Problem":
        """It must have the same allowed point nearest to 0."""
        return replace(self, penalty=penalty)

    def kept(self, name: str, key: Any, make: Callable[[], T]) -> T:
        """From `shared`, if it was last made for an equal key."""
        if name not in self.shared or not np.array_equal(self.shared[name][0], key):
            self.shared[name] = key, make()
        return self.shared[name][1]

    @property
    def n(self) -> int:
        return self.survey.n

    @property
    def rows(self) -> BlockSource:
        return self.survey.rows

    @property
    def summary(self) -> Summary:
        return self.survey.summary

    @property
    def intercept(self) -> bool:
        return self.survey.intercept

    @property
    def shape(self) -> tuple[int, ...]:
        """Of x."""
        return (self.n + 1,) if self.survey.shares is None else (self.n + 1, len(self.survey.shares))

    @property
    def quadratic(self) -> bool:
        """Whether the summary holds all that the cost depends on."""
        return self.loss.is_quadratic and not self.summary.wide

    @cached_property
    def movable(self) -> Array:
        """Which rows of x may move."""
        return movable(self.survey, self.penalty)

    @cached_property
    def j0(self) -> float:
        """J₀, the cost of the baseline."""
        base = self.baseline
        return base.data_cost + (0.0 if base.coef is None else self.penalty.value(base.x[1:]))

    @property
    def curvature(self) -> float:
        """The loss's largest curvature, or else a typical one."""
        known = self.loss.max_curvature or self.loss.curvature_at_mean(float(self.summary.mean[-1]))
        return known or self.baseline.mean_curvature

    def to_raw(self, x: Array) -> Array:
        theta = x.copy()
        theta[0] -= dot(self.survey.shift, x[1:])
        if x.ndim == 2:
            theta[0] -= theta[0].mean()
        return theta

    def from_raw(self, theta: Array) -> Array:
        """The nearest x that is allowed. A constant column's share goes to the intercept."""
        x = theta.copy()
        x[1:] = self.penalty.nearest(x[1:])
        x[0] = (x[0] + dot(self.survey.shift, x[1:])) if self.intercept else 0.0
        x[1:] = np.where(per_feature(self.movable[1:], x), x[1:], self.penalty.nearest(np.zeros(x[1:].shape)))
        return x

    def moved(self, x: Array, step: Array) -> Array:
        result = x + step
        if self.penalty.bounded:
            result[1:] = self.penalty.moved(x[1:], step[1:])
        return result

    def within_pieces(self, x: Array, move: Array) -> Array:
        """`x + move`, but no coefficient leaves or crosses a kink of the penalty."""
        result = x + move
        if not self.penalty.smooth:
            result[1:] = np.clip(result[1:], *self.penalty.piece(x[1:], 0.0))
        return result

    def point(self, x: Array, data_cost: float, slope: Array) -> Point:
        return Point(x, data_cost, slope, data_cost + self.penalty.value(x[1:]))

    def from_sums(self, x: Array, sums: Array) -> Point:
        weight, cost = (sums[WEIGHT], sums[COST]) if x.ndim == 1 else (sums[WEIGHT, 0], sums[COST, 0])
        return self.point(x, float(cost / weight), sums[GRADIENT:] / weight)

    def measure(self, x: Array, gradient: bool = True) -> Point:
        """One pass over the rows."""
        if x.ndim == 2:  # softmax ignores what all classes share, so that is taken off where no kink forbids
            mean = x.mean(axis=1, keepdims=True)
            mean[1:] *= np.logical_not(self.penalty.kinked)
            x = x - mean
        return self.from_sums(x, self.rows.sums(x, self.survey.padded_shift, self.loss, gradient))

    def smooth_slope(self, point: Point) -> Array:
        """The gradient of J without its L1 term."""
        slope = point.slope.copy()
        if self.penalty.has_l2:
            slope[1:] += self.penalty.l2 * point.x[1:]
        slope *= per_feature(self.movable, slope)
        return slope

    def steepest(self, point: Point) -> Array:
        """The subgradient of J of least norm, which is 0 at the minimum."""
        slope = self.smooth_slope(point)
        if not self.penalty.smooth:
            slope[1:] = self.penalty.least_subgradient(point.x[1:], slope[1:])
        return slope


def movable(survey: Survey, penalty: Penalty) -> Array:
    if not penalty.bounded:
        return survey.usable
    return survey.usable & np.append(True, np.broadcast_to(np.ravel(penalty.low < penalty.high), survey.n))
