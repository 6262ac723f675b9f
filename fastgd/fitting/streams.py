"""Data that does not fit in memory: `Moments` keeps its summary, and `Chunks` reads it again."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ..arguments.arrays import describe
from ..arguments.checks import check_shape
from ..arguments.sources import as_rows, for_fitting
from ..data.chunks import ChunkSource
from ..data.source import Names, Rows
from ..data.summary import Summary
from ..losses import LEAST_SQUARES, Loss
from .scaler import check_range
from .stored import Stored

MAX_FEATURES = 16_384  # 2 GB of moments


def check_moments_width(n: int) -> None:
    if n > MAX_FEATURES:
        raise ValueError(f"Moments takes at most {MAX_FEATURES:,} features; got {n:,}. Use fit with Chunks")


def checked_chunk(X: Any, y: Any, weights: Any, loss: Loss, names: Names) -> Rows | None:
    """Checked rows, or None if they would add nothing."""
    rows = as_rows(X, y, weights, loss, names=names, strict=True)
    if not rows.n_rows:
        return None
    check_shape(rows.n_rows, rows.n_features)
    if weights is not None and not rows.weights.any():
        rows.check_finite()
        return None
    return for_fitting(rows)


class Moments(Stored):
    """All that least squares needs of the rows seen so far, in O(n²) memory."""

    __module__ = "fastgd"

    def __init__(self) -> None:
        self._fields: dict[str, Any] | None = None  # a Summary's, as plain values
        self._names: Names = None

    @property
    def n_rows(self) -> int:
        return self._fields["n_rows"] if self._fields else 0

    @property
    def n_features(self) -> int:
        return len(self._fields["origin"]) - 1 if self._fields else 0

    @property
    def _summary(self) -> Summary | None:
        return Summary(**self._fields) if self._fields else None

    def __repr__(self) -> str:
        return f"Moments({self.n_rows} rows, {self.n_features} features)"

    def _check_width(self, n: int) -> None:
        check_moments_width(n)
        if self.n_features not in (0, n):
            raise ValueError(f"X has {n} columns, but these moments have {self.n_features}")

    def _add(self, summary: Summary, names: Names) -> Self:
        with np.errstate(all="ignore"):
            total = summary if self._summary is None else self._summary + summary
        check_range(total, self._names or names)
        self._fields, self._names = vars(total), self._names or names
        return self

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows: all of them, or on an error none."""
        rows = checked_chunk(X, y, sample_weight, LEAST_SQUARES, self._names)
        if rows is None:
            return self
        self._check_width(rows.n_features)
        return self._add(rows.changed(max_narrow=MAX_FEATURES).summarise(MAX_FEATURES), rows.names)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        total = Moments()
        total._fields, total._names = self._fields, self._names
        if (summary := other._summary) is None:
            return total
        self._check_width(summary.n_features)
        if self._names and other._names:
            if set(self._names) != set(other._names):
                raise ValueError(
                    f"the moments have different columns: {self._names[:10]} and {other._names[:10]}"
                )
            place = {name: j for j, name in enumerate(other._names)}
            summary = summary.reordered([place[name] for name in self._names])
        return total._add(summary, other._names)


class Chunks:
    """Data that `read()` gives afresh for each pass, as an iterable of (X, y) or (X, y, w)."""

    __module__ = "fastgd"

    def __init__(self, read: Callable[[], Iterable[tuple[Any, ...]]]) -> None:
        if not callable(read):
            raise TypeError(
                f"read must be a function that returns a fresh iterable of chunks; got {describe(read)}"
            )
        self._read = read

    def _source(self, loss: Loss) -> ChunkSource:
        def load(chunk: Any, names: Names) -> Rows | None:
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
                raise TypeError(f"a chunk must be a tuple (X, y) or (X, y, w); got {describe(chunk)}")
            return checked_chunk(chunk[0], chunk[1], chunk[2] if len(chunk) == 3 else None, loss, names)

        return ChunkSource(self._read, load)
