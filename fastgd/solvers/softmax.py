"""Softmax: L-BFGS, preconditioned by the features' moments. Newton's method takes over if affordable."""

import math
from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..kernels.tasks import min_task_rows
from ..penalty import EPS, Penalty
from .lbfgs import STEPS_PER_ITERATION, Preconditioner, quasi_newton
from .models.hessian import DenseHessian
from .models.softmax import MAX_UNKNOWNS, Softmax, build, drop_level, unknowns
from .newton import newton
from .problem import Point, Problem, dot
from .progress import Advance, Allowed, Bound
from .proofs.estimate import estimate
from .proofs.planes import Plane, levelled_bound, loose_columns, lowest_on

UNKNOWNS_PER_PASS = 4  # one of Newton's steps costs about as much as a pass for every so many unknowns
PATIENCE = 100  # the most further steps that L-BFGS gets with kinks, where it often ends sooner than Newton
ROWS_PER_STEP = 100  # for each of those. On few rows, Python's overhead makes them nearly as dear as Newton's
MAX_LEVELLINGS = 8
MAX_MOVE = 10.0  # of an intercept, for a proof: the plane at a point further off would lose digits
FEW_CLASSES = 256


def _mixed_plane(problem: Problem, point: Point, at: Point) -> Plane:
    """The tangent plane `at` a point, mixed with as little of a constant model's as makes it level."""
    shares = problem.survey.shares
    assert shares is not None
    height, slope, tilt = at.data_cost - dot(at.slope, at.x), at.slope[1:], at.slope[0]
    if problem.intercept and (odds := float((tilt / shares).max())) > 0:
        lift = -tilt / odds  # of that model's probabilities above the classes' shares
        constant = problem.kept("constant", None, lambda: problem.measure(problem.baseline.x))
        other = constant.slope[1:] + np.outer(problem.survey.mean, lift)
        p = (shares + lift)[shares + lift > 0]
        height, slope = (height - odds * (p @ np.log(p))) / (1 + odds), (slope + odds * other) / (1 + odds)
    return Plane(height + dot(slope, point.x[1:]), slope)


def _levelled(problem: Problem, point: Point) -> Point:
    """The point after a step of the intercepts alone, which makes its tangent plane more nearly level.

    It is Newton's step. If their Hessian would cost many passes, it is one of iterative scaling.
    """
    x, shift, classes = point.x.copy(), problem.survey.padded_shift, problem.shape[1]
    if classes > max(FEW_CLASSES, problem.n):
        x[0] -= np.log1p(point.slope[0] / problem.survey.shares)
        return problem.measure(x)

    def products(rows: Rows) -> Array:
        total = np.zeros((classes, classes))
        for piece in rows.pieces(classes):
            p = problem.loss.inverse_link(piece.predictions(x, shift))
            total += piece.weighted(p.T) @ p
        return total

    hessian = -problem.rows.reduce(products, min_rows=min_task_rows(x)) / problem.summary.weight
    np.fill_diagonal(hessian, 0)
    np.fill_diagonal(hessian, -hessian.sum(axis=1))  # p·(1 − p), with its digits
    if not np.isfinite(hessian).all():
        return point
    x[0] -= np.linalg.lstsq(hessian, point.slope[0])[0].clip(-MAX_MOVE, MAX_MOVE)
    return problem.measure(x)


def plane_bound(problem: Problem, point: Point, wanted: float) -> Bound:
    """`proofs.planes.plane_bound`, for softmax. Passes are spent on it only if it might be `wanted`."""
    penalty, bound = problem.penalty, Bound(0.0)
    if point.cost <= wanted or not (penalty.has_cost or penalty.bounded):
        return bound

    def level(loose: Array) -> Plane | None:
        columns = np.append(problem.intercept, loose)
        if unknowns(problem, columns) > MAX_UNKNOWNS:
            return None
        return Softmax(problem, point, drop_level(problem, wanted), columns, Penalty()).plane()

    if np.any(penalty.free) and (loose := loose_columns(problem, point, point.slope[1:])).any():
        return max(bound, levelled_bound(problem, point, wanted, loose, level))
    hoped, at, gap = lowest_on(problem, point, Plane(point.data_cost, point.slope[1:])), point, math.inf
    for _ in range(MAX_LEVELLINGS):
        bound = max(bound, lowest_on(problem, point, _mixed_plane(problem, point, at)))
        before, gap = gap, point.cost - bound.lowest
        if not before / 1.5 > gap > wanted > 2 * (point.cost - hoped.lowest):
            break
        at = _levelled(problem, at)
    return bound


class Moments(Preconditioner):
    """Takes each class's Hessian to be its mean curvature times the moments, plus `l2`.

    One basis makes the moments and `l2` both diagonal, so the curvatures can change at no cost.
    """

    def __init__(self, problem: Problem, point: Point, estimates: bool) -> None:
        super().__init__(problem)
        survey, penalty, self._estimates = problem.survey, problem.penalty.on(np.s_[:, 0]), estimates
        self._mean, self._basis = survey.mean * problem.intercept, None
        self._follow(point)
        if problem.summary.wide or not penalty.smooth:
            squares = problem.summary.variance[:-1] if problem.intercept else survey.mean_squares[1:]
            self._moments = np.where(problem.movable[1:], squares, np.inf)
            self._ridge, self._sensitivity = np.broadcast_to(penalty.l2, problem.n), float(problem.n)
            return
        scale = 1 / problem.shape[1]
        hessian = DenseHessian.of(survey, penalty, scale=scale)
        self._basis = hessian.root
        self._ridge = np.zeros(hessian.rank)
        self._sensitivity = hessian.sensitivity
        if penalty.has_l2:
            self._ridge, vectors = np.linalg.eigh((penalty.l2 * self._basis.T) @ self._basis)
            self._basis, self._ridge = self._basis @ vectors, self._ridge.clip(0, 1)
        self._moments = (1 - self._ridge) / scale

    def _follow(self, point: Point) -> None:
        """The curvature falls about as the cost does."""
        problem = self.problem
        self._curvatures = problem.survey.shares * np.clip(
            point.data_cost / problem.baseline.data_cost, EPS, 1
        )

    def solve(self, slope: Array) -> Array:
        problem, step = self.problem, np.empty(slope.shape)
        reduced = slope[1:] - np.outer(self._mean, slope[0]) * problem.movable[1:, None]
        diagonal = np.outer(self._moments, self._curvatures) + self._ridge[:, None]
        if self._basis is not None:
            step[1:] = -self._basis @ (self._basis.T @ reduced / diagonal)
        else:  # a coefficient that is held at a kink has no slope
            step[1:] = -reduced / diagonal * (problem.penalty.smooth or slope[1:] != 0)
        step[0] = -slope[0] / self._curvatures - dot(self._mean, step[1:])
        return step - step.mean(axis=1, keepdims=True) if problem.penalty.smooth else step

    def prove(self, point: Point, wanted: float) -> Bound:
        return plane_bound(self.problem, point, wanted)

    def review(self, before: Point, point: Point, bound: Bound, wanted: float, ended: bool) -> Advance:
        slope = self.problem.steepest(point)
        decrement = -0.5 * float(dot(slope, self.solve(slope)))
        if self._estimates and point.cost - bound.lowest > wanted:
            bound = max(bound, estimate(self.problem, point, decrement, self._sensitivity, wanted))
        self._follow(point)
        return Advance(point, bound, decrement)


def _minimise(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    size, unpenalised = unknowns(problem, problem.movable), bool(np.any(problem.penalty.free))
    by_newton = size <= MAX_UNKNOWNS
    price = size / UNKNOWNS_PER_PASS
    if not problem.penalty.smooth:
        price += min(PATIENCE, problem.summary.n_rows / ROWS_PER_STEP)
    guide = Moments(problem, point, unpenalised and not by_newton)
    for iteration, advance in enumerate(quasi_newton(guide, point, allowed), 1):
        point = advance.point
        yield advance
        paid_for = iteration * STEPS_PER_ITERATION > price
        if by_newton and (paid_for or (unpenalised and advance.residual < allowed(point) / 100)):
            break
    if by_newton:
        yield from newton(build, plane_bound, problem, point, allowed)


def softmax(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    """One bound on a free column is no bound at all, as its classes can be moved together afterwards."""
    l1, l2, low, high = problem.penalty.fields
    idle = problem.penalty.free & (np.isinf(low) != np.isinf(high))
    if not np.any(idle):
        yield from _minimise(problem, point, allowed)
        return
    ends = (np.where(idle, none, end)[()] for none, end in ((-math.inf, low), (math.inf, high)))
    relaxed = problem.with_penalty(Penalty(l1, l2, *ends))
    for advance in _minimise(relaxed, relaxed.measure(point.x), allowed):
        x = advance.point.x.copy()
        coef = x[1:]
        lifted = np.where(
            np.isinf(high),
            coef - coef.min(axis=1, keepdims=True) + low,
            coef - coef.max(axis=1, keepdims=True) + high,
        )
        x[1:] = np.where(idle & problem.movable[1:, None], lifted, problem.penalty.nearest(coef))
        yield advance._replace(point=advance.point._replace(x=x))
