"""`Moments`: the summary of data that does not fit in memory."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from ..arguments.arrays import on_device
from ..arguments.labels import by_name
from ..arguments.sources import as_source, checked_chunk
from ..data.source import Names
from ..data.summary import Summary
from ..losses import LEAST_SQUARES
from .scaler import check_range
from .stored import State, Stored, migrated_summary, restored_summary, stored_summary

MAX_FEATURES = 16_384  # 2 GB of moments


def check_moments_width(n: int) -> None:
    if n > MAX_FEATURES:
        raise ValueError(f"Moments takes at most {MAX_FEATURES:,} features; got {n:,}. Use fit with Chunks")


def _order(what: str, wanted: Names, names: Names, count: int) -> list[int]:
    """Where each of the `wanted` names is in `names`. Columns without names go by position."""
    if not (wanted and names):
        return list(range(count))
    if set(wanted) != set(names):
        raise ValueError(f"the moments have different {what}: {wanted[:10]} and {names[:10]}")
    place = {name: j for j, name in enumerate(names)}
    return [place[name] for name in wanted]


class Moments(Stored):
    """All that least squares needs of the rows seen so far, in O(n²) memory.

    Pass it to `fit` in place of X and y. `+` merges two, and it can be pickled.

    Attributes
    ----------
    n_rows, n_features : int

    Examples
    --------
    >>> monday, tuesday = fastgd.Moments().update([1, 2], [3, 5]), fastgd.Moments().update([3], [7])
    >>> fastgd.fit(monday + tuesday).theta.round(9)
    array([1., 2.])
    """

    __module__ = "fastgd"
    _STORED: ClassVar = {name: name for name in ("_fields", "_names", "_target_names")}

    def __init__(self) -> None:
        self._fields: dict[str, Any] | None = None  # a Summary's, as plain values
        self._names: Names = None
        self._target_names: Names = None

    @property
    def n_rows(self) -> int:
        return self._fields["n_rows"] if self._fields else 0

    @property
    def n_features(self) -> int:
        return len(self._fields["rounding"]) if self._fields else 0

    @property
    def _summary(self) -> Summary | None:
        return restored_summary(self._fields) if self._fields else None

    def __repr__(self) -> str:
        return f"Moments({self.n_rows} rows, {self.n_features} features)"

    def _migrated(self, state: State, version: int) -> State:
        fields = state["_fields"] and migrated_summary(state["_fields"], version)
        return {"_target_names": None} | state | {"_fields": fields}

    def _check_width(self, n: int) -> None:
        check_moments_width(n)
        if self.n_features not in (0, n):
            raise ValueError(f"X has {n} columns, but these moments have {self.n_features}")

    def _add(self, summary: Summary, names: Names, target_names: Names) -> Self:
        with np.errstate(all="ignore"):
            total = summary if self._summary is None else self._summary + summary
        check_range(total, self._names or names)
        self._fields, self._names = stored_summary(total), self._names or names
        self._target_names = self._target_names or target_names
        return self

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows, as `fit` takes them: all of them, or on an error none. Returns the moments."""
        if on_device(X):
            source = as_source(X, (y, sample_weight, None), LEAST_SQUARES, False).for_fitting(LEAST_SQUARES)
            self._check_width(source.n_features)
            summary = source.summarise(MAX_FEATURES)
            return self._add(summary, None, None) if summary.weight else self
        X, y, sample_weight = by_name(X, y=y, sample_weight=sample_weight)
        rows = checked_chunk(X, (y, sample_weight, None), LEAST_SQUARES, self._names, self._target_names)
        if rows is None:
            return self
        self._check_width(rows.n_features)
        summary = rows.changed(max_narrow=MAX_FEATURES).summarise(MAX_FEATURES)
        return self._add(summary, rows.names, rows.target_names)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        total = copy.copy(self)
        if (summary := other._summary) is None:
            return total
        self._check_width(summary.n_features)
        features = _order("columns", self._names, other._names, summary.n_features)
        targets = _order("targets", self._target_names, other._target_names, summary.n_targets)
        return total._add(summary.only(features, targets), other._names, other._target_names)
