"""Row orders from a seed, in integer arithmetic that is the same on any processor."""

import numpy as np

from ..compiler import Buffer, inline, jitable, kernel, simd

SHUFFLE, REPLACE, CYCLIC = range(3)
SAMPLINGS = {"shuffle": SHUFFLE, "replace": REPLACE, "cyclic": CYCLIC}
ROW_NUMBER = np.uint32  # half the memory traffic of 64 bits
MAX_ROWS = 2**32 - 1
AHEAD = 64  # swaps whose memory is on its way


@inline
def _draw(seed: int, count: int, bound: int) -> int:
    """Output number `count` of SplitMix64, mapped to 0…bound − 1 with a bias under 2⁻³²."""
    z = np.uint64(seed) + np.uint64(count + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return simd.high_product(z ^ (z >> np.uint64(31)), bound)


@kernel
def fill_order(order: Buffer, sampling: int, seed: int) -> None:
    m = len(order)
    if sampling != SHUFFLE:
        for i in range(m):
            order[i] = i if sampling == CYCLIC else _draw(seed, i, m)
        return
    # Fisher-Yates from the inside out. Until its turn, a place holds its partner's number.
    for i in range(-AHEAD, m):
        if i + AHEAD < m:
            partner = _draw(seed, i + AHEAD, i + AHEAD + 1)
            order[np.uint64(i + AHEAD)] = partner
            simd.prefetch(order, partner)
        if i >= 0:
            partner = order[i]
            order[i] = order[partner]
            order[partner] = i


@jitable
def order_from(m: int, sampling: int, uniform: float) -> Buffer:
    """The order for one uniform draw from the caller's generator."""
    order = np.empty(m, ROW_NUMBER)
    fill_order(order, sampling, int(uniform * 2.0**53))
    return order
