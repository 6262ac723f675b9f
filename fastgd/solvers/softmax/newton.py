"""Newton's method for softmax with few classes and features, with the proof of `solvers.newton`.

The step takes a row's probabilities p to p·(1 + move − p·move). If none falls below 0 they are a dual
point, whose gap is at most stepᵀ·H·step. Where classes are separable some would, for ever. So a row
first loses the classes that have next to no probability in it, which can only lower the cost.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ..newton import stretch
from ..problem import Point
from ..saturation import Advance, Allowed
from ..search import line_search
from ..whitening import whiten
from .bounds import dual_gap
from .problem import SoftmaxProblem

MAX_UNKNOWNS = 2048
SAFE_MOVE = 0.9


class Piece(NamedTuple):
    """Some rows that have weight."""

    A: Array  # the free columns of [1, X − shift]
    weights: Array
    p: Array  # without the spent classes
    labels: Array
    spent: Array  # the probability that those had

    def relative(self, moves: Array) -> Array:
        """Moves of h, by row and class and direction, less their mean under p."""
        moves = moves - moves[np.arange(len(moves)), self.p.argmax(axis=1), None]  # so that it cannot cancel
        return moves - self.p[:, None] @ moves


def unknowns(problem: SoftmaxProblem) -> int:
    return int(problem.free.sum()) * (len(problem.shares) - 1)


class Model:
    """The quadratic model of J at a point. Its unknowns are each class's difference from the commonest."""

    def __init__(self, problem: SoftmaxProblem, point: Point, floor: float) -> None:
        self._problem, self._x, self._floor = problem, point.x, floor
        k, free, l2 = len(problem.shares), problem.free, problem.penalty.l2
        self._others = np.delete(np.arange(k), problem.shares.argmax())
        hessian, slope, (self._lost, stranded) = self._totals(self._derivatives)
        is_coef = np.flatnonzero(free) > 0
        self._ridge = l2 * np.kron(np.eye(k - 1) - 1 / k, np.diag(is_coef * 1.0))
        slope = (slope + l2 * is_coef * point.x[free].T[self._others]).ravel()
        diagonal = hessian.diagonal().reshape(k - 1, -1)
        sizes = np.sqrt(diagonal) + np.sqrt(diagonal[:, :1]) * np.abs(np.append(0, problem.shift)[free])
        noise = (np.append(0, problem.summary.rounding)[free] * sizes).ravel()
        hessian += self._ridge
        self.finite = bool(np.isfinite(hessian).all())
        (self._kept,) = np.nonzero((hessian.diagonal() > 1e-280) & self.finite)
        self._unit = hessian.diagonal()[self._kept] ** -0.5
        scaled = hessian[np.ix_(self._kept, self._kept)] * self._unit * self._unit[:, None]
        basis = self._raw(whiten(scaled, noise[self._kept] * self._unit, self._remeasure))
        self.gain = 0.5 * float(np.square(slope @ basis).sum())
        self._step = -basis @ (slope @ basis)[:, None]
        # A direction may seem dependent only because huge rows drown it, or because its rows have a
        # slope and no curvature left.
        self._hidden = basis.shape[1] < len(slope) and (stranded or problem.spikes is not None)

    def _raw(self, directions: Array) -> Array:
        raw = np.zeros((len(self._ridge), directions.shape[1]))
        raw[self._kept] = directions * self._unit[:, None]
        return raw

    def _by_class(self, directions: Array) -> Array:
        full = np.zeros((len(self._others) + 1, len(directions) // len(self._others), directions.shape[1]))
        full[self._others] = directions.reshape(full[1:].shape)
        return full

    @property
    def step(self) -> Array:
        """A class with next to no curvature left would leap so far that the others lost their digits."""
        step, free = np.zeros(self._x.shape), self._problem.free
        sizes = np.sqrt(self._problem.mean_squares[free, None])
        reach = 100 * (1 + np.abs(self._x[free] * sizes).max(initial=0)) / sizes
        step[free] = self._by_class(self._step)[..., 0].T.clip(-reach, reach)
        return step - step.mean(axis=1, keepdims=True)

    def _totals(self, function: Callable[[Piece], list[Array]], width: int = 1) -> list[Array]:
        """Weighted means. `function` may make `width` numbers for each row and unknown or class."""
        problem, x, floor = self._problem, self._x, self._floor
        shift, free, loss = problem.padded_shift, problem.free, problem.loss

        def of_piece(rows: Rows) -> list[Array]:
            counted = np.flatnonzero(rows.counted)
            p, labels = loss.inverse_link(rows.predictions(x, shift)[counted]), rows.y[counted].astype(int)
            kept = (p > floor) | (labels[:, None] == np.arange(x.shape[1]))
            spent = p.sum(axis=1, where=~kept)
            A = np.column_stack([np.ones(len(p)), rows.dense_rows(counted) - shift[: len(x) - 1]])[:, free]
            weights = rows.weighted(np.ones(rows.n_rows))[counted]
            return function(Piece(A, weights, p * kept / (1 - spent[:, None]), labels, spent))

        def add(a: list[Array], b: list[Array]) -> list[Array]:
            return list(map(np.add, a, b))

        def of_block(rows: Rows) -> list[Array]:
            return functools.reduce(add, map(of_piece, rows.pieces(max(x.size, x.shape[1] * width))))

        return [total / problem.summary.weight for total in problem.rows.reduce(of_block, add, 8 * x.size)]

    def _derivatives(self, piece: Piece) -> list[Array]:
        A, weights, p, labels, spent = piece
        rest, rows, q = p @ (1 - np.eye(p.shape[1])), np.arange(len(p)), A.shape[1]  # 1 − p, with its digits
        slopes = p.copy()
        slopes[rows, labels] = -rest[rows, labels]
        root = (np.sqrt(weights)[:, None] * p[:, self._others])[:, :, None] * A[:, None]
        root = root.reshape(len(A), len(self._others) * q)
        hessian = -(root.T @ root)
        for place, c in enumerate(self._others):
            own = slice(place * q, (place + 1) * q)
            hessian[own, own] = (A.T * (weights * p[:, c] * rest[:, c])) @ A
        scalars = -weights @ np.log1p(-spent), weights @ (p[rows, labels] < 1e-12)
        return [hessian, (slopes.T[self._others] * weights) @ A, np.array(scalars)]

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        raw = self._raw(directions)
        by_class, others, count = self._by_class(raw), self._others, raw.shape[1]

        def products(piece: Piece) -> list[Array]:
            moves = piece.relative((piece.A @ by_class).swapaxes(0, 1))
            changes = (piece.weights[:, None] * piece.p)[:, :, None] * moves
            cross = piece.A.T @ changes.swapaxes(0, 1)[others]
            return [cross.reshape(-1, count), moves.reshape(-1, count).T @ changes.reshape(-1, count)]

        (cross, block), ridge = self._totals(products, count), self._ridge @ raw
        return (cross + ridge)[self._kept] * self._unit[:, None], block + raw.T @ ridge

    def proven_gap(self) -> float:
        by_class = self._by_class(self._step)

        def infeasible(piece: Piece) -> list[Array]:
            moves = piece.relative((piece.A @ by_class).swapaxes(0, 1))[..., 0]
            return [((piece.p > 0) & ~(moves >= -SAFE_MOVE)).sum(axis=0)]

        proven = self.finite and not (self._hidden or self._totals(infeasible)[0].any())
        return float(self._lost) + 2 * self.gain if proven else math.inf


def newton(problem: SoftmaxProblem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    while True:
        before, wanted, gap = point, allowed(point), math.inf
        # The spent classes of a row cost at most half of what is wanted. If they bar the step, they count.
        for floor in (min(wanted, 0.01) / 2 / len(problem.shares), 0.0):
            model = Model(problem, before, floor)
            if 4 * model.gain <= wanted:
                gap = min(gap, model.proven_gap())
            point, t = line_search(problem, before, model.step) or (before, 0.0)
            if t > 0.01 or gap <= wanted:
                break
        if t == 1 and gap > wanted:
            point = stretch(problem, before, point)
        gap += max(point.cost - before.cost, 0)
        yield Advance(point, gap if gap <= wanted else dual_gap(problem, point, wanted), model.gain)
        if not t:
            return
