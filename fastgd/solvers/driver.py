"""`solver="auto"`: picks the fastest route to the minimum, and follows it until it has a proof or stalls."""

from collections.abc import Iterator
from dataclasses import replace

from ..compiler import Array
from ..penalty import Penalty
from .baseline import Baseline
from .direct.least_squares import least_squares
from .models.conjugate import conjugate_newton
from .models.diagonal import wide
from .models.gram import gram_newton, warm_up
from .models.working_set import working_set
from .problem import Point, Problem, cheaper, per_feature
from .progress import NO_BOUND, Advance, Allowed, Iterate, Route, allowed_gap, until_ended, until_stalled
from .relax.rounded import with_kink
from .softmax import softmax
from .starts import near_a_constant, with_one_sided_levels_far_out

PATIENCE = 13  # iterations in which neither the cost nor the residual improves
HUGE, FAINT = 1e4, 1e-9  # a coefficient and a ridge, on a column of size 1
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
        return conjugate_newton if problem.survey.has_large_group else wide
    if not problem.summary.wide:
        return gram_newton
    return working_set if problem.rows.selects_columns else wide


def _moderated(problem: Problem, point: Point, allowed: Allowed) -> Point:
    """A point that separates the classes as well as `point` does, if that needs no huge coefficients.

    Newton's method also uses directions in which the columns all but cancel. A faint ridge does not, and a
    model that separates the classes costs ever less as it is scaled up.
    """
    squares = per_feature(problem.survey.mean_squares[1:], point.x)
    if point.cost > allowed(point) or not (point.x[1:] ** 2 * squares).max() > HUGE**2:
        return point
    l1, _, low, high = problem.penalty.fields
    *_, last = until_ended(
        auto(problem.with_penalty(Penalty(l1, FAINT * squares, low, high)), None, FAINT), 50
    )
    x = problem.from_raw(last.theta)
    trials = (problem.measure(problem.moved(x, factor * x)) for factor in (0, 1, 3, 7))
    return next((trial for trial in trials if trial.cost <= allowed(trial)), point)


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
        if status and problem.loss.can_saturate and not problem.penalty.has_l2:
            point = _moderated(problem, point, aim)
        yield Iterate(problem.to_raw(point.x), point.cost, status, bound, point)
    status = "converged" if point.cost - bound.lowest <= allowed_gap(problem, point, tol) else "stalled"
    yield Iterate(problem.to_raw(point.x), point.cost, status, bound)
