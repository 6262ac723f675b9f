"""One SGD pass over a chunk, which continues from the last."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler import Array
from .problem import Problem, per_feature
from .sgd import SNAPSHOTS, Epochs

OVERSHOOT = 10  # times the step that is safe for every row
MAX_RETRIES = 40
STEADY_VISITS = 1000  # for each coefficient, before the automatic step has shrunk by √2


class Online(NamedTuple):
    """What is carried between chunks. Models are for the raw X, with an intercept."""

    iterate: Array
    average: Array  # the model to use
    visits: int = 0
    steepest_row: float = 0.0


def _overshoot(epochs: Epochs, lr: float, cost: float) -> str | None:
    """A loss with a bounded slope never diverges. Too large a step just leaves a bad model."""
    problem = epochs.descent.problem
    if epochs.rule is not None or cost - problem.baseline <= problem.cost_size:
        return None
    if lr <= OVERSHOOT * (safe := epochs.safe_step()):
        return None
    if cost <= 2 * abs(problem.measure(np.zeros(problem.shape), False).cost):
        return None
    return (
        f"the model's cost on this chunk is {cost:.3g}, where a constant gets {problem.baseline:.3g}: "
        f"lr={lr:g} is {lr / safe:.0f} times too large for some rows. Scaling magnifies the steps on rare "
        "features, so use scaling=None for them, or lr=None, or a smaller lr"
    )


def _blew_up(problem: Problem, before: Array, after: Array) -> bool:
    start, end = (problem.measure(x, gradient=False).cost for x in (before, after))
    return not end <= start + abs(start) + problem.cost_size


def online_pass(
    state: Online, epochs: Epochs, old_scale: Array, old_mean: Array, n_rows: int, lr: float | None
) -> tuple[Online, str | None]:
    """The new state, and a warning if one is due.

    The problem of `epochs` has the chunk as its source, and the summary of all rows so far.
    """
    descent = epochs.descent
    problem, visits = descent.problem, state.visits + n_rows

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
    steepest = max(1 / epochs.safe_step(), state.steepest_row * state.visits / visits)
    for _ in range(MAX_RETRIES):
        last, average = epochs.run(
            x, 1 / steepest / math.sqrt(1 + state.visits / STEADY_VISITS / len(x)), SNAPSHOTS
        )
        if problem.loss.max_curvature or not _blew_up(problem, x, last):
            break
        steepest *= 4  # a curvature with no bound has outgrown the typical one
    else:
        last = average = x
    earlier = (state.visits / visits) ** 3  # the average forgets its poor start
    average = earlier * resumed(state.average) + (1 - earlier) * average
    return Online(problem.to_raw(last), problem.to_raw(average), visits, steepest), None
