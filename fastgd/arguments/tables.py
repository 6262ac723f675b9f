"""Dataframes and series of any library that narwhals knows, as float arrays."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..compiler import Array
from ..data.source import Names


def _check_numeric(what: str, dtype: Any) -> None:
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        raise TypeError(
            f"{what} has type {dtype}; it must hold numbers or booleans, so encode it or leave it out"
        )


def _floats(series: Any) -> Array:
    """Missing values become NaN."""
    return (series if series.dtype == nw.Float32 else series.cast(nw.Float64)).to_numpy()


def read(name: str, values: Any, expected: Names = None, strict: bool = False) -> tuple[Any, Names]:
    """An array and the column names. Anything that is not a frame or a series comes back as it is.

    Columns come in the order of `expected`. With `strict`, there may be no others.
    """
    frame = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it, or pass Chunks or Dask arrays")
    if isinstance(frame, nw.Series):
        _check_numeric(name, frame.dtype)
        return _floats(frame), None
    if not isinstance(frame, nw.DataFrame):
        return values, None

    schema = frame.schema
    names = tuple(schema) if expected is None else expected
    if missing := [column for column in names if column not in schema]:
        raise ValueError(f"{name} lacks the columns {missing[:10]}; it has {list(schema)[:10]}")
    if strict and len(schema) > len(names):
        extra = [column for column in schema if column not in set(names)]
        raise ValueError(f"{name} has the columns {extra[:10]}, which the first dataframe did not")
    for column in names:
        _check_numeric(f"{name} column {column!r}", schema[column])

    single = all(schema[column] == nw.Float32 for column in names)
    if (
        frame.implementation.is_pandas()
        and names == tuple(schema)
        and set(values.dtypes) <= {np.dtype("f8"), np.dtype("f4")}
    ):
        return values.to_numpy(), names  # a view, if pandas holds the columns in one block
    array = np.empty((len(frame), len(names)), np.float32 if single else np.float64, order="F")
    for j, column in enumerate(names):
        array[:, j] = _floats(frame.get_column(column))
    return array, names
