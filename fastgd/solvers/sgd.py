"""Stochastic gradient descent, an epoch an iteration. The L2 penalty takes a proximal step."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ..data.source import Stepping
from ..data.summary import Array
from ..kernels.sampling import CYCLIC, order_from
from ..losses import max_curvature
from .descent import Descent
from .problem import Iterate, dot, pad

SNAPSHOTS = 64  # of an epoch's iterates, whose average stands for it
MIN_SEGMENT = 16  # steps between two snapshots
MAX_SEGMENT_WORK = 1 << 26  # numbers read between two chances for Ctrl-C


class Epochs:
    """Runs epochs on the scaled features."""

    def __init__(self, descent: Descent, batch_size: int, sampling: int, rng: np.random.Generator) -> None:
        self.descent, self._batch_size, self._sampling, self._rng = descent, batch_size, sampling, rng
        self._shift = pad(descent.centre)
        self._mean_weight = descent.problem.summary.weight / descent.problem.summary.n_rows

    def safe_step(self) -> float:
        """One over the largest curvature of any row. The mean row's would not survive heavy tails."""
        problem, shift, rate = self.descent.problem, self._shift, pad(self.descent.rate[1:])
        largest = problem.rows.reduce(
            lambda rows: rows.largest_row(shift, rate, float(problem.intercept)), max
        )
        return self._mean_weight / (max_curvature(problem.loss) * largest) if largest else 1.0

    def run(self, x: Array, lr: float, snapshots: int = 1) -> tuple[Array, Array]:
        """The last iterate, and the average of about `snapshots` of them."""
        problem, rate, lever = self.descent.problem, self.descent.rate[1:], self.descent.lever
        keep = 1 / (1 + lr * problem.l2 * rate)
        stepping = Stepping(
            problem.loss, lr / self._mean_weight, self._batch_size, pad(keep), pad(rate * keep), self._shift
        )
        state, total, visits = x.copy(), np.zeros(len(x)), 0
        state[0] -= dot(lever, x[1:])
        for rows in problem.rows.chunks():
            order = order_from(
                rows.n_rows, self._sampling, 0.0 if self._sampling == CYCLIC else self._rng.random()
            )
            # A snapshot costs O(n), which sparse rows must be enough to pay for.
            affordable = min(snapshots * rows.n_rows // problem.summary.n_rows, rows.work // (16 * problem.n))
            segments = max(affordable, rows.work // MAX_SEGMENT_WORK, 1)
            size = max(rows.n_rows // segments // self._batch_size + 1, MIN_SEGMENT) * self._batch_size
            for start in range(0, rows.n_rows, size):
                segment = order[start : start + size]
                rows.epoch(state[int(not problem.intercept) :], segment, stepping)
                total += len(segment) * state
                visits += len(segment)
        total /= visits
        for result in (state, total):
            result[0] += dot(lever, result[1:])
        return state, total


def scheduled_sgd(epochs: Epochs, x: Array, schedule: Callable[[int], float]) -> Iterator[Iterate]:
    """The iterates of `sgd_epoch`, with the caller's step."""
    descent = epochs.descent
    point = first = descent.evaluate(x, False)
    yield Iterate(descent.problem.to_raw(x), point.cost)
    for epoch in itertools.count():
        lr = schedule(epoch)
        before, point = point.cost, descent.evaluate(epochs.run(point.x, lr)[0], False)
        descent.check(point.cost, first.cost, lr, epochs.safe_step)
        status = "converged" if descent.converged(point, before - point.cost) else None
        yield Iterate(descent.problem.to_raw(point.x), point.cost, status)


def automatic_sgd(epochs: Epochs, x: Array) -> Iterator[Iterate]:
    """Reports each epoch's average, and keeps the best."""
    descent, problem = epochs.descent, epochs.descent.problem
    best = descent.evaluate(x, False)
    yield Iterate(problem.to_raw(x), best.cost)
    lr = epochs.safe_step()
    streak = 0
    while True:
        last, average = epochs.run(x, lr, SNAPSHOTS)
        trial = descent.evaluate(average, False)
        gain = best.cost - trial.cost
        if gain > 0:
            streak += 1
            x = last + (streak - 1) / (streak + 2) * (average - best.x)
            best, lr = trial, lr * 1.1
        else:
            x, lr, streak = best.x, lr / 2, 0
        yield Iterate(
            problem.to_raw(best.x), best.cost, "converged" if descent.converged(best, gain) else None
        )
