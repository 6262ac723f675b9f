"""`compiler/` overrides private methods of Numba's. One that Numba renamed would be skipped in silence."""

import inspect

import pytest

from fastgd.compiler import binary, formula, inlining, pipeline
from fastgd.compiler.kernel import Dispatcher

HOOKS = {
    binary._Library: "add_linking_library finalize _optimize_final_module add_ir_module",
    binary._Wrapper: "get_env _simplified_return_type",
    inlining.Draft: "add_ir_module finalize _get_module_for_linking",
    inlining.Callee: "get_call_type get_impl_key",
    pipeline._References: "get_meminfos",
    pipeline._Lower: "setup_function _find_singly_assigned_variable loadvar storevar delvar lower_binop "
    "lower_function_body",
    pipeline._StripPhis: "run_pass",
    pipeline.Pipeline: "define_pipelines",
    pipeline.OwnPipeline: "_compile_core",
    Dispatcher: "_compile_for_args",
}
OURS = {"_owns_memory", "_lower"}


@pytest.mark.parametrize("cls", HOOKS, ids=lambda cls: cls.__name__)
def test_numba_still_has_each_hook(cls):
    defined = {
        name for name, value in vars(cls).items() if inspect.isfunction(value) and not name.startswith("__")
    }
    assert defined - OURS == set(HOOKS[cls].split())
    assert all(hasattr(cls.__base__, name) for name in defined - OURS)


def test_numba_still_asks_a_template_for_unknown_attributes():
    assert hasattr(formula._Methods.__base__, "generic_resolve")
