"""Sparse rows: SciPy's matrices, and our `CSR` and `SparseRow`. No index, however wrong, gets past here."""

import sys
from typing import Any

import numpy as np
from numba import types

from ..compiler import Array, jitable, twin
from ..compiler.entry import DTYPES
from ..compiler.inlining import converted
from ..errors import refuse
from ..kernels.scan import all_below
from ..kernels.sparse.row import SparseRow
from ..kernels.sparse.rows import CSR, are_sound
from .arrays import plain_array, row, vector
from .numbers import describe, whole, wrong_type

ALL_ROWS = np.empty(0, np.uint32)


def _is_scipy(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_sparse(X: Any) -> bool:
    return isinstance(X, CSR | SparseRow) or _is_scipy(X)


def is_type_of(kind: Any, cls: type) -> bool:
    return isinstance(kind, types.BaseNamedTuple) and kind.instance_class is cls


def integers(name: str, values: Any) -> Array:
    array = plain_array(name, values)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must hold integers; got {describe(array)}")
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D; got shape {array.shape}")
    return array if array.dtype in (np.int32, np.int64) else array.astype(np.int64)


@twin(integers)
def _integers_type(name: Any, values: Any) -> Any:
    if not (isinstance(values, types.Array) and isinstance(values.dtype, types.Integer) and values.ndim == 1):
        raise wrong_type(name, "a 1-D array of integers", values)
    return (
        converted(values, values)
        if values.dtype.bitwidth >= 32
        else lambda name, values: values.astype(np.int64)
    )


def _to_csr_format(X: Any) -> Any:
    """SciPy does not look at the indices that it is given, and its own loops trust them too."""
    if X.format not in ("csr", "csc", "bsr", "coo"):
        X = X.tocoo()
    if X.format == "csr":
        return X
    if X.format == "coo":
        sound = all(
            len(at) == len(X.data) and all_below(at, size) for at, size in zip(X.coords, X.shape, strict=True)
        )
    else:
        lines, bound = np.floor_divide(X.shape, getattr(X, "blocksize", 1))[:: -1 if X.format == "csc" else 1]
        parts = CSR(
            np.broadcast_to(0.0, len(X.data)),
            integers("indices", X.indices),
            integers("indptr", X.indptr),
            int(bound),
        )
        sound = X.indptr.shape == (lines + 1,) and X.indptr[0] == 0 and are_sound(parts, ALL_ROWS)
    if not sound:
        raise ValueError(f"X is a damaged {X.format} matrix: its indices do not fit its shape {X.shape}")
    # Converting sums repeated entries, which small integers could not hold.
    return (X if X.dtype.kind in "fc" else X.astype(np.float64)).tocsr()


@jitable
def _with_checked_arrays(X: CSR) -> CSR:
    if not len(X.indptr):
        refuse("X is a damaged csr matrix: indptr needs a value for each row, and one more", "{}", "none")
    data, indices = vector("X", X.data), integers("X's indices", X.indices)
    return CSR(data, indices, integers("X's indptr", X.indptr), whole("n_features", X.n_features))


def as_csr(X: Any) -> CSR:
    """Its indices are still to be checked, by `check_entries`."""
    if isinstance(X, SparseRow):
        raise TypeError("X is a SparseRow, which is for sgd_step and predict_row; pass a CSR")
    if isinstance(X, CSR):
        return _with_checked_arrays(X)
    if X.ndim not in (1, 2):
        raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {X.shape}")
    X = _to_csr_format(X if X.ndim == 2 else X.reshape(-1, 1))
    if X.indptr.shape != (X.shape[0] + 1,) or X.indptr[0]:
        raise ValueError(f"X is a damaged csr matrix: its indptr does not fit its shape {X.shape}")
    return _with_checked_arrays(CSR(X.data, X.indices, X.indptr, X.shape[1]))


@twin(as_csr)
def _as_csr(X: Any) -> Any:
    return _with_checked_arrays


@jitable
def check_entries(X: CSR, rows: Array) -> None:
    """Of these rows, or of all if none is given."""
    if not are_sound(X, rows):
        rule = "X is a damaged csr matrix: indptr must rise within data, and indices must be columns"
        refuse(rule, "others, for {} columns", X.n_features)


@jitable
def _checked_sparse_row(x: SparseRow) -> SparseRow:
    data, indices, n = row("x", x.data), integers("x's indices", x.indices), whole("n_features", x.n_features)
    if len(data) != len(indices):
        refuse("x must have an index for each value", "{} for {} values", len(indices), len(data))
    if n < 1 or not all_below(indices, n):
        refuse("x must have a feature, and indices from 0 to n_features - 1", "others, for {} features", n)
    return SparseRow(data, indices, n)


@jitable
def _checked_dense_row(x: Any) -> Array:
    features = row("x", x)
    if not len(features):
        refuse("x is empty; it needs at least one feature", "shape {}", features.shape)
    return features


def dense_row(x: Any) -> Array:
    if is_sparse(x):
        raise TypeError("x is sparse, and this kernel takes a dense row; use sgd_step, or make x dense")
    return _checked_dense_row(x)


@twin(dense_row)
def _dense_row(x: Any) -> Any:
    return _checked_dense_row


def one_row(x: Any) -> Any:
    """An array, or a `SparseRow`."""
    if _is_scipy(x) or isinstance(x, CSR):
        X = as_csr(x.reshape(1, -1) if _is_scipy(x) and x.ndim == 1 else x)
        if len(X.indptr) != 2:
            raise ValueError(
                f"x must be one row; got {len(X.indptr) - 1} rows. For more, use sgd_epoch or predict"
            )
        check_entries(X, ALL_ROWS)
        x = SparseRow(X.data[X.indptr[0] : X.indptr[1]], X.indices[X.indptr[0] : X.indptr[1]], X.n_features)
    return _checked_sparse_row(x) if isinstance(x, SparseRow) else _checked_dense_row(x)


@twin(one_row)
def _one_row(x: Any) -> Any:
    return _checked_sparse_row if is_type_of(x, SparseRow) else _checked_dense_row


def _are_plain(data: Any, indices: Any) -> bool:
    return type(data) is type(indices) is np.ndarray and data.dtype in DTYPES and indices.dtype in DTYPES


def fast_matrix(X: Any) -> tuple[type, tuple[Any, ...]] | None:
    """For `with_fast_path`."""
    if type(X) is CSR:
        fields = X[:]
    elif getattr(X, "format", None) == "csr" and len(shape := X.shape) == 2:
        fields = X.data, X.indices, X.indptr, shape[1]
        if len(fields[2]) != shape[0] + 1 or fields[2].item(0):
            return None
    else:
        return None
    indptr = fields[2]
    return (
        (CSR, fields)
        if _are_plain(fields[0], fields[1]) and type(indptr) is np.ndarray and indptr.dtype in DTYPES
        else None
    )


def fast_row(x: Any) -> tuple[type, tuple[Any, ...]] | None:
    if type(x) is SparseRow:
        return (SparseRow, x[:]) if _are_plain(x[0], x[1]) else None
    if matrix := fast_matrix(x):
        data, indices, indptr, n = matrix[1]
        if indptr.shape == (2,) and indptr.tolist() == [0, len(data)]:
            return SparseRow, (data, indices, n)
    return None
