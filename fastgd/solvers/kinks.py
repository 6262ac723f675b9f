"""Losses with a kink: round it off, solve, narrow the rounded zone, and repeat.

Once the rows in the zone no longer change, the rounded minimum is linear in the zone's width. So
two minima give the start for the next width, and at width 0 the kinked minimum itself (Madsen and
Nielsen, 1993). The rounded loss's slopes are dual variables of the kinked one, and prove the gap.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..data.sparse import SparseRows
from ..losses.kink import rounded
from .bounds import dual_gap
from .dual_ascent import dual_ascent
from .newton import FIRST_DAMPING, newton, warm_up
from .pooling import pooled
from .problem import EPS, Point, Problem, cheaper, dot
from .saturation import Advance, Allowed
from .search import lbfgs
from .wide import diagonal_at

NARROWING = 5.0
NEWTON_STEPS, LBFGS_STEPS = 60, 300  # at one width
UNDAMPING_STEPS = 7  # at the minimum, for the damping to fade, which can stand in the way of a proof
NEAR_ROWS, NEAR_ROWS_PER_FEATURE = 2000, 40  # that are kept when the others are pooled
NARROWEST = 1e-15  # as a share of the first width


def _by_newton(smooth: Problem, x: Array, in_zone: float, wanted: float, error: float) -> tuple[Point, float]:
    """A point within about `error` of the rounded minimum, and a lower bound on the kinked one."""
    start, last_width = smooth.measure(x), error <= wanted
    # With many rows in the zone, it alone gives a good Hessian, and a cheap one.
    crowded = in_zone > 3 * (smooth.n + 1)
    advance, lowest = Advance(start, math.inf, 0.0), -math.inf
    steps = newton(smooth, start, lambda _: wanted / 2 * last_width, 0.0 if crowded else FIRST_DAMPING)
    # A proof loses the root of the gain that is left, and a narrower zone would only make it harder.
    enough = wanted * min(1e-4, 1e-3 * wanted / (start.cost or 1.0)) if last_width else 0.1 * error
    patience = UNDAMPING_STEPS if last_width else 1
    for advance in itertools.islice(steps, NEWTON_STEPS):
        lowest = max(lowest, advance.point.cost - advance.gap)
        patience -= advance.residual <= enough
        if advance.gap <= wanted or not patience or (advance.residual <= enough and lowest > 0):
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


def _median_move(step: Array, problem: Problem, rows: Rows) -> float:
    return float(np.median(np.abs(rows.predictions(step, problem.padded_shift))))


def _by_pooling(
    problem: Problem, small: Problem, x: Array, zone: float, radius: float, wanted: float
) -> tuple[Point, float]:
    """The minimum of a pooled problem, measured on all the rows, and a lower bound."""
    share = small.summary.weight / problem.summary.weight
    start, population = small.measure(small.from_raw(x)), problem.summary.n_rows * share
    for last in _by_rounding(small, start, lambda _: wanted / 2 / share, zone, population):
        moves = small.rows.reduce(partial(_median_move, last.point.x - start.x, small), max)
        if last.gap <= wanted / 2 / share or moves > 3 * radius:  # then the pools are no longer one-sided
            break
    x = np.where(problem.free, small.to_raw(last.point.x), 0.0)
    blur = 8 * EPS * dot(np.abs(problem.to_raw(x)), problem.raw_sizes)  # from taking the pools' means
    return problem.measure(x), share * (last.point.cost - last.gap) - blur


def _by_rounding(
    problem: Problem, best: Point, allowed: Allowed, zone: float, population: float
) -> Iterator[Advance]:
    """`population` is how many rows those of the problem stand for."""
    loss, lowest, x, first_zone = problem.loss, 0.0, best.x, zone
    near_rows = max(NEAR_ROWS, NEAR_ROWS_PER_FEATURE * problem.n)
    may_pool = not problem.summary.wide and problem.summary.n_rows > 5 * near_rows
    error, earlier = zone / 20, None  # how far the rounded loss lies above its plane
    while zone > NARROWEST * first_zone:
        smooth, plane = (problem.with_loss(rounded(loss, zone, lift)) for lift in (1.0, 0.0))
        wanted = allowed(best)
        in_zone = 12 * error * population / zone  # each such row lies zone/12 above its plane, on average
        if problem.summary.wide:
            point = _by_lbfgs(smooth, x, error)
        elif may_pool and in_zone > 2 * near_rows and problem.penalty.smooth and zone > first_zone / 100:
            # The Hessian of so many rows is dear, and much like the moments. Ties stay in any zone.
            point = warm_up(smooth, smooth.measure(x), 0.001 * error)
        else:
            point, bound = _by_newton(smooth, x, in_zone, wanted, error)
            lowest = max(lowest, bound)
        under = plane.measure(point.x)
        error, x = point.cost - under.cost, point.x
        gap = dual_gap(plane, under, wanted, plane.measure)
        lowest = max(lowest, under.cost - gap)
        # L-BFGS may stop short, and then the zone stays as it is.
        settled = not (problem.summary.wide and problem.penalty.has_cost)
        if not settled and gap > (enough := max(wanted, 10 * error)):
            gap = dual_gap(plane, under, enough, plane.measure)
        settled, best = settled or gap <= enough, cheaper(best, problem.measure(x))
        if settled and earlier is not None:
            toward = problem.allowed_move(x, (x - earlier) / (NARROWING - 1))
            best, x = cheaper(best, problem.measure(x + toward)), x + toward * (1 - 1 / NARROWING)
        in_zone = 12 * error * population / zone
        if may_pool and best.cost - lowest > wanted and near_rows / 10 < in_zone < 20 * near_rows:
            radius = zone / 2 * near_rows / in_zone
            if small := pooled(problem, best.x, radius, 3 * near_rows):
                found, bound = _by_pooling(
                    problem, small, best.x, min(zone / NARROWING, radius), radius, wanted
                )
                best, lowest = cheaper(best, found), max(lowest, bound)
        yield Advance(best, best.cost - lowest, zone if settled else gap)
        if settled:
            earlier, zone, error = point.x, zone / NARROWING, error / NARROWING**2


def with_kink(problem: Problem, best: Point, allowed: Allowed) -> Iterator[Advance]:
    if best.cost <= allowed(best):
        yield Advance(best, best.cost, 0.0)
    if problem.summary.wide and problem.penalty.l2 and isinstance(problem.source, SparseRows):
        for advance in dual_ascent(problem, problem.source, best, allowed):
            best = advance.point
            yield advance
    zone = 2 * max(min(best.data_cost, problem.baseline), NARROWEST * problem.baseline)
    yield from _by_rounding(problem, best, allowed, zone, problem.summary.n_rows)
