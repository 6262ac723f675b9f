"""Numba's compiler pipeline, with two changes, and without the work that our own functions do not need.

A test of an argument for None is settled at compile time either way, so that the branch not taken
need not even type. Numba does that only if the argument is None.

A function frees its arrays when an exception passes through it. Numba's leak them, the caller's
arguments included. Our kernels raise on bad input, and a service may see that for ever.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import (
    callconv,
    compiler,
    compiler_machinery,
    ir_utils,
    lowering,
    targetconfig,
    typed_passes,
    untyped_passes,
)
from numba.core import ir as numba_ir
from numba.core.datamodel import default_manager
from numba.core.runtime.context import NRTContext

SUCCESS = callconv.RETCODE_OK, callconv.RETCODE_NONE


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _SettleNoneTests(compiler_machinery.FunctionPass):
    _name = "fastgd_settle_none_tests"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            for assignment in block.find_insts(numba_ir.Assign):
                test = assignment.value
                if getattr(test, "op", None) != "binop" or test.fn not in (operator.is_, operator.is_not):
                    continue
                left, right = (
                    ir_utils.guard(ir_utils.get_definition, function, side) for side in (test.lhs, test.rhs)
                )
                if (
                    isinstance(left, numba_ir.Arg)
                    and isinstance(right, numba_ir.Const)
                    and right.value is None
                ):
                    kind = state.args[left.index]
                    if not isinstance(kind, types.Optional):
                        assignment.value = numba_ir.Const(test.fn(kind, types.none), test.loc)
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


@functools.cache
def _operation(typing: Any, op: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    function = typing.resolve_value_type(op)
    return function, function.get_call_type(typing, kinds, {})


@functools.cache
def _holds_memory(kind: Any) -> bool:
    return default_manager[kind].contains_nrt_meminfo()


class _References(NRTContext):
    def get_meminfos(self, builder: Any, kind: Any, value: Any) -> list[Any]:
        """Numba unpacks every field to find the arrays' owners, which makes a fifth of the IR dead code."""
        model = default_manager[kind]
        found = [(kind, model.get_nrt_meminfo(builder, value))] if model.has_nrt_meminfo() else []
        for field, getter in model.traverse(builder):
            if _holds_memory(field):
                found += self.get_meminfos(builder, field, getter(value))
        return found


class _Lower(lowering.Lower):
    """Keeps every array in a stack slot, which is zero unless it holds a reference.

    Any other variable that is assigned once, before all of its uses, needs no slot. That halves the IR.
    """

    def setup_function(self, fndesc: Any) -> None:
        super().setup_function(fndesc)
        self.context.nrt = _References(self.context, self.context.enable_nrt)

    def _owns_memory(self, name: str) -> bool:
        return self.context.enable_nrt and _holds_memory(self.typeof(name))

    def _find_singly_assigned_variable(self) -> None:
        self._singly_assigned_vars: set[str] = set()
        self._blk_local_varmap: dict[str, Any] = {}
        lifetime, definitions = self.func_ir.variable_lifetime, self.func_ir._definitions
        homes = {name: label for label, names in lifetime.usedefs.defmap.items() for name in names}
        plain = {name for name in homes if len(definitions[name]) == 1 and not self._owns_memory(name)}
        dominators = lifetime.cfg.dominators()
        for label, names in lifetime.usedefs.usemap.items():
            plain -= {
                name for name in names & plain if homes[name] >= label or homes[name] not in dominators[label]
            }
        self._values: dict[str, Any] = dict.fromkeys(plain)

    def loadvar(self, name: str) -> Any:
        return self._values[name] if name in self._values else super().loadvar(name)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._values:
            self._values[name] = value
        else:
            super().storevar(value, name, argidx)

    def delvar(self, name: str) -> None:
        if self._owns_memory(name):
            super().delvar(name)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Numba would first try three other signatures, for the sake of constant powers."""
        if op in (operator.pow, operator.ipow):
            return super().lower_binop(resty, expr, op)
        signature = self.fndesc.calltypes[expr]
        operands = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        result = _operation(self.context.typing_context, op, signature.args)
        value = self.context.get_function(*result)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, resty)

    def lower_function_body(self) -> Any:
        tail, builder = super().lower_function_body(), self.builder
        exits = [block for block in self.function.blocks if isinstance(block.terminator, ir.Ret)]
        failures = [block for block in exits if block.terminator.return_value not in SUCCESS]
        if failures and (owners := list(filter(self._owns_memory, self.varmap))):
            builder.position_at_end(unwind := self.function.append_basic_block("unwind"))
            status = builder.phi(callconv.errcode_t)
            for name in owners:
                self.decref(self.typeof(name), builder.load(self.varmap[name]))
            builder.ret(status)
            for block in failures:
                status.add_incoming(block.terminator.return_value, block)
                builder.position_at_end(block)
                builder.remove(block.terminator)
                builder.branch(unwind)
        return tail


class _StripPhis(typed_passes.PreLowerStripPhis):
    def run_pass(self, state: Any) -> bool:
        state.func_ir = self._strip_phi_nodes(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "fastgd_lowering", _Lower


class Pipeline(compiler.CompilerBase):
    """For a user's formula, which may be anything that Numba compiles."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, note)
            for step, note in pipeline.passes
        ]
        pipeline.add_pass_after(_SettleNoneTests, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class OwnPipeline(compiler.CompilerBase):
    """For our functions, which have no closures or `try`, and need no checks between passes."""

    PASSES = (
        untyped_passes.TranslateByteCode,
        untyped_passes.FixupArgs,
        _SettleNoneTests,
        untyped_passes.RewriteSemanticConstants,
        untyped_passes.DeadBranchPrune,
        untyped_passes.GenericRewrites,
        untyped_passes.ReconstructSSA,
        untyped_passes.DeadBranchPrune,
        typed_passes.NopythonTypeInference,
        _StripPhis,
        typed_passes.IRLegalization,
        _Lowering,
        typed_passes.NoPythonBackend,
    )

    def _compile_core(self) -> Any:
        with targetconfig.ConfigStack().enter(self.state.flags.copy()):
            for step in self.PASSES:
                instance = step()
                instance.get_analysis = lambda _: None
                instance.run_pass(self.state)
        return self.state.cr
