"""The Hessian of J: Newton's step, and the gap that it predicts."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..compiler import Array
from ..data.source import View
from ..data.summary import Summary
from ..penalty import Penalty
from .active_set import ActiveSet
from .problem import Point, Problem
from .whitening import USABLE, whiten


class Scaled(NamedTuple):
    """A Hessian with the intercept eliminated by centring, and the rest scaled to a unit diagonal."""

    free: Array  # the coefficients that it has
    unit: Array
    matrix: Array
    noise: Array  # the size of each column's rounding, on that scale
    mean: Array  # of all the columns, about the shift


def scaled_moments(problem: Problem, moments: Summary, weight: float) -> Scaled:
    mean, hessian = moments.mean_about(problem.shift), moments.covariance[:-1, :-1]
    hessian = weight * (hessian if problem.intercept else hessian + np.outer(mean, mean))
    diagonal = hessian.diagonal() + problem.penalty.l2
    (free,) = np.nonzero(problem.free[1:] & (diagonal > 0))
    unit = diagonal[free] ** -0.5
    matrix = (hessian if len(free) == len(hessian) else hessian[free[:, None], free]) * unit[:, None] * unit
    np.fill_diagonal(matrix, 1.0)
    sizes = np.sqrt(weight * (moments.variance + moments.mean**2))[:-1]
    return Scaled(free, unit, matrix, (moments.rounding * sizes)[free] * unit, mean)


class Hessian:
    """Built from `scale` times the moments of the rows as `view` weights them."""

    def __init__(
        self,
        problem: Problem,
        moments: Summary,
        view: View = lambda rows: rows,
        scale: float = 1.0,
    ) -> None:
        self._problem, self._moments, self._view = problem, moments, view
        self._weight = scale * moments.weight / problem.summary.weight
        self._free, self._unit, self._matrix, noise, self._mean = scaled_moments(
            problem, moments, self._weight
        )
        self._basis = whiten(self._matrix, noise, self._remeasure if problem.source else None)
        self.rank = self._basis.shape[1]
        self.singular = self.rank < problem.free[1:].sum()
        self.sensitivity = float(np.square(self._basis).sum())  # about the condition number

    @cached_property
    def hides_directions(self) -> bool:
        """Whether it lacks a direction in which the columns are not dependent.

        A few huge or heavy rows can drown what the others say, and so can a curvature near 0.
        """
        if not self.singular:
            return False
        plain = replace(self._problem, penalty=Penalty())
        rank = Hessian(plain, self._moments, self._view).rank if self._problem.penalty.l2 else self.rank
        if (spikes := self._problem.spikes) is not None:
            if not self._problem.penalty.smooth and self.sensitivity > 1 / USABLE:
                return True  # `_in_range` needs the matrix to hold what only the rows could show
            return rank < Hessian(plain, plain.rows.summarise(plain.n, spikes.levelled), spikes.levelled).rank
        return self._moments is not plain.summary and rank < Hessian(plain, plain.summary).rank

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        problem, moments, view = self._problem, self._moments, self._view
        raw = np.zeros((problem.n, directions.shape[1]))
        raw[self._free] = directions * self._unit[:, None]
        origin, offset = moments.origin[:-1] * problem.intercept, moments.offset[:-1] * problem.intercept
        products = problem.rows.reduce(lambda rows: view(rows).probe(origin, offset, raw))
        products *= self._weight / moments.weight
        cross = (products[: problem.n] + problem.penalty.l2 * raw)[self._free] * self._unit[:, None]
        return cross, products[problem.n :] + problem.penalty.l2 * raw.T @ raw

    @property
    def root(self) -> Array:
        """R with R·Rᵀ = H⁻¹, for the coefficients once the intercept is eliminated."""
        root = np.zeros((self._problem.n, self.rank))
        root[self._free] = self._basis * self._unit[:, None]
        return root

    def _reduced(self, slope: Array) -> Array:
        return (slope[1:] - slope[0] * self._mean)[self._free] * self._unit

    def _in_range(self, values: Array) -> Array:
        """Without the part along dependent directions, which is rounding."""
        return self._matrix @ (self._basis @ (self._basis.T @ values)) if self.singular else values

    def _with_intercept(self, slope: Array, coef: Array) -> Array:
        b = -slope[0] / self._weight - self._mean @ coef if self._problem.intercept else 0.0
        return np.concatenate([[b], coef])

    def solve(self, slope: Array) -> Array:
        """−H⁻¹·slope"""
        coef = np.zeros(self._problem.n)
        coef[self._free] = -self._unit * (self._basis @ (self._reduced(slope) @ self._basis))
        return self._with_intercept(slope, coef)

    def inverse(self) -> tuple[Array, Array, Array]:
        """H⁻¹ with the intercept at a centre, that centre, and which of the raw `theta` are determined."""
        problem, free = self._problem, 1 + self._free
        inverse, determined = np.zeros((problem.n + 1,) * 2), np.zeros(problem.n + 1, bool)
        root = self.root
        inverse[1:, 1:], inverse[0, 0] = root @ root.T, problem.intercept / self._weight
        centre = self._moments.mean[:-1] * problem.intercept
        # A combination is determined if it lies in the range of H.
        wanted = np.column_stack([centre[self._free] * self._unit, np.eye(len(free))])
        missed = np.linalg.norm(wanted - self._in_range(wanted), axis=0)
        determined[np.append(0, free)] = missed <= 1e-6 * np.maximum(np.linalg.norm(wanted, axis=0), 1)
        # A column that is constant in the rows that count shares its level with the intercept.
        flat = np.setdiff1d(np.flatnonzero(problem.free[1:]), self._free)
        determined[0] &= not centre[flat].any()
        return inverse, centre, determined

    @cached_property
    def _active_set(self) -> ActiveSet:
        return ActiveSet(self._in_range(self._matrix))

    def step(self, point: Point) -> Array:
        """To the minimum of the quadratic model plus the penalties."""
        problem, slope = self._problem, self._problem.smooth_slope(point)
        if problem.penalty.smooth:
            return self.solve(slope)
        coef, l1 = point.x[1:].copy(), problem.penalty.l1 * self._unit
        start = coef[self._free] / self._unit
        coef[self._free] = self._unit * self._active_set.minimise(
            self._in_range(self._reduced(slope)),
            start,
            l1,
            problem.penalty.positive,
        )
        return self._with_intercept(slope, coef - point.x[1:])

    def residual(self, point: Point) -> Array:
        """The subgradient of J of least norm, once the gradient has lost its rounding."""
        problem = self._problem
        if problem.penalty.smooth or not self.singular:
            return problem.steepest(point)
        slope, free = problem.smooth_slope(point), 1 + self._free
        cleaned = self._in_range(self._reduced(slope)) / self._unit
        slope[free] = (
            problem.penalty.least_subgradient(point.x[free], cleaned) + slope[0] * self._mean[self._free]
        )
        return slope

    def gap(self, point: Point) -> float:
        """How far the quadratic model is above its minimum. With `l1` or `positive`, a bound."""
        slope = self.residual(point)
        reduced = self._reduced(slope)
        gap = 0.5 * (slope[0] ** 2 / self._weight + np.square(reduced @ self._basis).sum())
        if self.singular and not self._problem.penalty.smooth:
            # Along dependent columns the penalty may still fall, in a straight line. How far is an estimate.
            reach = np.linalg.norm(point.x[1:][self._free] / self._unit) + np.sqrt(abs(point.cost))
            gap += 4 * np.linalg.norm(reduced) * reach
        return float(gap)


def of_moments(problem: Problem) -> Hessian:
    """That of squared loss. Several targets share it."""
    alone = replace(problem)  # which does not hold what holds it, so that both are freed at once
    vars(alone).update(vars(problem), shared={})
    return problem.kept("hessian", problem.penalty, lambda: Hessian(alone, problem.summary))
