"""One SGD pass over a chunk, which continues from the last.

With automatic steps, a stream goes on by `solvers.proximal` from the chunk on which SGD shows that its
steps are unstable, or far too short for the units of y.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...data.summary import Summary
from ...kernels.pointwise import curvatures
from ...losses.kink import rounded
from ..problem import Problem, per_feature
from .proximal import first_moments, proximal_step
from .sgd import SNAPSHOTS, Epochs

OVERSHOOT = 10  # times the step that is safe for every row
MAX_RETRIES = 40
STEADY_VISITS = 1000  # for each coefficient, before the automatic step has shrunk by √2

UNSTABLE = 30  # times the step that is safe for a row at its own curvature; SGD recovers from less
NARROW_BEND = 5  # a bend is narrow if the typical residual is so many times as wide
RECENT_ROWS = 30  # that decide the typical residual


class Online(NamedTuple):
    """What is carried between chunks. Models are for the raw X, with an intercept."""

    iterate: Array
    average: Array  # the model to use
    visits: int = 0
    steepest_row: float = 0.0
    residual: float = 0.0  # the typical size of recent ones, for a loss that is linear in large ones
    curved: Summary | None = None  # the earlier rows' moments under their curvature, once steps are proximal


def _overshoot(epochs: Epochs, lr: float, cost: float) -> str | None:
    """A loss with a bounded slope never diverges. Too large a step just leaves a bad model."""
    problem = epochs.descent.problem
    if epochs.rule is not None or cost - problem.j0 <= problem.baseline.size:
        return None
    if lr <= OVERSHOOT * (safe := epochs.safe_step()):
        return None
    if cost <= 2 * abs(problem.measure(np.zeros(problem.shape), False).cost):
        return None
    return (
        f"the model's cost on this chunk is {cost:.3g}, where a constant gets {problem.j0:.3g}: "
        f"lr={lr:g} is {lr / safe:.0f} times too large for some rows. Scaling magnifies the steps on rare "
        "features, so use scaling=None for them, or lr=None, or a smaller lr"
    )


def _blew_up(problem: Problem, before: Array, after: Array) -> bool:
    start, end = (problem.measure(x, gradient=False).cost for x in (before, after))
    return not end <= start + abs(start) + problem.baseline.size


def _is_unstable(epochs: Epochs, lr: float, *models: Array) -> bool:
    """Whether a row's curvature at one of these models is far more than the step can bear."""
    problem = epochs.descent.problem
    if problem.loss.max_curvature or problem.loss.has_kink:
        return False
    loss, shift = problem.loss, problem.survey.padded_shift

    def curved(rows: Rows) -> Rows:
        return rows.reweighted(
            np.max([curvatures(loss, rows.h_at(x, shift), rows.y) for x in models], axis=0)
        )

    return not lr * epochs.steepest_row(curved) <= UNSTABLE


def _typical_residual(problem: Problem, rows: Rows, x: Array, state: Online) -> float:
    """A running geometric mean, which outliers barely move. No residual counts as less than the bend."""
    bend, deviation = problem.loss.linear_beyond(), math.sqrt(problem.summary.variance[-1])
    if bend is None or not (least := bend or max(0.01 * state.residual, 1e-9 * deviation)):
        return 0.0
    sizes = np.maximum(np.abs(rows.h_at(x, problem.survey.padded_shift) - rows.y), least)[rows.counted]
    share = len(sizes) / (len(sizes) + min(state.visits, RECENT_ROWS)) if state.residual else 1.0
    return math.exp(share * np.log(sizes).mean()) * state.residual ** (1 - share)


def _is_out_of_scale(problem: Problem, lr: float, residual: float, visits: int) -> bool:
    """For a loss that is linear in large residuals, where a step moves h by about lr times its slope.

    The step is too short if it takes a fair share of the stream so far to cross a typical residual. At
    an uneven kink it is too long if its noise, which does not average out, shows beside y's spread.
    """
    if bend := problem.loss.linear_beyond():
        return residual > bend * max(NARROW_BEND, lr * visits / 100)
    bias = abs(2 * problem.loss.kink()[2] + 1) * lr * (problem.n + 1)
    too_long = visits > 3 * RECENT_ROWS and bias > 0.4 * math.sqrt(problem.summary.variance[-1])
    return too_long or residual > lr * max(200, visits / 100)


def _proximal_pass(problem: Problem, rows: Rows, x: Array, state: Online) -> Online:
    loss, summary, shift = problem.loss, problem.summary, problem.survey.padded_shift
    weight = rows.total(np.ones(rows.n_rows))
    residual, bend = _typical_residual(problem, rows, x, state), loss.linear_beyond()
    low = loss.kink()[2] if loss.has_kink else 0.0
    slope = bend or -2 * low * (1 + low)  # the mean size of a slope
    typical = problem.curvature if bend is None else slope / residual
    smooth = rounded(loss, residual / 4, 1.0) if loss.has_kink else loss
    # What SGD has learnt counts as a tenth of its rows, as it may be far from their minimum.
    earlier = state.curved or first_moments(summary, 0.1 * typical * (summary.weight - weight))
    moved = proximal_step(problem, smooth, x, earlier, typical, weight)
    if bend is not None:  # few rows lie in the bend, so the curvature is spread over the typical residual
        if rows.n_rows > RECENT_ROWS * len(x):  # too many for the step to have fitted their noise
            residual = _typical_residual(problem, rows, x := moved, state)
        sizes = np.abs(rows.h_at(x, shift) - rows.y)
        curved = rows.reweighted(slope / np.maximum(sizes, 2 * residual - bend))
    else:
        curved = rows.curved(loss, moved, shift)
    moments = earlier + curved.summarise(0 if earlier.wide else problem.n)
    theta = problem.to_raw(moved)
    return Online(theta, theta, state.visits + rows.n_rows, 0.0, residual, moments)


def online_pass(
    state: Online, epochs: Epochs, old_scale: Array, old_mean: Array, rows: Rows, lr: float | None
) -> tuple[Online, str | None]:
    """The new state, and a warning if one is due.

    The problem of `epochs` has the chunk `rows` as its source, and the summary of all rows so far.
    """
    descent = epochs.descent
    problem, visits = descent.problem, state.visits + rows.n_rows

    def resumed(theta: Array) -> Array:
        # What was learnt on a feature that barely moved is mostly noise, magnified by its tiny
        # scale. When it starts to move, its coefficient shrinks as the scale grows.
        growth = np.sqrt(descent.inverse_variance[1:]) * old_scale
        kept = theta.copy()
        kept[1:] *= per_feature(np.where((growth > 0) & (growth < 0.5), 2 * growth, 1), theta)
        kept[0] += old_mean @ (theta[1:] - kept[1:]) * problem.intercept
        return problem.from_raw(kept)

    x = resumed(state.iterate)
    if lr is not None:
        last = epochs.run(x, lr)[0]
        before, after = (problem.measure(at, False).cost for at in (x, last))
        descent.check(after, before, lr, epochs.safe_step if epochs.rule is None else None)
        return Online(problem.to_raw(last), problem.to_raw(last), visits), _overshoot(
            epochs, lr, max(before, after)
        )
    if state.curved is not None:
        return _proximal_pass(problem, rows, resumed(state.average), state), None

    steepest = max(1 / epochs.safe_step(), state.steepest_row * state.visits / visits)
    for _ in range(MAX_RETRIES):
        step = 1 / steepest / math.sqrt(1 + state.visits / STEADY_VISITS / len(x))
        last, average = epochs.run(x, step, SNAPSHOTS)
        if problem.loss.max_curvature or not _blew_up(problem, x, last):
            break
        steepest *= 4  # a curvature with no bound has outgrown the typical one
    else:
        last = average = x
    earlier = (state.visits / visits) ** 3  # the average forgets its poor start
    average = earlier * resumed(state.average) + (1 - earlier) * average
    residual = _typical_residual(problem, rows, average, state)
    if _is_unstable(epochs, step, x, last) or (
        residual and _is_out_of_scale(problem, step, residual, visits)
    ):
        return _proximal_pass(problem, rows, resumed(state.average), state), None
    return Online(problem.to_raw(last), problem.to_raw(average), visits, steepest, residual), None
