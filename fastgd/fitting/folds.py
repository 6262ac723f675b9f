"""Cross-validation: which rows each fold trains and tests on, and the cost of those that it holds out."""

import functools
import itertools
import numbers
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..arguments.groups import checked_labels, numbered
from ..arguments.numbers import whole
from ..arguments.random import seeded
from ..arguments.sparse import integers
from ..compiler import Array
from ..data.rows import Rows
from ..data.source import Source
from ..data.summary import Summary
from ..kernels.pointwise import values_and_slopes
from ..kernels.sums import COST, WEIGHT
from ..kernels.tasks import min_task_rows
from ..solvers.problem import Problem
from ..solvers.survey import Survey

MAX_FOLD_MOMENTS = 1 << 24  # numbers, unless X has more


def _counts(name: str, given: Any, m: int) -> Array:
    rows = integers(name, given)
    if len(rows) and not 0 <= rows.min() <= rows.max() < m:
        raise ValueError(f"{name} must be row numbers from 0 to {m - 1}; got {rows.min()} to {rows.max()}")
    return np.bincount(rows, minlength=m)


def _summary(rows: Rows, max_narrow: int) -> Summary:
    return replace(
        rows.summarise(max_narrow, operator.methodcaller("without_absent_rows")), n_rows=rows.n_rows
    )


def _has_no_minimum(whole: Problem, summary: Summary, shares: Array | None) -> bool:
    """Whether the intercept would run off, as it does for a missing class or with no events."""
    if shares is not None:
        return not shares.all()
    loss, low, high = whole.loss, summary.low[-1], summary.high[-1]
    one_sided = (loss.has_log_link or loss.gives_probability) and (
        high == 0 or (low == 1 and loss.gives_probability)
    )
    return bool(whole.intercept and one_sided)


class Folds:
    """`summarise` takes the place of a fit's first pass, and keeps each fold's moments if they add up."""

    def __init__(self, folds: Any, rng: Any) -> None:
        self._given: Any = list(folds) if isinstance(folds, Iterator) else folds
        self._rng = rng
        self.weights: list[float] = []  # that each fold holds out
        self._tested: list[Summary] = []
        self._labels: Array | None = None  # of each row, if it is held out once and otherwise trained on

    def _check(self, m: int) -> None:
        folds = self._given
        if self._rng is not None and not isinstance(folds, numbers.Number):
            raise ValueError("rng draws a number of random folds; leave it out when the folds are given")
        if isinstance(folds, numbers.Number):
            if not 2 <= (count := whole("folds", folds)) <= m:
                raise ValueError(f"folds must be from 2 to the {m} rows of X; got {folds}")
            self._labels = seeded(self._rng).permutation(m) % count
        elif isinstance(folds, list | tuple) and not (folds and np.isscalar(folds[0])):
            if not folds or any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in folds):
                raise ValueError("folds must be a number, a label for each row, or a list of (train, test)")
            self.count, labels = len(folds), np.full(m, -1)
            for number in range(self.count):
                train, test = self._masks(number, m)
                labels[test > 0] = np.where((labels[test > 0] == -1) & (train + test == 1).all(), number, -2)
            self._labels = labels if labels.min() >= 0 else None
            return
        else:
            self._labels = np.unique(
                numbered("folds", checked_labels("folds", folds, m))[1], return_inverse=True
            )[1]
        self.count = int(self._labels.max()) + 1

    def _masks(self, number: int, m: int) -> tuple[Array, Array]:
        if self._labels is not None:
            return self._labels != number, self._labels == number
        train, test = self._given[number]
        return _counts(f"fold {number}'s train", train, m), _counts(f"fold {number}'s test", test, m)

    def _part(self, number: int, role: str) -> Rows:
        """The rows that a fold has to "train" or to "test" on. The others have no weight."""
        part = self._rows.reweighted(self._masks(number, self._rows.n_rows)[role == "test"] * 1.0)
        (counted,) = np.nonzero(part.counted)
        if not len(counted):
            raise ValueError(f"fold {number} has no row with weight to {role} on; use other folds")
        # Ordered rows are held out in one run, which is then all that a pass need read.
        return part.block(int(counted[0]), int(counted[-1] + 1 - counted[0])) if role == "test" else part

    def summarise(self, source: Source, max_narrow: int) -> Summary:
        if not isinstance(source, Rows):
            raise TypeError(
                "folds needs rows in memory, and not chunks, Dask or a GPU; validate on other data"
            )
        self._rows, self._max_narrow, n = source, max_narrow, source.n_features
        if hasattr(self._given, "get_n_splits"):  # one of scikit-learn's splitters
            self._given = list(self._given.split(np.empty((source.n_rows, 0)), source.y))
        self._check(source.n_rows)
        for number in range(self.count):
            self._part(number, "train")  # a bad fold is refused before any work
            self.weights.append(float(self._part(number, "test").weights.sum()))
        tests = (self._part(number, "test") for number in range(self.count))
        if self._labels is None or self.count * n * (n if n <= max_narrow else 8) > max(
            MAX_FOLD_MOMENTS, source.work
        ):
            return source.summarise(max_narrow)
        try:
            self._tested = [_summary(rows, max_narrow) for rows in tests]
        finally:  # the folds' own row numbers would mislead, and rows with no weight were skipped
            if not (self._tested and source.counted.all()):
                source.check_finite()
        return replace(functools.reduce(operator.add, self._tested), n_rows=source.n_rows)

    def problems(self, whole: Problem) -> Iterator[Problem | None]:
        """Each fold's, on its training rows. None if those have no finite minimum."""
        after = list(itertools.accumulate(self._tested[:0:-1]))[::-1]
        before: list[Summary] = []
        for number in range(self.count):
            rows = self._part(number, "train")
            if self._tested:
                summary = replace(
                    functools.reduce(operator.add, before + after[number:][:1]), n_rows=rows.n_rows
                )
                before = [functools.reduce(operator.add, [*before, self._tested[number]])]
            else:
                summary = _summary(rows, self._max_narrow)
            shares = whole.survey.shares
            if shares is not None:
                shares = np.bincount(rows.y.astype(np.int64), rows.weights, len(shares)) / summary.weight
            if _has_no_minimum(whole, summary, shares):
                yield None
            else:
                survey = Survey.of(rows, summary, whole.intercept, whole.loss.can_saturate, shares)
                yield Problem.of(survey, whole.loss, whole.penalty)

    def held_out_costs(self, number: int, whole: Problem, theta: Array) -> Array:
        """For each row of `theta`, which has an intercept."""
        if self._tested and whole.quadratic:
            moments, residual = self._tested[number], np.column_stack([theta[:, 1:], -np.ones(len(theta))])
            variance = ((residual @ moments.covariance) * residual).sum(axis=1)
            return 0.5 * (np.maximum(variance, 0) + (theta[:, 0] + residual @ moments.mean) ** 2)
        rows, models = self._part(number, "test"), theta.T.copy()
        if theta.ndim == 3:
            rows = rows.without_absent_rows()
            sums = np.array([rows.sums(model, None, whole.loss, False)[:, 0] for model in theta])
            return sums[:, COST] / sums[:, WEIGHT]

        def totals(block: Rows) -> Array:
            total = np.zeros(len(theta))
            for piece in block.without_absent_rows().pieces(len(theta)):
                h = piece.predictions(models, None).T + piece.offsets
                total += [piece.total(values_and_slopes(whole.loss, one, piece.y)[0]) for one in h]
            return total

        return rows.reduce(totals, min_rows=min_task_rows(models)) / rows.weights.sum()
