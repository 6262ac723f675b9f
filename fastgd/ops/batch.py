"""The kernels that take all rows at once."""

import math
from typing import Any

from ..arguments.arrays import check_theta, checked_out, result_dtype
from ..arguments.labels import check_pair
from ..arguments.numbers import non_negative, option
from ..arguments.optimizers import as_rule, checked_state
from ..arguments.outputs import by_outputs, checked_theta, outputs_of, updatable_theta
from ..arguments.sources import as_source, features_only
from ..arguments.sparse import ALL_ROWS, fast_matrix
from ..arguments.targets import check_weight, checked_loss
from ..compiler import Array, jitable, public_kernel
from ..kernels.commit import assign, descend
from ..kernels.dense.optimise import optimise
from ..kernels.steps import RowStep
from ..kernels.sums import GRADIENT, WEIGHT, finish_gradient
from ..kernels.workspace import checkout, commit, count_update, slots_in, updates_in
from ..losses import Loss
from . import outputs
from .few_rows import can_narrow, only_used_columns, sparse_matrix
from .passes import SMALL, failed, pass_predict, pass_sums

predict_source = by_outputs(pass_predict, outputs.predict)


@public_kernel(max_size=SMALL, sparse=fast_matrix)
def predict(X: Any, theta: Any, *, out: Array | None = None, offset: Any = None) -> Array:
    """The model's value h for each row of X.

    Parameters
    ----------
    X : array, table, sparse matrix, Dask array or device array of shape (m, n)
    theta : array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept. A 2-D `theta` has such a row for each of k
        outputs, and h is then (m, k).
    out : array of the shape of h, optional
        Gets the result.
    offset : array of shape (m,) or float, optional
        Added to h.

    Returns
    -------
    array of shape (m,)
        Lazy for a Dask array, and on the device for a device array.

    Examples
    --------
    >>> fastgd.predict([[1.0], [2.0]], [10.0, 3.0])
    array([13., 16.])
    """
    source, values = features_only(X), checked_theta(theta)
    check_theta(values, source.n_features)
    check_pair("X", X, "offset", offset)
    return predict_source(source, values, out, offset)


@jitable
def _evaluate_one(
    source: Any, theta: Array, mean: bool, loss: Loss, penalties: Any, gradient: bool
) -> tuple[float, Array]:
    l1, l2, n = non_negative("l1", penalties[0]), non_negative("l2", penalties[1]), source.n_features
    check_theta(theta, n)
    sums = pass_sums(source, theta, loss, gradient)
    if mean:
        check_weight(sums[WEIGHT])
    return finish_gradient(sums, theta, mean, l1, l2, n), sums[GRADIENT + n + 1 - len(theta) :]


@jitable
def _evaluate_one_into(
    out: Any, source: Any, theta: Array, mean: bool, loss: Loss, l2: Any
) -> tuple[float, Array]:
    J, slope = _evaluate_one(source, theta, mean, loss, (0.0, l2), True)
    result = checked_out(out, len(theta), result_dtype(source.dtype, theta))
    assign(result, slope)
    return J, result


_evaluate = by_outputs(_evaluate_one, outputs.evaluate)
_evaluate_into = by_outputs(_evaluate_one_into, outputs.evaluate_into)


@public_kernel(max_size=SMALL, sparse=fast_matrix)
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
    """The cost J at `theta`.

    Parameters
    ----------
    X : array, table, sparse matrix, Dask array or device array of shape (m, n)
    y : array of shape (m,)
    theta : array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept. A 2-D `theta` has such a row for each of k
        outputs. Then y is (m, k), or holds class numbers for `loss="softmax"`.
    reduction : {"mean", "sum"}
        Whether the sum of the losses is divided by the sum of the weights.
    loss : str or loss object
    l2 : float
        Adds l2/2·‖coef‖².
    sample_weight : array of shape (m,), optional
    l1 : float
        Adds l1·‖coef‖₁.
    offset : array of shape (m,), optional
        Added to h.

    Returns
    -------
    float

    Examples
    --------
    >>> fastgd.cost([[1.0], [2.0]], [2.0, 4.0], [0.0])
    5.0
    """
    formula, values, mean = checked_loss(loss), checked_theta(theta), option("reduction", reduction)
    source = as_source(X, (y, sample_weight, offset), formula, False, outputs_of(values))
    return _evaluate(source, values, mean, formula, (l1, l2), False)[0]


@public_kernel(max_size=SMALL, sparse=fast_matrix)
def gradient(
    X: Any,
    y: Any,
    theta: Any,
    *,
    reduction: str = "mean",
    out: Array | None = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
) -> Array:
    """The gradient of J at `theta`, from one read of X.

    Parameters
    ----------
    X, y, theta, reduction, loss, l2, sample_weight, offset
        As in `cost`.
    out : array of the shape of `theta`, optional
        Gets the result.

    Returns
    -------
    array of the shape of `theta`

    Examples
    --------
    >>> fastgd.gradient([[1.0], [2.0]], [2.0, 4.0], [0.0, 0.0])
    array([-3., -5.])
    """
    formula, values, mean = checked_loss(loss), checked_theta(theta), option("reduction", reduction)
    source = as_source(X, (y, sample_weight, offset), formula, False, outputs_of(values))
    return _evaluate_into(out, source, values, mean, formula, l2)[1]


@public_kernel(max_size=SMALL, sparse=fast_matrix)
def cost_and_gradient(
    X: Any,
    y: Any,
    theta: Any,
    *,
    reduction: str = "mean",
    out: Array | None = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
) -> tuple[float, Array]:
    """J and its gradient, from one read of X.

    Parameters
    ----------
    X, y, theta, reduction, out, loss, l2, sample_weight, offset
        As in `gradient`.

    Returns
    -------
    cost : float
    gradient : array of the shape of `theta`

    Examples
    --------
    >>> fastgd.cost_and_gradient([[1.0], [2.0]], [2.0, 4.0], [0.0, 0.0])
    (5.0, array([-3., -5.]))
    """
    formula, values, mean = checked_loss(loss), checked_theta(theta), option("reduction", reduction)
    source = as_source(X, (y, sample_weight, offset), formula, False, outputs_of(values))
    return _evaluate_into(out, source, values, mean, formula, l2)


@jitable
def _step(source: Any, theta: Array, slots: Array, mean: bool, loss: Loss, step: RowStep, rule: Any) -> float:
    """Returns J, or NaN and changes nothing."""
    J, g = _evaluate_one(source, theta, mean, loss, (step.l1, step.l2), True)
    n = source.n_features
    if rule is None:
        done = math.isfinite(J) and descend(theta, g, step.lr, step.l1, n)
    else:
        done = math.isfinite(J) and optimise(
            rule, theta, slots, g[len(g) - n :], (g[0], 1.0, 0.0), (step.lr, step.t)
        )
    return J if done else math.nan


@jitable
def _update_one(
    source: Any, sparse: Any, theta: Array, state: Array, mean: bool, loss: Loss, step: RowStep, rule: Any
) -> float:
    """`_step` on `theta` and the state, or on just the part of them that sparse rows use."""
    if sparse is not None and can_narrow(sparse, ALL_ROWS, step.l1, step.l2, rule):
        part, places = only_used_columns(source, ALL_ROWS, len(theta) - source.n_features)
        work = checkout(theta, state, places)
        J = _step(part, work[:, 0], work[:, 1:].T, mean, loss, step, rule)
        return J if not math.isnan(J) and commit(work, theta, state, places, 1) else math.nan
    J = _step(source, theta, slots_in(state, len(theta)), mean, loss, step, rule)
    count_update(state, not math.isnan(J))
    return J


_update = by_outputs(_update_one, outputs.update)


@public_kernel(max_size=SMALL, sparse=fast_matrix, failed=math.isnan)
def batch_step(
    X: Any,
    y: Any,
    theta: Array,
    lr: float,
    *,
    reduction: str = "mean",
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    l1: float = 0.0,
    optimizer: Any = None,
    state: Array | None = None,
    offset: Any = None,
) -> float:
    """`theta -= lr * gradient`, in place, or on an error not at all.

    Parameters
    ----------
    X, y, reduction, loss, l2, sample_weight, offset
        As in `cost`.
    theta : writable float array, shaped as in `cost`
    lr : float
        The learning rate.
    l1 : float
        Adds l1·‖coef‖₁ to J. After the step, `coef` moves towards 0 by lr·l1 and stops there.
    optimizer : Momentum, AdaGrad, Adam, FTRL or a custom optimizer, optional
        None takes plain steps.
    state : array, optional
        From `optimizer_state`. It is updated with `theta`, or not at all.

    Returns
    -------
    float
        J before the step.

    Examples
    --------
    >>> theta = np.zeros(2)
    >>> fastgd.batch_step([[1.0], [2.0]], [2.0, 4.0], theta, 0.1), theta
    (5.0, array([0.3, 0.5]))
    """
    formula, rule, values = checked_loss(loss), as_rule(optimizer), updatable_theta(theta)
    step_size, lasso, ridge = non_negative("lr", lr), non_negative("l1", l1), non_negative("l2", l2)
    source = as_source(X, (y, sample_weight, offset), formula, True, outputs_of(values))
    mean = option("reduction", reduction)
    check_theta(values, source.n_features)
    memory = checked_state(rule, state, values, step_size, lasso)
    step = RowStep(step_size, lasso, ridge, updates_in(memory) + 1, 1.0, 0.0, 0.0)
    J = _update(source, sparse_matrix(source), values, memory, mean, formula, step, rule)
    return failed(step_size, False, source, "theta", values, "state", memory) if math.isnan(J) else J
