"""Factors of small problems, one in each lane of a vector: how they take rows, merge and are solved.

A *triangle* is a buffer of vectors. It has the scalars below, then the columns' means, each as a float
and what that leaves out, then the rows of U with the pivots on their diagonal. `side` counts the
features and y. A *row* is a buffer of `side` vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, Input, Output, inline, jitable, kernel, simd
from ..buffers import scratch

LANES = 8
WEIGHT, COUNT, NEWEST, MEANS = range(0, 4 * LANES, LANES)  # weights are as of the newest row's number
UNDERFLOW = 1e-290


class Model(NamedTuple):
    """What is fitted. A column gets no coefficient if what is left of it is noise.

    That is, of the columns that explain it, `floor` times their spread plus `rounding` times their size.
    """

    intercept: bool
    l2: float
    floor: float
    rounding: Buffer  # for each feature


@inline
def mean_at(b: int) -> int:
    return MEANS + 2 * b * LANES


@inline
def row_at(a: int, side: int) -> int:
    """Where column 0 of that row of U would be."""
    return MEANS + ((2 + a) * side - a * (a + 1) // 2) * LANES


@inline
def triangle_size(side: int) -> int:
    return row_at(side - 1, side) + side * LANES


@inline
def rotated(held: Any, x: Any, residual: Any, kept: Any, gain: Any) -> tuple[Any, Any]:
    """One rotation: the new entry of U, and what is left of the new row's."""
    return simd.multiply_add(x, gain, held * kept), simd.multiply_add(held, -residual, x)


@inline
def insert(triangle: Buffer, row: Buffer, weight: Any, first: int, side: int) -> None:
    """Adds a centred row that is 0 before column `first`, and uses it up."""
    for a in range(first, side):
        at, x = row_at(a, side), simd.load(row, a * LANES, weight)
        pivot, pull = simd.load(triangle, at + a * LANES, x), weight * x
        total = simd.multiply_add(pull, x, pivot)
        simd.store(triangle, at + a * LANES, total)
        if a == side - 1:
            break
        inverse = 1.0 / max(total, UNDERFLOW)
        kept = simd.where_positive(total - UNDERFLOW, pivot * inverse, 1.0)
        gain, weight = simd.where_positive(total - UNDERFLOW, pull * inverse, 0.0), weight * kept
        for b in range((a + 1) * LANES, side * LANES, LANES):
            held, left = rotated(simd.load(triangle, at + b, x), simd.load(row, b, x), x, kept, gain)
            simd.store(triangle, at + b, held)
            simd.store(row, b, left)


@inline
def _insert_row_of(triangle: Buffer, other: Buffer, a: int, weight: Any, row: Buffer, side: int) -> None:
    """With `weight`, row a of the other's U, whose 1 is already in `row`."""
    for b in range((a + 1) * LANES, side * LANES, LANES):
        simd.store(row, b, simd.load(other, row_at(a, side) + b, weight))
    insert(triangle, row, weight, a, side)


@inline
def _scale(triangle: Buffer, factor: Any, side: int) -> None:
    simd.store(triangle, WEIGHT, simd.load(triangle, WEIGHT, factor) * factor)
    for a in range(side):
        at = row_at(a, side) + a * LANES
        simd.store(triangle, at, simd.load(triangle, at, factor) * factor)


@inline
def merge(triangle: Buffer, other: Buffer, row: Buffer, side: int, options: tuple[bool, float, bool]) -> None:
    """Adds the rows of `other`. The options are the intercept, log(forget), and whether it has pivots.

    One without them is a single row, as its mean.
    """
    (intercept, log_forget, has_pivots), zero = options, simd.zeros(row)
    fade = zero + 1.0
    if log_forget:
        ours, theirs = simd.load(triangle, NEWEST, zero), simd.load(other, NEWEST, zero)
        decay = math.exp(abs(ours - theirs) * log_forget)
        _scale(triangle, simd.where_positive(theirs - ours, decay, fade), side)
        fade = simd.where_positive(ours - theirs, decay, fade)
        simd.store(triangle, NEWEST, max(ours, theirs))
    before, added = simd.load(triangle, WEIGHT, zero), simd.load(other, WEIGHT, zero) * fade
    simd.store(triangle, WEIGHT, before + added)
    simd.add_to(triangle, COUNT, simd.load(other, COUNT, zero))
    # The mean moves from the heavier side, so that the lighter one costs it no digits.
    heavier, share = added - before, min(before, added) / max(before + added, UNDERFLOW)
    for b in range(side if intercept or not has_pivots else 0):
        at = mean_at(b)
        gap = high = simd.load(other, at, zero)
        if intercept:
            low, our_low = simd.load(other, at + LANES, zero), simd.load(triangle, at + LANES, zero)
            our_high = simd.load(triangle, at, zero)
            gap = (high - our_high) + (low - our_low)
            high, low = simd.where_positive(
                heavier, (high, low - share * gap), (our_high, our_low + share * gap)
            )
            simd.store(triangle, at, high + low)
            simd.store(triangle, at + LANES, low - ((high + low) - high))
        simd.store(row, b * LANES, gap)
    if intercept or not has_pivots:
        insert(triangle, row, share * max(before, added) if intercept else added, 0, side)
    for a in range(side if has_pivots else 0):
        simd.store(row, a * LANES, zero + 1.0)
        _insert_row_of(
            triangle, other, a, simd.load(other, row_at(a, side) + a * LANES, zero) * fade, row, side
        )


@inline
def _regress(triangle: Buffer, b: int, out: Buffer, side: int, zero: Any) -> None:
    """The coefficients of column b on the columns before it."""
    for a in range(b - 1, -1, -1):
        at = row_at(a, side)
        coefficient = simd.load(triangle, at + b * LANES, zero)
        for k in range((b - 1) * LANES, a * LANES, -LANES):
            coefficient = simd.multiply_add(
                -simd.load(triangle, at + k, zero), simd.load(out, k, zero), coefficient
            )
        simd.store(out, a * LANES, coefficient)


@inline
def _drop_dependent(triangle: Buffer, model: Model, row: Buffer, noise: Buffer, side: int) -> None:
    zero = simd.zeros(row)
    for a in range(side - 1):
        at, mean = row_at(a, side), simd.load(triangle, mean_at(a), zero)
        spread = pivot = simd.load(triangle, at + a * LANES, zero)
        for k in range(a):
            held = simd.load(triangle, row_at(k, side) + a * LANES, zero)
            spread += simd.load(triangle, row_at(k, side) + k * LANES, zero) * held * held
        size = mean * mean * simd.load(triangle, WEIGHT, zero) + spread
        doubt = spread * (model.floor * model.floor) + size * (model.rounding[a] * model.rounding[a])
        simd.store(noise, a * LANES, doubt)
        _regress(triangle, a, row, side, zero)
        for k in range(0, a * LANES, LANES):
            doubt += simd.load(row, k, zero) * simd.load(row, k, zero) * simd.load(noise, k, zero)
        margin = pivot - max(doubt, UNDERFLOW)
        if not simd.lowest(margin) > 0:  # what it took from the later columns goes back to them
            simd.store(row, a * LANES, zero)
            _insert_row_of(triangle, triangle, a, simd.where_positive(margin, zero, pivot), row, side)
            for b in range(at + a * LANES, at + side * LANES, LANES):
                simd.store(triangle, b, simd.where_positive(margin, simd.load(triangle, b, zero), zero))


@kernel
def solve(
    triangle: Buffer, model: Model, work: Buffer, theta: Output, costs: Output, least_rows: int
) -> None:
    """Uses up the triangle. Each lane has a row of `theta`, as far as those go. `work` is two rows."""
    side, x0, zero = len(model.rounding) + 1, np.int64(model.intercept), simd.zeros(work)
    row, weight = work[: side * LANES], simd.load(triangle, WEIGHT, zero)
    for a in range(side - 1 if model.l2 else 0):  # the penalty is a row for each feature
        for b in range(a, side):
            simd.store(row, b * LANES, zero + (1.0 if a == b else 0.0))
        insert(triangle, row, weight * model.l2, a, side)
    _drop_dependent(triangle, model, row, work[side * LANES :], side)
    _regress(triangle, side - 1, row, side, zero)
    high = simd.load(triangle, mean_at(side - 1), zero)
    low = simd.load(triangle, mean_at(side - 1) + LANES, zero)
    absent = simd.where_positive(simd.load(triangle, COUNT, zero) - (least_rows - 1), zero, math.nan)
    for a in range(side - 1):
        coefficient = simd.load(row, a * LANES, zero)
        high = simd.multiply_add(-coefficient, simd.load(triangle, mean_at(a), zero), high)
        low = simd.multiply_add(-coefficient, simd.load(triangle, mean_at(a) + LANES, zero), low)
        simd.store(row, a * LANES, coefficient + absent)
    simd.store(work, side * LANES, high + low + absent)
    simd.store(
        row,
        (side - 1) * LANES,
        0.5 * simd.load(triangle, triangle_size(side) - LANES, zero) / weight + absent,
    )
    for lane in range(min(len(theta), LANES)):
        theta[lane, 0], costs[lane] = work[side * LANES + lane], row[(side - 1) * LANES + lane]
        for a in range(side - 1):
            theta[lane, x0 + a] = row[np.uint64(a * LANES + lane)]


@inline
def copy(source: Input, target: Buffer) -> None:
    zero = simd.zeros(target)
    for at in range(0, len(target), LANES):
        simd.store(target, at, simd.load(source, at, zero))


@inline
def clear(triangle: Buffer) -> None:
    zero = simd.zeros(triangle)
    for at in range(0, len(triangle), LANES):
        simd.store(triangle, at, zero)


@jitable
def new_triangles(count: int, side: int) -> Buffer:
    """With no rows."""
    return scratch(count, triangle_size(side), np.float64)
