"""Bounds on the gap J − J* that need only gradients. No solver stops on a small change in cost."""

import math
from collections.abc import Callable

import numpy as np

from ..compiler import Array
from .problem import EPS, Point, Problem, dot, per_feature


def plane_bound(problem: Problem, point: Point, height: float, slope: Array) -> float:
    """A lower bound on J*, from a plane `height + slope @ coef` that lies under the data cost.

    With l2, the penalised plane has its minimum in closed form. With l1, the largest share of the
    plane that l1 can outweigh has its minimum at 0, and the remaining share of the data cost is at
    least 0. If the loss can be negative, an estimate stands in for that 0.
    """
    l1, l2, positive = problem.penalty
    pull, bound = (-slope if positive else np.abs(slope)) * per_feature(problem.free[1:], slope), -math.inf
    if l1:
        share = l1 / max(float(pull.max()), l1)
        least = 0.0 if problem.loss.never_negative else point.cost - 10 * problem.cost_size
        bound = share * height + (1 - share) * least
    if l2:
        excess = np.maximum(pull - l1, 0)
        bound = max(bound, height - dot(excess, excess) / (2 * l2))
    return bound


def dual_gap(problem: Problem, point: Point, wanted: float, evaluate: Callable[[Array], Point]) -> float:
    """A bound that rests on a penalty. A pass is spent on it only if it might be `wanted`.

    The data cost lies above its tangent planes, and above any mixture of them. Nothing penalises
    the intercept, so two planes from either side of its best value are mixed to have no slope along it.
    """
    trivial = problem.trivial_gap(point)
    if trivial <= wanted or not problem.penalty.has_cost:
        return trivial
    coef, level = point.x[1:], float(point.slope[0]) * problem.intercept

    def gap(height: float, slope: Array) -> float:
        return min(trivial, point.cost - plane_bound(problem, point, height - dot(slope, coef), slope))

    if problem.loss.is_quadratic:  # the plane at the best intercept needs no pass
        mean = problem.summary.mean_about(problem.shift)
        return gap(point.data_cost - 0.5 * level * level, point.slope[1:] - level * mean)
    alone = gap(point.data_cost, point.slope[1:])
    if not level:
        return alone
    stride = math.copysign(max(2 * abs(level) / problem.curvature, 4 * EPS * abs(point.x[0])), level)
    for _ in range(12 if alone + level * stride <= wanted else 0):
        other = evaluate(np.append(point.x[0] - stride, coef))
        if other.slope[0] * level <= 0:
            share = level / (level - float(other.slope[0]))
            height = point.data_cost + share * (other.data_cost - point.data_cost + other.slope[0] * stride)
            return gap(height, point.slope[1:] + share * (other.slope[1:] - point.slope[1:]))
        stride *= 30
    return trivial
