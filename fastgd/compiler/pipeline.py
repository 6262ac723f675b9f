"""Numba's compiler pipeline, with two changes.

A test of an argument for None is settled at compile time either way, so that the branch not taken
need not even type. Numba does that only if the argument is None.

A function frees its arrays when an exception passes through it. Numba's leak them, the caller's
arguments included. Our kernels raise on bad input, and a service may see that for ever.
"""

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
    typed_passes,
    untyped_passes,
)
from numba.core import ir as numba_ir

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


class _Lower(lowering.Lower):
    def _owns_memory(self, name: str) -> bool:
        return (
            self.context.enable_nrt
            and self.context.data_model_manager[self.typeof(name)].contains_nrt_meminfo()
        )

    def _find_singly_assigned_variable(self) -> None:
        """Keeps every array in a stack slot, which is zero unless it holds a reference."""
        super()._find_singly_assigned_variable()
        self._singly_assigned_vars -= set(filter(self._owns_memory, self._singly_assigned_vars))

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


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "fastgd_lowering", _Lower


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, note)
            for step, note in pipeline.passes
            if step is not typed_passes.NopythonRewrites  # it only fuses array expressions, and slowly
        ]
        pipeline.add_pass_after(_SettleNoneTests, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]
