"""Losses with a kink: round it off, solve, narrow the rounded zone, and repeat.

Once the rows in the zone no longer change, the rounded minimum is linear in the zone's width. So
two minima give the start for the next width, and at width 0 the kinked minimum itself (Madsen and
Nielsen, 1993). The rounded loss's slopes are dual variables of the kinked one, and prove the gap.

This needs no memory for each row. Where few rows are left, `direct.interior` is tried first, or on wide data
once rounding has stalled.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...losses.kink import rounded
from ...penalty import EPS
from ..direct import dual_ascent, interior
from ..lbfgs import STEPS_PER_ITERATION, lbfgs
from ..models.diagonal import diagonal_at
from ..models.gram import gram_newton, warm_up
from ..newton import FIRST_DAMPING
from ..problem import Point, Problem, cheaper, dot
from ..progress import NO_BOUND, Advance, Allowed, Bound, until_stalled
from ..proofs.planes import plane_bound
from .pooled import pooled

NARROWING = 5.0
NEWTON_STEPS, LBFGS_STEPS = 60, 300  # at one width
UNDAMPING_STEPS = 7  # at the minimum, for the damping to fade, which can stand in the way of a proof
NEAR_ROWS, NEAR_ROWS_PER_FEATURE = 2000, 40  # that are kept when the others are pooled
FEW = 5  # times that many rows are not worth pooling
MAX_COPY = 1 << 25  # numbers of X that may be copied for the interior-point method
NARROWEST = 1e-15  # as a share of the first width
DUAL_PATIENCE, WIDE_PATIENCE = 3, 5
MAX_WIDE_ROWS = 2048  # for the interior-point method, which there factorises a matrix of them
MANY_FEATURES = 64  # beyond which rounding crawls at the end, as each step moves few rows into the zone


def _by_newton(smooth: Problem, x: Array, in_zone: float, wanted: float, error: float) -> Advance:
    """A point within about `error` of the rounded minimum, and a bound on the kinked one."""
    start, last_width = smooth.measure(x), error <= wanted
    # With many rows in the zone, it alone gives a good Hessian, and a cheap one.
    crowded = in_zone > 3 * (smooth.n + 1)
    advance = Advance(start, NO_BOUND, 0.0)
    steps = gram_newton(smooth, start, lambda _: wanted / 2 * last_width, 0.0 if crowded else FIRST_DAMPING)
    # A proof loses the root of the gain that is left, and a narrower zone would only make it harder.
    enough = wanted * min(1e-4, 1e-3 * wanted / (start.cost or 1.0)) if last_width else 0.1 * error
    patience = UNDAMPING_STEPS if last_width else 1
    for advance in itertools.islice(steps, NEWTON_STEPS):
        patience -= advance.residual <= enough
        if advance.gap <= wanted or not patience or (advance.residual <= enough and advance.bound.lowest > 0):
            break
    return advance


def _by_lbfgs(smooth: Problem, x: Array, error: float) -> Point:
    point = smooth.measure(x)
    inverse = np.where(smooth.movable, -1 / diagonal_at(smooth, x, FIRST_DAMPING), 0.0)
    inverse[~np.isfinite(inverse)] = 0.0
    steps = lbfgs(smooth, point, lambda slope: inverse * slope)
    for _ in range(LBFGS_STEPS // STEPS_PER_ITERATION):
        before, point = point, [point, *itertools.islice(steps, STEPS_PER_ITERATION)][-1]
        if before.cost - point.cost <= 1e-4 * error:
            break
    return point


def _median_move(step: Array, shift: Array, rows: Rows) -> float:
    return float(np.median(np.abs(rows.predictions(step, shift))))


def _by_pooling(
    problem: Problem, best: Point, radius: float, wanted: float, zone: float | None
) -> Advance | None:
    """The minimum of the problem in which all rows beyond `radius` are pooled, measured on all the rows.

    It is sought by rounding from the width `zone`, or with None by the interior-point method.
    """
    if not (small := pooled(problem, best.x, radius, FEW * _near_rows(problem))):
        return None
    share = small.summary.weight / problem.summary.weight
    start, enough = small.measure(small.from_raw(best.x)), wanted / 2 / share
    if zone is None:
        last = interior.minimise(small, start, enough)
    else:
        for last in _by_rounding(
            small, start, lambda _: enough, zone, problem.summary.n_rows * share, Bound(0.0)
        ):
            moves = small.rows.reduce(
                partial(_median_move, last.point.x - start.x, small.survey.padded_shift), max
            )
            if last.gap <= enough or moves > 3 * radius:  # then the pools are no longer one-sided
                break
    x = np.where(problem.movable, small.to_raw(last.point.x), best.x)
    blur = 8 * EPS * dot(np.abs(problem.to_raw(x)), problem.survey.raw_sizes)  # from shifting and pooling
    return Advance(cheaper(best, problem.measure(x)), Bound(share * last.bound.lowest - blur), 0.0)


def _near_rows(problem: Problem) -> int:
    return max(NEAR_ROWS, NEAR_ROWS_PER_FEATURE * problem.n)


def _by_rounding(
    problem: Problem, best: Point, allowed: Allowed, zone: float, population: float, bound: Bound
) -> Iterator[Advance]:
    """`population` is how many rows those of the problem stand for."""
    x, first_zone, near_rows, wide = best.x, zone, _near_rows(problem), problem.summary.wide
    may_pool = not wide and problem.summary.n_rows > FEW * near_rows
    error, earlier = zone / 20, None  # how far the rounded loss lies above its plane
    while zone > NARROWEST * first_zone:
        smooth, plane = (replace(problem, loss=rounded(problem.loss, zone, lift)) for lift in (1.0, 0.0))
        wanted = allowed(best)
        in_zone = 12 * error * population / zone  # each such row lies zone/12 above its plane, on average
        if wide:
            point = _by_lbfgs(smooth, x, error)
        elif may_pool and in_zone > 2 * near_rows and problem.penalty.smooth and zone > first_zone / 100:
            # The Hessian of so many rows is dear, and much like the moments. Ties stay in any zone.
            point = warm_up(smooth, smooth.measure(x), 0.001 * error)
        else:
            point, found, _ = _by_newton(smooth, x, in_zone, wanted, error)
            bound = max(bound, found)
        under = plane.measure(point.x)
        error, x = point.cost - under.cost, point.x
        # L-BFGS may stop short, and then the zone stays as it is.
        settled, enough = not (wide and problem.penalty.has_cost), max(wanted, 10 * error)
        found = plane_bound(plane, under, wanted if settled else enough)
        bound, gap = max(bound, found), under.cost - found.lowest
        settled, best = settled or gap <= enough, cheaper(best, problem.measure(x))
        if settled and earlier is not None:
            limit = problem.within_pieces(x, (x - earlier) / (NARROWING - 1))
            best = cheaper(best, problem.measure(limit))
            x = problem.moved(x, (limit - x) * (1 - 1 / NARROWING))
        in_zone = 12 * error * population / zone
        if may_pool and best.cost - bound.lowest > wanted and near_rows / 10 < in_zone < 20 * near_rows:
            radius = zone / 2 * near_rows / in_zone
            width = (
                None
                if interior.suits(problem) and problem.n > MANY_FEATURES
                else min(zone / NARROWING, radius)
            )
            if small := _by_pooling(problem, best, radius, wanted, width):
                best, bound = small.point, max(bound, small.bound)
        yield Advance(best, bound, zone if settled else gap)
        if settled:
            earlier, zone, error = point.x, zone / NARROWING, error / NARROWING**2


def with_kink(problem: Problem, best: Point, allowed: Allowed) -> Iterator[Advance]:
    last, wide = Advance(best, Bound(0.0), math.inf), problem.summary.wide
    if best.cost <= allowed(best):
        yield last

    def rounding() -> Iterator[Advance]:
        zone = 2 * max(min(last.point.data_cost, problem.j0), NARROWEST * problem.j0)
        return _by_rounding(problem, last.point, allowed, zone, problem.summary.n_rows, last.bound)

    if wide and (rows := dual_ascent.rows_for(problem)):
        for last in until_stalled(dual_ascent.ascend(problem, rows, best, allowed), DUAL_PATIENCE, allowed):
            yield last
    m, most = problem.summary.n_counted, MAX_WIDE_ROWS if wide else FEW * _near_rows(problem)
    if m <= most and m * problem.n <= MAX_COPY and interior.suits(problem):
        for last in until_stalled(rounding(), WIDE_PATIENCE, allowed) if wide else ():
            yield last
        # It starts afresh, as a point near the kinks is far from its path.
        if found := _by_pooling(problem, best, math.inf, allowed(last.point), None):
            yield (last := Advance(cheaper(last.point, found.point), max(last.bound, found.bound), 0.0))
    yield from rounding()
