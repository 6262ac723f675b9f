"""The factor of a Hessian on the coefficients that are off the penalty's kinks, as they come and go."""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Input, inline, kernel, simd
from ..coordinate import add_product
from .triangle import LANES, rotated

MAX_WORK = 1 << 28  # operations between two chances for Ctrl-C
BY_LAPACK = 1e8  # operations, from which its speed makes up for waking its threads
BATCH = 16  # coefficients that may enter at once, or half as many as there are
DONE, AGAIN, BROKEN = 0, -1, -2


class Factor(NamedTuple):
    """Of the first `size` `members`. U is 0 on its diagonal and beside them, with two vectors to spare."""

    U: Buffer
    pivots: Buffer
    members: Buffer
    size: Buffer  # one number


@inline
def _forward(U: Buffer, values: Buffer, size: int, first: int = 0) -> None:
    """Solves Uᵀ·x = values, in place. They are 0 before the `first`."""
    zero = simd.zeros(values)
    for a in range(first, size - 1):
        x = -values[a]
        for b in range((a + 1) // LANES * LANES, size, LANES):
            simd.store(
                values, b, simd.multiply_add(simd.load(U, (a, b), zero), x, simd.load(values, b, zero))
            )


@inline
def _backward(U: Buffer, values: Buffer, size: int) -> None:
    """Solves U·x = values, in place."""
    zero = simd.zeros(values)
    for a in range(size - 2, -1, -1):
        sums = zero, zero
        for b in range((a + 1) // LANES * LANES, size, 2 * LANES):
            held = simd.load(U, (a, b), zero), simd.load(U, (a, b + LANES), zero)
            sums = simd.multiply_add(
                held, (simd.load(values, b, zero), simd.load(values, b + LANES, zero)), sums
            )
        values[a] -= simd.total(sums[0] + sums[1])


@kernel
def append(factor: Factor, hessian: Input, new: Buffer, ridge: float) -> bool:
    """For `hessian + ridge·I`. Returns whether rounding has left that positive."""
    U, pivots, members, sizes = factor
    column = np.zeros(U.shape[1])
    for j in new:
        size, pivot = sizes[0], hessian[j, j] + ridge
        for a in range(size):
            column[a] = hessian[j, members[a]]
        _forward(U, column, size)
        for a in range(size):
            U[a, size] = column[a] / pivots[a]
            pivot -= U[a, size] * column[a]
        pivots[size], members[size], sizes[0] = pivot, j, size + 1
        if not pivot > ridge / 2:
            return False
    return True


@kernel
def find_inverse_diagonal(factor: Factor, out: Buffer) -> None:
    U, pivots, _, sizes = factor
    row = np.zeros(U.shape[1])  # of the inverse of U
    for a in range(sizes[0]):
        row[a], total = 1.0, 0.0
        _forward(U, row, sizes[0], a)
        for b in range(a, sizes[0]):
            total, row[b] = total + row[b] * row[b] / pivots[b], 0.0
        out[a] = total


@kernel
def remove(factor: Factor, place: int, row: Buffer) -> None:
    """Its row of U goes back into the later ones, which move up. `row` is scratch."""
    (U, pivots, members, sizes), zero = factor, simd.zeros(row)
    size, weight = sizes[0] - 1, pivots[place]
    for b in range(place // LANES * LANES, size + LANES, LANES):
        simd.store(row, b, simd.load(U, (place, b + 1), zero))
    for a in range(place):
        for b in range(place, size + 1, LANES):
            simd.store(U, (a, b), simd.load(U, (a, b + 1), zero))
    for a in range(place, size):
        x, row[a] = row[a], 0.0
        total = pivots[a + 1] + weight * x * x
        kept, gain = pivots[a + 1] / total, weight * x / total
        for b in range((a + 1) // LANES * LANES, size + 1, LANES):
            held, left = rotated(simd.load(U, (a + 1, b + 1), zero), simd.load(row, b, zero), x, kept, gain)
            simd.store(U, (a, b), held)
            simd.store(row, b, left)
        pivots[a], members[a], weight = total, members[a + 1], weight * kept
    sizes[0] = size


@kernel
def _walk(factor: Factor, z: Buffer, ends: Buffer, pull: Buffer) -> bool:
    """Moves z towards the minimum, and removes each member that reaches one of its two `ends` on the way.

    `pull` is minus the gradient. Returns whether it arrived, or else it must be called again.
    """
    U, pivots, members, sizes = factor
    step, row = np.zeros(U.shape[1]), np.zeros(U.shape[1])
    for _ in range(1 + MAX_WORK // (1 + sizes[0] * sizes[0])):
        size, share = sizes[0], 1.0
        for a in range(size):
            step[a] = pull[members[a]]
        _forward(U, step, size)
        for a in range(size):
            step[a] /= pivots[a]
        _backward(U, step, size)
        for a in range(size):
            if step[a]:
                share = min(share, (ends[members[a], np.int64(step[a] > 0)] - z[members[a]]) / step[a])
        for a in range(size - 1, -1, -1):
            j = members[a]
            end = ends[j, np.int64(step[a] > 0)]
            if step[a] and (end - z[j]) / step[a] <= share * (1 + 1e-15):
                z[j] = end
                remove(factor, a, row)
            else:
                z[j], pull[j] = z[j] + share * step[a], pull[j] * (1 - share)
            step[a] = 0.0
        if sizes[0] == size:
            return True
    return False


@inline
def is_cheap_update(changes: int, size: int) -> bool:
    return changes * size * size < BY_LAPACK or 16 * changes < size


@inline
def _strongest(excess: Buffer, most: int, new: Buffer) -> int:
    """Lists the largest of those above 0, in order, and returns how many."""
    count = 0
    for j in range(len(excess)):
        if excess[j] > 0 and (count < most or excess[j] > excess[new[count - 1]]):
            place = count = min(count + 1, most)
            while place > 1 and excess[j] > excess[new[place - 2]]:
                new[place - 1], place = new[place - 2], place - 1
            new[place - 1] = j
    return count


class Quadratic(NamedTuple):
    """With a penalty. `slope` is its gradient at z, and is padded."""

    hessian: Input
    z: Buffer
    slope: Buffer
    l1: Buffer
    low: Buffer
    high: Buffer


@inline
def _falls(problem: Quadratic, j: int) -> tuple[float, float]:
    """How steeply the cost falls as z[j] goes up, and as it goes down."""
    _, z, slope, l1, low, high = problem
    up, down = -slope[j] - (-l1[j] if z[j] < 0 else l1[j]), slope[j] + (l1[j] if z[j] > 0 else -l1[j])
    return up if z[j] < high[j] else -math.inf, down if z[j] > low[j] else -math.inf


@kernel
def descend(factor: Factor, problem: Quadratic, ridge: float, new: Buffer) -> int:
    """Walks, admits those with the largest gradients, and repeats. All that are off their kinks are members.

    It returns a status, or how many `new` ones the caller must make members.
    """
    (hessian, z, slope, l1, low, high), n, work, travelled = problem, len(problem.z), 0, 0.0
    ends, pull, move, excess = np.empty((n, 2)), np.empty(n), np.empty(n), np.empty(n)
    for turn in range(100):
        for j in range(n):
            up, down = _falls(problem, j)
            sign = math.copysign(1.0, z[j] or up - down)
            ends[j, 0] = max(low[j], 0.0) if sign * l1[j] > 0 else low[j]
            ends[j, 1] = min(high[j], 0.0) if sign * l1[j] < 0 else high[j]
            pull[j], move[j] = -(slope[j] + l1[j] * sign), z[j]
        arrived, length = _walk(factor, z, ends, pull), 0.0
        for j in range(n):
            move[j] = z[j] - move[j]
            length += abs(move[j])
        add_product(hessian, move, slope)
        size, travelled = factor.size[0], travelled + length
        if not arrived or work > MAX_WORK:
            return AGAIN
        for j in range(n):  # a pull within rounding would enter again and again
            up, down = _falls(problem, j)
            excess[j] = max(up, down) - 4e-16 * (l1[j] + travelled)
        for a in range(size):
            excess[factor.members[a]] = 0.0
        count = _strongest(excess, max(BATCH, size // 2), new)
        if not count or (turn and not length > 0):
            return DONE
        if size + count > len(factor.U) or not is_cheap_update(count, size + count):
            return count
        if not append(factor, hessian, new[:count], ridge):
            return BROKEN
        work += (count + 4) * size * size
    return DONE
