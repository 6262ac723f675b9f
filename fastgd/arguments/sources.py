"""From the data as a caller holds it to a `Source`."""

import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from ..compiler import jitable, twin
from ..data.categories import Categories
from ..data.dense import DenseRows
from ..data.rows import Rows
from ..data.source import NO_WEIGHTS, Names, Source
from ..data.sparse import SparseMatrix, SparseRows
from ..kernels.sparse.rows import CSR
from ..kernels.sums import Targets
from ..losses import LEAST_SQUARES, Loss
from .arrays import check_real_array, check_shape, column, floats, named_floats, on_device
from .categories import SAME_LEVELS, Listed, coded_part
from .labels import by_name, check_indexes
from .numbers import wrong_type
from .outputs import ANY
from .sparse import ALL_ROWS, as_csr, check_entries, is_sparse, is_type_of
from .targets import ROLES, Given, checked_targets


class CompiledRows(NamedTuple):
    """What compiled code has in place of a source."""

    X: Any
    targets: Any
    n_rows: int
    n_features: int
    dtype: Any


def is_dask(X: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def is_dask_frame(X: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(X, sys.modules["dask.dataframe"].DataFrame)


def _refuse_flat(shape: tuple[int, ...]) -> None:
    if len(shape) == 1:
        raise ValueError(
            f"X must be 2-D here; got shape {shape}. For one row use predict_row(x, theta) or "
            "X[None, :]; for one feature, X[:, None]"
        )


def as_rows(
    X: Any,
    given: Given | None = None,
    loss: Loss = LEAST_SQUARES,
    *,
    names: Names = None,
    target_names: Names = None,
    strict: bool = False,
    dense: bool = False,
    flat: bool = True,
    check: bool = True,
    outputs: int | None = ANY,
) -> Rows:
    """Data on the host, which may have no rows. `flat` lets 1-D X be one feature.

    Tables are matched to `names` and `target_names`. With `dense`, their sparse columns are filled in.
    Without `check`, the indices of sparse rows are left to `check_visited`.
    """
    kind: type[Rows]
    matrix: Any
    array, found, rounding = (
        (X, None, None) if is_sparse(X) else named_floats("X", X, names, strict, not dense)
    )
    if not flat:
        _refuse_flat(getattr(array, "shape", ()))
    if is_sparse(array):
        kind, matrix = SparseRows, SparseMatrix(as_csr(array))
        if check:
            check_entries(matrix.csr, ALL_ROWS)
    elif array.ndim in (1, 2):
        kind, matrix = DenseRows, array[:, None] if array.ndim == 1 else array
    else:
        raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {array.shape}")
    rows = kind(
        matrix, Targets(np.broadcast_to(0.0, matrix.shape[0]), NO_WEIGHTS, NO_WEIGHTS), found, rounding
    )
    return rows if given is None else with_given(rows, X, given, loss, outputs, target_names)


def with_given(
    rows: Rows, X: Any, given: Given, loss: Loss, outputs: int | None = ANY, target_names: Names = None
) -> Rows:
    """The rows of X, with the caller's y, weights and offset."""
    if given[0] is None:
        raise TypeError("y is missing; it must have one value for each row of X")
    check_indexes(X=X, **dict(zip(ROLES, given, strict=True)))
    y, rows.target_names = named_targets(given[0], target_names)
    return with_checked_targets(rows, (y, given[1], given[2]), loss, outputs)


def named_targets(y: Any, expected: Names) -> tuple[Any, Names]:
    """y with a table's columns in the order of `expected`, and their names if there are several."""
    if not hasattr(y, "columns"):
        return y, None
    array, names, _ = named_floats("y", y, expected, strict=True)
    return array, names if names and len(names) > 1 else None


def with_checked_targets(rows: Rows, given: Given, loss: Loss, outputs: int | None = ANY) -> Rows:
    targets = checked_targets(rows.dtype, rows.n_rows, given, loss, False, outputs)
    return rows.changed(targets=targets, has_offset=given[2] is not None)


def with_names_taken(X: Any, given: Given) -> tuple[Any, Given]:
    X, y, weights, offset = by_name(X, **dict(zip(ROLES, given, strict=True)))
    return X, (y, weights, offset)


def with_labels_taken(X: Any, given: Given, role: str, labels: Any, listed: Listed) -> tuple[Any, Given, Any]:
    """Also for a label of each row, whose column stays a feature if it is `listed` as a category."""
    roles = dict(zip(ROLES, given, strict=True)) | {role: labels}
    if isinstance(labels, str) and is_dask_frame(X):
        raise TypeError(f"{role} needs rows in memory, and not a Dask dataframe; compute it first")
    stays = isinstance(labels, str) and labels in listed
    if isinstance(labels, str):
        X, *values = by_name(X, **roles)
        X, roles = X._replace(taken=X.taken - {labels}) if stays else X, dict(zip(roles, values, strict=True))
    check_indexes(X=X, **roles)
    y, weights, offset, labels = roles.values()
    return X, (y, weights, offset), labels


def checked_chunk(X: Any, given: Given, loss: Loss, names: Names, target_names: Names) -> Rows | None:
    return as_chunk(as_rows(X, given, loss, names=names, target_names=target_names, strict=True), loss)


def as_chunk(rows: Rows, loss: Loss) -> Rows | None:
    """Rows that are ready for a fit, or None if they would add nothing."""
    if not rows.n_rows:
        return None
    check_shape(rows.n_rows, rows.n_features)
    if not rows.counted.any():
        rows.check_finite()
        return None
    return rows.for_fitting(loss)


def _loaded(X: Any, given: Given | None, loss: Loss, outputs: int | None = ANY) -> Rows | None:
    rows = as_rows(X, given, loss, outputs=outputs)
    return rows.for_fitting(loss) if rows.n_rows else None


def _load_block(loss: Loss, outputs: int | None, X: Any, y: Any, weights: Any, offset: Any) -> Rows | None:
    return _loaded(X, None if y is None else (y, weights, offset), loss, outputs)


def _partition(loss: Loss, given: Given, listed: Listed, first: Categories | None, frame: Any) -> Rows:
    X, given = with_names_taken(frame, given)
    rows = coded_part(X, listed, first)
    return with_given(rows, X, given, loss) if rows else as_rows(X, given, loss)


def _load_partition(loss: Loss, given: Given, first: Categories | None, frame: Any) -> Rows | None:
    rows = _partition(loss, given, (), first, frame)
    return rows.for_fitting(loss) if rows.n_rows else None


def dask_frame_source(frame: Any, given: Given, loss: Loss, listed: Listed) -> Source:
    """Each partition is read whole, so a row's features, target and weight cannot come apart."""
    from ..data.dask import DaskSource

    if not (isinstance(given[0], str) and all(isinstance(column, str | None) for column in given)):
        raise TypeError(
            "with a Dask dataframe, y, sample_weight and offset must be names of its columns, as in "
            'fit(frame, "y"). Dask may put the rows of separate collections in different orders'
        )
    empty = _partition(loss, given, listed, None, frame._meta)  # checks names and types at once
    check_shape(1, empty.n_features)
    for name in empty.categories.levels if empty.categories else ():
        if not getattr(getattr(frame[name], "cat", None), "known", False):
            raise ValueError(f"Dask does not know the levels of X column {name!r}, but {SAME_LEVELS}")
    load = functools.partial(_load_partition, loss, given, empty.categories)
    source = DaskSource(lambda: [(part,) for part in frame.to_delayed()], load, empty.n_features)
    source.names, source.categories, source.has_offset = empty.names, empty.categories, empty.has_offset
    return source


def _dask_array_source(X: Any, given: Given | None, loss: Loss, outputs: int | None) -> Source:
    from ..data.dask import array_source

    columns = {
        name: values
        if values is None or np.isscalar(values) or hasattr(values, "__dask_graph__")
        else (floats if name == "y" else column)(name, values)
        for name, values in zip(ROLES, given or [None] * len(ROLES), strict=True)
    }
    return array_source(X, columns, functools.partial(_load_block, loss, outputs))


def as_source(
    X: Any, given: Given | None, loss: Loss, updating: bool, outputs: int | None = ANY, check: bool = True
) -> Source:
    """With nothing `given`, for a pass that needs only X.

    `updating` matters to the twin, where such a kernel returns NaN and does not raise.
    """
    if given is not None and given[0] is None:
        raise TypeError("y is missing; it must have one value for each row of X")
    if type(X) is not np.ndarray:
        if is_dask(X):
            return _dask_array_source(X, given, loss, outputs)
        if on_device(X):
            from .device import device_source

            return device_source(X, given or (None, None, None), loss, outputs)
    rows = as_rows(X, given, loss, check=check, outputs=outputs)
    check_shape(rows.n_rows, rows.n_features)
    return rows


@jitable
def _dense_rows(X: Any, check: bool) -> CompiledRows:
    matrix, (m, n) = floats("X", X), X.shape
    check_shape(m, n)
    return CompiledRows(matrix, None, m, n, matrix.dtype)


@jitable
def _sparse_rows(X: CSR, check: bool) -> CompiledRows:
    matrix = as_csr(X)
    m, n = len(matrix.indptr) - 1, matrix.n_features
    check_shape(m, max(n, 0))
    if check:
        check_entries(matrix, ALL_ROWS)
    return CompiledRows(matrix, None, m, n, matrix.data.dtype)


def _compiled_features(X: Any) -> Any:
    """The compiled function that checks a matrix of this type."""
    if is_type_of(X, CSR):
        return _sparse_rows
    check_real_array("X", X, 1, 2)
    return _dense_rows if X.ndim == 2 else _one_feature


@jitable
def _one_feature(X: Any, check: bool) -> CompiledRows:
    return _dense_rows(X[:, None], check)


@twin(as_source)
def _as_source(X: Any, **others: Any) -> Any:
    features = _compiled_features(X)

    def compiled_rows(
        X: Any, given: Any, loss: Any, updating: bool, outputs: Any, check: bool = True
    ) -> CompiledRows:
        matrix, _, m, n, dtype = features(X, check)
        return CompiledRows(matrix, checked_targets(dtype, m, given, loss, updating, outputs), m, n, dtype)

    return compiled_rows


def features_only(X: Any) -> Any:
    """2-D X, as a source that can predict."""
    if is_dask(X):
        _refuse_flat(X.shape)
        return as_source(X, None, LEAST_SQUARES, False)
    if type(X) is not np.ndarray and on_device(X):
        _refuse_flat(X.__cuda_array_interface__["shape"])
        return as_source(X, None, LEAST_SQUARES, False)
    rows = as_rows(X, flat=False)
    check_shape(rows.n_rows, rows.n_features)
    return rows


@twin(features_only)
def _features_only(X: Any) -> Any:
    if getattr(X, "ndim", None) == 1:
        raise wrong_type("X", "2-D: for one row use predict_row, and for one feature X[:, None]", X)
    features = _compiled_features(X)
    return lambda X: features(X, True)
