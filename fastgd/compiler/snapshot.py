"""Copies of a user's functions that nothing can change, with a digest of all that they use.

Numba reads globals once, when it compiles, and never notices that they have changed. A snapshot
does: its digest names the code on disk, and `is_current` says whether to take another.
"""

import builtins
import dis
import functools
import sys
import uuid
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.registry import CPUDispatcher, cpu_target

from .cache import digest
from .inlining import jitable

# Their code is known by name and version.
LIBRARIES = {"builtins", "math", "cmath", "operator", "_operator", "numpy", "numba", "fastgd"}
CONSTANTS = bool | int | float | complex | str | bytes | np.generic | np.dtype | None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _library_of(value: Any) -> str | None:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is value:
        module = "numpy"
    library = str(module).partition(".")[0]
    return library if library in LIBRARIES and hasattr(value, "__name__") else None


def _is_overloaded(function: FunctionType) -> bool:
    """Whether Numba compiles another body in its place."""
    cpu_target.typing_context.refresh()
    templates = getattr(cpu_target.typing_context._lookup_global(function), "templates", ())
    return any(
        "register_jitable" not in repr(getattr(template, "_overload_func", "")) for template in templates
    )


class Snapshot:
    def __init__(self) -> None:
        self.cacheable = True  # whether the digest covers everything
        self._facts: list[Any] = []
        self._watched: list[tuple[Callable[[], Any], Any]] = []
        self._copies: dict[int, Any] = {}

    @property
    def digest(self) -> str:
        return digest(self._facts)

    def is_current(self) -> bool:
        for read, value in self._watched:  # noqa: SIM110 (every call with a custom loss pays for this)
            if read() is not value:
                return False
        return True

    def take(self, read: Callable[[], Any], attributes: tuple[str, ...] = ()) -> Any:
        """A copy of what `read` gives. Of a module, only these `attributes` are copied."""
        self._watched.append((read, value := read()))
        return self._copy(value, attributes)

    def _copy(self, value: Any, attributes: tuple[str, ...] = ()) -> Any:
        if isinstance(value, CONSTANTS):
            self._facts.append(repr(value))
        elif isinstance(value, tuple):
            self._facts.append((len(value), getattr(value, "_fields", None)))
            return tuple.__new__(type(value), [self._copy(item) for item in value])
        elif type(value) is np.ndarray:
            contents = value.tobytes()
            self._facts.append((value.dtype, value.shape, digest(contents)))
            self._watched.append((lambda: value.tobytes() == contents, True))
            return value.copy()
        elif library := _library_of(value):
            self._facts.append((value.__name__, library, getattr(sys.modules[library], "__version__", "")))
        elif id(value) in self._copies:
            self._facts.append(list(self._copies).index(id(value)))
            return self._copies[id(value)]
        elif isinstance(value, ModuleType):
            return self._module(value, attributes)
        elif isinstance(value, CPUDispatcher):
            return self._dispatcher(value)
        elif isinstance(value, FunctionType) and not _is_overloaded(value):
            return self._function(value, value, jitable)
        else:
            self.cacheable = False
            self._facts.append(uuid.uuid4())
        return value

    def _module(self, module: ModuleType, attributes: tuple[str, ...]) -> ModuleType:
        copy = ModuleType(module.__name__)
        for name in attributes:
            if name in vars(module):
                # Modules can import each other.
                others = tuple(other for other in attributes if other != name)
                setattr(copy, name, self.take(functools.partial(vars(module).get, name), others))
        return copy

    def _dispatcher(self, original: Any) -> Any:
        signatures = [] if original._can_compile else original.nopython_signatures
        self._facts.append((str(original.targetoptions), str(original.locals), str(signatures)))
        copy = self._function(
            original, original.py_func, numba.jit(locals=original.locals, **original.targetoptions)
        )
        for signature in signatures:
            copy.compile(signature)
        copy._can_compile = original._can_compile
        return copy

    def _function(self, original: Any, function: Any, decorate: Callable[[Any], Any]) -> Any:
        namespace: dict[str, Any] = {"__builtins__": builtins, "__name__": __name__}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, namespace, None, self._copy(function.__defaults__), cells)
        copy.__kwdefaults__ = {k: self._copy(v) for k, v in (function.__kwdefaults__ or {}).items()}
        self._copies[id(original)] = decorate(copy)  # first, in case it calls itself
        self._watched.append((functools.partial(getattr, function, "__code__"), function.__code__))
        codes = list(_nested(function.__code__))
        attributes = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
        for code in codes:
            constants = [sorted(map(repr, c)) if type(c) is frozenset else c for c in code.co_consts]
            literals = [c for c in constants if not isinstance(c, CodeType)]
            self._facts.append(
                (code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, literals)
            )
            for name in (i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"):
                if name not in namespace and (name in function.__globals__ or name not in vars(builtins)):
                    if name not in function.__globals__:
                        raise NameError(f"{function.__qualname__} uses {name!r}, which is not defined")
                    namespace[name] = self.take(functools.partial(function.__globals__.get, name), attributes)
        for cell, source in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.take(functools.partial(getattr, source, "cell_contents"), attributes)
        return self._copies[id(original)]
