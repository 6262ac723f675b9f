"""The vector type, and the pieces of LLVM IR that its operations are built from."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

LINE = 64  # bytes
I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{_suffix(kind.element)}"
    return "p0" if isinstance(kind, ir.PointerType) else kind.intrinsic_name


def call_intrinsic(builder: Any, name: str, overloads: Sequence[Any], result: Any, *args: Any) -> Any:
    name = ".".join(["llvm", name, *map(_suffix, overloads)])
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, I32(0))
    return shuffle(builder, first, first, [0] * lanes)


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    """A mask of the first `count` lanes. The count must fit 32 bits."""
    numbers = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, splat(builder, builder.trunc(count, I32), lanes))


def convert(builder: Any, value: Any, element: Any) -> Any:
    if value.type.element == element:
        return value
    change = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return change(value, ir.VectorType(element, value.type.count))


def items(builder: Any, kind: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value) if isinstance(kind, types.BaseTuple) else [value]


def item_type(kind: Any) -> Any:
    return kind[0] if isinstance(kind, types.BaseTuple) else kind


def shaped_like(model: Any, kind: Any) -> Any:
    return types.UniTuple(kind, len(model)) if isinstance(model, types.BaseTuple) else kind


def pack_items(context: Any, builder: Any, kind: Any, values: list[Any]) -> Any:
    return context.make_tuple(builder, kind, values) if isinstance(kind, types.BaseTuple) else values[0]


def as_vector(context: Any, builder: Any, kind: Any, value: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return convert(builder, value, context.get_value_type(vector.dtype))
    return splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def hide(builder: Any, value: Any) -> Any:
    """Left to see a loop's addresses, LLVM keeps a running pointer for each, and spills them all."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


def align_stack(builder: Any) -> None:
    """Left alone, a spilled vector is unaligned in some processes, which can halve the speed."""
    with builder.goto_entry_block():
        slot = builder.alloca(I64)
        slot.align = LINE
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)


def pairs(vectors: list[Any]) -> Any:
    return zip(vectors[::2], vectors[1::2], strict=True)


def joined(builder: Any, vectors: list[Any]) -> Any:
    """2ᵏ vectors end to end."""
    while len(vectors) > 1:
        vectors = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs(vectors)]
    return vectors[0]


def branch(
    builder: Any,
    condition: Any,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    likely: bool | None = None,
) -> list[Any]:
    outcomes = []
    with builder.if_else(condition, likely) as branches:
        for side, emit in zip(branches, (then, otherwise), strict=True):
            with side:
                outcomes.append((emit(), builder.block))
    merged = [builder.phi(value.type) for value in outcomes[0][0]]
    for values, block in outcomes:
        for phi, value in zip(merged, values, strict=True):
            phi.add_incoming(value, block)
    return merged


def llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *args: call_intrinsic(builder, name, [args[0].type], args[0].type, *args)


def prefer(comparison: str) -> Callable[..., Any]:
    # As in Python, a NaN in the first operand comes through.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)
