"""The kernels in plain NumPy, written to be read beside a textbook.

Each has the name and the signature of its compiled twin, computes in float64, and trusts its
arguments. It shares no arithmetic with the kernels, so that each can check the other.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .losses import value_and_slope

__all__ = [
    "batch_step",
    "cost",
    "cost_and_gradient",
    "draw_order",
    "gradient",
    "lms_filter",
    "predict",
    "predict_row",
    "sgd_epoch",
    "sgd_step",
]

_Array = NDArray[Any]


def _matrix(X: Any) -> Any:
    if hasattr(X, "tocsr"):
        return X.tocsr().astype(np.float64)
    X = np.asarray(X, dtype=np.float64)
    return X[:, None] if X.ndim == 1 else X


def _column(values: Any, m: int) -> _Array:
    return np.ones(m) if values is None else np.asarray(values, dtype=np.float64).reshape(m)


def _result(values: _Array, X: Any, theta: Any, out: _Array | None = None) -> _Array:
    if out is not None:
        out[:] = values
        return out
    single = getattr(X, "dtype", None) == getattr(theta, "dtype", None) == np.float32
    return values.astype(np.float32) if single else values


def _hypothesis(X: Any, theta: Any) -> _Array:
    theta = np.asarray(theta, dtype=np.float64)
    return theta[0] + X @ theta[1:] if len(theta) > X.shape[1] else X @ theta


def _objective(
    X: Any, y: _Array, w: _Array, theta: Any, divisor: float, loss: Any, l2: float
) -> tuple[float, _Array]:
    theta = np.asarray(theta, dtype=np.float64)
    coef = theta[-X.shape[1] :]
    values, slopes = value_and_slope(loss, _hypothesis(X, theta), y)
    J, slope = w @ values / divisor, X.T @ (w * slopes) / divisor
    if l2:
        J, slope = J + l2 / 2 * coef @ coef, slope + l2 * coef
    return float(J), np.append(w @ slopes / divisor, slope)[-len(theta) :]


def predict(X: Any, theta: Any, *, out: _Array | None = None) -> _Array:
    return _result(_hypothesis(_matrix(X), theta), X, theta, out)


def predict_row(x: Any, theta: Any) -> float:
    return float(_hypothesis(_matrix([x]), theta)[0])


def cost_and_gradient(
    X: Any,
    y: Any,
    theta: Any,
    *,
    reduction: str = "mean",
    out: _Array | None = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
) -> tuple[float, _Array]:
    A = _matrix(X)
    w = _column(sample_weight, A.shape[0])
    divisor = {"mean": w.sum(), "sum": 1.0}[reduction]
    J, slope = _objective(A, _column(y, len(w)), w, theta, divisor, loss, l2)
    return J, _result(slope, X, theta, out)


def cost(
    X: Any,
    y: Any,
    theta: Any,
    *,
    reduction: str = "mean",
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
) -> float:
    return cost_and_gradient(X, y, theta, reduction=reduction, loss=loss, l2=l2, sample_weight=sample_weight)[
        0
    ]


def gradient(
    X: Any,
    y: Any,
    theta: Any,
    *,
    reduction: str = "mean",
    out: _Array | None = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
) -> _Array:
    objective: dict[str, Any] = {"loss": loss, "l2": l2, "sample_weight": sample_weight}
    return cost_and_gradient(X, y, theta, reduction=reduction, out=out, **objective)[1]


def batch_step(
    X: Any,
    y: Any,
    theta: _Array,
    lr: float,
    *,
    reduction: str = "mean",
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
) -> float:
    J, slope = cost_and_gradient(
        X, y, theta, reduction=reduction, loss=loss, l2=l2, sample_weight=sample_weight
    )
    theta -= lr * slope
    return J


def sgd_step(
    x: Any,
    y: float,
    theta: _Array,
    lr: float,
    *,
    loss: Any = "squared",
    l2: float = 0.0,
    weight: float = 1.0,
    normalized: bool = False,
    eps: float | None = None,
) -> float:
    row, h = _matrix([x]), predict_row(x, theta)
    if normalized:
        x0 = len(theta) - row.shape[1]
        lr = lr / (eps + x0**2 + np.sum(row**2))
    theta -= lr * _objective(row, _column(y, 1), _column(weight, 1), theta, 1.0, loss, l2)[1]
    return h


def draw_order(m: int, *, sampling: str = "shuffle", rng: np.random.Generator | int | None = None) -> _Array:
    if sampling == "cyclic":
        return np.arange(m)
    rng = np.random.default_rng(rng)
    return rng.integers(m, size=m) if sampling == "replace" else rng.permutation(m)


def sgd_epoch(
    X: Any,
    y: Any,
    theta: _Array,
    lr: float,
    *,
    batch_size: int = 1,
    sampling: str = "shuffle",
    rng: np.random.Generator | None = None,
    order: Any = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
) -> float:
    X = _matrix(X)
    m = X.shape[0]
    y, w = _column(y, m), _column(sample_weight, m)
    order = draw_order(m, sampling=sampling, rng=rng) if order is None else np.asarray(order)
    total = 0.0
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        total += _objective(X[batch], y[batch], w[batch], theta, 1.0, loss, 0.0)[0]
        theta -= lr * _objective(X[batch], y[batch], w[batch], theta, len(batch), loss, l2)[1]
    return total / len(order)


def lms_filter(
    signal: Any,
    desired: Any,
    taps: _Array,
    lr: float,
    *,
    normalized: bool = False,
    eps: float | None = None,
    history: _Array | None = None,
) -> tuple[_Array, _Array]:
    n = len(taps)
    samples = np.concatenate([np.zeros(n - 1) if history is None else history, signal], dtype=np.float64)
    desired, output = np.asarray(desired, dtype=np.float64), np.empty(len(signal))
    for t in range(len(signal)):
        newest_first = samples[t : t + n][::-1]
        output[t] = sgd_step(newest_first, desired[t], taps, lr, normalized=normalized, eps=eps)
    if history is not None:
        history[:] = samples[len(signal) :]
    return _result(output, signal, taps), _result(desired - output, signal, taps)
