"""L-BFGS with a diagonal preconditioner, for data whose n × n moments are out of reach."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from .bounds import dual_gap
from .newton import curved_view
from .problem import EPS, Point, Problem
from .saturation import Advance, Allowed, leave_out
from .search import lbfgs

STEPS_PER_ITERATION = 10
# Without a penalty no bound is in reach. The estimate takes the scaled features' condition number
# to be the largest that float64 moments could show.
ASSUMED_CONDITION = 1e16
GRADIENT_NOISE = (16 * EPS) ** 2  # of the squared gradient on scaled features, as a share of the cost


def _decrement(problem: Problem, point: Point) -> float:
    """What a step would gain if the scaled features were uncorrelated."""
    curvature = problem.loss.typical_curvature(point.data_cost, problem.baseline) or problem.curvature
    slope = problem.steepest(point)[problem.free]
    return float((slope * slope / problem.mean_squares[problem.free]).sum()) / (2 * curvature)


def _noise(problem: Problem, point: Point) -> float:
    """The decrement that rounding alone would cause: that of the gradient, and that of the columns."""
    summary, free = problem.summary, problem.free
    blur = (np.append(0.0, summary.rounding) * problem.raw_sizes)[free] ** 2 / problem.mean_squares[free]
    return GRADIENT_NOISE * problem.cost_size + float(blur.max(initial=0)) * abs(point.cost) / summary.n_rows


def _drowned(problem: Problem) -> bool:
    """Whether huge entries could make columns more alike than the estimate assumes. That takes two."""
    if (spikes := problem.spikes) is None:
        return False
    return bool(np.count_nonzero(problem.mean_squares[1:] / ASSUMED_CONDITION > spikes.scale**2) > 1)


def wide_gap(problem: Problem, point: Point, wanted: float) -> float:
    """`dual_gap`, or the estimate where there is no penalty to give one."""
    if problem.penalty.has_cost:
        return dual_gap(problem, point, wanted, problem.measure)
    decrement = max(_decrement(problem, point) - _noise(problem, point), 0.0)
    estimate, trivial = ASSUMED_CONDITION * decrement, problem.trivial_gap(point)
    return trivial if estimate <= wanted and _drowned(problem) else min(trivial, estimate)


def _diagonal(problem: Problem) -> Array:
    squares, m, l2 = problem.mean_squares, problem.summary.n_rows, problem.penalty.l2
    if l2 and problem.penalty.smooth and m < problem.n:
        # The rows span only m directions. Scaling more columns than that would spread out the
        # curvature of the rest, which is l2 alone.
        squares = np.append(1.0, np.maximum(squares[1:], np.partition(squares[1:], -m)[-m]))
    return problem.curvature * squares + np.append(0.0, np.full(problem.n, l2))


def diagonal_at(problem: Problem, x: Array, damping: float = 0.0) -> Array:
    """The Hessian's own, which fades for a column whose rows saturate."""
    moments = problem.rows.summarise(0, curved_view(problem, x, damping))
    squares = np.append(1.0, moments.variance[:-1] + moments.mean_about(problem.shift) ** 2)
    return squares * (moments.weight / problem.summary.weight) + np.append(
        0.0, np.full(problem.n, problem.penalty.l2)
    )


def wide(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    plain, lowest = _diagonal(problem), -math.inf
    inverse = np.where(problem.free, -1 / plain, 0.0)
    unpenalised = not problem.penalty.has_cost
    watchful = problem.loss.can_saturate and (unpenalised or problem.spikes is not None)
    steps, next_try = lbfgs(problem, point, lambda slope: inverse * slope), 0
    gap = wide_gap(problem, point, allowed(point))
    for iteration in itertools.count():
        before, taken = point, 0
        while gap > allowed(point) and taken < STEPS_PER_ITERATION and (found := next(steps, None)):
            point, taken = found, taken + 1
            gap = min(wide_gap(problem, point, allowed(point)), point.cost - lowest)
        wanted, residual = allowed(point), _decrement(problem, point)
        ended = taken < STEPS_PER_ITERATION or gap <= wanted
        if watchful and min(problem.trivial_gap(point), point.cost - lowest) > wanted:
            diagonal = np.fmax(diagonal_at(problem, point.x), 1e-30 * plain)
            fading = (diagonal < 1e-3 * plain)[problem.free].any()
            if fading:
                inverse[problem.free] = -1 / diagonal[problem.free]
            if fading and (ended or (before.cost - point.cost <= wanted and iteration >= next_try)):
                bound, best = leave_out(problem, point, lambda _, spent: spent, wanted, wide)
                lowest, next_try = max(lowest, bound), 2 * iteration + 1
                if bound > -math.inf and (best is not point or unpenalised):
                    gap = best.cost - lowest  # the estimate cannot see past a huge entry
                if best is not point:
                    point, ended = best, False
                    steps = lbfgs(problem, point, lambda slope: inverse * slope)
        yield Advance(point, gap, residual)
        if ended:
            return
