"""Rows of a float array in any layout, used where they lie."""

from collections.abc import Iterator

import numpy as np

from ..compiler import Array
from ..kernels.buffers import PADDING
from ..kernels.dense import gradient, gram, precise, predict, sgd
from ..kernels.dense.products import by_column
from ..kernels.steps import Step
from ..kernels.sums import GRADIENT, Targets
from ..kernels.tasks import SERIAL_WORK
from ..losses import Loss
from .rows import Rows, bit_sum, doubled
from .summary import Summary
from .threads import map_reduce

STRETCH = 1 << 16  # numbers; they fit the second-level cache
Visits = tuple[Array, Targets, Array]  # X, its targets and an order


class DenseRows(Rows):
    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None:
        gradient.add_sums(self.X, self.targets, theta, shift, loss, sums)

    def precise_sums(self, theta: Array, shift: Array) -> Array:
        parts = np.zeros((GRADIENT + 1 + self.n_features, 16))
        precise.add_precise_sums(self.X, self.targets, theta, shift, parts)
        return doubled(parts)

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        predict.predict_into(self.X, theta, shift, out)

    def _times(self, factors: Array) -> Array:
        return self.X * factors[:, None]

    def _row(self, i: int) -> Array:
        return np.concatenate([self.X[i], self.y[i : i + 1]], dtype=np.float64)

    def _summary(self, origin: Array, wide: bool) -> Summary:
        k, extremes = len(origin), np.array([origin, origin])
        if wide:
            out = np.zeros((k, 2))
            gram.add_spreads(self.X, self.targets, origin, extremes, out)
            weight = self.weights.sum() if len(self.weights) else self.n_rows
            return Summary.about(
                origin, self.n_rows, float(weight), (out[:, 0], out[:, 1]), extremes, self.rounding
            )
        out = np.zeros((k + 1 + gram.SIDE,) * 2)
        gram.add_gram(self.X, self.targets, origin, extremes, out)
        return Summary.about(
            origin, self.n_rows, float(out[k, k]), (out[k, :k], out[:k, :k]), extremes, self.rounding
        )

    def _first_nonfinite(self) -> tuple[int, int, float] | None:
        finite = np.isfinite(self.X)
        row = int(finite.all(axis=1).argmin())
        column = int(finite[row].argmin())
        return None if finite[row, column] else (row, column, self.X[row, column])

    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        Z = self.X - origin
        Z -= offset
        if len(self.weights):
            Z *= np.sqrt(self.weights)[:, None]
        P = Z @ directions
        return np.vstack([Z.T @ P, P.T @ P])

    def largest_row(self, shift: Array, inverse_variance: Array, x0: float) -> float:
        return gram.largest_row(self.X, self.weights, shift, inverse_variance, x0)

    def epoch(self, order: Array, theta: Array, loss: Loss, step: Step) -> float:
        def advance(total: float, rows: Visits) -> float:
            return total + sgd.dense_epoch(*rows, theta, loss, step)

        size = STRETCH // self.n_features // step.batch_size * step.batch_size
        if self.n_features < 3 or self.work < SERIAL_WORK or not size or not by_column(self.X):
            return advance(0.0, (self.X, self.targets, order))
        # Here every number is a cache miss of its own. The steps are sequential, but threads can
        # share the fetching: each copies a stretch of the order, then takes its turn to step.
        return map_reduce(
            lambda k: self._gathered(order[k * size :][:size]), -(-len(order) // size), advance, 0.0
        )

    def _gathered(self, visits: Array) -> Visits:
        m, n = len(visits), self.n_features
        X, scalars = np.empty(m * n + PADDING, self.X.dtype)[: m * n].reshape(m, n), np.empty((2, m))
        sgd.gather(self.X, self.targets, visits, X, scalars)
        return X, Targets(scalars[0], scalars[1, : len(self.weights) and m]), np.arange(m, dtype=visits.dtype)

    def distances(self, anchor: Array) -> Iterator[tuple[Array, Array, Array]]:
        size, columns = 1 + STRETCH // self.n_features, np.arange(self.n_features)
        for start in range(0, self.n_rows, size):
            piece = self.X[start : start + size] - anchor
            yield np.abs(piece, out=piece), np.arange(start, start + len(piece))[:, None], columns

    def checksum(self) -> int:
        return bit_sum(self.X, self.y, self.weights)
