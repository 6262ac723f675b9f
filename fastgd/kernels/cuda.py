"""The fused cost-and-gradient pass, and column statistics, on a CUDA device.

Arrays are all 2-D: y and the weights are single columns. Sums are float64 and in a fixed order,
with no atomics, so a result repeats to the bit.
"""

import functools
import math
from types import FunctionType
from typing import Any

from numba import cuda, float64

# The sums of the CPU, after a count of bad weights and targets.
PART_FAULTS, PART_WEIGHT, PART_COST, PART_GRADIENT = range(4)
SUM, SQUARES, LOW, HIGH, FIRST_NONFINITE = range(5)


@functools.cache
def _on_device(function: Any) -> Any:
    """A loss's method as a device function, along with the helpers that it calls."""
    helpers = {
        name: value
        for name in function.__code__.co_names
        if isinstance(value := function.__globals__.get(name), FunctionType)
    }
    namespace = function.__globals__ | {name: _on_device(helper) for name, helper in helpers.items()}
    return cuda.jit(device=True, inline="always")(FunctionType(function.__code__, namespace))


@functools.cache
def sums_kernel(loss_class: Any, threads: int, lanes: int, depth: int, by_column: bool) -> Any:
    """A kernel in which `lanes` threads share a row, and each keeps `depth` of its values in registers.

    So X is read once. Neighbouring threads take neighbouring addresses: the lanes of a row, or for
    column-major X the same lane of consecutive rows.
    """
    height = threads // lanes
    row_step, lane_step = (1, height) if by_column else (lanes, 1)
    both_turns = 2 * threads
    value_and_slope = _on_device(loss_class.value_and_slope)
    y_excess = _on_device(loss_class.y_excess)

    @cuda.jit(device=True, inline="always")
    def add_up(shared: Any, value: float, row: int) -> float:
        """Sums over the block's rows. The result is right in row 0."""
        me = cuda.threadIdx.x
        cuda.syncthreads()
        shared[me] = value
        half = height // 2
        while half:
            cuda.syncthreads()
            if row < half:
                shared[me] += shared[me + half * row_step]
            half //= 2
        return shared[me]

    def add_sums(
        X: Any,
        y: Any,
        weights: Any,
        weighted: bool,
        offset: Any,
        has_offset: bool,
        y_share: float,
        model: Any,
        loss: Any,
        parts: Any,
    ) -> None:
        """The rows of `model` are the coefficients followed by the intercept, and the shift."""
        m, n = X.shape
        me = cuda.threadIdx.x
        row, lane = me // row_step % height, me // lane_step % lanes
        shared = cuda.shared.array(both_turns, float64)
        values, gradient = cuda.local.array(depth, float64), cuda.local.array(depth, float64)
        for k in range(depth):
            gradient[k] = 0.0
        faults = weight_sum = cost = slopes = 0.0
        turn = 0
        for first in range(cuda.blockIdx.x * height, m, cuda.gridDim.x * height):
            i, part = min(first + row, m - 1), 0.0
            for k in range(depth):
                j = min(lane + k * lanes, n - 1)
                values[k] = X[i, j] - model[1, j]
                if lane + k * lanes < n:
                    part += values[k] * model[0, j]
            target, weight = y_share * float64(y[i, 0]), float64(weights[i, 0]) if weighted else 1.0
            # Two halves take turns, so that one barrier a tile is enough.
            shared[turn + me] = part
            cuda.syncthreads()
            h = model[0, n] + (y_share * float64(offset[i, 0]) if has_offset else 0.0)
            for other in range(lanes):
                h += shared[turn + row * row_step + other * lane_step]
            turn = threads - turn
            if first + row < m:
                if not 0 <= weight < math.inf or y_excess(loss, target) > 0:
                    faults += 1
                value, slope = value_and_slope(loss, h, target)
                value += h * 0 + target * 0  # the device's max() can drop a NaN
                if weight == 0:
                    value = slope = h * 0 + target * 0
                weight_sum, cost, slopes = weight_sum + weight, cost + weight * value, slopes + weight * slope
                for k in range(depth):
                    gradient[k] += weight * slope * values[k]

        scalars = faults, weight_sum, cost, slopes
        for k in range(PART_GRADIENT + 1):
            total = add_up(shared, scalars[k], row)
            if me == 0:
                parts[cuda.blockIdx.x, k] = total
        for k in range(depth):
            total = add_up(shared, gradient[k], row)
            if row == 0 and lane + k * lanes < n:
                parts[cuda.blockIdx.x, PART_GRADIENT + 1 + lane + k * lanes] = total

    return cuda.jit(add_sums)


@cuda.jit
def add_parts(parts: Any, sums: Any) -> None:
    for j in range(cuda.grid(1), len(sums), cuda.gridsize(1)):
        total = 0.0
        for block in range(len(parts)):
            total += parts[block, j]
        sums[j] = total


@cuda.jit
def column_statistics(X: Any, weights: Any, weighted: bool, by_column: bool, origin: Any, out: Any) -> None:
    """`out[:, group, j]` describes every so many rows of column j, from row `group` on."""
    (m, n), groups = X.shape, out.shape[1]
    for task in range(cuda.grid(1), groups * n, cuda.gridsize(1)):
        group, j = (task % groups, task // groups) if by_column else (task // n, task % n)
        total, squares, low, high, nonfinite = 0.0, 0.0, math.inf, -math.inf, math.inf
        for i in range(group, m, groups):
            x, weight = float64(X[i, j]), float64(weights[i, 0]) if weighted else 1.0
            z = x - origin[j]
            total, squares = total + weight * z, squares + weight * z * z
            if weight > 0:
                low, high = min(low, x), max(high, x)
            if not math.isfinite(x):
                nonfinite = min(nonfinite, float64(i))
        out[SUM, group, j], out[SQUARES, group, j] = total, squares
        out[LOW, group, j], out[HIGH, group, j], out[FIRST_NONFINITE, group, j] = low, high, nonfinite
