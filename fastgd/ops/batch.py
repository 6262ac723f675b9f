"""The kernels that take all rows at once."""

import math
from math import nan
from typing import Any

import numpy as np
from numpy import ndarray

from ..arguments.arrays import FLOAT32, FLOAT64, option, result_dtype, updatable, vector
from ..arguments.checks import check_theta, check_weight, checked_l2, checked_loss, checked_out, checked_rate
from ..arguments.sources import as_source, is_dask
from ..compiler.jit import jitable
from ..data.source import NO_WEIGHTS
from ..data.summary import Array
from ..kernels.commit import assign, descend
from ..kernels.shortcuts import plain_pass
from ..kernels.sums import GRADIENT, WEIGHT, conclude
from ..losses import Huber
from .embedded import embeddable
from .passes import failed, features_only, pass_predict, pass_sums

SMALL = 1 << 16  # numbers in X


def _predict(X: Any, theta: Any, *, out: Array | None = None) -> Array:
    rows, values = features_only(X), vector("theta", theta)
    check_theta(values, rows.n_features)
    h = checked_out(out, rows.n_rows, result_dtype(rows.X, values))
    pass_predict(rows, values, h)
    return h


def predict_blocks(X: Any, theta: Array) -> Any:
    """The predictions for a Dask array, as one."""
    from ..data.dask import whole_rows

    X = whole_rows(X)
    check_theta(theta, X.shape[1])
    meta = np.empty(0, result_dtype(X, theta))
    return X.map_blocks(_predict_block, theta.copy(), meta, drop_axis=1, meta=meta)


def _predict_block(block: Any, theta: Array, empty: Array) -> Array:
    return _predict(block, theta) if block.shape[0] else empty


@embeddable(_predict)
def predict(X: Any, theta: Any, *, out: Array | None = None) -> Array:
    """The model's value h for each row of X."""
    if is_dask(X) and X.ndim > 1:
        if out is not None:
            raise TypeError("out cannot be used with a Dask array, whose predictions are lazy")
        return predict_blocks(X, vector("theta", theta))
    if is_dask(X):
        features_only(np.empty(0))  # refuses 1-D X without computing it
    if isinstance(out, np.ndarray) and isinstance(X, np.ndarray) and np.may_share_memory(out, X):
        assign(checked_out(out, len(X), None), _predict(X, theta))
        return out
    h = _predict(X, theta, out=out)
    return h if out is None else out


@jitable
def _evaluate(
    source: Any, theta: Array, reduction: Any, loss: Any, l2: Any, gradient: bool
) -> tuple[float, Array]:
    mean, penalty, n = option("reduction", reduction), checked_l2(l2), source.n_features
    check_theta(theta, n)
    sums = pass_sums(source, theta, loss, gradient)
    if mean:
        check_weight(sums[WEIGHT])
    return conclude(sums, theta, mean, penalty, n), sums[GRADIENT + n + 1 - len(theta) :]


@embeddable()
def cost(
    X: Any, y: Any, theta: Any, *,
    reduction: str = "mean", loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> float:  # fmt: skip
    """The cost J at `theta`."""
    code = checked_loss(loss)
    return _evaluate(
        as_source(X, y, sample_weight, code, False), vector("theta", theta), reduction, code, l2, False
    )[0]


def _cost_and_gradient(
    X: Any, y: Any, theta: Any, *, reduction: str = "mean", out: Array | None = None,
    loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> tuple[float, Array]:  # fmt: skip
    code, values = checked_loss(loss), vector("theta", theta)
    source = as_source(X, y, sample_weight, code, False)
    J, slope = _evaluate(source, values, reduction, code, l2, True)
    result = checked_out(out, len(values), result_dtype(source.X, values))
    assign(result, slope)
    return J, result


@embeddable()
def gradient(
    X: Any, y: Any, theta: Any, *, reduction: str = "mean", out: Array | None = None,
    loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> Array:  # fmt: skip
    """The gradient of J at `theta`."""
    return cost_and_gradient(
        X, y, theta, reduction=reduction, out=out, loss=loss, l2=l2, sample_weight=sample_weight
    )[1]


def _batch_step(
    X: Any, y: Any, theta: Array, lr: float, *,
    reduction: str = "mean", loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> float:  # fmt: skip
    code, values, rate = checked_loss(loss), updatable("theta", theta), checked_rate(lr)
    source = as_source(X, y, sample_weight, code, True)
    J, slope = _evaluate(source, values, reduction, code, l2, True)
    if math.isfinite(J) and descend(values, slope, rate):
        return J
    return failed(rate, source, "theta", values)


def _shortcut(X: Any, y: Any, theta: Any, weights: Any, l2: Any, out: Array, lr: float) -> float:
    """`plain_pass` for small, clean float arrays. NaN sends the caller the long way round."""
    if (
        type(X) is type(y) is ndarray
        and (X.dtype is y.dtype is theta.dtype is FLOAT64 or X.dtype is y.dtype is theta.dtype is FLOAT32)
        and X.ndim == 2
        and y.ndim == theta.ndim == 1
        and 0 < X.size < SMALL
        and type(l2) is float
        and (
            weights is None
            or (type(weights) is ndarray and weights.dtype is FLOAT64 and weights.shape == y.shape)
        )
    ):
        return plain_pass(X, y, NO_WEIGHTS if weights is None else weights, theta, l2, out, lr)
    return nan


@embeddable(_cost_and_gradient)
def cost_and_gradient(
    X: Any, y: Any, theta: Any, *, reduction: str = "mean", out: Array | None = None,
    loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> tuple[float, Array]:  # fmt: skip
    """J and its gradient, from one pass over X."""
    if type(theta) is ndarray and out is None and loss == "squared" and reduction == "mean":
        slope = np.empty_like(theta)
        if (J := _shortcut(X, y, theta, sample_weight, l2, slope, nan)) == J:
            return J, slope
    return _cost_and_gradient(
        X, y, theta, reduction=reduction, out=out, loss=loss, l2=l2, sample_weight=sample_weight
    )


@embeddable(_batch_step)
def batch_step(
    X: Any, y: Any, theta: Array, lr: float, *,
    reduction: str = "mean", loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> float:  # fmt: skip
    """`theta -= lr * gradient`, in place. Returns J before the step."""
    plain = type(theta) is ndarray and type(lr) is float and loss == "squared" and reduction == "mean"
    if (
        plain
        and lr >= 0
        and theta.flags.writeable
        and (J := _shortcut(X, y, theta, sample_weight, l2, theta, lr)) == J
    ):
        return J
    return _batch_step(X, y, theta, lr, reduction=reduction, loss=loss, l2=l2, sample_weight=sample_weight)
