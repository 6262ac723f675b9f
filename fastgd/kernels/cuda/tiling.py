"""How the fused pass shares rows among threads."""

from typing import NamedTuple

THREADS, WARP = 256, 32
REGISTERS = 16  # values of X that a thread holds at once
MAX_ROWS = 4  # with more copies of a long loss, the compiler stops unrolling, and spills them
MAX_COLUMN_LANES = 16  # with more, a warp's reads of column-major X are too short


class Tiling(NamedTuple):
    """`lanes` threads share a row. Each holds `depth` values of it, and of `rows` such rows at once."""

    threads: int
    lanes: int
    depth: int
    rows: int


def _wanted_depth(n: int, itemsize: int, by_column: bool) -> int:
    """The rule gives the tilings that were fastest on an H200, from 8 to 1,000 features."""
    if n > (REGISTERS // 2 * MAX_COLUMN_LANES if by_column else 512) or (itemsize == 4 and 64 < n <= 128):
        return REGISTERS
    short = n <= 64 if not by_column else itemsize == 4 and n <= 16
    return REGISTERS // 4 if short else REGISTERS // 2


def tiling(n: int, itemsize: int, by_column: bool) -> Tiling | None:
    """None where a row is too long for one pass."""
    lanes = 1 << (-(-n // _wanted_depth(n, itemsize, by_column)) - 1).bit_length()
    depth = -(-n // lanes)
    if lanes > (MAX_COLUMN_LANES if by_column else THREADS):
        return None
    return Tiling(THREADS, lanes, depth, min(max(1, REGISTERS // depth), MAX_ROWS))
