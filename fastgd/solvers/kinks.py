"""Losses with a kink: round it off, solve, narrow the rounded zone, and repeat.

Once the rows in the zone no longer change, the rounded minimum is linear in the zone's width. So
two minima give the start for the next width, and at width 0 the kinked minimum itself (Madsen and
Nielsen, 1993). The rounded loss's slopes are dual variables of the kinked one, and prove the gap.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from ..losses.kink import rounded
from .bounds import dual_gap
from .newton import FIRST_DAMPING, newton
from .problem import Point, Problem
from .saturation import Advance, Allowed
from .search import lbfgs
from .wide import diagonal_at

NARROWING = 5.0
NEWTON_STEPS, LBFGS_STEPS = 60, 300  # at one width
NARROWEST = 1e-15  # as a share of the first width


def _by_newton(smooth: Problem, zone: float, x: Array, wanted: float, error: float) -> tuple[Point, float]:
    """A point within about `error` of the rounded minimum, and a lower bound on the kinked one."""
    start, last_width = smooth.measure(x), error <= wanted
    # With many rows in the zone, it alone gives a good Hessian, and a cheap one.
    in_zone = 12 * error * smooth.summary.n_rows / zone  # each lies zone/12 above its plane, on average
    crowded = in_zone > 3 * (smooth.n + 1)
    advance, lowest = Advance(start, math.inf, 0.0), -math.inf
    steps = newton(smooth, start, lambda _: wanted / 2 * last_width, 0.0 if crowded else FIRST_DAMPING)
    for advance in itertools.islice(steps, NEWTON_STEPS):
        lowest = max(lowest, advance.point.cost - advance.gap)
        if advance.gap <= wanted or advance.residual <= (1e-4 * wanted if last_width else 0.1 * error):
            break
    return advance.point, lowest


def _by_lbfgs(smooth: Problem, x: Array, error: float) -> Point:
    point = smooth.measure(x)
    inverse = np.where(smooth.free, -1 / diagonal_at(smooth, x, FIRST_DAMPING), 0.0)
    inverse[~np.isfinite(inverse)] = 0.0
    steps = lbfgs(smooth, point, lambda slope: inverse * slope)
    for _ in range(LBFGS_STEPS // 10):
        before, point = point, [point, *itertools.islice(steps, 10)][-1]
        if before.cost - point.cost <= 1e-4 * error:
            break
    return point


def by_rounding(problem: Problem, best: Point, allowed: Allowed) -> Iterator[Advance]:
    loss, lowest, x = problem.loss, 0.0, best.x
    zone = first_zone = 2 * max(min(best.data_cost, problem.baseline), NARROWEST * problem.baseline)
    if best.cost <= allowed(best):
        yield Advance(best, best.cost, 0.0)
    error, earlier = zone / 20, None  # how far the rounded loss lies above its plane
    while zone > NARROWEST * first_zone:
        smooth, plane = (problem.with_loss(rounded(loss, zone, lift)) for lift in (1.0, 0.0))
        wanted = allowed(best)
        if problem.summary.wide:
            point = _by_lbfgs(smooth, x, error)
        else:
            point, bound = _by_newton(smooth, zone, x, wanted, error)
            lowest = max(lowest, bound)
        under = plane.measure(point.x)
        error, x = point.cost - under.cost, point.x
        gap = dual_gap(plane, under, wanted, plane.measure)
        lowest, candidates = max(lowest, under.cost - gap), [x]
        # L-BFGS may stop short, and then the zone stays as it is.
        settled = not (problem.summary.wide and (problem.penalty.l1 or problem.penalty.l2))
        if not settled and gap > (enough := max(wanted, 10 * error)):
            gap = dual_gap(plane, under, enough, plane.measure)
        settled = settled or gap <= enough
        if settled and earlier is not None:
            toward = problem.allowed_move(x, (x - earlier) / (NARROWING - 1))
            candidates.append(x + toward)
            x = x + toward * (1 - 1 / NARROWING)
        for candidate in candidates:
            best = min(best, problem.measure(candidate), key=lambda at: at.cost)
        yield Advance(best, best.cost - lowest, zone if settled else gap)
        if settled:
            earlier, zone, error = point.x, zone / NARROWING, error / NARROWING**2
