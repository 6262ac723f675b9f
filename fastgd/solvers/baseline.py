"""The best constant model. Its cost J₀ is the unit of `tol`, and its curvature sizes the first steps."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..kernels.pointwise import curvatures, values_and_slopes
from ..kernels.sums import COST, GRADIENT, WEIGHT
from ..losses import Loss
from .survey import Survey

MAX_DOUBLINGS, MAX_CUTS = 60, 100
ROUGH, PRECISE = 0.01, 1e-9  # shares of J₀ by which it may be too low, which only tightens the promise


class Tangent(NamedTuple):
    """Of the cost, as a function of the constant."""

    at: float
    cost: float
    slope: float


def _bracket(tangent: Callable[[float], Tangent], mean: float, deviation: float) -> tuple[Tangent, Tangent]:
    """Tangents on either side of the minimum, if there is one. y has this mean and deviation.

    h may be in the units of y, or on a scale of its own such as a logarithm.
    """
    guesses = [(tangent(mean), deviation or abs(mean) or 1.0), (tangent(0.0), 1.0)]
    near, stride = min(guesses, key=lambda guess: guess[0].cost if math.isfinite(guess[0].cost) else math.inf)
    for _ in range(MAX_DOUBLINGS):
        far = tangent(near.at - math.copysign(stride, near.slope))
        if not math.isfinite(far.cost):
            stride /= 8
        elif far.slope * near.slope <= 0 or not far.cost < near.cost:
            break
        else:
            near, stride = far, 2 * stride
    return (near, far) if near.at < far.at else (far, near)


def _cut(
    tangent: Callable[[float], Tangent], left: Tangent, right: Tangent, precision: float
) -> tuple[float, float]:
    """Kelley's cutting planes: tangents cross below the minimum, so their crossing bounds it.

    Returns the best constant found, and a lower bound on J₀ that is within that share of its cost.
    """
    for _ in range(MAX_CUTS):
        best = min(left, right, key=lambda found: found.cost)
        if not left.slope < 0 < right.slope:
            break
        crossing = left.at + (left.cost - right.cost + right.slope * (right.at - left.at)) / (
            right.slope - left.slope
        )
        bound = left.cost + left.slope * (crossing - left.at)
        if best.cost - bound <= precision * abs(best.cost):
            return best.at, min(bound, best.cost)
        found = tangent(crossing)
        left, right = (found, right) if found.slope < 0 else (left, found)
    return best.at, best.cost


@dataclass(frozen=True, eq=False)
class Baseline:
    survey: Survey
    loss: Loss
    coef: Array | None = None  # where bounds exclude 0, the allowed values that are nearest to it

    @property
    def _moments_suffice(self) -> bool:
        """Whether h is the same in all rows. An offset has been taken off y, if the loss allows."""
        has_offset = getattr(self.survey.source, "has_offset", False) and not self.loss.of_residual
        return self.coef is None and not has_offset

    def _x(self, constant: Any) -> Array:
        x = np.zeros((self.survey.n + 1, *np.shape(constant)))
        x[0] = constant
        if self.coef is not None:
            x[1:] = self.coef
        return x

    def _h_at(self, constant: float) -> Callable[[Rows], Array]:
        """It holds no source, so that it can travel to a worker."""
        if self.coef is None:
            return lambda rows: constant + rows.offsets
        return operator.methodcaller("h_at", self._x(constant), self.survey.padded_shift)

    def _tangent(self, constant: float) -> Tangent:
        loss, survey = self.loss, self.survey
        if self.coef is None:
            sums = survey.rows.reduce(lambda rows: rows.constant_sums(loss, constant))
        else:
            sums = survey.rows.sums(self._x(constant), survey.padded_shift, loss, False)
        return Tangent(constant, float(sums[COST] / sums[WEIGHT]), float(sums[GRADIENT] / sums[WEIGHT]))

    @cached_property
    def _ends(self) -> tuple[Tangent, Tangent]:
        mean, deviation = float(self.survey.summary.mean[-1]), math.sqrt(self.survey.summary.variance[-1])
        if not (self.loss.linear_beyond() and self._moments_suffice):
            return _bracket(self._tangent, mean, deviation)
        return self._tangent(mean - 2 * deviation), self._tangent(mean + 2 * deviation)  # by Chebyshev

    def _for_log_link(self) -> float:
        loss, h_at = self.loss, self._h_at(0.0)
        if self._moments_suffice:  # then the terms are y and 1
            return loss.constant_from_terms(float(np.log(self.survey.summary.mean[-1])), 0.0)

        def log_totals(rows: Rows) -> Array:
            logs = np.array(loss.log_terms_of_constant(rows.y, h_at(rows)))
            largest = logs.max(axis=1, where=rows.counted, initial=-1e300)
            return largest + np.log([rows.total(terms) for terms in np.exp(logs - largest[:, None])])

        return loss.constant_from_terms(
            *self.survey.rows.reduce(log_totals, lambda a, b: np.logaddexp(a, b)).tolist()
        )

    def _by_formula(self) -> tuple[Any, float] | None:
        survey, summary = self.survey, self.survey.summary
        mean, variance = float(summary.mean[-1]), float(summary.variance[-1])
        if (shares := survey.shares) is not None:  # a `coef` that all classes share changes nothing
            if not survey.intercept:
                return np.zeros(len(shares)), math.log(len(shares))
            logs = np.log(shares)
            if shares.max() > 0.5:  # its distance from 1 is in the others' digits
                logs[shares.argmax()] = math.log1p(-np.sort(shares)[:-1].sum())
            return logs - logs.mean(), -float(shares @ logs)
        if self.coef is not None and self.loss.is_quadratic and not summary.wide:
            residual = np.append(-self.coef, 1.0)
            mean = mean - survey.mean @ self.coef
            variance = max(residual @ summary.covariance @ residual, 0.0)
        elif not self._moments_suffice:
            return None
        return self.loss.best_constant(mean, variance, survey.intercept)

    @cached_property
    def _best(self) -> tuple[Any, float, bool]:
        """The constant, which is 0 without an intercept, its data cost, and whether it has all its digits."""
        if known := self._by_formula():
            return *known, True
        if self.loss.has_log_link or not self.survey.intercept:
            return *self._tangent(self._for_log_link() if self.survey.intercept else 0.0)[:2], True
        return *_cut(self._tangent, *self._ends, ROUGH if self._moments_suffice else PRECISE), False

    @property
    def x(self) -> Array:
        return self._x(self._best[0])

    def exact_x(self) -> Array:
        """`x`, which for some losses is only near enough to give J₀, with all its digits."""
        if self._best[2] or not (ends := self._ends)[0].slope < 0 < ends[1].slope:
            return self.x
        from scipy.optimize import brentq

        return self._x(
            brentq(lambda b: self._tangent(b).slope, ends[0].at, ends[1].at, xtol=1e-300, disp=False)
        )

    @property
    def constant(self) -> Any:
        return self._best[0]

    @property
    def data_cost(self) -> float:
        return self._best[1]

    @cached_property
    def _curvature_and_squared_slope(self) -> tuple[float, float]:
        loss, h_at = self.loss, self._h_at(self.constant)

        def measure(rows: Rows) -> Array:
            h = h_at(rows)
            terms = curvatures(loss, h, rows.y), values_and_slopes(loss, h, rows.y)[1] ** 2
            return np.array(list(map(rows.total, terms)))

        curvature, squared_slope = self.survey.rows.reduce(measure) / self.survey.summary.weight
        if not curvature > 0:  # every row lies in a flat region, so a secant stands in
            left, right = self._ends
            curvature = np.divide(right.slope - left.slope, right.at - left.at)
        return float(curvature) if 0 < curvature < math.inf else 1.0, float(squared_slope)

    @property
    def mean_curvature(self) -> float:
        return self._curvature_and_squared_slope[0]

    @property
    def size(self) -> float:
        """How large costs and their changes are. J₀ does not say, if the loss can be negative."""
        if self.loss.never_negative:
            return self.data_cost
        curvature, squared_slope = self._curvature_and_squared_slope
        return max(abs(self.data_cost), 0.5 * squared_slope / curvature)
