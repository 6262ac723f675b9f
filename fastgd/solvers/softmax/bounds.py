"""A duality gap for softmax that rests on a penalty, and needs no Hessian of the coefficients."""

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...kernels.tasks import min_task_rows
from ..bounds import plane_bound
from ..problem import Point, dot
from .problem import SoftmaxProblem


def _bound(problem: SoftmaxProblem, point: Point) -> float:
    """Nothing penalises the intercepts, so the tangent plane at `point` must be made level along them.

    It is mixed with as little as will do of the tangent plane of a constant model.
    """
    from scipy.special import entr

    height, slope, tilt = point.data_cost - dot(point.slope, point.x), point.slope[1:], point.slope[0]
    if problem.intercept and (odds := float((tilt / problem.shares).max())) > 0:
        lift = -tilt / odds  # of that model's probabilities above the classes' shares
        other = problem.at_constant.slope[1:] + np.outer(problem.summary.mean_about(problem.shift), lift)
        height = (height + odds * entr(np.maximum(problem.shares + lift, 0)).sum()) / (1 + odds)
        slope = (slope + odds * other) / (1 + odds)
    return plane_bound(problem, point, height, slope)


def _levelled(problem: SoftmaxProblem, point: Point) -> Point:
    """After Newton's step on the intercepts alone."""
    x, shift, loss = point.x, problem.padded_shift, problem.loss

    def products(rows: Rows) -> Array:
        total = np.zeros((x.shape[1],) * 2)
        for piece in rows.pieces(x.shape[1]):
            p = loss.inverse_link(piece.predictions(x, shift))
            total += piece.weighted(p.T) @ p
        return total

    hessian = -problem.rows.reduce(products, min_rows=min_task_rows(x)) / problem.summary.weight
    np.fill_diagonal(hessian, 0)
    np.fill_diagonal(hessian, -hessian.sum(axis=1))
    if not np.isfinite(hessian).all():
        return point
    x = x.copy()
    x[0] -= np.linalg.lstsq(hessian, point.slope[0])[0]
    return problem.measure(x)


def dual_gap(problem: SoftmaxProblem, point: Point, wanted: float) -> float:
    """Passes are spent on it only if it might be `wanted`."""
    if point.cost <= wanted or not problem.penalty.has_cost:
        return point.cost
    lowest = _bound(problem, point)
    if_level = plane_bound(
        problem, point, point.data_cost - dot(point.slope[1:], point.x[1:]), point.slope[1:]
    )
    if point.cost - lowest > wanted > 2 * (point.cost - if_level):
        lowest = max(lowest, _bound(problem, _levelled(problem, point)))
    return min(point.cost, point.cost - lowest)
