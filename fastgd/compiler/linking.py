"""Calls to kernels through pointers, so that a caller neither compiles nor keeps their code.

Each call has a *slot*, a global that is null until the kernel is needed. The caller then takes the
GIL and hands `address` a *key*, which says what the call was. So a caller that Numba has cached gets
the installed kernel, and a kernel compiles only the kernels that it turns out to use.

Callers' caches hold keys and the import paths of `bind` and `address`. All must go on working.
"""

import ctypes
import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .binary import BINDER, KEYS, LINKS, Binary, binary, run_time_arguments, symbol_of
from .formula import from_reference, to_reference
from .inlining import Call, Code
from .simd.vector import branch
from .stamps import stamp

COPIED: set[Callable[..., Any]] = set()  # kernels so short that a call would double their time
FILLED: dict[str, Binary] = {}  # by slot
_BOUND: set[str] = set()


def _version_slot(function: Callable[..., Any], call: Call) -> str:
    """A slot that only this very code fills. A caller's copy of a kernel is current if it is not null."""
    return f"fastgd.version.{symbol_of(function, call)}.{stamp(function)}"


def _declare_slot(module: Any, slot: str) -> Any:
    if slot not in module.globals:
        variable = ir.GlobalVariable(module, cgutils.voidptr_t, slot)
        variable.linkage, variable.initializer = "common", cgutils.voidptr_t(None)  # one for the process
    return module.globals[slot]


def _pointer_in(slot: str) -> ctypes.c_void_p:
    codegen = cpu_target.target_context.codegen()
    if not codegen._engine.get_global_value_address(slot):
        library = codegen.create_library(slot)
        module = library.create_ir_module(slot)
        _declare_slot(module, slot)
        library.add_ir_module(module)
        library.finalize()
    return ctypes.c_void_p.from_address(codegen._engine.get_global_value_address(slot))


@global_compiler_lock
def fill(slot: str, key: bytes) -> Binary:
    """Fills a slot. The kernels that its kernel calls are left until they are needed."""
    function, arguments, return_type = pickle.loads(key)
    call = tuple((name, from_reference(kind)) for name, kind in arguments)
    code = binary(function, call)
    if code.return_type != return_type:
        raise TypeError(
            f"{function.__name__} returns {code.return_type}, but its caller expects {return_type}"
        )
    _pointer_in(slot).value = start = code.library.get_pointer_to_function(code.name)
    if function in COPIED:
        _pointer_in(_version_slot(function, call)).value = start
    FILLED[slot] = code
    return code


def address(slot: str, key: bytes) -> int | None:
    """For a caller to store, as one that `numba.pycc` built has slots of its own."""
    fill(slot, key)
    return _pointer_in(slot).value


@global_compiler_lock
def bind(slot: str, key: bytes) -> None:
    """Fills a slot, and those of all the kernels that its kernel may call."""
    if slot not in _BOUND:
        for link in fill(slot, key).links.items():
            bind(*link)
        _BOUND.add(slot)


def bind_all() -> None:
    """Compiles all that the kernels which have run might go on to call."""
    for link in list(LINKS.items()):
        bind(*link)


def _call_python(
    context: Any, builder: Any, function: Any, kinds: Sequence[Any], values: Any, returns: Any
) -> Any:
    """Takes the GIL and calls `function` on numbers. Returns its result, and whether it raised."""
    python = context.get_python_api(builder)
    result = cgutils.alloca_once(builder, context.get_value_type(returns))
    gil = python.gil_ensure()
    callee = python.unserialize(python.serialize_object(function))
    with builder.if_then(cgutils.is_not_null(builder, callee)):
        boxed = [python.from_native_value(kind, value) for kind, value in zip(kinds, values, strict=True)]
        answer = python.call_function_objargs(callee, boxed)
        with builder.if_then(cgutils.is_not_null(builder, answer)):
            builder.store(python.to_native_value(returns, answer).value, result)
        for owned in (callee, answer, *boxed):
            python.decref(owned)
    raised = python.c_api_error()
    python.gil_release(gil)
    return builder.load(result), raised


def in_python(function: Callable[..., float], *kinds: Any) -> Code:
    """A call that takes the GIL, to run a function of numbers in the interpreter."""

    def emit(context: Any, builder: Any, arguments: Sequence[Any]) -> Any:
        result, raised = _call_python(context, builder, function, kinds, arguments, types.float64)
        with cgutils.if_unlikely(builder, raised):
            _propagate_python_error(context, builder)
        return result

    return Code(types.float64, emit)


def _binder(context: Any, module: Any, slot: str) -> Any:
    """A function that fills the slot, and returns whether that raised."""
    binder = cgutils.get_or_insert_function(module, ir.FunctionType(cgutils.bool_t, []), BINDER + slot)
    if binder.is_declaration:
        binder.linkage = "linkonce_odr"
        for attribute in ("noinline", "cold"):
            binder.attributes.add(attribute)
        builder = ir.IRBuilder(binder.append_basic_block())
        find = functools.partial(address, slot, KEYS[slot])
        start, raised = _call_python(context, builder, find, (), (), types.uintp)
        builder.store(builder.inttoptr(start, cgutils.voidptr_t), _declare_slot(module, slot))
        builder.ret(raised)
    return binder


def _propagate(context: Any, builder: Any, status: Any) -> None:
    """Raises the callee's exception. Marked as a raise, it lets Numba drop a loop's reference counting."""
    convention, known = context.call_conv, len(builder.function.blocks)
    blocks = [builder.block]
    convention.return_status_propagate(builder, status)
    exception = convention._get_excinfo_argument(builder.function)
    for block in blocks + builder.function.blocks[known:]:
        for instruction in block.instructions:
            if isinstance(instruction, ir.StoreInstr) and instruction.operands[1] is exception:
                instruction.set_metadata(
                    "numba_exception_output", builder.module.add_metadata([cgutils.true_bit])
                )


def _propagate_python_error(context: Any, builder: Any) -> None:
    nothing = callconv.excinfo_ptr_t(None)
    _propagate(context, builder, context.call_conv._get_return_status(builder, callconv.RETCODE_EXC, nothing))


def _bound_pointer(context: Any, builder: Any, slot: str) -> Any:
    pointer = _declare_slot(builder.module, slot)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(pointer))):
        raised = builder.call(_binder(context, builder.module, slot), [])
        with builder.if_then(raised):
            _propagate_python_error(context, builder)
    return builder.load(pointer)


def through_pointer(function: Callable[..., Any], call: Call, return_type: Any, eager: bool = False) -> Code:
    """A call to the kernel `function`. If `eager`, the slot is filled before the caller first runs."""
    slot, kinds = f"fastgd.slot.{symbol_of(function, call)}", dict(run_time_arguments(call))
    KEYS[slot] = pickle.dumps((function, [(name, to_reference(kind)) for name, kind in call], return_type))

    def emit(context: Any, builder: Any, arguments: Sequence[Any]) -> Any:
        if eager:  # or a C thread could wait for the GIL while its holder waits for that thread
            bind(slot, KEYS[slot])
            context.active_code_library._reload_init.add(functools.partial(bind, slot, KEYS[slot]))
        convention, signature = context.call_conv, (return_type, list(kinds.values()))
        values = [value for (name, _), value in zip(call, arguments, strict=True) if name in kinds]
        prototype = convention.get_function_type(*signature)

        def result_of(callee: Any, *attributes: str) -> list[Any]:
            status, result = convention.call_function(builder, callee, *signature, values, attributes)
            with cgutils.if_unlikely(builder, status.is_error):
                _propagate(context, builder, status)
            return [result]

        def installed() -> list[Any]:
            return result_of(builder.bitcast(_bound_pointer(context, builder, slot), prototype.as_pointer()))

        def copy() -> list[Any]:
            context.add_linking_libs([(code := binary(function, call)).library])
            return result_of(
                cgutils.get_or_insert_function(builder.module, prototype, code.name), "alwaysinline"
            )

        if function not in COPIED:
            return installed()[0]
        with builder.goto_entry_block():  # read once, so that a loop is compiled twice and tests nothing
            version = builder.load(_declare_slot(builder.module, _version_slot(function, call)))
        return branch(builder, cgutils.is_not_null(builder, version), copy, installed)[0]

    return Code(return_type, emit)
