"""What any solver may ask of the data: the passes of a first-order method."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeVar

import numpy as np

from ..compiler import Array
from ..losses import Loss
from .categories import Categories
from .summary import Summary

T = TypeVar("T")
Names = tuple[Any, ...] | None
NO_WEIGHTS = np.empty(0)


class Source(ABC):
    X: Any
    n_features: int
    names: Names = None
    categories: Categories | None = None  # of the table that it was read from, if that has any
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
