"""Rows of a CSR matrix, which is never made dense.

Centring would fill in the zeros, so a shift is folded into the intercept. That costs digits only
where a column's offset dwarfs its spread, and such a column has no zeros: those are centred as
they are read.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..kernels import sparse
from ..kernels.sums import GRADIENT
from ..losses import Loss
from .source import Rows, Stepping, bit_sum
from .summary import Array, Summary


class Csr(NamedTuple):
    """Checked arrays. `starts` need not begin at 0, so a block shares its parent's entries."""

    values: Array
    columns: Array
    starts: Array
    shape: tuple[int, int]

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.values, self.columns, self.starts

    @property
    def entries(self) -> slice:
        return slice(self.starts[0], self.starts[-1])


class SparseRows(Rows):
    exact_moments = False
    max_narrow = 1024
    X: Csr
    full: Array | None = None  # the columns with an entry in every row, if there are any

    def for_fitting(self) -> Self:
        """Statistics need each entry to be stored once."""
        rows, matrix = self, self._matrix()
        if not matrix.has_canonical_format:
            matrix = matrix.astype(np.float64, copy=True)
            matrix.sum_duplicates()
            rows = self.changed(X=Csr(matrix.data, matrix.indices, matrix.indptr, matrix.shape))
        if not self.n_rows or not np.diff(matrix.indptr).min():
            return rows
        counts = rows.reduce(
            lambda block: np.bincount(block.X.columns[block.X.entries], minlength=self.n_features)
        )
        return rows.changed(full=counts == self.n_rows) if counts.max() == self.n_rows else rows

    @property
    def work(self) -> int:
        return 2 * int(self.X.starts[-1] - self.X.starts[0]) + self.n_rows

    def _slice(self, rows: slice) -> Csr:
        starts = self.X.starts[rows.start : rows.stop + 1]
        return Csr(self.X.values, self.X.columns, starts, (len(starts) - 1, self.n_features))

    def _matrix(self, origin: Array | None = None) -> Any:
        import scipy.sparse

        values, columns = self.X.values[self.X.entries], self.X.columns[self.X.entries]
        values = values if origin is None else values - origin[columns]
        return scipy.sparse.csr_array((values, columns, self.X.starts - self.X.starts[0]), shape=self.X.shape)

    def _split(self, shift: Array | None) -> tuple[Array | None, Array]:
        """The part of a shift that is applied to the entries, and the part that is left."""
        shift = np.zeros(self.n_features) if shift is None else shift[: self.n_features]
        return (None, shift) if self.full is None else (shift * self.full, shift * ~self.full)

    def _folded(self, theta: Array, rest: Array) -> Array:
        folded = theta.astype(np.float64)
        if len(theta) > self.n_features and rest.any():
            folded[0] -= (rest * folded[1:]).sum()
        return folded

    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None:
        origin, rest = self._split(shift)
        folded = self._folded(theta, rest)
        sparse.add_sums(*self.X.arrays, self.n_features, self.y, self.weights, folded, origin, loss, sums)
        if shift is not None and len(sums) > GRADIENT + 1:
            sums[GRADIENT + 1 :] -= rest * sums[GRADIENT]

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        origin, rest = self._split(shift)
        sparse.predict_into(*self.X.arrays, self.n_features, self._folded(theta, rest), origin, out)

    def _row(self, i: int) -> Array:
        row, entries = np.zeros(self.n_features + 1), slice(self.X.starts[i], self.X.starts[i + 1])
        row[self.X.columns[entries]], row[-1] = self.X.values[entries], self.y[i]
        return row

    def _summary(self, origin: Array, wide: bool) -> Summary:
        origin = origin * np.append(np.zeros(self.n_features) if self.full is None else self.full, 1)
        weights = self.weighted(np.ones(self.n_rows))
        low, high = np.full(len(origin), np.inf), np.full(len(origin), -np.inf)
        counts, spreads = np.zeros(len(origin), np.int64), np.zeros((len(origin), 2))
        sparse.add_spreads(*self.X.arrays, self.weights, origin, low, high, counts, spreads)
        has_zero = counts < np.count_nonzero(weights)
        np.minimum(low, 0, out=low, where=has_zero)
        np.maximum(high, 0, out=high, where=has_zero)

        y, counted = self.y - origin[-1], self.y[weights > 0]
        spreads[-1] = (weights * y).sum(), (weights * y * y).sum()
        low[-1], high[-1] = counted.min(initial=np.inf), counted.max(initial=-np.inf)
        squares = spreads[:, 1]
        if not wide:
            Z, squares = self._matrix(origin), np.diag(squares)
            squares[:-1, :-1] = (Z.T @ Z.multiply(weights[:, None])).toarray()
            squares[-1, :-1] = squares[:-1, -1] = Z.T @ (weights * y)
        return Summary.about(origin, self.n_rows, float(weights.sum()), spreads[:, 0], squares, low, high)

    def _first_nonfinite(self) -> tuple[int, int, float] | None:
        finite = np.isfinite(self.X.values[self.X.entries])
        if finite.all():
            return None
        entry = self.X.starts[0] + finite.argmin()
        row = np.searchsorted(self.X.starts, entry, side="right") - 1
        return int(row), int(self.X.columns[entry]), self.X.values[entry]

    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        applied, rest = self._split(origin)
        rest = rest + offset
        total = np.zeros((self.n_features + directions.shape[1], directions.shape[1]))
        size = max(1, (1 << 20) // directions.shape[1])  # P is dense
        for start in range(0, self.n_rows, size):
            block = self.block(start, size)
            Z = block._matrix(applied)
            P = Z @ directions - rest @ directions
            weighted = block.weighted(P.T).T
            total += np.vstack([Z.T @ weighted - np.outer(rest, weighted.sum(axis=0)), P.T @ weighted])
        return total

    def largest_row(self, shift: Array, rate: Array, x0: float) -> float:
        Z = self._matrix(self._split(shift)[0]).astype(np.float64)
        return float(np.nanmax(self.weighted(x0 + Z.power(2) @ rate[: self.n_features])))

    def epoch(self, theta: Array, order: Array, stepping: Stepping) -> float:
        loss, lr, batch_size, keep, rate, shift = stepping
        origin, rest = self._split(shift)
        folded, decay = self._folded(theta, rest), keep[: self.n_features]
        # Multiplying a shared factor in costs O(n), so it must fade no faster than in n steps.
        shared = (decay == decay[0]).all() and decay[0] > sparse.FAINT ** (1 / self.n_features)
        total = sparse.epoch(
            *self.X.arrays, self.n_features, self.y, self.weights, order, folded, loss, lr,
            decay[0] if shared else 1.0, None if shared else decay, rate, origin, min(batch_size, len(order)),
        )  # fmt: skip
        theta[:] = self._folded(folded, -rest)
        return total

    def checksum(self) -> int:
        return bit_sum(self.X.values[self.X.entries], self.y, self.weights)
