"""What lets an update on a few sparse rows cost only their entries. An empty order stands for all rows."""

from typing import Any

from ..arguments.sources import CompiledRows
from ..arguments.sparse import check_entries
from ..compiler import Array, jitable, twin
from ..compiler.inlining import constant
from ..data.sparse import SparseMatrix, SparseRows
from ..kernels.sampling import CYCLIC, order_from
from ..kernels.sparse.narrowing import is_worth_narrowing, narrowed
from ..kernels.sparse.rows import CSR
from ..kernels.steps import is_lazy
from ..kernels.sums import taken
from .passes import holds_csr


def check_visited(rows: Any, order: Array) -> None:
    if isinstance(rows, SparseRows):
        check_entries(rows.X.csr, order if len(order) < rows.n_rows else order[:0])


@twin(check_visited)
def _check_visited(rows: Any, order: Any) -> Any:
    if not holds_csr(rows):
        return constant(None)
    return lambda rows, order: check_entries(rows.X, order if len(order) < rows.n_rows else order[:0])


def sparse_matrix(rows: Any) -> CSR | None:
    """None for dense rows. As an argument, that None keeps the code for sparse ones from being compiled."""
    return rows.X.csr if isinstance(rows, SparseRows) else None


@twin(sparse_matrix)
def _sparse_matrix(rows: Any) -> Any:
    return (lambda rows: rows.X) if holds_csr(rows) else constant(None)


@jitable
def can_narrow(X: CSR, order: Array, l1: float, l2: float, rule: Any) -> bool:
    """Whether the visits use few columns, and the update leaves the others as they are."""
    return is_lazy(rule) and not (l1 or l2) and is_worth_narrowing(X, order)


def only_used_columns(rows: Any, order: Array, x0: int) -> tuple[Any, Array]:
    """The visited rows without their empty columns, and the places in `theta` that go with them."""
    X, places = narrowed(rows.X.csr, order, x0)
    return SparseRows(SparseMatrix(X), taken(rows.targets, order) if len(order) else rows.targets), places


@twin(only_used_columns)
def _only_used_columns(rows: Any, order: Any, x0: Any) -> Any:
    def of_csr(rows: Any, order: Array, x0: int) -> tuple[Any, Array]:
        X, places = narrowed(rows.X, order, x0)
        targets = taken(rows.targets, order if len(order) else order_from(rows.n_rows, CYCLIC, 0.0))
        return CompiledRows(X, targets, len(X.indptr) - 1, X.n_features, rows.dtype), places

    return of_csr
