"""Newton's method by conjugate gradients, for a Hessian that is too large to factorise.

A product with it is one pass. It suits several large groups of dummies, such as sets of fixed effects, whose
Hessian is close to its diagonal. It also takes over a ridge problem on which L-BFGS crawls.
The proof, or the estimate, is that of all wide data: it looks at the gradient, and not at these steps.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...kernels.sums import GRADIENT
from ...losses import LEAST_SQUARES
from ..newton import Damping, Model, newton
from ..problem import Point, Problem, dot
from ..progress import Advance, Allowed, until_stalled
from ..proofs.estimate import ASSUMED_CONDITION, GRADIENT_NOISE
from ..proofs.newton import curved_view
from .diagonal import gains_and_noise, wide, wide_bound

MAX_STEPS, MAX_PRODUCTS = 80, 500  # the latter for each step
LBFGS_ITERATIONS = 40  # which are enough where the Hessian is well conditioned
FORCING = 0.01  # the largest share of the squared gradient that a step may leave
FLOOR = 1e-14  # of a column's typical curvature; added to its own, so that no step runs off with rounding
NOISE_MARGIN = 1000  # times what the rounding of the columns offers, at which L-BFGS takes over
SATURATED = 1e-9  # of its typical curvature, under which a column has next to none
LONGEST = 2.0  # step of a dummy's coefficient, where the curvature is exponential
PATIENCE = 4  # steps that may gain next to nothing


def _noise(problem: Problem, point: Point) -> float:
    """A squared gradient under which these steps might go on to fit the rounding of a coarse column."""
    return NOISE_MARGIN * float(gains_and_noise(problem, point)[1].max(initial=0))


class Conjugate(Model):
    def __init__(self, problem: Problem, point: Point, damping: Damping, wanted: float) -> None:
        super().__init__(problem, point)
        survey, rows, moments = problem.survey, problem.rows, problem.summary
        if not problem.loss.is_quadratic:
            rows = rows.viewed(curved_view(problem, point.x, damping.level))
            moments = rows.summarise(0)
        self._rows = rows.viewed(lambda rows: rows.about_zero())
        self._slope, typical = problem.smooth_slope(point), problem.curvature * survey.mean_squares
        self._ridge = np.append(0.0, problem.penalty.l2 + FLOOR * typical[1:])
        mean, variance = moments.mean_about(survey.shift), moments.variance[:-1]
        self._mean = mean * problem.intercept
        squares = np.append(1.0, variance if problem.intercept else variance + mean * mean)
        diagonal = squares * (moments.weight / problem.summary.weight) + self._ridge
        # The squared gradient that the estimate needs. Saturated columns rest once they are under it.
        self._enough = max(wanted / ASSUMED_CONDITION / 4, GRADIENT_NOISE * problem.baseline.size)
        resting = problem.movable & (diagonal < SATURATED * typical)
        resting &= (self._slope[resting] ** 2 / typical[resting]).sum() <= self._enough
        self._inverse = np.where(problem.movable & ~resting, 1 / diagonal, 0.0)

    def _preconditioned(self, slope: Array) -> Array:
        """By the diagonal that is left once the intercept has been eliminated."""
        result = slope.copy()
        result[1:] -= slope[0] * self._mean
        result *= self._inverse
        result[0] -= dot(self._mean, result[1:])
        return result

    def _times_hessian(self, direction: Array) -> Array:
        problem = self.problem
        sums = self._rows.sums(direction, problem.survey.padded_shift, LEAST_SQUARES)
        return (sums[GRADIENT:] / problem.summary.weight + self._ridge * direction) * problem.movable

    def step(self) -> Array:
        """Where the curvature is exponential, a rare level's step can overshoot, and is cut short."""
        problem, step = self.problem, self._solved()
        if not problem.loss.safe_move or np.abs(step[1:]).max() <= LONGEST:
            return step
        cut = np.where(problem.summary.dummies, step[1:].clip(-LONGEST, LONGEST) - step[1:], 0.0)
        shorter = step + np.append(dot(problem.survey.shift, cut), cut)
        return shorter if dot(self._slope, shorter) < 0.5 * dot(self._slope, step) else step

    def _solved(self) -> Array:
        problem, size = self.problem, self.problem.baseline.size
        step, residual = np.zeros(problem.shape), -self._slope
        direction = self._preconditioned(residual)
        left = self.gain = dot(residual, direction)
        # A quadratic model is exact. Any other is solved only about as well as it predicts.
        enough = max(self._enough, _noise(problem, self.point))
        if not (problem.loss.is_quadratic and np.any(problem.penalty.free)):
            enough = max(enough, left * min(FORCING, np.sqrt(np.divide(abs(left), size))))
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


def conjugate_newton(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    """If its steps stall, L-BFGS takes over."""
    steps = until_stalled(newton(Conjugate, wide_bound, problem, point, allowed), PATIENCE)
    for advance in itertools.islice(steps, MAX_STEPS):
        point = advance.point
        yield advance
        if advance.residual <= _noise(problem, point):
            break
    yield from wide(problem, point, allowed)


def wide_ridge(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    for advance in itertools.islice(wide(problem, point, allowed), LBFGS_ITERATIONS):
        point = advance.point
        yield advance
    yield from conjugate_newton(problem, point, allowed)
