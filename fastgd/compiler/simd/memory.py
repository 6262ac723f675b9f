"""Loads, stores and prefetches."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np import arrayobj

from .vector import (
    I32,
    I64,
    LINE,
    Vector,
    branch,
    call_intrinsic,
    convert,
    first_lanes,
    hide,
    item_type,
    items,
    joined,
    llvm,
    pack_items,
    pairs,
    shaped_like,
    shuffle,
    splat,
)


def _item_size(context: Any, array: Any) -> Any:
    return I64(context.get_abi_sizeof(context.get_data_type(array.dtype)))


def _addresses(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[list[Any], Any]:
    """Byte addresses of `array[index]`, and the stride of the last axis.

    The index is j, or (row, j), or (tuple of rows, j). For a matrix, one number is the start of that row.
    """
    array = context.make_array(kinds[0])(context, builder, values[0])
    strides = cgutils.unpack_tuple(builder, array.strides)
    if kinds[0].layout == "C":
        strides[-1] = _item_size(context, kinds[0])
    paired = isinstance(kinds[1], types.BaseTuple)
    index, index_kinds = items(builder, kinds[1], values[1]), kinds[1] if paired else [kinds[1]]

    def advance(address: Any, steps: Any, stride: Any) -> Any:
        return builder.gep(address, [builder.mul(steps, stride)])

    *rows, column = [
        context.cast(builder, number, item_type(kind), types.int64)
        for kind, value in zip(index_kinds, index, strict=True)
        for number in items(builder, kind, value)
    ]
    start = advance(builder.bitcast(array.data, cgutils.voidptr_t), column, strides[-1 if paired else 0])
    if not rows:
        return [start], strides[-1]
    start = advance(start, rows[0], strides[0])
    if len(rows) > 1:
        start = hide(builder, start)
    return [advance(start, builder.sub(row, rows[0]), strides[0]) for row in rows], strides[-1]


@intrinsic
def load(_: Any, array: Any, index: Any, like: Any, count: Any = None) -> Any:
    """`array[index]` onwards along the last axis, as vectors of the type of `like`.

    Lanes from `count` on are zero, and their memory is not touched. Without a count the array
    must be one of ours: contiguous, and padded to whole vectors.
    """
    result = shaped_like(index[0] if array.ndim == 2 else None, like)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        addresses, stride = _addresses(context, builder, sig.args, args)
        stored = ir.VectorType(context.get_data_type(array.dtype), like.lanes)
        pointers = [builder.bitcast(address, stored.as_pointer()) for address in addresses]

        def whole() -> list[Any]:
            return [builder.load(pointer, align=1, typ=stored) for pointer in pointers]

        def masked(name: str, sources: list[Any]) -> list[Any]:
            available = llvm("smin")(builder, args[3], I64(like.lanes))
            rest = I32(1), first_lanes(builder, available, like.lanes), ir.Constant(stored, None)
            return [
                call_intrinsic(builder, name, [stored, source.type], stored, source, *rest)
                for source in sources
            ]

        def contiguous() -> list[Any]:
            full = builder.icmp_signed(">=", args[3], I64(like.lanes))
            return branch(builder, full, whole, lambda: masked("masked.load", pointers))

        def strided() -> list[Any]:
            numbers = ir.Constant(ir.VectorType(I64, like.lanes), list(range(like.lanes)))
            offsets = builder.mul(numbers, splat(builder, stride, like.lanes))
            scattered = ir.VectorType(stored.element.as_pointer(), like.lanes)
            starts = [splat(builder, builder.ptrtoint(address, I64), like.lanes) for address in addresses]
            return masked(
                "masked.gather", [builder.inttoptr(builder.add(s, offsets), scattered) for s in starts]
            )

        if not isinstance(count, types.Integer):
            loaded = whole()
        elif array.layout == "C":
            loaded = contiguous()
        else:
            # The hint keeps the rare gather from pushing a loop's sums out of their registers.
            unit = builder.icmp_signed("==", stride, _item_size(context, array))
            loaded = branch(builder, unit, contiguous, strided, likely=True)
        element = context.get_value_type(like.dtype)
        if not isinstance(array.dtype, types.Float):
            to_float = builder.sitofp if getattr(array.dtype, "signed", False) else builder.uitofp
            loaded = [to_float(value, context.get_value_type(like)) for value in loaded]
        return pack_items(context, builder, result, [convert(builder, value, element) for value in loaded])

    return result(
        array, index, like, types.int64 if isinstance(count, types.Integer) else types.none
    ), generate


def _writer(adding: bool) -> Any:
    def write(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
            addresses = _addresses(context, builder, sig.args, args)[0]
            for address, vector in zip(addresses, items(builder, value, args[2]), strict=True):
                vector = convert(builder, vector, context.get_value_type(array.dtype))
                pointer = builder.bitcast(address, vector.type.as_pointer())
                if adding:
                    vector = builder.fadd(builder.load(pointer, align=1, typ=vector.type), vector)
                builder.store(vector, pointer, align=1)

        return types.none(array, index, value), generate

    return intrinsic(write)


# Whole vectors from `array[index]` on, in the array's precision. Its last axis must be contiguous.
store = _writer(adding=False)
add_to = _writer(adding=True)


@intrinsic(prefer_literal=True)
def on_stack(_: Any, size: Any, like: Any) -> Any:
    """An aligned array of a constant size, in the dtype of `like`. It lasts until this function returns."""
    kind = types.Array(types.unliteral(getattr(like, "dtype", like)), 1, "C")

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(kind.dtype), size.literal_value)
            data.align = LINE
        array, item = context.make_array(kind)(context, builder), _item_size(context, kind)
        arrayobj.populate_array(array, data, [I64(size.literal_value)], [item], item, None)
        return array._getvalue()

    return kind(size, like), generate


@intrinsic
def take(_: Any, array: Any, indices: Any) -> Any:
    """`array[indices]` as a tuple of scalars."""
    result = types.UniTuple(array.dtype, len(indices))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        element, values = context.get_value_type(array.dtype), []
        for index in items(builder, indices, args[1]):
            (address,), _ = _addresses(context, builder, (array, indices[0]), (args[0], index))
            values.append(builder.load(builder.bitcast(address, element.as_pointer()), align=1, typ=element))
        return context.make_tuple(builder, result, values)

    return result(array, indices), generate


def _prefetch(builder: Any, address: Any, cache_level: int = 2) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    call_intrinsic(
        builder, "prefetch", [address.type], ir.VoidType(), address, I32(0), I32(4 - cache_level), I32(1)
    )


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
        mixed = joined(builder, vectors + vectors[-1:] * ((1 << (width - 1).bit_length()) - width))
        return [shuffle(builder, mixed, mixed, column(j, width)) for j in range(width)]
    # Halving takes the fewest shuffles. The fence keeps LLVM from merging them into more.
    fence = llvm("arithmetic.fence")
    even, odd = (
        _unzip(builder, [fence(builder, shuffle(builder, a, b, lanes)) for a, b in pairs(vectors)], part)
        for lanes in (column(0, 2), column(1, 2))
    )
    return [vector for pair in zip(even, odd, strict=True) for vector in pair]


@intrinsic
def deinterleave(_: Any, rows: Any, first: Any, columns: Any, like: Any, ahead: Any) -> Any:
    """A tile of the columns of C-contiguous `rows[first:]`, padded with zeros to as many as `columns`.

    It prefetches as many rows, `ahead` further on.
    """
    result = shaped_like(columns, like)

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
                builder, [joined(builder, loaded[k::width]) for k in range(width)], stored.count
            )
            found = [convert(builder, column, zero.type.element) for column in unzipped]
            return found + [zero] * (len(columns) - width)

        def up_to(width: int) -> list[Any]:  # shuffles need constant patterns
            if width <= 2:
                return of_width(width)
            matches = builder.icmp_signed("==", n, I64(width))
            return branch(builder, matches, lambda: of_width(width), lambda: up_to(width - 1))

        return pack_items(context, builder, result, up_to(len(columns)))

    return result(rows, types.int64, columns, like, types.int64), generate


def _cell(context: Any, builder: Any, array: Any, value: Any, kinds: Any, index: Any) -> Any:
    kind = types.Tuple(kinds)
    (address,), _ = _addresses(
        context, builder, (array, kind), (value, context.make_tuple(builder, kind, index))
    )
    return builder.bitcast(address, context.get_value_type(array.dtype).as_pointer())


@intrinsic
def take_columns(_: Any, array: Any, rows: Any, columns: Any) -> Any:
    """A tile with `array[rows, column]` for each of a tuple of columns."""
    result = types.UniTuple(Vector(array.dtype, len(rows)), len(columns))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        tile = []
        for column in items(builder, columns, args[2]):
            vector = ir.Constant(context.get_value_type(result[0]), None)
            for lane, row in enumerate(items(builder, rows, args[1])):
                cell = _cell(context, builder, array, args[0], (rows[0], columns[0]), (row, column))
                vector = builder.insert_element(
                    vector, builder.load(cell, typ=vector.type.element), I32(lane)
                )
            tile.append(vector)
        return context.make_tuple(builder, result, tile)

    return result(array, rows, columns), generate


@intrinsic
def put_columns(_: Any, array: Any, rows: Any, columns: Any, tile: Any) -> Any:
    """The reverse of `take_columns`."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
        for column, vector in zip(
            items(builder, columns, args[2]), items(builder, tile, args[3]), strict=True
        ):
            for lane, row in enumerate(items(builder, rows, args[1])):
                cell = _cell(context, builder, array, args[0], (rows[0], columns[0]), (row, column))
                builder.store(builder.extract_element(vector, I32(lane)), cell)

    return types.none(array, rows, columns, tile), generate
