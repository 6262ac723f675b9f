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
FLOAT64 = np.dtype(np.float64)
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


def _entry_type(kind: Any, role: Any) -> Any:
    """Named tuples are slow to dispatch, so they come as plain ones, with their class as their role."""
    if isinstance(kind, types.BaseTuple) and hasattr(role, "_fields"):
        return types.BaseTuple.from_types(list(kind), role)
    return generalised(kind, role)


def _dispatcher(function: Callable[..., Any], roles: dict[str, Any], strings: Call) -> Dispatcher:
    """For calls with arguments of these names and annotations, and with these strings."""

    @functools.cache
    def attempt(kinds: tuple[Any, ...]) -> Binary | None:
        if types.pyobject in kinds:
            return None
        try:
            return binary(
                function, (*zip(roles, map(_entry_type, kinds, roles.values()), strict=True), *strings)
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


def _route(
    function: Callable[..., Any], first: Any, count: int, *options: str
) -> tuple[list[int], Callable[..., Any]]:
    """For `count` positional arguments and then these options: where arrays may be, and what to call.

    `first` is the class of the first argument, if that is a named tuple.
    """
    signature = inspect.signature(function)
    signature.bind(*range(count), **dict.fromkeys(options))
    names = [*list(signature.parameters)[:count], *options]
    annotations = {name: signature.parameters[name].annotation for name in names}
    roles = {
        name: Input if note is Any else float if note is float else Output
        for name, note in annotations.items()
    }
    roles[names[0]] = first or roles[names[0]]
    arrays = [
        k
        for k, name in enumerate(names)
        if (k or not first) and name not in STATIC and annotations[name] not in (float, int, bool)
    ]
    static = [k for k, name in enumerate(names) if name in STATIC][::-1]

    @functools.cache
    def specialised(*choices: tuple[int, Any]) -> Dispatcher:
        """For these strings and classes of formulas, by position."""
        strings = tuple((names[k], types.literal(choice)) for k, choice in choices if isinstance(choice, str))
        chosen = roles | {names[k]: choice for k, choice in choices}
        return _dispatcher(
            function, {name: role for name, role in chosen.items() if not isinstance(role, str)}, strings
        )

    def with_static_options(*arguments: Any) -> Any:
        values, choices = list(arguments), []
        for k in static:
            if (kind := type(values[k])) is str:
                choices.append((k, values.pop(k)))
            elif kind in DECLARED:
                formula = frozen(values[k])
                choices.append((k, type(formula)))
                values[k] = formula[:]
            elif values[k] is not None:
                raise _Refused
        return specialised(*choices)(*values)

    return arrays, with_static_options if static else specialised()


def with_fast_path(
    max_size: int = sys.maxsize,
    failed: Callable[[Any], bool] | None = None,
    sparse: Unpack | None = None,
    is_long: Callable[..., bool] | None = None,
) -> Callable[[Function], Function]:
    """Sends a call from Python to the compiled function, if it has only plain arrays and numbers.

    Any other call runs the same lines in the interpreter. So does a call whose first argument has
    more than `max_size` numbers, for the sake of threads, one that `is_long`, for the sake of Ctrl-C,
    and one that has raised or `failed`, which
    the interpreter can explain. `sparse` may turn a first argument that is no array into the
    class of a named tuple and its fields, of which the arrays must be plain.
    """

    def wrap(function: Function) -> Function:
        routes: dict[Any, tuple[list[int], Callable[..., Any]]] = {}

        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            values, kind = args, None
            if args and type(args[0]) is ndarray:
                small = args[0].size <= max_size
            elif args and sparse and (found := sparse(args[0])):
                kind, values = found[0], (found[1], *args[1:])
                small = 2 * len(found[1][0]) <= max_size
            else:
                small = False
            if small:
                form = (kind, len(args), tuple(options)) if options or kind else len(args)
                if options:
                    values += tuple(options.values())
                try:
                    if is_long and is_long(*args, **options):
                        raise _Refused
                    arrays, compiled = routes.get(form) or routes.setdefault(
                        form, _route(function, kind, len(args), *options)
                    )
                    for k in arrays:
                        value = values[k]
                        if type(value) is ndarray:
                            if value.dtype is not FLOAT64 and value.dtype not in DTYPES:  # a hash is slow
                                break
                        elif type(value) not in SCALARS:
                            break
                    else:
                        result = compiled(*values)
                        if (
                            failed is None
                            or (type(result) is float and result == result)
                            or not failed(result)
                        ):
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
