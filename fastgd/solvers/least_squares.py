"""Least squares in one iteration: a solve on the moments, refined on the rows where they fall short."""

from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from ..data.block import doubled
from .bounds import dual_gap
from .hessian import Hessian, of_moments
from .lasso import SENSITIVE, on_supports
from .problem import EPS, Iterate, Point, Problem
from .quadratic import Quadratic


def least_squares(problem: Problem, start: Array, tol: float, polish: bool) -> Iterator[Iterate]:
    quadratic, source = Quadratic(problem), problem.source
    yield Iterate(problem.to_raw(start), quadratic.expand(start).cost)
    if not problem.penalty.smooth:
        (x,), (cost,), (gap,) = on_supports(problem, np.array([problem.penalty.l1]))
        if gap <= tol * problem.baseline:
            yield Iterate(problem.to_raw(x), float(cost), "converged", gap)
            return
    hessian, point = of_moments(problem), quadratic.expand(problem.constant)
    for _ in range(1 if problem.penalty.smooth else 10):
        point = quadratic.expand(point.x + hessian.step(point))
        if (gap := hessian.gap(point)) <= EPS * problem.baseline:
            break
    theta, allowed = problem.to_raw(point.x), problem.allowed_gap(point, tol)
    # The moments' own rounding hides a gap that grows as the square of their condition number.
    gap += (16 * EPS * hessian.sensitivity) ** 2 * problem.baseline
    hidden = source is not None and hessian.hides_directions
    if source is None:
        unseen = hessian.singular and problem.summary.n_rows > hessian.rank + problem.intercept
        gap = min(
            np.inf if unseen else gap,
            dual_gap(problem, point, allowed, quadratic.expand) + quadratic.error(point),
        )
    elif (
        gap > allowed
        or hidden
        or hessian.sensitivity > SENSITIVE
        or (polish and source.in_memory and (quadratic.cancelled(point) or not source.exact_moments))
    ):
        theta, point = _refine(problem, hessian, theta)
        gap = np.inf if hidden else hessian.gap(point)
        gap = gap if gap <= allowed else dual_gap(problem, point, allowed, problem.measure)
    yield Iterate(theta, point.cost, "converged" if gap <= allowed else "stalled", gap)


def _refine(problem: Problem, hessian: Hessian, theta: Array) -> tuple[Array, Point]:
    """Newton's steps on precise gradients, taken at the very numbers that will be returned."""
    shift = problem.padded_shift

    def measure(theta: Array) -> Point:
        sums = problem.rows.reduce(lambda rows: rows.precise_sums(theta, shift), doubled)[:, 0]
        return problem.from_sums(problem.from_raw(theta), sums)

    point = measure(theta)
    for _ in range(10):
        refined = theta + problem.to_raw(hessian.step(point))
        if (np.abs(refined - theta) <= 1e-13 * np.abs(theta)).all():
            break
        trial, before = measure(refined), hessian.gap(point)
        if not trial.cost <= point.cost * (1 + 1e-12) + problem.rounding(trial.x):
            break
        theta, point = refined, trial
        if not 1e-28 * problem.baseline < hessian.gap(point) < 0.1 * before:
            break
    return theta, point
