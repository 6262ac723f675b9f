"""A fit for each of many penalties. Each starts from the last, and keeps what that knew of the columns."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..compiler import Array
from ..penalty import Penalty
from .auto import auto
from .lasso import on_supports
from .outliers import despite_outliers, pulled_in
from .problem import Iterate, Problem
from .quadratic import Quadratic

MAX_ITERATIONS = 1000


def least_l1_for_zeros(problem: Problem) -> float:
    """The largest slope at the best constant. Rounding must not leave a coefficient there."""
    near = next(pulled_in(problem), None)
    problem = near.problem if near else problem
    problem.refine_constant()
    x = problem.constant
    slope = problem.smooth_slope(Quadratic(problem).expand(x) if problem.quadratic else problem.measure(x))[
        1:
    ]
    return float((-slope if problem.penalty.positive else np.abs(slope)).max(initial=0)) * (1 + 1e-12)


def along(problem: Problem, penalties: Sequence[Penalty], tol: float) -> Iterator[tuple[int, Iterate, Array]]:
    """From the strongest penalty down: its place, its last iterate and its costs."""
    last: Iterate | None = None

    def solve(one: Problem, theta: Array | None) -> Iterator[Iterate]:
        if (
            one is problem
            and last
            and last.theta is theta
            and last.point
            and one.loss.linear_beyond() is None
        ):
            return auto(one, last.point, tol)  # which saves a pass
        return auto(one, None if theta is None else one.from_raw(theta), tol)

    order, minima = sorted(range(len(penalties)), key=penalties.__getitem__, reverse=True), None
    l1s = np.array([penalties[place].l1 for place in order])
    if problem.quadratic and np.ptp(l1s):  # all at once, as each takes only microseconds
        minima = on_supports(problem.with_penalty(penalties[0]), l1s)
    for k, place in enumerate(order):
        if minima and minima.gaps[k] <= tol * problem.baseline:
            last = Iterate(problem.to_raw(minima.x[k]), minima.costs[k], "converged")
            yield place, last, np.array([problem.baseline, last.cost])
            continue
        problem, costs = problem.with_penalty(penalties[place]), []
        for iterate in itertools.islice(
            despite_outliers(problem, solve, last and last.theta), MAX_ITERATIONS + 1
        ):
            costs.append(iterate.cost)
            if iterate.status:
                break
        yield place, (last := iterate), np.array(costs)
