"""Rows of a float array in any layout, used where they lie."""

import itertools
from collections.abc import Iterator
from typing import Self

import numpy as np

from ..compiler import Array
from ..kernels.buffers import padded
from ..kernels.dense import gradient, gram, precise, predict
from ..kernels.dense.fetching import gather, sort_visits
from ..kernels.dense.gradient import add_shared_sums
from ..kernels.dense.plain_epoch import GROUP
from ..kernels.dense.products import MAX_CACHED_COLUMNS, by_column
from ..kernels.outputs import epoch, passes
from ..kernels.steps import Step, from_visit
from ..kernels.sums import GRADIENT, taken
from ..kernels.tasks import MIN_TASK_ROWS, SERIAL_WORK, rows_per_shared_task, rows_per_task
from ..losses import Loss
from ..optimizers import Optimizer
from . import products
from .block import doubled
from .epochs import threaded_epoch
from .rows import Rows, bit_sum
from .source import column_label
from .summary import Summary
from .threads import board, for_each

STRETCH = 1 << 16  # numbers; they fit the second-level cache
BETWEEN_SIGNALS = 1 << 28  # numbers read between two chances for Ctrl-C
MIN_SCRATCH = 64_000_000  # bytes that an epoch may take; beyond that, an eighth of X


def gather_rows(X: Array, rows: Array, out: Array) -> None:
    """Copies rising `rows` of column-major X to the first rows of row-major `out`, on all threads."""
    size = rows_per_task(len(rows), len(rows) * X.shape[1], MIN_TASK_ROWS)
    for_each(lambda k: gather(X, rows[k * size :][:size], out[k * size :]), -(-len(rows) // size))


class DenseRows(Rows):
    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        X, n = self.X, self.n_features
        if theta.ndim == 2:
            return super().sums(theta, shift, loss, gradient)
        if shift is not None and gradient and products.uses_few_columns(X, theta):
            return products.sums(X, self.targets, theta, shift, loss)
        if (size := rows_per_shared_task(X)) >= len(X):
            return self.block_sums(theta, shift, loss, gradient)
        sums, stretch = np.zeros(GRADIENT + 1 + n * gradient), size * max(BETWEEN_SIGNALS // (size * n), 32)
        with board(-(-len(X) // size)) as crew:
            for start in range(0, len(X), stretch):
                rows = self if stretch >= len(X) else self.block(start, stretch)
                add_shared_sums(crew, rows.X, rows.targets, theta, shift, loss, size, sums)
        return sums

    def transposed(self, values: Array, shift: Array) -> Array:
        if products.has_short_columns(self.X) or (products.has_long_rows(self.X) and values.ndim == 2):
            return products.transposed(self.X, np.arange(self.n_features), values, shift)
        return super().transposed(values, shift)

    def transposed_on(self, chosen: Array, values: Array, shift: Array) -> Array:
        if products.has_short_columns(self.X):
            return products.transposed(self.X, chosen, values, shift)
        return super().transposed_on(chosen, values, shift)

    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None:
        add = gradient.add_sums if theta.ndim == 1 else passes.add_dense_sums
        add(self.X, self.targets, theta, shift, loss, sums)

    def precise_sums(self, theta: Array, shift: Array) -> Array:
        parts = np.zeros((GRADIENT + 1 + self.n_features, 16))
        precise.add_precise_sums(self.X, self.targets, theta, shift, parts)
        return doubled(parts)

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        if (
            shift is not None
            and theta.shape == (self.n_features + 1,)
            and products.uses_few_columns(self.X, theta)
        ):
            out[:] = products.times(self.X, theta[1:], shift)[: self.n_rows] + theta[0]
            return
        if shift is None and theta.dtype == np.float64:  # zeros cost less than compiling a second kernel
            shift = np.zeros(padded(self.n_features))
        (predict.predict_into if theta.ndim == 1 else passes.predict_dense)(self.X, theta, shift, out)

    def without_absent_rows(self) -> Self:
        if not len(self.weights) or 3 * np.count_nonzero(self.weights) > self.n_rows:
            return self
        kept = np.flatnonzero(self.weights) if self.weights.any() else np.zeros(1, np.int64)
        return self.changed(X=self.X[kept], targets=taken(self.targets, kept), n_rows=len(kept))

    def _columns(self, chosen: Array) -> Array:
        """Many of them are copied to column-major order, where a pass can skip those not in use."""
        if by_column(self.X) or len(chosen) <= MAX_CACHED_COLUMNS:
            return super()._columns(chosen)
        gather_rows(self.X.T, chosen, out := np.empty((len(chosen), self.n_rows), self.X.dtype))
        return out.T

    def _times(self, factors: Array) -> Array:
        return self.X * factors[:, None]

    def _row(self, i: int) -> Array:
        return np.concatenate([self.X[i], self.y_columns[i]], dtype=np.float64)

    def _summary(self, origin: Array, wide: bool) -> Summary:
        k, n, extremes = len(origin), self.n_features, np.array([origin, origin])
        rounding = np.full(n, self.rounding)
        if wide:
            out = np.zeros((k, 2))
            gram.add_spreads(self.X, self.weights, origin, extremes, out)
            gram.add_spreads(self.y_columns, self.weights, origin[n:], extremes[:, n:], out[n:])
            weight = self.weights.sum() if len(self.weights) else self.n_rows
            return Summary.about(
                origin, self.n_rows, float(weight), (out[:, 0], out[:, 1]), extremes, rounding
            )
        out = np.zeros((k + 1 + gram.SIDE,) * 2)
        gram.add_gram(self.X, self.y_columns, self.weights, origin, extremes, out)
        return Summary.about(
            origin, self.n_rows, float(out[k, k]), (out[k, :k], out[:k, :k]), extremes, rounding
        )

    def _first_nonfinite(self) -> tuple[int, str, float] | None:
        finite = np.isfinite(self.X)
        row = int(finite.all(axis=1).argmin())
        column = int(finite[row].argmin())
        return None if finite[row, column] else (row, column_label(self.names, column), self.X[row, column])

    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        Z = self.X - origin
        Z -= offset
        if len(self.weights):
            Z *= np.sqrt(self.weights)[:, None]
        P = Z @ directions
        return np.vstack([Z.T @ P, P.T @ P])

    def largest_row(self, shift: Array, inverse_variance: Array, x0: float) -> float:
        return gram.largest_row(self.X, self.weights, shift, inverse_variance, x0)

    def epoch(self, order: Array, work: Array, loss: Loss, step: Step, rule: Optimizer | None) -> float:
        total, visit, run = 0.0, 0, threaded_epoch if work.ndim == 2 else epoch.dense_epoch
        for rows, visits in self.stretches(order, GROUP * step.batch_size):
            total += run(rows.X, rows.targets, visits, work, loss, from_visit(step, visit), rule)
            visit += len(visits)
        return total

    def stretches(self, order: Array, unit: int) -> Iterator[tuple[Rows, Array]]:
        """In column-major data, each number of a row is a cache miss of its own.

        So the rows of a stretch are gathered in rising order, which reads the columns as streams.
        """
        (m, n), scratch = self.X.shape, max(self.X.nbytes // 8, MIN_SCRATCH)
        most = scratch // (n * self.X.itemsize + 24) // unit * unit  # with targets and row numbers
        if n < 3 or not by_column(self.X) or len(order) * n < max(SERIAL_WORK, m) or not most:
            yield self, order
            return
        count = -(-len(order) // most)
        size = min(-(-len(order) // (count * unit)) * unit, len(order))
        X, ranks = np.empty((min(size, m), n), self.X.dtype), np.empty(m, order.dtype)
        rows, renumbered = np.empty(size + 1, order.dtype), np.empty(size, order.dtype)
        for start in range(0, len(order), size):
            visits = order[start : start + size]
            distinct = rows[: sort_visits(visits, ranks, rows, renumbered)]
            gather_rows(self.X, distinct, X)
            part = self.changed(
                X=X[: len(distinct)], targets=taken(self.targets, distinct), n_rows=len(distinct)
            )
            yield part, renumbered[: len(visits)]

    def distances(self, anchor: Array) -> Iterator[tuple[Array, Array, Array]]:
        (m, n), long_columns = self.X.shape, by_column(self.X)
        height = min(m, STRETCH) if long_columns else 1 + STRETCH // n
        width = 1 + STRETCH // height if long_columns else n
        for top, left in itertools.product(range(0, m, height), range(0, n, width)):
            piece = self.X[top : top + height, left : left + width] - anchor[left : left + width]
            rows, columns = np.arange(top, top + len(piece)), np.arange(left, left + piece.shape[1])
            yield np.abs(piece, out=piece), rows[:, None], columns

    def checksum(self) -> int:
        return bit_sum(self.X, *self.targets)
