"""A Numba pipeline whose functions free their arrays when an exception passes through them.

Numba's own leak them, the caller's arguments included. Our kernels raise on bad input, and a
service may see that for ever.
"""

from typing import Any

from llvmlite import ir
from numba.core import callconv, compiler, compiler_machinery, lowering, typed_passes

SUCCESS = callconv.RETCODE_OK, callconv.RETCODE_NONE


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


class Unwinding(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, note)
            for step, note in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
