"""Newton's method by conjugate gradients, for several large groups of dummies, such as sets of fixed effects.

Their Hessian is too large to factorise, but close to its own diagonal, and a product with it is a cheap pass.
The proof, or the estimate, is that of all wide data: it looks at the gradient, and not at these steps.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...kernels.sums import GRADIENT
from ..newton import Damping, Model, newton
from ..problem import Point, Problem, cheaper, dot
from ..progress import Advance, Allowed, until_stalled
from ..proofs.estimate import ASSUMED_CONDITION, GRADIENT_NOISE
from ..proofs.newton import curved_view
from .diagonal import wide, wide_bound

MAX_PRODUCTS = 500  # for one step
FORCING = 0.01  # the largest share of the squared gradient that a step may leave
FLOOR = 1e-14  # of a column's typical curvature; added to its own, so that no step runs off with rounding
PATIENCE = 4  # steps that may gain next to nothing


class Conjugate(Model):
    def __init__(self, problem: Problem, point: Point, damping: Damping, wanted: float) -> None:
        super().__init__(problem, point)
        survey, self._rows, moments = problem.survey, problem.rows, problem.summary
        if not problem.loss.is_quadratic:
            self._rows = self._rows.viewed(curved_view(problem, point.x, damping.level))
            moments = self._rows.summarise(0)
        self._weight = moments.weight / problem.summary.weight
        self._ridge = np.append(0.0, problem.penalty.l2 + FLOOR * problem.curvature * survey.mean_squares[1:])
        mean, variance = moments.mean_about(survey.shift), moments.variance[:-1]
        self._mean = mean * problem.intercept
        diagonal = (
            self._weight * (variance if problem.intercept else variance + mean * mean) + self._ridge[1:]
        )
        self._inverse = np.where(problem.movable, 1 / np.append(self._weight, diagonal), 0.0)
        self._wanted = wanted

    def _preconditioned(self, slope: Array) -> Array:
        """By the diagonal that is left once the intercept has been eliminated."""
        result = slope.copy()
        result[1:] -= slope[0] * self._mean
        result *= self._inverse
        result[0] -= dot(self._mean, result[1:])
        return result

    def _times_hessian(self, direction: Array) -> Array:
        problem = self.problem
        sums = self._rows.sums_about_zero(direction, problem.survey.padded_shift)
        return (sums[GRADIENT:] / problem.summary.weight + self._ridge * direction) * problem.movable

    def step(self) -> Array:
        problem, size = self.problem, self.problem.baseline.size
        step, residual = np.zeros(problem.shape), -problem.smooth_slope(self.point)
        direction = self._preconditioned(residual)
        left = self.gain = dot(residual, direction)
        # A quadratic model is exact. Any other is solved only about as well as it predicts.
        enough = max(self._wanted / ASSUMED_CONDITION / 4, GRADIENT_NOISE * size)
        if not (problem.loss.is_quadratic and np.any(problem.penalty.free)):
            enough = max(enough, left * min(FORCING, math.sqrt(abs(left) / size)))
        for _ in range(MAX_PRODUCTS):
            product = self._times_hessian(direction)
            if not (curvature := dot(direction, product)) > 0:
                break
            step += left / curvature * direction
            residual -= left / curvature * product
            following = self._preconditioned(residual)
            before, left = left, dot(residual, following)
            if left <= enough:
                break
            direction = following + left / before * direction
        return step


def _with_one_sided_levels_far_out(problem: Problem, point: Point, wanted: float) -> Point:
    """A free dummy whose rows have no events, or one class, has its minimum at infinity.

    Newton's method would go there one unit at a time.
    """
    loss, summary, zeros = problem.loss, problem.summary, np.zeros(len(problem.survey.padded_shift))
    if not (loss.has_log_link or loss.gives_probability):
        return point

    def totals(rows: Rows) -> Array:
        sides = [rows.y, 1 - rows.y] if loss.gives_probability else [rows.y]
        return np.array([rows.transposed(rows.weighted(side), zeros)[1:] for side in sides])

    mean, variance = summary.mean[:-1], summary.variance[:-1]
    dummy = (
        (summary.low[:-1] == 0) & (summary.high[:-1] == 1) & np.isclose(variance, mean * (1 - mean), atol=0)
    )
    lacking = (problem.rows.reduce(totals) == 0) & dummy & problem.penalty.free
    # The estimate needs such rows' slopes to be next to nothing, and not just their cost.
    far = math.log(max(wanted / ASSUMED_CONDITION / problem.baseline.size, GRADIENT_NOISE)) / 2 - 2
    if not lacking.any():
        return point
    theta = problem.to_raw(point.x)
    theta[1:] = np.where(lacking[0], far, np.where(lacking[-1], -far, theta[1:]))
    return cheaper(point, problem.measure(problem.from_raw(theta)))


def conjugate_newton(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    """If its steps stall, L-BFGS takes over."""
    point = _with_one_sided_levels_far_out(problem, point, allowed(point))
    for advance in until_stalled(newton(Conjugate, wide_bound, problem, point, allowed), PATIENCE):
        point = advance.point
        yield advance
    yield from wide(problem, point, allowed)
