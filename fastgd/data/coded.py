"""Rows of numbers and categories. They act as if each level had a column of 0 and 1, which is never made.

The numbers' own statistics come from `DenseRows`, and the levels' from tables. Passes that have no kernel
for codes take a sparse view.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compiler import Array
from ..kernels import coded
from ..kernels.sparse.rows import CSR
from ..kernels.steps import Step
from ..kernels.sums import GRADIENT
from ..kernels.tasks import MIN_TASK_ROWS
from ..losses import Loss
from ..optimizers import Optimizer
from .dense import DenseRows
from .rows import Rows, View, bit_sum
from .source import T
from .sparse import SparseMatrix, SparseRows
from .summary import Summary

NONE = -1  # the column of a level that has none. Arrays that it indexes end with a spare place.
LANES = 8
MIN_TASKS = 4  # however dear their results are to merge


@dataclass(frozen=True, eq=False)
class CodedMatrix:
    parts: coded.Coded
    labels: tuple[Any, ...]  # of the numbers, for errors
    places: Array  # the column of each of the numbers
    columns: Array  # that of each level, or `NONE`
    n: int
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts.codes.shape[1], self.n

    @property
    def spans(self) -> list[slice]:
        """The levels of each category."""
        return list(itertools.starmap(slice, itertools.pairwise(self.parts.starts.tolist())))

    def rows(self, chosen: Array | slice) -> "CodedMatrix":
        numbers, codes, starts = self.parts
        return replace(self, parts=coded.Coded(numbers[:, chosen], codes[:, chosen], starts))

    def only(self, chosen: Array) -> "CodedMatrix":
        """The codes are copied only if a category is dropped, or most of its levels."""
        renumbered, (numbers, codes, _) = np.full(self.n + 1, NONE), self.parts
        renumbered[chosen] = np.arange(len(chosen))
        places, kept_codes, kept_columns = renumbered[self.places], [], [np.empty(0, np.int64)]
        for own, span in zip(codes, self.spans, strict=True):
            columns = renumbered[self.columns[span]]
            count = np.count_nonzero(present := columns != NONE)
            if 2 * count + 1 < len(columns) and count:  # all the others become one last level
                own = np.where(present, present.cumsum() - 1, count).astype(np.uint32)[own]
                columns = np.append(columns[present], NONE)
            if count:
                kept_codes.append(own)
                kept_columns.append(columns)
        starts, kept = np.cumsum(list(map(len, kept_columns))), places != NONE
        if not np.array_equal(starts, self.parts.starts):
            codes = np.array(kept_codes, np.uint32).reshape(len(kept_codes), codes.shape[1])
        parts = coded.Coded(numbers if kept.all() else numbers[kept], codes, starts)
        labels = tuple(itertools.compress(self.labels, kept))
        return CodedMatrix(parts, labels, places[kept], np.concatenate(kept_columns), len(chosen))

    def to_csr(self) -> Any:
        """The numbers' zeros are stored, so that they can be centred as they are read."""
        import scipy.sparse

        (numbers, codes, _), m, d = self.parts, self.shape[0], len(self.places)
        kind = np.int32 if max(m * (d + len(codes)), self.n) < 2**31 else np.int64
        columns, values = np.empty((m, d + len(codes)), kind), np.ones((m, d + len(codes)))
        columns[:, :d], values[:, :d] = self.places, numbers.T
        for k, span in enumerate(self.spans):
            columns[:, d + k] = self.columns[span][codes[k]]
        stored = columns != NONE
        indptr = np.append(0, stored.sum(axis=1).cumsum()).astype(kind)
        matrix = scipy.sparse.csr_array((values[stored], columns[stored], indptr), self.shape)
        matrix.sort_indices()
        return matrix


class CodedRows(Rows):
    exact_moments = False
    max_narrow = 1024
    X: CodedMatrix

    @property
    def work(self) -> int:
        return self.n_rows * (len(self.X.places) + 2 * len(self.X.parts.codes) + 1)

    def reduce(
        self,
        function: Callable[[Rows], T],
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        """Each task handles a vector with a place for every level, which must cost little beside its rows."""
        return super().reduce(function, merge, max(min_rows, self._at_most(8 * len(self.X.columns))))

    def _at_most(self, rows: int) -> int:
        return min(rows, -(-self.n_rows // MIN_TASKS))

    def summarise(self, max_narrow: int, view: View = lambda rows: rows) -> Summary:
        narrow = self.n_features <= min(max_narrow, self.max_narrow)
        least = self._at_most(2 * self.n_features**2) if narrow else 0
        with np.errstate(all="ignore"):
            return self.reduce(lambda rows: view(rows).block_summary(max_narrow), min_rows=least)

    def _numbers(self) -> DenseRows:
        rounding = np.broadcast_to(self.rounding, self.n_features)[self.X.places]
        rows = DenseRows(self.X.parts.numbers.T, self.targets, self.X.labels, rounding)
        return rows.changed(first_row=self.first_row)

    def as_sparse(self) -> SparseRows:
        matrix, full = self.X.to_csr(), np.zeros(self.n_features, bool)
        full[self.X.places] = True
        rows = SparseRows(
            SparseMatrix(CSR(matrix.data, matrix.indices, matrix.indptr, self.n_features)), self.targets
        )
        return rows.changed(**vars(self) | {"X": rows.X, "full": full if full.any() else None})

    def _slice(self, rows: slice) -> CodedMatrix:
        return self.X.rows(rows)

    def _columns(self, chosen: Array) -> CodedMatrix:
        return self.X.only(chosen)

    def _times(self, factors: Array) -> CodedMatrix:
        """Only the numbers can overflow, so the codes stay."""
        return replace(self.X, parts=self.X.parts._replace(numbers=self.X.parts.numbers * factors))

    def dense_rows(self, chosen: Array | slice) -> Array:
        return self.X.rows(chosen).to_csr().toarray()

    def _model(self, theta: Array, shift: Array | None) -> coded.CodedModel:
        """The levels' share of the shift is folded into the intercept."""
        n, places = self.n_features, self.X.places
        coef, intercept = np.append(theta[len(theta) - n :], 0.0), float(theta[0]) if len(theta) > n else 0.0
        of_numbers, coef[places] = coef[places], 0.0
        if shift is not None:
            intercept -= np.einsum("i,i", coef[:n], shift[:n])
        centre = np.zeros(len(places)) if shift is None else shift[places]
        return coded.CodedModel(float(intercept), of_numbers, centre, coef[self.X.columns])

    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None:
        if theta.ndim == 2:
            return self.as_sparse()._add_sums(theta, shift, loss, sums)
        X, gradient = self.X, len(sums) > GRADIENT + 1
        own, by_level = np.zeros(GRADIENT + 1 + len(X.places)), np.zeros((len(X.columns) + 1) * gradient)
        coded.add_sums(X.parts, self.targets, self._model(theta, shift), loss, own, by_level)
        sums[: GRADIENT + 1] += own[: GRADIENT + 1]
        if gradient:
            slopes = np.zeros(X.n + 1)
            slopes[X.columns] = by_level[:-1]
            if shift is not None:
                slopes[:-1] -= own[GRADIENT] * shift[: X.n]
            slopes[X.places] = own[GRADIENT + 1 :]
            sums[GRADIENT + 1 :] += slopes[:-1]
        return None

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        if theta.ndim == 2:
            self.as_sparse().predict_into(theta, shift, out)
        else:
            coded.predict_into(self.X.parts, self._model(theta, shift), out)

    def _row(self, i: int) -> Array:
        """Without its levels, for which `_summary` picks its own origin."""
        row = np.append(np.zeros(self.n_features), self.y[i])
        row[self.X.places] = self.X.parts.numbers[:, i]
        return row

    def _level_sums(self, parts: coded.Coded, y: Array, origin: Array) -> Array:
        """Σ w·(1, [numbers, y] − origin) for each level."""
        sums = np.zeros((parts.starts[-1], (len(origin) // LANES + 1) * LANES))
        coded.add_level_sums(parts, y, self.weights, origin, sums)
        return sums[:, : 1 + len(origin)]

    def _level_products(self, weights: Array) -> Array:
        """Σ w·x·xᵀ over the columns x of all the levels, which have these weights."""
        table, codes = np.zeros((len(weights),) * 2), self.X.parts.codes
        places = [np.arange(span.start, span.stop) for span in self.X.spans]
        for a, b in itertools.combinations(range(len(codes)), 2):
            coded.add_pairs(codes[a], codes[b], places[a], places[b], self.weights, table)
        table += table.T
        np.fill_diagonal(table, weights)
        return table

    def _summary(self, origin: Array, wide: bool) -> Summary:
        X, size = self.X, len(origin)
        dense = np.append(X.places, np.arange(X.n, size))
        own = self._numbers()._summary(origin[dense], wide)
        if wide:
            sums, products = np.zeros((len(X.columns), 1)), np.empty((len(X.columns), 0))
            coded.add_level_weights(X.parts, self.weights, sums[:, 0])
        else:
            sums = self._level_sums(X.parts, self.y_columns, origin[dense])
            products = self._level_products(sums[:, 0])
        centre, first, low, high = np.zeros((4, size + 1))
        high[X.columns] = sums[:, 0] > 0
        for span in X.spans:
            # The moments of a level with most of the weight would cancel. About 1, its column is minus the
            # sum of the other levels' columns.
            top = span.start + int(sums[span, 0].argmax())
            if sums[top, 0] > own.weight / 2:
                for table in (sums, products) if wide else (sums, products, products.T):
                    table[top] = 0.0
                    table[top] = -table[span].sum(axis=0)
                centre[X.columns[top]], low[X.columns[top]] = 1.0, not sums[top, 0]
        first[X.columns] = sums[:, 0]
        centre[dense] = own.origin
        first[dense] = own.mean_remainder * own.weight
        low[dense] = own.low
        high[dense] = own.high
        if wide:
            second = np.abs(first[:-1])
        else:
            second = np.zeros((size + 1, size + 1))
            second[np.ix_(X.columns, X.columns)] = products
            second[np.ix_(X.columns, dense)], second[np.ix_(dense, X.columns)] = sums[:, 1:], sums[:, 1:].T
            second = second[:-1, :-1]
        extremes, rounding = np.array([low[:-1], high[:-1]]), np.full(X.n, self.rounding)
        summary = Summary.about(
            centre[:-1], self.n_rows, own.weight, (first[:-1], second), extremes, rounding
        )
        summary.scatter[dense if wide else np.ix_(dense, dense)] = own.scatter
        return summary

    def disjoint_columns(self) -> slice:
        runs = [slice(0, 0)]
        for span in self.X.spans:
            columns = self.X.columns[span][self.X.columns[span] != NONE]
            if len(columns) and np.ptp(columns) == len(columns) - 1:
                runs.append(slice(int(columns.min()), int(columns.max()) + 1))
        return max(runs, key=lambda run: run.stop - run.start)

    def group_moments(self, group: slice, others: Array, shift: Array) -> tuple[Any, float, Array, Array]:
        X, rest, size = self.X, self.narrowed(others, len(others)), group.stop - group.start
        k = int(np.searchsorted(X.parts.starts, np.argmax(X.columns == group.start), "right")) - 1
        columns = X.columns[X.spans[k]]
        rows = np.where((columns >= group.start) & (columns < group.stop), columns - group.start, size)
        alone = coded.Coded(X.parts.numbers, X.parts.codes[k : k + 1], np.array([0, len(columns)]))
        sums = self._level_sums(alone, self.y_columns[:, :0], shift[X.places])
        cross = np.zeros((size + 1, len(others) + 2))  # with a last row and column for what has no place
        for codes, span in zip(rest.X.parts.codes, rest.X.spans, strict=True):
            places = 1 + rest.X.columns[span] % (len(others) + 1)
            coded.add_pairs(alone.codes[0], codes, rows, places, self.weights, cross)
        cross[rows, 0] = sums[:, 0]
        if len(rest.X.columns) and shift[others].any():
            cross[:, 1:-1] -= np.outer(cross[:, 0], shift[others])
        cross[np.ix_(rows, 1 + rest.X.places)] = sums[:, 1:]
        summary = rest.block_summary(len(others)) if len(others) else None
        return summary, float(sums[:, 0].sum()), cross[:-1, 0].copy(), cross[:-1, :-1]

    def _whole_numbers(self) -> Array:
        whole = np.ones(self.n_features, bool)
        whole[self.X.places] = self._numbers()._whole_numbers()
        return whole

    def _first_nonfinite(self) -> tuple[int, str, float] | None:
        return self._numbers()._first_nonfinite() if len(self.X.places) else None

    def distances(self, anchor: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Of the numbers, as no entry of a level can drown another."""
        if len(places := self.X.places):
            for distances, rows, columns in self._numbers().distances(anchor[places]):
                yield distances, rows, places[columns]

    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        return self.as_sparse().probe(origin, offset, directions)

    def largest_row(self, shift: Array, inverse_variance: Array, x0: float) -> float:
        return self.as_sparse().largest_row(shift, inverse_variance, x0)

    def epoch(self, order: Array, work: Array, loss: Loss, step: Step, rule: Optimizer | None) -> float:
        return self.as_sparse().epoch(order, work, loss, step, rule)

    def checksum(self) -> int:
        X = self.X
        levels = (X.columns[span][codes] for codes, span in zip(X.parts.codes, X.spans, strict=True))
        return bit_sum(X.parts.numbers, *levels, *self.targets)
