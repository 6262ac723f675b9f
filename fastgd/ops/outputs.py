"""What the public kernels do for many outputs. Each function stands in for its namesake for one output."""

import functools
import math
from typing import Any

import numpy as np

from ..arguments.arrays import FLOAT32, FLOAT64, check_theta, floats, in_precision, may_overlap, result_dtype
from ..arguments.numbers import non_negative
from ..arguments.outputs import NO_GPU_PATH, checked_matrix_out
from ..arguments.sources import CompiledRows, as_rows
from ..arguments.sparse import ALL_ROWS, is_type_of
from ..arguments.targets import check_weight, refuse_offset
from ..compiler import Array, jitable, twin
from ..data.dense import DenseRows
from ..data.rows import Rows
from ..data.sparse import SparseMatrix, SparseRows
from ..kernels.commit import assign, fill
from ..kernels.outputs import epoch, passes
from ..kernels.outputs.workspace import checkout, commit
from ..kernels.sampling import CYCLIC, order_from
from ..kernels.sparse.narrowing import is_worth_narrowing, narrowed
from ..kernels.sparse.passes import work_of
from ..kernels.sparse.row import SparseRow, add_to_dense
from ..kernels.sparse.rows import CSR
from ..kernels.steps import RowStep, Step, no_values
from ..kernels.sums import GRADIENT, WEIGHT, Targets, sliced
from ..kernels.tasks import dense_work, min_task_rows, rows_per_task
from ..losses import Loss
from .few_rows import can_narrow, only_used_columns, sparse_matrix
from .passes import dense_block, holds_csr, pass_epoch, sparse_block


def _sums(source: Any, theta: Array, loss: Loss, gradient: bool) -> Array:
    dtype = source.dtype if isinstance(source, DenseRows) else np.float64
    return source.sums(in_precision(dtype, theta), None, loss, gradient)


@twin(_sums)
def _sums_in_turn(source: Any, **others: Any) -> Any:
    dense = not holds_csr(source)
    add_to: Any = passes.add_dense_sums if dense else passes.add_sparse_sums
    block, work = (dense_block, dense_work) if dense else (sparse_block, work_of)
    precision = FLOAT32 if dense and source[0].dtype.bitwidth == 32 else FLOAT64

    def task_by_task(source: Any, theta: Any, loss: Any, gradient: bool) -> Any:
        X, targets, m, _, _ = source
        values, shape = in_precision(precision, theta), (GRADIENT + len(theta) * gradient, theta.shape[1])
        total, size = np.zeros(shape), rows_per_task(m, work(X), min_task_rows(theta))
        for start in range(0, m, size):
            sums = np.zeros(shape)
            add_to(
                block(X, start, start + size), sliced(targets, start, start + size), values, None, loss, sums
            )
            passes.copy_into(total, sums, True)
        return total

    return task_by_task


@jitable
def evaluate(
    source: Any, theta: Array, mean: bool, loss: Loss, penalties: Any, gradient: bool
) -> tuple[float, Array]:
    l1, l2, n = non_negative("l1", penalties[0]), non_negative("l2", penalties[1]), source.n_features
    check_theta(theta, n)
    sums = _sums(source, theta, loss, gradient)
    if mean:
        check_weight(sums[WEIGHT, 0])
    return passes.finish_gradient(sums, theta, mean, l1, l2, n), sums[GRADIENT:]


@jitable
def evaluate_into(
    out: Any, source: Any, theta: Array, mean: bool, loss: Loss, l2: Any
) -> tuple[float, Array]:
    J, slope = evaluate(source, theta, mean, loss, (0.0, l2), True)
    result = checked_matrix_out(out, theta.T.shape, result_dtype(source.dtype, theta))
    passes.copy_into(result.T, slope, False)
    return J, result


@jitable
def _step(source: Any, work: Array, mean: bool, loss: Loss, step: RowStep, rule: Any, theta: Array) -> float:
    J, g = evaluate(source, theta, mean, loss, (step.l1, step.l2), True)
    update = Step(step.lr, 1, step.l1, 0.0, no_values(), no_values(), step.t - 1, None)
    epoch.descend(work, g, source.n_features, update, rule)
    return J


@jitable
def update(
    source: Any, sparse: Any, theta: Array, state: Array, mean: bool, loss: Loss, step: RowStep, rule: Any
) -> float:
    if sparse is not None and can_narrow(sparse, ALL_ROWS, step.l1, step.l2, rule):
        part, places = only_used_columns(source, ALL_ROWS, len(theta) - source.n_features)
        work = checkout(theta, state, places)
        J = _step(part, work, mean, loss, step, rule, work[:, 0])
    else:
        places = np.empty(0, np.int64)
        work = checkout(theta, state, places)
        J = _step(source, work, mean, loss, step, rule, theta)
    return J if math.isfinite(J) and commit(work, theta, state, places, 1) else math.nan


@jitable
def _predict_sparse(X: CSR, theta: Array, out: Array) -> None:
    if is_worth_narrowing(X, ALL_ROWS):
        part, places = narrowed(X, ALL_ROWS, len(theta) - X.n_features)
        passes.predict_sparse(part, checkout(theta, no_values(), places)[:, 0], None, out)
    else:
        passes.predict_sparse(X, in_precision(FLOAT64, theta), None, out)


def _predict_into(source: Any, theta: Array, out: Array) -> None:
    if isinstance(source, SparseRows) and is_worth_narrowing(source.X.csr, ALL_ROWS):
        return _predict_sparse(source.X.csr, theta, out)
    values = in_precision(source.dtype if isinstance(source, DenseRows) else np.float64, theta)
    return source.reduce(
        lambda rows: rows.predict_into(values, None, out[rows.first_row :][: rows.n_rows]),
        lambda *_: None,
        min_task_rows(theta),
    )


@twin(_predict_into)
def _predict_in_one_go(source: Any, **others: Any) -> Any:
    if holds_csr(source):
        return lambda source, theta, out: _predict_sparse(source.X, theta, out)
    return lambda source, theta, out: passes.predict_dense(
        source.X, in_precision(source.dtype, theta), None, out
    )


@jitable
def _predict_rows(source: Any, theta: Array, out: Any, offset: Any) -> Array:
    refuse_offset(offset)
    result = checked_matrix_out(out, (source.n_rows, theta.shape[1]), result_dtype(source.dtype, theta))
    if out is not None and _overlaps(source, sparse_matrix(source), theta, result):
        h = np.empty(result.shape, result.dtype)
        _predict_into(source, theta, h)
        passes.copy_into(result, h, False)
    else:
        _predict_into(source, theta, result)
    return result


@jitable
def _overlaps(source: Any, sparse: Any, theta: Array, out: Array) -> bool:
    if sparse is None:
        return may_overlap(theta, out) or may_overlap(source.X, out)
    return may_overlap(theta, out) or may_overlap(sparse.data, out)


def _predict_block(theta: Array, empty: Array, block: Any) -> Array:
    return _predict_rows(as_rows(block), theta, None, None) if block.shape[0] else empty


def predict(source: Any, theta: Array, out: Any, offset: Any) -> Array:
    if isinstance(source, Rows):
        return _predict_rows(source, theta, out, offset)
    if not source.on_host:
        raise TypeError(NO_GPU_PATH)
    refuse_offset(offset)
    if out is not None:
        raise TypeError("out cannot be used with a Dask array, whose predictions are lazy")
    empty = np.empty((0, theta.shape[1]), result_dtype(source.dtype, theta))
    block = functools.partial(_predict_block, theta.copy(), empty)
    return source.X.map_blocks(block, chunks=(source.X.chunks[0], theta.shape[1]), meta=empty)


@twin(predict)
def _predict(**arguments: Any) -> Any:
    return _predict_rows


def _epoch(rows: Any, order: Array, work: Array, loss: Loss, step: Step, rule: Any) -> float:
    return pass_epoch(rows, order, work, loss, step, rule)


@twin(_epoch)
def _epoch_of_arrays(rows: Any, **others: Any) -> Any:
    run = epoch.sparse_epoch if holds_csr(rows) else epoch.dense_epoch
    return lambda rows, order, work, loss, step, rule: run(
        rows.X, rows.targets, order, work, loss, step, rule
    )


@jitable
def run_epoch(
    rows: Any,
    sparse: Any,
    order: Array,
    theta: Array,
    state: Array,
    loss: Loss,
    step: Step,
    rule: Any,
    out: Any,
) -> float:
    k = theta.shape[1]
    h = np.empty((0 if out is None else len(order), k))
    result = h if out is None else checked_matrix_out(out, h.shape, np.float64)
    recorded = Step(step.lr, step.batch_size, step.l1, step.l2, step.lrs, h, step.done, None)
    if sparse is not None and can_narrow(sparse, order, step.l1, step.l2, rule):
        part, places = only_used_columns(rows, order, len(theta) - rows.n_features)
        work = checkout(theta, state, places)
        total = _epoch(part, order_from(len(order), CYCLIC, 0.0), work, loss, recorded, rule)
    else:
        places = np.empty(0, np.int64)
        work = checkout(theta, state, places)
        total = _epoch(rows, order, work, loss, recorded, rule)
    if not (
        math.isfinite(total) and commit(work, theta, state, places, (len(order) - 1) // step.batch_size + 1)
    ):
        return math.nan
    passes.copy_into(result, h, False)
    return total


@jitable
def _as_csr(x: SparseRow) -> CSR:
    indptr = np.zeros(2, np.int64)
    indptr[1] = len(x.data)
    return CSR(in_precision(FLOAT64, floats("x", x.data)), x.indices, indptr, x.n_features)


def _as_rows(x: Any, targets: Targets) -> Any:
    """One row as a source."""
    if isinstance(x, SparseRow):
        return SparseRows(SparseMatrix(_as_csr(x)), targets)
    return DenseRows(x[None, :].astype(np.float64), targets)


@twin(_as_rows)
def _as_compiled_rows(x: Any, targets: Any) -> Any:
    def dense(x: Array, targets: Targets) -> CompiledRows:
        X = np.empty((1, len(x)))
        assign(X[0], x)
        return CompiledRows(X, targets, 1, len(x), X.dtype)

    def sparse(x: SparseRow, targets: Targets) -> CompiledRows:
        X = _as_csr(x)
        return CompiledRows(X, targets, 1, x.n_features, X.data.dtype)

    return sparse if is_type_of(x, SparseRow) else dense


@jitable
def predict_row(x: Any, theta: Array) -> Array:
    rows = _as_rows(x, Targets(no_values(), no_values(), no_values()))
    check_theta(theta, rows.n_features)
    return _predict_rows(rows, theta, None, None)[0]


@jitable
def _squared_norm(X: Any, sparse: Any) -> float:
    if sparse is None:
        x = X[0]
    else:  # repeated entries are summed first
        part = narrowed(sparse, ALL_ROWS, 0)[0]
        x = np.zeros(part.n_features)
        add_to_dense(part.data, part.indices, x)
    total = 0.0
    for value in x:
        total += value * value
    return total


@jitable
def step_row(x: Any, y: Array, theta: Array, state: Array, loss: Loss, step: RowStep, rule: Any) -> Array:
    """An epoch of one visit. Returns h, or NaN and changes nothing."""
    if step.offset:
        refuse_offset(step.offset)
    rows = _as_rows(x, Targets(y, np.full(1, step.weight), no_values()))
    check_theta(theta, rows.n_features)
    sparse, h, lr = sparse_matrix(rows), np.empty((1, theta.shape[1])), step.lr
    if step.eps:
        lr /= step.eps + (len(theta) - rows.n_features) + _squared_norm(rows.X, sparse)
    whole = Step(lr, 1, step.l1, step.l2, no_values(), no_values(), step.t - 1, None)
    if math.isnan(run_epoch(rows, sparse, order_from(1, CYCLIC, 0.0), theta, state, loss, whole, rule, h)):
        fill(h[0], math.nan)
    return h[0]
