"""The kernels that take one row."""

import math
from typing import Any

from ..arguments.arrays import check_theta, may_overlap, row, updatable
from ..arguments.numbers import checked_eps, non_negative, number
from ..arguments.targets import check_y, checked_loss
from ..compiler import Array, inline, public_kernel
from ..errors import refuse
from ..kernels.commit import copy_of
from ..kernels.dense.row import predict_one, step_one
from .passes import failed


@inline
def _check_row(x: Array, theta: Array) -> None:
    if not len(x):
        refuse("x is empty; it needs at least one feature", "shape {}", x.shape)
    check_theta(theta, len(x))


@public_kernel(copied=True)
def predict_row(x: Any, theta: Any) -> float:
    """The model's value h for one row.

    Parameters
    ----------
    x : array of shape (n,)
    theta : array of shape (n + 1,) or (n,)
        With n + 1 values, the first is the intercept.

    Returns
    -------
    float

    Examples
    --------
    >>> fastgd.predict_row([1.0, 2.0], [10.0, 3.0, 1.0])
    15.0
    """
    features, values = row("x", x), row("theta", theta)
    _check_row(features, values)
    return predict_one(features, values)


@public_kernel(failed=math.isnan, copied=True)
def sgd_step(
    x: Any,
    y: float,
    theta: Array,
    lr: float,
    *,
    loss: Any = "squared",
    l2: float = 0.0,
    weight: float = 1.0,
    normalized: bool = False,
    eps: float | None = None,
) -> float:
    """One stochastic step on the row `x`, in place, or on an error not at all.

    Parameters
    ----------
    x : array of shape (n,)
    y : float
    theta : writable float array of shape (n + 1,) or (n,)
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

    Returns
    -------
    float
        h before the step.

    Examples
    --------
    >>> theta = np.zeros(2)
    >>> fastgd.sgd_step([2.0], 4.0, theta, 0.1), theta
    (0.0, array([0.4, 0.8]))
    """
    values, formula, step = updatable("theta", theta), checked_loss(loss), non_negative("lr", lr)
    features, target, share = row("x", x), number("y", y), number("weight", weight)
    _check_row(features, values)
    if -math.inf < share < 0:
        refuse("weight must be at least 0", "{}", share)
    check_y(formula, target, True)
    options = step, non_negative("l2", l2), share, checked_eps(normalized, eps)
    if may_overlap(features, values):
        h = step_one(copy_of(features), target, values, formula, *options)
    else:
        h = step_one(features, target, values, formula, *options)
    if math.isnan(h):
        return failed(step, normalized, None, "x", features, "y", target, "weight", share, "theta", values)
    return h
