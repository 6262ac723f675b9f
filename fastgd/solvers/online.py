"""One SGD pass over a chunk, which continues from the last."""

import math
from typing import NamedTuple

import numpy as np

from ..compiler import Array
from .sgd import SNAPSHOTS, Epochs

STEADY_VISITS = 1000  # for each coefficient, before the automatic step has shrunk by √2


class Online(NamedTuple):
    """What is carried between chunks. Models are for the raw X, with an intercept."""

    iterate: Array
    average: Array  # the model to use
    visits: int = 0
    steepest_row: float = 0.0


def online_pass(
    state: Online, epochs: Epochs, old_scale: Array, old_mean: Array, n_rows: int, lr: float | None
) -> Online:
    """The problem of `epochs` has the chunk as its source, and the summary of all rows so far."""
    descent = epochs.descent
    problem, visits = descent.problem, state.visits + n_rows

    def resumed(theta: Array) -> Array:
        # What was learnt on a feature that barely moved is mostly noise, magnified by its tiny
        # scale. When it starts to move, its coefficient shrinks as the scale grows.
        growth = np.sqrt(descent.inverse_variance[1:]) * old_scale
        coef = theta[1:] * np.where((growth > 0) & (growth < 0.5), 2 * growth, 1)
        return problem.from_raw(np.append(theta[0] + old_mean @ (theta[1:] - coef) * problem.intercept, coef))

    x = resumed(state.iterate)
    if lr is not None:
        last = epochs.run(x, lr)[0]
        descent.check(problem.measure(last, False).cost, problem.measure(x, False).cost, lr, epochs.safe_step)
        return Online(problem.to_raw(last), problem.to_raw(last), visits)
    steepest = max(1 / epochs.safe_step(), state.steepest_row * state.visits / visits)
    last, average = epochs.run(
        x, 1 / steepest / math.sqrt(1 + state.visits / STEADY_VISITS / len(x)), SNAPSHOTS
    )
    earlier = (state.visits / visits) ** 3  # the average forgets its poor start
    average = earlier * resumed(state.average) + (1 - earlier) * average
    return Online(problem.to_raw(last), problem.to_raw(average), visits, steepest)
