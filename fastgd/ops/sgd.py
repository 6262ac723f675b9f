"""An epoch of stochastic steps, and the order of its rows."""

import math
from typing import Any

import numpy as np

from ..arguments.arrays import check_theta, updatable
from ..arguments.numbers import checked_batch_size, non_negative, option, whole
from ..arguments.random import check_generator, check_row_count, checked_order, uniform
from ..arguments.sources import as_source
from ..arguments.targets import checked_loss
from ..compiler import Array, embeddable, jitable, with_fast_path
from ..kernels.buffers import padded
from ..kernels.commit import assign, copy_of, storable
from ..kernels.sampling import CYCLIC, order_from
from ..kernels.steps import Step
from .passes import SMALL, failed, pass_epoch, sequential


@embeddable
def draw_order(m: int, *, sampling: str = "shuffle", rng: np.random.Generator | int | None = None) -> Array:
    """The m row numbers that an epoch visits.

    Parameters
    ----------
    m : int
    sampling : {"shuffle", "replace", "cyclic"}
        A permutation, m independent draws, or 0…m − 1.
    rng : numpy.random.Generator or int, optional
        A seed gives the same order on any processor. None means fresh entropy.

    Returns
    -------
    int64 array of shape (m,)

    Examples
    --------
    >>> fastgd.draw_order(10, rng=7)
    array([4, 1, 3, 8, 2, 7, 6, 9, 0, 5])
    """
    count, kind = whole("m", m), option("sampling", sampling)
    check_row_count(count)
    return order_from(count, kind, 0.0 if kind == CYCLIC else uniform(rng)).astype(np.int64)


@embeddable
def sgd_epoch(
    X: Any,
    y: Any,
    theta: Array,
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
    """Visits the rows and updates `theta` after each batch, in place, or on an error not at all.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (m, n)
    y, loss, l2, sample_weight
        As in `cost`.
    theta : writable float array of shape (n + 1,) or (n,)
    lr : float
        The learning rate.
    batch_size : int
        Rows for each update, which uses their mean gradient.
    sampling : {"shuffle", "replace", "cyclic"}
        As in `draw_order`.
    rng : numpy.random.Generator, optional
        Not a seed, which in a loop would repeat its order.
    order : array of int, optional
        The rows to visit, as many as you like. It overrides `sampling` and `rng`.

    Returns
    -------
    float
        The mean weighted loss of the visits, each taken before its own update.

    Examples
    --------
    >>> theta = np.zeros(1)
    >>> round(fastgd.sgd_epoch([[1.0], [2.0]], [2.0, 4.0], theta, 0.1, sampling="cyclic"), 2), theta
    (4.24, array([0.92]))
    """
    # Drawn here, so that a failed epoch is explained on the order on which it failed.
    kind, draw = CYCLIC, 0.0
    if order is None:
        check_generator(rng)
        kind = option("sampling", sampling)
        draw = 0.0 if kind == CYCLIC else uniform(rng)
    return _epoch(X, y, theta, lr, batch_size, kind, draw, order, l2, sample_weight, loss=loss)


@jitable
@with_fast_path(SMALL, failed=math.isnan)
def _epoch(
    X: Any,
    y: Any,
    theta: Array,
    lr: float,
    batch_size: int,
    sampling: int,
    draw: float,
    order: Any,
    l2: float,
    sample_weight: Any,
    loss: Any,
) -> float:
    formula, values, step_size = checked_loss(loss), updatable("theta", theta), non_negative("lr", lr)
    rows = sequential(as_source(X, y, sample_weight, formula, True))
    check_theta(values, rows.n_features)
    check_row_count(rows.n_rows)
    l2_decay, updated = np.empty(padded(rows.n_features)), copy_of(values)
    l2_decay.fill(1 - step_size * non_negative("l2", l2))
    step = Step(step_size, checked_batch_size(batch_size), l2_decay, None, None)
    visits = order_from(rows.n_rows, sampling, draw) if order is None else checked_order(order, rows.n_rows)
    total = pass_epoch(rows, visits, updated, formula, step)
    if not (math.isfinite(total) and storable(values, updated)):
        return failed(step_size, False, rows, "theta", values)
    assign(values, updated)
    return total / len(visits)
