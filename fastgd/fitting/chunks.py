"""Data that does not fit in memory, and is read again for each pass."""

from collections.abc import Callable, Iterable
from typing import Any

from ..arguments.categories import Listed, coded_part
from ..arguments.numbers import describe
from ..arguments.sources import as_chunk, checked_chunk, with_given
from ..data.chunks import ChunkSource
from ..data.rows import Rows
from ..data.source import Source
from ..losses import Loss


class Chunks:
    """Data for `fit` that is read afresh for each pass, with at most two chunks held at once.

    Parameters
    ----------
    read : callable
        Returns a fresh iterable of `(X, y)`, `(X, y, w)` or `(X, y, w, offset)`, with the same rows
        each time. `w` may be None.

    Examples
    --------
    >>> chunks = fastgd.Chunks(lambda: [([1, 2], [3, 5]), ([3, 4], [7, 9])])
    >>> fastgd.fit(chunks).theta.round(9)
    array([1., 2.])
    """

    __module__ = "fastgd"

    def __init__(self, read: Callable[[], Iterable[tuple[Any, ...]]]) -> None:
        if not callable(read):
            raise TypeError(
                f"read must be a function that returns a fresh iterable of chunks; got {describe(read)}"
            )
        self._read = read

    def _source(self, loss: Loss, listed: Listed) -> ChunkSource:
        def load(chunk: Any, source: Source) -> Rows | None:
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3, 4):
                raise TypeError(
                    f"a chunk must be a tuple (X, y), (X, y, w) or (X, y, w, offset); got {describe(chunk)}"
                )
            X, y, weights, offset = [*chunk, None, None][:4]
            given, plain = (y, weights, offset), source.n_features and not source.categories
            if not plain and (rows := coded_part(X, listed, source.categories)):
                return as_chunk(with_given(rows, X, given, loss, target_names=source.target_names), loss)
            return checked_chunk(X, given, loss, source.names, source.target_names)

        return ChunkSource(self._read, load)
