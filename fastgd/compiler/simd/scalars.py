"""Scalar code on vectors, one lane at a time. So a user's formula may have `if` and all of `math`."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from ..inlining import Code
from .vector import I32, Vector, items


def _is_plain_tuple(kind: Any) -> bool:
    return isinstance(kind, types.Tuple | types.UniTuple)


def _with_leaves(kind: Any, replace: Callable[[Any], Any]) -> Any:
    if _is_plain_tuple(kind):
        return types.Tuple([_with_leaves(item, replace) for item in kind])
    return replace(kind)


def _one_lane(kind: Any) -> Any:
    return _with_leaves(kind, lambda leaf: types.float64 if isinstance(leaf, Vector) else leaf)


def lane_by_lane(plan: Callable[..., Code], kinds: Sequence[Any]) -> Code:
    """The code that `plan` gives for float64 scalars, run on each lane of the vectors among `kinds`.

    Its numbers come back as vectors like those, or as float64 if there are none.
    """
    vector = next((kind for kind in kinds if isinstance(kind, Vector)), None)
    scalar = plan(*map(_one_lane, kinds))
    number = types.Number | types.Boolean
    returns = _with_leaves(
        scalar.return_type, lambda leaf: vector or types.float64 if isinstance(leaf, number) else leaf
    )

    def emit(context: Any, builder: Any, arguments: Sequence[Any]) -> Any:
        def extract(kind: Any, value: Any, lane: int) -> Any:
            if isinstance(kind, Vector):
                return context.cast(
                    builder, builder.extract_element(value, I32(lane)), kind.dtype, types.float64
                )
            if not _is_plain_tuple(kind):
                return value
            parts = [extract(*pair, lane) for pair in zip(kind, items(builder, kind, value), strict=True)]
            return context.make_tuple(builder, _one_lane(kind), parts)

        def gather(source: Any, target: Any, lanes: Sequence[Any]) -> Any:
            if _is_plain_tuple(source):
                parts = zip(
                    source, target, zip(*(items(builder, source, v) for v in lanes), strict=True), strict=True
                )
                return context.make_tuple(builder, target, [gather(*part) for part in parts])
            if not isinstance(target, Vector):
                return context.cast(builder, lanes[0], source, target)
            result = ir.Constant(context.get_value_type(target), None)
            for lane, value in enumerate(lanes):
                result = builder.insert_element(
                    result, context.cast(builder, value, source, target.dtype), I32(lane)
                )
            return result

        results = [
            scalar.emit(
                context, builder, [extract(*pair, lane) for pair in zip(kinds, arguments, strict=True)]
            )
            for lane in range(vector.lanes if vector else 1)
        ]
        return gather(scalar.return_type, returns, results)

    return Code(returns, emit)
