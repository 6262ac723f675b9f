"""What `Batch` and `SGD` share: steps on scaled features, and knowing when to stop."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..compiler import Array
from ..errors import DivergenceError
from ..kernels.sums import GRADIENT, WEIGHT
from .auto import auto
from .problem import Point, Problem, dot, per_feature
from .quadratic import Quadratic

DIVERGED = 100  # times the larger of the first cost and J₀


class Descent:
    """A problem as seen through a scaling: z = (X − centre) / scale.

    The caller's J is `factor` times the problem's: Σw for the summed form, and otherwise 1.
    """

    def __init__(self, problem: Problem, centre: Array, scale: Array, tol: float, factor: float) -> None:
        self.problem, self.tol, self.factor = problem, tol, factor
        self.centre = centre if problem.intercept else np.zeros(problem.n)
        # A unit step on the scaled features moves x by this times the gradient about `centre`.
        self.inverse_variance = problem.free * np.append(1.0, scale**-2.0)
        self.lever = (problem.shift - self.centre) * problem.free[1:]  # of coef on b
        self.evaluate: Callable[..., Point] = Quadratic(problem) if problem.quadratic else problem.measure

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
            sums = problem.data.sums_about_zero(x, problem.padded_shift)
            return sums[GRADIENT:] / sums[WEIGHT]
        mean = summary.mean_about(problem.shift)
        level = x[0] + mean @ x[1:]
        return np.append(level, summary.covariance[:-1, :-1] @ x[1:] + level * mean)

    @cached_property
    def _lowest_cost(self) -> float:
        """A proven lower bound on J*. These solvers' own iterates say too little about it."""
        margin = min(self.tol / 100, 1e-6)
        iterates = itertools.islice(auto(self.problem, None, margin, polish=False), 1000)
        last = next((iterate for iterate in iterates if iterate.status), None)
        if last is not None and last.status == "converged":
            return last.cost - last.gap
        return 0.0 if self.problem.loss.never_negative else -math.inf

    @cached_property
    def _rounding(self) -> float:
        return self.problem.rounding(self.problem.constant)

    def converged(self, point: Point, gain: float) -> bool:
        """`gain` is what the last iteration took off the cost. The bound is sought once it is small."""
        if not self.tol:
            return False
        allowed = self.tol * self.problem.unit_of_tol(point) + self._rounding
        if self.problem.trivial_gap(point) <= allowed:
            return True
        worth_asking = self.problem.quadratic or gain <= 10 * allowed
        return worth_asking and point.cost - self._lowest_cost <= allowed

    def check(self, cost: float, first_cost: float, lr: float, safe_step: Callable[[], float] | None) -> None:
        """Raises if the cost has diverged. No step is known to be safe for an optimizer."""
        if cost <= DIVERGED * max(abs(first_cost), self.problem.cost_size) + self._rounding:
            return
        cure = "Use a smaller lr"
        if safe_step:  # a tenth is taken off, so that the step is still safe as printed
            cure = f"lr={0.9 * safe_step():.2g} would work, and lr=None picks a step itself"
        raise DivergenceError(
            f"the step of {lr:g} is too large: the cost went from {self.factor * first_cost:.6g} to "
            f"{self.factor * cost:.6g}. {cure}",
            [self.factor * cost],
        )
