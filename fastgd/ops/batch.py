"""The kernels that take all rows at once."""

import math
from typing import Any

from ..arguments.arrays import check_theta, checked_out, result_dtype, updatable, vector
from ..arguments.numbers import non_negative, option
from ..arguments.sources import as_source, features_only
from ..arguments.targets import check_weight, checked_loss
from ..compiler import Array, jitable, public_kernel
from ..kernels.commit import assign, descend
from ..kernels.sums import GRADIENT, WEIGHT, finish_gradient
from ..losses import Loss
from .passes import SMALL, failed, pass_predict, pass_sums


@public_kernel(SMALL)
def predict(X: Any, theta: Any, *, out: Array | None = None) -> Array:
    """The model's value h for each row of X.

    Parameters
    ----------
    X : array, table, sparse matrix or Dask array of shape (m, n)
    theta : array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept.
    out : array of shape (m,), optional
        Gets the result.

    Returns
    -------
    array of shape (m,)
        Lazy, for a Dask array.

    Examples
    --------
    >>> fastgd.predict([[1.0], [2.0]], [10.0, 3.0])
    array([13., 16.])
    """
    source, values = features_only(X), vector("theta", theta)
    check_theta(values, source.n_features)
    return pass_predict(source, values, out)


@jitable
def _evaluate(
    source: Any, theta: Array, mean: bool, loss: Loss, l2: Any, gradient: bool
) -> tuple[float, Array]:
    penalty, n = non_negative("l2", l2), source.n_features
    check_theta(theta, n)
    sums = pass_sums(source, theta, loss, gradient)
    if mean:
        check_weight(sums[WEIGHT])
    return finish_gradient(sums, theta, mean, penalty, n), sums[GRADIENT + n + 1 - len(theta) :]


@jitable
def _evaluate_into(
    out: Any, source: Any, theta: Array, mean: bool, loss: Loss, l2: Any
) -> tuple[float, Array]:
    J, slope = _evaluate(source, theta, mean, loss, l2, True)
    result = checked_out(out, len(theta), result_dtype(source.X, theta))
    assign(result, slope)
    return J, result


@public_kernel(SMALL)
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
    """The cost J at `theta`.

    Parameters
    ----------
    X : array, table, sparse matrix, Dask array or device array of shape (m, n)
    y : array of shape (m,)
    theta : array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept.
    reduction : {"mean", "sum"}
        Whether the sum of the losses is divided by the sum of the weights.
    loss : str or loss object
    l2 : float
        Adds l2/2·‖coef‖².
    sample_weight : array of shape (m,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> fastgd.cost([[1.0], [2.0]], [2.0, 4.0], [0.0])
    5.0
    """
    formula = checked_loss(loss)
    source, mean = as_source(X, y, sample_weight, formula, False), option("reduction", reduction)
    return _evaluate(source, vector("theta", theta), mean, formula, l2, False)[0]


@public_kernel(SMALL)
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
) -> Array:
    """The gradient of J at `theta`, from one read of X.

    Parameters
    ----------
    X, y, theta, reduction, loss, l2, sample_weight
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
    formula = checked_loss(loss)
    source, mean = as_source(X, y, sample_weight, formula, False), option("reduction", reduction)
    return _evaluate_into(out, source, vector("theta", theta), mean, formula, l2)[1]


@public_kernel(SMALL)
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
) -> tuple[float, Array]:
    """J and its gradient, from one read of X.

    Parameters
    ----------
    X, y, theta, reduction, out, loss, l2, sample_weight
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
    formula = checked_loss(loss)
    source, mean = as_source(X, y, sample_weight, formula, False), option("reduction", reduction)
    return _evaluate_into(out, source, vector("theta", theta), mean, formula, l2)


@public_kernel(SMALL, failed=math.isnan)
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
) -> float:
    """`theta -= lr * gradient`, in place, or on an error not at all.

    Parameters
    ----------
    X, y, reduction, loss, l2, sample_weight
        As in `cost`.
    theta : writable float array of shape (n + 1,) or (n,)
    lr : float
        The learning rate.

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
    formula, values, step = checked_loss(loss), updatable("theta", theta), non_negative("lr", lr)
    source = as_source(X, y, sample_weight, formula, True)
    J, slope = _evaluate(source, values, option("reduction", reduction), formula, l2, True)
    if math.isfinite(J) and descend(values, slope, step):
        return J
    return failed(step, False, source, "theta", values)
