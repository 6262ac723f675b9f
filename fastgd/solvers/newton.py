"""Newton's method, with the proof of its own convergence.

Were the loss quadratic, Newton's step would take each row's slope to slope + curvature·move, and
those slopes would satisfy the dual problem's constraint. If the loss can really have them, they are
a feasible dual point, and the rows' Fenchel-Young gaps add up to a bound on J − J*.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..data.source import View
from ..kernels.pointwise import curvatures, values_and_slopes
from ..losses.base import NewtonStep
from .bounds import dual_gap
from .hessian import Hessian
from .problem import Point, Problem, dot
from .saturation import Advance, Allowed, leave_out
from .search import lbfgs, line_search

WARM_UP_STEPS = 15
FIRST_DAMPING, LEAST_DAMPING = 1e-3, 1e-15


def _damped_curvature(problem: Problem, damping: float) -> Callable[[Array, Array], Array]:
    """Where the loss has less, the curvature is `damping` times a safe one."""
    loss, typical = problem.loss, problem.curvature

    def at(h: Array, y: Array) -> Array:
        curvature = curvatures(loss, h, y)
        if not damping:
            return curvature
        least = loss.damped_curvature(h, y, damping)
        return np.fmax(curvature, damping * typical if least is None else least)

    return at


def curved_view(problem: Problem, x: Array, damping: float) -> View:
    """The rows, weighted so that their moments are the Hessian at x."""
    curvature, shift = _damped_curvature(problem, damping), problem.padded_shift
    if not (damping or (loss := problem.loss).has_flat_regions):
        return lambda rows: rows.curved(loss, x, shift)
    return lambda rows: rows.reweighted(curvature(rows.h_at(x, shift), rows.y))


def _compact(view: View) -> View:
    return lambda rows: view(rows).without_absent_rows()


def _rows_at_step(problem: Problem, x: Array, step: Array, damping: float) -> Callable[[Rows], NewtonStep]:
    loss, curvature, shift = problem.loss, _damped_curvature(problem, damping), problem.padded_shift

    def at(rows: Rows) -> NewtonStep:
        h = rows.h_at(x, shift)
        slope = values_and_slopes(loss, h, rows.y)[1]
        return NewtonStep(h, rows.y, slope, curvature(h, rows.y), rows.predictions(step, shift))

    return at


def _proven_gap(problem: Problem, point: Point, step: Array, predicted: float, damping: float) -> float:
    """inf if some row gives no proof. `predicted` is ½·stepᵀ·H·step."""
    loss, summary = problem.loss, problem.summary
    extent = np.maximum(summary.high[:-1] - problem.shift, problem.shift - summary.low[:-1])
    if abs(step[0]) + dot(np.abs(step[1:]), extent) <= loss.safe_move:
        return 2 * predicted
    at_step = _rows_at_step(problem, point.x, step, damping)

    def measure(rows: Rows) -> tuple[float, float]:
        seen = at_step(rows)
        gaps, overshoots = loss.dual_gaps(seen)
        beyond_model = rows.total(gaps - 0.5 * seen.curvature * seen.move * seen.move)
        return beyond_model, float(overshoots.max(where=rows.counted, initial=1))

    excess, overshoot = problem.rows.reduce(measure, lambda a, b: (a[0] + b[0], max(a[1], b[1])))
    # Slopes that overshoot are scaled back, which costs the bound that share of J.
    gap = predicted + max(excess, 0) / summary.weight + (1 - 1 / overshoot) * point.cost
    return math.inf if math.isnan(gap) else gap


def _damping_misleads(problem: Problem) -> bool:
    """A self-concordant loss's proof holds for its own curvature alone.

    A custom loss's estimate bears the least damping, unless a huge row magnifies that.
    """
    loss = problem.loss
    return not loss.has_flat_regions or (not loss.never_negative and problem.spikes is not None)


def _lower_bound(
    problem: Problem, point: Point, hessian: Hessian, damping: float, wanted: float, all_rows: bool
) -> tuple[float, Point]:
    """A bound on the gap at `point`, and the best point that was met on the way to it."""
    step, loss = hessian.solve(hessian.residual(point)), problem.loss
    hidden = hessian.hides_directions
    gap = math.inf if hidden else _proven_gap(problem, point, step, hessian.gap(point), damping)
    if gap < math.inf and damping and _damping_misleads(problem):
        view = _compact(curved_view(problem, point.x, 0.0))
        if gap > wanted or not (moments := problem.rows.summarise(problem.n, view)).weight:
            return math.inf, point
        return _lower_bound(problem, point, Hessian(problem, moments, view), 0.0, wanted, all_rows)
    if gap < math.inf or all_rows or not loss.can_saturate or (loss.stands_in and not hidden):
        return gap, point
    at_step = _rows_at_step(problem, point.x, step, damping)

    def in_the_way(rows: Rows, spent: Array) -> Array:
        # A spent row that the step leaves alone is kept: it may be what holds a coefficient in place.
        seen = at_step(rows)
        return np.isinf(loss.dual_gaps(seen)[0]) | (spent & (hidden | (np.abs(seen.move) > 0.01)))

    # Rows pass a kink at every step, so leaving more of them out would never end.
    lowest, best = leave_out(problem, point, in_the_way, wanted, partial(newton, all_rows=loss.stands_in))
    return point.cost - lowest, best


def _gap_from_penalty(problem: Problem, point: Point, wanted: float) -> float:
    """A stand-in's tangent planes do not lie under the loss that it stands in for."""
    if problem.loss.stands_in:
        return problem.trivial_gap(point)
    return dual_gap(problem, point, wanted, problem.measure)


def warm_up(problem: Problem, point: Point, enough: float) -> Point:
    """Steps that need no new Hessian, each a fraction of the price of one of Newton's."""
    hessian = Hessian(problem, problem.summary, scale=problem.curvature)
    for better in itertools.islice(lbfgs(problem, point, hessian.solve), WARM_UP_STEPS):
        gain, point = point.cost - better.cost, better
        if gain <= enough:
            break
    return point


def stretch(problem: Problem, before: Point, point: Point) -> Point:
    """Doubles a step that fell short, as Newton's do in an exponential tail."""
    step = point.x - before.x
    if dot(problem.steepest(point), step) < 0.3 * dot(problem.steepest(before), step):
        for factor in (2, 4, 8):
            trial = problem.measure(before.x + factor * step)
            if not -math.inf < dot(problem.steepest(trial), step) < 0:  # an overflow can have either sign
                break
            point = trial
    return point


def newton(
    problem: Problem, point: Point, allowed: Allowed, damping: float = FIRST_DAMPING, all_rows: bool = False
) -> Iterator[Advance]:
    loss, lowest = problem.loss, -math.inf
    damping *= loss.has_flat_regions
    while True:
        view, wanted = _compact(curved_view(problem, point.x, damping)), allowed(point)
        moments = problem.rows.summarise(problem.n, view)
        if not moments.weight and damping < FIRST_DAMPING:
            damping = FIRST_DAMPING
            continue
        if not moments.weight:  # every row is saturated
            yield Advance(point, _gap_from_penalty(problem, point, wanted), 0.0)
            return
        before, hessian = point, Hessian(problem, moments, view)
        if loss.stands_in and not damping and hessian.hides_directions:  # as when the zone holds only ties
            damping = FIRST_DAMPING
            continue
        predicted, gap = hessian.gap(point), problem.trivial_gap(point)
        # Damping makes the gain look smaller, which only a proof can see through.
        if gap > wanted >= 2 * predicted and (loss.never_negative or damping <= LEAST_DAMPING):
            gap, point = _lower_bound(problem, point, hessian, damping, wanted, all_rows)
        if gap > wanted:
            gap = min(gap, _gap_from_penalty(problem, before, wanted))
        if gap < problem.trivial_gap(before):
            lowest = max(lowest, before.cost - gap)
        t = 1.0
        if point is before:
            point, t = line_search(problem, point, hessian.step(point)) or (point, 0.0)
            if loss.can_saturate and t == 1 and problem.penalty.smooth:
                point = stretch(problem, before, point)
        left = predicted * (1 + loss.stands_in * damping / FIRST_DAMPING)  # what less damping might gain
        yield Advance(point, min(gap + max(point.cost - before.cost, 0), point.cost - lowest), left)
        if not (t or damping or loss.has_flat_regions):
            damping = FIRST_DAMPING  # far from the minimum, curvature can underflow
            continue
        if not t and damping <= LEAST_DAMPING:
            return
        if 0 < t < 1:
            damping = min(max(damping, LEAST_DAMPING) / t, 1.0) if damping or t < 0.1 else 0.0
        elif damping:
            close = predicted <= wanted and not loss.never_negative
            damping = LEAST_DAMPING if close else max(damping / 30, LEAST_DAMPING)
            if damping == LEAST_DAMPING and t and not loss.has_flat_regions:
                damping = 0.0  # even the least would hold back a huge row
