"""Squared loss from the moments: O(n²) an evaluation, in place of a pass over the rows."""

import numpy as np

from ...compiler import Array
from ...penalty import EPS
from ..problem import Point, Problem, dot

CANCELLATION = 1e-6  # a cost this small beside the terms that sum to it has ten digits left


class Quadratic:
    """The cost, expanded about a point where it is known.

    Near an exact fit the expansion cancels. It then takes a new point from the rows, if they are
    at hand.
    """

    def __init__(self, problem: Problem) -> None:
        summary, covariance = problem.summary, problem.summary.covariance
        self._problem = problem
        self._covariance = covariance[:-1, :-1]
        self._spread = np.sqrt(summary.variance[:-1])
        self._mean = problem.survey.mean
        self._negligible = 1e-24 * problem.j0
        # The residual's mean is kept apart from its variance, so neither offset eats the other.
        self._anchor = np.append(summary.origin[-1], np.zeros(problem.n))
        self._level, self._half_variance = -float(summary.mean_remainder[-1]), 0.5 * float(covariance[-1, -1])
        self._slope = -covariance[-1, :-1]

    def _terms(self, x: Array) -> float:
        reach = dot(np.abs(x[1:] - self._anchor[1:]), self._spread)
        return self._half_variance + 0.5 * reach * reach

    def expand(self, x: Array) -> Point:
        move = x - self._anchor
        coef = move[1:]
        product = self._covariance @ coef
        level = self._level + float(move[0]) + dot(self._mean, coef)
        half_variance = self._half_variance + dot(coef, self._slope) + 0.5 * dot(coef, product)
        slope = np.empty(len(x))
        slope[0], slope[1:] = level, self._slope + product + level * self._mean
        return self._problem.point(x, max(half_variance, 0.0) + 0.5 * level * level, slope)

    def cancelled(self, point: Point) -> bool:
        terms = self._terms(point.x)
        return point.cost < CANCELLATION * terms and terms > self._negligible

    def error(self, point: Point) -> float:
        """A bound on the rounding of the cost that `expand` gives."""
        return 32 * EPS * self._terms(point.x)

    def __call__(self, x: Array, gradient: bool = True) -> Point:
        point = self.expand(x)
        if self._problem.survey.source is None or not self.cancelled(point):
            return point
        point = self._problem.measure(x)
        self._anchor, self._level = x.copy(), float(point.slope[0])
        self._half_variance = point.data_cost - 0.5 * self._level * self._level
        self._slope = point.slope[1:] - self._level * self._mean
        return point
