"""The kernels in plain NumPy, written to be read beside a textbook.

Each has the name and the signature of the compiled function, computes in float64, and trusts its
arguments. It shares no arithmetic with the kernels, so that each can check the other.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .losses import value_and_slope
from .optimizers import update
from .rls import rls_covariance, rls_step, rls_variance, share_prior

__all__ = [
    "batch_step",
    "cost",
    "cost_and_gradient",
    "draw_order",
    "gradient",
    "lms_filter",
    "minimize",
    "predict",
    "predict_row",
    "rls_covariance",
    "rls_filter",
    "rls_step",
    "rls_variance",
    "sgd_epoch",
    "sgd_step",
]

_Array = NDArray[Any]


def _matrix(X: Any) -> Any:
    if hasattr(X, "n_features"):  # a CSR or a SparseRow
        indptr = getattr(X, "indptr", [0, len(X.data)])
        dense, entries = np.zeros((len(indptr) - 1, X.n_features)), slice(indptr[0], indptr[-1])
        np.add.at(
            dense, (np.repeat(np.arange(len(dense)), np.diff(indptr)), X.indices[entries]), X.data[entries]
        )
        return dense
    if hasattr(X, "tocsr"):
        return X.tocsr().astype(np.float64)
    X = np.asarray(X, dtype=np.float64)
    return X[:, None] if X.ndim == 1 else X


def _row(x: Any) -> Any:
    return (
        x.toarray().reshape(1, -1)
        if hasattr(x, "toarray")
        else _matrix(x if hasattr(x, "n_features") else [x])
    )


def _column(values: Any, m: int) -> _Array:
    return np.ones(m) if values is None else np.asarray(values, dtype=np.float64).reshape(m)


def _targets(y: Any, m: int, theta: Any, loss: Any) -> _Array:
    """With a column for each row of a 2-D `theta`, unless they are classes."""
    many = np.ndim(theta) == 2 and loss != "softmax"
    return np.asarray(y, dtype=np.float64).reshape(m, -1) if many else _column(y, m)


def _result(values: _Array, X: Any, theta: Any, out: _Array | None = None) -> _Array:
    if out is not None:
        out[:] = values
        return out
    single = getattr(X, "dtype", None) == getattr(theta, "dtype", None) == np.float32
    return values.astype(np.float32) if single else values


def _hypothesis(X: Any, theta: Any, offset: Any) -> _Array:
    theta = np.asarray(theta, dtype=np.float64).T
    h = theta[0] + X @ theta[1:] if len(theta) > X.shape[1] else X @ theta
    return h if offset is None else h + np.ravel(offset)


def _objective(
    X: Any, targets: tuple[Any, ...], theta: Any, divisor: float, loss: Any, l2: float
) -> tuple[float, _Array]:
    theta = np.asarray(theta, dtype=np.float64).T
    (y, w, offset), coef = targets, theta[-X.shape[1] :]
    values, slopes = value_and_slope(loss, _hypothesis(X, theta.T, offset), y)
    J, slope = np.sum(w @ values) / divisor, X.T @ (w * slopes.T).T / divisor
    if l2:
        J, slope = J + l2 / 2 * np.sum(coef**2), slope + l2 * coef
    return float(J), np.concatenate([[w @ slopes / divisor], slope])[-len(theta) :].T


def predict(X: Any, theta: Any, *, out: _Array | None = None, offset: Any = None) -> _Array:
    return _result(_hypothesis(_matrix(X), theta, offset), X, theta, out)


def predict_row(x: Any, theta: Any) -> Any:
    h = _hypothesis(_row(x), theta, None)[0]
    return h if h.ndim else float(h)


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
    offset: Any = None,
) -> tuple[float, _Array]:
    A = _matrix(X)
    w = _column(sample_weight, A.shape[0])
    divisor = {"mean": w.sum(), "sum": 1.0}[reduction]
    J, slope = _objective(A, (_targets(y, len(w), theta, loss), w, offset), theta, divisor, loss, l2)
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
    l1: float = 0.0,
    offset: Any = None,
) -> float:
    J, _ = cost_and_gradient(
        X, y, theta, reduction=reduction, loss=loss, l2=l2, sample_weight=sample_weight, offset=offset
    )
    return J + l1 * float(np.abs(theta)[..., -_matrix(X).shape[1] :].sum()) if l1 else J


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
    offset: Any = None,
) -> _Array:
    objective: dict[str, Any] = {"loss": loss, "l2": l2, "sample_weight": sample_weight, "offset": offset}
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
    l1: float = 0.0,
    optimizer: Any = None,
    state: _Array | None = None,
    offset: Any = None,
) -> float:
    objective: dict[str, Any] = {
        "reduction": reduction,
        "loss": loss,
        "l2": l2,
        "sample_weight": sample_weight,
        "offset": offset,
    }
    J = cost(X, y, theta, l1=l1, **objective)
    update(theta, gradient(X, y, theta, **objective), lr, _matrix(X).shape[1], l1, optimizer, state)
    return J


def sgd_step(
    x: Any,
    y: Any,
    theta: _Array,
    lr: float,
    *,
    loss: Any = "squared",
    l2: float = 0.0,
    weight: float = 1.0,
    normalized: bool = False,
    eps: float | None = None,
    l1: float = 0.0,
    optimizer: Any = None,
    state: _Array | None = None,
    offset: float = 0.0,
) -> Any:
    row, h = _row(x), predict_row(x, theta) + offset
    if normalized:
        x0 = theta.shape[-1] - row.shape[1]
        lr = lr / (eps + x0**2 + np.sum(row**2))
    g = _objective(row, (_targets(y, 1, theta, loss), _column(weight, 1), offset), theta, 1.0, loss, l2)[1]
    update(theta, g, lr, row.shape[1], l1, optimizer, state)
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
    lr: Any,
    *,
    batch_size: int = 1,
    sampling: str = "shuffle",
    rng: np.random.Generator | None = None,
    order: Any = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    l1: float = 0.0,
    optimizer: Any = None,
    state: _Array | None = None,
    out: _Array | None = None,
    offset: Any = None,
) -> float:
    X = _matrix(X)
    m = X.shape[0]
    y, w = _targets(y, m, theta, loss), _column(sample_weight, m)
    order = draw_order(m, sampling=sampling, rng=rng) if order is None else np.asarray(order)
    total = 0.0
    starts = range(0, len(order), batch_size)
    for start, step in zip(starts, np.broadcast_to(lr, len(starts)), strict=True):
        batch = order[start : start + batch_size]
        targets = y[batch], w[batch], None if offset is None else _column(offset, m)[batch]
        if out is not None:
            out[start : start + batch_size] = _hypothesis(X[batch], theta, targets[2])
        total += _objective(X[batch], targets, theta, 1.0, loss, 0.0)[0]
        g = _objective(X[batch], targets, theta, len(batch), loss, l2)[1]
        update(theta, g, step, X.shape[1], l1, optimizer, state)
    return total / len(order)


def minimize(
    X: Any,
    y: Any,
    theta: _Array,
    *,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float = 1e-10,
    max_iter: int = 100,
    stderr: _Array | None = None,
) -> tuple[float, bool]:
    """Newton's method with halved steps, and curvatures by differences. `converged` is an estimate."""
    X, options = _matrix(X), {"loss": loss, "l2": l2, "sample_weight": sample_weight, "offset": offset}
    (m, n), point, converged = X.shape, theta.astype(np.float64), False
    A, y, w = np.c_[np.ones(m), X][:, -len(theta) :], _column(y, m), _column(sample_weight, m)
    ridge = l2 * np.diag(np.arange(len(theta)) >= len(theta) - n)

    def curvature(h: _Array, target: _Array) -> _Array:
        return (
            value_and_slope(loss, h + 1e-5, target)[1] - value_and_slope(loss, h - 1e-5, target)[1]
        ) / 2e-5

    for _ in range(max_iter):
        now, slope = cost_and_gradient(X, y, point, **options)
        h = predict(X, point, offset=offset)
        step = np.linalg.lstsq((A.T * (w * (curvature(h, y) + 1e-12))) @ A / w.sum() + ridge, slope)[0]
        converged = bool(step @ slope <= tol * abs(now))
        while not cost(X, y, point - step, **options) <= now + 1e-14 * abs(now):
            step /= 2
        point -= step
        if converged:
            break
    theta[:] = point
    if stderr is not None:
        h = predict(X, point, offset=offset)
        power = {"poisson": 1, "gamma": 2}.get(loss, getattr(loss, "power", 0))
        expected = curvature(h, np.exp(h) if power else y)
        pearson = w @ (value_and_slope(loss, h, y)[1] ** 2 / expected) / (np.count_nonzero(w) - len(theta))
        dispersion = 1.0 if loss == "logistic" or power == 1 else pearson
        stderr[:] = np.sqrt(dispersion * np.linalg.inv((A.T * (w * expected)) @ A).diagonal())
    return cost(X, y, point, **options), converged


def lms_filter(
    signal: Any,
    desired: Any,
    taps: _Array,
    lr: Any,
    *,
    normalized: bool = False,
    eps: float | None = None,
    history: _Array | None = None,
    l2: float = 0.0,
    out: tuple[_Array, _Array] | None = None,
) -> tuple[_Array, _Array]:
    lrs = np.broadcast_to(lr, len(signal))

    def step(t: int, x: _Array, y: float) -> float:
        return sgd_step(x, y, taps, lrs[t], l2=l2, normalized=normalized, eps=eps)

    return _filter(step, signal, desired, taps, history, out)


def rls_filter(
    signal: Any,
    desired: Any,
    taps: _Array,
    state: _Array,
    *,
    forget: float = 1.0,
    history: _Array | None = None,
    out: tuple[_Array, _Array] | None = None,
) -> tuple[_Array, _Array]:
    def step(t: int, x: _Array, y: float) -> float:
        share_prior(state, x)
        return rls_step(x, y, taps, state, forget=forget)

    return _filter(step, signal, desired, taps, history, out)


def _filter(
    step: Any, signal: Any, desired: Any, taps: _Array, history: _Array | None, out: Any
) -> tuple[_Array, _Array]:
    n = len(taps)
    samples = np.concatenate([np.zeros(n - 1) if history is None else history, signal], dtype=np.float64)
    desired, output = np.asarray(desired, dtype=np.float64), np.empty(len(signal))
    for t in range(len(signal)):
        newest_first = samples[t : t + n][::-1]
        output[t] = step(t, newest_first, desired[t])
    if history is not None:
        history[:] = samples[len(signal) :]
    if out is not None:
        out[0][:], out[1][:] = output, desired - output
        return out
    return _result(output, signal, taps), _result(desired - output, signal, taps)
