"""Bounds that rest on a penalty, and need no Hessian of the penalised coefficients.

The data cost lies above its tangent planes, and a plane plus the penalty has its minimum in closed form.
But nothing penalises the intercept or a free coefficient, so the plane is first made *level* along those.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...losses.base import NewtonStep
from ...penalty import EPS, Penalty
from ..models.grouped import hessian_class
from ..newton import LEAST_DAMPING
from ..problem import Point, Problem, dot, per_feature
from ..progress import NO_BOUND, Bound, trivial_bound
from .newton import curved_view, rows_at_step

MAX_LEVELLED = 2048  # free columns whose dense Hessian is taken
DEEPEST = 10  # times the size of costs; how far under J a loss that can be negative is taken to reach
MAX_STRIDES, GROWTH = 12, 30  # in the search for a plane beyond the best intercept
LEVEL = 1e-7  # a slope that counts as none, as a share of a row's; float32's rounding leaves about that
Evaluate = Callable[[Array], Point]


class Plane(NamedTuple):
    """It lies under the data cost, and is level along the intercept."""

    height: float  # at the point in question
    slope: Array  # along the coefficients


def lowest_on(problem: Problem, point: Point, plane: Plane | None) -> Bound:
    """Where `l1` is outweighed, only that share of the plane is used which it can bear.

    The remaining share of the data cost is at least 0. If the loss can be negative, an estimate stands in.
    """
    if plane is None:
        return NO_BOUND
    penalty, coef, loss = problem.penalty, point.x[1:], problem.loss
    slope = plane.slope * per_feature(problem.movable[1:], coef)
    at_point, share = point.cost - point.data_cost, 1.0
    if penalty.has_l1:
        pull = np.abs(slope) * ~penalty.held(coef, slope) if penalty.bounded else np.abs(slope)
        share = 1 / max(
            float(np.divide(pull, penalty.l1, np.zeros(pull.shape), where=penalty.l1 > 0).max()), 1.0
        )
    bound = NO_BOUND
    if share == 1 or penalty.has_l2 or penalty.bounded:
        bound = Bound(plane.height + at_point - penalty.fenchel_gap(coef, slope))
    if share < 1:
        share *= 1 - 4 * EPS
        rest = 0.0 if loss.never_negative else (1 - share) * (point.cost - DEEPEST * problem.baseline.size)
        lowest = share * plane.height + rest + at_point - penalty.fenchel_gap(coef, share * slope)
        bound = max(bound, Bound(lowest, loss.never_negative))
    return bound if bound.lowest > -math.inf else NO_BOUND


def balanced(duals: Array) -> Array:
    """With the heavier side scaled towards 0 so that they sum to 0, as a free intercept asks."""
    heavy = duals * (excess := duals.sum()) > 0
    return duals * (1 - heavy * (excess / dot(duals, heavy * 1.0))) if heavy.any() else duals


def loose_columns(problem: Problem, point: Point, slope: Array) -> Array:
    """Which free coefficients no bound holds against this slope."""
    penalty, coef = problem.penalty, point.x[1:]
    loose = (
        penalty.free & ~penalty.held(coef, slope)
        if penalty.bounded
        else np.broadcast_to(penalty.free, coef.shape)
    )
    return problem.movable[1:] & (loose if coef.ndim == 1 else loose.any(axis=1))


def _mixture(problem: Problem, point: Point, room: float, evaluate: Evaluate) -> Plane | None:
    """Of two planes from either side of the best intercept. It is sought if it might lose under `room`."""
    level = float(point.slope[0])
    stride = math.copysign(max(2 * abs(level) / problem.curvature, 4 * EPS * abs(point.x[0])), level)
    for _ in range(MAX_STRIDES if level * stride <= room else 0):
        other = evaluate(np.append(point.x[0] - stride, point.x[1:]))
        if other.slope[0] * level <= 0:
            share = level / (level - float(other.slope[0]))
            height = point.data_cost + share * (other.data_cost - point.data_cost + other.slope[0] * stride)
            return Plane(height, point.slope[1:] + share * (other.slope[1:] - point.slope[1:]))
        stride *= GROWTH
    return None


def _level(problem: Problem, plane: Plane, loose: Array, squared_slope: float) -> Plane | None:
    """Without its slopes along the loose columns, or None if those are more than rounding.

    A Hessian that is all but singular can leave them so. `squared_slope` is the mean one of a row.
    """
    left = plane.slope[loose] ** 2 / problem.survey.mean_squares[1:][loose]
    if not left.max(initial=0) <= LEVEL**2 * squared_slope:
        return None
    return Plane(plane.height, plane.slope * ~loose)


def of_dual_point(
    problem: Problem, point: Point, at_step: Callable[[Rows], NewtonStep], loose: Array
) -> Plane | None:
    """That of the slopes which a step leaves in the rows. None unless it has levelled the loose columns."""
    loss, shift = problem.loss, problem.survey.padded_shift

    def measure(rows: Rows) -> Array:
        seen = at_step(rows)
        gaps, overshoots = loss.dual_gaps(seen)
        slopes = rows.transposed(rows.reweighted(seen.slope + seen.curvature * seen.move).weights, shift)
        totals = overshoots.max(where=rows.counted, initial=1), rows.total(gaps), rows.total(seen.slope**2)
        return np.append(totals, slopes)

    found = problem.rows.reduce(measure, lambda a, b: np.append(max(a[0], b[0]), a[1:] + b[1:]))
    share, means = 1 / found[0], found[1:] / problem.summary.weight
    (gap, squared_slope, tilt), slope = means[:3], means[3:]
    if problem.intercept and not tilt * tilt <= LEVEL**2 * squared_slope:
        return None
    plane = _level(problem, Plane(point.data_cost - gap, slope), loose, squared_slope)
    return plane and Plane(share * plane.height, share * plane.slope)


def by_newton_step(
    problem: Problem, point: Point, loose: Array, evaluate: Evaluate | None = None
) -> Plane | None:
    """That of the dual point of `proofs.newton`, for a step on the intercept and the loose columns alone."""
    survey, loss, columns = problem.survey, problem.loss, np.flatnonzero(loose)
    if survey.source is not None and not survey.rows.selects_columns:
        return None
    part = problem.kept("levelled", columns, lambda: survey.on(columns, MAX_LEVELLED))
    damping = LEAST_DAMPING * loss.has_flat_regions
    if not part.has_hessian or (damping and not loss.never_negative and survey.spikes() is not None):
        return None
    curved = None if loss.is_quadratic else curved_view(problem, point.x, damping)
    view = curved and (lambda rows: rows.with_targets(weights=curved(rows.with_all_columns()).weights))
    hessian = hessian_class(part).of(part, Penalty(), view)
    if not hessian or hessian.hides_directions or (survey.source is None and hessian.singular):
        return None
    places, step = np.append(0, 1 + columns), np.zeros(problem.shape)
    step[places] = hessian.solve((point.slope * problem.movable)[places])
    if loss.is_quadratic:
        moved = (evaluate or problem.measure)(point.x + step)
        return _level(problem, Plane(moved.data_cost, moved.slope[1:]), loose, 2 * problem.j0)
    return of_dual_point(problem, point, rows_at_step(problem, point.x, step, damping), loose)


def levelled_bound(
    problem: Problem, point: Point, wanted: float, loose: Array, level: Callable[[Array], Plane | None]
) -> Bound:
    """`level` makes a plane level along the columns that it is given. It is called only if that might do."""
    slope, sizes = point.slope[1:], problem.survey.mean_squares[1:]
    hoped = lowest_on(problem, point, Plane(point.data_cost, slope * per_feature(~loose, slope)))
    lost = float((slope[loose].T ** 2 / sizes[loose]).sum()) / (2 * problem.curvature)
    if point.cost - hoped.lowest + lost > wanted or not (plane := level(loose)):
        return NO_BOUND
    if (more := loose | loose_columns(problem, point, plane.slope)).sum() > loose.sum():
        plane = level(more)  # a slope next to 0 has changed its sign
    bound = lowest_on(problem, point, plane)
    return bound._replace(proven=problem.loss.never_negative)


def plane_bound(problem: Problem, point: Point, wanted: float, evaluate: Evaluate | None = None) -> Bound:
    """For one output. `evaluate` takes the place of a pass over the rows."""
    trivial, penalty = trivial_bound(problem), problem.penalty
    if point.cost - trivial.lowest <= wanted or not (penalty.has_cost or penalty.bounded):
        return trivial
    if np.any(penalty.free) and (loose := loose_columns(problem, point, point.slope[1:])).any():
        level = partial(by_newton_step, problem, point, evaluate=evaluate)
        return max(trivial, levelled_bound(problem, point, wanted, loose, level))
    if problem.loss.is_quadratic:  # the plane at the best intercept needs no pass
        tilt = float(point.slope[0]) * problem.intercept
        plane = Plane(point.data_cost - 0.5 * tilt * tilt, point.slope[1:] - tilt * problem.survey.mean)
        return max(trivial, lowest_on(problem, point, plane))
    hoped = lowest_on(problem, point, Plane(point.data_cost, point.slope[1:]))
    if not (problem.intercept and point.slope[0]):
        return max(trivial, hoped)
    room = wanted - (point.cost - hoped.lowest)
    return max(
        trivial, lowest_on(problem, point, _mixture(problem, point, room, evaluate or problem.measure))
    )
