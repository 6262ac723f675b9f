"""Functions that exist only inside the kernels that call them.

Numba optimises every function and generates its machine code, and does both again in each caller.
Here a helper stops at unoptimised LLVM IR, so that a kernel pays for those steps once.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, cast

from llvmlite import binding
from numba import types
from numba.core import cgutils, codegen, compiler, errors
from numba.core.registry import cpu_target
from numba.core.typing import signature, templates
from numba.core.typing.typeof import typeof
from numba.extending import lower_builtin, models, register_model

from .pipeline import OwnPipeline, Pipeline
from .primitives import PRIMITIVES

Function = TypeVar("Function", bound=Callable[..., Any])
Call = tuple[tuple[str, Any], ...]  # the name and Numba type of each argument that was given


class Code(NamedTuple):
    """What a call compiles to. `emit(context, builder, arguments)` returns the result's IR value."""

    return_type: Any
    emit: Callable[[Any, Any, Sequence[Any]], Any]


_PLANS: dict[Callable[..., Any], Callable[[Call], Code]] = {}  # of all that compiled code can call


class Draft(codegen.JITCodeLibrary):
    """The unoptimised IR of one function. The kernel that uses it links it, and all that it calls."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(binding.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class Callee(types.Function):
    """The Numba type of a function for which `plan` gives the code of each call."""

    def __init__(self, function: Callable[..., Any], plan: Callable[[Call], Code]) -> None:
        super().__init__(type("Template", (templates.AbstractTemplate,), {"key": function}))
        self._function, self._plan = function, functools.cache(plan)
        lower_builtin(self._lower, types.VarArg(types.Any))(self._lower)

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        declared = inspect.signature(self._function)
        try:
            given = declared.bind(*args, **dict(kws)).arguments
        except TypeError as error:
            raise refusal(f"{self._function.__name__}() {error}") from None
        call = tuple((name, _run_time_type(kind)) for name, kind in given.items())
        # Numba matches the call to these, and knows nothing of keyword-only arguments.
        names = [
            inspect.Parameter(p.name, p.kind if p.kind is p.VAR_POSITIONAL else p.POSITIONAL_OR_KEYWORD)
            for p in map(declared.parameters.__getitem__, given)
        ]
        typed = signature(self._plan(call).return_type, *(kind for _, kind in call))
        return typed.replace(pysig=inspect.Signature(names))

    def get_impl_key(self, sig: Any) -> Any:
        return self._lower

    def _lower(self, context: Any, builder: Any, sig: Any, args: Any) -> Any:
        call = tuple(zip(sig.pysig.parameters, sig.args, strict=True))
        return self._plan(call).emit(context, builder, args)


register_model(Callee)(models.OpaqueModel)


def refusal(message: str) -> Exception:
    """The error for arguments of the wrong types, which compiled code finds at compile time."""
    return errors.TypingError(f"fastgd: {message}")


def _run_time_type(kind: Any) -> Any:
    """Strings select code, so they stay constants. All else is a value, and shares its code."""
    if isinstance(kind, tuple):  # *args
        return types.StarArgTuple([types.unliteral(item) for item in kind])
    return kind if isinstance(kind, types.StringLiteral) else types.unliteral(kind)


def define(function: Function, plan: Callable[[Call], Code]) -> Function:
    """Lets compiled code call `function`."""
    templates.infer_global(function, Callee(function, plan))
    _PLANS[function] = plan
    return function


@functools.cache
def _translate(function: Callable[..., Any], argument_types: tuple[Any, ...], allocates: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    # Left unset, these would be inherited from the first caller. There is no fastmath: vectors and
    # fused multiply-adds are explicit, so NaN stays NaN and every sum keeps its order.
    flags.fastmath, flags.auto_parallel, flags.error_model, flags.nrt = False, False, "numpy", allocates
    code = function.__code__  # Numba has no keyword-only arguments, so the * is dropped
    flat = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    context, namespace = cpu_target.target_context, function.__globals__
    if own := namespace.get("__package__", "").partition(".")[0] == "fastgd":
        namespace = namespace | PRIMITIVES
    return compiler.compile_extra(
        cpu_target.typing_context,
        context,
        FunctionType(flat, namespace, function.__name__, None, function.__closure__),
        argument_types,
        return_type=None,
        flags=flags,
        locals={},
        library=Draft(context.codegen(), function.__qualname__),
        pipeline_class=OwnPipeline if own else Pipeline,
    )


def inlined(function: Callable[..., Any], call: Call, allocates: bool = True) -> Code:
    """The body of `function`, with its defaults for the arguments that the call leaves out."""
    function, given = inspect.unwrap(function), dict(call)
    parameters = inspect.signature(function).parameters
    defaults = {name: p.default for name, p in parameters.items() if name not in given}
    kinds = given | {
        name: types.literal(v) if isinstance(v, str) else typeof(v) for name, v in defaults.items()
    }
    result = _translate(function, tuple(kinds[name] for name in parameters), allocates)

    def emit(context: Any, builder: Any, arguments: Sequence[Any]) -> Any:
        values = dict(zip(given, arguments, strict=True))
        for name, default in defaults.items():
            values[name] = context.get_constant_generic(builder, kinds[name], default)
        context.add_linking_libs([result.library])
        return context.call_internal(
            builder, result.fndesc, result.signature, [values[n] for n in parameters]
        )

    return Code(result.signature.return_type, emit)


def jitable(function: Function) -> Function:
    """A plain function in Python, which compiled code can call too."""
    return define(function, functools.partial(inlined, function))


def inline(function: Function) -> Function:
    """`jitable` for a piece of a hot loop. It may neither allocate nor return an array.

    It counts no references: each count is an atomic call, which also spills every vector register.
    """
    return define(function, functools.partial(inlined, function, allocates=False))


def twin(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Gives compiled code its own version of `function`, for a step that looks at types.

    The twin gets the types of the arguments. It returns a function to compile, or the `Code` itself.
    """

    def register(choose: Function) -> Function:
        def plan(call: Call) -> Code:
            chosen = choose(**dict(call))
            return chosen if isinstance(chosen, Code) else inlined(chosen, call)

        define(function, plan)
        return choose

    return register


def either(name: str, test: Callable[[Any], bool], first: Function, second: Function) -> Function:
    """A function that is `first` if its argument `name` passes `test`, and else `second`.

    In compiled code the test gets that argument's type. Arguments go by position.
    """
    place = list(inspect.signature(second).parameters).index(name)

    def chosen(*arguments: Any) -> Any:
        return (first if test(arguments[place]) else second)(*arguments)

    def plan(call: Call) -> Code:
        function = first if test(dict(call)[name]) else second
        return _PLANS[function](call)

    chosen.__signature__ = inspect.signature(second)  # type: ignore[attr-defined]
    return cast(Function, define(chosen, plan))


def constant(value: Any) -> Code:
    """A call that gives `value`, whatever its arguments."""
    kind = typeof(value)
    return Code(kind, lambda context, builder, _: context.get_constant_generic(builder, kind, value))


def converted(source: Any, target: Any) -> Code:
    """A call that gives its last argument, cast from the type `source` to `target`."""

    def emit(context: Any, builder: Any, arguments: Sequence[Any]) -> Any:
        value = context.cast(builder, arguments[-1], source, target)
        if context.enable_nrt:
            context.nrt.incref(builder, target, value)
        return value

    return Code(target, emit)


def empty_vector() -> Code:
    """A call that gives a writable float64 array of no values, and allocates nothing."""
    kind = types.float64[::1]
    return Code(kind, lambda context, builder, _: context.get_constant_null(kind))


def raising(message: str) -> Code:
    """A call that raises `ValueError(message)`."""

    def emit(context: Any, builder: Any, _: Sequence[Any]) -> Any:
        context.call_conv.return_user_exc(builder, ValueError, (message,))
        builder.position_at_end(builder.append_basic_block("unreachable"))
        return context.get_dummy_value()

    return Code(types.none, emit)
