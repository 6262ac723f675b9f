"""What `Batch` and `SGD` share: steps on scaled features, and knowing when to stop."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ...compiler import Array
from ...errors import DivergenceError
from ...kernels.sums import GRADIENT, WEIGHT
from ..direct.quadratic import Quadratic
from ..driver import auto
from ..problem import Point, Problem, dot, per_feature
from ..progress import Iterate, rounding, trivial_bound, unit_of_tol, until_ended

DIVERGED = 100  # times the larger of the first cost and J₀
PROOF_TOL = 1e-6  # the loosest to which "auto" is run for a bound on J*
# Its iterations that SGD may spend: a few, or more on little data, and then one for every few epochs.
FIRST_ITERATIONS, UNNOTICED_WORK, EPOCHS_PER_ITERATION = 3, 1 << 28, 3


class Descent:
    """A problem as seen through a scaling: z = (X − centre) / scale.

    The caller's J is `factor` times the problem's: Σw for the summed form, and otherwise 1.
    """

    def __init__(self, problem: Problem, centre: Array, scale: Array, tol: float, factor: float) -> None:
        self.problem, self.tol, self.factor = problem, tol, factor
        self.centre = centre if problem.intercept else np.zeros(problem.n)
        # A unit step on the scaled features moves x by this times the gradient about `centre`.
        self.inverse_variance = problem.movable * np.append(1.0, scale**-2.0)
        self.lever = (problem.survey.shift - self.centre) * problem.movable[1:]  # of coef on b
        self.evaluate: Callable[..., Point] = Quadratic(problem) if problem.quadratic else problem.measure
        self._prover: Iterator[Iterate] | None = None
        self._bound, self._best_cost, self._credit = trivial_bound(problem), math.inf, math.inf

    def direction(self, slope: Array) -> Array:
        """What a unit step takes from (the intercept about `centre`, coef)."""
        direction = slope.copy()
        direction[1:] += slope[0] * per_feature(self.lever, slope)
        return direction * per_feature(self.inverse_variance, slope)

    @cached_property
    def steepness(self) -> float:
        """The largest curvature of the data cost on the scaled features, by power iteration.

        A step of up to twice its inverse lowers the cost, so the estimate need not be close.
        """
        root = np.sqrt(self.inverse_variance)
        if not root.any():
            return 1.0
        vector = np.random.default_rng(0).normal(size=len(root)) * (root > 0)
        value = 0.0
        for turn in range(200):
            x = root * vector / math.hypot(*vector)
            x[0] += dot(self.lever, x[1:])
            vector = np.divide(
                self.direction(self._second_moments(x)), root, np.zeros(len(x)), where=root > 0
            )
            previous, value = value, math.hypot(*vector)
            if value < 1.01 * previous and turn > math.log2(len(root)) + 8:
                break
        return self.problem.curvature * value

    def _second_moments(self, x: Array) -> Array:
        """AᵀWA·x / Σw, for A = [1, X − shift]."""
        problem, summary = self.problem, self.problem.summary
        if summary.wide:
            sums = problem.rows.sums_about_zero(x, problem.survey.padded_shift)
            return sums[GRADIENT:] / sums[WEIGHT]
        mean = summary.mean_about(problem.survey.shift)
        level = x[0] + mean @ x[1:]
        return np.append(level, summary.covariance[:-1, :-1] @ x[1:] + level * mean)

    @cached_property
    def _rounding(self) -> float:
        return rounding(self.problem, self.problem.baseline.x, abs(self.problem.j0))[0]

    def _seek_bound(self, point: Point, allowed: float) -> None:
        """These solvers' own iterates say too little about J*, so "auto" runs beside them, from here.

        It pauses once it has a proof, or a point so much better that no proof is possible yet.
        """
        if self._prover is None:
            self._prover = until_ended(
                auto(self.problem, point.x, min(self.tol / 100, PROOF_TOL), polish=False)
            )
        while point.cost - self._bound.lowest > allowed >= point.cost - self._best_cost and self._credit >= 1:
            if (found := next(self._prover, None)) is None:
                return
            self._bound, self._best_cost = max(self._bound, found.bound), min(self._best_cost, found.cost)
            self._credit -= 1

    def judged(self, point: Point, gain: float) -> Iterate:
        """`gain` is what the last iteration took off the cost. A bound is sought once it is small."""
        problem, status = self.problem, None
        if self.tol:
            allowed = self.tol * unit_of_tol(problem, point) + self._rounding
            self._credit += 1 / EPOCHS_PER_ITERATION
            worth_asking = problem.quadratic or gain <= 10 * allowed
            if worth_asking and point.cost - self._bound.lowest > allowed:
                self._seek_bound(point, allowed)
            trivially = point.cost - trivial_bound(problem).lowest <= allowed
            status = (
                "converged"
                if trivially or (worth_asking and point.cost - self._bound.lowest <= allowed)
                else None
            )
        return Iterate(problem.to_raw(point.x), point.cost, status, self._bound)

    def ration_proof(self) -> None:
        """Lets the proof cost no more than the epochs so far, beyond an amount that nobody would notice."""
        work = self.problem.summary.n_rows * math.prod(self.problem.shape)
        self._credit = max(FIRST_ITERATIONS, UNNOTICED_WORK / work)

    def check(self, cost: float, first_cost: float, lr: float, safe_step: Callable[[], float] | None) -> None:
        """Raises if the cost has diverged. No step is known to be safe for an optimizer."""
        if cost <= DIVERGED * max(abs(first_cost), self.problem.baseline.size) + self._rounding:
            return
        cure = "Use a smaller lr"
        if safe_step:  # a tenth is taken off, so that the step is still safe as printed
            cure = f"lr={0.9 * safe_step():.2g} would work, and lr=None picks a step itself"
        raise DivergenceError(
            f"the step of {lr:g} is too large: the cost went from {self.factor * first_cost:.6g} to "
            f"{self.factor * cost:.6g}. {cure}",
            [self.factor * cost],
        )
