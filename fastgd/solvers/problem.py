"""The problem that every solver minimises.

Solvers work on x = (b, coef), where h = b + (X − shift) @ coef. The coefficients are in the
caller's units, but no digits go to a column's offset. Without an intercept, b and the shift stay 0.
For softmax, x has such a column for each class.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..data.source import Blocks, Source
from ..data.summary import Summary
from ..kernels.buffers import padded
from ..kernels.pointwise import constant_sums, curvatures, values_and_slopes
from ..kernels.sums import COST, GRADIENT, WEIGHT
from ..losses import Loss
from ..penalty import Penalty
from .constant import Tangent, bracket, cut
from .spikes import Spikes, find_spikes

EPS = float(np.finfo(np.float64).eps)
MAX_ITERATIONS = 1000  # of "auto", where the caller has no say
T = TypeVar("T")


class Point(NamedTuple):
    x: Array
    data_cost: float
    slope: Array  # the gradient of data_cost
    cost: float  # J


def cheaper(a: Point, b: Point) -> Point:
    """`a`, unless `b` costs less."""
    return b if b.cost < a.cost else a


class Iterate(NamedTuple):
    """What a solver yields, first for its start and then for each iteration."""

    theta: Array  # for the raw X, with an intercept
    cost: float
    status: str | None = None  # set on the last
    gap: float = math.inf  # a bound on J − J*, from "auto"
    point: Point | None = None  # if it has been measured on the rows


def until_ended(iterates: Iterator[Iterate], max_iter: int) -> Iterator[Iterate]:
    """The start, and the iterates up to the first with a status."""
    for iterate in itertools.islice(iterates, max_iter + 1):
        yield iterate
        if iterate.status:
            return


def pad(values: Array) -> Array:
    result = np.zeros(padded(len(values)))
    result[: len(values)] = values
    return result


def dot(a: Array, b: Array) -> Any:
    """Of two arrays of one shape, or of a vector with each class's column."""
    if b.ndim == 2:
        return np.einsum("i,ik", a, b) if a.ndim == 1 else float(np.einsum("ik,ik", a, b))
    # BLAS would thread a long one, then spin on the cores that the next pass needs.
    return float(a.dot(b) if len(a) < 4096 else np.einsum("i,i", a, b))


def per_feature(values: Array, x: Array) -> Array:
    """`values`, shaped to broadcast against x."""
    return values if x.ndim == 1 else values[:, None]


@dataclass(frozen=True)
class Problem:
    source: Source | None  # None where only the summary is left of the rows
    summary: Summary
    loss: Loss
    penalty: Penalty
    intercept: bool
    budget: Iterator[int] | None = field(default=None, kw_only=True)  # of iterations, within another's proof

    @property
    def shape(self) -> tuple[int, ...]:
        """Of x."""
        return (self.n + 1,)

    @property
    def n(self) -> int:
        return self.summary.n_features

    @property
    def data(self) -> Source:
        assert self.source is not None
        return self.source

    @property
    def rows(self) -> Blocks:
        assert isinstance(self.source, Blocks)
        return self.source

    @property
    def quadratic(self) -> bool:
        """Whether the summary holds all that the cost depends on."""
        return self.loss.is_quadratic and not self.summary.wide

    @cached_property
    def shared(self) -> dict[str, tuple[Any, Any]]:
        """Work on X and the weights, which problems with another target or penalty may be given."""
        return {}

    def kept(self, name: str, key: Any, make: Callable[[], T]) -> T:
        """From `shared`, if it was last made for this key."""
        if name not in self.shared or self.shared[name][0] != key:
            self.shared[name] = key, make()
        return self.shared[name][1]

    @property
    def spikes(self) -> Spikes | None:
        if not isinstance(self.source, Blocks):
            return None
        return self.kept("spikes", None, lambda: find_spikes(self.rows, self.summary))

    @cached_property
    def shift(self) -> Array:
        """The mean, unless it may have to be safe from a huge entry, which it would smear over its column."""
        mean, anchor = self.summary.mean[:-1], self.summary.anchor[:-1]
        if not self.intercept:
            return np.zeros(self.n)
        if not self.loss.can_saturate:  # a row that always pulls leaves its column's other digits no say
            return mean
        if not self.summary.wide:  # Newton's method is indifferent to the shift
            return anchor
        return mean if self.spikes is None else np.where(self.spikes.columns, anchor, mean)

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
        x = theta.copy()
        if self.penalty.positive:
            np.maximum(x[1:], 0, out=x[1:])
        x[0] += dot(self.shift, x[1:])
        return np.where(per_feature(self.free, x), x, 0.0)

    def point(self, x: Array, data_cost: float, slope: Array) -> Point:
        l1, l2, _ = self.penalty
        ridge = 0.5 * l2 * dot(x[1:], x[1:]) if l2 else 0.0
        return Point(
            x, data_cost, slope, data_cost + (ridge + (l1 * float(np.abs(x[1:]).sum()) if l1 else 0.0))
        )

    def from_sums(self, x: Array, sums: Array) -> Point:
        return self.point(x, float(sums[COST] / sums[WEIGHT]), sums[GRADIENT:] / sums[WEIGHT])

    def measure(self, x: Array, gradient: bool = True) -> Point:
        """One pass over the rows."""
        return self.from_sums(x, self.data.sums(x, self.padded_shift, self.loss, gradient))

    def smooth_slope(self, point: Point) -> Array:
        """The gradient of J without its L1 term."""
        slope = point.slope * per_feature(self.free, point.x)
        slope[1:] += self.penalty.l2 * point.x[1:]
        return slope

    def steepest(self, point: Point) -> Array:
        """The subgradient of J of least norm, which is 0 at the minimum."""
        slope = self.smooth_slope(point)
        slope[1:] = self.penalty.least_subgradient(point.x[1:], slope[1:])
        return slope

    def with_loss(self, loss: Loss) -> "Problem":
        """With a stand-in for the loss, and the same J₀."""
        other = replace(self, loss=loss)
        vars(other).update(_constant_model=self._constant_model, shift=self.shift)
        return other

    def with_penalty(self, penalty: Penalty) -> "Problem":
        """It keeps all that is known, as none of that depends on the penalty."""
        other = replace(self, penalty=penalty)
        vars(other).update(vars(self), penalty=penalty, shared=self.shared)
        return other

    def allowed_move(self, x: Array, move: Array) -> Array:
        """`move`, but with `l1` or `positive`, a coefficient stays on its side of 0."""
        if self.penalty.smooth:
            return move
        return np.concatenate([move[:1], np.where(x[1:] * (x[1:] + move[1:]) > 0, move[1:], -x[1:])])

    @property
    def _sees_offset(self) -> bool:
        """It has been taken off y, if the loss allows."""
        return getattr(self.source, "has_offset", False) and not self.loss.of_residual

    def _tangent(self, constant: float) -> Tangent:
        loss = self.loss
        if not self.data.on_host:
            point = self.measure(np.append(constant, np.zeros(self.n)), gradient=False)
            return Tangent(constant, point.cost, float(point.slope[0]))
        sums = self.rows.reduce(lambda rows: constant_sums(loss, constant, rows.targets))
        return Tangent(constant, float(sums[COST] / sums[WEIGHT]), float(sums[GRADIENT] / sums[WEIGHT]))

    @cached_property
    def _bracket(self) -> tuple[Tangent, Tangent]:
        mean, deviation = float(self.summary.mean[-1]), math.sqrt(self.summary.variance[-1])
        if not self.loss.linear_beyond() or self._sees_offset:
            return bracket(self._tangent, mean, deviation)
        return self._tangent(mean - 2 * deviation), self._tangent(mean + 2 * deviation)  # by Chebyshev

    def _constant_from_terms(self) -> float | None:
        loss = self.loss
        if not self.data.on_host or loss.log_terms_of_constant(np.ones(1), np.zeros(1)) is None:
            return None
        if not self._sees_offset:  # then the terms are y and 1
            return loss.constant_from_terms(float(np.log(self.summary.mean[-1])), 0.0)

        def log_total(rows: Rows, logs: Array) -> float:
            largest = logs.max(where=rows.counted, initial=-1e300)
            return largest + np.log(rows.total(np.exp(logs - largest)))

        def log_totals(rows: Rows) -> Array:
            return np.array(
                [log_total(rows, logs) for logs in loss.log_terms_of_constant(rows.y, rows.offsets) or ()]
            )

        return loss.constant_from_terms(
            *self.rows.reduce(log_totals, lambda a, b: np.logaddexp(a, b)).tolist()
        )

    @cached_property
    def _constant_model(self) -> tuple[Any, float]:
        """The best constant, or 0 without an intercept, and its cost."""
        mean, variance = float(self.summary.mean[-1]), float(self.summary.variance[-1])
        if not self._sees_offset and (known := self.loss.best_constant(mean, variance, self.intercept)):
            return known
        if (constant := self._constant_from_terms() if self.intercept else 0.0) is not None:
            return self._tangent(constant)[:2]
        return cut(self._tangent, *self._bracket, 1e-9 if self._sees_offset else 0.01)

    @property
    def constant(self) -> Array:
        x = np.zeros(self.shape)
        x[0] = self._constant_model[0]
        return x

    def refine_constant(self) -> None:
        """Gives all its digits to `constant`, which for some losses is only near enough to give J₀."""
        baseline = self.baseline
        if (
            self.intercept
            and "_bracket" in vars(self)
            and (ends := self._bracket)[0].slope < 0 < ends[1].slope
        ):
            from scipy.optimize import brentq

            root = brentq(lambda b: self._tangent(b).slope, ends[0].at, ends[1].at, xtol=1e-300, disp=False)
            vars(self)["_constant_model"] = root, baseline

    @property
    def baseline(self) -> float:
        """J₀."""
        return self._constant_model[1]

    @cached_property
    def _at_constant(self) -> tuple[float, float]:
        """The mean curvature and the mean squared slope, at the best constant."""
        loss, constant = self.loss, self._constant_model[0]

        def measure(rows: Rows) -> Array:
            h = constant + rows.offsets
            return np.array(
                [
                    rows.total(curvatures(loss, h, rows.y)),
                    rows.total(values_and_slopes(loss, h, rows.y)[1] ** 2),
                ]
            )

        curvature, squared_slope = self.rows.reduce(measure) / self.summary.weight
        if not curvature > 0:  # every row lies in a flat region, so a secant stands in
            left, right = self._bracket
            curvature = np.divide(right.slope - left.slope, right.at - left.at)
        return float(curvature) if 0 < curvature < math.inf else 1.0, float(squared_slope)

    @property
    def curvature(self) -> float:
        """The loss's largest curvature, or else a typical one."""
        loss = self.loss
        known = loss.max_curvature or loss.curvature_at_mean(float(self.summary.mean[-1]))
        return known or self._at_constant[0]

    @property
    def cost_size(self) -> float:
        """How large costs and their changes are. J₀ does not say, if the loss can be negative."""
        if self.loss.never_negative:
            return self.baseline
        curvature, squared_slope = self._at_constant
        return max(abs(self.baseline), 0.5 * squared_slope / curvature)

    def trivial_gap(self, point: Point) -> float:
        return point.cost if self.loss.never_negative else math.inf

    def rounding(self, x: Array) -> float:
        """How much cost may come of computing it, and of storing x as float64 for the raw X."""
        sizes, constant = np.abs(self.to_raw(x)), self._constant_model[0]
        if x.ndim == 2:
            sizes, constant = sizes.max(axis=1), np.abs(constant).max()
        blur, mean, size = EPS * dot(sizes, self.raw_sizes), float(self.summary.mean[-1]), abs(self.baseline)
        if self.loss.can_saturate and self.curvature * blur * blur > 1e-13 * size and self.spikes is not None:
            ordinary = np.append(1.0, np.abs(self.spikes.anchor) + self.spikes.scale)
            blur = EPS * dot(sizes, np.minimum(self.raw_sizes, ordinary))  # a huge row may have no curvature
        # Huge coefficients are no excuse: beyond the rounding of y, little is forgiven.
        most = max(1e-6 * size, self.curvature * (8 * EPS * constant) ** 2)
        return min(2 * self.curvature * blur * blur, most) + 8 * EPS * max(size, self.loss.term_size(mean))

    def unit_of_tol(self, point: Point) -> float:
        """J₀, unless the loss can be negative."""
        return max(abs(self.baseline), self.baseline - point.cost)

    def allowed_gap(self, point: Point, tol: float) -> float:
        return tol * self.unit_of_tol(point) + self.rounding(point.x)
