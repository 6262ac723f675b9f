"""What solvers yield, and the only rules for when they have converged and when they have stalled."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..compiler import Array
from ..penalty import EPS
from .problem import Point, Problem, dot

MAX_ITERATIONS = 1000  # of "auto", where the caller has no say
COST_DIGITS = 1e-13  # the share of a cost under which a change in it may be rounding
ORDINARY = 30  # how far one column may move h, in units of the targets' own spread, and still be excused
MOST_FORGIVEN = 1e-6  # of J₀, beyond the rounding of y itself


class Bound(NamedTuple):
    """J* is at least `lowest`. Of two bounds, `max` gives the better."""

    lowest: float
    proven: bool = True  # or else it rests on an estimate


NO_BOUND = Bound(-math.inf)


class Advance(NamedTuple):
    """What a route to the minimum yields."""

    point: Point
    bound: Bound
    residual: float  # a measure that falls to 0 as long as there is progress

    @property
    def gap(self) -> float:
        return self.point.cost - self.bound.lowest


Allowed = Callable[[Point], float]  # the gap that will do
Route = Callable[[Problem, Point, Allowed], Iterator[Advance]]


class Iterate(NamedTuple):
    """What a solver yields, first for its start and then for each iteration."""

    theta: Array  # for the raw X, with an intercept
    cost: float
    status: str | None = None  # set on the last
    bound: Bound = NO_BOUND
    point: Point | None = None  # if it has been measured on the rows


def until_ended(iterates: Iterator[Iterate], max_iter: int = MAX_ITERATIONS) -> Iterator[Iterate]:
    """The start, and the iterates up to the first with a status."""
    for iterate in itertools.islice(iterates, max_iter + 1):
        yield iterate
        if iterate.status:
            return


def trivial_bound(problem: Problem) -> Bound:
    return Bound(0.0) if problem.loss.never_negative else NO_BOUND


def until_stalled(
    advances: Iterator[Advance], patience: int, allowed: Allowed | None = None
) -> Iterator[Advance]:
    """Ends after `patience` iterations in which neither the cost nor the residual improves.

    A route that has a successor gives `allowed`, and is held to a brisk pace: it must halve the
    residual, or gain a thousandth of it, or gain the whole allowed gap.
    """
    cost, residual, idle = math.inf, math.inf, 0
    for advance in advances:
        yield advance
        gain = cost - advance.point.cost
        if allowed is None:
            improved = advance.residual < 0.9 * residual or gain > COST_DIGITS * abs(advance.point.cost)
        else:
            improved = advance.residual < residual / 2 or gain > min(
                advance.residual / 1000, allowed(advance.point)
            )
        cost, idle = min(cost, advance.point.cost), 0 if improved else idle + 1
        residual = min(residual, advance.residual) if improved else residual
        if idle >= patience:
            return


def _blur(problem: Problem, sizes: Array) -> float:
    """The rounding of h, for raw coefficients of these sizes."""
    survey = problem.survey
    blur = EPS * dot(sizes, survey.raw_sizes)
    noticeable = problem.curvature * blur * blur > COST_DIGITS * abs(problem.j0)
    if noticeable and problem.loss.can_saturate and (spikes := survey.spikes()) is not None:
        ordinary = np.append(1.0, np.abs(spikes.anchor) + spikes.scale)  # a huge row may have no curvature
        return EPS * dot(sizes, np.minimum(survey.raw_sizes, ordinary))
    return blur


def rounding(problem: Problem, x: Array, size: float) -> tuple[float, float]:
    """How much of a cost of this size may be rounding: the part that the data forces, and the rest.

    A column far from 0 forces a large intercept, which float64 rounds. Coefficients that are far larger than
    the targets call for, and cancel each other, are the solver's own doing.
    """
    sizes, constant, loss = np.abs(problem.to_raw(x)), abs(problem.baseline.constant), problem.loss
    if x.ndim == 2:
        sizes, constant = sizes.max(axis=1), constant.max()
    curvature, blur = problem.curvature, _blur(problem, sizes)
    of_sums = 8 * EPS * max(size, loss.term_size(float(problem.summary.mean[-1])))
    if 2 * curvature * blur * blur <= of_sums:
        return of_sums + 2 * curvature * blur * blur + blur * loss.has_kink, 0.0
    spreads = np.sqrt(problem.summary.variance[:-1] if problem.intercept else problem.survey.mean_squares[1:])
    sizes[1:] = np.fmin(sizes[1:], ORDINARY * math.sqrt(2 * problem.baseline.size / curvature) / spreads)
    sizes[0] = constant + dot(sizes[1:], problem.survey.raw_sizes[1:])
    forced = min(blur, _blur(problem, sizes))
    most = max(MOST_FORGIVEN * size, curvature * np.square(8 * EPS * constant))
    # Each term is rounded by at most half a unit, so the cost changes by at most curvature·(blur / 2)² / 2.
    own = curvature * np.square(blur - forced) / 8  # Python's own power would raise on overflow
    return of_sums + min(2 * curvature * forced * forced + forced * loss.has_kink, most), own


def unit_of_tol(problem: Problem, point: Point) -> float:
    """J₀, unless the loss can be negative, or measures `tol` by the cost itself."""
    if problem.loss.tol_follows_cost:
        return min(problem.j0, point.cost)
    return max(abs(problem.j0), problem.j0 - point.cost)


def allowed_gap(problem: Problem, point: Point, tol: float, unit: float | None = None) -> float:
    """Rounding that the data forces is forgiven. Any other counts against the point."""
    forced, own = rounding(problem, point.x, abs(problem.j0) if unit is None else unit)
    return tol * (unit_of_tol(problem, point) if unit is None else unit) + forced - own
