"""The fastest route to the minimum: by moments, by Newton's method, or for wide data by L-BFGS."""

import math
from collections.abc import Iterator
from typing import cast

from ..compiler import Array
from .kinks import with_kink
from .least_squares import least_squares
from .newton import newton, warm_up
from .problem import Iterate, Point, Problem
from .saturation import Route
from .softmax.route import softmax
from .wide import wide
from .working_set import working_set

PATIENCE = 12  # iterations in which neither the cost nor the residual improves


def _route(problem: Problem) -> Route:
    if problem.loss.couples_outputs:
        return cast(Route, softmax)
    if problem.loss.has_kink:
        return with_kink
    if not problem.summary.wide:
        return newton
    return wide if problem.penalty.smooth or not problem.data.on_host else working_set


def auto(problem: Problem, start: Array | Point | None, tol: float, polish: bool = True) -> Iterator[Iterate]:
    """Without `polish`, least squares goes no further than `tol` asks."""
    x = problem.constant if start is None else start.x if isinstance(start, Point) else start
    if problem.quadratic:
        yield from least_squares(problem, x, tol, polish)
        return
    point = problem.point(*start[:3]) if isinstance(start, Point) else problem.measure(x)
    yield Iterate(problem.to_raw(x), point.cost)
    if point.cost - problem.baseline > problem.cost_size:  # a poor start can lie where no curvature is left
        point = problem.measure(problem.constant)
    route = _route(problem)
    if route is newton and problem.penalty.smooth:
        point = warm_up(problem, point, 10 * tol * abs(problem.baseline))
    best_cost, best_residual, idle = point.cost, math.inf, 0
    for point, gap, residual in route(problem, point, lambda at: problem.allowed_gap(at, tol)):  # noqa: B020
        improved = point.cost < best_cost - 1e-13 * abs(best_cost) or residual < 0.9 * best_residual
        best_cost, best_residual = min(best_cost, point.cost), min(best_residual, residual)
        idle = 0 if improved else idle + 1
        status = (
            "converged" if gap <= problem.allowed_gap(point, tol) else "stalled" if idle > PATIENCE else None
        )
        yield Iterate(problem.to_raw(point.x), point.cost, status, gap, point)
    yield Iterate(problem.to_raw(point.x), point.cost, "stalled")
