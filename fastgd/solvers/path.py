"""A fit for each of many penalties. Each starts from the last, and keeps what that knew of the columns."""

from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from ..penalty import Penalty
from .direct.lasso import on_supports
from .direct.quadratic import Quadratic
from .driver import auto
from .problem import Problem
from .progress import MAX_ITERATIONS, Bound, Iterate, until_ended
from .proofs.planes import plane_bound
from .relax.outliers import despite_outliers, pulled_in

FREE_TOL = 1e-14  # to which the free coefficients are fitted, for the start of a grid
MARGIN, FREE_MARGIN = 1e-12, 1e-6  # by which that start is raised, so that rounding leaves no coefficient


def least_l1_for_zeros(problem: Problem) -> tuple[float, Array | None]:
    """The least factor on `l1` that zeroes all that it acts on, and `theta` there if others are free."""
    near = next(pulled_in(problem), None)
    problem = near.problem if near else problem
    l1, _, low, high = problem.penalty.fields
    x, margin, theta = problem.baseline.exact_x(), MARGIN, None
    if (problem.movable[1:] & np.ravel(l1 == 0)).any():
        only_free = Penalty(0.0, 0.0, np.where(l1 > 0, 0.0, low), np.where(l1 > 0, 0.0, high))
        *_, last = until_ended(auto(problem.with_penalty(only_free), x, FREE_TOL))
        x, margin, theta = problem.from_raw(last.theta), FREE_MARGIN, last.theta
    point = Quadratic(problem).expand(x) if problem.quadratic else problem.measure(x)
    slope = problem.smooth_slope(point)[1:]
    pull = np.abs(slope) * ~problem.penalty.held(x[1:], slope)
    return float(np.divide(pull, l1, np.zeros(pull.shape), where=l1 > 0).max(initial=0)) * (1 + margin), theta


def along(
    unit: Problem, l1s: Array, l2s: Array, tol: float, start: Array | None
) -> Iterator[tuple[int, Iterate, Array]]:
    """For factors on the penalty of `unit`, from the strongest down: each place, last iterate and costs."""
    last = None if start is None else Iterate(start, np.inf)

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

    order, minima = np.lexsort((-l2s, -l1s)), None
    if unit.quadratic and np.ptp(l1s) and not np.ptp(l2s):  # all at once, as each takes only microseconds
        minima = on_supports(unit.with_penalty(unit.penalty.times(1.0, l2s[0])), l1s[order], unit.baseline.x)
    for k, place in enumerate(order.tolist()):
        problem = unit.with_penalty(unit.penalty.times(float(l1s[place]), float(l2s[place])))
        if minima:
            cost, gap, wanted = minima.costs[k], minima.gaps[k], tol * problem.j0
            if gap > wanted and l1s[place]:  # dependent columns do not hinder a proof from the penalty
                point = (quadratic := Quadratic(problem)).expand(minima.x[k])
                gap = (
                    cost
                    - plane_bound(problem, point, wanted, quadratic.expand).lowest
                    + quadratic.error(point)
                )
            if gap <= wanted:
                last = Iterate(problem.to_raw(minima.x[k]), cost, "converged", Bound(cost - gap))
                yield place, last, np.array([problem.j0, cost])
                continue
        costs = []
        for iterate in until_ended(despite_outliers(problem, solve, last and last.theta), MAX_ITERATIONS):
            costs.append(iterate.cost)
        yield place, (last := iterate), np.array(costs)
