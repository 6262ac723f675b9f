"""What the public kernels do with checked data: on any source from Python, and on arrays in compiled code."""

import functools
import math
from typing import Any, NoReturn

import numpy as np

from ..arguments.arrays import checked_out, column, in_precision, may_overlap, result_dtype
from ..arguments.sources import as_rows, is_dask
from ..arguments.sparse import is_type_of
from ..arguments.targets import checked_offset
from ..compiler import Array, jitable, twin
from ..compiler.inlining import constant, converted
from ..data.dense import BETWEEN_SIGNALS
from ..data.rows import Rows, in_sequence
from ..data.source import Source, check_finite
from ..errors import DivergenceError
from ..kernels.commit import add, assign, fill
from ..kernels.dense.epoch import dense_epoch
from ..kernels.dense.gradient import add_sums
from ..kernels.dense.plain_epoch import GROUP
from ..kernels.dense.predict import predict_into
from ..kernels.sparse import passes as sparse
from ..kernels.sparse.epoch import sparse_epoch
from ..kernels.sparse.rows import CSR
from ..kernels.steps import Step, from_visit
from ..kernels.sums import GRADIENT, sliced
from ..kernels.tasks import SERIAL_WORK, rows_per_shared_task, rows_per_task
from ..losses import Loss

SMALL = SERIAL_WORK // 2 - 1  # numbers in X, up to which a pass stays on one thread


def pass_sums(source: Any, theta: Array, loss: Loss, gradient: bool) -> Array:
    y = source.y if isinstance(source, Rows) else None if source.on_host else source.rows.given.y
    dtype = np.float64 if y is None else result_dtype(source.dtype, y)
    return source.sums(in_precision(dtype, theta), None, loss, gradient)


def holds_csr(source: Any) -> bool:
    """Of the type of a compiled source."""
    return is_type_of(source[0], CSR)


@jitable
def dense_block(X: Any, start: int, stop: int) -> Any:
    return X[start:stop]


@jitable
def sparse_block(X: CSR, start: int, stop: int) -> CSR:
    return CSR(X.data, X.indices, X.indptr[start : stop + 1], X.n_features)


@jitable
def _rows_per_sparse_task(X: CSR) -> int:
    return rows_per_task(len(X.indptr) - 1, sparse.work_of(X), sparse.min_rows(X))


@twin(pass_sums)
def _pass_sums(source: Any, **others: Any) -> Any:
    add_to: Any
    task_rows: Any
    if holds_csr(source):
        add_to, block, task_rows = sparse.add_sums, sparse_block, _rows_per_sparse_task
    else:
        add_to, block, task_rows = add_sums, dense_block, rows_per_shared_task

    def task_by_task(source: Any, theta: Any, loss: Any, gradient: bool) -> Any:
        X, targets, m, n, dtype = source
        values, length = in_precision(result_dtype(dtype, targets.y), theta), GRADIENT + 1 + n * gradient
        memory, size = np.empty(2 * length), task_rows(X)
        total, sums = memory[:length], memory[length:]
        for start in range(0, m, size):
            fill(sums, 0.0)
            add_to(
                block(X, start, start + size), sliced(targets, start, start + size), values, None, loss, sums
            )
            for k in range(length):
                total[k] = total[k] + sums[k] if start else sums[k]
        return total

    return task_by_task


def _predict_block(theta: Array, empty: Array, block: Any, offset: Any) -> Array:
    return pass_predict(as_rows(block), theta, None, offset) if block.shape[0] else empty


def _predict_lazily(X: Any, theta: Array, offset: Any, dtype: Any) -> Any:
    from ..data.dask import aligned

    if not (offset is None or np.isscalar(offset)):
        offset = aligned("offset", offset if is_dask(offset) else column("offset", offset), X)
        offset = offset[:, None] if offset.ndim == 1 else offset
    block = functools.partial(_predict_block, theta.copy(), empty := np.empty(0, dtype))
    return X.map_blocks(block, offset, drop_axis=1, meta=empty)


def pass_predict(source: Any, theta: Array, out: Any, offset: Any) -> Array:
    if not source.on_host:
        from ..arguments.device import predict_on_device

        return predict_on_device(source, theta, out, offset)
    dtype = result_dtype(source.dtype, theta)
    if not isinstance(source, Rows):
        if out is not None:
            raise TypeError("out cannot be used with a Dask array, whose predictions are lazy")
        return _predict_lazily(source.X, theta, offset, dtype)
    added = checked_offset(offset, source.n_rows)
    result = checked_out(out, source.n_rows, dtype)
    dense = isinstance(source.X, np.ndarray)
    inputs = () if out is None else (added, theta, source.X) if dense else (added, theta, *source.X.csr)
    h = np.empty_like(result) if any(may_overlap(array, result) for array in inputs) else result
    values = in_precision(source.dtype, theta) if dense else theta
    source.reduce(
        lambda rows: rows.predict_into(values, None, h[rows.first_row :][: rows.n_rows]), lambda *_: None
    )
    if len(added):
        add(h, added)
    if h is not result:
        assign(result, h)
    return result if out is None else out


@twin(pass_predict)
def _pass_predict(source: Any, **others: Any) -> Any:
    def dense(source: Any, theta: Any, out: Any, offset: Any) -> Any:
        added = checked_offset(offset, source.n_rows)
        X, values = source.X, in_precision(source.dtype, theta)
        result = checked_out(out, len(X), result_dtype(source.dtype, theta))
        if out is not None and (may_overlap(X, result) or may_overlap(added, result)):
            h = np.empty(len(X), result.dtype)
            predict_into(X, values, None, h)
            add(h, added)
            assign(result, h)
        else:
            predict_into(X, values, None, result)
            add(result, added)
        return result

    def of_csr(source: Any, theta: Any, out: Any, offset: Any) -> Any:
        added = checked_offset(offset, source.n_rows)
        result = checked_out(out, source.n_rows, result_dtype(source.dtype, theta))
        h = result if out is None else np.empty(len(result))  # `out` may overlap anything
        sparse.predict_into(source.X, theta, None, h)
        add(h, added)
        if out is not None:
            assign(result, h)
        return result

    return of_csr if holds_csr(source) else dense


def sequential(source: Source) -> Rows:
    return next(in_sequence(source).chunks())


@twin(sequential)
def _sequential(source: Any) -> Any:
    return converted(source, source)


def pass_epoch(rows: Rows, order: Array, work: Array, loss: Loss, step: Step, rule: Any) -> float:
    """Runs in pieces, between which Ctrl-C is seen. The caller's model is not written until the end."""
    unit, total = GROUP * step.batch_size, 0.0
    per_visit = (
        rows.work // rows.n_rows * (work.size // len(work))
        + work.size * _moves_all(rule, step.l2) // step.batch_size
    )
    size = -(-BETWEEN_SIGNALS // (unit * max(per_visit, 1))) * unit
    for start in range(0, len(order), size):
        total += rows.epoch(order[start : start + size], work, loss, from_visit(step, start), rule)
    return total


def _moves_all(rule: Any, l2: Any) -> bool:
    """Whether each update on sparse rows visits every coefficient."""
    return rule is not None and (not getattr(rule, "is_lazy", False) or l2 != 0)


def is_long_epoch(X: Any, y: Any, theta: Any, lr: Any, order: Any, **options: Any) -> bool:
    """Whether an epoch on few numbers might still keep Ctrl-C waiting, if it ran as one compiled call."""
    if type(X) is np.ndarray or _moves_all(options["optimizer"], options["l2"]):
        return len(y if order is None else order) * np.size(theta) > BETWEEN_SIGNALS
    return order is not None and len(order) > SMALL


@twin(pass_epoch)
def _pass_epoch(rows: Any, **others: Any) -> Any:
    epoch = sparse_epoch if holds_csr(rows) else dense_epoch
    return lambda rows, order, work, loss, step, rule: epoch(
        rows.X, rows.targets, order, work, loss, step, rule
    )


def failed(lr: float, normalized: bool, source: Source | None, *named: Any) -> NoReturn:
    """Says why an update was not finite. `named` alternates names and values."""
    if source is not None:
        source.check_finite()
    for name, values in zip(named[::2], named[1::2], strict=True):
        if values is not None:
            check_finite(
                name,
                np.ravel(np.transpose(values[0] if isinstance(values, tuple) else values)),
                place="position",
            )
    cure = "Use a smaller lr, or scale the features"
    if normalized and lr >= 2:
        cure = "A normalised step is stable only for lr below 2, so use a smaller lr, such as 0.5"
    raise DivergenceError(f"the update overflowed with lr={lr:g}, and was not applied. {cure}")


@twin(failed)
def _failed(**details: Any) -> Any:
    """Numba can lose an exception in `prange`, so compiled code answers NaN."""
    return constant(math.nan)
