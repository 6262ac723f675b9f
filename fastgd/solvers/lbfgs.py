"""L-BFGS, and with kinks in the penalty OWL-QN (Andrew and Gao, 2007).

SciPy's L-BFGS stops once the cost no longer falls, with half of the gradient's digits still to go,
and a duality gap needs them. This one goes on by the slope, and keeps exact zeros.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator

from ..compiler import Array
from .line_search import line_search
from .problem import Point, Problem, dot, per_feature
from .progress import Advance, Allowed, Bound

MEMORY = 12
STEPS_PER_ITERATION = 10


def _two_loop(slope: Array, pairs: list[tuple[Array, Array]], solve: Callable[[Array], Array]) -> Array:
    """−H⁻¹·slope, for the H that agrees with each pair of a move and its change in slope."""
    usable = [(move, change, curvature) for move, change in pairs if (curvature := dot(move, change)) > 0]
    rest, shares = slope.copy(), []
    for move, change, curvature in reversed(usable):
        shares.append(dot(move, rest) / curvature)
        rest -= shares[-1] * change
    step = solve(rest)
    if usable and (size := -dot(usable[-1][1], solve(usable[-1][1]))) > 0:
        step *= usable[-1][2] / size
    for (move, change, curvature), share in zip(usable, reversed(shares), strict=True):
        step -= (share + dot(change, step) / curvature) * move
    return step


def lbfgs(problem: Problem, point: Point, solve: Callable[[Array], Array]) -> Iterator[Point]:
    """Ever better points, until none is found. `solve` is a first guess at −H⁻¹."""
    pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    while True:
        before, slope = point, problem.steepest(point)
        if problem.penalty.smooth:
            step, pieces = _two_loop(slope, list(pairs), solve), None
        else:  # no coefficient passes a kink within a step, and those held at one take no part
            pieces = problem.penalty.piece(point.x[1:], -slope[1:])
            moving = per_feature(problem.movable, slope) | (slope != 0)
            moving[1:] &= pieces[0] < pieces[1]
            step = (
                _two_loop(slope, [(move * moving, change * moving) for move, change in pairs], solve) * moving
            )
        point, t = line_search(problem, before, step, pieces)
        if t:
            move, change = point.x - before.x, problem.smooth_slope(point) - problem.smooth_slope(before)
            if dot(move, change) <= 0:  # a straight stretch of the loss: go further next time
                change = -0.25 * slope
            pairs.append((move, change))
            yield point
        elif pairs:
            pairs.clear()
        else:
            return


class Preconditioner(ABC):
    """A cheap guess at the Hessian, and what can be proven without a better one."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.stale = False  # whether it has changed so much that the earlier steps must be forgotten

    @abstractmethod
    def solve(self, slope: Array) -> Array:
        """−H⁻¹·slope"""

    @abstractmethod
    def prove(self, point: Point, wanted: float) -> Bound: ...

    @abstractmethod
    def review(self, before: Point, point: Point, bound: Bound, wanted: float, ended: bool) -> Advance:
        """Adapts to where an iteration has led. It may find a better point or bound."""


def quasi_newton(guide: Preconditioner, point: Point, allowed: Allowed) -> Iterator[Advance]:
    steps, bound = lbfgs(guide.problem, point, guide.solve), guide.prove(point, wanted := allowed(point))
    while True:
        before, taken = point, 0
        while (
            point.cost - bound.lowest > wanted
            and taken < STEPS_PER_ITERATION
            and (found := next(steps, None))
        ):
            point, taken, wanted = found, taken + 1, allowed(found)
            bound = max(bound, guide.prove(point, wanted))
            if guide.stale:
                steps, guide.stale = lbfgs(guide.problem, point, guide.solve), False
        ended = taken < STEPS_PER_ITERATION or point.cost - bound.lowest <= wanted
        advance = guide.review(before, point, bound, wanted, ended)
        yield advance
        if advance.point is not point:
            steps = lbfgs(guide.problem, advance.point, guide.solve)
        elif ended:
            return
        point, bound, _ = advance
