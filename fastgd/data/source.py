"""What a solver may ask of the data.

Any `Source` can make the passes of a first-order method. A `Blocks` source can also apply any
function to its rows on the host, and a `Sequential` one can run an epoch.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from ..compiler import Array
from ..kernels.tasks import MIN_TASK_ROWS, min_task_rows
from ..losses import LEAST_SQUARES, Loss
from .summary import Summary

if TYPE_CHECKING:
    from .rows import Rows

T = TypeVar("T")
Names = tuple[Any, ...] | None
View = Callable[["Rows"], "Rows"]  # the same rows, with other weights or targets
NO_WEIGHTS = np.empty(0)


class Source(ABC):
    X: Any
    n_features: int
    names: Names = None
    target_names: Names = None  # of a table of several targets
    has_offset = False  # whether the caller gave one
    cheap_passes = False  # whether one more is worth the last digits
    on_host = True
    selects_columns = True  # whether its rows offer `columns`
    exact_moments = True  # whether columns are centred before they are squared
    max_narrow = 4096  # with more features, no n × n matrix is formed
    why_no_epochs = ""  # for one that is not `Sequential`

    @property
    def dtype(self) -> Any:
        return self.X.dtype

    @abstractmethod
    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        """Σw, Σw·loss and the gradient's sums, for h = theta[0] + (X − shift) @ coef."""

    @abstractmethod
    def sums_about_zero(self, theta: Array, shift: Array) -> Array:
        """`sums` of least squares for y = 0, which multiply `theta` by the second moments."""

    @abstractmethod
    def summarise(self, max_narrow: int) -> Summary:
        """With all second moments, if there are at most `max_narrow` features."""

    def for_fitting(self, loss: Loss) -> Self:
        """Ready for the many passes of a fit."""
        return self

    @abstractmethod
    def check_finite(self) -> None:
        """Names the first value that is not finite, in a `ValueError`."""


class Blocks(Source):
    """Every pass is a function of a block of `Rows`, plus a merge in a fixed order."""

    @abstractmethod
    def reduce(
        self,
        function: "Callable[[Rows], T]",
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        """Applies `function` to blocks that cover the rows, and merges the results in order."""

    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        return self.reduce(
            lambda rows: rows.block_sums(theta, shift, loss, gradient), min_rows=min_task_rows(theta)
        )

    def sums_about_zero(self, theta: Array, shift: Array) -> Array:
        return self.reduce(
            lambda rows: rows.with_targets(y=np.zeros(rows.n_rows), offset=NO_WEIGHTS).block_sums(
                theta, shift, LEAST_SQUARES
            )
        )

    def summarise(self, max_narrow: int, view: View = lambda rows: rows) -> Summary:
        # A block's n × n result must cost little beside its rows.
        min_rows = max(MIN_TASK_ROWS, 6 * self.n_features * (self.n_features <= max_narrow))
        with np.errstate(all="ignore"):
            return self.reduce(lambda rows: view(rows).block_summary(max_narrow), min_rows=min_rows)

    def check_finite(self) -> None:
        self.reduce(lambda rows: rows.refuse_nonfinite(), lambda *_: None)

    def disjoint_columns(self) -> slice:
        """A long run of columns of which no row has two entries."""
        return slice(0, 0)

    def as_sparse(self) -> Any:
        """All the rows at once as `SparseRows`, or None if that would take much more memory."""
        return None

    def viewed(self, view: View) -> "Blocks":
        """This source, with `view` applied to its rows."""
        return _Viewed(self, view)


class _Viewed(Blocks):
    def __init__(self, source: Blocks, view: View) -> None:
        self._source, self._view = source, view
        self.n_features, self.names = source.n_features, source.names
        self.has_offset, self.on_host, self.selects_columns = (
            source.has_offset,
            source.on_host,
            source.selects_columns,
        )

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


def column_label(names: Names, column: int) -> str:
    return f"X column {names[column]!r}" if names else f"X column {column}"


def nonfinite_error(what: str, row: int, value: float, place: str = "row") -> ValueError:
    kind = "NaN" if np.isnan(value) else value
    return ValueError(f"{what} has {kind} in {place} {row}; every value must be finite")


def check_finite(name: str, values: Array, first: int = 0, place: str = "row") -> None:
    finite = np.isfinite(values)
    if not finite.all():
        at = np.unravel_index(finite.argmin(), finite.shape)
        raise nonfinite_error(
            f"{name} column {at[1]}" if at[1:] else name, first + int(at[0]), values[at], place
        )
