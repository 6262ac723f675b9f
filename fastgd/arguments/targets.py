"""The loss, and what comes with each row: y, its weight and its offset."""

import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numba import types

from ..compiler import Array, inline, jitable, twin
from ..compiler.formula import frozen, is_member
from ..compiler.inlining import Code, constant, converted, raising, refusal
from ..data.source import NO_WEIGHTS
from ..errors import refuse
from ..kernels.pointwise import first_outside, first_row_outside
from ..kernels.scan import extremes
from ..kernels.sums import Targets
from ..losses import BUILT_IN, NAMED, Loss
from ..losses.softmax import MAX_OUTPUTS
from .arrays import FLOAT64, check_real_array, column, floats, in_precision, vector
from .numbers import choose, literal_choice, number
from .outputs import ANY

Given = tuple[Any, Any, Any]  # y, the weights and the offset, as the caller has them
ROLES = "y", "sample_weight", "offset"
LARGEST = sys.float_info.max
_NEEDS_MATRIX = "softmax loss needs a 2-D theta, with a row for each class"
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
    elif y.ndim == 2:
        if (row := first_row_outside(loss, y)) >= 0:
            refuse(loss.y_rule, "{} in row {}, column {}", y[row, c := first_outside(loss, y[row])], row, c)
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

    def check_matrix(loss: Loss, y: Array, nan_passes: bool) -> None:
        if (row := first_row_outside(loss, y)) >= 0 and (not nan_passes or extremes(y[row])[2]):
            raise ValueError(rule)

    return (
        constant(None) if rule is None else (check_number, check_array, check_matrix)[getattr(y, "ndim", 0)]
    )


@jitable
def checked_weights(sample_weight: Any, m: int, nan_passes: bool) -> Array:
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
def refuse_offset(offset: Any) -> None:
    if offset is not None:
        refuse("offset is for one output; with many, fit each on its own, or take it off y", "{}", "one")


@jitable
def _one_column(y: Any, loss: Loss, outputs: None) -> Array:
    return column("y", y)


@jitable
def _class_numbers(y: Any, loss: Loss, outputs: int) -> Array:
    values = column("y", y)
    if outputs != ANY and outputs <= extremes(values)[1] < math.inf:
        refuse_outside(
            "y must be a class number below k, the rows of theta", values, -math.inf, outputs - 1, "row"
        )
    return values


@jitable
def _as_many_columns(y: Array, outputs: int) -> Array:
    if y.shape[1] != outputs:
        refuse("y must have a column for each output, as theta has a row", "{} for {}", y.shape[1], outputs)
    return y


def _shaped_y(y: Any, loss: Loss, outputs: int | None) -> Array:
    """`outputs` is None for a 1-D `theta`."""
    if loss.couples_outputs:
        if outputs is None:
            raise ValueError(_NEEDS_MATRIX)
        return _class_numbers(y, loss, outputs)
    values = floats("y", y)
    if outputs is None or (outputs == ANY and (values.ndim != 2 or values.shape[1] < 2)):
        return column("y", values)
    if values.ndim not in (1, 2) or values.shape[1:] > (MAX_OUTPUTS,):
        raise ValueError(f"y must have shape (m, k), with k at most {MAX_OUTPUTS:,}; got {values.shape}")
    return (
        values
        if outputs == ANY
        else _as_many_columns(values[:, None] if values.ndim == 1 else values, outputs)
    )


@twin(_shaped_y)
def _shaped_y_type(y: Any, loss: Any, outputs: Any) -> Any:
    if loss.instance_class.couples_outputs:
        if outputs == types.none:
            raise refusal(_NEEDS_MATRIX)
        return _class_numbers
    if outputs == types.none:
        return _one_column
    check_real_array("y", y, 1, 2)
    if y.ndim == 1:
        return lambda y, loss, outputs: _as_many_columns(floats("y", y)[:, None], outputs)
    return lambda y, loss, outputs: _as_many_columns(floats("y", y), outputs)


@jitable
def checked_targets(
    dtype: Any, m: int, given: Given, loss: Loss, nan_passes: bool, outputs: int | None
) -> Targets:
    """For m rows of this dtype. With `nan_passes`, values that are not finite are left to the kernel."""
    y, sample_weight, offset = given
    values = in_precision(dtype, _shaped_y(y, loss, outputs))
    if len(values) != m:
        refuse("y must have one value for each row of X", "{} values for {} rows", len(values), m)
    check_y(loss, values, nan_passes)
    if outputs is not None and (values.ndim == 2 or _is_coupled(loss)):
        refuse_offset(offset)
    return Targets(values, checked_weights(sample_weight, m, nan_passes), checked_offset(offset, m))


def _is_coupled(loss: Loss) -> bool:
    return loss.couples_outputs


@twin(_is_coupled)
def _is_coupled_type(loss: Any) -> Code:
    return constant(loss.instance_class.couples_outputs)


@jitable
def _one_number(y: Any, loss: Loss, outputs: None) -> float:
    value = number("y", y)
    check_y(loss, value, True)
    return value


@jitable
def _one_class(y: Any, loss: Loss, outputs: int) -> Array:
    return checked_targets(FLOAT64, 1, (np.full(1, number("y", y)), None, None), loss, True, outputs).y


@jitable
def _one_of_each(y: Any, loss: Loss, outputs: int) -> Array:
    return checked_targets(FLOAT64, 1, (vector("y", y)[None, :], None, None), loss, True, outputs).y


def _row_target(coupled: bool, many: bool, error: Callable[[str], Exception]) -> Any:
    if coupled and not many:
        raise error(_NEEDS_MATRIX)
    return _one_class if coupled else _one_of_each if many else _one_number


def row_target(y: Any, loss: Loss, outputs: int | None) -> Any:
    """One row's y: a number for one output, and otherwise as for a matrix of one row."""
    return _row_target(loss.couples_outputs, outputs is not None, ValueError)(y, loss, outputs)


@twin(row_target)
def _row_target_type(y: Any, loss: Any, outputs: Any) -> Any:
    return _row_target(loss.instance_class.couples_outputs, outputs != types.none, refusal)


@inline
def check_weight(total: float) -> None:
    if total == 0:
        refuse("sample_weight needs a value above 0 for a mean", "{}", "only zeros")
