"""The data of `fit_many`: a stack of problems, or groups of rows, as views that a kernel can read."""

from typing import Any, NamedTuple, cast

import numpy as np

from ..arguments.arrays import check_shape, floats, named_floats
from ..arguments.groups import sorted_groups
from ..arguments.labels import by_name, check_indexes
from ..arguments.sources import as_rows, is_dask_frame
from ..arguments.sparse import is_sparse
from ..arguments.targets import LARGEST, ROLES, Given, check_y
from ..compiler import Array
from ..compiler.entry import DTYPES
from ..data.chunks import naming
from ..data.rows import Rows
from ..data.source import NO_WEIGHTS, Names
from ..kernels.pointwise import first_outside, first_row_outside
from ..kernels.small.fits import Problems
from ..losses import Loss
from .chunks import Chunks
from .moments import Moments


def refuse_all_but_dense(name: str, X: Any) -> None:
    if is_sparse(X):
        raise TypeError(f"X is sparse, and {name} takes dense data; make it dense, or call fit for each part")
    if is_dask_frame(X) or isinstance(X, Chunks | Moments):
        raise TypeError(
            f"{name} takes rows in memory, and no Dask dataframe, Chunks or Moments; load the rows"
        )


class Stack(NamedTuple):
    problems: Problems
    labels: Array
    names: Names
    rounding: Any
    table: Rows | None  # all the rows, if the problems are groups of them

    def label(self, p: int) -> str:
        return f"problem {p}" if self.table is None else f"group {self.labels[p : p + 1].tolist()[0]!r}"

    def part(self, chosen: slice) -> Problems:
        X, y, weights, offset, rows, starts, stops = self.problems
        return Problems(
            X[chosen], y[chosen], weights[chosen], offset[chosen], rows, starts[chosen], stops[chosen]
        )

    def rows(self, p: int, loss: Loss) -> Rows:
        """One problem's, checked."""
        X, y, weights, offset, rows, starts, stops = self.problems
        chosen = slice(None) if self.table is None else rows[starts[p] : stops[p]]
        given = (
            y[p, chosen],
            *(column[p, chosen] if column.shape[1] else None for column in (weights, offset)),
        )
        return as_rows(X[p, chosen], cast(Given, given), loss).changed(
            rounding=self.rounding, names=self.names
        )


def _is_repeated(values: Any) -> bool:
    """As by `np.broadcast_to`. One problem's values are then converted for all."""
    return type(values) is np.ndarray and values.ndim > 1 and len(values) > 1 and not values.strides[0]


def _column(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """Whole numbers, such as a bootstrap's counts, are converted as they are read."""
    if values is None:
        return np.broadcast_to(NO_WEIGHTS, (shape[0], 0))
    if name == "offset" and np.ndim(values) == 0:
        return np.broadcast_to(floats(name, values), shape)
    if _is_repeated(values):
        array = np.broadcast_to(floats(name, values[0]), values.shape)
    else:
        plain = type(values) is np.ndarray and values.dtype in DTYPES and name == "sample_weight"
        array = values if plain else floats(name, values)
    if array.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"{name} must have shape {shape}, one value for each row of each problem; got {array.shape}"
        )
    return array if array.shape == shape else array[..., 0]


def _stacked(X: Any, given: Given, loss: Loss) -> Stack:
    array, names, rounding = named_floats("X", X[:1] if _is_repeated(X) else X)
    array = np.broadcast_to(array, X.shape) if _is_repeated(X) else array
    if array.ndim != 3 or not len(array):
        raise ValueError(
            f"X must have shape (k, m, n) with k at least 1, or come with groups=; got {array.shape}"
        )
    k, m, n = array.shape
    check_shape(m, n)
    if m != n and np.shape(given[0]) == (k, n):
        raise ValueError(
            f"X has shape {array.shape}, with the features before the rows as sliding_window_view gives "
            "them, but must be (k, m, n); pass X.transpose(0, 2, 1)"
        )
    y, weights, offset = map(_column, ROLES, given, [(k, m)] * 3)
    problems = Problems(array, y, weights, offset, np.arange(m), np.zeros(k, np.int64), np.full(k, m))
    stack, p = Stack(problems, np.arange(k), names, rounding, None), -1
    if weights.size and not 0 <= weights.min() <= weights.max() <= LARGEST:
        p = int(((weights >= 0) & (weights <= LARGEST)).all(axis=1).argmin())
    elif loss.y_rule:
        p = first_row_outside(loss, y)
    if p >= 0:
        with naming(stack.label(p)):
            stack.rows(p, loss)
    return stack


def as_stack(X: Any, given: Given, groups: Any, loss: Loss) -> Stack:
    refuse_all_but_dense("fit_many", X)
    if given[0] is None:
        raise TypeError("y is missing; it must have one value for each row of X")
    X, y, weights, offset, groups = by_name(X, **dict(zip(ROLES, given, strict=True)), groups=groups)
    check_indexes(X=X, y=y, sample_weight=weights, offset=offset, groups=groups)
    if groups is None:
        return _stacked(X, (y, weights, offset), loss)
    table = as_rows(X, (y, weights, offset), outputs=None, dense=True)
    check_shape(table.n_rows, table.n_features)
    labels, order, edges = sorted_groups("groups", groups, table.n_rows)
    views = (np.broadcast_to(a, (len(labels), *a.shape)) for a in (table.X, *table.targets))
    stack = Stack(
        Problems._make([*views, order, edges[:-1], edges[1:]]), labels, table.names, table.rounding, table
    )
    if loss.y_rule and (row := first_outside(loss, table.y)) >= 0:
        with naming(stack.label(int(edges.searchsorted((order == row).argmax(), "right")) - 1)):
            check_y(loss, table.y, False)
    return stack
