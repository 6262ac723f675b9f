"""Sources that can apply any function to blocks of their rows, and the `Rows` that they hand out.

Rows in memory are both: a block, and a source that hands its own blocks to threads.
"""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from ..compiler import Array
from ..kernels.buffers import pad, padded
from ..kernels.steps import Step
from ..kernels.sums import GRADIENT, Targets, sliced
from ..kernels.tasks import MIN_TASK_ROWS, dense_work, min_task_rows, rows_per_task
from ..losses import LEAST_SQUARES, Loss
from ..optimizers import Optimizer
from .block import RowBlock
from .source import Names, Source, T, check_finite, nonfinite_error
from .summary import EXACT_UP_TO, FLOAT64_ROUNDING, Summary, rounding_of
from .threads import map_reduce

WILD = 1e60
View = Callable[["Rows"], "Rows"]  # the same rows, with other weights or targets


class BlockSource(Source):
    """Every pass is a function of a block of `Rows`, plus a merge in a fixed order."""

    @property
    def min_rows(self) -> int:
        """Of a block whose result has a few numbers for each column."""
        return MIN_TASK_ROWS

    @abstractmethod
    def reduce(
        self,
        function: "Callable[[Rows], T]",
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        """Applies `function` to blocks that cover the rows, and merges the results in order."""

    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        min_rows = self.min_rows if theta.ndim == 1 else min_task_rows(theta)
        return self.reduce(lambda rows: rows.block_sums(theta, shift, loss, gradient), min_rows=min_rows)

    def sums_about_zero(self, theta: Array, shift: Array) -> Array:
        return self.reduce(lambda rows: rows.about_zero().block_sums(theta, shift, LEAST_SQUARES))

    def summarise(self, max_narrow: int, view: View = lambda rows: rows) -> Summary:
        # A block's n × n result must cost little beside its rows.
        min_rows = max(self.min_rows, 6 * self.n_features * (self.n_features <= max_narrow))
        with np.errstate(all="ignore"):
            return self.reduce(lambda rows: view(rows).block_summary(max_narrow), min_rows=min_rows)

    def check_finite(self) -> None:
        self.reduce(lambda rows: rows.refuse_nonfinite(), lambda *_: None)

    def disjoint_columns(self) -> slice:
        """A long run of columns of which no row has two entries. Of a stream, only a category's."""
        if self.categories is None:
            return slice(0, 0)
        return self.reduce(lambda rows: rows.disjoint_columns(), lambda a, b: a if a == b else slice(0, 0))

    def as_sparse(self) -> Any:
        """All the rows at once as `SparseRows`, or None if that would take much more memory."""
        return None

    def viewed(self, view: View) -> "BlockSource":
        """This source, with `view` applied to its rows."""
        return _Viewed(self, view)


class _Viewed(BlockSource):
    def __init__(self, source: BlockSource, view: View) -> None:
        self._source, self._view = source, view
        self.n_features, self.names, self.categories = source.n_features, source.names, source.categories
        self.has_offset = source.has_offset
        self.on_host = source.on_host
        self.selects_columns = source.selects_columns

    def reduce(
        self,
        function: "Callable[[Rows], T]",
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        view = self._view  # so that the function can travel without the source
        return self._source.reduce(lambda rows: function(view(rows)), merge, min_rows)

    def chunks(self) -> "Iterator[Rows]":
        return map(self._view, in_sequence(self._source).chunks())


@runtime_checkable
class Sequential(Protocol):
    def chunks(self) -> "Iterator[Rows]":
        """The pieces that an epoch shuffles within."""


def in_sequence(source: Source) -> Sequential:
    if not isinstance(source, Sequential):
        raise TypeError(source.why_no_epochs)
    return source


class Rows(RowBlock, BlockSource):
    cheap_passes = True
    first_row = 0  # of a block, within the rows it was cut from
    _whole: "Rows"

    def __init__(self, X: Any, targets: Targets, names: Names = None, rounding: Any = None) -> None:
        self.X, self.targets, self.names = X, targets, names
        self.n_rows, self.n_features = X.shape
        self.rounding = rounding_of(X.dtype) if rounding is None else rounding  # for all columns, or for each

    @property
    def y_columns(self) -> Array:
        """y as a matrix, even for one target."""
        return self.y if self.y.ndim == 2 else self.y[:, None]

    @property
    def work(self) -> int:
        """How many numbers a pass reads."""
        return dense_work(self.X)

    def reduce(
        self,
        function: "Callable[[Rows], T]",
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        size = rows_per_task(self.n_rows, self.work, min_rows)
        if size >= self.n_rows:
            return function(self)
        with np.errstate(all="ignore"):
            return map_reduce(lambda k: function(self.block(k * size, size)), -(-self.n_rows // size), merge)

    def for_fitting(self, loss: Loss) -> Self:
        return self._tamed()._with_offset_for(loss)

    def _tamed(self) -> Self:
        """These rows, but with those of weight 0 zeroed if any is so wild that it could overflow."""
        absent = self.weights == 0
        if not absent.any():
            return self
        zeros = np.zeros(padded(self.n_features))
        ones = (np.arange(padded(self.n_features)) < self.n_features) * 1.0
        with np.errstate(all="ignore"):
            largest = self.with_targets(weights=absent * 1.0).reduce(
                lambda rows: rows.largest_row(zeros, ones, 0.0), max
            )
        if max(math.sqrt(largest), float(np.abs(self.y[absent]).max())) < WILD:
            return self
        self.check_finite()
        return self.changed(X=self._times(~absent)).with_targets(
            y=np.where(absent, self.y[[absent.argmin()]].T, self.y.T).T
        )

    def _with_offset_for(self, loss: Loss) -> Self:
        """A loss of the residual has the offset taken off y, so that moments and ranges see it."""
        if not len(offset := self.targets.offset):
            return self
        check_finite("offset", offset, self.first_row)
        return self.with_targets(y=self.y - offset, offset=offset[:0]) if loss.of_residual else self

    def chunks(self) -> "Iterator[Rows]":
        return iter([self])

    def stretches(self, order: Array, unit: int) -> "Iterator[tuple[Rows, Array]]":
        """Rows and orders that make the same visits, in pieces that are whole `unit`s and quick to fetch."""
        return iter([(self, order)])

    def block(self, start: int, size: int) -> Self:
        rows = slice(start, min(start + size, self.n_rows))
        return self.changed(
            X=self._slice(rows),
            targets=sliced(self.targets, start, rows.stop),
            n_rows=rows.stop - start,
            first_row=self.first_row + start,
        )

    def dense_rows(self, chosen: Array | slice) -> Array:
        return self.X[chosen]

    def columns(self, chosen: Array) -> Self:
        """A copy of just these."""
        return self.changed(
            X=self._columns(chosen),
            n_features=len(chosen),
            names=None,
            rounding=np.broadcast_to(self.rounding, self.n_features)[chosen],
        )

    def transposed_on(self, chosen: Array, values: Array, shift: Array) -> Array:
        """`transposed`, for just these columns."""
        return self.columns(chosen).transposed(values, pad(shift[chosen]))

    def narrowed(self, chosen: Array, max_narrow: int) -> Self:
        """`columns`, with moments for up to `max_narrow` of them, and a way back."""
        return self.columns(chosen).changed(max_narrow=max_narrow, _whole=self)

    def with_all_columns(self) -> "Rows":
        """For a block of `narrowed` rows: that block of the original."""
        return self._whole.block(self.first_row - self._whole.first_row, self.n_rows)

    def group_moments(self, group: slice, others: Array, shift: Array) -> tuple[Any, float, Array, Array]:
        """For `disjoint_columns`: the fields of `solvers.models.grouped.GroupMoments`."""
        raise NotImplementedError

    def _columns(self, chosen: Array) -> Any:
        return self.X.T[chosen].T if self.X.strides[0] < self.X.strides[1] else self.X.take(chosen, axis=1)

    def _slice(self, rows: slice) -> Any:
        return self.X[rows]

    def block_sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        many = theta.ndim == 2
        sums = np.zeros(
            (GRADIENT + len(theta) * gradient, theta.shape[1])
            if many
            else GRADIENT + 1 + self.n_features * gradient
        )
        self._add_sums(theta, shift, loss, sums)
        return sums

    def with_targets(self, **fields: Array) -> Self:
        return self.changed(targets=self.targets._replace(**fields))

    def viewed(self, view: View) -> "Rows":
        with np.errstate(all="ignore"):
            return view(self)

    def block_summary(self, max_narrow: int) -> Summary:
        wide = self.n_features > min(max_narrow, self.max_narrow)
        with np.errstate(all="ignore"):
            # A row of the data makes an origin about which a constant column is exactly zero.
            summary = self._summary(self._row(int(self.weights.argmax()) if len(self.weights) else 0), wide)
            if not np.isfinite(summary.scatter.sum()):
                self.refuse_nonfinite()
            elif summary.weight and (summary.mean_remainder**2 > 100 * summary.variance).any():
                summary = self._summary(summary.mean, wide)  # that row was an outlier
        if (summary.rounding > FLOAT64_ROUNDING).any():
            summary = replace(summary, rounding=self.own_rounding(summary.low, summary.high))
        return (
            replace(summary, n_counted=int(np.count_nonzero(self.weights))) if len(self.weights) else summary
        )

    def own_rounding(self, low: Array, high: Array) -> Array:
        """`rounding` for columns with these ranges. Whole numbers that their dtype holds exactly have none.

        Only columns in which it could pass for a real difference are read: large ones, or far from 0.
        """
        rounding = np.full(self.n_features, self.rounding)
        low = low[: self.n_features]
        high = high[: self.n_features]
        size = np.maximum(high, -low)
        exact = (rounding > FLOAT64_ROUNDING) & (size * rounding <= EXACT_UP_TO) & (low == np.rint(low))
        (chosen,) = np.nonzero(exact & (high == np.rint(high)) & ((size > 255) | (size > 16 * (high - low))))
        if len(chosen):
            rounding[chosen[self.columns(chosen)._whole_numbers()]] = FLOAT64_ROUNDING
        return rounding

    def _whole_numbers(self) -> Array:
        """Which columns have only those."""
        return (np.rint(self.X) == self.X).all(axis=0)

    def refuse_nonfinite(self) -> None:
        if found := self._first_nonfinite():
            row, label, value = found
            raise nonfinite_error(label, self.first_row + row, value)
        check_finite("y", self.y, self.first_row)
        check_finite("offset", self.targets.offset, self.first_row)

    @abstractmethod
    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None: ...

    @abstractmethod
    def _times(self, factors: Array) -> Any:
        """A copy of X, with each row times its factor."""

    @abstractmethod
    def _row(self, i: int) -> Array:
        """Row i of [X, y], in float64."""

    @abstractmethod
    def _summary(self, origin: Array, wide: bool) -> Summary: ...

    @abstractmethod
    def _first_nonfinite(self) -> tuple[int, str, float] | None:
        """Its row, the label of its column, and its value."""

    @abstractmethod
    def largest_row(self, shift: Array, inverse_variance: Array, x0: float) -> float:
        """The largest weighted squared norm of a row, as an epoch would scale it."""

    @abstractmethod
    def epoch(self, order: Array, work: Array, loss: Loss, step: Step, rule: Optimizer | None) -> float:
        """Updates `work`, the model on X − shift (see `kernels.workspace`). Returns the losses' sum."""

    @abstractmethod
    def checksum(self) -> int:
        """Of the bits of the rows, whatever their order."""


def bit_sum(*arrays: Array) -> int:
    return sum(int(a.view(f"u{a.itemsize}").sum(dtype=np.uint64)) for a in arrays)
