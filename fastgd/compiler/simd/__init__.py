"""Explicit vectors for Numba.

Numba's auto-vectoriser leaves short loops scalar and stays at 256 bits. A `Vector` is one cache
line or one `register` wide, and LLVM splits it where it must. A *tile* is a tuple of vectors, which
stays in registers. Python's operators, `abs`, `min`, `max` and some of `math` work on vectors.
"""

from .arithmetic import (
    keep_first,
    lanes,
    minus,
    multiply_add,
    product_error,
    register,
    rounded_to,
    tile_height,
    where_positive,
    zeros,
)
from .integers import capped, high_product, opaque, span
from .memory import (
    add_to,
    deinterleave,
    load,
    on_stack,
    prefetch,
    prefetch_soon,
    put_columns,
    store,
    take,
    take_columns,
)
from .tiles import (
    add_outer_product,
    combine,
    highest,
    lowest,
    pack,
    row_sums,
    shifted_in,
    tile_of,
    total,
    transpose,
    unpack,
)
from .vector import LINE

__all__ = [
    "LINE",
    "add_outer_product",
    "add_to",
    "capped",
    "combine",
    "deinterleave",
    "high_product",
    "highest",
    "keep_first",
    "lanes",
    "load",
    "lowest",
    "minus",
    "multiply_add",
    "on_stack",
    "opaque",
    "pack",
    "prefetch",
    "prefetch_soon",
    "product_error",
    "put_columns",
    "register",
    "rounded_to",
    "row_sums",
    "shifted_in",
    "span",
    "store",
    "take",
    "take_columns",
    "tile_height",
    "tile_of",
    "total",
    "transpose",
    "unpack",
    "where_positive",
    "zeros",
]
