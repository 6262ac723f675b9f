"""L-BFGS, preconditioned by the features' moments. Newton's method takes over if it is affordable."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...compiler import Array
from ...penalty import Penalty
from ..hessian import Hessian
from ..problem import EPS, Point, dot
from ..saturation import Advance, Allowed
from ..search import lbfgs
from ..wide import ASSUMED_CONDITION, GRADIENT_NOISE, STEPS_PER_ITERATION
from .bounds import dual_gap
from .newton import MAX_UNKNOWNS, newton, unknowns
from .problem import SoftmaxProblem


class Preconditioner:
    """Takes each class's Hessian to be its mean curvature times the moments, plus `l2`.

    One basis makes the moments and `l2` both diagonal, so the curvatures can change at no cost.
    """

    def __init__(self, problem: SoftmaxProblem) -> None:
        self._problem, self._basis, l2 = problem, None, problem.penalty.l2
        self._mean = problem.summary.mean_about(problem.shift) * problem.intercept
        if problem.summary.wide or not problem.penalty.smooth:
            squares = problem.summary.variance[:-1] if problem.intercept else problem.mean_squares[1:]
            self._moments, self._ridge = np.where(problem.free[1:], squares, np.inf), np.full(problem.n, l2)
            self.sensitivity = float(problem.n)
            return
        scale = 1 / len(problem.shares)
        hessian = Hessian(problem, problem.summary, scale=scale)
        self._basis, self._ridge, self.sensitivity = hessian.root, np.zeros(hessian.rank), hessian.sensitivity
        if l2:
            self._ridge, vectors = np.linalg.eigh(l2 * self._basis.T @ self._basis)
            self._basis, self._ridge = self._basis @ vectors, self._ridge.clip(0, 1)
        self._moments = (1 - self._ridge) / scale

    def follow(self, point: Point) -> None:
        """The curvature falls about as the cost does."""
        problem = self._problem
        self._curvatures = problem.shares * np.clip(point.data_cost / problem.baseline, EPS, 1)

    def solve(self, slope: Array) -> Array:
        """−H⁻¹·slope"""
        problem, step = self._problem, np.empty(slope.shape)
        reduced = slope[1:] - np.outer(self._mean, slope[0]) * problem.free[1:, None]
        diagonal = np.outer(self._moments, self._curvatures) + self._ridge[:, None]
        if self._basis is not None:
            step[1:] = -self._basis @ (self._basis.T @ reduced / diagonal)
        else:  # with `l1` or `positive`, a coefficient that is held at 0 has no slope
            step[1:] = -reduced / diagonal * (problem.penalty.smooth or slope[1:] != 0)
        step[0] = -slope[0] / self._curvatures - dot(self._mean, step[1:])
        return step - step.mean(axis=1, keepdims=True) if problem.penalty.smooth else step

    def decrement(self, point: Point) -> float:
        slope = self._problem.steepest(point)
        return -0.5 * float(dot(slope, self.solve(slope)))


def _estimate(problem: SoftmaxProblem, point: Point, guide: Preconditioner, decrement: float) -> float:
    """As for wide data, where there is neither a penalty nor a Hessian to give a bound."""
    noise = GRADIENT_NOISE * problem.baseline * guide.sensitivity
    estimate = ASSUMED_CONDITION * max(decrement - noise, 0.0)
    return estimate if estimate < point.cost and problem.spikes is None else point.cost


def softmax(problem: SoftmaxProblem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    if problem.penalty == Penalty(positive=True):  # no bound at all, as the classes can be raised together
        relaxed = replace(problem, penalty=Penalty())
        for advance in softmax(relaxed, relaxed.measure(point.x), allowed):
            x = advance.point.x - advance.point.x.min(axis=1, keepdims=True)
            yield advance._replace(point=advance.point._replace(x=x))
        return
    guide, size, unpenalised = Preconditioner(problem), unknowns(problem), not problem.penalty.has_cost
    finish_by_newton = problem.penalty.smooth and size <= MAX_UNKNOWNS
    steps, gap = lbfgs(problem, point, guide.solve), dual_gap(problem, point, allowed(point))
    for iteration in itertools.count(1):
        guide.follow(point)
        taken = 0
        while gap > allowed(point) and taken < STEPS_PER_ITERATION and (found := next(steps, None)):
            point, taken, gap = found, taken + 1, dual_gap(problem, found, allowed(found))
        decrement = guide.decrement(point)
        if unpenalised and not finish_by_newton:
            gap = _estimate(problem, point, guide, decrement)
        yield Advance(point, gap, decrement)
        # One of Newton's steps costs about as much as a pass for every four unknowns.
        ready = iteration * STEPS_PER_ITERATION > size / 4 or (
            unpenalised and decrement < allowed(point) / 100
        )
        if taken < STEPS_PER_ITERATION or (finish_by_newton and ready):
            break
    if finish_by_newton:
        yield from newton(problem, point, allowed)
