"""SciPy's sparse matrices."""

import sys
from typing import Any

import numpy as np

from ..data.sparse import SparseMatrix
from ..kernels.scan import all_below
from ..kernels.sparse.rows import CSR
from .arrays import floats


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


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


def as_csr(X: Any) -> SparseMatrix:
    if X.ndim != 2:
        raise ValueError(f"sparse X must be 2-D; got shape {X.shape}")
    if X.format not in ("csr", "csc", "bsr", "coo"):
        X = X.tocoo()
    _check_indices(X)
    if X.format != "csr":
        # Converting sums repeated entries, which small integers could not hold.
        X = (X if X.dtype.kind in "fc" else X.astype(np.float64)).tocsr()
    values, columns, starts = map(np.ascontiguousarray, (floats("X", X.data), X.indices, X.indptr))
    return SparseMatrix(CSR(values, columns, starts, X.shape[1]))
