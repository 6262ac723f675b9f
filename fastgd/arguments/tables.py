"""Dataframes and series of any library that narwhals knows. It is imported only once one is met."""

import collections
import contextlib
import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from ..compiler import Array
from ..data.dense import gather_rows
from ..data.source import Names
from ..data.summary import rounding_of
from .frames import Features
from .numbers import is_real

UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
CATEGORIES = (
    "so encode it or leave it out. A category needs no encoding in fit, fit_path or an estimator's fit: list "
    "it in categorical=, unless its dtype says so. Moments, fit_many, fit_rolling, partial_fit and the "
    "kernels take no categories"
)
PANEL, RUN = 16, 4096  # the columns and rows that are transposed at once


def _check_unique(name: str, columns: Any) -> None:
    if repeated := [column for column, count in collections.Counter(columns).items() if count > 1]:
        raise ValueError(
            f"{name} needs unique column names, but repeats {repeated[:10]}; rename or drop those"
        )


def wrapped(name: str, values: Any) -> Any:
    """A narwhals frame or series. Anything else comes back as it is."""
    if type(values).__module__.startswith("narwhals"):
        values = values.to_native()
    if arrow := dependencies.get_pyarrow():
        if isinstance(values, arrow.RecordBatch):
            values = arrow.Table.from_batches([values])
        elif isinstance(values, arrow.Array):
            values = arrow.chunked_array([values])
        if isinstance(values, arrow.Table):
            _check_unique(name, values.column_names)
    if dependencies.is_pandas_dataframe(values):
        _check_unique(name, values.columns)
    frame = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame; collect it, or pass Chunks. fit takes a Dask dataframe that holds its "
            'own target, as in fit(frame, "y")'
        )
    return frame


def frame_or_none(values: Any) -> Any:
    """For the estimators, which leave all else, and all errors, to scikit-learn."""
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(values, np.ndarray) and isinstance(frame := wrapped("X", values), nw.DataFrame):
            return frame
    return None


def take_columns(table: Any, roles: dict[str, Any]) -> tuple[Features, list[Any]]:
    """The features, and for each role its value, or the column that it names."""
    frame = wrapped("X", table)
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    for role, column in named.items():
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(f"{role} is the name {column!r}, but X is not a table; pass the values of {role}")
        if column not in frame.columns:
            raise ValueError(f"{role} is {column!r}, but X has no such column; it has {frame.columns[:10]}")
    values = [
        frame.get_column(value).to_native() if role in named else value for role, value in roles.items()
    ]
    return Features(frame, frozenset(named.values())), values


def _numbers(what: str, series: Any) -> Array:
    """In the column's own dtype, if NumPy has it. Missing values become NaN."""
    native, dtype = series.to_native(), series.dtype
    arrow_type = getattr(getattr(native, "dtype", None), "pyarrow_dtype", None)
    if series.implementation.is_pyarrow() or arrow_type is not None:
        arrow = dependencies.get_pyarrow()
        kind = native.type if arrow_type is None else arrow_type
        if arrow.types.is_decimal(kind) or arrow.types.is_float16(kind):  # narwhals knows only some of these
            return np.asarray((native if arrow_type is None else arrow.array(native)).cast(arrow.float64()))
    if series.implementation.is_pandas():
        if isinstance(native.dtype, np.dtype) and native.dtype.kind in "biuf":
            return native.to_numpy()
        if getattr(native.dtype, "subtype", np.dtype(object)).kind in "biuf" and hasattr(native, "sparse"):
            return np.asarray(native)
        if native.dtype == object and all(map(is_real, native.dropna())):  # such as decimals
            return native.to_numpy(np.float64, na_value=np.nan)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        cure = CATEGORIES if what.startswith("X") else "so convert it"
        raise TypeError(f"{what} has type {dtype}; it must hold numbers or booleans, {cure}")
    # Arrow will not cast an integer that float64 would round.
    as_it_is = dtype.is_float() or (dtype.is_integer() and not series.implementation.is_polars())
    return np.asarray((series if as_it_is else series.cast(nw.Float64)).to_numpy())


def column_roundings(frame: Any, names: Any) -> Array:
    """`rounding_of` each column's own dtype, which the array that holds them all may not share."""
    if frame.implementation.is_pandas():
        dtypes = frame.to_native().dtypes
        plain = [
            getattr(d, "numpy_dtype", getattr(d, "subtype", d)) for d in map(dict(dtypes.items()).get, names)
        ]
    else:
        schema, short = frame.schema, {"Float32": np.dtype("f4"), "Float16": np.dtype("f2")}
        plain = [short.get(str(schema[name])) for name in names]
    return np.array(
        [rounding_of(dtype if isinstance(dtype, np.dtype) else np.dtype("f8")) for dtype in plain]
    )


def _check_columns(name: str, present: Any, expected: Any, strict: bool) -> None:
    if missing := [column for column in expected if column not in present]:
        raise ValueError(f"{name} lacks the columns {missing[:10]}; it has {list(present)[:10]}")
    if strict and len(present) > len(expected):
        extra = list(set(present).difference(expected))
        raise ValueError(f"{name} has the columns {extra[:10]}, which the first dataframe did not")


def index_columns(frame: Any) -> set[Any]:
    """The columns in which Arrow or Parquet has stored a pandas index. They are no features."""
    stored = frame.to_native().schema.pandas_metadata if frame.implementation.is_pyarrow() else None
    named = [column for column in (stored or {}).get("index_columns", ()) if isinstance(column, str)]
    return {c for c in frame.columns if c in named or (isinstance(c, str) and UNNAMED_INDEX.fullmatch(c))}


def feature_names(name: str, frame: Any, taken: Any, expected: Names, strict: bool) -> tuple[Any, ...]:
    left_out = index_columns(frame).difference(expected or ()).union(taken)
    present = dict.fromkeys(column for column in frame.columns if column not in left_out)
    names = tuple(present) if expected is None else expected
    _check_columns(name, present, names, strict)
    return names


def as_frame(X: Any) -> tuple[Any, frozenset[str], bool]:
    """X as a frame or None, the columns that were taken from it, and whether it names its features."""
    frame, taken, _ = X if isinstance(X, Features) else (wrapped("X", X), frozenset(), False)
    if isinstance(frame, nw.Series):
        return frame.alias("x").to_frame(), taken, False
    return frame if isinstance(frame, nw.DataFrame) else None, taken, True


def category_columns(frame: Any) -> list[Any]:
    """Those whose dtype says so."""
    if frame.implementation.is_pandas():  # narwhals would look into each column of objects
        dtypes = frame.to_native().dtypes.items()
        return [c for c, d in dtypes if d.kind == "O" and d.name.startswith(("category", "dictionary"))]
    return [column for column, dtype in frame.schema.items() if dtype in (nw.Categorical, nw.Enum)]


def dictionary(what: str, series: Any) -> tuple[Any, Array, bool] | None:
    """The levels that a dtype lists, each row's place among them, and whether their order means anything."""
    native = series.to_native()
    if series.dtype not in (nw.Categorical, nw.Enum) or (
        series.implementation.is_polars() and series.dtype != nw.Enum
    ):
        return None
    if series.implementation.is_polars():
        found = native.dtype.categories.to_list(), native.to_physical().to_numpy(), True
    elif hasattr(native, "cat"):
        found = native.array.categories.tolist(), native.array.codes, True
    else:
        arrow = dependencies.get_pyarrow()
        whole = arrow.chunked_array(
            native if series.implementation.is_pyarrow() else native.array.__arrow_array__()
        )
        whole = whole.unify_dictionaries().combine_chunks()
        found = whole.dictionary, whole.indices.to_numpy(zero_copy_only=False), False
    if (row := first_null(native)) is not None:
        raise ValueError(f"{what} has a missing label in row {row}; fill it in or drop the row")
    return found


def sparse_matrix(name: str, frame: Any, names: Any) -> Any:
    """These columns as a CSR matrix, if pandas holds most of their values as implicit zeros. Else None."""
    if not frame.implementation.is_pandas():
        return None
    native, sparse_dtype = frame.to_native(), dependencies.get_pandas().SparseDtype
    dtypes = dict(native.dtypes.items())
    sparse = {c: native[c].array for c in names if isinstance(dtypes[c], sparse_dtype)}
    sparse = {c: a for c, a in sparse.items() if a.sp_values.dtype.kind in "biuf" and a.fill_value in (0,)}
    if 2 * sum(len(a) - a.npoints for a in sparse.values()) <= len(frame) * len(names):
        return None
    import scipy.sparse

    rows, values = [], []
    for column in names:
        if column in sparse:
            rows.append(sparse[column].sp_index.to_int_index().indices)
            values.append(sparse[column].sp_values)
        else:
            rows.append(np.arange(len(frame), dtype=np.int32))
            values.append(_numbers(f"{name} column {column!r}", frame.get_column(column)))
    parts = np.concatenate(values, dtype=np.float64), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return scipy.sparse.csc_array(parts, (len(frame), len(names))).tocsr()


def read(
    name: str, values: Any, expected: Names, strict: bool, keep_sparse: bool = False
) -> tuple[Any, Names, Array | None]:
    """An array, the column names and their roundings. What is no frame or series comes back as it is.

    Columns come in the order of `expected`. With `strict`, there may be no others. With
    `keep_sparse`, a table of mostly sparse columns gives a CSR matrix.
    """
    frame, taken, row_major = values if isinstance(values, Features) else (wrapped(name, values), (), False)
    if isinstance(frame, nw.Series):
        return _numbers(name, frame), None, None
    if not isinstance(frame, nw.DataFrame):
        return values, None, None
    names = feature_names(name, frame, taken, expected, strict)
    roundings, native = column_roundings(frame, names), frame.to_native()
    if keep_sparse and (matrix := sparse_matrix(name, frame, names)) is not None:
        return matrix, names, roundings
    whole = frame.implementation.is_pandas() and names == tuple(frame.columns)
    if whole and set(native.dtypes) in ({np.dtype("f8")}, {np.dtype("f4")}):
        if not row_major:
            return native.to_numpy(), names, roundings  # a view, if pandas holds the columns in one block
        if np.may_share_memory((first := native.iloc[:1]).to_numpy(), first.iloc[:, 0].to_numpy()):
            return _row_major(native.to_numpy()), names, roundings
    single = (roundings == rounding_of(np.dtype("f4"))).all()
    array = np.empty(
        (len(frame), len(names)), np.float32 if single else np.float64, "C" if row_major else "F"
    )
    width, height = (PANEL, RUN) if row_major else (1, max(len(array), 1))
    for j in range(0, len(names), width):
        panel = [
            _numbers(f"{name} column {column!r}", frame.get_column(column)) for column in names[j : j + width]
        ]
        for i in range(0, len(array), height):
            np.stack(
                [numbers[i : i + height] for numbers in panel],
                out=array[i : i + height, j : j + width].T,
                casting="unsafe",
            )
    return array, names, roundings


def _row_major(view: Array) -> Array:
    if view.flags.c_contiguous:
        return view
    gather_rows(view, np.arange(len(view), dtype=np.uint32), copy := np.empty(view.shape, view.dtype))
    return copy


def named_row(name: str, series: Any, expected: tuple[Any, ...]) -> list[Any]:
    """The values of a pandas Series of any dtype, in the order of the `expected` labels."""
    _check_unique(name, series.index)
    values = dict(zip(series.index, series.to_numpy(object, na_value=np.nan), strict=True))
    _check_columns(name, values, expected, strict=False)
    row = [values[column] for column in expected]
    for column, value in zip(expected, row, strict=True):
        if not is_real(value):
            raise TypeError(
                f"{name} has {value!r} for the column {column!r}; it must be a number or a boolean"
            )
    return row


def first_null(values: Any) -> int | None:
    """The row of a series' first missing value."""
    series = wrapped("groups", values)
    return (
        int(series.is_null().to_numpy().argmax())
        if isinstance(series, nw.Series) and series.null_count()
        else None
    )
