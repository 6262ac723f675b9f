"""Rows on the loss's flat tail, where separable classes or a huge entry have put them.

Such a row can hold Newton's method to tiny steps, and defeats its proof. But it has next to no cost
left to lose. So the minimum of the other rows is a lower bound on J*, and is often the minimum too.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..kernels.pointwise import curvatures, values_and_slopes
from .problem import Point, Problem, cheaper

MAX_ITERATIONS = 200  # on the other rows
Allowed = Callable[[Point], float]  # the gap that will do


class Advance(NamedTuple):
    """What a route to the minimum yields."""

    point: Point
    gap: float  # a bound
    residual: float  # a measure that falls to 0 as long as there is progress


Route = Callable[[Problem, Point, Allowed], Iterator[Advance]]
Choice = Callable[[Rows, Array], Array]  # which rows to leave out, given which are spent


def leave_out(
    problem: Problem, point: Point, choose: Choice, wanted: float, route: Route
) -> tuple[float, Point]:
    """A lower bound on J* from the rows that are not chosen, and the best point that they lead to."""
    loss, x, shift, weight = problem.loss, point.x, problem.padded_shift, problem.summary.weight

    def assess(rows: Rows) -> tuple[Array, Array, Array]:
        """Which rows are chosen, their values, and how much of them is left to lose."""
        h = rows.h_at(x, shift)
        (values, slopes), curvature = values_and_slopes(loss, h, rows.y), curvatures(loss, h, rows.y)
        # In an exponential tail, slope² / curvature is left.
        left = values if loss.never_negative else np.where(slopes == 0, 0, 2 * slopes**2 / np.abs(curvature))
        return (
            choose(rows, np.maximum(left, curvature * left / np.abs(slopes + (slopes == 0))) <= wanted / 4),
            values,
            left,
        )

    def totals(rows: Rows) -> Array:
        chosen, values, left = assess(rows)
        return np.array([rows.total(np.where(chosen, terms, 0)) for terms in (1.0, values, left)])

    share_out, cost_out, left_out = problem.rows.reduce(totals) / weight
    if not (share_out and left_out <= wanted / 2):
        return -np.inf, point
    source = problem.rows.viewed(lambda rows: rows.reweighted(~assess(rows)[0] * 1.0))
    summary = source.summarise(0 if problem.summary.wide else problem.n)
    if not summary.weight:
        return cost_out - left_out, point
    share = summary.weight / weight
    # The other rows may leave out rows in turn. All depths share one budget, or the work would multiply.
    budget = problem.budget or iter(range(2 * MAX_ITERATIONS))
    rest = Problem(source, summary, loss, problem.penalty.divided(share), problem.intercept, budget=budget)
    first = rest.measure(rest.from_raw(theta := problem.to_raw(x)))
    last = Advance(first, rest.trivial_gap(first), 0.0)
    most = MAX_ITERATIONS // 20 if loss.stands_in else MAX_ITERATIONS  # a stand-in is one of many
    advances = route(rest, first, lambda _: wanted / 4 / share)
    for _, last in zip(itertools.islice(budget, most), advances, strict=False):
        if last.gap <= wanted / 4 / share:
            break
    trial = problem.measure(problem.from_raw(theta + rest.to_raw(last.point.x - first.x)))
    return cost_out - left_out + share * (last.point.cost - last.gap), cheaper(point, trial)
