"""The Hessian of J: Newton's step, and the gap that it predicts."""

from collections.abc import Callable

import numpy as np

from ..data.source import Rows
from ..data.summary import Array, Summary
from . import active_set
from .problem import Point, Problem
from .whitening import whiten


class Metric:
    """Built from `scale` times the moments of the rows as `view` weights them.

    The intercept is eliminated by centring, and the rest is scaled to a unit diagonal.
    """

    def __init__(
        self,
        problem: Problem,
        moments: Summary,
        view: Callable[[Rows], Rows] = lambda rows: rows,
        scale: float = 1.0,
    ) -> None:
        self._problem, self._moments, self._view = problem, moments, view
        self._mass = scale * moments.weight / problem.summary.weight
        self._mean = moments.mean_about(problem.shift)
        hessian = moments.covariance[:-1, :-1]
        hessian = self._mass * (hessian if problem.intercept else hessian + np.outer(self._mean, self._mean))
        diagonal = hessian.diagonal() + problem.l2
        (self._free,) = np.nonzero(problem.free[1:] & (diagonal > 0))
        self._unit = diagonal[self._free] ** -0.5
        self._hessian = hessian[self._free[:, None], self._free] * self._unit[:, None] * self._unit
        np.fill_diagonal(self._hessian, 1.0)
        noise = np.sqrt(self._mass * (moments.variance + moments.mean**2))[self._free] * self._unit
        self._basis = whiten(self._hessian, noise, self._remeasure if problem.source else None)
        self.rank = self._basis.shape[1]
        self.singular = self.rank < len(self._free)
        self.sensitivity = float(np.square(self._basis).sum())  # about the condition number

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        problem, moments, view = self._problem, self._moments, self._view
        raw = np.zeros((problem.n, directions.shape[1]))
        raw[self._free] = directions * self._unit[:, None]
        origin, offset = moments.origin[:-1] * problem.intercept, moments.offset[:-1] * problem.intercept
        products = problem.rows.reduce(lambda rows: view(rows).probe(origin, offset, raw))
        products *= self._mass / moments.weight
        cross = (products[: problem.n] + problem.l2 * raw)[self._free] * self._unit[:, None]
        return cross, products[problem.n :] + problem.l2 * raw.T @ raw

    def _reduced(self, slope: Array) -> Array:
        return (slope[1:] - slope[0] * self._mean)[self._free] * self._unit

    def _with_intercept(self, slope: Array, coef: Array) -> Array:
        b = -slope[0] / self._mass - self._mean @ coef if self._problem.intercept else 0.0
        return np.concatenate([[b], coef])

    def solve(self, slope: Array) -> Array:
        """−H⁻¹·slope"""
        coef = np.zeros(self._problem.n)
        coef[self._free] = -self._unit * (self._basis @ (self._reduced(slope) @ self._basis))
        return self._with_intercept(slope, coef)

    def step(self, point: Point) -> Array:
        """To the minimum of the quadratic model plus the penalties."""
        problem, slope = self._problem, self._problem.smooth_slope(point)
        if problem.smooth:
            return self.solve(slope)
        coef, l1 = point.x[1:].copy(), problem.l1 * self._unit
        start = coef[self._free] / self._unit
        coef[self._free] = self._unit * active_set.minimise(
            self._hessian, self._reduced(slope), start, l1, problem.positive
        )
        return self._with_intercept(slope, coef - point.x[1:])

    def gap(self, point: Point) -> float:
        """How far the quadratic model is above its minimum. With `l1` or `positive`, a bound."""
        slope = self._problem.steepest(point)
        reduced = self._reduced(slope)
        gap = 0.5 * (slope[0] ** 2 / self._mass + np.square(reduced @ self._basis).sum())
        if self.singular and not self._problem.smooth:
            # Along dependent columns the penalty may still fall, in a straight line.
            reach = np.linalg.norm(point.x[1:][self._free] / self._unit) + np.sqrt(point.cost)
            gap += 4 * np.linalg.norm(reduced) * reach
        return float(gap)
