"""Operations across the lanes of a vector, and across the vectors of a tile."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .vector import (
    I32,
    Vector,
    as_vector,
    items,
    joined,
    llvm,
    pack_items,
    pairs,
    prefer,
    shaped_like,
    shuffle,
)


@intrinsic
def tile_of(_: Any, vector: Any, rows: Any) -> Any:
    """`vector` once for each of `rows`."""
    result = shaped_like(rows, vector)
    return result(vector, rows), lambda context, builder, _, args: pack_items(
        context, builder, result, [args[0]] * len(result)
    )


@intrinsic
def combine(_: Any, tile: Any, factors: Any) -> Any:
    """Σ factors[r]·tile[r]."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        rows = items(builder, tile, args[0])
        weights = [
            as_vector(context, builder, factors[0], f, tile[0]) for f in items(builder, factors, args[1])
        ]
        totals = list(map(builder.fmul, rows[:2], weights))  # two chains halve the latency
        for r in range(2, len(rows)):
            totals[r % 2] = llvm("fmuladd")(builder, rows[r], weights[r], totals[r % 2])
        return functools.reduce(builder.fadd, totals)

    return tile[0](tile, factors), generate


@intrinsic
def add_outer_product(_: Any, sums: Any, factors: Any, tile: Any) -> Any:
    """Adds factors[r]·tile[c] to `sums[r * len(tile) + c]`. One factor at a time needs a register."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        totals, vectors = iter(items(builder, sums, args[0])), items(builder, tile, args[2])
        spread = (
            as_vector(context, builder, factors[0], f, tile[0]) for f in items(builder, factors, args[1])
        )
        added = [llvm("fmuladd")(builder, f, vector, next(totals)) for f in spread for vector in vectors]
        return context.make_tuple(builder, sums, added)

    return sums(sums, factors, tile), generate


def _fold(builder: Any, vectors: list[Any], emit: Callable[..., Any]) -> Any:
    """Reduces each of 2ᵏ vectors to one lane of the result. Pairs share their shuffles."""
    groups, width = 1, vectors[0].type.count
    while width > 1:
        half, paired = width // 2, len(vectors) > 1
        groups *= 2 if paired else 1
        low = [group * width + lane for group in range(groups) for lane in range(half)]
        high = [lane + half for lane in low]
        operands = pairs(vectors) if paired else [vectors * 2]
        vectors = [
            emit(builder, shuffle(builder, a, b, low), shuffle(builder, a, b, high)) for a, b in operands
        ]
        width = half
    return joined(builder, vectors)


@intrinsic
def row_sums(_: Any, tile: Any) -> Any:
    """A vector whose lane r is the sum of `tile[r]`."""
    return Vector(tile[0].dtype, len(tile))(tile), lambda _, builder, __, args: _fold(
        builder, items(builder, tile, args[0]), ir.IRBuilder.fadd
    )


def _reducer(emit: Callable[..., Any]) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        return vector.dtype(vector), lambda _, builder, __, args: builder.extract_element(
            _fold(builder, [args[0]], emit), I32(0)
        )

    return intrinsic(reduce)


total = _reducer(ir.IRBuilder.fadd)
lowest = _reducer(prefer("<"))
highest = _reducer(prefer(">"))


@intrinsic
def pack(_: Any, scalars: Any) -> Any:
    """A tuple of scalars as a vector."""
    result = Vector(scalars[0], len(scalars))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(result), None)
        for lane, value in enumerate(items(builder, scalars, args[0])):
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
def shifted_in(_: Any, earlier: Any, vector: Any) -> Any:
    """`vector` moved up a lane, with the last of `earlier` in its first."""
    places = range(vector.lanes - 1, 2 * vector.lanes - 1)
    return vector(vector, vector), lambda _, builder, __, args: shuffle(builder, args[0], args[1], places)


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """Transposes k vectors of k lanes."""
    size = len(tile)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        rows, bit = items(builder, tile, args[0]), 1
        while bit < size:  # swaps the off-diagonal blocks of side `bit`
            low = [size + lane - bit if lane & bit else lane for lane in range(size)]
            high = [lane + bit for lane in low]
            rows = [
                shuffle(builder, rows[r & ~bit], rows[r | bit], high if r & bit else low) for r in range(size)
            ]
            bit *= 2
        return context.make_tuple(builder, tile, rows)

    return tile(tile), generate
