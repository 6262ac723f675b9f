"""Rows of a CSR matrix, which is never made dense.

Centring would fill in the zeros, so a shift is folded into the intercept. That costs digits only
where a column's offset dwarfs its spread, and such a column has no zeros: those are centred as
they are read.
"""

import operator
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..compiler import Array
from ..kernels.outputs import epoch
from ..kernels.outputs import passes as outputs
from ..kernels.sparse import passes
from ..kernels.sparse.epoch import sparse_epoch
from ..kernels.sparse.rows import CSR
from ..kernels.steps import Step
from ..kernels.sums import GRADIENT
from ..losses import Loss
from ..optimizers import Optimizer
from .cores import get_num_threads
from .rows import Rows, bit_sum
from .source import column_label
from .summary import Summary
from .threads import for_each

NEARLY_CONSTANT = 1e-3  # a variance, as a share of the mean square
SAMPLE = 64  # rows, which nearly always show that no column is full
MAX_ENTRIES_BESIDE_GROUP = 32  # in a mean row; with more, the moments of the other columns are too dear


class SparseMatrix:
    """Checked CSR arrays, with the attributes of a matrix."""

    def __init__(self, csr: CSR) -> None:
        self.csr, self.dtype, self.shape = csr, csr.data.dtype, (len(csr.indptr) - 1, csr.n_features)
        self.data, self.indices, self.indptr, _ = csr
        self.entries = slice(csr.indptr[0], csr.indptr[-1])


def _unfolded(sums: Array, rest: Array | None) -> Array:
    """Takes the gradient, in place, about the part of a shift that was folded into the intercept."""
    if rest is not None and len(sums) > GRADIENT + 1:
        sums[GRADIENT + 1 :] -= np.multiply.outer(rest, sums[GRADIENT])
    return sums


class SparseRows(Rows):
    exact_moments = False
    max_narrow = 1024
    X: SparseMatrix
    full: Array | None = None  # the columns with an entry in every row that has weight, if there are any

    def _tamed(self) -> Self:
        """Statistics need each entry to be stored once."""
        rows, matrix = self, self.matrix()
        if not matrix.has_canonical_format:
            matrix = matrix.astype(np.float64, copy=True)
            matrix.sum_duplicates()
            rows = self.changed(
                X=SparseMatrix(CSR(matrix.data, matrix.indices, matrix.indptr, self.n_features))
            )
        rows = Rows._tamed(rows)
        counted = rows.counted
        if not counted.any() or not np.diff(rows.X.indptr)[counted].min():
            return rows
        for part in rows.block(int(counted.argmax()), SAMPLE), rows:
            counts = part.reduce(operator.methodcaller("_column_counts"))
            if counts.max() < part.counted.sum():
                return rows
        return rows.changed(full=counts == counts.max())

    def _column_counts(self) -> Array:
        """Of the entries in rows that have weight."""
        columns = self.X.indices[self.X.entries]
        if len(self.weights):
            columns = columns[np.repeat(self.counted, np.diff(self.X.indptr))]
        return np.bincount(columns, minlength=self.n_features)

    def _times(self, factors: Array) -> SparseMatrix:
        data = self.X.data.copy()
        data[self.X.entries] *= np.repeat(factors, np.diff(self.X.indptr))
        return SparseMatrix(self.X.csr._replace(data=data))

    @property
    def work(self) -> int:
        return int(passes.work_of(self.X.csr))

    @property
    def min_rows(self) -> int:
        return passes.min_rows(self.X.csr)

    def _slice(self, rows: slice) -> SparseMatrix:
        return SparseMatrix(self.X.csr._replace(indptr=self.X.indptr[rows.start : rows.stop + 1]))

    def matrix(self, origin: Array | None = None) -> Any:
        import scipy.sparse

        values, columns = self.X.data[self.X.entries], self.X.indices[self.X.entries]
        values = values if origin is None else values - origin[columns]
        return scipy.sparse.csr_array((values, columns, self.X.indptr - self.X.indptr[0]), shape=self.X.shape)

    def by_columns(self, origin: Array | None) -> CSR:
        """The transpose of `matrix`. Each thread counts a block's entries, and later puts them in place."""
        size = max(-(-self.n_rows // get_num_threads()), self.min_rows)
        blocks = [self.block(start, size).X.csr for start in range(0, self.n_rows, size)]
        places = np.zeros((len(blocks), self.n_features), np.int64)
        for_each(lambda k: passes.count_entries(blocks[k], places[k]), len(blocks))
        ends = places.T.cumsum().reshape(self.n_features, -1)
        np.subtract(ends.T, places, out=places)
        kind = np.int32 if self.n_rows < 1 << 31 else np.int64
        out = CSR(
            np.empty(ends[-1, -1]), np.empty(ends[-1, -1], kind), np.append(0, ends[:, -1]), self.n_rows
        )
        for_each(lambda k: passes.transpose(blocks[k], k * size, places[k], out), len(blocks))
        if origin is not None:
            out.data[:] -= np.repeat(origin, np.diff(out.indptr))
        return out

    def dense_rows(self, chosen: Array | slice) -> Array:
        return self.matrix()[chosen].toarray()

    def columns(self, chosen: Array) -> Self:
        return super().columns(chosen).changed(full=None if self.full is None else self.full[chosen])

    def _columns(self, chosen: Array) -> SparseMatrix:
        part = self.matrix()[:, chosen]
        return SparseMatrix(CSR(part.data, part.indices, part.indptr, len(chosen)))

    def split(self, shift: Array | None) -> tuple[Array | None, Any]:
        """The part of a shift that is applied to the entries, and the part that is left."""
        if shift is None:
            return None, None
        shift = shift[: self.n_features]
        return (None, shift) if self.full is None else (shift * self.full, shift * ~self.full)

    def _folded(self, theta: Array, rest: Array | None) -> Array:
        if rest is None or len(theta) == self.n_features or not rest.any():
            return theta
        folded = theta.astype(np.float64)
        folded[0] -= (rest * folded[1:].T).sum(axis=-1)
        return folded

    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        """The shift is folded in once, and not for each block."""
        origin, rest = self.split(shift)
        return _unfolded(super().sums(self._folded(theta, rest), origin, loss, gradient), rest)

    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None:
        origin, rest = self.split(shift)
        folded = self._folded(theta, rest)
        add = passes.add_sums if theta.ndim == 1 else outputs.add_sparse_sums
        add(self.X.csr, self.targets, folded, origin, loss, sums)
        _unfolded(sums, rest)

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        origin, rest = self.split(shift)
        predict = passes.predict_into if theta.ndim == 1 else outputs.predict_sparse
        predict(self.X.csr, self._folded(theta, rest), origin, out)

    def as_sparse(self) -> Self:
        return self

    def _whole_numbers(self) -> Array:
        values, columns = self.X.data[self.X.entries], self.X.indices[self.X.entries]
        return np.bincount(columns[np.rint(values) != values], minlength=self.n_features) == 0

    def used_columns(self) -> Array | None:
        """Those with an entry, if they are so few that the others would take most of a fit's time."""
        columns = self.X.indices[self.X.entries]
        return (
            np.unique(columns)
            if self.n_features > max(2 * len(columns), Rows.max_narrow) and len(columns)
            else None
        )

    def disjoint_columns(self) -> slice:
        starts, columns = self.X.indptr - self.X.indptr[0], self.X.indices[self.X.entries]
        if len(columns) > MAX_ENTRIES_BESIDE_GROUP * self.n_rows:
            return slice(0, 0)
        follows = np.ones(len(columns) + 1, bool)  # another entry of its row, which is in a lower column
        follows[starts] = False
        earliest = np.zeros(self.n_features, columns.dtype)  # where a run that holds each column can start
        np.maximum.at(earliest, columns[follows[:-1]], columns[follows[1:]] + 1)
        earliest = np.maximum.accumulate(earliest)
        last = int((np.arange(self.n_features) - earliest).argmax())
        return slice(int(earliest[last]), last + 1)

    def group_moments(self, group: slice, others: Array, shift: Array) -> tuple[Any, float, Array, Array]:
        members, weights = self.matrix()[:, group].astype(np.float64), self.weighted(np.ones(self.n_rows))
        weighted, rest = members.multiply(weights[:, None]).T.tocsr(), self.narrowed(others, len(others))
        totals, (origin, left) = weighted.sum(axis=1), rest.split(shift[others])
        cross = np.column_stack([totals, (weighted @ rest.matrix(origin)).toarray() - np.outer(totals, left)])
        summary = rest.block_summary(len(others)) if len(others) else None
        return summary, float(weights.sum()), members.power(2).T @ weights, cross

    def _filled(self, columns: Array) -> Self:
        """With the zeros of these columns stored, so that they can be centred as they are read."""
        import scipy.sparse

        (chosen,), entries = np.nonzero(columns), self.matrix().tocoo()
        rows = np.append(entries.row, np.repeat(np.arange(self.n_rows), len(chosen)))
        places = rows, np.append(entries.col, np.tile(chosen, self.n_rows))
        data = np.append(entries.data, np.zeros(len(chosen) * self.n_rows, entries.dtype))
        X, kind = scipy.sparse.coo_array((data, places), self.X.shape).tocsr(), self.X.indices.dtype
        full = columns if self.full is None else columns | self.full
        return self.changed(
            X=SparseMatrix(CSR(X.data, X.indices.astype(kind), X.indptr.astype(kind), self.n_features)),
            full=full,
        )

    def _row(self, i: int) -> Array:
        row, entries = np.zeros(self.n_features), slice(self.X.indptr[i], self.X.indptr[i + 1])
        row[self.X.indices[entries]] = self.X.data[entries]
        return np.append(row, self.y[i])

    def _summary(self, origin: Array, wide: bool) -> Summary:
        n = self.n_features
        origin = np.append(origin[:n] * (0 if self.full is None else self.full), origin[n:])
        weights = self.weighted(np.ones(self.n_rows))
        low, high = extremes = np.repeat([[np.inf], [-np.inf]], len(origin), axis=1)
        counts, spreads = np.zeros(len(origin), np.int64), np.zeros((len(origin), 2))
        passes.add_spreads(self.X.csr, self.weights, origin, extremes, counts, spreads)
        has_zero = counts < np.count_nonzero(weights)
        np.minimum(low, 0, out=low, where=has_zero)
        np.maximum(high, 0, out=high, where=has_zero)

        y, counted = np.subtract(self.y_columns.T, origin[n:, None], order="C"), self.y_columns[weights > 0]
        spreads[n:] = np.column_stack([(weights * y).sum(axis=1), (weights * y * y).sum(axis=1)])
        low[n:], high[n:] = counted.min(axis=0, initial=np.inf), counted.max(axis=0, initial=-np.inf)
        squares = spreads[:, 1]
        if not wide:
            # Weights can leave a column with zeros all but constant. Its raw squares would then cancel.
            mean = spreads[:n, 0] / np.float64(weights.sum())
            flat = has_zero[:n] & (mean * spreads[:n, 0] > (1 - NEARLY_CONSTANT) * squares[:n])
            if flat.any():
                return self._filled(flat)._summary(
                    np.append(np.where(flat, mean, origin[:n]), origin[n:]), wide
                )
            Z, squares = self.matrix(origin), np.diag(squares)
            squares[:n, :n] = (Z.T @ Z.multiply(weights[:, None])).toarray()
            squares[:n, n:] = Z.T @ (weights * y).T
            squares[n:, :n] = squares[:n, n:].T
        return Summary.about(
            origin,
            self.n_rows,
            float(weights.sum()),
            (spreads[:, 0], squares),
            extremes,
            np.full(n, self.rounding),
        )

    def _first_nonfinite(self) -> tuple[int, str, float] | None:
        finite = np.isfinite(self.X.data[self.X.entries])
        if finite.all():
            return None
        entry = self.X.indptr[0] + finite.argmin()
        row = np.searchsorted(self.X.indptr, entry, side="right") - 1
        return int(row), column_label(self.names, int(self.X.indices[entry])), self.X.data[entry]

    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        """A column with zeros has an origin only if the weights leave it all but constant."""
        applied, unapplied = self.split(origin)
        if np.any(unapplied):
            return self._filled(unapplied != 0).probe(origin, offset, directions)
        total = np.zeros((self.n_features + directions.shape[1], directions.shape[1]))
        for block in self.pieces(directions.shape[1]):  # P is dense
            Z = block.matrix(applied)
            P = Z @ directions - offset @ directions
            weighted = block.weighted(P.T).T
            total += np.vstack([Z.T @ weighted - np.outer(offset, weighted.sum(axis=0)), P.T @ weighted])
        return total

    def largest_row(self, shift: Array, inverse_variance: Array, x0: float) -> float:
        Z = self.matrix(self.split(shift)[0]).astype(np.float64)
        return float(
            np.nanmax(
                self.reweighted(x0 + Z.power(2) @ inverse_variance[: self.n_features]).weights, initial=0
            )
        )

    def epoch(self, order: Array, work: Array, loss: Loss, step: Step, rule: Optimizer | None) -> float:
        run = sparse_epoch if work.ndim == 2 else epoch.sparse_epoch
        if step.scaling is None:
            return run(self.X.csr, self.targets, order, work, loss, step, rule)
        origin, rest = self.split(step.scaling.shift)
        work[:, 0] = self._folded(work[:, 0], rest)
        step = step._replace(scaling=step.scaling._replace(shift=origin))
        total = run(self.X.csr, self.targets, order, work, loss, step, rule)
        work[:, 0] = self._folded(work[:, 0], None if rest is None else -rest)
        return total

    def distances(self, anchor: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Of the stored entries. The anchor of a column with zeros is 0."""
        columns = self.X.indices[self.X.entries]
        rows = np.repeat(np.arange(self.n_rows), np.diff(self.X.indptr))
        yield np.abs(self.X.data[self.X.entries] - anchor[columns]), rows, columns

    def near_anchor(self, anchor: Array, near: Array) -> Array:
        """The smallest entry mostly shows that there are none, and is much quicker to find."""
        if not anchor.any() and np.abs(self.X.data[self.X.entries]).min(initial=np.inf) >= near.max():
            return np.zeros((2, self.n_features))
        return super().near_anchor(anchor, near)

    def checksum(self) -> int:
        return bit_sum(self.X.data[self.X.entries], *self.targets)
