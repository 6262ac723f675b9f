"""The kernels that take rows one by one, or in batches."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..arguments.arrays import (
    FLOAT32,
    FLOAT64,
    generator,
    number,
    option,
    refuse,
    refuse_entry,
    row,
    row_numbers,
    uniform,
    updatable,
    whole,
)
from ..arguments.checks import check_theta, checked_eps, checked_l2, checked_loss, checked_rate
from ..arguments.sources import as_source
from ..compiler.jit import jitable
from ..data.summary import Array
from ..kernels.buffers import padded
from ..kernels.commit import assign, storable
from ..kernels.dense.row import predict_one, step_one
from ..kernels.sampling import CYCLIC, MAX_ROWS, ROW_NUMBER, order_from
from ..kernels.scan import all_below
from ..kernels.shortcuts import plain_sgd_step
from ..losses import LOGISTIC, Huber
from .embedded import embeddable
from .passes import failed, pass_epoch, sequential


@jitable
def _checked_row(x: Any, theta: Array) -> Array:
    features = row("x", x)
    if not len(features):
        refuse("x is empty; it needs at least one feature", "shape {}", features.shape)
    check_theta(theta, len(features))
    return features


@embeddable()
def predict_row(x: Any, theta: Any) -> float:
    """The model's value h for one row."""
    values = row("theta", theta)
    return predict_one(_checked_row(x, values), values)


def _sgd_step(
    x: Any, y: float, theta: Array, lr: float, *, loss: str | Huber = "squared", l2: float = 0.0,
    weight: float = 1.0, normalized: bool = False, eps: float | None = None,
) -> float:  # fmt: skip
    values = row("theta", updatable("theta", theta))
    code, rate = checked_loss(loss), checked_rate(lr)
    features, target, mass = _checked_row(x, values), number("y", y), number("weight", weight)
    if -math.inf < mass < 0:
        refuse("weight must be at least 0", "{}", mass)
    if code[0] == LOGISTIC and math.isfinite(target) and not 0 <= target <= 1:
        refuse("y must be from 0 to 1 for logistic loss", "{}", target)
    h = step_one(features, target, values, code, rate, checked_l2(l2), mass, checked_eps(normalized, eps))
    return (
        failed(rate, None, "x", features, "y", target, "weight", mass, "theta", values)
        if math.isnan(h)
        else h
    )


_REALS = frozenset({float, int, np.float64, np.float32, np.int64})


@embeddable(_sgd_step)
def sgd_step(
    x: Any, y: float, theta: Array, lr: float, *, loss: str | Huber = "squared", l2: float = 0.0,
    weight: float = 1.0, normalized: bool = False, eps: float | None = None,
) -> float:  # fmt: skip
    """One step of the LMS rule on the row `x`, in place. Returns h before the step."""
    if (
        type(x) is type(theta) is ndarray
        and type(lr) is type(l2) is type(weight) is float
        and type(y) in _REALS
        and normalized is False
        and eps is None
        and loss == "squared"
        and (x.dtype is theta.dtype is FLOAT64 or x.dtype is theta.dtype is FLOAT32)
        and x.ndim == theta.ndim == 1
        and theta.flags.writeable
        and (h := plain_sgd_step(x, float(y), theta, lr, l2, weight)) == h
    ):
        return h
    return _sgd_step(x, y, theta, lr, loss=loss, l2=l2, weight=weight, normalized=normalized, eps=eps)


@jitable
def _draw(m: int, sampling: Any, rng: Any) -> Array:
    kind = option("sampling", sampling)
    return order_from(m, kind, 0.0 if kind == CYCLIC else uniform(rng))


@jitable
def check_row_count(m: int) -> None:
    if not 1 <= m <= MAX_ROWS:
        refuse("m, the number of rows to order, must be from 1 to 4,294,967,295", "{}", m)


@embeddable()
def draw_order(m: int, *, sampling: str = "shuffle", rng: np.random.Generator | int | None = None) -> Array:
    """The m row numbers that an epoch visits. A seed gives the same order on any processor."""
    count = whole("m", m)
    check_row_count(count)
    return _draw(count, sampling, rng).astype(np.int64)


@jitable
def _checked_order(order: Any, m: int) -> Array:
    visits = row_numbers(order)
    if not len(visits):
        refuse("order is empty; it needs at least one row", "shape {}", visits.shape)
    if not all_below(visits, m):
        refuse_entry("order must hold row numbers from 0 to m − 1", visits, 0, m - 1, "position")
    return visits.astype(ROW_NUMBER)


@jitable
def checked_batch_size(batch_size: Any) -> int:
    size = whole("batch_size", batch_size)
    if size < 1:
        refuse("batch_size must be at least 1", "{}", size)
    return min(size, 1 << 62)


@embeddable()
def sgd_epoch(
    X: Any, y: Any, theta: Array, lr: float, *, batch_size: int = 1, sampling: str = "shuffle",
    rng: np.random.Generator | None = None, order: Any = None,
    loss: str | Huber = "squared", l2: float = 0.0, sample_weight: Any = None,
) -> float:  # fmt: skip
    """Visits the rows in `order`, updating `theta` in place after each batch.

    Returns the mean weighted loss of the visits, each taken before its own update.
    """
    code, values, rate = checked_loss(loss), updatable("theta", theta), checked_rate(lr)
    rows, size = sequential(as_source(X, y, sample_weight, code, True)), checked_batch_size(batch_size)
    check_theta(values, rows.n_features)
    check_row_count(rows.n_rows)
    keep = np.full(padded(rows.n_features), 1 - rate * checked_l2(l2))
    visits = (
        _draw(rows.n_rows, sampling, generator(rng)) if order is None else _checked_order(order, rows.n_rows)
    )
    updated = values.astype(np.float64)
    total = pass_epoch(rows, updated, visits, code, rate, keep, size)
    if not (math.isfinite(total) and storable(values, updated)):
        return failed(rate, rows, "theta", values)
    assign(values, updated)
    return total / len(visits)
