"""The proof that comes with Newton's step.

Were the loss quadratic, the step would take each row's slope to slope + curvature·move, and those
slopes would satisfy the dual problem's constraint. If the loss can really have them, they are a
feasible dual point, and the rows' Fenchel-Young gaps add up to a bound on J − J*.
"""

import math
from collections.abc import Callable

import numpy as np

from ...compiler import Array
from ...data.rows import Rows, View
from ...kernels.pointwise import curvatures, values_and_slopes
from ...losses.base import NewtonStep
from ..problem import Point, Problem, dot
from ..progress import NO_BOUND, Bound


def _damped_curvature(problem: Problem, damping: float) -> Callable[[Array, Array], Array]:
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
    curvature, shift, loss = _damped_curvature(problem, damping), problem.survey.padded_shift, problem.loss
    if not (damping or loss.has_flat_regions):
        return lambda rows: rows.curved(loss, x, shift)
    return lambda rows: rows.reweighted(curvature(rows.h_at(x, shift), rows.y))


def rows_at_step(problem: Problem, x: Array, step: Array, damping: float) -> Callable[[Rows], NewtonStep]:
    loss, curvature, shift = problem.loss, _damped_curvature(problem, damping), problem.survey.padded_shift

    def at(rows: Rows) -> NewtonStep:
        h = rows.h_at(x, shift)
        slope = values_and_slopes(loss, h, rows.y)[1]
        return NewtonStep(h, rows.y, slope, curvature(h, rows.y), rows.predictions(step, shift))

    return at


def rows_at_stale_step(
    problem: Problem, x: Array, step: Array, curved_at: Array
) -> Callable[[Rows], NewtonStep]:
    """For an undamped Hessian from another point. Each move is scaled to change its slope as that would."""
    at_step, loss, shift = rows_at_step(problem, x, step, 0.0), problem.loss, problem.survey.padded_shift

    def at(rows: Rows) -> NewtonStep:
        seen = at_step(rows)
        change = curvatures(loss, rows.h_at(curved_at, shift), rows.y) * seen.move
        return seen._replace(move=np.where(seen.curvature > 0, change / seen.curvature, 0.0))

    return at_step if curved_at is x else at


def newton_bound(problem: Problem, point: Point, step: Array, gain: float, damping: float) -> Bound:
    """`gain` is the gap of the quadratic model. There is no bound if some row gives no proof."""
    loss, summary, shift = problem.loss, problem.summary, problem.survey.shift
    extent = np.maximum(summary.high[:-1] - shift, shift - summary.low[:-1])
    if abs(step[0]) + dot(np.abs(step[1:]), extent) <= loss.safe_move:
        return Bound(point.cost - 2 * gain, loss.never_negative)
    at_step = rows_at_step(problem, point.x, step, damping)

    def measure(rows: Rows) -> tuple[float, float]:
        seen = at_step(rows)
        gaps, overshoots = loss.dual_gaps(seen)
        beyond_model = rows.total(gaps - 0.5 * seen.curvature * seen.move * seen.move)
        return beyond_model, float(overshoots.max(where=rows.counted, initial=1))

    excess, overshoot = problem.rows.reduce(measure, lambda a, b: (a[0] + b[0], max(a[1], b[1])))
    # Slopes that overshoot are scaled back, which costs the bound that share of J.
    gap = gain + max(excess, 0) / summary.weight + (1 - 1 / overshoot) * point.cost
    return Bound(point.cost - gap, loss.never_negative) if gap < math.inf else NO_BOUND
