"""The public kernels inside a caller's `@njit`.

A kernel's body is written once, and compiles as it stands. Only the steps that look at types
differ. Each has a twin here, which runs at compile time and returns the code for those types.
"""

import math
import types as python_types
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numba
import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload

from ..arguments import arrays as arguments
from ..arguments import sources
from ..arguments.arrays import floats, matched, number, result_dtype, vector
from ..arguments.checks import check_shape, checked_targets
from ..compiler.jit import OPTIONS, Function
from ..compiler.simd import borrowed
from ..data.source import MIN_TASK_ROWS
from ..data.threads import rows_per_task
from ..kernels.dense.gradient import add_sums
from ..kernels.dense.predict import predict_into
from ..kernels.dense.sgd import dense_epoch
from ..kernels.sums import GRADIENT
from ..losses import HUBER, Huber
from . import passes

REAL = (types.Float, types.Integer, types.Boolean)


class CompiledRows(NamedTuple):
    X: Any
    y: Any
    weights: Any
    n_rows: int
    n_features: int


def twin(function: Callable[..., Any]) -> Callable[[Function], Function]:
    return overload(
        function, prefer_literal=True, strict=False, jit_options=OPTIONS | {"forceinline": True, "_nrt": True}
    )


def embeddable(body: Any = None) -> Callable[[Function], Function]:
    """Lets compiled code call the function, which then runs `body` or else its own lines."""

    def register(function: Function) -> Function:
        source = body or function
        code = source.__code__  # Numba has no keyword-only arguments, so the * is dropped
        flat = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
        defaults = tuple((source.__kwdefaults__ or {}).values())
        compiled = python_types.FunctionType(flat, source.__globals__, source.__name__, defaults)
        twin(function)(lambda *args, **kwargs: compiled)
        return function

    return register


def _wrong(name: Any, needed: str, got: Any) -> NoReturn:
    raise TypingError(f"fastgd: {getattr(name, 'literal_value', name)} must be {needed}; got {got}")


def _is_none(kind: Any) -> bool:
    return isinstance(kind, types.NoneType) or (isinstance(kind, types.Omitted) and kind.value is None)


def _real_array(name: Any, kind: Any, *ndims: int) -> None:
    if not (isinstance(kind, types.Array) and isinstance(kind.dtype, REAL) and kind.ndim in ndims):
        _wrong(name, f"a {' or '.join(f'{ndim}-D' for ndim in ndims)} NumPy array of real numbers", kind)


def _literal_choice(name: str, kind: Any, choose: Callable[[str], Any]) -> Any:
    if not isinstance(kind, types.StringLiteral):
        _wrong(name, "a string literal", kind)
    try:
        return choose(kind.literal_value)
    except ValueError as error:
        raise TypingError(f"fastgd: {error}") from None


def _raising(rule: Any) -> Callable[..., Any]:
    if not isinstance(rule, types.StringLiteral):
        _wrong("rule", "a string literal", rule)
    message = rule.literal_value

    def refuse(rule: Any, *details: Any) -> None:
        raise ValueError(message)

    return refuse


for _function in (arguments.refuse, arguments.refuse_entry):
    twin(_function)(lambda rule, *details: _raising(rule))


@twin(number)
def _number(name: Any, value: Any) -> Any:
    if not isinstance(getattr(value, "type", value), REAL):
        _wrong(name, "a real number", value)
    return lambda name, value: np.float64(value + 0)


@twin(arguments.whole)
def _whole(name: Any, value: Any) -> Any:
    if not isinstance(value, types.Integer):
        _wrong(name, "a whole number", value)
    return lambda name, value: np.int64(value)


@twin(arguments.flag)
def _flag(name: Any, value: Any) -> Any:
    if not isinstance(value, types.Boolean):
        _wrong(name, "True or False", value)
    return lambda name, value: bool(value)


@twin(arguments.option)
def _option(name: Any, value: Any) -> Any:
    label = _literal_choice("name", name, str)
    chosen = _literal_choice(label, value, lambda text: arguments.option(label, text))
    return lambda name, value: chosen


@twin(arguments.loss_code)
def _loss_code(loss: Any) -> Any:
    if getattr(loss, "instance_class", None) is Huber:
        return lambda loss: (np.int64(HUBER), number("Huber's delta", loss.delta))
    kind, delta = _literal_choice("loss", loss, arguments.loss_code)
    return lambda loss: (np.int64(kind), delta)


@twin(floats)
def _floats(name: Any, values: Any) -> Any:
    if values.dtype in (types.float64, types.float32):
        return lambda name, values: values
    return lambda name, values: values.astype(np.float64)


@twin(vector)
def _vector(name: Any, values: Any) -> Any:
    _real_array(name, values, 1)
    return lambda name, values: floats(name, values)


@twin(arguments.row)
def _row(name: Any, values: Any) -> Any:
    _real_array(name, values, 1)
    return lambda name, values: borrowed(values)  # counting references would take longer than a step


@twin(arguments.column)
def _column(name: Any, values: Any) -> Any:
    _real_array(name, values, 1, 2)
    if values.ndim == 1:
        return lambda name, values: floats(name, values)

    def first_column(name: Any, values: Any) -> Any:
        if values.shape[1] != 1:
            raise ValueError("y and sample_weight must have shape (m,) or (m, 1)")
        return floats(name, values[:, 0])

    return first_column


@twin(matched)
def _matched(values: Any, *others: Any) -> Any:
    if values.dtype == types.float64 or all(other.dtype == types.float32 for other in others):
        return lambda values, *others: values
    return lambda values, *others: values.astype(np.float64)


@twin(arguments.weight_column)
def _weight_column(values: Any) -> Any:
    if _is_none(values):
        return lambda values: np.empty(0)
    if getattr(values, "dtype", None) == types.float64:
        return lambda values: arguments.column("sample_weight", values)
    return lambda values: arguments.column("sample_weight", values).astype(np.float64)


@twin(arguments.updatable)
def _updatable(name: Any, values: Any) -> Any:
    if not (isinstance(values, types.Array) and isinstance(values.dtype, types.Float) and values.mutable):
        _wrong(name, "a writable float64 or float32 array, as it is updated in place", values)
    _real_array(name, values, 1)
    return lambda name, values: values


@twin(arguments.updatable_or_new)
def _updatable_or_new(name: Any, values: Any, length: Any, dtype: Any) -> Any:
    if _is_none(values):
        return lambda name, values, length, dtype: np.zeros(length, dtype)
    return lambda name, values, length, dtype: arguments.updatable(name, values)


@twin(arguments.row_numbers)
def _row_numbers(values: Any) -> Any:
    if not (isinstance(values, types.Array) and isinstance(values.dtype, types.Integer) and values.ndim == 1):
        _wrong("order", "a 1-D array of integers", values)
    return lambda values: values.astype(np.int64)


@twin(arguments.generator)
def _generator(rng: Any) -> Any:
    if not (_is_none(rng) or isinstance(rng, types.NumPyRandomGeneratorType)):
        _wrong("rng", "a numpy.random.Generator or None (a seed would replay the same order)", rng)
    return lambda rng: rng


@twin(arguments.uniform)
def _uniform(rng: Any) -> Any:
    if _is_none(rng):
        return lambda rng: np.random.random()  # noqa: NPY002 (Numba's own state, seeded from entropy)
    if not isinstance(rng, types.Integer):
        _generator(rng)
        return lambda rng: rng.random()

    def from_seed(rng: Any) -> float:
        seed = np.int64(rng)
        with numba.objmode(draw="float64"):  # only NumPy knows how it seeds a Generator
            draw = arguments.uniform(seed)
        return draw

    return from_seed


@twin(result_dtype)
def _result_dtype(X: Any, theta: Any) -> Any:
    dtype = np.float32 if X.dtype == theta.dtype == types.float32 else np.float64
    return lambda X, theta: dtype


@twin(sources.as_source)
def _as_source(X: Any, y: Any, weights: Any, loss: Any, updating: Any) -> Any:
    _real_array("X", X, 1, 2)

    def as_source(X: Any, y: Any, weights: Any, loss: Any, updating: bool) -> CompiledRows:
        matrix = _as_matrix(floats("X", X))
        check_shape(*matrix.shape)
        targets, masses = checked_targets(matrix, y, weights, loss, updating)
        return CompiledRows(matrix, targets, masses, matrix.shape[0], matrix.shape[1])

    return as_source


def _as_matrix(X: Any) -> Any:
    """Only its twin runs."""


@twin(_as_matrix)
def _matrix(X: Any) -> Any:
    return (lambda X: X[:, None]) if X.ndim == 1 else (lambda X: X)


@twin(passes.features_only)
def _features_only(X: Any) -> Any:
    if getattr(X, "ndim", None) == 1:
        _wrong("X", "2-D: for one row use predict_row, and for one feature X[:, None]", X)
    _real_array("X", X, 2)

    def features_only(X: Any) -> CompiledRows:
        check_shape(*X.shape)
        return CompiledRows(floats("X", X), None, None, X.shape[0], X.shape[1])

    return features_only


@twin(passes.sequential)
def _sequential(source: Any) -> Any:
    return lambda source: source


@twin(passes.pass_sums)
def _pass_sums(source: Any, theta: Any, loss: Any, gradient: Any) -> Any:
    def pass_sums(source: Any, theta: Any, loss: Any, gradient: bool) -> Any:
        X, y, weights, m, n = source
        values, total = matched(theta, X, y), np.zeros(GRADIENT + 1 + n * gradient)
        size = rows_per_task(m, m * (n + 1), MIN_TASK_ROWS)  # Python's tasks, for the same bits
        for start in range(0, m, size):
            rows, sums = slice(start, start + size), np.zeros(len(total))
            add_sums(X[rows], y[rows], weights[rows], values, None, loss, sums)
            for k in range(len(total)):
                total[k] += sums[k]
        return total

    return pass_sums


@twin(passes.pass_predict)
def _pass_predict(rows: Any, theta: Any, out: Any) -> Any:
    return lambda rows, theta, out: predict_into(rows.X, matched(theta, rows.X), None, out)


@twin(passes.pass_epoch)
def _pass_epoch(rows: Any, theta: Any, order: Any, loss: Any, lr: Any, keep: Any, batch_size: Any) -> Any:
    return lambda rows, theta, order, loss, lr, keep, batch_size: dense_epoch(
        rows.X, rows.y, rows.weights, order, theta, loss, lr, keep, None, None, batch_size
    )


@twin(passes.failed)
def _failed(*details: Any) -> Any:
    return lambda *details: math.nan
