"""Single values: numbers, flags and named choices."""

import decimal
import math
import numbers
import operator
from typing import Any

import numpy as np
from numba import types

from ..compiler import inline, twin
from ..compiler.inlining import Code, constant, converted, raising, refusal
from ..errors import refuse
from ..kernels.sampling import SAMPLINGS

CHOICES: dict[str, dict[str, Any]] = {"reduction": {"mean": True, "sum": False}, "sampling": SAMPLINGS}
REAL_TYPES = (types.Float, types.Integer, types.Boolean)


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        article = "an" if value.flags.writeable else "a read-only"
        return f"{article} array of {value.dtype} with shape {value.shape}"
    text = repr(value)
    return text if len(text) <= 40 else f"a {type(value).__name__}"


def wrong_type(name: Any, needed: str, got: Any) -> Exception:
    """For a twin to raise."""
    return refusal(f"{getattr(name, 'literal_value', name)} must be {needed}; got {got}")


def is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_ | decimal.Decimal) and not isinstance(
        value, np.timedelta64
    )


def number(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, np.ndarray) and not value.ndim and not np.ma.is_masked(value):
        value = value[()]
    if not is_real(value):
        raise TypeError(f"{name} must be a real number; got {describe(value)}")
    return float(value)


@twin(number)
def _number(name: Any, value: Any) -> Code:
    if not isinstance(getattr(value, "type", value), REAL_TYPES):  # an Optional has a `type`
        raise wrong_type(name, "a real number", value)
    return converted(value, types.float64)


def whole(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number; got {describe(value)}")
    return operator.index(value)


@twin(whole)
def _whole(name: Any, value: Any) -> Code:
    if not isinstance(value, types.Integer):
        raise wrong_type(name, "a whole number", value)
    return converted(value, types.int64)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {describe(value)}")
    return bool(value)


@twin(flag)
def _flag(name: Any, value: Any) -> Code:
    if not isinstance(value, types.Boolean):
        raise wrong_type(name, "True or False", value)
    return converted(value, types.boolean)


def choose(name: str, value: Any, choices: dict[str, Any], others: str = "") -> Any:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}{others}; got {describe(value)}"
        )
    return choices[value]


def literal_choice(name: str, kind: Any, choices: dict[str, Any], others: str = "") -> Code:
    """`choose`, at compile time."""
    if not isinstance(kind, types.StringLiteral):
        raise wrong_type(name, "a string literal" + others, kind)
    try:
        return constant(choose(name, kind.literal_value, choices, others))
    except ValueError as error:
        raise refusal(str(error)) from None


def option(name: str, value: Any) -> Any:
    return choose(name, value, CHOICES[name])


@twin(option)
def _option(name: Any, value: Any) -> Code:
    return literal_choice(name.literal_value, value, CHOICES[name.literal_value])


def _refuse_negative(name: str, value: float) -> None:
    refuse(f"{name} must be finite and at least 0", "{}", value)


@twin(_refuse_negative)
def _raise_negative(name: Any, value: Any) -> Code:
    return raising(f"{name.literal_value} must be finite and at least 0")


@inline
def non_negative(name: str, value: Any) -> float:
    checked = number(name, value)
    if not 0 <= checked < math.inf:
        _refuse_negative(name, checked)
    return checked


@inline
def checked_eps(normalized: Any, eps: Any) -> float:
    """0 for a step that is not normalised."""
    value = math.nan if eps is None else number("eps", eps)
    if not flag("normalized", normalized):
        return 0.0
    if not 0 < value < math.inf:
        refuse("normalized=True needs a finite eps above 0, small beside a typical squared norm", "{}", eps)
    return value


@inline
def checked_batch_size(batch_size: Any) -> int:
    size = whole("batch_size", batch_size)
    if size < 1:
        refuse("batch_size must be at least 1", "{}", size)
    return min(size, 1 << 62)


@inline
def checked_forget(forget: Any) -> float:
    value = number("forget", forget)
    if not 0 < value <= 1:
        refuse("forget must be above 0 and at most 1", "{}", value)
    return value
