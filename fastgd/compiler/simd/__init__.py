"""Explicit vectors for Numba: the only file that speaks LLVM.

Numba's auto-vectoriser leaves short loops scalar and stays at 256 bits. A `Vector` is one cache
line or one `register` wide, and LLVM splits it where it must. A *tile* is a tuple of vectors, which
stays in registers. Arithmetic broadcasts scalars over vectors, and both over tiles.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing import signature, templates
from numba.extending import intrinsic, lower_builtin, models, register_model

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


# Building blocks in LLVM IR


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{_suffix(kind.element)}"
    return "p0" if isinstance(kind, ir.PointerType) else kind.intrinsic_name


def _call(builder: Any, name: str, overloads: Sequence[Any], result: Any, *args: Any) -> Any:
    name = ".".join(["llvm", name, *map(_suffix, overloads)])
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, I32(0))
    return _shuffle(builder, first, first, [0] * lanes)


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    """A mask of the first `count` lanes. The count must fit 32 bits."""
    numbers = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(count, I32), lanes))


def _convert(builder: Any, value: Any, element: Any) -> Any:
    if value.type.element == element:
        return value
    change = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return change(value, ir.VectorType(element, value.type.count))


def _items(builder: Any, kind: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value) if isinstance(kind, types.BaseTuple) else [value]


def _item_type(kind: Any) -> Any:
    return kind[0] if isinstance(kind, types.BaseTuple) else kind


def _shaped_like(model: Any, kind: Any) -> Any:
    return types.UniTuple(kind, len(model)) if isinstance(model, types.BaseTuple) else kind


def _pack(context: Any, builder: Any, kind: Any, values: list[Any]) -> Any:
    return context.make_tuple(builder, kind, values) if isinstance(kind, types.BaseTuple) else values[0]


def _as_vector(context: Any, builder: Any, kind: Any, value: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return _convert(builder, value, context.get_value_type(vector.dtype))
    return _splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _hide(builder: Any, value: Any) -> Any:
    """Left to see a loop's addresses, LLVM keeps a running pointer for each, and spills them all."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


def _align_stack(builder: Any) -> None:
    """Left alone, a spilled vector is unaligned in some processes, which can halve the speed."""
    with builder.goto_entry_block():
        slot = builder.alloca(I64)
        slot.align = LINE
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)


def _pairs(vectors: list[Any]) -> Any:
    return zip(vectors[::2], vectors[1::2], strict=True)


def _joined(builder: Any, vectors: list[Any]) -> Any:
    """2ᵏ vectors end to end."""
    while len(vectors) > 1:
        vectors = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in _pairs(vectors)]
    return vectors[0]


def _item_size(context: Any, array: Any) -> Any:
    return I64(context.get_abi_sizeof(context.get_data_type(array.dtype)))


def _addresses(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[list[Any], Any]:
    """Byte addresses of `array[index]`, and the stride of the last axis.

    The index is j, or (row, j), or (tuple of rows, j).
    """
    array = context.make_array(kinds[0])(context, builder, values[0])
    strides = cgutils.unpack_tuple(builder, array.strides)
    if kinds[0].layout == "C":
        strides[-1] = _item_size(context, kinds[0])
    index, index_kinds = _items(builder, kinds[1], values[1]), kinds[1] if kinds[0].ndim == 2 else [kinds[1]]

    def advance(address: Any, steps: Any, stride: Any) -> Any:
        return builder.gep(address, [builder.mul(steps, stride)])

    *rows, column = [
        context.cast(builder, number, _item_type(kind), types.int64)
        for kind, value in zip(index_kinds, index, strict=True)
        for number in _items(builder, kind, value)
    ]
    start = advance(builder.bitcast(array.data, cgutils.voidptr_t), column, strides[-1])
    if not rows:
        return [start], strides[-1]
    start = advance(start, rows[0], strides[0])
    if len(rows) > 1:
        start = _hide(builder, start)
    return [advance(start, builder.sub(row, rows[0]), strides[0]) for row in rows], strides[-1]


def _branch(builder: Any, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> list[Any]:
    outcomes = []
    with builder.if_else(condition) as branches:
        for branch, emit in zip(branches, (then, otherwise), strict=True):
            with branch:
                outcomes.append((emit(), builder.block))
    merged = [builder.phi(value.type) for value in outcomes[0][0]]
    for values, block in outcomes:
        for phi, value in zip(merged, values, strict=True):
            phi.add_incoming(value, block)
    return merged


# Memory


def _zeros(like: Any, size: int) -> Any:
    dtype = getattr(like, "dtype", like)
    vector = Vector(dtype, 8 * size // dtype.bitwidth)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        _align_stack(builder)
        return ir.Constant(context.get_value_type(vector), None)

    return vector(like), generate


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """A vector of zeros in the dtype of an array or a number."""
    return _zeros(like, LINE)


@intrinsic
def register(_: Any, like: Any) -> Any:
    """`zeros` for a loop with many running sums: so narrow that 16 such vectors stay in registers."""
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return _zeros(like, LINE if "+avx512f" in features else LINE // 2)


@intrinsic
def borrowed(_: Any, array: Any) -> Any:
    """The array without its owner, so that no references are counted. The original must outlive it."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        return view._getvalue()

    return array(array), generate


@intrinsic
def lanes(_: Any, vector: Any) -> Any:
    return types.literal(vector.lanes)(vector), lambda *_: I64(vector.lanes)


@intrinsic
def load(_: Any, array: Any, index: Any, like: Any, count: Any = None) -> Any:
    """`array[index]` onwards along the last axis, as vectors of the type of `like`.

    Lanes from `count` on are zero, and their memory is not touched. Without a count the array
    must be one of ours: contiguous, and padded to whole vectors.
    """
    result = _shaped_like(index[0] if array.ndim == 2 else None, like)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        addresses, stride = _addresses(context, builder, sig.args, args)
        stored = ir.VectorType(context.get_data_type(array.dtype), like.lanes)
        pointers = [builder.bitcast(address, stored.as_pointer()) for address in addresses]

        def whole() -> list[Any]:
            return [builder.load(pointer, align=1, typ=stored) for pointer in pointers]

        def masked(name: str, sources: list[Any]) -> list[Any]:
            available = _llvm("smin")(builder, args[3], I64(like.lanes))
            rest = I32(1), _first_lanes(builder, available, like.lanes), ir.Constant(stored, None)
            return [_call(builder, name, [stored, source.type], stored, source, *rest) for source in sources]

        def contiguous() -> list[Any]:
            full = builder.icmp_signed(">=", args[3], I64(like.lanes))
            return _branch(builder, full, whole, lambda: masked("masked.load", pointers))

        def strided() -> list[Any]:
            numbers = ir.Constant(ir.VectorType(I64, like.lanes), list(range(like.lanes)))
            offsets = builder.mul(numbers, _splat(builder, stride, like.lanes))
            scattered = ir.VectorType(stored.element.as_pointer(), like.lanes)
            starts = [_splat(builder, builder.ptrtoint(address, I64), like.lanes) for address in addresses]
            return masked(
                "masked.gather", [builder.inttoptr(builder.add(s, offsets), scattered) for s in starts]
            )

        if not isinstance(count, types.Integer):
            loaded = whole()
        elif array.layout == "C":
            loaded = contiguous()
        else:
            loaded = _branch(
                builder, builder.icmp_signed("==", stride, _item_size(context, array)), contiguous, strided
            )
        element = context.get_value_type(like.dtype)
        if not isinstance(array.dtype, types.Float):
            to_float = builder.sitofp if getattr(array.dtype, "signed", False) else builder.uitofp
            loaded = [to_float(value, context.get_value_type(like)) for value in loaded]
        return _pack(context, builder, result, [_convert(builder, value, element) for value in loaded])

    return result(
        array, index, like, types.int64 if isinstance(count, types.Integer) else types.none
    ), generate


def _writer(adding: bool) -> Any:
    def write(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
            addresses = _addresses(context, builder, sig.args, args)[0]
            for address, vector in zip(addresses, _items(builder, value, args[2]), strict=True):
                vector = _convert(builder, vector, context.get_value_type(array.dtype))
                pointer = builder.bitcast(address, vector.type.as_pointer())
                if adding:
                    vector = builder.fadd(builder.load(pointer, align=1, typ=vector.type), vector)
                builder.store(vector, pointer, align=1)

        return types.none(array, index, value), generate

    return intrinsic(write)


# Whole vectors from `array[index]` on, in the array's precision. Its last axis must be contiguous.
store = _writer(adding=False)
add_to = _writer(adding=True)


@intrinsic
def take(_: Any, array: Any, indices: Any) -> Any:
    """`array[indices]` as a tuple of scalars."""
    result = types.UniTuple(array.dtype, len(indices))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        element, values = context.get_value_type(array.dtype), []
        for index in _items(builder, indices, args[1]):
            (address,), _ = _addresses(context, builder, (array, indices[0]), (args[0], index))
            values.append(builder.load(builder.bitcast(address, element.as_pointer()), align=1, typ=element))
        return context.make_tuple(builder, result, values)

    return result(array, indices), generate


def _prefetch(builder: Any, address: Any, cache_level: int = 2) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    _call(builder, "prefetch", [address.type], ir.VoidType(), address, I32(0), I32(4 - cache_level), I32(1))


def _prefetcher(cache_level: int) -> Any:
    def ask(_: Any, array: Any, index: Any) -> Any:
        """Asks for `array[index]`. A hint never faults, so the index may lie outside the array."""

        def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
            for address in _addresses(context, builder, sig.args, args)[0]:
                _prefetch(builder, address, cache_level)

        return types.none(array, index), generate

    return intrinsic(ask)


prefetch = _prefetcher(cache_level=2)  # which can keep more misses in flight than the first
prefetch_soon = _prefetcher(cache_level=1)


def _unzip(builder: Any, vectors: list[Any], part: int) -> list[Any]:
    """A vector of each column, from vectors whose parts of `part` lanes hold short rows end to end."""
    width, size = len(vectors), vectors[0].type.count

    def column(j: int, n: int) -> list[int]:
        places = [divmod(row * n + j, part) for row in range(part)]
        return [vector * size + first + lane for first in range(0, size, part) for vector, lane in places]

    if width % 2:
        mixed = _joined(builder, vectors + vectors[-1:] * ((1 << (width - 1).bit_length()) - width))
        return [_shuffle(builder, mixed, mixed, column(j, width)) for j in range(width)]
    # Halving takes the fewest shuffles. The fence keeps LLVM from merging them into more.
    fence = _llvm("arithmetic.fence")
    even, odd = (
        _unzip(builder, [fence(builder, _shuffle(builder, a, b, lanes)) for a, b in _pairs(vectors)], part)
        for lanes in (column(0, 2), column(1, 2))
    )
    return [vector for pair in zip(even, odd, strict=True) for vector in pair]


@intrinsic
def deinterleave(_: Any, rows: Any, first: Any, columns: Any, like: Any, ahead: Any) -> Any:
    """A tile of the columns of C-contiguous `rows[first:]`, padded with zeros to as many as `columns`.

    It prefetches as many rows, `ahead` further on.
    """
    result = _shaped_like(columns, like)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        array = context.make_array(rows)(context, builder, args[0])
        # AVX2 is slow to shuffle across the halves of a register, so each half gets rows of its own.
        parts = 2 if like.lanes * rows.dtype.bitwidth == 256 else 1
        stored = ir.VectorType(context.get_data_type(rows.dtype), like.lanes // parts)
        zero, n = ir.Constant(context.get_value_type(like), None), builder.extract_value(array.shape, 1)
        now, later = (
            builder.bitcast(builder.gep(array.data, [builder.mul(row, n)]), stored.as_pointer())
            for row in (args[1], builder.add(args[1], args[4]))
        )

        def of_width(width: int) -> list[Any]:
            for k in range(0, width * parts, max(1, LINE // context.get_abi_sizeof(stored))):
                _prefetch(builder, builder.gep(later, [I64(k)]))
            loaded = [
                builder.load(builder.gep(now, [I64(k)]), align=1, typ=stored) for k in range(width * parts)
            ]
            unzipped = _unzip(
                builder, [_joined(builder, loaded[k::width]) for k in range(width)], stored.count
            )
            found = [_convert(builder, column, zero.type.element) for column in unzipped]
            return found + [zero] * (len(columns) - width)

        def up_to(width: int) -> list[Any]:  # shuffles need constant patterns
            if width <= 2:
                return of_width(width)
            matches = builder.icmp_signed("==", n, I64(width))
            return _branch(builder, matches, lambda: of_width(width), lambda: up_to(width - 1))

        return _pack(context, builder, result, up_to(len(columns)))

    return result(rows, types.int64, columns, like, types.int64), generate


@intrinsic
def opaque(_: Any, number: Any) -> Any:
    """A loop's counter, hidden from the optimiser."""
    return types.int64(types.int64), lambda _, builder, __, args: _hide(builder, args[0])


@intrinsic
def capped(_: Any, numbers: Any, last: Any) -> Any:
    """The tuple of `numbers`, each held at `last`."""
    result = _shaped_like(numbers, types.int64)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        held = [_llvm("smin")(builder, number, args[1]) for number in _items(builder, result, args[0])]
        return _pack(context, builder, result, held)

    return result(result, types.int64), generate


@intrinsic(prefer_literal=True)
def span(_: Any, first: Any, count: Any) -> Any:
    """The tuple (first, first + 1, ...) of a constant length."""
    result = types.UniTuple(types.int64, count.literal_value)
    return result(types.int64, count), lambda context, builder, _, args: _pack(
        context, builder, result, [builder.add(args[0], I64(k)) for k in range(len(result))]
    )


# Arithmetic, lane by lane


def _broadcast(operands: Sequence[Any]) -> Any:
    """The type of an operation on these, or None if there is no vector among them."""
    vectors = [kind for kind in map(_item_type, operands) if isinstance(kind, Vector)]
    tiles = [kind for kind in operands if isinstance(kind, types.BaseTuple)]
    return _shaped_like(tiles[0] if tiles else None, vectors[0]) if vectors else None


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        result = sig.return_type
        height = len(result) if isinstance(result, types.BaseTuple) else 1
        operands = []
        for kind, value in zip(sig.args, args, strict=True):
            items = _items(builder, kind, value)
            vectors = [_as_vector(context, builder, _item_type(kind), v, _item_type(result)) for v in items]
            operands.append(vectors * (height // len(vectors)))
        return _pack(context, builder, result, [emit(builder, *row) for row in zip(*operands, strict=True)])

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *args: _call(builder, name, [args[0].type], args[0].type, *args)


def _prefer(comparison: str) -> Callable[..., Any]:
    # As in Python, a NaN in the first operand comes through.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)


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
    (abs, 1, _llvm("fabs")),
    (math.sqrt, 1, _llvm("sqrt")),
    (math.copysign, 2, _llvm("copysign")),
    (min, 2, _prefer("<")),
    (max, 2, _prefer(">")),
    (math.exp, 1, lambda builder, x: _exp(builder, x)),
    (math.log1p, 1, lambda builder, x: _log1p(builder, x)),
]:
    _define(_function, _arity, _emit)


def _horner(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    constants = [ir.Constant(x.type, value) for value in reversed(coefficients)]
    return functools.reduce(lambda total, term: _llvm("fmuladd")(builder, total, x, term), constants)


def _exp(builder: Any, argument: Any) -> Any:
    """exp(x) for x ≤ 0, to 2 ulp; 0 below −709. LLVM's own calls libm once a lane."""
    x = _convert(builder, argument, ir.DoubleType())
    constant, multiply_add = functools.partial(ir.Constant, x.type), _llvm("fmuladd")
    x = _prefer(">")(builder, x, constant(-709.0))
    # Adding 1.5·2⁵² rounds x / ln 2 to a whole k, and leaves k's biased exponent in the low bits.
    rounder = constant(1.5 * 2**52 + 1023)
    biased = multiply_add(builder, x, constant(1 / math.log(2)), rounder)
    k = builder.fsub(biased, rounder)
    for part in (0.693147180369123816490, 1.90821492927058770002e-10):  # ln 2; k times the first is exact
        x = multiply_add(builder, k, constant(-part), x)
    bits = ir.VectorType(I64, x.type.count)
    power = builder.bitcast(builder.shl(builder.bitcast(biased, bits), ir.Constant(bits, 52)), x.type)
    series = _horner(builder, x, [1 / math.factorial(degree) for degree in range(14)])
    return _convert(builder, builder.fmul(series, power), argument.type.element)


def _log1p(builder: Any, x: Any) -> Any:
    """log(1 + x) for 0 ≤ x ≤ 1, as the series of 2·atanh(x / (2 + x))."""
    s = builder.fdiv(x, builder.fadd(x, ir.Constant(x.type, 2.0)))
    terms = 16 if x.type.element == ir.DoubleType() else 7
    return builder.fmul(s, _horner(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(terms)]))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can."""
    if result := _broadcast([a, b, c]):
        return result(a, b, c), _lanewise(_llvm("fmuladd"))
    return c(c, c, c), lambda _, builder, __, args: _llvm("fmuladd")(builder, *args)


@intrinsic
def product_error(_: Any, a: Any, b: Any) -> Any:
    """What rounding takes from a·b, exactly."""
    emit = _lanewise(lambda builder, a, b: _llvm("fma")(builder, a, b, builder.fneg(builder.fmul(a, b))))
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
    return Vector(array.dtype, vector.lanes)(array, vector), lambda context, builder, _, args: _convert(
        builder, args[1], context.get_value_type(array.dtype)
    )


@intrinsic
def keep_first(_: Any, vector: Any, count: Any) -> Any:
    """Zeros the lanes from `count` on."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        mask = _first_lanes(builder, args[1], vector.lanes)
        return builder.select(mask, args[0], ir.Constant(args[0].type, None))

    return vector(vector, types.int64), generate


# Across lanes and across a tile


@intrinsic
def tile_of(_: Any, vector: Any, rows: Any) -> Any:
    """`vector` once for each of `rows`."""
    result = _shaped_like(rows, vector)
    return result(vector, rows), lambda context, builder, _, args: _pack(
        context, builder, result, [args[0]] * len(result)
    )


@intrinsic
def combine(_: Any, tile: Any, factors: Any) -> Any:
    """Σ factors[r]·tile[r]."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        rows = _items(builder, tile, args[0])
        weights = [
            _as_vector(context, builder, factors[0], f, tile[0]) for f in _items(builder, factors, args[1])
        ]
        totals = list(map(builder.fmul, rows[:2], weights))  # two chains halve the latency
        for r in range(2, len(rows)):
            totals[r % 2] = _llvm("fmuladd")(builder, rows[r], weights[r], totals[r % 2])
        return functools.reduce(builder.fadd, totals)

    return tile[0](tile, factors), generate


def _fold(builder: Any, vectors: list[Any], emit: Callable[..., Any]) -> Any:
    """Reduces each of 2ᵏ vectors to one lane of the result. Pairs share their shuffles."""
    groups, width = 1, vectors[0].type.count
    while width > 1:
        half, paired = width // 2, len(vectors) > 1
        groups *= 2 if paired else 1
        low = [group * width + lane for group in range(groups) for lane in range(half)]
        high = [lane + half for lane in low]
        pairs = _pairs(vectors) if paired else [vectors * 2]
        vectors = [
            emit(builder, _shuffle(builder, a, b, low), _shuffle(builder, a, b, high)) for a, b in pairs
        ]
        width = half
    return _joined(builder, vectors)


@intrinsic
def row_sums(_: Any, tile: Any) -> Any:
    """A vector whose lane r is the sum of `tile[r]`."""
    return Vector(tile[0].dtype, len(tile))(tile), lambda _, builder, __, args: _fold(
        builder, _items(builder, tile, args[0]), ir.IRBuilder.fadd
    )


def _reducer(emit: Callable[..., Any]) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        return vector.dtype(vector), lambda _, builder, __, args: builder.extract_element(
            _fold(builder, [args[0]], emit), I32(0)
        )

    return intrinsic(reduce)


total = _reducer(ir.IRBuilder.fadd)
lowest = _reducer(_prefer("<"))
highest = _reducer(_prefer(">"))


@intrinsic
def pack(_: Any, scalars: Any) -> Any:
    """A tuple of scalars as a vector."""
    result = Vector(scalars[0], len(scalars))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(result), None)
        for lane, value in enumerate(_items(builder, scalars, args[0])):
            vector = builder.insert_element(vector, value, I32(lane))
        return vector

    return result(scalars), generate


@intrinsic
def unpack(_: Any, vector: Any) -> Any:
    """The lanes as a tuple of scalars."""
    result = types.UniTuple(vector.dtype, vector.lanes)
    return result(vector), lambda context, builder, _, args: context.make_tuple(
        builder, result, [builder.extract_element(args[0], I32(lane)) for lane in range(vector.lanes)]
    )


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """Of a square tile."""
    size = len(tile)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        rows, bit = _items(builder, tile, args[0]), 1
        while bit < size:  # swaps the off-diagonal blocks of side `bit`
            low = [size + lane - bit if lane & bit else lane for lane in range(size)]
            high = [lane + bit for lane in low]
            rows = [
                _shuffle(builder, rows[r & ~bit], rows[r | bit], high if r & bit else low)
                for r in range(size)
            ]
            bit *= 2
        return context.make_tuple(builder, tile, rows)

    return tile(tile), generate


@intrinsic
def high_product(_: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of an unsigned product."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        return builder.trunc(
            builder.lshr(builder.mul(*(builder.zext(arg, wide) for arg in args)), wide(64)), I64
        )

    return types.uint64(types.uint64, types.uint64), generate
