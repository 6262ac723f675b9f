"""Arithmetic, lane by lane. It broadcasts scalars over vectors, and both over tiles."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.core.typing import signature, templates
from numba.extending import intrinsic, lower_builtin

from . import elementary
from .vector import (
    I64,
    LINE,
    Vector,
    align_stack,
    as_vector,
    convert,
    first_lanes,
    item_type,
    items,
    llvm,
    pack_items,
    prefer,
    shaped_like,
)


def _zeros(like: Any, size: int) -> Any:
    dtype = getattr(like, "dtype", like)
    vector = Vector(dtype, 8 * size // dtype.bitwidth)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        align_stack(builder)
        return ir.Constant(context.get_value_type(vector), None)

    return vector(like), generate


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """A vector of zeros in the dtype of an array or a number."""
    return _zeros(like, LINE)


def _has_avx512() -> bool:
    return "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[-1]


@intrinsic
def register(_: Any, like: Any) -> Any:
    """`zeros` for a loop with many running sums: so narrow that 16 such vectors stay in registers."""
    return _zeros(like, LINE if _has_avx512() else LINE // 2)


@intrinsic
def tile_height(_: Any) -> Any:
    """How many rows of two `register`s a matrix product can keep as running sums."""
    height = 8 if _has_avx512() else 6
    return types.literal(height)(), lambda *_: I64(height)


@intrinsic
def lanes(_: Any, vector: Any) -> Any:
    return types.literal(vector.lanes)(vector), lambda *_: I64(vector.lanes)


def _broadcast(operands: Sequence[Any]) -> Any:
    """The type of an operation on these, or None if there is no vector among them."""
    vectors = [kind for kind in map(item_type, operands) if isinstance(kind, Vector)]
    tiles = [kind for kind in operands if isinstance(kind, types.BaseTuple)]
    return shaped_like(tiles[0] if tiles else None, vectors[0]) if vectors else None


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        result = sig.return_type
        height = len(result) if isinstance(result, types.BaseTuple) else 1
        operands = []
        for kind, value in zip(sig.args, args, strict=True):
            parts = items(builder, kind, value)
            vectors = [as_vector(context, builder, item_type(kind), v, item_type(result)) for v in parts]
            operands.append(vectors * (height // len(vectors)))
        return pack_items(
            context, builder, result, [emit(builder, *row) for row in zip(*operands, strict=True)]
        )

    return generate


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Gives a Python operator or built-in its meaning for vectors."""

    class Template(templates.AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            plain = all(isinstance(arg, Vector | types.Number) for arg in args)
            return signature(_broadcast(args), *args) if plain and _broadcast(args) else None

    templates.infer_global(function)(Template)
    mixed = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for operands in mixed if arity == 2 else [(Vector,)]:
        lower_builtin(function, *operands)(_lanewise(emit))


for _function, _arity, _emit in [
    (operator.add, 2, ir.IRBuilder.fadd),
    (operator.iadd, 2, ir.IRBuilder.fadd),
    (operator.sub, 2, ir.IRBuilder.fsub),
    (operator.isub, 2, ir.IRBuilder.fsub),
    (operator.mul, 2, ir.IRBuilder.fmul),
    (operator.imul, 2, ir.IRBuilder.fmul),
    (operator.truediv, 2, ir.IRBuilder.fdiv),
    (operator.neg, 1, ir.IRBuilder.fneg),
    (abs, 1, llvm("fabs")),
    (math.sqrt, 1, llvm("sqrt")),
    (math.copysign, 2, llvm("copysign")),
    (math.exp, 1, elementary.exp),
    (math.log, 1, elementary.log),
    (math.log1p, 1, elementary.log1p),
]:
    _define(_function, _arity, _emit)


def extreme(comparison: str) -> Any:
    """`min` or `max` of two numbers or vectors. As in Python, a NaN in the first comes through."""

    def choose(typing: Any, a: Any, b: Any) -> Any:
        if result := _broadcast([a, b]):
            return result(a, b), _lanewise(prefer(comparison))
        kind = typing.unify_types(a, b)

        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            if isinstance(kind, types.Float):
                return prefer(comparison)(builder, *args)
            compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
            return builder.select(compare(comparison, args[1], args[0]), args[1], args[0])

        return kind(kind, kind), generate

    return intrinsic(choose)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can."""
    if result := _broadcast([a, b, c]):
        return result(a, b, c), _lanewise(llvm("fmuladd"))
    return c(c, c, c), lambda _, builder, __, args: llvm("fmuladd")(builder, *args)


@intrinsic
def product_error(_: Any, a: Any, b: Any) -> Any:
    """What rounding takes from a·b, exactly."""
    emit = _lanewise(lambda builder, a, b: llvm("fma")(builder, a, b, builder.fneg(builder.fmul(a, b))))
    return _broadcast([a, b])(a, b), emit


@intrinsic
def minus(_: Any, a: Any, b: Any) -> Any:
    """a − b, for tiles too."""
    return _broadcast([a, b])(a, b), _lanewise(ir.IRBuilder.fsub)


@intrinsic
def where_positive(_: Any, test: Any, a: Any, b: Any) -> Any:
    """a if test > 0 else b."""

    def emit(builder: Any, test: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, ir.Constant(test.type, None)), a, b)

    if result := _broadcast([test, a, b]):
        return result(test, a, b), _lanewise(emit)
    return a(test, a, a), lambda _, builder, __, args: emit(builder, *args)


@intrinsic
def rounded_to(_: Any, array: Any, vector: Any) -> Any:
    """`vector` as `array` would store it."""
    return Vector(array.dtype, vector.lanes)(array, vector), lambda context, builder, _, args: convert(
        builder, args[1], context.get_value_type(array.dtype)
    )


@intrinsic
def keep_first(_: Any, vector: Any, count: Any) -> Any:
    """Zeros the lanes from `count` on."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        mask = first_lanes(builder, args[1], vector.lanes)
        return builder.select(mask, args[0], ir.Constant(args[0].type, None))

    return vector(vector, types.int64), generate
