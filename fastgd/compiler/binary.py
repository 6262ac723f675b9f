"""The machine code of one call: built once, kept on disk, and called from Python or through a pointer."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import callwrapper, codegen, event, funcdesc, itanium_mangler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from . import cache
from .formula import is_cacheable
from .inlining import Call, Draft, inlined

BINDER = "fastgd.bind."  # + a slot's name: the function that fills the slot on its first use
KEYS: dict[str, bytes] = {}  # slot -> what belongs in it; see `linking`


class Binary(NamedTuple):
    return_type: Any
    library: Any
    name: str  # of its function in `library`
    python_function: Callable[..., Any]
    links: dict[str, bytes]  # the part of KEYS that it may call


class _Library(codegen.JITCodeLibrary):
    """Links each draft once, and keeps only the code that the entry point can reach."""

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for callee in library._linking_libraries if isinstance(library, Draft) else ():
                self.add_linking_library(callee)

    def finalize(self) -> None:
        # LLVM takes from Numba's own libraries only what is already called.
        self._linking_libraries.sort(key=lambda library: not isinstance(library, Draft))
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and self.name not in function.name:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


class _Wrapper(callwrapper.PyCallWrapper):
    """The function that Python calls. Its caller keeps the arguments alive, so it just borrows them."""

    def _simplified_return_type(self) -> Any:
        self.context.enable_nrt = True  # from here on the result is boxed, and that does own its memory
        return super()._simplified_return_type()


def run_time_arguments(call: Call) -> Call:
    return tuple((name, kind) for name, kind in call if not isinstance(kind, types.StringLiteral))


def symbol_of(function: Callable[..., Any], call: Call) -> str:
    arguments = [(name, str(kind)) for name, kind in call]
    return f"{function.__name__}_{cache.digest(function.__module__, arguments)}"


def _descriptor(symbol: str, call: Call, return_type: Any) -> Any:
    arguments = dict(run_time_arguments(call))
    return funcdesc.FunctionDescriptor(
        native=True,
        modname="fastgd",
        qualname=symbol,
        unique_name=symbol,
        doc="",
        typemap=None,
        restype=return_type,
        calltypes=None,
        args=tuple(arguments),
        kws=(),
        mangler=lambda name, *_, **__: itanium_mangler.mangle(name, ()),
        argtypes=tuple(arguments.values()),
    )


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """`value` without the owners of its arrays, so that no references to them are counted."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = ir.Constant(array.meminfo.type, None)
        return array._getvalue()
    for k, item in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        value = builder.insert_value(
            value, _borrowed(context, builder, item, builder.extract_value(value, k)), k
        )
    return value


def _compile(function: Callable[..., Any], call: Call, symbol: str) -> tuple[Any, Any, Any]:
    code = inlined(function, call)
    returns = types.unliteral(code.return_type)
    context = cpu_target.target_context.subtarget(enable_nrt=False)
    library, descriptor = _Library(context.codegen(), symbol), _descriptor(symbol, call, returns)
    library.enable_object_caching()
    environment = Environment.from_fndesc(descriptor)
    with context.push_code_library(library):
        module = context.create_module(symbol)
        entry = context.declare_function(module, descriptor)
        builder = ir.IRBuilder(entry.append_basic_block())
        given = context.call_conv.decode_arguments(builder, descriptor.argtypes, entry)
        values = dict(zip(descriptor.args, given, strict=True))
        arguments = [values.get(name, context.get_dummy_value()) for name, _ in call]
        for k, (name, kind) in enumerate(call):
            if name != "out":  # which may be returned
                arguments[k] = _borrowed(context, builder, kind, arguments[k])
        result = context.cast(builder, code.emit(context, builder, arguments), code.return_type, returns)
        context.call_conv.return_value(builder, context.get_return_value(builder, returns, result))
        _Wrapper(context, module, entry, descriptor, environment, None, release_gil=True).build()
        library.add_ir_module(module)
    library.finalize()
    return library, returns, environment


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Compiling makes so many objects that the garbage collector would take a fifth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@global_compiler_lock
@functools.cache
def binary(function: Callable[..., Any], call: Call) -> Binary:
    """The code of `function` for these arguments, from the disk if it is there."""
    context, symbol = cpu_target.target_context, symbol_of(function, call)
    rtsys.initialize(context)
    if stored := cache.load(symbol):
        code, returns, environment, links = serialize.loads(stored)
        library = context.codegen().unserialize_library(code)
    else:
        with event.trigger_event("fastgd:compile", data=symbol), _without_collections():
            library, returns, environment = _compile(function, call, symbol)
        names = [item.name for item in library._final_module.functions]
        slots = [name.removeprefix(BINDER) for name in names if name.startswith(BINDER)]
        links = {slot: KEYS[slot] for slot in slots}
        if not library.has_dynamic_globals and all(is_cacheable(kind) for _, kind in call):
            cache.save(
                symbol, serialize.dumps((library.serialize_using_object_code(), returns, environment, links))
            )
    descriptor = _descriptor(symbol, call, returns)
    python_function = context.get_executable(library, descriptor, environment)
    return Binary(returns, library, descriptor.llvm_func_name, python_function, links)
