"""The kernels that take one row."""

import math
from typing import Any

from ..arguments.arrays import check_theta, may_overlap
from ..arguments.numbers import checked_eps, non_negative, number
from ..arguments.optimizers import as_rule, checked_state
from ..arguments.outputs import by_outputs, outputs_of, theta_for_row, updatable_theta
from ..arguments.sparse import fast_row, is_type_of, one_row
from ..arguments.targets import checked_loss, row_target
from ..compiler import Array, jitable, public_kernel
from ..compiler.inlining import either
from ..errors import refuse
from ..kernels.commit import copy_of
from ..kernels.dense.row import optimise_one, predict_one, step_one
from ..kernels.sparse.row import SparseRow, careful_step, predict_sparse, quick_step
from ..kernels.steps import RowStep
from ..kernels.workspace import count_update, slots_in, updates_in
from ..losses import Loss
from . import outputs
from .passes import failed


def _is_sparse(x: Any) -> bool:
    return isinstance(x, SparseRow) or is_type_of(x, SparseRow)


@jitable
def _predict_dense(x: Array, theta: Array) -> float:
    check_theta(theta, len(x))
    return predict_one(x, theta)


@jitable
def _predict_sparse(x: SparseRow, theta: Array) -> float:
    check_theta(theta, x.n_features)
    return predict_sparse(x, theta)


@jitable
def _update(x: Array, y: float, theta: Array, slots: Array, loss: Loss, step: RowStep, rule: Any) -> float:
    if rule is None:
        return step_one(x, y, theta, loss, step)
    return optimise_one(x, y, theta, slots, loss, step, rule)


@jitable
def _step_dense(
    x: Array, y: float, theta: Array, state: Array, loss: Loss, step: RowStep, rule: Any
) -> float:
    check_theta(theta, len(x))
    slots = slots_in(state, len(theta))
    if may_overlap(x, theta) or (rule is not None and may_overlap(x, state)):
        h = _update(copy_of(x), y, theta, slots, loss, step, rule)
    else:
        h = _update(x, y, theta, slots, loss, step, rule)
    count_update(state, not math.isnan(h))
    return h


@jitable
def _step_sparse(
    x: SparseRow, y: float, theta: Array, state: Array, loss: Loss, step: RowStep, rule: Any
) -> float:
    check_theta(theta, x.n_features)
    if rule is None:
        apart = not (may_overlap(x.data, theta) or may_overlap(x.indices, theta))
        if apart and not (step.l1 or step.l2 or step.eps):
            quick = quick_step(x, y, theta, loss, step)
            if not math.isnan(quick):
                return quick
    h = careful_step(x, y, theta, slots_in(state, len(theta)), loss, step, rule)
    count_update(state, not math.isnan(h))
    return h


@jitable
def _is_nan(h: float) -> bool:
    return math.isnan(h)


@jitable
def _holds_nan(h: Array) -> bool:
    return math.isnan(h[0])


_predict = by_outputs(either("x", _is_sparse, _predict_sparse, _predict_dense), outputs.predict_row)
_step = by_outputs(either("x", _is_sparse, _step_sparse, _step_dense), outputs.step_row)
_gave_nan = either("h", lambda h: getattr(h, "ndim", 0) > 0, _holds_nan, _is_nan)


@public_kernel(copied=True, sparse=fast_row)
def predict_row(x: Any, theta: Any) -> Any:
    """The model's value h for one row.

    Parameters
    ----------
    x : array of shape (n,), SparseRow, or SciPy matrix of one row
    theta : array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept. A 2-D `theta` has such a row for each of k outputs.

    Returns
    -------
    float, or array of shape (k,)

    Examples
    --------
    >>> fastgd.predict_row([1.0, 2.0], [10.0, 3.0, 1.0])
    15.0
    """
    return _predict(one_row(x), theta_for_row(theta))


@public_kernel(failed=_gave_nan, copied=True, sparse=fast_row)
def sgd_step(
    x: Any,
    y: Any,
    theta: Array,
    lr: float,
    *,
    loss: Any = "squared",
    l2: float = 0.0,
    weight: float = 1.0,
    normalized: bool = False,
    eps: float | None = None,
    l1: float = 0.0,
    optimizer: Any = None,
    state: Array | None = None,
    offset: float = 0.0,
) -> Any:
    """One stochastic step on the row `x`, in place, or on an error not at all.

    Parameters
    ----------
    x : array of shape (n,), SparseRow, or SciPy matrix of one row
    y : float
        For k outputs, an array of k values, or a class number with `loss="softmax"`.
    theta : writable float array, shaped as in `predict_row`
    lr : float
        The learning rate.
    loss : str or loss object
    l2 : float
        Adds l2/2·‖coef‖² to the row's loss.
    weight : float
        Multiplies the row's loss.
    normalized : bool
        Divides `lr` by `eps + ‖x‖²`, where an intercept adds 1 to the norm.
    eps : float, optional
        Needed with `normalized`, and in the data's squared units.
    l1 : float
        After the step, `coef` moves towards 0 by lr·l1 and stops there.
    optimizer : Momentum, AdaGrad, Adam, FTRL or a custom optimizer, optional
        None takes plain steps.
    state : array, optional
        From `optimizer_state`. It is updated with `theta`, or not at all.
    offset : float
        Added to h.

    Returns
    -------
    float, or array of shape (k,)
        h before the step.

    Examples
    --------
    >>> theta = np.zeros(2)
    >>> fastgd.sgd_step([2.0], 4.0, theta, 0.1), theta
    (0.0, array([0.4, 0.8]))
    """
    values, formula, rule = updatable_theta(theta), checked_loss(loss), as_rule(optimizer)
    step_size, lasso, ridge = non_negative("lr", lr), non_negative("l1", l1), non_negative("l2", l2)
    features, target, share = one_row(x), row_target(y, formula, outputs_of(values)), number("weight", weight)
    if -math.inf < share < 0:
        refuse("weight must be at least 0", "{}", share)
    memory = checked_state(rule, state, values, step_size, lasso)
    if normalized and len(memory):
        refuse("normalized is for plain steps; an optimizer sets its own scale", "{}", rule)
    step = RowStep(
        step_size,
        lasso,
        ridge,
        updates_in(memory) + 1,
        share,
        checked_eps(normalized, eps),
        number("offset", offset),
    )
    h = _step(features, target, values, memory, formula, step, rule)
    if _gave_nan(h):
        failed(
            step_size,
            normalized,
            None,
            "x",
            features,
            "y",
            target,
            "weight",
            share,
            "offset",
            step.offset,
            "theta",
            values,
            "state",
            memory,
        )
    return h
