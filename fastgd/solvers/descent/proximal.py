"""Proximal Newton steps on a stream, where plain SGD steps are unsafe or far too short.

The earlier rows are kept as a quadratic about the model so far, whose Hessian is their moments under
the loss's curvature, or for many features just its diagonal. Each chunk is minimised together with that
quadratic. So no step can overshoot, and none depends on the units of X or y.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...compiler import Array
from ...data.summary import Summary
from ...losses import Loss
from ..lbfgs import lbfgs
from ..problem import Point, Problem, dot

MAX_FEATURES = 128  # for a full Hessian, which is factorised for each chunk
MAX_STEPS = 100
ENOUGH = 1e-3  # of the gain so far; it may be left to gain


@dataclass(frozen=True, eq=False, kw_only=True)
class _Anchored(Problem):
    """The cost of a chunk, plus the quadratic of the earlier rows, over the weight of the chunk."""

    anchor: Array
    earlier: Summary
    typical_curvature: float
    chunk_weight: float

    @cached_property
    def _hessian(self) -> tuple[float, Array, Array]:
        """The intercept's curvature, the centre that decouples it, and the coefficients' matrix or diagonal.

        The earlier rows may not span all axes. So each gets n typical rows more, which makes a first step
        about as long as a safe one of SGD.
        """
        summary, earlier, n = self.summary, self.earlier, self.n
        row = self.typical_curvature * summary.weight / summary.n_counted
        mean = earlier.mean_about(self.survey.shift)
        spread = summary.variance[:n] if self.intercept else self.survey.mean_squares[1:]
        ridge = np.where(
            self.movable[1:], n * row * spread + self.penalty.l2 * (summary.weight - self.chunk_weight), 1.0
        )
        pull = mean * (0.0 if self.intercept else earlier.weight)
        if earlier.wide:
            matrix = np.maximum(earlier.scatter[:n], 0) + pull * mean + ridge
        else:
            matrix = (earlier.scatter[:n, :n] + np.outer(pull, mean)) * np.outer(
                self.movable[1:], self.movable[1:]
            )
            matrix += np.diag(ridge + 1e-12 * matrix.diagonal())  # which outweighs its rounding
        centre = mean * self.movable[1:] * self.intercept
        return (earlier.weight + row) / self.chunk_weight, centre, matrix / self.chunk_weight

    @cached_property
    def _inverse(self) -> Array:
        if (matrix := self._hessian[2]).ndim == 1:
            return 1 / matrix
        units = np.outer(*[matrix.diagonal() ** -0.5] * 2)
        return np.linalg.inv(matrix * units) * units

    def measure(self, x: Array, gradient: bool = True) -> Point:
        (weight, centre, matrix), move, point = self._hessian, x - self.anchor, super().measure(x)
        level = weight * (move[0] + dot(centre, move[1:]))
        slope = np.append(level, _times(matrix, move[1:]) + level * centre)
        return self.point(x, point.data_cost + 0.5 * dot(slope, move), point.slope + slope)

    def solve(self, slope: Array) -> Array:
        weight, centre, _ = self._hessian
        coef = -_times(self._inverse, slope[1:] - slope[0] * centre)
        return np.append(-slope[0] / weight - dot(centre, coef), coef) * self.movable


def _times(matrix: Array, vector: Array) -> Array:
    return matrix * vector if matrix.ndim == 1 else matrix @ vector


def first_moments(summary: Summary, weight: float) -> Summary:
    """Stands for rows of this total weight and curvature, of which only each column's spread is known."""
    scatter = summary.variance * weight
    return replace(
        summary, weight=weight, scatter=scatter if summary.n_features > MAX_FEATURES else np.diag(scatter)
    )


def proximal_step(
    problem: Problem, loss: Loss, x: Array, earlier: Summary, curvature: float, chunk_weight: float
) -> Array:
    """The minimum of the chunk's cost plus the quadratic about x. `curvature` is that of a typical row."""
    fields = problem.survey, loss, problem.penalty, problem.baseline
    anchored = _Anchored(
        *fields, anchor=x, earlier=earlier, typical_curvature=curvature, chunk_weight=chunk_weight
    )
    first = anchored.measure(x)
    while not first.cost < 1e100 and x[1:].any():  # a far row has overflowed, so start nearer to a constant
        x = np.append(
            x[0] + 0.5 * dot(problem.summary.mean_about(problem.survey.shift), x[1:]) * problem.intercept,
            0.5 * x[1:],
        )
        first = anchored.measure(x)
    point = first
    for better in itertools.islice(lbfgs(anchored, first, anchored.solve), MAX_STEPS):
        point, slope = better, anchored.smooth_slope(better)
        if -dot(slope, anchored.solve(slope)) <= ENOUGH * min(first.cost - point.cost, abs(point.cost)):
            break
    return point.x
