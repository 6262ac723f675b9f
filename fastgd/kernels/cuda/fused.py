"""Cost and gradient in one read of X.

A thread issues all of a tile's loads before any arithmetic, and keeps the values in registers for
both products. Neighbouring threads read neighbouring addresses: the lanes of a row, or for
column-major X the same lane of consecutive rows.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32, float64

from .functions import at, on_device
from .tiling import Tiling

# The sums of the CPU, after a count of bad weights and targets.
PART_FAULTS, PART_WEIGHT, PART_COST, PART_GRADIENT = range(4)


class Form(NamedTuple):
    """What is settled at compile time, so that a pass pays only for what it uses."""

    loss: Any  # its class
    single: bool  # whether a thread's arithmetic is float32
    by_column: bool
    contiguous: bool  # along a column if `by_column`, and else along a row
    weighted: bool
    has_offset: bool
    shifted: bool


@functools.cache
def sums_kernel(form: Form, tiling: Tiling, warp: int) -> Any:
    threads, lanes, depth, rows = tiling
    loss_class, single, by_column, contiguous, weighted, has_offset, shifted = form
    real, height = float32 if single else float64, threads // lanes
    row_step, lane_step = (1, height) if by_column else (lanes, 1)
    in_warp = max(1, min(lanes, warp // lane_step))  # lanes of a row that share a warp
    warps, shuffles = lanes // in_warp, in_warp.bit_length() - 1
    tile = height * rows
    slots, has_rule = max(threads, 2 * tile * warps), loss_class.y_rule is not None
    value_and_slope, y_excess = on_device(loss_class.value_and_slope), on_device(loss_class.y_excess)

    def add_sums(
        X: Any, m: int, n: int, y: Any, weights: Any, offset: Any, model: Any, loss: Any, parts: Any
    ) -> None:
        """`model` is the intercept, the coefficients and the shift. `parts` has each sum for each block."""
        flat, start, down, across = X
        down, across = 1 if contiguous and by_column else down, 1 if contiguous and not by_column else across
        me = cuda.threadIdx.x
        row, lane = me // row_step % height, me // lane_step % lanes
        shared = cuda.shared.array(slots, float64)
        x, h = cuda.local.array((rows, depth), real), cuda.local.array(rows, real)
        target = cuda.local.array(rows, real)
        weight = cuda.local.array(rows, real)
        added = cuda.local.array(rows, real)
        coef = cuda.local.array(depth, real)
        shift = cuda.local.array(depth, real)
        gradient = cuda.local.array(depth, real)
        for k in range(depth):
            j = lane + k * lanes
            gradient[k], coef[k] = 0, model[1 + j] if j < n else 0.0
            shift[k] = model[1 + n + j] if shifted and j < n else 0.0
        intercept, zero = real(model[0]), real(0)
        faults, weight_sum, cost, slopes, turn = zero, zero, zero, zero, 0
        for first in range(cuda.blockIdx.x * tile, m, cuda.gridDim.x * tile):
            for r in range(rows):
                i = min(first + r * height + row, m - 1)
                target[r] = at(y, i, 0)
                weight[r] = at(weights, i, 0) if weighted else 1
                added[r] = at(offset, i, 0) if has_offset else 0
                place = start + i * down + lane * across
                for k in range(depth):
                    present = k < depth - 1 or lane + k * lanes < n
                    x[r, k] = real(flat[np.uint64(place + k * lanes * across)]) if present else zero
            for r in range(rows):
                part = zero
                for k in range(depth):
                    if shifted:
                        x[r, k] -= shift[k]
                    part += x[r, k] * coef[k]
                for s in range(shuffles):
                    part += cuda.shfl_xor_sync(0xFFFFFFFF, part, lane_step << s)
                h[r] = part
            if warps > 1:  # two halves of `shared` take turns, so that one barrier a tile is enough
                if lane % in_warp == 0:
                    for r in range(rows):
                        shared[np.uint64(turn + (lane // in_warp * rows + r) * height + row)] = h[r]
                cuda.syncthreads()
                for r in range(rows):
                    total = 0.0
                    for other in range(warps):
                        total += shared[np.uint64(turn + (other * rows + r) * height + row)]
                    h[r] = total
                turn = tile * warps - turn
            for r in range(rows):
                prediction = h[r] + intercept + added[r] if has_offset else h[r] + intercept
                pair, nan = value_and_slope(loss, prediction, target[r]), prediction * zero + target[r] * zero
                value, slope = real(pair[0]) + nan, real(pair[1])  # the device's max() can drop a NaN
                if weighted:
                    value, slope = (value * weight[r], slope * weight[r]) if weight[r] else (nan, nan)
                if first + r * height + row >= m:
                    value = slope = weight[r] = zero
                if (weighted and not 0 <= weight[r] < math.inf) or (
                    has_rule and y_excess(loss, target[r]) > 0
                ):
                    faults = real(1)
                weight_sum, cost, slopes = weight_sum + weight[r], cost + value, slopes + slope
                for k in range(depth):
                    gradient[k] += slope * x[r, k]
        scalars = faults, weight_sum, cost, slopes
        for k in range(-len(scalars), depth):
            cuda.syncthreads()
            shared[me] = gradient[k] if k >= 0 else scalars[k]
            half = height // 2
            while half:
                cuda.syncthreads()
                if row < half:
                    shared[me] += shared[me + half * row_step]
                half //= 2
            j = lane + k * lanes if k >= 0 else k
            if row == 0 and j < n and (k >= 0 or lane == 0):
                parts[(len(scalars) + j) * cuda.gridDim.x + cuda.blockIdx.x] = shared[me]

    return cuda.jit(add_sums)
