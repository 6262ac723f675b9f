"""Least squares in one iteration: a solve on the moments, refined on the rows where they fall short."""

from collections.abc import Iterator

import numpy as np

from ..data.source import doubled
from ..data.summary import Array
from .metric import Metric
from .problem import EPS, Iterate, Point, Problem
from .quadratic import Quadratic
from .stopping import dual_gap

SENSITIVE = 1e5  # beyond this condition number, moments leave fewer than 11 digits


def least_squares(problem: Problem, start: Array, tol: float, polish: bool) -> Iterator[Iterate]:
    quadratic, source = Quadratic(problem), problem.source
    yield Iterate(problem.to_raw(start), quadratic.expand(start).cost)
    metric, point = Metric(problem, problem.summary), quadratic.expand(problem.constant)
    for _ in range(1 if problem.smooth else 10):
        point = quadratic.expand(point.x + metric.step(point))
        if (gap := metric.gap(point)) <= EPS * problem.baseline:
            break
    theta, allowed = problem.to_raw(point.x), problem.allowed_gap(point.x, tol)
    # The moments' own rounding hides a gap that grows as the square of their condition number.
    gap += (16 * EPS * metric.sensitivity) ** 2 * problem.baseline
    if source is None:
        unseen = metric.singular and problem.summary.n_rows > metric.rank + problem.intercept
        gap = min(np.inf if unseen else gap, dual_gap(problem, point) + quadratic.error(point))
    elif (
        gap > allowed
        or metric.sensitivity > SENSITIVE
        or (polish and source.in_memory and (quadratic.cancelled(point) or not source.exact_moments))
    ):
        theta, point = _refine(problem, metric, theta)
        gap = min(metric.gap(point), dual_gap(problem, point))
    yield Iterate(theta, point.cost, "converged" if gap <= allowed else "stalled")


def _refine(problem: Problem, metric: Metric, theta: Array) -> tuple[Array, Point]:
    """Newton's steps on precise gradients, taken at the very numbers that will be returned."""
    shift = problem.padded_shift

    def measure(theta: Array) -> Point:
        sums = problem.rows.reduce(lambda rows: rows.precise_sums(theta, shift), doubled)[:, 0]
        return problem.from_sums(problem.from_raw(theta), sums)

    point = measure(theta)
    for _ in range(10):
        refined = theta + problem.to_raw(metric.step(point))
        if (np.abs(refined - theta) <= 1e-13 * np.abs(theta)).all():
            break
        trial, before = measure(refined), metric.gap(point)
        if not trial.cost <= point.cost * (1 + 1e-12) + problem.rounding(trial.x):
            break
        theta, point = refined, trial
        if not 1e-28 * problem.baseline < metric.gap(point) < 0.1 * before:
            break
    return theta, point
