"""Which columns of a table are categories, and which coefficient each of their levels has."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..compiler import Array

Levels = dict[Any, tuple[Any, ...]]  # for each category, by its name or else its position


@dataclass(frozen=True, eq=False)
class Categories:
    columns: tuple[Any, ...]  # the table's names, or else its positions
    levels: Levels
    named: bool

    @classmethod
    def of_model(cls, names: tuple[Any, ...] | None, levels: Levels, n: int) -> "Categories":
        """For n coefficients."""
        width = n - sum(len(values) - 1 for values in levels.values())
        return cls(names or tuple(range(width)), levels, bool(names))

    @property
    def names(self) -> tuple[Any, ...] | None:
        return self.columns if self.named else None

    @cached_property
    def _widths(self) -> list[int]:
        return [len(self.levels[column]) if column in self.levels else 1 for column in self.columns]

    @cached_property
    def spans(self) -> dict[Any, slice]:
        """The coefficients of each column."""
        edges = itertools.pairwise(itertools.accumulate(self._widths, initial=0))
        return dict(zip(self.columns, itertools.starmap(slice, edges), strict=True))

    @cached_property
    def owners(self) -> Array:
        """For each coefficient, the position of its column."""
        return np.repeat(np.arange(len(self.columns)), self._widths)

    @property
    def is_level(self) -> Array:
        return np.array([column in self.levels for column in self.columns])[self.owners]

    def coef_names(self) -> Any:
        """An iterator, as there may be millions."""
        for column in self.columns:
            name = column if self.named else f"x[{column}]"
            yield from (
                (f"{name}={level}" for level in self.levels[column]) if column in self.levels else [name]
            )

    def only(self, kept: Array) -> "Categories":
        """Without the levels whose coefficients are not `kept`."""
        levels = {
            column: values
            if (mask := kept[self.spans[column]]).all()
            else tuple(itertools.compress(values, mask))
            for column, values in self.levels.items()
        }
        return replace(self, levels=levels)

    def where(self, flags: Any) -> list[Any]:
        """The categories whose flag is set, of one flag for each column or one for all."""
        chosen = itertools.compress(self.columns, np.broadcast_to(flags, len(self.columns)))
        return [column for column in chosen if column in self.levels]

    def references(self, free: list[Any], intercept: bool) -> list[int]:
        """The coefficients that are held at 0, given the categories with no penalty and no bound."""
        return [self.spans[column].start for column in free[not intercept :]]

    def hold_references(self, theta: Array, free: list[Any], intercept: bool) -> None:
        """Moves the references of `theta`, which has an intercept, to 0 with no change to a prediction."""
        coef = theta[1:]
        for column in free[not intercept :]:
            level = coef[self.spans[column].start].copy()
            coef[self.spans[column]] -= level
            (theta[:1] if intercept else coef[self.spans[free[0]]])[...] += level
