"""From the data as a caller holds it to a `Source`."""

import functools
import sys
from typing import Any, TypeVar

import numpy as np

from ..data.dense import DenseRows
from ..data.source import NO_WEIGHTS, Names, Rows, Source
from ..data.sparse import Csr, SparseRows
from ..kernels.scan import all_below
from ..losses import Loss
from .arrays import floats, named_floats, on_device
from .checks import check_shape, checked_targets

SomeSource = TypeVar("SomeSource", bound=Source)
NO_TARGETS = object()  # in place of y, for a pass that needs only X


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_dask(X: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def _check_indices(X: Any) -> None:
    """SciPy does not look at the indices that it is given, and its own loops trust them too."""
    if X.format == "coo":
        sound = all(
            len(at) == len(X.data) and all_below(at, size) for at, size in zip(X.coords, X.shape, strict=True)
        )
    else:
        lines, bound = np.floor_divide(X.shape, getattr(X, "blocksize", 1))[:: -1 if X.format == "csc" else 1]
        starts = X.indptr
        sound = (
            starts.shape == (lines + 1,)
            and X.indices.ndim == 1
            and X.indices.dtype.kind == starts.dtype.kind == "i"
            and 0 == starts[0] <= starts[-1] <= min(len(X.indices), len(X.data))
            and (starts[1:] >= starts[:-1]).all()
            and all_below(X.indices[: starts[-1]], bound)
        )
    if not sound:
        raise ValueError(f"X is a damaged {X.format} matrix: its indices do not fit its shape {X.shape}")


def _as_csr(X: Any) -> Csr:
    if X.ndim != 2:
        raise ValueError(f"sparse X must be 2-D; got shape {X.shape}")
    if X.format not in ("csr", "csc", "bsr", "coo"):
        X = X.tocoo()
    _check_indices(X)
    if X.format != "csr":
        # Converting sums repeated entries, which small integers could not hold.
        X = (X if X.dtype.kind in "fc" else X.astype(np.float64)).tocsr()
    values, columns, starts = map(np.ascontiguousarray, (floats("X", X.data), X.indices, X.indptr))
    return Csr(values, columns, starts, X.shape)


def as_rows(
    X: Any, y: Any, weights: Any, loss: Loss, *, names: Names = None, strict: bool = False, flat: bool = True
) -> Rows:
    """Data on the host, which may have no rows. `flat` lets 1-D X be one feature."""
    kind: type[Rows]
    matrix: Any
    if type(X) is not np.ndarray and is_sparse(X):
        kind, matrix, found = SparseRows, _as_csr(X), None
    else:
        kind, (array, found) = DenseRows, named_floats("X", X, names, strict)
        if array.ndim == 1 and not flat:
            raise ValueError(
                f"X must be 2-D here; got shape {array.shape}. For one row use predict_row(x, theta) or "
                "X[None, :]; for one feature, X[:, None]"
            )
        if array.ndim not in (1, 2):
            raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {array.shape}")
        matrix = array[:, None] if array.ndim == 1 else array
    if y is NO_TARGETS:
        return kind(matrix, np.broadcast_to(0.0, matrix.shape[0]), NO_WEIGHTS, found)
    return kind(matrix, *checked_targets(matrix, y, weights, loss, False), found)


def for_fitting(source: SomeSource) -> SomeSource:
    return source.for_fitting() if isinstance(source, SparseRows) else source


def _load_block(loss: Loss, X: Any, y: Any, weights: Any) -> Rows | None:
    rows = as_rows(X, NO_TARGETS if y is None else y, weights, loss)
    return for_fitting(rows) if rows.n_rows else None


def as_source(X: Any, y: Any, weights: Any, loss: Loss, updating: bool = False) -> Source:
    """`updating` matters to the compiled twin, where such a kernel returns NaN and does not raise."""
    if y is None:
        raise TypeError("y is missing; it must have one value for each row of X")
    if type(X) is not np.ndarray:
        if is_dask(X):
            from ..data.dask import DaskSource

            return DaskSource(
                X, None if y is NO_TARGETS else y, weights, functools.partial(_load_block, loss)
            )
        if on_device(X):
            from .device import device_source

            return device_source(X, None if y is NO_TARGETS else y, weights, loss)
    rows = as_rows(X, y, weights, loss)
    check_shape(rows.n_rows, rows.n_features)
    return rows
