"""Brings each kind of argument to one form, from Python.

Every function here that compiled code needs has a twin in `embedded`, which makes the same
decision from Numba's types.
"""

import decimal
import numbers
import operator
from typing import Any, NoReturn

import numpy as np

from ..data.source import NO_WEIGHTS, Names
from ..data.summary import Array
from ..kernels.sampling import SAMPLINGS
from ..losses import HUBER, NAMED, Huber, Loss

FLOAT64, FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
CHOICES: dict[str, dict[str, Any]] = {"reduction": {"mean": True, "sum": False}, "sampling": SAMPLINGS}
_REAL = (numbers.Real, np.bool_, decimal.Decimal)


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        article = "an" if value.flags.writeable else "a read-only"
        return f"{article} array of {value.dtype} with shape {value.shape}"
    text = repr(value)
    return text if len(text) <= 40 else f"a {type(value).__name__}"


def refuse(rule: str, got: str, *values: object) -> NoReturn:
    """Compiled code gives the rule alone: formatting a message there takes seconds to compile."""
    raise ValueError(f"{rule}; got {got.format(*values)}")


def refuse_entry(rule: str, values: Array, low: float, high: float, name: str) -> NoReturn:
    """`refuse`, naming the first entry outside low…high."""
    at = int(((values >= low) & (values <= high)).argmin())
    refuse(rule, "{} in {} {}", "NaN" if np.isnan(values[at]) else values[at], name, at)


def number(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, np.ndarray) and not value.ndim and not np.ma.is_masked(value):
        value = value[()]
    if not isinstance(value, _REAL) or isinstance(value, np.timedelta64):
        raise TypeError(f"{name} must be a real number; got {describe(value)}")
    return float(value)


def whole(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number; got {describe(value)}")
    return operator.index(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {describe(value)}")
    return bool(value)


def choose(name: str, value: Any, choices: dict[str, Any], others: str = "") -> Any:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}{others}; got {describe(value)}"
        )
    return choices[value]


def option(name: str, value: Any) -> Any:
    return choose(name, value, CHOICES[name])


def loss_code(loss: Any) -> Loss:
    if isinstance(loss, Huber):
        return HUBER, number("Huber's delta", loss.delta)
    return choose("loss", loss, NAMED, " or a Huber(delta)")


def on_device(values: Any) -> bool:
    try:
        return hasattr(values, "__cuda_array_interface__")
    except RuntimeError as error:  # PyTorch
        raise TypeError(
            f"a tensor that requires a gradient cannot be used; pass tensor.detach() ({error})"
        ) from None


def plain_array(name: str, values: Any) -> Array:
    if np.ma.is_masked(values):
        raise TypeError(f"{name} has masked entries; fill them in or drop their rows")
    if on_device(values):
        raise TypeError(f"{name} is on a CUDA device, but is needed on the host here; copy it there yourself")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def named_floats(name: str, values: Any, expected: Names = None, strict: bool = False) -> tuple[Array, Names]:
    """Native float64 or float32 as it is, other real numbers as float64, and a dataframe's names."""
    names = None
    if not isinstance(values, np.ndarray | list | tuple | numbers.Number) and not on_device(values):
        from . import tables as frames

        values, names = frames.read(name, values, expected, strict)
    array = plain_array(name, values)
    if array.dtype in (FLOAT64, FLOAT32):
        return array, names
    if array.dtype == object:
        for entry in array.flat:
            if not isinstance(entry, _REAL) or isinstance(entry, np.timedelta64):
                raise TypeError(f"{name} must hold real numbers; got {describe(entry)}")
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers; got {describe(array)}")
    return array.astype(np.float64), names


def floats(name: str, values: Any) -> Array:
    if type(values) is np.ndarray and (values.dtype is FLOAT64 or values.dtype is FLOAT32):
        return values
    return named_floats(name, values)[0]


def vector(name: str, values: Any) -> Array:
    array = floats(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D; got shape {array.shape}")
    return array


def row(name: str, values: Any) -> Array:
    """`vector`, but compiled code converts the numbers as it reads them, and allocates nothing."""
    return vector(name, values)


def column(name: str, values: Any) -> Array:
    array = floats(name, values)
    if array.ndim == 1:
        return array
    if array.shape[1:] != (1,):
        raise ValueError(f"{name} must have shape (m,) or (m, 1); got {array.shape}")
    return array[:, 0]


def matched(values: Array, *others: Any) -> Array:
    """float32 stays only beside float32, which keeps the kernels' signatures few."""
    if values.dtype is FLOAT64 or all(other.dtype == FLOAT32 for other in others):
        return values
    return values.astype(np.float64, copy=False)


def weight_column(values: Any) -> Array:
    return NO_WEIGHTS if values is None else column("sample_weight", values).astype(np.float64, copy=False)


def updatable(name: str, values: Any) -> Array:
    if not (isinstance(values, np.ndarray) and values.dtype in (FLOAT64, FLOAT32) and values.flags.writeable):
        raise TypeError(
            f"{name} is updated in place, so it must be a writable float64 or float32 array; got "
            f"{describe(values)}"
        )
    return vector(name, values)


def updatable_or_new(name: str, values: Any, length: int, dtype: Any) -> Array:
    return np.zeros(length, dtype) if values is None else updatable(name, values)


def row_numbers(values: Any) -> Array:
    order = plain_array("order", values)
    if order.dtype.kind not in "iu" and order.size:
        raise TypeError(f"order must hold integer row numbers; got {describe(order)}")
    if order.ndim != 1:
        raise ValueError(f"order must be 1-D; got shape {order.shape}")
    return order.astype(np.int64, copy=False)


def generator(rng: Any) -> Any:
    """Refuses a seed, which in a loop would replay one order."""
    if rng is not None and not isinstance(rng, np.random.Generator):
        raise TypeError(
            f"rng must be a numpy.random.Generator or None; got {describe(rng)}. Make one with "
            "numpy.random.default_rng(seed) outside the loop: a seed would replay the same order"
        )
    return rng


def seeded(rng: Any) -> np.random.Generator:
    if rng is not None and not isinstance(rng, np.random.Generator) and whole("rng, as a seed,", rng) < 0:
        raise ValueError(f"rng, as a seed, must be at least 0; got {rng}")
    return np.random.default_rng(rng)


def uniform(rng: Any) -> float:
    """One draw, from a Generator, a seed or fresh entropy."""
    return seeded(rng).random()


def result_dtype(X: Any, theta: Array) -> Any:
    return FLOAT32 if theta.dtype == FLOAT32 and getattr(X, "dtype", None) == FLOAT32 else FLOAT64
