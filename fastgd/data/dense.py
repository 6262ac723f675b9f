"""Rows of a float array in any layout, used where they lie."""

import numpy as np

from ..kernels.buffers import PADDING
from ..kernels.dense import gradient, gram, precise, predict, sgd
from ..kernels.dense.products import by_column
from ..kernels.sums import GRADIENT
from ..losses import Loss
from .source import Rows, Stepping, bit_sum, doubled
from .summary import Array, Summary
from .threads import SERIAL_WORK, map_reduce

STRETCH = 1 << 16  # numbers; they fit the second-level cache
Visits = tuple[Array, Array, Array, Array]  # X, y, weights and order


class DenseRows(Rows):
    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None:
        gradient.add_sums(self.X, self.y, self.weights, theta, shift, loss, sums)

    def precise_sums(self, theta: Array, shift: Array) -> Array:
        parts = np.zeros((GRADIENT + 1 + self.n_features, 16))
        precise.add_precise_sums(self.X, self.y, self.weights, theta, shift, parts)
        return doubled(parts)

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        predict.predict_into(self.X, theta, shift, out)

    def _row(self, i: int) -> Array:
        return np.concatenate([self.X[i], self.y[i : i + 1]], dtype=np.float64)

    def _summary(self, origin: Array, wide: bool) -> Summary:
        k, low, high = len(origin), origin.copy(), origin.copy()
        if wide:
            out = np.zeros((k, 2))
            gram.add_spreads(self.X, self.y, self.weights, origin, low, high, out)
            weight = self.weights.sum() if len(self.weights) else self.n_rows
            return Summary.about(origin, self.n_rows, float(weight), out[:, 0], out[:, 1], low, high)
        out = np.zeros((k + 1 + gram.SIDE,) * 2)
        gram.add_gram(self.X, self.y, self.weights, origin, low, high, out)
        return Summary.about(origin, self.n_rows, float(out[k, k]), out[k, :k], out[:k, :k], low, high)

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

    def largest_row(self, shift: Array, rate: Array, x0: float) -> float:
        return gram.largest_row(self.X, self.weights, shift, rate, x0)

    def epoch(self, theta: Array, order: Array, stepping: Stepping) -> float:
        loss, lr, batch_size, keep, rate, shift = stepping

        def step(total: float, rows: Visits) -> float:
            return total + sgd.dense_epoch(*rows, theta, loss, lr, keep, rate, shift, batch_size)

        size = STRETCH // self.n_features // batch_size * batch_size
        if self.n_features < 3 or self.work < SERIAL_WORK or not size or not by_column(self.X):
            return step(0.0, (self.X, self.y, self.weights, order))
        # Here every number is a cache miss of its own. The steps are sequential, but threads can
        # share the fetching: each copies a stretch of the order, then takes its turn to step.
        return map_reduce(
            lambda k: self._gathered(order[k * size :][:size]), -(-len(order) // size), step, 0.0
        )

    def _gathered(self, visits: Array) -> Visits:
        m, n = len(visits), self.n_features
        X, scalars = np.empty(m * n + PADDING, self.X.dtype)[: m * n].reshape(m, n), np.empty((2, m))
        sgd.gather(self.X, self.y, self.weights, visits, X, scalars)
        return X, scalars[0], scalars[1, : len(self.weights) and m], np.arange(m, dtype=visits.dtype)

    def checksum(self) -> int:
        return bit_sum(self.X, self.y, self.weights)
