"""Row numbers, and the integer arithmetic that Numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .vector import (
    I64,
    hide,
    items,
    llvm,
    pack_items,
    shaped_like,
)


@intrinsic
def opaque(_: Any, number: Any) -> Any:
    """A loop's counter, hidden from the optimiser."""
    return types.int64(types.int64), lambda _, builder, __, args: hide(builder, args[0])


@intrinsic
def capped(_: Any, numbers: Any, last: Any) -> Any:
    """The tuple of `numbers`, each held at `last`."""
    result = shaped_like(numbers, types.int64)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        held = [llvm("smin")(builder, number, args[1]) for number in items(builder, result, args[0])]
        return pack_items(context, builder, result, held)

    return result(result, types.int64), generate


@intrinsic(prefer_literal=True)
def span(_: Any, first: Any, count: Any) -> Any:
    """The tuple (first, first + 1, ...) of a constant length."""
    result = types.UniTuple(types.int64, count.literal_value)
    return result(types.int64, count), lambda context, builder, _, args: pack_items(
        context, builder, result, [builder.add(args[0], I64(k)) for k in range(len(result))]
    )


@intrinsic
def high_product(_: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of an unsigned product."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        return builder.trunc(
            builder.lshr(builder.mul(*(builder.zext(arg, wide) for arg in args)), wide(64)), I64
        )

    return types.uint64(types.uint64, types.uint64), generate
