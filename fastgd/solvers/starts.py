"""Better starts than the best constant, for problems on which Newton's method would crawl from there."""

import math

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..kernels.sums import GRADIENT, WEIGHT
from .problem import Point, Problem, cheaper, dot
from .proofs.estimate import ASSUMED_CONDITION, GRADIENT_NOISE

MARGIN = 4.0  # in h, for what the other columns add to a row


def near_a_constant(problem: Problem, constant: float) -> Point:
    """Without an intercept: the multiple of the columns' means that comes nearest to a constant h."""
    survey, x = problem.survey, np.zeros(problem.shape)
    x[1:] = np.where(problem.movable[1:], survey.mean / survey.mean_squares[1:], 0.0)
    sums = problem.rows.sums_about_zero(x, survey.padded_shift)
    size = np.divide(constant * dot(survey.mean, x[1:]), dot(x, sums[GRADIENT:]) / sums[WEIGHT])
    return problem.measure(problem.from_raw(np.nan_to_num(size) * x))


def with_one_sided_levels_far_out(problem: Problem, point: Point, wanted: float) -> Point:
    """A free dummy whose rows have no events, or one class, has its minimum at infinity.

    Newton's method would go there one unit at a time.
    """
    loss, summary, zeros = problem.loss, problem.summary, np.zeros(len(problem.survey.padded_shift))
    if not ((loss.has_log_link or loss.gives_probability) and np.any(problem.penalty.free)):
        return point

    def totals(rows: Rows) -> Array:
        sides = [rows.y, 1 - rows.y] if loss.gives_probability else [rows.y]
        return np.array([rows.transposed(rows.weighted(side), zeros)[1:] for side in sides])

    lacking = (problem.rows.reduce(totals) == 0) & summary.dummies & problem.penalty.free
    # The estimate needs such rows' slopes to be next to nothing, and not just their cost.
    far = (
        math.log(max(GRADIENT_NOISE, np.divide(wanted / ASSUMED_CONDITION, problem.baseline.size))) / 2
        - MARGIN
    )
    if not (lacking.any() and math.isfinite(far)):
        return point
    theta = problem.to_raw(point.x)
    theta[1:] = np.where(lacking[0], far, np.where(lacking[-1], -far, theta[1:]))
    return cheaper(point, problem.measure(problem.from_raw(theta)))
