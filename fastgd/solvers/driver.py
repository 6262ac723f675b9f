"""`solver="auto"`: picks the fastest route to the minimum, and follows it until it has a proof or stalls."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..compiler import Array
from ..penalty import Penalty
from .baseline import Baseline
from .direct.least_squares import least_squares
from .models.conjugate import conjugate_newton, wide_ridge
from .models.diagonal import wide
from .models.gram import gram_newton, warm_up
from .models.working_set import working_set
from .problem import Point, Problem, cheaper, per_feature
from .progress import (
    NO_BOUND,
    Advance,
    Allowed,
    Bound,
    Iterate,
    Route,
    allowed_gap,
    until_ended,
    until_stalled,
)
from .relax.rounded import with_kink
from .softmax import softmax
from .starts import near_a_constant, with_one_sided_levels_far_out

PATIENCE = 13  # iterations in which neither the cost nor the residual improves
HUGE, FAINT = 1e3, 1e-9  # a coefficient, and a ridge as a share of J₀, on a column of range 1
MODERATING_STEPS = 50
WARM_ENOUGH = 10  # times the allowed gap; a smaller gain ends the warm-up


def _warmed_newton(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    return gram_newton(problem, warm_up(problem, point, WARM_ENOUGH * allowed(point)), allowed)


def _route(problem: Problem) -> Route:
    if problem.loss.couples_outputs:
        return softmax
    if problem.loss.has_kink:
        return with_kink
    if problem.penalty.smooth:
        if problem.survey.has_hessian:
            return _warmed_newton
        if problem.survey.has_large_group:
            return conjugate_newton
        return wide_ridge if problem.penalty.has_l2 else wide
    if not problem.summary.wide:
        return gram_newton
    return working_set if problem.rows.selects_columns else wide


def _moderated(problem: Problem, point: Point, bound: Bound, allowed: Allowed) -> Point:
    """A point that the bound proves too, but with moderate coefficients if those of `point` are huge.

    With a kink or separable classes, the minima can form an endless region, in which Newton's steps wander,
    and so do those on wide data along dependent columns. A faint ridge finds the region's near end.
    A model that separates the classes costs ever less as it is scaled up.
    """
    summary, loss, wanted = problem.summary, problem.loss, allowed(point)
    unguarded = summary.wide and np.any(problem.penalty.free)
    if not (loss.has_kink or unguarded or (loss.can_saturate and point.cost <= wanted)):
        return point
    sizes = summary.high - summary.low if problem.intercept else np.maximum(summary.high, -summary.low)
    sizes = per_feature(sizes[:-1] / (sizes[-1] if loss.of_residual else 1.0), point.x)
    if not HUGE < np.abs(point.x[1:] * sizes).max() < np.inf:
        return point
    (l1, l2, low, high), faint = problem.penalty.fields, max(FAINT * problem.j0, wanted / HUGE) * sizes**2
    if np.all(l2 >= faint):
        return point
    ridged = problem.with_penalty(Penalty(l1, np.maximum(l2, faint), low, high))
    *_, last = until_ended(auto(ridged, None, np.divide(wanted / 4, problem.j0)), MODERATING_STEPS)
    x = problem.from_raw(last.theta)
    trials = (problem.measure(problem.moved(x, factor * x)) for factor in (0, 1, 3, 7))
    return next((trial for trial in trials if trial.cost - bound.lowest <= allowed(trial)), point)


def auto(problem: Problem, start: Array | Point | None, tol: float, polish: bool = True) -> Iterator[Iterate]:
    """Without `polish`, least squares goes no further than `tol` asks."""
    x = problem.baseline.x if start is None else start.x if isinstance(start, Point) else start
    if problem.quadratic:
        yield from least_squares(problem, x, tol, polish)
        return
    point = problem.point(*start[:3]) if isinstance(start, Point) else problem.measure(x)
    yield Iterate(problem.to_raw(x), point.cost)
    if point.cost - problem.j0 > problem.baseline.size:  # a poor start can lie where no curvature is left
        point = problem.measure(problem.baseline.x)
    level = None
    if problem.loss.has_log_link and not problem.intercept:
        # h = 0 can be absurdly far from log y. Then it is a poor start, and its J₀ would excuse a poor end.
        level = Baseline(replace(problem.survey, intercept=True), problem.loss)
        point = cheaper(point, near_a_constant(problem, level.constant))

    def aim(at: Point) -> float:
        return allowed_gap(
            problem, at, tol, min(problem.j0, max(level.data_cost, at.cost)) if level else None
        )

    if problem.summary.wide and problem.penalty.smooth and x.ndim == 1 and problem.survey.has_large_group:
        point = with_one_sided_levels_far_out(problem, point, aim(point))
    bound = NO_BOUND
    for point, bound, _ in until_stalled(_route(problem)(problem, point, aim), PATIENCE):  # noqa: B020
        status = "converged" if point.cost - bound.lowest <= aim(point) else None
        if status:
            point = _moderated(problem, point, bound, aim)
        yield Iterate(problem.to_raw(point.x), point.cost, status, bound, point)
    status = "converged" if point.cost - bound.lowest <= allowed_gap(problem, point, tol) else "stalled"
    yield Iterate(problem.to_raw(point.x), point.cost, status, bound)
