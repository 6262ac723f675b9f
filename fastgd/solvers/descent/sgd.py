"""Stochastic gradient descent, an epoch an iteration. With plain steps, the penalties take a proximal one."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...compiler import Array
from ...data.rows import Rows, View, in_sequence
from ...kernels import workspace
from ...kernels.buffers import pad
from ...kernels.outputs import workspace as outputs_workspace
from ...kernels.sampling import CYCLIC, order_from
from ...kernels.steps import Scaling, Step, no_values
from ...kernels.workspace import EVERY_PLACE, new_state, updates_in
from ...optimizers import Optimizer
from ..problem import Point, Problem, cheaper, dot
from ..progress import Iterate
from ..proofs.newton import curved_view
from .batch import plain_step
from .scaled import Descent

SNAPSHOTS = 64  # of an epoch's iterates, whose average stands for it
FEW_NUMBERS = 1 << 18  # in X, so that a pass for each of the points costs little
RECENT = 40  # points to combine
GROW, SHRINK = 2.0, 0.7
MIN_SEGMENT = 16  # steps between two snapshots
MAX_SEGMENT_WORK = 1 << 26  # numbers read between two chances for Ctrl-C


class Epochs:
    """Runs epochs on the scaled features."""

    def __init__(
        self,
        descent: Descent,
        batch_size: int,
        sampling: int,
        rng: np.random.Generator,
        rule: Optimizer | None,
    ) -> None:
        self.descent, self._batch_size, self._sampling, self._rng = descent, batch_size, sampling, rng
        self.rule, shape = rule, descent.problem.shape
        self.length = (descent.problem.n + descent.problem.intercept) * math.prod(shape[1:])
        self.state = no_values() if rule is None else new_state(rule, self.length)  # on the scaled features
        self._shift = pad(descent.centre)
        descent.ration_proof()
        self._mean_weight = descent.problem.summary.weight / descent.problem.summary.n_rows

    def steepest_row(self, view: View = lambda rows: rows) -> float:
        """The largest weighted squared norm of a scaled row, in units of the mean weight."""
        problem, shift, scaling = self.descent.problem, self._shift, pad(self.descent.inverse_variance[1:])
        x0 = float(problem.intercept)
        return (
            problem.rows.reduce(lambda rows: view(rows).largest_row(shift, scaling, x0), max)
            / self._mean_weight
        )

    def safe_step(self) -> float:
        """One over the largest curvature of any row. The mean row's would not survive heavy tails."""
        largest = self.steepest_row()
        return 1 / (self.descent.problem.curvature * largest) if largest else 1.0

    def run(self, x: Array, lr: float, snapshots: int = 1) -> tuple[Array, Array]:
        """The last iterate, and the average of about `snapshots` of them."""
        problem, lever, step = self.descent.problem, self.descent.lever, self._step(lr)
        last, total, visits = x.copy(), np.zeros(x.shape), 0
        last[0] -= dot(lever, x[1:])
        theta = last[int(not problem.intercept) :]
        space: Any = workspace if x.ndim == 1 else outputs_workspace
        work, done = space.checkout(theta, self.state, EVERY_PLACE), updates_in(self.state)
        for rows, order in self._segments(snapshots):
            rows.epoch(order, work, problem.loss, step._replace(done=done), self.rule)
            total[len(x) - len(theta) :] += len(order) * work[:, 0]
            visits, done = visits + len(order), done - (-len(order) // self._batch_size)
        if not space.commit(work, theta, self.state, EVERY_PLACE, done - updates_in(self.state)):
            theta[:] = np.nan
        total /= visits
        for result in (last, total):
            result[0] += dot(lever, result[1:])
        return last, total

    def _step(self, lr: float) -> Step:
        l1s, l2s = (np.ravel(field) for field in self.descent.problem.penalty.fields[:2])
        l1, l2, inverse_variance = float(l1s.max()), float(l2s.max()), self.descent.inverse_variance[1:]
        unit, l2_decay = self._mean_weight, 1 / (1 + lr * l2s * inverse_variance)
        if self.rule is None:
            lr, inverse_variance = lr / unit, inverse_variance * l2_decay
        steps = pad(inverse_variance)
        thresholds = steps if len(l1s) == 1 or not l1 else pad(inverse_variance * (l1s / l1))
        ridges = steps[:0] if self.rule is None else pad(np.broadcast_to(l2s, len(l2_decay)))
        scaling, l1 = Scaling(steps, pad(l2_decay), thresholds, ridges, self._shift, unit), l1 * unit
        no_out = np.empty((0, *self.descent.problem.shape[1:]))
        return Step(lr, self._batch_size, l1, l2, no_values(), no_out, 0, scaling)

    def _segments(self, snapshots: int) -> Iterator[tuple[Rows, Array]]:
        """The epoch's visits, in pieces after each of which a snapshot is taken."""
        problem = self.descent.problem
        for rows in in_sequence(problem.rows).chunks():
            order = order_from(
                rows.n_rows, self._sampling, 0.0 if self._sampling == CYCLIC else self._rng.random()
            )
            # A snapshot costs O(n), which sparse rows must be enough to pay for.
            affordable = min(snapshots * rows.n_rows // problem.summary.n_rows, rows.work // (16 * problem.n))
            segments = max(affordable, rows.work // MAX_SEGMENT_WORK, 1)
            size = max(rows.n_rows // segments // self._batch_size + 1, MIN_SEGMENT) * self._batch_size
            for part, visits in rows.stretches(order, size):
                yield from ((part, visits[start : start + size]) for start in range(0, len(visits), size))


def scheduled_sgd(epochs: Epochs, x: Array, schedule: Callable[[int], float]) -> Iterator[Iterate]:
    """The iterates of `sgd_epoch`, with the caller's step."""
    descent = epochs.descent
    point = first = descent.evaluate(x, False)
    yield Iterate(descent.problem.to_raw(x), point.cost)
    for epoch in itertools.count():
        lr = schedule(epoch)
        before, point = point.cost, descent.evaluate(epochs.run(point.x, lr)[0], False)
        descent.check(point.cost, first.cost, lr, epochs.safe_step if epochs.rule is None else None)
        yield descent.judged(point, before - point.cost)


def automatic_sgd(epochs: Epochs, x: Array) -> Iterator[Iterate]:
    """Each epoch starts from the best point so far, and offers the average of its iterates.

    The step grows while that average is better, and shrinks when noise makes it worse. On
    correlated features the steps then crawl, so recent averages are also combined.
    """
    descent, problem = epochs.descent, epochs.descent.problem
    best = descent.evaluate(x)
    yield Iterate(problem.to_raw(x), best.cost)
    lr, recent = epochs.safe_step(), deque([best], maxlen=RECENT)
    while True:
        before, average = best.cost, descent.evaluate(epochs.run(best.x, lr, SNAPSHOTS)[1])
        lr *= GROW if average.cost < best.cost else SHRINK
        if average.cost < best.cost + problem.baseline.size:
            recent.append(average)
            best = min(best, average, key=lambda point: point.cost)
            move = _best_mixture(problem, best, recent)
            for share in (1.0, 0.25, 0.05):
                if (mixed := descent.evaluate(problem.within_pieces(best.x, share * move))).cost < best.cost:
                    recent.append(best := mixed)
                    break
        if problem.penalty.has_l1:  # an average has no exact zeros, so a proximal step makes them
            best = cheaper(plain_step(descent, best, 1 / descent.steepness), best)
        yield descent.judged(best, before - best.cost)


def _best_mixture(problem: Problem, base: Point, points: Iterable[Point]) -> Array:
    """The move from `base`, among the points' affine combinations, that their slopes say is best."""
    slope = problem.smooth_slope(base)
    moves = np.array([(point.x - base.x).ravel() for point in points])
    if (
        base.x.ndim == 1
        and not problem.loss.is_quadratic
        and problem.summary.n_rows * problem.n <= FEW_NUMBERS
    ):
        hessian = _measured_hessian(problem, base.x, moves)
    else:  # free, and exact for squared loss
        hessian = np.einsum(
            "ik,jk", moves, [(problem.smooth_slope(point) - slope).ravel() for point in points]
        )
    unit = np.where(hessian.diagonal() > 0, hessian.diagonal() ** -0.5, 0.0)
    values, vectors = np.linalg.eigh(0.5 * (hessian + hessian.T) * unit * unit[:, None])
    # A quadratic would have no negative curvature, so the lowest value shows how far to trust the rest.
    trusted = values > max(1e-10, -values[0])
    basis = vectors[:, trusted] * unit[:, None] / np.sqrt(values[trusted])
    shares = basis @ (np.einsum("ik,k", moves, problem.steepest(base).ravel()) @ basis)
    return -np.einsum("i,ik", shares, moves).reshape(base.x.shape)


def _measured_hessian(problem: Problem, x: Array, moves: Array) -> Array:
    """The Hessian at x between each pair of moves."""
    shift, curved = problem.survey.padded_shift, curved_view(problem, x, 0.1 * problem.loss.has_flat_regions)

    def measure(rows: Rows) -> Array:
        changes = np.array([rows.predictions(move, shift) for move in moves])
        return curved(rows).weighted(changes) @ changes.T

    return (
        problem.rows.reduce(measure) / problem.summary.weight
        + (problem.penalty.l2 * moves[:, 1:]) @ moves[:, 1:].T
    )
