"""The loss, and what comes with each row: y, its weight and its offset."""

import math
import numbers
import sys
from typing import Any, NoReturn

import numpy as np
from numba import types

from ..compiler import Array, inline, jitable, twin
from ..compiler.formula import frozen, is_member
from ..compiler.inlining import Code, constant, converted, raising
from ..data.source import NO_WEIGHTS
from ..errors import refuse
from ..kernels.pointwise import first_outside
from ..kernels.scan import extremes
from ..kernels.sums import Targets
from ..losses import BUILT_IN, NAMED, Loss
from .arrays import FLOAT64, column, in_precision
from .numbers import choose, literal_choice, number

Given = tuple[Any, Any, Any]  # y, the weights and the offset, as the caller has them
LARGEST = sys.float_info.max
_WITH_FIELDS = [f"a {cls.__name__}({', '.join(cls._fields)})" for cls in BUILT_IN.values() if cls._fields]
_OTHERS = f" or {', '.join(_WITH_FIELDS)}, or an instance of a @fastgd.custom_loss class"


def _as_loss(loss: Any) -> Loss:
    return frozen(loss) if is_member(type(loss), Loss) else choose("loss", loss, NAMED, _OTHERS)


@twin(_as_loss)
def _as_loss_type(loss: Any) -> Code:
    if isinstance(loss, types.BaseNamedTuple) and issubclass(loss.instance_class, Loss):
        return converted(loss, loss)  # frozen on its way in
    return literal_choice("loss", loss, NAMED, _OTHERS)


@inline
def checked_loss(loss: Any) -> Loss:
    formula = _as_loss(loss)
    formula.check_fields()
    return formula


def refuse_entry(rule: str, values: Array, at: int, place: str) -> NoReturn:
    refuse(rule, "{} in {} {}", "NaN" if np.isnan(values[at]) else values[at], place, at)


def refuse_outside(rule: str, values: Array, low: float, high: float, place: str) -> NoReturn:
    """`refuse`, naming the first entry outside low…high."""
    refuse_entry(rule, values, int(((values >= low) & (values <= high)).argmin()), place)


@twin(refuse_outside)
def _refuse_outside(rule: Any, **details: Any) -> Code:
    return raising(rule.literal_value)


def check_y(loss: Loss, y: Any, nan_passes: bool) -> None:
    """Refuses a number or an array outside the loss's range. With `nan_passes`, only a finite one."""
    if loss.y_rule is None:
        return
    if isinstance(y, float):
        if loss.y_excess(y) > 0 and math.isfinite(y):
            refuse(loss.y_rule, "{}", y)
    elif (row := first_outside(loss, y)) >= 0:
        refuse_entry(loss.y_rule, y, row, "row")


@twin(check_y)
def _check_y(loss: Any, y: Any, nan_passes: Any) -> Any:
    rule = loss.instance_class.y_rule

    def check_number(loss: Loss, y: float, nan_passes: bool) -> None:
        if loss.y_excess(y) > 0 and math.isfinite(y):
            raise ValueError(rule)

    def check_array(loss: Loss, y: Array, nan_passes: bool) -> None:
        if first_outside(loss, y) >= 0 and (not nan_passes or extremes(y)[2]):
            raise ValueError(rule)

    return constant(None) if rule is None else check_array if isinstance(y, types.Array) else check_number


@jitable
def _checked_weights(sample_weight: Any, m: int, nan_passes: bool) -> Array:
    if sample_weight is None:
        return NO_WEIGHTS
    weights = in_precision(FLOAT64, column("sample_weight", sample_weight))
    if len(weights) != m:
        refuse(
            "sample_weight must have one value for each row of X", "{} values for {} rows", len(weights), m
        )
    least, _, finite = extremes(weights)
    if (least < 0 and finite) or not (finite or nan_passes):
        refuse_outside("sample_weight must be finite and at least 0", weights, 0.0, LARGEST, "row")
    return weights


def offset_column(offset: Any, m: int) -> Array:
    """One number will do for all rows."""
    if isinstance(offset, numbers.Real) or (isinstance(offset, np.ndarray) and not offset.ndim):
        return np.broadcast_to(number("offset", offset), m)
    return in_precision(FLOAT64, column("offset", offset))


@twin(offset_column)
def _offset_column(offset: Any, m: Any) -> Any:
    if isinstance(offset, types.Number):
        return lambda offset, m: np.full(m, np.float64(offset))
    return lambda offset, m: in_precision(FLOAT64, column("offset", offset))


@jitable
def checked_offset(offset: Any, m: int) -> Array:
    if offset is None:
        return NO_WEIGHTS
    values = offset_column(offset, m)
    if len(values) != m:
        refuse("offset must have one value for each row of X", "{} values for {} rows", len(values), m)
    return values


@jitable
def checked_targets(dtype: Any, m: int, given: Given, loss: Loss, nan_passes: bool) -> Targets:
    """For m rows of this dtype. With `nan_passes`, values that are not finite are left to the kernel."""
    y, sample_weight, offset = given
    values = in_precision(dtype, column("y", y))
    if len(values) != m:
        refuse("y must have one value for each row of X", "{} values for {} rows", len(values), m)
    check_y(loss, values, nan_passes)
    return Targets(values, _checked_weights(sample_weight, m, nan_passes), checked_offset(offset, m))


@inline
def check_weight(total: float) -> None:
    if total == 0:
        refuse("sample_weight needs a value above 0 for a mean", "{}", "only zeros")
