"""What a solver may ask of the data.

Every pass is a function of a block of `Rows`, plus a merge. A `Source` only says how to map and
merge, in a fixed order.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ..kernels.sums import GRADIENT
from ..losses import LEAST_SQUARES, Loss, curvature
from .summary import Array, Summary
from .threads import map_reduce, rows_per_task

T = TypeVar("T")
Names = tuple[Any, ...] | None
NO_WEIGHTS = np.empty(0)
MIN_TASK_ROWS = 192


class Stepping(NamedTuple):
    """How an epoch updates: see `kernels.sgd`. The arrays are padded."""

    loss: Loss
    lr: float
    batch_size: int
    keep: Array
    rate: Array | None = None
    shift: Array | None = None


class Source(ABC):
    X: Any
    n_features: int
    names: Names = None
    in_memory = False  # whether one more pass is cheap
    exact_moments = True  # whether columns are centred before they are squared
    max_narrow = 4096  # with more features, no n × n matrix is formed

    @abstractmethod
    def reduce(
        self,
        function: "Callable[[Rows], T]",
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        """Applies `function` to blocks that cover the rows, and merges the results in order."""

    @abstractmethod
    def chunks(self) -> "Iterator[Rows]":
        """The pieces that an epoch shuffles within. TypeError if the source cannot run one."""

    def check_finite(self) -> None:
        self.reduce(lambda rows: rows.refuse_nonfinite(), lambda *_: None)

    def total(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        return self.reduce(lambda rows: rows.sums(theta, shift, loss, gradient))

    def summarise(self, max_narrow: int, view: "Callable[[Rows], Rows]" = lambda rows: rows) -> Summary:
        # A block's n × n result must cost little beside its rows.
        min_rows = max(MIN_TASK_ROWS, 8 * self.n_features * (self.n_features <= max_narrow))
        with np.errstate(all="ignore"):
            return self.reduce(lambda rows: view(rows).summary(max_narrow), min_rows=min_rows)


class Rows(Source):
    """Rows at hand, with targets and weights (empty for all ones). As a source, it uses threads."""

    in_memory = True
    first_row = 0  # of a block, within the rows it was cut from

    def __init__(self, X: Any, y: Array, weights: Array, names: Names = None) -> None:
        self.X, self.y, self.weights, self.names = X, y, weights, names
        self.n_rows, self.n_features = X.shape

    @property
    def work(self) -> int:
        """How many numbers a pass reads."""
        return self.n_rows * (self.n_features + 1)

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

    def chunks(self) -> "Iterator[Rows]":
        return iter([self])

    def changed(self, **fields: Any) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__ | fields
        return copy

    def block(self, start: int, size: int) -> Self:
        rows = slice(start, min(start + size, self.n_rows))
        return self.changed(
            X=self._slice(rows),
            y=self.y[rows],
            weights=self.weights[rows],
            n_rows=rows.stop - start,
            first_row=self.first_row + start,
        )

    def _slice(self, rows: slice) -> Any:
        return self.X[rows]

    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        """Σw, Σw·loss and the gradient's sums, for h = theta[0] + (X − shift) @ coef."""
        sums = np.zeros(GRADIENT + 1 + self.n_features * gradient)
        self._add_sums(theta, shift, loss, sums)
        return sums

    def precise_sums(self, theta: Array, shift: Array) -> Array:
        """`sums` for least squares, `doubled`, as precisely as these rows allow. `theta` is for the raw X."""
        centred = np.append(theta[0] + shift[: self.n_features] @ theta[1:], theta[1:])
        return doubled(self.sums(centred, shift, LEAST_SQUARES)[:, None])

    def predictions(self, theta: Array, shift: Array | None) -> Array:
        h = np.empty(self.n_rows)
        self.predict_into(theta, shift, h)
        return h

    def without_targets(self) -> Self:
        return self.changed(y=np.zeros(self.n_rows))

    def weighted(self, values: Array) -> Array:
        return values * self.weights if len(self.weights) else values

    def curved(self, theta: Array, shift: Array, loss: Loss, damping: float) -> Self:
        """These rows, weighted so that their moments are the Hessian at `theta`."""
        return self.changed(
            weights=self.weighted(curvature(loss, self.predictions(theta, shift), self.y, damping))
        )

    def summary(self, max_narrow: int) -> Summary:
        wide = self.n_features > min(max_narrow, self.max_narrow)
        with np.errstate(all="ignore"):
            # A row of the data makes an origin about which a constant column is exactly zero.
            summary = self._summary(self._row(int(self.weights.argmax()) if len(self.weights) else 0), wide)
            if not np.isfinite(summary.scatter.sum()):
                self.refuse_nonfinite()
            elif summary.weight and (summary.offset**2 > 100 * summary.variance).any():
                summary = self._summary(summary.mean, wide)  # that row was an outlier
        return summary

    def refuse_nonfinite(self) -> None:
        if found := self._first_nonfinite():
            row, column, value = found
            raise nonfinite_error(column_label(self.names, column), self.first_row + row, value)
        check_finite("y", self.y, self.first_row)

    @abstractmethod
    def _add_sums(self, theta: Array, shift: Array | None, loss: Loss, sums: Array) -> None: ...

    @abstractmethod
    def _row(self, i: int) -> Array:
        """Row i of [X, y], in float64."""

    @abstractmethod
    def _summary(self, origin: Array, wide: bool) -> Summary: ...

    @abstractmethod
    def _first_nonfinite(self) -> tuple[int, int, float] | None: ...

    @abstractmethod
    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None: ...

    @abstractmethod
    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        """With Z = X − origin − offset and P = Z @ directions: ZᵀWP, stacked on PᵀWP."""

    @abstractmethod
    def largest_row(self, shift: Array, rate: Array, x0: float) -> float:
        """The largest weighted squared norm of a row, as an epoch would scale it."""

    @abstractmethod
    def epoch(self, theta: Array, order: Array, stepping: Stepping) -> float:
        """Updates `theta`, the model on X − shift, and returns the sum of the losses."""

    @abstractmethod
    def checksum(self) -> int:
        """Of the bits of the rows, whatever their order."""


def column_label(names: Names, column: int) -> str:
    return f"X column {names[column]!r}" if names else f"X column {column}"


def nonfinite_error(what: str, row: int, value: float, place: str = "row") -> ValueError:
    kind = "NaN" if np.isnan(value) else value
    return ValueError(f"{what} has {kind} in {place} {row}; every value must be finite")


def check_finite(name: str, values: Array, first: int = 0, place: str = "row") -> None:
    finite = np.isfinite(values)
    if not finite.all():
        at = int(finite.argmin())
        raise nonfinite_error(name, first + at, values[at], place)


def doubled(*parts: Array) -> Array:
    """The sum of each row of the parts, as two columns: its float, and what that leaves out."""
    rows = np.hstack(parts).tolist()
    return np.array([(high := math.fsum(row), math.fsum([*row, -high])) for row in rows])


def bit_sum(*arrays: Array) -> int:
    return sum(int(a.view(f"u{a.itemsize}").sum(dtype=np.uint64)) for a in arrays)
