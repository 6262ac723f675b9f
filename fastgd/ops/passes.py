"""What the public kernels do with checked data: on any source from Python, and on arrays in compiled code."""

import functools
import math
from typing import Any, NoReturn

import numpy as np

from ..arguments.arrays import checked_out, in_precision, may_overlap, result_dtype
from ..arguments.sources import as_rows
from ..compiler import Array, twin
from ..compiler.inlining import constant, converted
from ..data.rows import Rows
from ..data.source import Source, check_finite, in_sequence
from ..errors import DivergenceError
from ..kernels.commit import assign
from ..kernels.dense.gradient import add_sums
from ..kernels.dense.predict import predict_into
from ..kernels.dense.sgd import dense_epoch
from ..kernels.steps import Step
from ..kernels.sums import GRADIENT, sliced
from ..kernels.tasks import MIN_TASK_ROWS, SERIAL_WORK, rows_per_task
from ..losses import Loss

SMALL = SERIAL_WORK // 2 - 1  # numbers in X, up to which a pass stays on one thread


def pass_sums(source: Any, theta: Array, loss: Loss, gradient: bool) -> Array:
    dtype = result_dtype(source.X, source.targets.y) if isinstance(source, Rows) else np.float64
    return source.sums(in_precision(dtype, theta), None, loss, gradient)


@twin(pass_sums)
def _pass_sums(**arguments: Any) -> Any:
    def task_by_task(source: Any, theta: Any, loss: Any, gradient: bool) -> Any:
        X, targets, m, n = source
        values, length = in_precision(result_dtype(X, targets.y), theta), GRADIENT + 1 + n * gradient
        memory, size = np.empty(2 * length), rows_per_task(m, m * (n + 1), MIN_TASK_ROWS)
        total, sums = memory[:length], memory[length:]
        for start in range(0, m, size):
            sums.fill(0.0)
            add_sums(X[start : start + size], sliced(targets, start, start + size), values, None, loss, sums)
            for k in range(length):
                total[k] = total[k] + sums[k] if start else sums[k]
        return total

    return task_by_task


def _predict_block(theta: Array, empty: Array, block: Any) -> Array:
    return pass_predict(as_rows(block), theta, None) if block.shape[0] else empty


def pass_predict(source: Any, theta: Array, out: Any) -> Array:
    dtype = result_dtype(source.X, theta)
    if not isinstance(source, Rows):
        if out is not None:
            raise TypeError("out cannot be used with a Dask array, whose predictions are lazy")
        empty = np.empty(0, dtype)
        return source.X.map_blocks(
            functools.partial(_predict_block, theta.copy(), empty), drop_axis=1, meta=empty
        )
    result = checked_out(out, source.n_rows, dtype)
    h = np.empty_like(result) if may_overlap(source.X, result) else result
    values = in_precision(source.X.dtype, theta).copy()  # `out` may overlap it too
    source.reduce(
        lambda rows: rows.predict_into(values, None, h[rows.first_row :][: rows.n_rows]), lambda *_: None
    )
    if h is not result:
        assign(result, h)
    return result if out is None else out


@twin(pass_predict)
def _pass_predict(**arguments: Any) -> Any:
    def on_one_thread(source: Any, theta: Any, out: Any) -> Any:
        X, values = source.X, in_precision(source.X.dtype, theta)
        result = checked_out(out, len(X), result_dtype(X, theta))
        if out is not None and may_overlap(X, result):
            h = np.empty(len(X), result.dtype)
            predict_into(X, values, None, h)
            assign(result, h)
        else:
            predict_into(X, values, None, result)
        return result

    return on_one_thread


def sequential(source: Source) -> Rows:
    return next(in_sequence(source).chunks())


@twin(sequential)
def _sequential(source: Any) -> Any:
    return converted(source, source)


def pass_epoch(rows: Rows, order: Array, theta: Array, loss: Loss, step: Step) -> float:
    return rows.epoch(order, theta, loss, step)


@twin(pass_epoch)
def _pass_epoch(**arguments: Any) -> Any:
    return lambda rows, order, theta, loss, step: dense_epoch(rows.X, rows.targets, order, theta, loss, step)


def failed(lr: float, normalized: bool, source: Source | None, *named: Any) -> NoReturn:
    """Says why an update was not finite. `named` alternates names and values."""
    if source is not None:
        source.check_finite()
    for name, values in zip(named[::2], named[1::2], strict=True):
        if values is not None:
            check_finite(name, np.atleast_1d(values), place="position")
    cure = "Use a smaller lr, or scale the features"
    if normalized and lr >= 2:
        cure = "A normalised step is stable only for lr below 2, so use a smaller lr, such as 0.5"
    raise DivergenceError(f"the update overflowed with lr={lr:g}, and was not applied. {cure}")


@twin(failed)
def _failed(**details: Any) -> Any:
    """Numba can lose an exception in `prange`, so compiled code answers NaN."""
    return constant(math.nan)
