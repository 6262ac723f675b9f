"""What our compiled functions get for `min`, `max` and NumPy's allocators.

Numba builds each of those as a whole function with its own machine code, for every signature, which
takes longer than most of our helpers. These emit the same few instructions in place.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np import arrayobj

from .simd.arithmetic import extreme


def _allocator(zeroed: bool) -> Any:
    def allocate(_: Any, shape: Any, dtype: Any = None) -> Any:
        sizes = shape if isinstance(shape, types.BaseTuple) else [shape]
        kind = types.Array(getattr(dtype, "dtype", types.float64), len(sizes), "C")

        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            given = cgutils.unpack_tuple(builder, args[0]) if sizes is shape else args[:1]
            lengths = [context.cast(builder, *pair, types.intp) for pair in zip(given, sizes, strict=True)]
            strides = [
                context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            ]
            for length in reversed(lengths):
                strides.insert(0, builder.mul(strides[0], length))
            memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], 32)
            array = context.make_array(kind)(context, builder)
            data = context.nrt.meminfo_data(builder, memory)
            if zeroed:
                cgutils.memset(builder, data, strides[0], 0)
            data = builder.bitcast(data, array.data.type)
            arrayobj.populate_array(array, data, lengths, strides[1:], strides[-1], memory)
            return array._getvalue()

        return kind(shape, dtype if isinstance(dtype, types.Type) else types.none), generate

    return intrinsic(allocate)


_numpy = ModuleType("numpy")
vars(_numpy).update(vars(np), empty=_allocator(zeroed=False), zeros=_allocator(zeroed=True))
PRIMITIVES = {"min": extreme("<"), "max": extreme(">"), "np": _numpy}
