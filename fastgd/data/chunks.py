"""Rows that are read afresh, a chunk at a time, for every pass."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..kernels.tasks import MIN_TASK_ROWS
from .rows import BlockSource, Rows
from .source import Source, T


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Says where in the data an error arose."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}: {error}") from None


class ChunkSource(BlockSource):
    n_features = 0  # until the first chunk has been read

    def __init__(self, read: Callable[[], Iterable[Any]], load: Callable[[Any, Source], Rows | None]) -> None:
        """`load` checks a chunk, and matches it to the source's columns. It gives None for no rows."""
        self._read, self._load = read, load
        self._first_pass: tuple[int, int] | None = None

    def _numbered(self) -> Iterator[tuple[str, Rows]]:
        n_rows = checksum = 0
        for number, chunk in enumerate(self._read()):
            with naming(place := f"chunk {number}"):
                if (rows := self._load(chunk, self)) is None:
                    continue
                if self.n_features not in (0, rows.n_features):
                    raise ValueError(
                        f"X has {rows.n_features} columns, but earlier chunks had {self.n_features}"
                    )
            self.n_features, self.names = rows.n_features, self.names or rows.names
            self.target_names = self.target_names or rows.target_names
            self.categories = self.categories or rows.categories
            self.has_offset |= rows.has_offset
            n_rows, checksum = n_rows + rows.n_rows, (checksum + rows.checksum()) % 2**64
            yield place, rows
        if self._first_pass not in (None, (n_rows, checksum)):
            assert self._first_pass is not None
            change = "other values" if n_rows == self._first_pass[0] else f"{n_rows} rows"
            raise ValueError(
                f"read() gave {self._first_pass[0]} rows on its first pass and {change} on a later one. "
                "It must return a fresh iterable over the same rows each time, not a generator that has "
                "been spent"
            )
        if not n_rows:
            raise ValueError(
                "read() gave no rows with a weight above 0; it must return a fresh iterable of chunks"
            )
        self._first_pass = n_rows, checksum

    def chunks(self) -> Iterator[Rows]:
        return (rows for _, rows in self._numbered())

    def reduce(
        self,
        function: Callable[[Rows], T],
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        def results() -> Iterator[T]:
            for place, rows in self._numbered():
                with naming(place):
                    result = rows.reduce(function, merge, max(min_rows, 8 * min(rows.n_features, 1024)))
                yield result

        return functools.reduce(merge, results())
