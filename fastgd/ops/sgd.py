"""An epoch of stochastic steps, and the order of its rows."""

import math
from typing import Any

import numpy as np

from ..arguments.arrays import check_theta, checked_out
from ..arguments.numbers import checked_batch_size, non_negative, option, whole
from ..arguments.optimizers import as_rule, checked_lrs, checked_state
from ..arguments.outputs import by_outputs, outputs_of, updatable_theta
from ..arguments.random import check_generator, check_row_count, checked_order, uniform
from ..arguments.sources import as_source
from ..arguments.sparse import fast_matrix
from ..arguments.targets import checked_loss
from ..compiler import Array, embeddable, jitable, with_fast_path
from ..kernels.commit import assign
from ..kernels.sampling import CYCLIC, order_from
from ..kernels.steps import Step, no_values
from ..kernels.workspace import checkout, commit, updates_in
from ..losses import Loss
from . import outputs
from .few_rows import can_narrow, check_visited, only_used_columns, sparse_matrix
from .passes import SMALL, failed, is_long_epoch, pass_epoch, sequential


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
    lr: float | Array,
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
    state: Array | None = None,
    out: Array | None = None,
    offset: Any = None,
) -> float:
    """Visits the rows and updates `theta` after each batch, in place, or on an error not at all.

    Parameters
    ----------
    X : array, table, CSR or SciPy matrix of shape (m, n)
    y, loss, l2, sample_weight, offset
        As in `cost`.
    theta : writable float array, shaped as in `cost`
    lr : float or array
        The learning rate, or one for each update.
    batch_size : int
        Rows for each update, which uses their mean gradient.
    sampling : {"shuffle", "replace", "cyclic"}
        As in `draw_order`.
    rng : numpy.random.Generator, optional
        Not a seed, which in a loop would repeat its order.
    order : array of int, optional
        The rows to visit, as many as you like. It overrides `sampling` and `rng`.
    l1, optimizer, state
        As in `batch_step`.
    out : array, optional
        Gets each visit's h, from before its update.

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
    return _epoch(
        X,
        y,
        theta,
        lr,
        order,
        batch_size=batch_size,
        sampling=kind,
        draw=draw,
        loss=loss,
        l1=l1,
        l2=l2,
        sample_weight=sample_weight,
        optimizer=optimizer,
        state=state,
        out=out,
        offset=offset,
    )


@jitable
def _run_one(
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
    """Returns the sum of the losses, or NaN and changes nothing."""
    result = no_values() if out is None else checked_out(out, len(order), np.float64)
    h = no_values() if out is None else np.empty(len(order))
    recorded = Step(step.lr, step.batch_size, step.l1, step.l2, step.lrs, h, step.done, None)
    if sparse is not None and can_narrow(sparse, order, step.l1, step.l2, rule):
        part, places = only_used_columns(rows, order, len(theta) - rows.n_features)
        work = checkout(theta, state, places)
        total = pass_epoch(part, order_from(len(order), CYCLIC, 0.0), work, loss, recorded, rule)
    else:
        places = np.empty(0, np.int64)
        work = checkout(theta, state, places)
        total = pass_epoch(rows, order, work, loss, recorded, rule)
    if not (
        math.isfinite(total) and commit(work, theta, state, places, (len(order) - 1) // step.batch_size + 1)
    ):
        return math.nan
    assign(result, h)
    return total


_run = by_outputs(_run_one, outputs.run_epoch)


@jitable
@with_fast_path(SMALL, failed=math.isnan, sparse=fast_matrix, is_long=is_long_epoch)
def _epoch(
    X: Any,
    y: Any,
    theta: Array,
    lr: float | Array,
    order: Any,
    *,
    batch_size: int,
    sampling: int,
    draw: float,
    loss: Any,
    l1: float,
    l2: float,
    sample_weight: Any,
    optimizer: Any,
    state: Array | None,
    out: Array | None,
    offset: Any,
) -> float:
    formula, rule, values = checked_loss(loss), as_rule(optimizer), updatable_theta(theta)
    size, lasso, ridge = checked_batch_size(batch_size), non_negative("l1", l1), non_negative("l2", l2)
    rows = sequential(as_source(X, (y, sample_weight, offset), formula, True, outputs_of(values), False))
    check_theta(values, rows.n_features)
    check_row_count(rows.n_rows)
    visits = order_from(rows.n_rows, sampling, draw) if order is None else checked_order(order, rows.n_rows)
    check_visited(rows, visits)
    updates = (len(visits) - 1) // size + 1
    least_lr, lrs = checked_lrs(lr, updates)
    memory = checked_state(rule, state, values, least_lr, lasso)
    step = Step(least_lr, size, lasso, ridge, lrs, no_values(), updates_in(memory), None)
    total = _run(rows, sparse_matrix(rows), visits, values, memory, formula, step, rule, out)
    if math.isnan(total):
        return failed(least_lr, False, rows, "theta", values, "state", memory)
    return total / len(visits)
