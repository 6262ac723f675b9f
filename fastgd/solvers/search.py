"""The line search, and L-BFGS on top of it: OWL-QN (Andrew and Gao, 2007) with `l1` or `positive`.

SciPy's L-BFGS stops once the cost no longer falls, with half of the gradient's digits still to go,
and a duality gap needs them. This one goes on by the slope, and keeps exact zeros.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from ..compiler import Array
from .problem import Point, Problem, dot, per_feature

MEMORY = 12
COST_NOISE = 1e-12  # relative


def line_search(
    problem: Problem, start: Point, step: Array, orthant: Array | None = None
) -> tuple[Point, float] | None:
    """Returns a better point and the share of `step` that leads there, or None.

    What would leave the signs of `orthant` stops at 0.
    """
    t = 1.0
    for _ in range(40):
        x = start.x + t * step
        if orthant is not None:
            x[x * orthant < 0] = 0
        promised = linear_change(problem, start, x)
        if promised < 0:
            trial = problem.measure(x)
            gain = start.cost - trial.cost
            if gain >= -1e-4 * promised:
                return trial, t
            noise = COST_NOISE * abs(start.cost) + problem.rounding(x)
            if gain >= -noise and -linear_change(problem, trial, start.x) <= -0.8 * promised:
                return trial, t  # the costs are too close to tell apart, but the slopes are not
            t *= min(0.5, max(0.01, np.divide(promised, 2 * (promised + gain))))
        elif (x == start.x).all():
            break
        else:
            t *= 0.25
    return None


def linear_change(problem: Problem, point: Point, x: Array) -> float:
    """The change in J from `point` to x, with its smooth part taken as linear."""
    move = x - point.x
    change = dot(point.slope, move)
    if problem.penalty.l2:
        change += problem.penalty.l2 * dot(point.x[1:], move[1:])
    if problem.penalty.l1:
        change += problem.penalty.l1 * float((np.abs(x[1:]) - np.abs(point.x[1:])).sum())
    return change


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
        x, slope = point.x, problem.steepest(point)
        if problem.penalty.smooth:
            step, orthant = _two_loop(slope, list(pairs), solve), None
        else:
            # No coefficient changes its sign within a step, and those held at 0 take no part.
            orthant = np.where(x == 0, -np.sign(slope), np.sign(x))
            moving = (orthant != 0) & per_feature(problem.free, x)
            moving[0], orthant[0] = problem.intercept, 0
            step = _two_loop(slope, [(move * moving, change * moving) for move, change in pairs], solve)
        if found := line_search(problem, point, step, orthant):
            move, change = found[0].x - x, problem.smooth_slope(found[0]) - problem.smooth_slope(point)
            if dot(move, change) <= 0:  # a straight stretch of the loss: go further next time
                change = -0.25 * slope
            pairs.append((move, change))
            yield (point := found[0])
        elif pairs:
            pairs.clear()
        else:
            return
