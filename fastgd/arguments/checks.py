"""The checks on values. The same lines run from Python and inside a caller's `@njit`."""

import math
import sys
from typing import Any

from ..compiler.jit import jitable
from ..data.summary import Array
from ..kernels.scan import extremes
from ..losses import HUBER, LOGISTIC, Loss
from .arrays import (
    column,
    flag,
    loss_code,
    matched,
    number,
    refuse,
    refuse_entry,
    updatable_or_new,
    weight_column,
)

LARGEST = sys.float_info.max


@jitable
def checked_rate(lr: Any) -> float:
    value = number("lr", lr)
    if not 0 <= value < math.inf:
        refuse("lr must be finite and at least 0", "{}", value)
    return value


@jitable
def checked_l2(l2: Any) -> float:
    value = number("l2", l2)
    if not 0 <= value < math.inf:
        refuse("l2 must be finite and at least 0", "{}", value)
    return value


@jitable
def checked_loss(loss: Any) -> Loss:
    code = loss_code(loss)
    if code[0] == HUBER and not 0 < code[1] < math.inf:
        refuse("Huber's delta must be finite and above 0", "{}", code[1])
    return code


@jitable
def checked_eps(normalized: Any, eps: Any) -> float:
    """0 for a step that is not normalised."""
    value = math.nan if eps is None else number("eps", eps)
    if not flag("normalized", normalized):
        return 0.0
    if not 0 < value < math.inf:
        refuse("normalized=True needs a finite eps above 0, small beside a typical squared norm", "{}", eps)
    return value


@jitable
def check_shape(m: int, n: int) -> None:
    if m == 0 or n == 0:
        refuse("X is empty; it needs at least one row and one column", "shape ({}, {})", m, n)


@jitable
def check_theta(theta: Array, n: int) -> None:
    if not n <= len(theta) <= n + 1:
        rule = "theta must have one value for each feature, after an optional intercept"
        refuse(rule, "{} values for {} features", len(theta), n)


@jitable
def checked_out(out: Any, length: int, dtype: Any) -> Array:
    array = updatable_or_new("out", out, length, dtype)
    if len(array) != length:
        refuse("out must have the length of the result", "{} in place of {}", len(array), length)
    return array


@jitable
def checked_targets(X: Any, y: Any, sample_weight: Any, loss: Loss, nan_passes: bool) -> tuple[Array, Array]:
    """y and the weights. With `nan_passes`, values that are not finite are left to the kernel."""
    targets, weights = matched(column("y", y), X), weight_column(sample_weight)
    if len(targets) != X.shape[0]:
        refuse("y must have one value for each row of X", "{} values for {} rows", len(targets), X.shape[0])
    if loss[0] == LOGISTIC:
        least, most, finite = extremes(targets)
        if (least < 0 or most > 1) and (finite or not nan_passes):
            refuse_entry("y must be from 0 to 1 for logistic loss", targets, 0.0, 1.0, "row")
    if sample_weight is not None:
        if len(weights) != X.shape[0]:
            rule = "sample_weight must have one value for each row of X"
            refuse(rule, "{} values for {} rows", len(weights), X.shape[0])
        least, _, finite = extremes(weights)
        if (least < 0 and finite) or not (finite or nan_passes):
            refuse_entry("sample_weight must be finite and at least 0", weights, 0.0, LARGEST, "row")
    return targets, weights


@jitable
def check_weight(total: float) -> None:
    if total == 0:
        refuse("sample_weight needs a value above 0 for a mean", "{}", "only zeros")
