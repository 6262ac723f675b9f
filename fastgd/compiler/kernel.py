"""Kernels: compiled on first use, for the most general types that their annotations allow."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, cast

from numba import types
from numba.core import dispatcher
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from .binary import Binary, binary
from .inlining import Call, Callee, Code, Function, inlined
from .linking import through_pointer

Array = NDArray[Any]
# A kernel's annotations say which arrays share a signature whatever their strides and flags.
Input = Annotated[Array, "any layout, read-only"]
Output = Annotated[Array, "any layout"]
Buffer = Array  # ours: contiguous and writable

SCALARS = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}


def generalised(kind: Any, annotation: Any) -> Any:
    """The type that a kernel is compiled for, when it is given `kind` for this annotation."""
    if isinstance(kind, types.Array) and annotation in (Input, Output):
        return types.Array(kind.dtype, kind.ndim, "A", readonly=annotation == Input or not kind.mutable)
    if isinstance(kind, types.Integer | types.Float) and annotation is float:
        return types.float64
    if isinstance(kind, types.BaseNamedTuple) and annotation is kind.instance_class:
        return types.BaseTuple.from_types(
            list(map(generalised, kind, annotation.__annotations__.values())), annotation
        )
    return kind


def cast_value(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Numba's cast, and also between named tuples, field by field."""
    if not isinstance(target, types.BaseNamedTuple):
        return context.cast(builder, value, source, target)
    fields = [builder.extract_value(value, k) for k in range(len(source))]
    return context.make_tuple(
        builder, target, list(map(functools.partial(cast_value, context, builder), fields, source, target))
    )


def casting(code: Code, call: Call, general: Call) -> Code:
    """`code`, which takes the `general` arguments, for those of `call`."""

    def emit(context: Any, builder: Any, arguments: Sequence[Any]) -> Any:
        triples = zip(arguments, dict(call).values(), dict(general).values(), strict=True)
        return code.emit(context, builder, [cast_value(context, builder, *triple) for triple in triples])

    return Code(code.return_type, emit)


class Dispatcher(dispatcher._DispatcherBase):
    """Numba's table from argument types to code, in C. `specialise` fills it, one signature at a time."""

    _fold_args = False
    targetctx = None

    def __init__(self, function: Callable[..., Any], count: int, specialise: Callable[..., Binary]) -> None:
        super().__init__(count, function, inspect.Signature(), can_fallback=False, exact_match_required=True)
        self._specialise = specialise
        self._known: dict[tuple[Any, ...], Callable[..., Any]] = {}

    @global_compiler_lock
    def _compile_for_args(self, *arguments: Any) -> Callable[..., Any]:
        kinds = tuple(map(self.typeof_pyval, arguments))
        if kinds not in self._known:
            self._known[kinds] = self._specialise(kinds).python_function
            self._insert([kind._code for kind in kinds], self._known[kinds], False)
        return self._known[kinds]


class Kernel(Dispatcher):
    def __init__(self, function: Callable[..., Any], small: bool) -> None:
        self._annotations = {name: p.annotation for name, p in inspect.signature(function).parameters.items()}
        super().__init__(function, len(self._annotations), self._binary)
        functools.update_wrapper(self, function)
        self.small = small
        self._numba_type_ = Callee(
            self, functools.partial(inlined, self, allocates=False) if small else self._call
        )

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def _general(self, call: Call) -> Call:
        return tuple((name, generalised(kind, self._annotations[name])) for name, kind in call)

    def _binary(self, kinds: tuple[Any, ...]) -> Binary:
        return binary(self, self._general(tuple(zip(self._annotations, kinds, strict=True))))

    def _call(self, call: Call) -> Code:
        general, returns = self._general(call), SCALARS[self.py_func.__annotations__["return"]]
        return casting(through_pointer(self, general, returns), call, general)


def kernel(function: Function) -> Function:
    """Compiled code that is cached on disk, and runs without the GIL.

    Compiled callers reach it through a pointer, and take its return type from its annotation.
    """
    return cast(Function, Kernel(function, small=False))


def small_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and that compiled callers inline."""
    return cast(Function, Kernel(function, small=True))
