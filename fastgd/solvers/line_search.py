"""The line search. Where costs are too close to tell apart, it goes on by the slopes."""

import math

import numpy as np

from ..compiler import Array
from .problem import Point, Problem, dot
from .progress import rounding

COST_NOISE = 1e-12  # relative
MAX_TRIALS = 40
ARMIJO, WOLFE = 1e-4, 0.8  # the shares of its promise that a step must gain, or keep as a slope
LEVELLED = 10  # a runaway step is cut to this many times the length at which its first slope gains as much
SHORTFALL = 0.3  # of the first slope, which Newton's step keeps in an exponential tail: 1 / e is just above


def linear_change(problem: Problem, point: Point, x: Array) -> float:
    """The change in J from `point` to x, with its smooth part taken as linear."""
    return dot(point.slope, x - point.x) + problem.penalty.linear_change(point.x[1:], x[1:])


def line_search(
    problem: Problem, start: Point, step: Array, pieces: tuple[Array, Array] | None = None
) -> tuple[Point, float]:
    """A better point and the share of `step` that leads there, or `start` and 0.

    A coefficient that would leave its interval in `pieces` stops at the end.
    """
    t = 1.0
    for _ in range(MAX_TRIALS):
        x = problem.moved(start.x, t * step)
        if pieces is not None:
            np.clip(x[1:], *pieces, out=x[1:])
        promised = linear_change(problem, start, x)
        if promised < 0:
            trial = problem.measure(x)
            gain = start.cost - trial.cost
            if gain >= -ARMIJO * promised:
                return trial, t
            noise = COST_NOISE * abs(start.cost) + rounding(problem, x, abs(problem.j0))[0]
            if gain > noise:  # the cost has levelled off long before, and the rest of the step is runaway
                t *= LEVELLED * gain / -promised
                continue
            if gain >= -noise and -linear_change(problem, trial, start.x) <= -WOLFE * promised:
                return trial, t
            t *= min(0.5, max(0.01, np.divide(promised, 2 * (promised + gain))))  # by a parabola
        elif (x == start.x).all():
            break
        else:
            t *= 0.25
    return start, 0.0


def stretch(problem: Problem, before: Point, point: Point) -> Point:
    """Doubles a step that fell short, as Newton's do in an exponential tail."""
    step, reached = point.x - before.x, point.x
    if dot(problem.steepest(point), step) < SHORTFALL * dot(problem.steepest(before), step):
        for factor in (1, 3, 7):
            trial = problem.measure(problem.within_pieces(reached, factor * step))
            if not -math.inf < dot(problem.steepest(trial), step) < 0:  # an overflow can have either sign
                break
            if not problem.penalty.smooth and trial.cost > point.cost:  # a kink has bent the line
                break
            point = trial
    return point
