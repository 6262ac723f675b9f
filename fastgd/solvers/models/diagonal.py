"""The diagonal of the Hessian, which guides L-BFGS on data whose n × n moments are out of reach."""

import itertools
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...data.summary import FLOAT64_ROUNDING
from ..lbfgs import Preconditioner, quasi_newton
from ..problem import Point, Problem
from ..progress import COST_DIGITS, NO_BOUND, Advance, Allowed, Bound
from ..proofs.estimate import estimate
from ..proofs.newton import curved_view
from ..proofs.planes import plane_bound
from ..relax.saturated import leave_out

FADING, FAINTEST = 1e-3, 1e-30  # shares of a column's first curvature: its rows saturate; the floor
MOST_EXCUSED = 1e-11  # of the cost, as the rounding of one column
COARSE = 100  # times the noise of the finest column


def _ridge(problem: Problem) -> Array:
    return np.append(0.0, np.broadcast_to(problem.penalty.l2, problem.n))


def diagonal_at(problem: Problem, x: Array, damping: float = 0.0) -> Array:
    """The Hessian's own, which fades for a column whose rows saturate."""
    moments = problem.rows.summarise(0, curved_view(problem, x, damping))
    squares = np.append(1.0, moments.variance[:-1] + moments.mean_about(problem.survey.shift) ** 2)
    return squares * (moments.weight / problem.summary.weight) + _ridge(problem)


def gains_and_noise(problem: Problem, point: Point) -> tuple[Array, Array]:
    """For each movable column, what a step on it alone would gain, and what its rounding would offer."""
    survey, free = problem.survey, problem.movable
    curvature = problem.loss.typical_curvature(point.data_cost, problem.j0) or problem.curvature
    squares = survey.mean_squares[free]
    blur = (np.append(0.0, problem.summary.rounding) * survey.raw_sizes)[free]
    gains = problem.steepest(point)[free] ** 2 / (2 * curvature * squares)
    # A larger share could hide a real gain in a column that is merely coarse.
    return gains, np.minimum(blur * blur / squares / problem.summary.n_rows, MOST_EXCUSED) * abs(point.cost)


def _decrement(problem: Problem, point: Point) -> float:
    """What a step would gain if the scaled features were uncorrelated. Rounding excuses its own column."""
    gains, noise = gains_and_noise(problem, point)
    shared = noise[problem.intercept :].min(initial=COST_DIGITS * abs(point.cost))
    return max(float(np.maximum(gains - noise, 0).sum() - shared), 0.0)


def _hides_behind_huge_entries(problem: Problem, point: Point) -> bool:
    """Whether a column owes its scale to saturated rows. The slope of its other rows then looks like none."""
    if not problem.loss.can_saturate or (spikes := problem.survey.spikes()) is None:
        return False
    faded = diagonal_at(problem, point.x) < FADING * problem.curvature * problem.survey.mean_squares
    return bool((faded & problem.movable)[1:][spikes.columns].any())


def wide_bound(problem: Problem, point: Point, wanted: float) -> Bound:
    """From the penalty, or else by the estimate if some coefficient has none."""
    bound = plane_bound(problem, point, wanted)
    if point.cost - bound.lowest <= wanted or not np.any(problem.penalty.free):
        return bound
    guess = estimate(problem, point, _decrement(problem, point), 1.0, wanted)
    return bound if guess <= bound or _hides_behind_huge_entries(problem, point) else guess


class Diagonal(Preconditioner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        squares, m, penalty = problem.survey.mean_squares, problem.summary.n_rows, problem.penalty
        if penalty.has_l2 and penalty.smooth and penalty.uniform and m < problem.n:
            # The rows span only m directions. Scaling more columns than that would spread out the
            # curvature of the rest, which is l2 alone.
            squares = np.append(1.0, np.maximum(squares[1:], np.partition(squares[1:], -m)[-m]))
        self._first = problem.curvature * squares + _ridge(problem)
        self._inverse = np.where(problem.movable, -1 / self._first, 0.0)
        self._resting = np.zeros(problem.shape, bool)
        self._has_coarse = np.any(penalty.free) and (problem.summary.rounding > FLOAT64_ROUNDING).any()
        self._iterations, self._next_try, self._relaxed = itertools.count(), 0, NO_BOUND

    def solve(self, slope: Array) -> Array:
        return self._inverse * (np.where(self._resting, 0.0, slope) if self._has_coarse else slope)

    def _rest_coarse_columns(self, point: Point) -> None:
        """Once only their rounding is left to gain from, they stay put, or they would go on to fit it."""
        gains, noise = gains_and_noise(self.problem, point)
        coarse = noise > COARSE * noise[self.problem.intercept :].min(initial=np.inf)
        resting = self._resting[self.problem.movable]
        wanted = coarse & (gains <= noise) & (resting | (gains.sum() <= noise.max(initial=0)))
        self.stale, self._resting[self.problem.movable] = (wanted != resting).any(), wanted

    def prove(self, point: Point, wanted: float) -> Bound:
        if self._has_coarse:
            self._rest_coarse_columns(point)
        return wide_bound(self.problem, point, wanted)

    def review(self, before: Point, point: Point, bound: Bound, wanted: float, ended: bool) -> Advance:
        """Watches for columns whose rows saturate, and proves what it can without those rows."""
        problem, iteration, free = self.problem, next(self._iterations), self.problem.movable
        residual, unpenalised = _decrement(problem, point), np.any(problem.penalty.free)
        settled = bound.proven and point.cost - bound.lowest <= wanted
        if settled or not (
            problem.loss.can_saturate and (unpenalised or problem.survey.spikes() is not None)
        ):
            return Advance(point, bound, residual)
        diagonal = np.fmax(diagonal_at(problem, point.x), FAINTEST * self._first)
        if (diagonal < FADING * self._first)[free].any():
            self._inverse[free] = -1 / diagonal[free]
            if ended or (before.cost - point.cost <= wanted and iteration >= self._next_try):
                relaxed, point = leave_out(problem, point, lambda _, saturated: saturated, wanted, wide)
                self._relaxed, self._next_try = max(self._relaxed, relaxed), 2 * iteration + 1
                if relaxed != NO_BOUND:  # which replaces an estimate, as that cannot see past a huge entry
                    bound = max(self._relaxed, bound if bound.proven else NO_BOUND)
        return Advance(point, bound, residual)


def wide(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    return quasi_newton(Diagonal(problem), point, allowed)
