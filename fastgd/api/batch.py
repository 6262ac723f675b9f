"""The kernels that take all rows at once."""

import math
from typing import Any

import numpy as np

from ..data.summary import Array
from ..kernels.commit import assign, descend
from ..kernels.gradient import GRADIENT, WEIGHT, conclude
from ..kernels.jit import inline
from ..losses import Huber
from .arguments import option, result_dtype, updatable, vector
from .checks import check_theta, check_weight, checked_l2, checked_loss, checked_out, checked_rate
from .embedded import embeddable
from .passes import failed, features_only, pass_predict, pass_sums
from .sources import as_source, is_dask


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


@inline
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


@inline
def _cost_and_gradient(
    X: Any, y: Any, theta: Any, reduction: Any, out: Any, loss: Any, l2: Any, sample_weight: Any
) -> tuple[float, Array]:
    code, values = checked_loss(loss), vector("theta", theta)
    source = as_source(X, y, sample_weight, code, False)
    J, slope = _evaluate(source, values, reduction, code, l2, True)
    result = checked_out(out, len(values), result_dtype(source.X, values))
    assign(result, slope)
    return J, result


@embeddable()
def cost_and_gradient(
    X: Any, y: Any, theta: Any, *, reduction: str = "mean", out: Array | None = None,
    loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> tuple[float, Array]:  # fmt: skip
    """J and its gradient, from one pass over X."""
    return _cost_and_gradient(X, y, theta, reduction, out, loss, l2, sample_weight)


@embeddable()
def gradient(
    X: Any, y: Any, theta: Any, *, reduction: str = "mean", out: Array | None = None,
    loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> Array:  # fmt: skip
    """The gradient of J at `theta`."""
    return _cost_and_gradient(X, y, theta, reduction, out, loss, l2, sample_weight)[1]


@embeddable()
def batch_step(
    X: Any, y: Any, theta: Array, lr: float, *,
    reduction: str = "mean", loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> float:  # fmt: skip
    """`theta -= lr * gradient`, in place. Returns J before the step."""
    code, values, rate = checked_loss(loss), updatable("theta", theta), checked_rate(lr)
    source = as_source(X, y, sample_weight, code, True)
    J, slope = _evaluate(source, values, reduction, code, l2, True)
    if math.isfinite(J) and descend(values, slope, rate):
        return J
    return failed(rate, source, "theta", values)
