"""Least squares in one iteration: a solve on the moments, refined on the rows where they fall short."""

import math
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...data.block import doubled
from ...penalty import EPS
from ..line_search import COST_NOISE
from ..models.curvature import Step
from ..models.hessian import DenseHessian
from ..problem import Point, Problem
from ..progress import COST_DIGITS, Bound, Iterate, allowed_gap, rounding
from ..proofs.planes import plane_bound
from .lasso import SENSITIVE, on_supports
from .quadratic import Quadratic

MAX_STEPS = 10
EXACT = 1e-28  # the share of J₀ under which a gain no longer changes a digit of the coefficients


def _gap(step: Step) -> float:
    return math.inf if step.dual_move is None else step.gain


def least_squares(problem: Problem, start: Array, tol: float, polish: bool) -> Iterator[Iterate]:
    quadratic, source, penalty = Quadratic(problem), problem.survey.source, problem.penalty
    yield Iterate(problem.to_raw(start), quadratic.expand(start).cost)
    if not penalty.smooth:
        (x,), (cost,), (gap,) = on_supports(problem, np.ones(1), start)
        if gap <= tol * problem.j0:
            yield Iterate(problem.to_raw(x), float(cost), "converged", Bound(cost - gap))
            return
    hessian = problem.kept("hessian", id(penalty), lambda: DenseHessian.of(problem.survey, penalty))
    point = quadratic.expand(problem.baseline.x)
    step = hessian.step(point, problem.smooth_slope(point))
    for _ in range(1 if penalty.smooth else MAX_STEPS):
        point = quadratic.expand(problem.moved(point.x, step.move))
        step = hessian.step(point, problem.smooth_slope(point))
        if _gap(step) <= EPS * problem.j0:
            break
    theta, allowed = problem.to_raw(point.x), allowed_gap(problem, point, tol)
    # The moments' own rounding hides a gap that grows as the square of their condition number.
    gap = _gap(step) + (16 * EPS * hessian.sensitivity) ** 2 * problem.j0
    if source is None:
        if hessian.singular and problem.summary.n_rows > hessian.rank + problem.intercept:
            gap = math.inf  # only the rows could show that the columns are dependent
        by_planes = point.cost - plane_bound(problem, point, allowed, quadratic.expand).lowest
        gap = min(gap, by_planes + quadratic.error(point))
    elif (
        gap > allowed
        or hessian.hides_directions
        or hessian.sensitivity > SENSITIVE
        or (polish and source.cheap_passes and (quadratic.cancelled(point) or not source.exact_moments))
    ):
        theta, point, step = _refine(problem, hessian, theta)
        # `theta` itself was measured, so its own rounding does not count against it.
        allowed = tol * problem.j0 + rounding(problem, point.x, problem.j0)[0]
        gap = math.inf if hessian.hides_directions else _gap(step)
        gap = gap if gap <= allowed else point.cost - plane_bound(problem, point, allowed).lowest
    yield Iterate(theta, point.cost, "converged" if gap <= allowed else "stalled", Bound(point.cost - gap))


def _refine(problem: Problem, hessian: DenseHessian, theta: Array) -> tuple[Array, Point, Step]:
    """Newton's steps on precise gradients, taken at the very numbers that will be returned."""
    shift = problem.survey.padded_shift

    def measure(theta: Array) -> tuple[Point, Step]:
        sums = problem.rows.reduce(lambda rows: rows.precise_sums(theta, shift), doubled)[:, 0]
        point = problem.from_sums(problem.from_raw(theta), sums)
        return point, hessian.step(point, problem.smooth_slope(point))

    point, step = measure(theta)
    for _ in range(MAX_STEPS):
        refined = problem.moved(theta, problem.to_raw(step.move))
        if (np.abs(refined - theta) <= COST_DIGITS * np.abs(theta)).all():
            break
        (trial, following), before = measure(refined), step.gain
        if not trial.cost <= point.cost * (1 + COST_NOISE) + sum(rounding(problem, trial.x, problem.j0)):
            break
        theta, point, step = refined, trial, following
        if not EXACT * problem.j0 < step.gain < 0.1 * before:
            break
    return theta, point, step
