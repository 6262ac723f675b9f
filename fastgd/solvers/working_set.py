"""`l1` or `positive` on wide data: proximal Newton steps on a working set of columns.

The set holds the coefficients that are not 0, and the strongest pulls among the rest. The line search
is a pass over all columns, which gives the duality gap and the next set.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from ..data.rows import Rows
from ..data.source import View
from ..data.sparse import SparseRows
from ..data.threads import map_reduce
from ..kernels.sparse.coordinate import COEF, CURVATURE, MEAN, SLOPE, Columns, sweep, weigh
from ..kernels.sparse.rows import CSR
from ..kernels.sums import GRADIENT
from ..losses import LEAST_SQUARES
from .active_set import ActiveSet
from .newton import FIRST_DAMPING, curved_view
from .problem import Point, Problem, dot, pad
from .saturation import Advance, Allowed
from .search import line_search
from .wide import wide, wide_gap

FIRST_SIZE, MAX_MOMENTS = 128, 2048  # columns
MAX_SWEEPS, FORCING = 100, 0.03  # a step is found to within that share of the first violation
PATIENCE = 4  # steps that may gain next to nothing


class Matrix:
    """The Hessian on the working set, as a matrix. For squared loss it grows with the set."""

    def __init__(self, problem: Problem) -> None:
        self.limit = min(MAX_MOMENTS, max(problem.n // 2, FIRST_SIZE))  # so that X is never copied whole
        self._columns = np.empty(0, np.int64)

    def _start(self, problem: Problem, columns: Array, view: View) -> None:
        size = len(columns)
        moments = problem.rows.reduce(
            lambda rows: view(rows).columns(columns).changed(max_narrow=size).block_summary(size),
            min_rows=8 * size,
        )
        self._weight = moments.weight / problem.summary.weight
        self._mean = moments.mean_about(problem.shift[columns])
        block = moments.covariance[:-1, :-1]
        block = self._weight * (block if problem.intercept else block + np.outer(self._mean, self._mean))
        diagonal = block.diagonal() + problem.penalty.l2
        self._columns, self._unit = columns, np.where(diagonal > 0, diagonal**-0.5, 0.0)
        self._room = block * self._unit * self._unit[:, None]
        np.fill_diagonal(self._room, 1.0)
        self._active = ActiveSet(self._room)

    def _extend(self, problem: Problem, new: Array) -> None:
        old, columns, summary = len(self._columns), np.append(self._columns, new), problem.summary
        size, shift = len(columns), pad(problem.shift[columns])

        def products(rows: Rows) -> Array:
            """The gradient of least squares at 0 is minus the products with the targets."""
            part = rows.columns(columns)
            y = shift[old:size] - part.columns(np.arange(old, size)).dense_rows(slice(None))
            return part.with_targets(y=y).block_sums(np.zeros((size + 1, size - old)), shift, LEAST_SQUARES)

        block = problem.rows.reduce(products, min_rows=8 * size)[GRADIENT + 1 :] / summary.weight
        self._mean = summary.mean_about(problem.shift)[columns]
        block -= np.outer(self._mean, self._mean[old:]) * problem.intercept
        self._unit = np.append(self._unit, (block[old:].diagonal() + problem.penalty.l2) ** -0.5)
        block *= self._unit[:, None] * self._unit[old:]
        np.fill_diagonal(block[old:], 1.0)
        if size > len(self._room):
            smaller, self._room = self._room, np.empty((min(2 * size, self.limit),) * 2)
            self._room[:old, :old] = smaller[:old, :old]
        self._room[:size, old:size], self._room[old:size, :size] = block, block.T
        self._columns, self._active.hessian = columns, self._room[:size, :size]

    def step(self, problem: Problem, point: Point, chosen: Array, view: View) -> Array:
        new = chosen[np.bincount(self._columns, minlength=problem.n)[chosen] == 0]
        size = len(self._columns) + len(new)
        if not problem.loss.is_quadratic or 3 * len(new) > size or size > self.limit:
            self._start(problem, chosen, view)
        elif len(new):
            self._extend(problem, new)
        (l1, _, positive), slope, step = problem.penalty, problem.smooth_slope(point), np.zeros(problem.shape)
        coef, unit = point.x[1 + self._columns], self._unit
        reduced = (slope[1 + self._columns] - slope[0] * self._mean) * unit
        z = self._active.minimise(reduced, np.where(unit > 0, coef / unit, 0.0), l1 * unit, positive)
        step[1 + self._columns] = move = z * unit - coef
        step[0] = -np.divide(slope[0], self._weight) - dot(self._mean, move) if problem.intercept else 0.0
        return step


class Sweeps:
    """Coordinate descent on a sparse matrix by columns, which needs no Hessian."""

    def __init__(self, problem: Problem, rows: SparseRows) -> None:
        origin, rest = rows.split(problem.shift)
        by_column = rows.matrix(origin).tocsc()
        self._columns = CSR(by_column.data, by_column.indices, by_column.indptr, rows.n_rows)
        self._weighted = np.empty(len(by_column.data))
        self._rest, self._rng, self.slow = rest, np.random.default_rng(0), False

    def step(self, problem: Problem, point: Point, chosen: Array, view: View) -> Array:
        def row_weights(rows: Rows) -> list[Array]:
            return [view(rows).weighted(np.ones(rows.n_rows))]

        weights, (l1, l2, positive) = np.concatenate(problem.rows.reduce(row_weights)), problem.penalty
        weights /= problem.summary.weight
        columns = Columns(self._columns, self._weighted, chosen)
        total = weights.sum()
        moves = np.zeros(len(weights) + 1)
        state = np.empty((len(chosen), 4))
        map_reduce(
            lambda k: weigh(columns._replace(chosen=chosen[k::4]), weights, state[k::4]), 4, lambda *_: None
        )
        state[:, MEAN] *= problem.intercept / total
        state[:, CURVATURE] = np.maximum(
            state[:, CURVATURE] - total * state[:, MEAN] ** 2, 1e-12 * state[:, CURVATURE]
        )
        state[:, CURVATURE] += l2
        mean, level = state[:, MEAN] - self._rest[chosen], point.slope[0] * problem.intercept
        state[:, COEF], state[:, SLOPE] = point.x[1 + chosen], point.slope[1 + chosen] - level * mean
        order, first = np.flatnonzero(state[:, CURVATURE] > 0), 0.0
        for count in range(MAX_SWEEPS):
            self.slow = count > MAX_SWEEPS // 2
            self._rng.shuffle(order)
            worst = sweep(columns, order, moves, total, state, (l1, l2, positive))
            first = first or worst
            if worst <= FORCING * first:
                break
        step = np.zeros(problem.shape)
        step[1 + chosen] = move = state[:, COEF] - point.x[1 + chosen]
        step[0] = (-level / total - dot(mean, move)) * problem.intercept
        return step


def _choose(problem: Problem, point: Point, most: int) -> Array:
    (held,), pull = np.nonzero(point.x[1:]), problem.steepest(point)[1:]
    (entering,) = np.nonzero((pull != 0) & (point.x[1:] == 0))
    count = min(max(FIRST_SIZE, len(held), problem.n // 50 * (most == problem.n)), most - len(held))
    if len(entering) > count > 0:
        strengths = pull[entering] ** 2 / problem.mean_squares[1 + entering]
        entering = entering[np.argpartition(-strengths, count)[:count]]
    return np.sort(np.append(held, entering))


def working_set(problem: Problem, point: Point, allowed: Allowed) -> Iterator[Advance]:
    """If the set outgrows its matrix, or the steps stall, L-BFGS takes over."""
    moments, source = problem.kept("moments", problem.penalty.l2, lambda: Matrix(problem)), problem.source
    sweeps = (
        problem.kept("sweeps", None, lambda: Sweeps(problem, source))
        if isinstance(source, SparseRows)
        else None
    )
    damping, least_gap, idle = FIRST_DAMPING * problem.loss.has_flat_regions, math.inf, 0
    while idle < PATIENCE:
        fits = np.count_nonzero(point.x[1:]) < 0.9 * moments.limit
        by_sweeps = sweeps is not None and not (sweeps.slow and fits)
        chosen = _choose(problem, point, problem.n if by_sweeps else moments.limit)
        if not ((fits or by_sweeps) and len(chosen)):
            break
        view = (lambda rows: rows) if problem.loss.is_quadratic else curved_view(problem, point.x, damping)
        before, step = point, (sweeps if sweeps and by_sweeps else moments).step(problem, point, chosen, view)
        point, t = line_search(problem, point, step) or (point, 0.0)
        gap = wide_gap(problem, point, allowed(point))
        yield Advance(point, gap, gap)
        gained = gap < least_gap / 2 or before.cost - point.cost > 1e-3 * min(gap, allowed(point) * 1e3)
        least_gap, idle = min(gap, least_gap), 0 if gained else idle + 1
        damping = damping / 30 if t == 1 else min(max(10 * damping, FIRST_DAMPING), 1.0)
    yield from wide(problem, point, allowed)
