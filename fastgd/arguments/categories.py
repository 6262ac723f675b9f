"""From a table or an array with categories to `CodedRows`."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from ..compiler import Array
from ..data.categories import Categories
from ..data.coded import NONE, CodedMatrix, CodedRows
from ..data.source import NO_WEIGHTS
from ..data.summary import FLOAT64_ROUNDING, rounding_of
from ..kernels.coded import Coded
from ..kernels.sums import Targets
from .arrays import floats, on_device, plain_array
from .frames import Features, is_pandas
from .groups import checked_labels, numbered
from .numbers import describe
from .sparse import is_sparse

Listed = tuple[Any, ...]  # the columns that the caller has called categories
SAME_LEVELS = (
    "each part's dtype must list the same levels. Convert it to one pandas CategoricalDtype or Polars Enum, "
    "or call categorize() on a Dask dataframe"
)


class Column(NamedTuple):
    levels: tuple[Any, ...]  # some of which may not occur
    codes: Array
    declared: bool  # whether its dtype lists the levels


def checked_categorical(given: Any) -> Listed:
    if given is None:
        return ()
    listed = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if all(isinstance(column, Hashable) and not isinstance(column, bool | np.bool_) for column in listed):
        return listed
    raise TypeError(f"categorical must be a list of the names or positions of columns; got {describe(given)}")


def _is_array(X: Any) -> bool:
    return isinstance(X, np.ndarray | list | tuple) and not isinstance(X, Features)


def _sorted_levels(what: str, values: Any) -> tuple[tuple[Any, ...], Array]:
    labels = checked_labels(what, values, len(values))
    if labels.dtype.kind == "f" and (np.abs(labels) < 2**53).all() and (labels == np.rint(labels)).all():
        labels = labels.astype(np.int64)  # an array of numbers holds its codes as floats
    levels, codes = numbered(what, labels)
    if levels.dtype == "datetime64[ns]":  # which `tolist` would turn into integers
        levels = levels.astype("datetime64[us]")
    return tuple(levels.tolist()), codes


def _series_column(what: str, series: Any) -> Column:
    from . import tables

    if (found := tables.dictionary(what, series)) is None:
        return Column(*_sorted_levels(what, series.to_native()), False)
    values, codes, ordered = found
    if ordered:
        return Column(tuple(values), codes, True)
    levels, places = _sorted_levels(what, values)
    return Column(levels, places[codes], True)


def _rows(categories: Categories, numbers: Array, columns: list[Column], rounding: Any) -> CodedRows:
    """`numbers` has the other columns as its rows."""
    is_level, m = categories.is_level, numbers.shape[1]
    codes = np.stack([column.codes for column in columns], dtype=np.uint32, casting="unsafe")
    parts = Coded(numbers, codes, np.cumsum([0, *(len(column.levels) for column in columns)]))
    labels = tuple(column for column in categories.columns if column not in categories.levels)
    matrix = CodedMatrix(parts, labels, np.flatnonzero(~is_level), np.flatnonzero(is_level), len(is_level))
    roundings = np.full(len(is_level), FLOAT64_ROUNDING)
    roundings[matrix.places] = rounding
    targets = Targets(np.broadcast_to(0.0, m), NO_WEIGHTS, NO_WEIGHTS)
    return CodedRows(matrix, targets, categories.names, roundings).changed(categories=categories)


def _from_array(X: Any, listed: Listed, in_parts: bool) -> CodedRows:
    if is_sparse(X) or on_device(X) or hasattr(X, "__dask_graph__"):
        raise TypeError(
            "categorical is for tables and NumPy arrays, and not for sparse matrices, Dask arrays or a GPU; "
            "pass a table, or encode those columns as dummies"
        )
    if in_parts:
        raise ValueError(f"an array's dtype does not list its levels, but {SAME_LEVELS}")
    array = np.array(X, object) if isinstance(X, list | tuple) else plain_array("X", X)
    if array.ndim not in (1, 2):
        raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    positions = tuple(range(array.shape[1]))
    if unknown := [column for column in listed if column not in positions]:
        raise ValueError(
            f"categorical has {unknown[:10]}, but X has no names, and the positions 0 to {len(positions) - 1}"
        )
    found = {
        j: Column(*_sorted_levels(f"X column {j}", array[:, j]), False) for j in positions if j in listed
    }
    others = [j for j in positions if j not in found]
    values = np.empty((len(others), len(array)))
    for row, j in zip(values, others, strict=True):
        row[:] = floats(f"X column {j}", array[:, j])
    categories = Categories(positions, {j: column.levels for j, column in found.items()}, False)
    return _rows(categories, values, list(found.values()), rounding_of(array.dtype))


def coded_rows(
    X: Any, listed: Listed, expected: Categories | None = None, in_parts: bool = False
) -> CodedRows | None:
    """With X's own levels. None if no column is listed, or is a category by its dtype.

    With `expected`, those columns are read, in that order. The dtypes of data `in_parts` must list levels.
    """
    listed = tuple(expected.levels) if expected else listed
    if _is_array(X) or is_sparse(X) or on_device(X) or hasattr(X, "__dask_graph__"):
        return _from_array(X, listed, in_parts) if listed else None
    from . import tables

    frame, taken, named = tables.as_frame(X)
    if frame is None:
        return _from_array(X, listed, in_parts) if listed else None
    chosen = {*listed} if expected else {*listed, *tables.category_columns(frame)} - taken.difference(listed)
    if not chosen:
        return None
    names = tables.feature_names("X", frame, taken, expected.names if expected and named else None, in_parts)
    if expected and not (named and expected.named):  # so they are matched by position
        if len(names) != len(expected.columns):
            raise ValueError(f"X must have shape (m, {len(expected.columns)}); got {len(frame), len(names)}")
        chosen = {name for name, column in zip(names, expected.columns, strict=True) if column in chosen}
    elif unknown := [column for column in listed if column not in names]:
        raise ValueError(
            f"categorical has {unknown[:10]}, but X has no such features; it has {list(names[:10])}"
        )
    found = {c: _series_column(f"X column {c!r}", frame.get_column(c)) for c in names if c in chosen}
    if not found:
        return None
    if in_parts and (loose := [name for name, column in found.items() if not column.declared]):
        raise ValueError(f"X column {loose[0]!r} is a category, so {SAME_LEVELS}")
    others = tuple(name for name in names if name not in found)
    values, _, rounding = tables.read("X", Features(frame, taken), others, False)
    keys = {name: name if named else j for j, name in enumerate(names)}
    categories = Categories(
        tuple(keys.values()), {keys[c]: column.levels for c, column in found.items()}, named
    )
    return _rows(categories, np.ascontiguousarray(values.T, np.float64), list(found.values()), rounding)


def matched(rows: CodedRows, known: Categories, penalised: Iterable[Any] | None) -> CodedRows:
    """The rows with the coefficients of the `known` levels, to which theirs are matched by value.

    A new level gets none, if its category is among the `penalised`. With None, the levels must be the same.
    """
    X, own = rows.X, rows.categories
    assert own is not None
    if len(own.columns) != len(known.columns):
        raise ValueError(f"X must have shape (m, {len(known.columns)}); got {rows.n_rows, len(own.columns)}")
    columns = []
    for (name, levels), given, codes in zip(
        known.levels.items(), own.levels.values(), X.parts.codes, strict=True
    ):
        span = known.spans[name]
        if given == levels:
            columns.append(np.arange(span.start, span.stop))
            continue
        place = dict(zip(levels, range(span.start, span.stop), strict=True))
        columns.append(
            found := np.fromiter((place.get(level, NONE) for level in given), np.int64, len(given))
        )
        if penalised is None and (len(given) != len(levels) or NONE in found):
            raise ValueError(f"X column {name!r} has other levels than before, but {SAME_LEVELS}")
        if (
            penalised is not None
            and name not in penalised
            and len(new := np.flatnonzero(found[codes] == NONE))
        ):
            raise ValueError(
                f"X column {name!r} has the level {given[codes[new[0]]]!r} in row {new[0]}, which the fit "
                "did not see. Drop or rename such rows, or fit with a penalty on that column, which gives "
                "new levels 0"
            )
    matrix = replace(
        X, places=np.flatnonzero(~known.is_level), columns=np.concatenate(columns), n=len(known.owners)
    )
    rounding = np.full(matrix.n, FLOAT64_ROUNDING)
    rounding[matrix.places] = np.asarray(rows.rounding)[X.places]
    return rows.changed(X=matrix, n_features=matrix.n, rounding=rounding, categories=known)


def coded_part(X: Any, listed: Listed, first: Categories | None) -> CodedRows | None:
    """A chunk or a partition, given the categories of the first."""
    rows = coded_rows(X, listed, first, in_parts=True)
    return matched(rows, first, None) if rows and first else rows


def rows_to_predict(X: Any, known: Categories, penalised: Iterable[Any]) -> tuple[CodedRows, bool]:
    """And whether X was one row: 1-D, for a model of several columns."""
    single = False
    if len(known.columns) > 1 and is_pandas(X, "Series"):
        X, single = X.to_frame().T, True
    elif len(known.columns) > 1 and _is_array(X) and np.ndim(X[:1]) == 1:
        X, single = np.array(X, object)[None], True
    if _is_array(X):
        if (shape := np.shape(X[:1])[1:] or (1,)) != (len(known.columns),):
            raise ValueError(f"X must have shape (m, {len(known.columns)}); got {len(X), *shape}")
        rows = _from_array(X, tuple(j for j, c in enumerate(known.columns) if c in known.levels), False)
    else:
        rows = cast(CodedRows, coded_rows(X, (), known))
    return matched(rows, known, penalised), single
