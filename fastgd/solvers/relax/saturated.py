"""Rows on the loss's flat tail, where separable classes or a huge entry have put them.

Such a row can hold Newton's method to tiny steps, and defeats its proof. But it has next to no cost
left to lose. So the minimum of the other rows is a lower bound on J*, and is often the minimum too.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...data.summary import FLOAT64_ROUNDING
from ...kernels.pointwise import curvatures, values_and_slopes
from ..models.hessian import blurred
from ..problem import Point, Problem, cheaper
from ..progress import NO_BOUND, Advance, Bound, Route, trivial_bound

MAX_ITERATIONS = 200  # on the other rows
MAX_SMOOTHED_ITERATIONS = 10  # the same for a smoothed kink, which is one of many
Choice = Callable[[Rows, Array], Array]  # which rows to leave out, given which are saturated


def leave_out(
    problem: Problem, point: Point, choose: Choice, wanted: float, route: Route
) -> tuple[Bound, Point]:
    """A bound from the rows that are not chosen, and the best point that they lead to.

    Half of the wanted gap may go to the chosen rows, and a quarter to the others.
    """
    loss, x, shift, weight = problem.loss, point.x, problem.survey.padded_shift, problem.summary.weight

    def assess(rows: Rows) -> tuple[Array, Array, Array]:
        """Which rows are chosen, their values, and how much of them is left to lose."""
        h = rows.h_at(x, shift)
        (values, slopes), curvature = values_and_slopes(loss, h, rows.y), curvatures(loss, h, rows.y)
        # In an exponential tail, slope² / curvature is left.
        left = values if loss.never_negative else np.where(slopes == 0, 0, 2 * slopes**2 / np.abs(curvature))
        saturated = np.maximum(left, curvature * left / np.abs(slopes + (slopes == 0))) <= wanted / 4
        return choose(rows, saturated), values, left

    def totals(rows: Rows) -> Array:
        chosen, values, left = assess(rows)
        return np.array([rows.total(np.where(chosen, terms, 0)) for terms in (1.0, values, left)])

    share_out, cost_out, left_out = problem.rows.reduce(totals) / weight
    if not (share_out and left_out <= wanted / 2):
        return NO_BOUND, point
    lost = problem.kept("blurred", None, lambda: blurred(problem.survey))
    fields = {"rounding": FLOAT64_ROUNDING} if lost == 0 else {}
    source = problem.rows.viewed(lambda rows: rows.reweighted(~assess(rows)[0] * 1.0).changed(**fields))
    summary = source.summarise(0 if problem.summary.wide else problem.n)
    if not summary.weight:
        return Bound(cost_out - left_out, loss.never_negative), point
    share = summary.weight / weight
    # The other rows may leave out rows in turn. All depths share one budget, or the work would multiply.
    budget = problem.budget or iter(range(2 * MAX_ITERATIONS))
    rest = replace(problem.on_rows(source, summary, problem.penalty.divided(share)), budget=budget)
    if lost and (blurred(rest.survey) or 0) > lost:
        return NO_BOUND, point
    first = rest.measure(rest.from_raw(theta := problem.to_raw(x)))
    last = Advance(first, trivial_bound(rest), 0.0)
    most = MAX_SMOOTHED_ITERATIONS if loss.is_smoothed_kink else MAX_ITERATIONS
    advances = route(rest, first, lambda _: wanted / 4 / share)
    for _, last in zip(itertools.islice(budget, most), advances, strict=False):
        if last.gap <= wanted / 4 / share:
            break
    trial = problem.measure(problem.from_raw(problem.moved(theta, rest.to_raw(last.point.x - first.x))))
    lowest = cost_out - left_out + share * last.bound.lowest
    bound = Bound(lowest, last.bound.proven and loss.never_negative) if lowest > -np.inf else NO_BOUND
    return bound, cheaper(point, trial)
