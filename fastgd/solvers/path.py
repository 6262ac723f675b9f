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
from .relax import screened
from .relax.outliers import despite_outliers, pulled_in

Solved = tuple[Iterate, Array]  # the last iterate, and all the costs
FREE_TOL = 1e-14  # to which the free coefficients are fitted, for the start of a grid
MARGIN, FREE_MARGIN = 1e-12, 1e-6  # by which that start is raised, so that rounding leaves no coefficient


def least_l1_for_zeros(problem: Problem) -> tuple[float, Array]:
    """The least factor on `l1` that zeroes all that it acts on, and `theta` there."""
    near = next(pulled_in(problem), None)
    problem = near.problem if near else problem
    l1, _, low, high = problem.penalty.fields
    x, margin = problem.baseline.exact_x(), MARGIN
    if (problem.movable[1:] & np.ravel(l1 == 0)).any():
        only_free = Penalty(0.0, 0.0, np.where(l1 > 0, 0.0, low), np.where(l1 > 0, 0.0, high))
        *_, last = until_ended(auto(problem.with_penalty(only_free), x, FREE_TOL))
        x, margin = problem.from_raw(last.theta), FREE_MARGIN
    point = Quadratic(problem).expand(x) if problem.quadratic else problem.measure(x)
    slope = problem.smooth_slope(point)[1:]
    pull = np.abs(slope) * ~problem.penalty.held(x[1:], slope)
    top = float(np.divide(pull, l1, np.zeros(pull.shape), where=l1 > 0).max(initial=0))
    return top * (1 + margin), problem.to_raw(x)


def _in_turn(unit: Problem, l1s: Array, l2s: Array, tol: float, start: Array | None) -> Iterator[Solved]:
    last = None if start is None else Iterate(start, np.inf)

    def solve(one: Problem, theta: Array | None) -> Iterator[Iterate]:
        measured = last.point if last and last.theta is theta and one is problem else None
        if measured and one.loss.linear_beyond() is None:
            return auto(one, measured, tol)  # which saves a pass
        return auto(one, None if theta is None else one.from_raw(theta), tol)

    minima = None
    if unit.quadratic and np.ptp(l1s) and not np.ptp(l2s):  # all at once, as each takes only microseconds
        minima = on_supports(unit.with_penalty(unit.penalty.times(1.0, l2s[0])), l1s, unit.baseline.x)
    for k, (l1, l2) in enumerate(zip(l1s.tolist(), l2s.tolist(), strict=True)):
        # A proven minimum needs only J₀ and the coordinates, which are then the same for every penalty.
        proven = minima and unit.baseline.coef is None and minima.gaps[k] <= tol * unit.j0
        problem = unit if proven else unit.with_penalty(unit.penalty.times(l1, l2))
        if minima:
            cost, gap, wanted = minima.costs[k], minima.gaps[k], tol * problem.j0
            if gap > wanted and l1:  # dependent columns do not hinder a proof from the penalty
                point = (quadratic := Quadratic(problem)).expand(minima.x[k])
                bound = plane_bound(problem, point, wanted, quadratic.expand)
                gap = cost - bound.lowest + quadratic.error(point)
            if gap <= wanted:
                last = Iterate(problem.to_raw(minima.x[k]), cost, "converged", Bound(cost - gap))
                yield last, np.array([problem.j0, cost])
                continue
        costs = []
        for iterate in until_ended(despite_outliers(problem, solve, last and last.theta), MAX_ITERATIONS):
            costs.append(iterate.cost)
        yield (last := iterate), np.array(costs)


def _by_stretches(unit: Problem, l1s: Array, l2s: Array, tol: float, start: Array | None) -> Iterator[Solved]:
    """Solves a few penalties at a time on the likeliest columns. One pass then checks the other columns."""
    done, screen = 0, screened.Screen(unit, unit.to_raw(unit.baseline.x) if start is None else start)
    while done < len(l1s) and l1s[done] and (part := screen.part(l1s[done])):
        stretch = slice(done, done + screen.reach(l1s[done:]))
        found = list(_in_turn(part, l1s[stretch], l2s[stretch], tol, screen.start))
        for (_, costs), (last, holds) in zip(
            found, screen.lifted([last for last, _ in found], l1s[stretch]), strict=False
        ):
            if not holds:
                last, more = next(_in_turn(unit, l1s[done:][:1], l2s[done:][:1], tol, last.theta))
                costs = np.append(costs, more[1:])
                screen.move_to(last)
            yield last, costs
            done += 1
    yield from _in_turn(unit, l1s[done:], l2s[done:], tol, screen.theta if done else start)


def along(
    unit: Problem, l1s: Array, l2s: Array, tol: float, start: Array | None
) -> Iterator[tuple[int, Iterate, Array]]:
    """For factors on the penalty of `unit`, from the strongest down: each place, last iterate and costs."""
    order, fits = np.lexsort((-l2s, -l1s)), _by_stretches if screened.suits(unit) else _in_turn
    for place, solved in zip(order.tolist(), fits(unit, l1s[order], l2s[order], tol, start), strict=True):
        yield place, *solved
