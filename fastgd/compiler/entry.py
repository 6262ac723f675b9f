"""The way into a public kernel, from a caller's `@njit` and from Python.

The whole function is compiled, checks included, once for each form of call: the options that it
names, the strings that it gives them, and the types of the rest. So an option that a call leaves
out costs it nothing.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numpy import ndarray

from .binary import Binary, binary
from .formula import DECLARED, frozen, frozen_type
from .inlining import Call, Code, Function, define
from .kernel import Dispatcher, Input, Output, casting, generalised
from .linking import COPIED, through_pointer

# Numba's dispatcher takes a masked array for a plain one, and can overlook a byte order. So only
# what is listed here may reach it.
DTYPES = frozenset(map(np.dtype, ("float64", "float32", "int64", "int32", "bool")))
SCALARS = frozenset({float, int, np.float64, type(None)})
STATIC = frozenset({"loss", "optimizer", "reduction"})  # options whose string or formula selects the code
Unpack = Callable[[Any], Any]


def embeddable(function: Function) -> Function:
    """Lets a caller's compiled code call `function`, which must be exported by `fastgd`."""
    function.__module__ = "fastgd"  # callers' caches name it

    def plan(call: Call) -> Code:
        general = tuple((name, frozen_type(kind)) for name, kind in call)
        returns = binary(function, general).return_type
        return casting(through_pointer(function, general, returns, eager=True), call, general)

    return define(function, plan)


class _Refused(Exception):
    """Compiled code does not take arguments of these types."""


def _dispatcher(function: Callable[..., Any], roles: dict[str, Any], strings: Call) -> Dispatcher:
    """For calls with arguments of these names and annotations, and with these strings."""

    @functools.cache
    def attempt(kinds: tuple[Any, ...]) -> Binary | None:
        if types.pyobject in kinds:
            return None
        try:
            return binary(
                function, (*zip(roles, map(generalised, kinds, roles.values()), strict=True), *strings)
            )
        except TypingError as error:
            if "fastgd: " not in str(error):
                raise
            return None

    def specialise(kinds: tuple[Any, ...]) -> Binary:
        if code := attempt(kinds):
            return code
        raise _Refused

    return Dispatcher(function, len(roles), specialise)


def _route(function: Callable[..., Any], count: int, *options: str) -> tuple[list[int], Callable[..., Any]]:
    """For `count` positional arguments and then these options: where arrays may be, and what to call."""
    signature = inspect.signature(function)
    signature.bind(*range(count), **dict.fromkeys(options))
    names = [*list(signature.parameters)[:count], *options]
    annotations = {name: signature.parameters[name].annotation for name in names}
    roles = {
        name: Input if note is Any else float if note is float else Output
        for name, note in annotations.items()
    }
    arrays = [
        k
        for k, name in enumerate(names)
        if name not in STATIC and annotations[name] not in (float, int, bool)
    ]
    static = [k for k, name in enumerate(names) if name in STATIC][::-1]

    @functools.cache
    def for_strings(*strings: tuple[int, str]) -> Dispatcher:
        given = tuple((names[k], types.literal(text)) for k, text in strings)
        return _dispatcher(function, {name: roles[name] for name in names if name not in dict(given)}, given)

    def with_static_options(*arguments: Any) -> Any:
        values, strings = list(arguments), []
        for k in static:
            if (kind := type(values[k])) is str:
                strings.append((k, values.pop(k)))
            elif kind in DECLARED:
                values[k] = frozen(values[k])
            elif values[k] is not None:
                raise _Refused
        return for_strings(*strings)(*values)

    return arrays, with_static_options if static else for_strings()


def _is_plain(parts: tuple[Any, ...]) -> bool:
    for part in parts[:-1]:
        if type(part) is not ndarray or part.dtype not in DTYPES:
            return False
    return type(parts[-1]) is int


def with_fast_path(
    max_size: int = sys.maxsize, failed: Callable[[Any], bool] | None = None, sparse: Unpack | None = None
) -> Callable[[Function], Function]:
    """Sends a call from Python to the compiled function, if it has only plain arrays and numbers.

    Any other call runs the same lines in the interpreter. So does a call whose first argument has
    more than `max_size` numbers, for the sake of threads, and one that has raised or `failed`, which
    the interpreter can explain. `sparse` may turn a first argument that is no array into a named
    tuple of arrays and a width.
    """

    def wrap(function: Function) -> Function:
        routes: dict[Any, tuple[list[int], Callable[..., Any]]] = {}

        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            first = args[0] if args else None
            if type(first) is ndarray:
                small = first.size <= max_size
            else:
                first = sparse(first) if sparse else None
                small = first is not None and _is_plain(first) and 2 * len(first[0]) <= max_size
            if small:
                form = (len(args), tuple(options)) if options else len(args)
                values = args if first is args[0] else (first, *args[1:])
                if options:
                    values += tuple(options.values())
                try:
                    arrays, compiled = routes.get(form) or routes.setdefault(
                        form, _route(function, len(args), *options)
                    )
                    for k in arrays if type(first) is ndarray else arrays[1:]:
                        value = values[k]
                        if (
                            value.dtype not in DTYPES
                            if type(value) is ndarray
                            else type(value) not in SCALARS
                        ):
                            break
                    else:
                        result = compiled(*values)
                        if failed is None or not failed(result):
                            return result
                except (_Refused, ValueError, TypeError, OverflowError):
                    pass
            return function(*args, **options)

        return cast(Function, call)

    return wrap


def public_kernel(*, copied: bool = False, **fast_path: Any) -> Callable[[Function], Function]:
    """`embeddable`, and `with_fast_path`. Callers inline a `copied` kernel, while it stays installed."""

    def wrap(function: Function) -> Function:
        public = embeddable(with_fast_path(**fast_path)(function))
        if copied:
            COPIED.add(public)
        return public

    return wrap
