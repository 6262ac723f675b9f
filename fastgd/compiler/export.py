"""An object file that needs no Python.

The functions are linked with the kernels that they call, and with *glue*: a C entry for each function, an
allocator, and each slot as a constant. With that, LLVM finds that the code which would call Python is dead.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .header import C_LIBRARY, header
from .linking import FILLED
from .pipeline import Pipeline

# Numba's MemInfo is {references, destructor, its argument, data, size, allocator}, of which its compiled code
# reads the first and the fourth. The crew's locks are never reached, as exported code has no crew.
RUNTIME = """
declare ptr @malloc(i64)
declare void @free(ptr)
define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
  %total = call i64 @llvm.uadd.sat.i64(i64 %size, i64 112)
  %info = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %info, null
  br i1 %failed, label %done, label %fill
fill:
  %beyond = getelementptr i8, ptr %info, i64 111
  %data = call ptr @llvm.ptrmask.p0.i64(ptr %beyond, i64 -64)
  %fourth = getelementptr ptr, ptr %info, i64 3
  store i64 1, ptr %info
  store ptr %data, ptr %fourth
  br label %done
done:
  ret ptr %info
}
define void @NRT_MemInfo_call_dtor(ptr %info) {
  call void @free(ptr %info)
  ret void
}
define i32 @PyThread_acquire_lock(i64 %lock, i32 %wait) {
  ret i32 1
}
define void @PyThread_release_lock(i64 %lock) {
  ret void
}
declare i64 @llvm.uadd.sat.i64(i64, i64)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
"""


def _compiled(function: CFunc) -> Any:
    """Again, by the pipeline that frees the function's own arrays when an error passes through it."""
    options = function._compiler.targetoptions | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options.pop("nopython", None)
    compiled = numba.njit(function._sig, pipeline_class=Pipeline, **options)(function._pyfunc)
    return next(iter(compiled.overloads.values()))


def _add_entry(glue: Any, name: str, compiled: Any) -> None:
    context = cpu_target.target_context
    returns = compiled.signature.return_type
    kinds = compiled.signature.args
    result = [] if returns == types.void else [context.get_data_type(returns).as_pointer()]
    entry = ir.Function(
        glue, ir.FunctionType(cgutils.int32_t, result + list(map(context.get_data_type, kinds))), name
    )
    builder, models = ir.IRBuilder(entry.append_basic_block()), context.data_model_manager
    values = [
        models[kind].from_data(builder, value)
        for kind, value in zip(kinds, entry.args[len(result) :], strict=True)
    ]
    callee = ir.Function(
        glue, context.call_conv.get_function_type(returns, kinds), compiled.fndesc.llvm_func_name
    )
    status, value = context.call_conv.call_function(builder, callee, returns, kinds, values)
    if result:
        with builder.if_then(status.is_ok):
            context.pack_value(builder, returns, value, entry.args[0])
    builder.ret(builder.zext(status.is_error, cgutils.int32_t))


def _slots(module: Any) -> set[str]:
    return {
        item.name
        for item in module.global_variables
        if item.name.startswith(("fastgd.slot.", "fastgd.version."))
    }


def _linked(functions: dict[str, Any], machine: Any) -> Any:
    glue = ir.Module()
    modules = [compiled.library._get_module_for_linking() for compiled in functions.values()]
    for name, compiled in functions.items():
        _add_entry(glue, name, compiled)
    for module in modules:  # which grows as kernels are found
        for slot in sorted(_slots(module) - glue.globals.keys()):
            variable = ir.GlobalVariable(glue, cgutils.voidptr_t, slot)
            variable.global_constant, variable.initializer = True, cgutils.voidptr_t(None)
            if code := FILLED.get(slot):
                kernel = cgutils.get_or_insert_function(glue, ir.FunctionType(ir.VoidType(), []), code.name)
                variable.initializer = kernel.bitcast(cgutils.voidptr_t)
                modules.append(code.library._get_module_for_linking())
    whole = binding.parse_assembly(str(glue))
    whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
    for module in (*modules, binding.parse_assembly(RUNTIME)):
        whole.link_in(module, preserve=True)
    for item in (*whole.functions, *whole.global_variables):
        if not (item.is_declaration or item.name in functions or item.name.startswith("llvm.")):
            item.linkage = binding.Linkage.internal
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False  # all has been optimised once already
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(whole, passes)
    return whole


def _foreign(module: Any) -> list[str]:
    """What it needs beyond the C library. A dynamic global is an address in this process."""
    items = (*module.functions, *module.global_variables)
    needed = {item.name for item in items if item.is_declaration or "dynamic.globals" in item.name}
    return sorted(name for name in needed - C_LIBRARY if not name.startswith("llvm."))


@global_compiler_lock
def export(functions: Iterable[Any], path: str | os.PathLike[str]) -> None:
    """Writes `path`.o and `path`.h, for a C, C++ or Rust program that has no Python.

    Each function becomes `int32_t name(result *, parameters...)`, which returns 1 if it raised and else 0.
    The object links with the C and maths libraries alone, keeps no state, and gives Python's results to the
    bit. It is for this processor, unless `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` name another.

    Parameters
    ----------
    functions : list of numba.cfunc
        Their parameters and results are numbers, or pointers to numbers.
    path : str or path
        Without a suffix. Missing folders are made.

    Examples
    --------
    >>> import numba, pathlib, tempfile
    >>> @numba.cfunc("float64(CPointer(float64), CPointer(float64), int64)")
    ... def score(x, theta, n):
    ...     return fastgd.predict_row(numba.carray(x, n), numba.carray(theta, n + 1))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastgd.export([score], f"{folder}/model")
    ...     print(*(line for line in pathlib.Path(folder, "model.h").read_text().splitlines() if "(" in line))
    int32_t score(double *result, double *x, double *theta, int64_t n);
    """
    given = list(functions) if isinstance(functions, Iterable) else [functions]
    if not (given and all(isinstance(function, CFunc) for function in given)):
        raise TypeError(f"functions must be a list of functions made by numba.cfunc; got {given!a}")
    triple, cpu, features = processor = cpu_target.target_context.codegen().magic_tuple()
    declarations = header([(function._pyfunc, function._sig) for function in given], processor)
    target = binding.Target.from_triple(triple)
    machine = target.create_target_machine(cpu, features, opt=3, reloc="pic", codemodel="small")
    compiled = {function._pyfunc.__name__: _compiled(function) for function in given}
    module = _linked(compiled, machine)
    for name in compiled if _foreign(module) else ():
        if foreign := _foreign(_linked({name: compiled[name]}, machine)):
            raise ValueError(
                f"{name} cannot be exported, as it needs Python or another library, for "
                f"{', '.join(foreign[:5])}. Leave out print, lists, random numbers, BLAS, ctypes, large "
                "global arrays and formatted errors"
            )
    code, stem = machine.emit_object(module), os.fspath(path)
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.o").write_bytes(code)
    Path(f"{stem}.h").write_text(declarations, "ascii")
