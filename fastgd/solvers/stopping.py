"""Bounds on the gap J − J*. A solver stops on one of these, and never on a small change in cost."""

import math

import numpy as np

from ..data.source import Rows
from ..data.summary import Array
from ..losses import HUBER, LOGISTIC, curvature
from .metric import Metric
from .problem import EPS, Point, Problem, dot

# What is assumed where no bound is in reach: of the scaled features' condition number, and of how
# much flatter than its typical curvature the cost can be along the intercept.
ASSUMED_CONDITION, ASSUMED_FLATNESS = 1e8, 1e3


def _slope_to_gap(problem: Problem, point: Point) -> float:
    """Turns a squared slope into a cost: one over twice the loss's typical curvature."""
    kind, delta = problem.loss
    if kind == LOGISTIC:
        return 2 / max(point.data_cost, EPS * problem.baseline)
    return 0.5 + problem.baseline / delta / delta if kind == HUBER else 0.5


def dual_gap(problem: Problem, point: Point) -> float:
    """A bound from the gradient alone. Without a penalty it is J itself, as no loss is negative.

    The data cost lies above its tangent plane, and so above any share of that plane. The
    penalised minimum of the share is known in closed form.
    """
    if not (problem.l1 or problem.l2):
        return point.cost
    coef, slope = point.x[1:], point.slope[1:] * problem.free[1:]
    pull = -slope if problem.positive else np.abs(slope)
    plane = point.data_cost - dot(slope, coef)
    bound = plane * problem.l1 / max(float(pull.max()), problem.l1) if problem.l1 else 0.0
    if problem.l2:
        excess = np.maximum(pull - problem.l1, 0)
        bound = max(bound, plane - dot(excess, excess) / (2 * problem.l2))
    along_intercept = (
        ASSUMED_FLATNESS * _slope_to_gap(problem, point) * point.slope[0] ** 2 * problem.intercept
    )
    return min(point.cost, point.cost - bound + along_intercept)


def first_order_gap(problem: Problem, point: Point) -> float:
    """`dual_gap`, or a cautious estimate where there is no penalty to give one."""
    if problem.l1 or problem.l2:
        return dual_gap(problem, point)
    scaled = problem.steepest(point)[problem.free] ** 2 / problem.mean_squares[problem.free]
    return min(point.cost, ASSUMED_CONDITION * _slope_to_gap(problem, point) * float(scaled.sum()))


def newton_gap(problem: Problem, point: Point, metric: Metric, damping: float, wanted: float) -> float:
    """A bound for Huber or logistic loss. A pass is spent on it only if it might be `wanted`.

    The slopes that the rows would have after Newton's step, were the loss quadratic, satisfy the
    dual problem's constraint. If the loss can have those slopes, they prove a bound.
    """
    predicted, fallback = metric.gap(point), dual_gap(problem, point)
    if fallback <= wanted or not 2 * predicted <= wanted:
        return fallback
    step = metric.solve(problem.steepest(point))
    if problem.loss[0] == HUBER:
        return min(fallback, predicted + _huber_excess(problem, point, step, damping))
    # Logistic slopes are possible if no h moves by more than 1. Classes that can be separated
    # never get there, and are done when the gain is lost in rounding.
    extent = np.maximum(problem.summary.high[:-1] - problem.shift, problem.shift - problem.summary.low[:-1])
    reach = abs(step[0]) + dot(np.abs(step[1:]), extent)
    return 2 * predicted if reach <= 1 or predicted <= 64 * EPS * problem.baseline else fallback


def _huber_excess(problem: Problem, point: Point, step: Array, damping: float) -> float:
    x, shift, loss, delta = point.x, problem.padded_shift, problem.loss, problem.loss[1]

    def measure(rows: Rows) -> tuple[float, float]:
        h = rows.predictions(x, shift)
        residual, change = h - rows.y, curvature(loss, h, rows.y, damping) * rows.predictions(step, shift)
        slope = np.clip(residual, -delta, delta)
        counted = rows.weighted(np.ones(rows.n_rows)) > 0
        excess = rows.weighted(np.where(counted, change * (slope - residual), 0))
        return float(excess.sum()), float(np.abs(slope + change).max(where=counted, initial=delta))

    excess, steepest = problem.rows.reduce(measure, lambda a, b: (a[0] + b[0], max(a[1], b[1])))
    # Slopes beyond delta are scaled back, which costs the bound that share of J.
    total = max(excess, 0) / problem.summary.weight + (1 - delta / steepest) * point.cost
    return total if math.isfinite(total) else math.inf
