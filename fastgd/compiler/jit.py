"""How kernels are compiled: the options, stated once, and few signatures."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable
from numpy.typing import NDArray

from .cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel's annotations say which arrays share a signature whatever their strides and flags.
Input = Annotated[NDArray[Any], "any layout, read-only"]
Output = Annotated[NDArray[Any], "any layout"]
Buffer = NDArray[Any]  # ours: contiguous and writable

# Left unset, these would be inherited from the first caller. There is no fastmath: vectors and
# fused multiply-adds are explicit, so NaN stays NaN and every sum keeps its order.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class Kernel(CPUDispatcher):
    """A dispatcher that compiles for the most general array types that the annotations allow."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        super().__init__(function, targetoptions={**OPTIONS, "nopython": True, "nogil": True, **options})
        self._cache = KernelCache(function.__qualname__)
        self._roles = [p.annotation for p in inspect.signature(function).parameters.values()]
        self._aliases: set[tuple[Any, ...]] = set()

    def compile(self, sig: Any) -> Any:
        general = tuple(
            types.Array(given.dtype, given.ndim, "A", readonly=role is Input or not given.mutable)
            if isinstance(given, types.Array) and (role is Input or role is Output)
            else types.unliteral(given)
            for given, role in zip(sig, self._roles, strict=True)
        )
        return super().compile(general)

    def _compile_for_args(self, *args: Any) -> Any:
        entry_point = super()._compile_for_args(*args)
        given = tuple(map(self.typeof_pyval, args))
        with global_compiler_lock:
            if given not in self.overloads and given not in self._aliases:
                # The next call with these types goes straight from C to the general code.
                self._aliases.add(given)
                self._insert([kind._code for kind in given], entry_point, False)
        return entry_point


def kernel(function: Function) -> Function:
    """An entry to compiled code: cached on disk, and run without the GIL."""
    return cast(Function, Kernel(function))


def small_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, which makes it cheaper to call and lets callers inline it."""
    return cast(Function, Kernel(function, _nrt=False, forceinline=True))


def jitable(function: Function) -> Function:
    """A plain function in Python, which compiled code can call too."""
    return cast(Function, register_jitable(forceinline=True, _nrt=True, **OPTIONS)(function))


def inline(function: Function) -> Function:
    """`jitable` for a piece of a hot loop. It may neither allocate nor return an array.

    It counts no references: each count is an atomic call, which also spills every vector register.
    """
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **OPTIONS)(function))
