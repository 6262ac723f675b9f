"""From the data as a caller holds it to a `Source`."""

import functools
import sys
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..compiler import twin
from ..data.dense import DenseRows
from ..data.rows import Rows
from ..data.source import NO_WEIGHTS, Names, Source
from ..data.sparse import SparseRows
from ..kernels.sums import Targets
from ..losses import LEAST_SQUARES, Loss
from .arrays import check_real_array, check_shape, column, floats, named_floats, on_device
from .labels import by_name, check_indexes
from .numbers import wrong_type
from .sparse import as_csr, is_sparse
from .targets import checked_targets

SomeSource = TypeVar("SomeSource", bound=Source)
NO_TARGETS = object()  # in place of y, for a pass that needs only X


class CompiledRows(NamedTuple):
    """What compiled code has in place of a source."""

    X: Any
    targets: Any
    n_rows: int
    n_features: int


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
    y: Any = NO_TARGETS,
    weights: Any = None,
    loss: Loss = LEAST_SQUARES,
    *,
    names: Names = None,
    strict: bool = False,
    flat: bool = True,
) -> Rows:
    """Data on the host, which may have no rows. `flat` lets 1-D X be one feature."""
    kind: type[Rows]
    matrix: Any
    if is_sparse(X):
        kind, matrix, found, rounding = SparseRows, as_csr(X), None, None
    else:
        kind, (array, found, rounding) = DenseRows, named_floats("X", X, names, strict)
        if not flat:
            _refuse_flat(array.shape)
        if array.ndim not in (1, 2):
            raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {array.shape}")
        matrix = array[:, None] if array.ndim == 1 else array
    if y is NO_TARGETS:
        return kind(matrix, Targets(np.broadcast_to(0.0, matrix.shape[0]), NO_WEIGHTS), found, rounding)
    check_indexes(X=X, y=y, sample_weight=weights)
    return kind(matrix, checked_targets(matrix, y, weights, loss, False), found, rounding)


def for_fitting(source: SomeSource) -> SomeSource:
    return source.for_fitting() if isinstance(source, Rows) else source


def checked_chunk(X: Any, y: Any, weights: Any, loss: Loss, names: Names) -> Rows | None:
    return as_chunk(as_rows(X, y, weights, loss, names=names, strict=True))


def as_chunk(rows: Rows) -> Rows | None:
    """Rows that are ready for a fit, or None if they would add nothing."""
    if not rows.n_rows:
        return None
    check_shape(rows.n_rows, rows.n_features)
    if not rows.counted.any():
        rows.check_finite()
        return None
    return for_fitting(rows)


def _load_block(loss: Loss, X: Any, y: Any, weights: Any) -> Rows | None:
    rows = as_rows(X, NO_TARGETS if y is None else y, weights, loss)
    return for_fitting(rows) if rows.n_rows else None


def _partition_rows(loss: Loss, y: Any, weights: Any, frame: Any) -> Rows:
    X, y, weights = by_name(frame, y=y, sample_weight=weights)
    return as_rows(X, y, weights, loss)


def _load_partition(loss: Loss, y: Any, weights: Any, frame: Any) -> Rows | None:
    rows = _partition_rows(loss, y, weights, frame)
    return for_fitting(rows) if rows.n_rows else None


def dask_frame_source(frame: Any, y: Any, weights: Any, loss: Loss) -> Source:
    """Each partition is read whole, so a row's features, target and weight cannot come apart."""
    from ..data.dask import DaskSource

    if not isinstance(y, str) or not isinstance(weights, str | None):
        raise TypeError(
            'with a Dask dataframe, y and sample_weight must be names of its columns, as in fit(frame, "y"). '
            "Dask may put the rows of separate collections in different orders"
        )
    empty = _partition_rows(loss, y, weights, frame._meta)  # checks names and types at once
    check_shape(1, empty.n_features)
    load = functools.partial(_load_partition, loss, y, weights)
    return DaskSource(lambda: [(part,) for part in frame.to_delayed()], load, empty.n_features, empty.names)


def _dask_array_source(X: Any, y: Any, weights: Any, loss: Loss) -> Source:
    from ..data.dask import array_source

    y, weights = (
        values if values is None or hasattr(values, "__dask_graph__") else column(name, values)
        for name, values in (("y", None if y is NO_TARGETS else y), ("sample_weight", weights))
    )
    return array_source(X, y, weights, functools.partial(_load_block, loss))


def as_source(X: Any, y: Any, weights: Any, loss: Loss, updating: bool) -> Source:
    """`updating` matters to the twin, where such a kernel returns NaN and does not raise."""
    if y is None:
        raise TypeError("y is missing; it must have one value for each row of X")
    if type(X) is not np.ndarray:
        if is_dask(X):
            return _dask_array_source(X, y, weights, loss)
        if on_device(X):
            from .device import device_source

            return device_source(X, None if y is NO_TARGETS else y, weights, loss)
    rows = as_rows(X, y, weights, loss)
    check_shape(rows.n_rows, rows.n_features)
    return rows


@twin(as_source)
def _as_source(X: Any, **others: Any) -> Any:
    check_real_array("X", X, 1, 2)
    if X.ndim == 1:
        return lambda X, y, weights, loss, updating: as_source(X[:, None], y, weights, loss, updating)

    def compiled_rows(X: Any, y: Any, weights: Any, loss: Any, updating: bool) -> CompiledRows:
        matrix, (m, n) = floats("X", X), X.shape
        check_shape(m, n)
        return CompiledRows(matrix, checked_targets(matrix, y, weights, loss, updating), m, n)

    return compiled_rows


def features_only(X: Any) -> Any:
    """2-D X, as a source that can predict."""
    if is_dask(X):
        _refuse_flat(X.shape)
        return as_source(X, NO_TARGETS, None, LEAST_SQUARES, False)
    rows = as_rows(X, flat=False)
    check_shape(rows.n_rows, rows.n_features)
    return rows


@twin(features_only)
def _features_only(X: Any) -> Any:
    if getattr(X, "ndim", None) == 1:
        raise wrong_type("X", "2-D: for one row use predict_row, and for one feature X[:, None]", X)
    check_real_array("X", X, 2)

    def compiled_rows(X: Any) -> CompiledRows:
        m, n = X.shape
        check_shape(m, n)
        return CompiledRows(floats("X", X), None, m, n)

    return compiled_rows
