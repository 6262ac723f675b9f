"""Rows in Dask arrays or a dataframe. Each block is worked on where it lies, and only results travel."""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..kernels.tasks import MIN_TASK_ROWS
from .chunks import naming
from .rows import BlockSource, Rows
from .source import T

FAN_IN = 8
# Tasks of Dask's dataframe shuffles: on disk, by tasks, and between workers. Its array shuffles have others.
FRAME_SHUFFLE = re.compile(r"shuffle-partition|(disk|task|simple)shuffle|(shuffle|hash-join)-transfer")
Load = Callable[..., Rows | None]


def _whole_rows(X: Any) -> Any:
    """X as blocks of whole rows."""
    if X.ndim not in (1, 2) or np.isnan(X.shape[1:]).any() or 0 in X.shape[1:]:
        raise ValueError(f"X must be 2-D, with a known number of columns above 0; got shape {X.shape}")
    return X[:, None] if X.ndim == 1 else X.rechunk({1: -1})


def _frame_shuffles(array: Any) -> set[str]:
    """The names of the dataframe shuffles in an array's graph."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in array.__dask_graph__()}
    return set(filter(FRAME_SHUFFLE.search, names))


def aligned(name: str, values: Any, X: Any) -> Any:
    """`values` cut into the blocks of X."""
    values = da.asarray(values)
    if (own := _frame_shuffles(values)) and own - (others := _frame_shuffles(X)) and others - own:
        raise ValueError(
            f"X and {name} each come from a dataframe shuffle of their own (a sort, a merge or set_index), "
            "so Dask may put their rows in different orders. Pass the dataframe itself, as in "
            'fit(frame, "y"), or persist it first'
        )
    if values.ndim not in (1, 2) or (name != "y" and values.shape[1:] not in ((), (1,))):
        raise ValueError(f"{name} must have shape (m,) or (m, 1); got {values.shape}")
    values = values.rechunk({1: -1}) if values.ndim == 2 else values
    if np.isnan(X.shape[0]) or np.isnan(values.shape[0]):
        if values.numblocks[0] != X.numblocks[0]:
            raise ValueError(
                f"{name} has {values.numblocks[0]} blocks and X has {X.numblocks[0]}, of unknown sizes; "
                'for columns of one dataframe, pass the dataframe itself, as in fit(frame, "y")'
            )
        return values
    if len(values) != len(X):
        raise ValueError(f"{name} must have one value for each of the {len(X)} rows of X; got {len(values)}")
    return values.rechunk({0: X.chunks[0]})


def _apply(task: Callable[[Rows], T], load: Load, number: int, *arrays: Any) -> list[T]:
    with naming(f"block {number}"), np.errstate(all="ignore"):
        rows = load(*arrays)
        return [] if rows is None else [task(rows)]


def _merge(merge: Callable[[T, T], T], *parts: list[T]) -> list[T]:
    results = [result for part in parts for result in part]
    with np.errstate(all="ignore"):
        return [functools.reduce(merge, results)] if results else []


class DaskSource(BlockSource):
    why_no_epochs = 'SGD is sequential, and does not take Dask data; use solver="auto" or "batch", or Chunks'

    def __init__(self, blocks: Callable[[], list[tuple[Any, ...]]], load: Load, n_features: int) -> None:
        """`blocks()` gives each block's delayed parts. `load` checks those, and gives None for no rows."""
        self._blocks, self._load, self.n_features = functools.cache(blocks), load, n_features

    def reduce(
        self,
        function: Callable[[Rows], T],
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        task = operator.methodcaller("reduce", function, merge, min_rows)
        apply = dask.delayed(functools.partial(_apply, task, self._load), pure=False)
        combine = dask.delayed(functools.partial(_merge, merge), pure=False)
        parts = [apply(number, *arrays) for number, arrays in enumerate(self._blocks())]
        while len(parts) > 1:
            parts = [combine(*parts[k : k + FAN_IN]) for k in range(0, len(parts), FAN_IN)]
        for result in parts[0].compute():
            return result
        raise ValueError("X has no rows; it needs at least one")


def array_source(X: Any, columns: dict[str, Any], load: Load) -> DaskSource:
    """`columns` has y, the weights and the offset. Each may be None, or a number."""
    X = _whole_rows(da.asarray(X))
    others = [v if v is None or np.isscalar(v) else aligned(name, v, X) for name, v in columns.items()]

    def blocks() -> list[tuple[Any, ...]]:
        parts = [
            a.to_delayed().ravel() if isinstance(a, da.Array) else [a] * X.numblocks[0] for a in (X, *others)
        ]
        return list(zip(*parts, strict=True))

    source = DaskSource(blocks, load, X.shape[1])
    source.X, source.has_offset = X, columns["offset"] is not None
    return source
