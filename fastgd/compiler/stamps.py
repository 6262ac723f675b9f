"""Digests of the code that a kernel is compiled from: its own module, and all that it imports.

They are taken of bytecode, which a frozen program has too. Comments, line numbers and the docstrings of
functions do not count, so an edit recompiles only the kernels that it can change.
"""

import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .cache import digest

# All compiled code is in these.
COMPILED = "arguments", "compiler", "errors", "kernels", "losses", "ops", "optimizers"
_CODE: dict[str, CodeType] = {}


def remember_code() -> None:
    """Runs at import, so that stamps describe the code in memory even if a file is replaced later."""
    for name, module in list(sys.modules.items()):
        if name.startswith("fastgd.") and name.split(".")[1] in COMPILED:
            _CODE[name] = module.__spec__.loader.get_code(name)  # type: ignore[union-attr]


def _meaning(value: Any) -> Any:
    if not isinstance(value, CodeType):
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value
    constants = value.co_consts
    if value.co_flags & inspect.CO_OPTIMIZED and not value.co_name.startswith("<"):
        function = FunctionType(value, {}, closure=tuple(CellType() for _ in value.co_freevars))
        constants = constants[function.__doc__ is not None :]
    return value.co_code, value.co_names, value.co_varnames, list(map(_meaning, constants))


@functools.cache
def _module(name: str) -> tuple[str, set[str]]:
    """The module's digest, and the modules that it may import. Ours import each other by relative names."""
    module, code = sys.modules[name], _CODE[name]
    packages = itertools.accumulate(str(module.__package__).split("."), "{}.{}".format)
    imported = {f"{package}.{word}" for package in packages for word in code.co_names}
    values = map(vars(module).get, code.co_names)
    imported |= {value.__name__ for value in values if isinstance(value, ModuleType)}
    return digest(_meaning(code)), imported & _CODE.keys()


@functools.cache
def stamp(function: Callable[..., Any]) -> str:
    reached, found = set[str](), {inspect.unwrap(function).__globals__["__name__"]}
    while found:
        reached |= found
        found = set().union(*(_module(name)[1] for name in found)) - reached
    return digest([_module(name)[0] for name in sorted(reached)])
