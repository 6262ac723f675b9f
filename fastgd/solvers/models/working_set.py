"""Kinks in the penalty on wide data: models on a working set of columns.

The set holds the coefficients that are off their kinks, and those of the rest with the largest gradients.
The line search is a pass over all columns, which gives the duality gap and the next set.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...data.rows import Rows, View
from ...data.sparse import SparseRows
from ...data.threads import for_each
from ...kernels.sparse.coordinate import COEF, CURVATURE, HIGH, L1, L2, MEAN, SLOPE, Columns, sweep, weigh
from ..line_search import linear_change
from ..newton import Damping, Model, newton
from ..problem import Point, Problem, dot
from ..progress import Advance, Allowed, Bound, until_stalled
from ..proofs.newton import curved_view, rows_at_stale_step
from ..proofs.planes import lowest_on, of_dual_point
from .active_set import ActiveSet
from .diagonal import wide, wide_bound
from .hessian import with_unit_diagonal

FIRST_SIZE, MAX_MOMENTS = 128, 2048  # columns
SMALL_COPY, WITHOUT_L2 = 1 << 19, 8  # numbers; times as many, where L-BFGS would crawl on a large set
ENTERING_SHARE = 0.05  # of all columns may join at once, where no matrix limits the set
MAX_SWEEPS, FORCING = 100, 0.15  # a step is found to within that share of the first violation
OVERRELAXATION = 1.4  # times the move to a coordinate's own minimum; any under 2 converges
FRESH = 0.2  # a move of h, in which the Hessian of a self-concordant loss changes by about that share
PATIENCE = 4  # steps that may gain next to nothing


def _view(problem: Problem, point: Point, damping: float) -> View:
    return (lambda rows: rows) if problem.loss.is_quadratic else curved_view(problem, point.x, damping)


class Matrix:
    """The Hessian on the working set, as a matrix. It grows with the set until it is stale."""

    def __init__(self, problem: Problem) -> None:
        # It copies its columns: at most half of X, unless that is small.
        half = (problem.survey.selected_from or problem.n) // 2
        small = SMALL_COPY * (1 if problem.penalty.has_l2 else WITHOUT_L2)
        self.limit = min(MAX_MOMENTS, max(half, FIRST_SIZE, small // problem.summary.n_rows))
        self._columns, self.curved_at, self._damping = np.empty(0, np.int64), np.zeros(problem.shape), 0.0

    def _is_stale(self, problem: Problem, x: Array, damping: float) -> bool:
        """Along a path, the Hessian of one penalty's last step serves for the first step of the next."""
        if problem.loss.is_quadratic:
            return False
        moved = dot(np.square(x - self.curved_at), problem.survey.mean_squares)
        return bool(damping or self._damping or not problem.loss.safe_move or moved > FRESH**2)

    def _start(self, problem: Problem, columns: Array, view: View) -> None:
        size = len(columns)
        moments = problem.rows.reduce(
            lambda rows: view(rows).narrowed(columns, size).block_summary(size), min_rows=8 * size
        )
        self._weight = moments.weight / problem.summary.weight
        self._mean = moments.mean_about(problem.survey.shift[columns])
        block = moments.second_moments(None if problem.intercept else self._mean)
        diagonal = self._weight * block.diagonal() + problem.penalty.on(columns).l2
        self._columns, self._unit = columns, np.where(diagonal > 0, diagonal**-0.5, 1.0)
        self._room = with_unit_diagonal(block, self._unit * math.sqrt(self._weight))
        self._active = ActiveSet(self._room)

    def _extend(self, problem: Problem, new: Array) -> None:
        old, columns = len(self._columns), np.append(self._columns, new)
        size, shift, view = len(columns), problem.survey.padded_shift, self._view

        def products(rows: Rows) -> Array:
            added = rows.columns(new).dense_rows(slice(None)) - shift[new]
            return rows.transposed_on(columns, view(rows).weighted(added.T).T, shift)

        sums = problem.rows.reduce(products, min_rows=8 * size) / problem.summary.weight
        self._mean, block = np.append(self._mean, sums[0] / self._weight), sums[1:]
        block -= np.outer(self._mean, sums[0]) * problem.intercept
        diagonal = block[old:].diagonal() + problem.penalty.on(new).l2
        self._unit = np.append(self._unit, np.where(diagonal > 0, diagonal**-0.5, 1.0))
        block *= self._unit[:, None] * self._unit[old:]
        np.fill_diagonal(block[old:], 1.0)
        if size > len(self._room):
            smaller, self._room = self._room, np.empty((min(2 * size, self.limit),) * 2)
            self._room[:old, :old] = smaller[:old, :old]
        self._room[:size, old:size], self._room[old:size, :size] = block, block.T
        self._columns, self._active.hessian = columns, self._room[:size, :size]

    def step(self, problem: Problem, point: Point, chosen: Array, damping: float) -> Array:
        new = chosen[np.bincount(self._columns, minlength=problem.n)[chosen] == 0]
        size = len(self._columns) + len(new)
        if 3 * len(new) > size or size > self.limit or self._is_stale(problem, point.x, damping):
            self.curved_at, self._damping, self._view = point.x, damping, _view(problem, point, damping)
            self._start(problem, chosen, self._view)
        elif len(new):
            self._extend(problem, new)
        places, unit, step = 1 + self._columns, self._unit, np.zeros(problem.shape)
        penalty = problem.penalty.on(self._columns)
        coef = point.x[places]
        tilt = point.slope[0] * problem.intercept
        reduced = (point.slope[places] + penalty.l2 * coef - tilt * self._mean) * unit
        step[places] = move = (
            self._active.minimise(reduced, coef / unit, penalty.kinks_in(unit)) * unit - coef
        )
        step[0] = -np.divide(tilt, self._weight) - dot(self._mean, move) if problem.intercept else 0.0
        return step


class Sweeps:
    """Coordinate descent on a sparse matrix by columns, which needs no Hessian."""

    def __init__(self, problem: Problem, rows: SparseRows) -> None:
        origin, self._rest = rows.split(problem.survey.shift)
        self._columns = rows.by_columns(origin)
        self._copy = np.empty(len(self._columns.data), np.float32)
        self._rng, self.slow = np.random.default_rng(0), False

    def step(self, problem: Problem, point: Point, chosen: Array, damping: float) -> Array:
        view = _view(problem, point, damping)

        def row_weights(rows: Rows) -> list[Array]:
            return [view(rows).weighted(np.ones(rows.n_rows))]

        weights = np.concatenate(problem.rows.reduce(row_weights)) / problem.summary.weight
        columns, total, roots = Columns(self._columns, self._copy, chosen), weights.sum(), np.sqrt(weights)
        moves, state = np.zeros(len(weights) + 1), np.empty((len(chosen), HIGH + 1))
        for_each(lambda k: weigh(columns._replace(chosen=chosen[k::4]), roots, state[k::4]), 4)
        for place, values in enumerate(problem.penalty.on(chosen).fields, L1):
            state[:, place] = values
        state[:, MEAN] *= problem.intercept / total
        centred = state[:, CURVATURE] - total * state[:, MEAN] ** 2
        state[:, CURVATURE] = np.maximum(centred, 1e-12 * state[:, CURVATURE]) + state[:, L2]
        mean, level = state[:, MEAN] - self._rest[chosen], point.slope[0] * problem.intercept
        state[:, COEF], state[:, SLOPE] = point.x[1 + chosen], point.slope[1 + chosen] - level * mean
        order, first = np.flatnonzero(state[:, CURVATURE] > 0), 0.0
        for count in range(MAX_SWEEPS):
            self.slow = count > MAX_SWEEPS // 2
            if count == 2:  # two plain sweeps settle columns that are all but orthogonal
                state[:, CURVATURE] /= OVERRELAXATION
            self._rng.shuffle(order)
            worst = sweep(columns, order, moves, total, state)
            first = first or worst
            if worst <= FORCING * first:
                break
        step = np.zeros(problem.shape)
        step[1 + chosen] = move = state[:, COEF] - point.x[1 + chosen]
        step[0] = (-level / total - dot(mean, move)) * problem.intercept
        return step


class WorkingSet(Model):
    """Given the point at which its Hessian was taken, its step is exact, and so gives a dual point.

    That point's gap is of the second order in the step, where that of the gradient is of the first.
    """

    def __init__(self, problem: Problem, point: Point, step: Array, curved_at: Array | None) -> None:
        super().__init__(problem, point)
        self._step, self._curved_at = step, curved_at
        if curved_at is not None:
            self.gain = -0.5 * linear_change(problem, point, point.x + step)

    def step(self) -> Array:
        return self._step

    def prove(self, wanted: float) -> tuple[Bound, Point]:
        problem, point = self.problem, self.point
        assert self._curved_at is not None
        at_step = rows_at_stale_step(problem, point.x, self._step, self._curved_at)
        plane = of_dual_point(problem, point, at_step, np.zeros(problem.n, bool))
        return lowest_on(problem, point, plane), point

    def residual(self, gap: float) -> float:
        return gap


def _choose(problem: Problem, point: Point, loose: Array, most: int | None) -> Array:
    (held,), pull = np.nonzero(loose), problem.steepest(point)[1:]
    (entering,) = np.nonzero((pull != 0) & ~loose)
    count = max(FIRST_SIZE, len(held))
    count = max(count, int(ENTERING_SHARE * problem.n)) if most is None else min(count, most - len(held))
    if len(entering) > count > 0:
        strengths = pull[entering] ** 2 / problem.survey.mean_squares[1 + entering]
        entering = entering[np.argpartition(-strengths, count)[:count]]
    return np.sort(np.append(held, entering))


def _build(problem: Problem, point: Point, damping: Damping, wanted: float) -> WorkingSet | None:
    """None if the set has outgrown its matrix."""
    matrix = problem.kept("matrix", problem.penalty.l2, lambda: Matrix(problem))
    sweeps = problem.kept(
        "sweeps", None, lambda: (rows := problem.rows.as_sparse()) and Sweeps(problem, rows)
    )
    loose = problem.movable[1:] & ~problem.penalty.at_kink(point.x[1:])
    fits = np.count_nonzero(loose) < 0.9 * matrix.limit
    solver = sweeps if sweeps and not (sweeps.slow and fits) else matrix if fits else None
    if damping.after_short_step:  # such a step returns no coefficient to its kink, so the set would only grow
        chosen = np.flatnonzero(loose)
    else:
        chosen = _choose(problem, point, loose, matrix.limit if solver is matrix else None)
    if solver is None or not len(chosen):
        return None
    step = solver.step(problem, point, chosen, damping.level)
    # Free columns may be all but dependent, which only `planes.by_newton_step` would notice.
    proves = problem.loss.safe_move and not (damping.level or np.any(problem.penalty.free))
    return WorkingSet(problem, point, step, matrix.curved_at if proves and solver is matrix else None)


def working_set(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    """If its steps stall, L-BFGS takes over."""
    for advance in until_stalled(newton(_build, wide_bound, problem, point, allowed), PATIENCE, allowed):
        point = advance.point
        yield advance
    yield from wide(problem, point, allowed)
