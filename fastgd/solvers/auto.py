"""The fastest route to the minimum: by moments, by Newton's method, or for wide data by L-BFGS."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..data.source import Rows
from ..data.summary import Array
from ..losses import HUBER, LOGISTIC, max_curvature
from .least_squares import least_squares
from .metric import Metric
from .problem import Iterate, Point, Problem, dot
from .search import lbfgs, line_search
from .stopping import dual_gap, first_order_gap, newton_gap

STEPS_PER_ITERATION = 10  # of L-BFGS
WARM_UP_STEPS = 15
PATIENCE = 12  # iterations in which neither the cost nor the gap improves
LEAST_DAMPING = 1e-15

Progress = tuple[Point, float, float]  # with a bound on its gap, and a measure that falls to 0


def auto(problem: Problem, start: Array | None, tol: float, polish: bool = True) -> Iterator[Iterate]:
    """Without `polish`, least squares goes no further than `tol` asks."""
    x = problem.constant if start is None else start
    if problem.quadratic:
        yield from least_squares(problem, x, tol, polish)
        return
    first = problem.measure(x)
    yield Iterate(problem.to_raw(x), first.cost)
    if first.cost > 2 * problem.baseline:  # a poor start can lie where the loss has no curvature left
        first = problem.measure(problem.constant)
    best_cost, best_progress, idle = np.inf, np.inf, 0
    for point, gap, progress in (_wide if problem.summary.wide else _newton)(problem, first, tol):
        idle = 0 if point.cost < best_cost * (1 - 1e-13) or progress < 0.9 * best_progress else idle + 1
        best_cost, best_progress = min(best_cost, point.cost), min(best_progress, progress)
        status = (
            "converged"
            if gap <= problem.allowed_gap(point.x, tol)
            else "stalled"
            if idle > PATIENCE
            else None
        )
        yield Iterate(problem.to_raw(point.x), point.cost, status)
    yield Iterate(problem.to_raw(point.x), point.cost, "stalled")


def _warm_up(problem: Problem, point: Point, tol: float) -> Point:
    """Steps that need no new Hessian, each a fraction of the price of one of Newton's."""
    metric = Metric(problem, problem.summary, scale=max_curvature(problem.loss))
    for better in itertools.islice(lbfgs(problem, point, metric.solve), WARM_UP_STEPS):
        gain, point = point.cost - better.cost, better
        if gain <= 10 * tol * problem.baseline:
            break
    return point


def _newton(problem: Problem, point: Point, tol: float) -> Iterator[Progress]:
    loss, shift = problem.loss, problem.padded_shift
    if problem.smooth:
        point = _warm_up(problem, point, tol)
    damping = 1e-3 if loss[0] == HUBER else 0.0
    while True:

        def view(rows: Rows, x: Array = point.x, damping: float = damping) -> Rows:
            return rows.curved(x, shift, loss, damping)

        moments = problem.rows.summarise(problem.n, view)
        if not moments.weight:  # every row is saturated
            yield point, dual_gap(problem, point), 0.0
            return
        metric = Metric(problem, moments, view)
        gap = newton_gap(problem, point, metric, damping, problem.allowed_gap(point.x, tol))
        before, found = point, line_search(problem, point, metric.step(point))
        point, t = found or (point, 0.0)
        if loss[0] == LOGISTIC and t == 1 and problem.smooth:
            point = _stretch(problem, before, point)
        yield point, gap, metric.gap(before)
        if not found and damping <= LEAST_DAMPING:
            return
        if loss[0] == HUBER:
            damping = min(damping / t, 1.0) if 0 < t < 1 else max(damping / 30, LEAST_DAMPING)


def _stretch(problem: Problem, before: Point, point: Point) -> Point:
    """Doubles a step that fell short, as Newton's do where classes can be separated."""
    step = point.x - before.x
    if dot(problem.steepest(point), step) < 0.3 * dot(problem.steepest(before), step):
        for stretch in (2, 4, 8):
            trial = problem.measure(before.x + stretch * step)
            if not dot(problem.steepest(trial), step) < 0:
                break
            point = trial
    return point


def _wide(problem: Problem, first: Point, tol: float) -> Iterator[Progress]:
    squares, m = problem.mean_squares, problem.summary.n_rows
    if problem.l2 and problem.smooth and m < problem.n:
        # The rows span only m directions. Scaling more columns than that would spread out the
        # curvature of the rest, which is l2 alone.
        squares = np.append(1.0, np.maximum(squares[1:], np.partition(squares[1:], -m)[-m]))
    diagonal = max_curvature(problem.loss) * squares + np.append(0.0, np.full(problem.n, problem.l2))
    inverse = np.where(problem.free, -1 / diagonal, 0.0)
    points = itertools.chain([first], lbfgs(problem, first, lambda slope: inverse * slope))
    for count, point in enumerate(points):
        gap = first_order_gap(problem, point)
        if gap <= problem.allowed_gap(point.x, tol):
            break
        if count and count % STEPS_PER_ITERATION == 0:
            yield point, gap, gap
    yield point, gap, gap
