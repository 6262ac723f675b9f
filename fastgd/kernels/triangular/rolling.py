"""Least squares on every window of rows, with nothing subtracted.

The rows are cut into segments, and each lane takes one. The windows that end in a segment share a
*core* of whole segments. Each is that core with some rows before it, which are added going backwards,
and the rows of the segment so far.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ..buffers import scratch
from ..sums import Targets
from .triangle import COUNT, LANES, NEWEST, WEIGHT, Model, clear, copy, mean_at, merge, new_triangles, solve


class Series(NamedTuple):
    X: Input
    targets: Targets
    segment: int  # rows
    intercept: bool
    log_forget: float


@inline
def _load_rows(series: Series, first: int, single: Buffer, sizes: Buffer) -> None:
    """Row `first` and those at whole segments after it, as triangles. `sizes` notes the largest values."""
    (X, (y, weights, _), segment, _, _), zero = series, simd.zeros(single)
    m, n = X.shape
    for lane in range(LANES):
        i = first + lane * segment
        inside = np.uint64(min(max(i, 0), m - 1))
        single[WEIGHT + lane] = (weights[inside] if len(weights) else 1.0) if 0 <= i < m else 0.0
        single[NEWEST + lane], single[np.uint64(mean_at(n) + lane)] = i + 1, y[inside]
        for b in range(n):
            single[np.uint64(mean_at(b) + lane)] = X[inside, b]
    weight = simd.load(single, WEIGHT, zero)
    for b in range(n + 1):
        x = simd.load(single, mean_at(b), zero)
        weight += x * 0.0
        simd.store(sizes, b * LANES, max(simd.load(sizes, b * LANES, zero), abs(x)))
    for b in range(n + 1):
        simd.store(single, mean_at(b), simd.where_positive(weight, simd.load(single, mean_at(b), zero), zero))
    simd.store(single, WEIGHT, simd.where_positive(weight, weight, zero))
    simd.store(single, COUNT, simd.where_positive(weight, 1.0, zero))
    simd.store(single, NEWEST, simd.where_positive(weight, simd.load(single, NEWEST, zero), zero))


@kernel
def _add_rows(
    series: Series, first: int, triangle: Buffer, single: Buffer, row: Buffer, sizes: Buffer
) -> None:
    _load_rows(series, first, single, sizes)
    merge(triangle, single, row, series.X.shape[1] + 1, (series.intercept, series.log_forget, False))


@kernel
def _add_triangle(series: Series, triangle: Buffer, other: Buffer, row: Buffer) -> None:
    merge(triangle, other, row, series.X.shape[1] + 1, (series.intercept, series.log_forget, True))


@inline
def _to_lanes(stored: Input, triangle: Buffer) -> None:
    """From rows of `stored`, each of which is one lane's numbers."""
    clear(triangle)
    for lane in range(min(len(stored), LANES)):
        for k in range(stored.shape[1]):
            triangle[k * LANES + lane] = stored[lane, k]


@inline
def _from_lanes(triangle: Buffer, stored: Output) -> None:
    for lane in range(min(len(stored), LANES)):
        for k in range(stored.shape[1]):
            stored[lane, k] = triangle[k * LANES + lane]


@kernel
def factor_segments(series: Series, first: int, stored: Output) -> None:
    """Of as many segments as `stored` has rows, from number `first` on."""
    work = new_triangles(4, series.X.shape[1] + 1)
    for start in range(0, len(stored), LANES):
        clear(work[0])
        for i in range(series.segment):
            _add_rows(series, (first + start) * series.segment + i, work[0], work[1], work[2], work[3])
        _from_lanes(work[0], stored[start:])


@kernel
def merge_stored(series: Series, stored: Output, others: Input) -> None:
    work = new_triangles(3, series.X.shape[1] + 1)
    for start in range(0, len(stored), LANES):
        _to_lanes(stored[start:], work[0])
        _to_lanes(others[start:], work[1])
        _add_triangle(series, work[0], work[1], work[2])
        _from_lanes(work[0], stored[start:])


class Windows(NamedTuple):
    length: int
    least_rows: int
    theta: Output
    costs: Output


@kernel
def solve_windows(
    series: Series, model: Model, windows: Windows, first: int, cores: Input, sizes: Buffer
) -> None:
    """Those that end in as many segments as there are `cores`, from number `first` on."""
    segment, side, (length, least_rows, theta, costs) = series.segment, series.X.shape[1] + 1, windows
    before, work = new_triangles(segment, side), new_triangles(2, side)
    so_far, single, row = work[0], work[1], scratch(1, 2 * side * LANES, np.float64)[0]
    for number in range(0, len(cores), LANES):
        start = (first + number) * segment
        _to_lanes(cores[number:], before[segment - 1])
        for k in range(length % segment):
            _add_rows(series, start + segment - length + k, before[segment - 1], single, row, sizes)
        for i in range(segment - 2, -1, -1):
            copy(before[i + 1], before[i])
            _add_rows(series, start + i + 1 - length, before[i], single, row, sizes)
        clear(so_far)
        for t in range(start, min(start + segment, len(theta))):
            _add_rows(series, t, so_far, single, row, sizes)
            _add_triangle(series, before[t - start], so_far, row)
            solve(before[t - start], model, row, theta[t::segment], costs[t::segment], least_rows)
