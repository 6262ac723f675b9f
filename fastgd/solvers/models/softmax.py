"""The model for softmax with few classes and features, with the proof of `proofs.newton`.

The step takes a row's probabilities p to p·(1 + move − p·move). If none falls below 0 they are a dual
point, whose gap is at most stepᵀ·H·step. Where classes are separable some would, for ever. So a row
first loses the classes that have next to no probability in it, which can only lower the cost.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...data.summary import FLOAT64_ROUNDING
from ...penalty import EPS, Penalty
from ..line_search import line_search
from ..newton import FIRST_DAMPING, Damping, Model
from ..problem import Point, Problem
from ..progress import NO_BOUND, Bound
from ..proofs.planes import Plane
from ..survey import Survey
from .curvature import Curvature
from .hessian import DenseHessian, blurred
from .whitening import whiten

MAX_UNKNOWNS = 2048
SAFE_MOVE = 0.9
FAINTEST = 1e-280  # a curvature whose inverse, times a slope, cannot overflow
STRANDED = 1e-12  # a probability of a row's own class at which it has a slope and no curvature
LEAP = 100  # times the largest term of h so far; the most that a step may add to a term
DAMPINGS = 0.0, 1e-6, 1e-4, 1e-2, 1.0  # curvatures that are tried in turn, as shares of the gain
RAISING = 10  # of the floor under which classes are dropped, after a proof has failed
BARRED = 0.01  # a share of the step so small that the dropped classes must be what bars it


class Piece(NamedTuple):
    """Some rows that have weight."""

    rows: Rows
    counted: Array
    A: Array  # the model's columns of [1, X − shift]
    weights: Array
    p: Array  # without the dropped classes
    labels: Array
    dropped: Array  # the probability that those had

    def moves(self, directions: Array) -> Array:
        """Of h, by row and class and direction, less their mean under p."""
        moves = (self.A @ directions).swapaxes(0, 1)
        moves = moves - moves[np.arange(len(moves)), self.p.argmax(axis=1), None]  # so that it cannot cancel
        return moves - self.p[:, None] @ moves

    def slopes(self) -> tuple[Array, Array]:
        """And 1 − p, with its digits."""
        rest, own = self.p @ (1 - np.eye(self.p.shape[1])), (np.arange(len(self.p)), self.labels)
        slopes = self.p.copy()
        slopes[own] = -rest[own]
        return slopes, rest


def unknowns(problem: Problem, columns: Array) -> int:
    return int(columns.sum()) * (problem.shape[1] - problem.penalty.smooth)


def drop_level(problem: Problem, wanted: float) -> float:
    """Classes with less probability than this cost a row at most half of what is wanted."""
    return min(wanted, 0.01) / 2 / problem.shape[1]


def _of_columns(problem: Problem, columns: Array, fact: Callable[[Survey], Any]) -> Any:
    """A fact about the model's columns of X, which is found once."""
    features = np.flatnonzero(columns[1:])
    return len(features) and problem.kept(
        fact.__name__, features, lambda: fact(problem.survey.on(features, MAX_UNKNOWNS))
    )


def _dependent(survey: Survey) -> int:
    """How many columns are combinations of the others."""
    return survey.n - DenseHessian.rank_of_columns(survey, Penalty())


class Softmax(Model):
    """On the `columns` of [1, X], with an unknown for each of them and each class.

    What all classes share changes no probability. So the commonest class stays where it is, in each
    column whose penalty has no kink.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        floor: float,
        columns: Array,
        penalty: Penalty,
        damping: float = 0.0,
    ) -> None:
        super().__init__(problem, point)
        survey, k, self._floor, self._columns = problem.survey, problem.shape[1], floor, columns
        assert survey.shares is not None
        commonest = np.arange(k) == survey.shares.argmax()
        self._classes = np.flatnonzero(~commonest | (not penalty.smooth))
        l1, l2, low, high = (
            np.tile(np.append(none, np.broadcast_to(np.ravel(field), survey.n))[columns], len(self._classes))
            for field, none in zip(penalty.fields, Penalty().fields, strict=True)
        )
        penalty, q = Penalty(l1, l2, low, high), int(columns.sum())
        hessian, slope, (self._lost, stranded) = self._totals(self._derivatives)
        coef, diagonal = point.x[columns].T[self._classes].ravel(), hessian.diagonal().reshape(-1, q)
        sizes = np.sqrt(diagonal) + np.sqrt(diagonal[:, :1]) * np.abs(np.append(0, survey.shift)[columns])
        # Independent columns must not pass for dependent in the few rows that still have curvature.
        rounding = np.append(0, problem.summary.rounding)[columns]
        coarse = (rounding > FLOAT64_ROUNDING).any() and _of_columns(problem, columns, blurred)
        noise = (sizes * (rounding if coarse else np.minimum(rounding, FLOAT64_ROUNDING))).ravel()
        # Where no kink forbids it, a column's coefficients are centred, which takes their mean out of l2.
        same_column = np.tile(np.eye(q), (len(self._classes),) * 2)
        self._ridge = np.diag(l2) - same_column * (l2 * ~penalty.kinked / k)
        self._ridge += np.diag(np.tile(damping * survey.mean_squares[columns], len(self._classes)))
        hessian += self._ridge
        resting = np.repeat(commonest[self._classes], q)
        usable = np.isfinite(hessian).all() & (hessian.diagonal() > FAINTEST)
        (kept,) = np.nonzero(usable & (penalty.kinked | ~resting))
        unit = hessian.diagonal()[kept] ** -0.5
        # Only `l2` gives the shared direction of a kinked column any curvature.
        (ranked,) = np.nonzero((~resting | (l2 > 0))[kept])
        self._ranked, self._unit = kept[ranked], unit[ranked]
        matrix = hessian[np.ix_(kept, kept)] * unit * unit[:, None]
        noise = noise[self._ranked] * self._unit
        found, lost = whiten(matrix[np.ix_(ranked, ranked)], noise, self._remeasure)
        basis, dependent = np.zeros((len(kept), found.shape[1])), np.zeros((len(kept), lost.shape[1]))
        basis[ranked], dependent[ranked] = found, lost
        if lost.size:  # what all classes share is then taken out too, or the two projections would clash
            shared = same_column[np.ix_(kept, np.delete(kept, ranked))] / unit[:, None]
            dependent = np.hstack([dependent, shared])
        curvature, gradient = Curvature(matrix, basis, dependent), (slope.ravel() + l2 * coef)[kept] * unit
        if penalty.smooth:
            step = curvature.smooth_step(gradient)
        else:
            step = curvature.step(gradient, coef[kept] / unit, penalty.on(kept).kinks_in(unit))
        moves = np.zeros((len(coef), 2))
        moves[kept, 0] = step.move * unit
        moves[kept, 1] = 0.0 if step.dual_move is None else step.dual_move * unit
        # Where no row has curvature left, the model is the penalty alone.
        idle = ~usable & (l1 > 0)
        moves[idle, 0] = penalty.on(idle).nearest(np.zeros(idle.sum())) - coef[idle]
        moves[:, 0] = np.where(np.abs(coef + moves[:, 0]) <= 4 * EPS * np.abs(coef), -coef, moves[:, 0])
        self._move, self._dual_move = np.split(self._by_class(moves), 2, axis=2)
        # A direction may seem dependent only because huge rows drown it, or its rows are stranded or coarse.
        lacking = np.count_nonzero(~resting | (penalty.kinked & (l2 > 0))) - found.shape[1]
        in_doubt = lacking and (stranded or coarse or survey.spikes())
        hides = in_doubt and (penalty.has_l2 or lacking > (k - 1) * _of_columns(problem, columns, _dependent))
        self._blind = step.dual_move is None or not np.isfinite(hessian).all() or bool(hides)
        self.gain = step.gain + penalty.on(idle).fenchel_gap(coef[idle], slope.ravel()[idle])

    def _by_class(self, directions: Array) -> Array:
        full = np.zeros((self.problem.shape[1], int(self._columns.sum()), directions.shape[1]))
        full[self._classes] = directions.reshape(len(self._classes), *full.shape[1:])
        return full

    def _totals(self, function: Callable[[Piece], list[Array]], width: int = 1) -> list[Array]:
        """Weighted means. `function` may make `width` numbers for each row and unknown or class."""
        problem, x, floor, columns = self.problem, self.point.x, self._floor, self._columns
        shift, loss, features = problem.survey.padded_shift, problem.loss, np.flatnonzero(columns[1:])
        size = x.shape[1] * max(len(features) + 1, width)

        def of_piece(rows: Rows) -> list[Array]:
            counted = np.flatnonzero(rows.counted)
            p, labels = loss.inverse_link(rows.predictions(x, shift)[counted]), rows.y[counted].astype(int)
            kept = (p > floor) | (labels[:, None] == np.arange(x.shape[1]))
            dropped = p.sum(axis=1, where=~kept)
            A = np.column_stack(
                [np.ones(len(p)), rows.columns(features).dense_rows(counted) - shift[features]]
            )
            weights, p = rows.weighted(np.ones(rows.n_rows))[counted], p * kept / (1 - dropped[:, None])
            return function(Piece(rows, counted, A[:, int(not columns[0]) :], weights, p, labels, dropped))

        def add(a: list[Array], b: list[Array]) -> list[Array]:
            return list(map(np.add, a, b))

        def of_block(rows: Rows) -> list[Array]:
            return functools.reduce(add, map(of_piece, rows.pieces(size)))

        return [total / problem.summary.weight for total in problem.rows.reduce(of_block, add, 8 * size)]

    def _derivatives(self, piece: Piece) -> list[Array]:
        A, weights, p, (slopes, rest), q = piece.A, piece.weights, piece.p, piece.slopes(), piece.A.shape[1]
        root = (np.sqrt(weights)[:, None] * p[:, self._classes])[:, :, None] * A[:, None]
        root = root.reshape(len(A), len(self._classes) * q)
        hessian = -(root.T @ root)
        for place, c in enumerate(self._classes):
            own = slice(place * q, (place + 1) * q)
            hessian[own, own] = (A.T * (weights * p[:, c] * rest[:, c])) @ A
        scalars = (
            -weights @ np.log1p(-piece.dropped),
            weights @ (p[np.arange(len(p)), piece.labels] < STRANDED),
        )
        return [hessian, (slopes.T[self._classes] * weights) @ A, np.array(scalars)]

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        raw = np.zeros((len(self._ridge), count := directions.shape[1]))
        raw[self._ranked] = directions * self._unit[:, None]
        by_class, classes = self._by_class(raw), self._classes

        def products(piece: Piece) -> list[Array]:
            moves = piece.moves(by_class)
            changes = (piece.weights[:, None] * piece.p)[:, :, None] * moves
            cross = piece.A.T @ changes.swapaxes(0, 1)[classes]
            return [cross.reshape(-1, count), moves.reshape(-1, count).T @ changes.reshape(-1, count)]

        (cross, block), ridge = self._totals(products, count), self._ridge @ raw
        return (cross + ridge)[self._ranked] * self._unit[:, None], block + raw.T @ ridge

    def step(self) -> Array:
        """A class with next to no curvature left would leap so far that the others lost their digits."""
        x, columns = self.point.x, self._columns
        step, sizes = np.zeros(x.shape), np.sqrt(self.problem.survey.mean_squares[columns, None])
        reach = LEAP * (1 + np.abs(x[columns] * sizes).max(initial=0)) / sizes
        step[columns] = self._move[..., 0].T.clip(-reach, reach)
        mean = step.mean(axis=1, keepdims=True)
        mean[1:] *= np.logical_not(self.problem.penalty.kinked)
        return step - mean

    def search(self) -> tuple[Point, float]:
        """A class with no curvature left can bar the step. Then all classes count, and the step is damped."""
        problem, (best, t) = self.problem, line_search(self.problem, self.point, self.step())
        for damping in DAMPINGS[not self._floor :] if self.gain > self._floor else ():
            if t > BARRED:
                break
            model = Softmax(problem, self.point, 0.0, self._columns, problem.penalty, damping * self.gain)
            point, share = line_search(problem, self.point, model.step())
            best, t = (point, share) if point.cost <= best.cost else (best, t)
        return best, t

    def _dual_totals(self, function: Callable[[Piece, Array], list[Array]]) -> list[Array] | None:
        """Of a function of the rows and their moves to the dual point. None if that is infeasible."""
        dual_move = self._dual_move

        def checked(piece: Piece) -> list[Array]:
            moves = piece.moves(dual_move)[..., 0]
            return [((piece.p > 0) & ~(moves >= -SAFE_MOVE)).sum(), *function(piece, moves)]

        return None if self._blind or (totals := self._totals(checked))[0] else totals[1:]

    def prove(self, wanted: float) -> tuple[Bound, Point]:
        """If a few rows have classes just above the floor, the gap can afford to drop those too."""
        if self._dual_totals(lambda piece, moves: []) is not None:
            return Bound(self.point.cost - float(self._lost) - 2 * self.gain), self.point
        problem, floor = self.problem, RAISING * self._floor
        if self._blind or self._lost > wanted or not 0 < floor < min(wanted * problem.summary.n_rows, 0.01):
            return NO_BOUND, self.point
        return Softmax(problem, self.point, floor, self._columns, problem.penalty).prove(wanted)

    def plane(self) -> Plane | None:
        """That of the dual point, which is level along the model's columns if it has no penalty."""
        shift = self.problem.survey.padded_shift

        def gradient(piece: Piece, moves: Array) -> list[Array]:
            slopes = np.zeros((piece.rows.n_rows, moves.shape[1]))
            slopes[piece.counted] = piece.weights[:, None] * (piece.slopes()[0] + piece.p * moves)
            return [piece.rows.transposed(slopes, shift)]

        if not (totals := self._dual_totals(gradient)):
            return None
        return Plane(
            self.point.data_cost - float(self._lost) - 2 * self.gain, totals[0][1:] * ~self._columns[1:, None]
        )


def build(problem: Problem, point: Point, damping: Damping, wanted: float) -> Softmax | None:
    """Its search does its own damping, so it ends where the other models would ask for the first."""
    if damping.level == FIRST_DAMPING:
        return None
    return Softmax(problem, point, drop_level(problem, wanted), problem.movable, problem.penalty)
