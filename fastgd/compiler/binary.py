"""The machine code of one call: built once, kept on disk, and called from Python or through a pointer."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import callwrapper, codegen, funcdesc, itanium_mangler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numpy import ndarray

from . import cache
from .formula import is_cacheable
from .inlining import Call, Draft, inlined
from .notice import compiling, uninterrupted
from .stamps import stamp

BINDER = "fastgd.bind."  # + a slot's name: the function that fills the slot on its first use
KEYS: dict[str, bytes] = {}  # slot -> what belongs in it; see `linking`
LINKS: dict[str, bytes] = {}  # the part of KEYS that loaded kernels may call
CLEANUP = (
    *("sroa", "simplify_cfg", "always_inliner", "global_dead_code_eliminate"),
    *("sroa", "instruction_combine", "simplify_cfg", "refprune"),
)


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
        # Not `internal`: the JIT would hand such a symbol to later callers of that name, such as of
        # `NRT_incref`, after LLVM had specialised it for the calls in this module.
        for function in self._final_module.functions:
            if not function.is_declaration and self.name not in function.name:
                function.linkage = binding.Linkage.private
        # The hot loops have explicit vectors, so these two costly passes would gain nothing.
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.slp_vectorization = tuning.loop_interleaving = False
        tuning.loop_vectorization = tuning.loop_unrolling = True
        # Cheap passes shrink the code first. A builder serves one run only.
        cleanup = binding.create_new_module_pass_manager()
        for step in CLEANUP:
            getattr(cleanup, f"add_{step}_pass")()
        cleanup.run(self._final_module, binding.create_pass_builder(self._codegen._tm, tuning))
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    add_ir_module = Draft.add_ir_module  # which does not optimise


class _Wrapper(callwrapper.PyCallWrapper):
    """The function that Python calls. Its caller keeps the arguments alive, so it just borrows them."""

    def get_env(self, api: Any, builder: Any) -> Any:
        """Numba unpickles the class of each array that it returns, and goes on if Ctrl-C stops that."""
        constants = super().get_env(api, builder)
        serialize = api.serialize_object
        unserialize = api.unserialize
        api.serialize_object = lambda value: value if value is ndarray else serialize(value)
        api.unserialize = lambda value: (
            constants.read_const(constants.add_const(value)) if value is ndarray else unserialize(value)
        )
        return constants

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


# CPython maps and unmaps 16 kB whenever a call crosses the end of its stack of frames, as Numba's recursions
# do thousands of times. A frame this large gets a block with as much again to spare.
_compile.__code__ = _compile.__code__.replace(co_stacksize=1 << 16)


@global_compiler_lock
@uninterrupted()
def binary(function: Callable[..., Any], call: Call) -> Binary:
    """The code of `function` for these arguments, from the disk if it is there."""
    return _binary(function, call)


@functools.cache
def _binary(function: Callable[..., Any], call: Call) -> Binary:
    context, symbol = cpu_target.target_context, symbol_of(function, call)
    rtsys.initialize(context)
    if stored := cache.load(symbol, stamp(function)):
        code, returns, environment, links = serialize.loads(stored)
        library = context.codegen().unserialize_library(code)
    else:
        with compiling(symbol):
            library, returns, environment = _compile(function, call, symbol)
        names = [item.name for item in library._final_module.functions]
        slots = [name.removeprefix(BINDER) for name in names if name.startswith(BINDER)]
        links = {slot: KEYS[slot] for slot in slots}
        if not library.has_dynamic_globals and all(is_cacheable(kind) for _, kind in call):
            parts = library.serialize_using_object_code(), returns, environment, links
            cache.save(symbol, stamp(function), serialize.dumps(parts))
    LINKS.update(links)
    descriptor = _descriptor(symbol, call, returns)
    python_function = context.get_executable(library, descriptor, environment)
    return Binary(returns, library, descriptor.llvm_func_name, python_function, links)
