"""Recursive least squares: one large factor, with vectors along its rows.

A *state* is `HEADER` numbers, then a matrix whose columns are those of `theta` and then y, padded to
a multiple of 8. It has a row of U for each value of `theta`, with 0 on the diagonal, and then the
`EXTRA` rows. With an intercept, the first row is the mean less the last row of data, which keeps a
timestamp's digits. Users store states, so that layout is fixed.
"""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd
from ...compiler.views import as_matrix
from .triangle import LANES, rotated

TAG, ROWS, X0, WEIGHT = range(4)  # X0 is 1 with an intercept, 0 without, and −1 until a row comes
HEADER = 8
RLS_TAG = -1.0
# From the end: 1 / D, each column's decayed squares, the last row, and two of scratch.
INVERSE_PIVOTS, SQUARES, LAST, NEW, GAINS = range(-5, 0)
EXTRA = 5
LANE_NUMBERS = np.arange(float(LANES))
AFTER = np.triu(np.ones((LANES, LANES)), 1)  # row r marks the lanes after r

# Where nothing new comes in, forgetting would leave rounding to decide. So a pivot is held at a share of
# its column's squares, and a residual under a share of the column's mean square is no news.
LEAST_PIVOT, NO_NEWS = 1e-14, 1e-13
# The squares are of deviations from the mean, or without an intercept from the last row. To stand for
# rounding, they have this share of the raw squares too: with an intercept, and without.
RAW_SHARES = 4e-18, 1e-14
SILENCE = 1e-150  # once all squares are under it, the factor fades no further
MIN_SUM_OF_SQUARES = 1e-200
# By default a column has no prior, and 0 for its 1 / D, until it first moves. It then gets this share of
# that move's square.
RELATIVE_PRIOR = 1e-6
FLUSH = 256  # rows, after which tiny entries are zeroed before they become slow subnormal numbers


@inline
def width_of(length: int) -> int:
    return (length + LANES) // LANES * LANES


@inline
def state_size(length: int) -> int:
    return HEADER + (length + EXTRA) * width_of(length)


@inline
def _prepare(state: Output, M: Output, x0: int, forget: float, weight: float, writing: bool) -> float:
    """Centres the new row, and leaves the faded 1 / D in `GAINS`. Returns the weight left to the row."""
    top, zero, before = len(M), simd.zeros(M), forget * state[WEIGHT]
    kept, loudest = before / (before + weight) if x0 and weight else 1.0, zero
    features, left = (top - EXTRA) - simd.load(LANE_NUMBERS, 0, zero), weight * kept
    if M[top + SQUARES, x0] < SILENCE:
        for b in range(0, M.shape[1], LANES):
            loudest = max(
                loudest, simd.where_positive(features - b, simd.load(M, (top + SQUARES, b), zero), zero)
            )
        forget = forget if simd.highest(loudest) > SILENCE else 1.0
    for b in range(0, M.shape[1], LANES):
        x, last = simd.load(M, ((top + NEW, top + LAST), b), zero)
        squares = max(simd.load(M, (top + SQUARES, b), zero) * forget, MIN_SUM_OF_SQUARES)
        faded = simd.load(M, (top + INVERSE_PIVOTS, b), zero) * (1 / forget)
        deviation = x - last if state[ROWS] or x0 else zero
        if x0:
            deviation -= simd.load(M, (0, b), zero)
            simd.store(M, (top + NEW, b), deviation)
        move = deviation if x0 else x
        prior = simd.where_positive(faded, zero, move * (RELATIVE_PRIOR * left) * move)
        faded = simd.where_positive(prior - MIN_SUM_OF_SQUARES, math.inf, faded)
        simd.store(M, (top + GAINS, b), min(faded, 1.0 / max(LEAST_PIVOT * squares, prior)))
        if writing:
            added = deviation * left * deviation + x * (left * RAW_SHARES[1 - x0]) * x
            simd.store(M, (top + SQUARES, b), squares + added)
        if writing and weight:
            simd.store(M, (top + LAST, b), x)
            if x0:
                simd.store(M, (0, b), deviation * -kept)
    if writing and x0:
        state[WEIGHT] = before + weight
    return left


@inline
def _rotate(M: Output, corner: Any, count: int, rotations: Any, masks: Any, zero: Any, writing: bool) -> Any:
    """One vector of `count` rows of U, and of the new row. Returns 0, or in a dry run NaN for a fault."""
    (first, b), (residuals, kept, shares), faults = corner, rotations, zero
    x = simd.load(M, (len(M) + NEW, b), zero)
    for r in range(LANES):
        if r < count:
            held, x = rotated(simd.load(M, (first + r, b), zero), x, residuals[r], kept[r], shares[r])
            if writing:
                simd.store(M, (first + r, b), held if masks is None else held * masks[r])
            else:
                faults = simd.multiply_add(held, zero, faults)
    simd.store(M, (len(M) + NEW, b), x)
    return faults


@inline
def _take_pivots(
    M: Output, first: int, count: int, spread: float, least: float, zero: Any, writing: bool
) -> Any:
    """`count` of them, at most a vector's. Returns the new `spread`.

    That is 1 / the weight that the row has left. It is a sum, so the rotations are found all at once.
    """
    top, after = len(M), simd.load(AFTER, (simd.span(0, LANES), 0), zero)
    residuals, inverse_pivots, squares = simd.load(M, ((top + NEW, top + GAINS, top + SQUARES), first), zero)
    for r in range(LANES - 1):
        if r < count:
            held = simd.load(M, (first + r, first), zero)
            residuals = simd.multiply_add(held, -simd.unpack(residuals)[r], residuals)
    news = simd.keep_first(residuals * residuals - least * squares, count)
    gains = simd.where_positive(news, residuals * inverse_pivots, zero)
    before = simd.combine(after, simd.unpack(gains * residuals)) + spread
    total = simd.multiply_add(gains, residuals, before)
    inverse = 1.0 / total
    kept = simd.where_positive(news, before * inverse, 1.0)
    simd.store(M, (top + GAINS, first), gains)
    if writing:
        simd.store(M, (top + INVERSE_PIVOTS, first), inverse_pivots * kept)
    rotations = simd.unpack(residuals), simd.unpack(kept), simd.unpack(gains * inverse)
    faults = _rotate(M, (first, first), count, rotations, after, zero, writing)
    for b in range(first + LANES, M.shape[1], LANES):
        faults += _rotate(M, (first, b), count, rotations, None, zero, writing)
    return simd.unpack(total)[-1] if writing else simd.unpack(total)[-1] + simd.total(faults)


@inline
def _add_row(state: Output, M: Output, x0: int, forget: float, weight: float, writing: bool) -> Any:
    """Of the row in `NEW`. Returns y − h, and a number that is finite only if all is.

    A dry run changes only the scratch. Its `GAINS` are what U·theta would gain, over that second number.
    """
    zero, length = simd.zeros(M), len(M) - EXTRA
    weight = _prepare(state, M, x0, forget, weight, writing)
    spread, least = min(1 / weight, 1e100), NO_NEWS * max(1 - forget, 1 / (1 + state[ROWS])) / weight
    for first in range(0, length - LANES + 1, LANES):  # a constant count compiles to no test
        spread = _take_pivots(M, first, LANES, spread, least, zero, writing)
    if length % LANES:
        spread = _take_pivots(M, length - length % LANES, length % LANES, spread, least, zero, writing)
    return M[len(M) + NEW, length], spread


@inline
def _count_row(state: Output, M: Output) -> None:
    state[ROWS] += 1
    if np.int64(state[ROWS]) % FLUSH == 0:
        zero = simd.zeros(M)
        state[WEIGHT] *= state[WEIGHT] > SILENCE
        for a in range(len(M) - EXTRA):
            for b in range(a // LANES * LANES, M.shape[1], LANES):
                held = simd.load(M, (a, b), zero)
                simd.store(M, (a, b), simd.where_positive(abs(held) - SILENCE, held, held * 0.0))


@inline
def _solve(M: Output, x0: int, move: float) -> None:
    """Leaves in `NEW` the coefficients, once `move` times the `GAINS` is added to U·theta."""
    top, zero = len(M), simd.zeros(M)
    coef, length = M[top + NEW], top - EXTRA
    for b in range(0, M.shape[1], LANES):
        simd.store(coef, b, zero)
    for a in range(length - 1, x0 - 1, -1):
        # The nearest are scalars, as a vector would wait for their stores.
        total, near = zero, min((a + 2 * LANES) // LANES * LANES, length)
        for b in range(near, length, LANES):
            total = simd.multiply_add(simd.load(M, (a, b), zero), simd.load(coef, b, zero), total)
        value = M[a, length] + move * M[top + GAINS, a] - simd.total(total)
        for b in range(near - 1, a, -1):
            value = simd.multiply_add(-M[a, b], coef[b], value)
        coef[a] = value


@inline
def _clear_scratch(M: Output) -> None:
    for b in range(0, M.shape[1], LANES):
        simd.store(M, ((len(M) + NEW, len(M) + GAINS), b), (simd.zeros(M), simd.zeros(M)))


@inline
def _load(M: Output, x: Input, y: float) -> None:
    length = len(M) - EXTRA
    for j in range(len(x)):
        M[len(M) + NEW, length - len(x) + j] = x[j]
    M[len(M) + NEW, length] = y


@inline
def _intercept(M: Output, x: Input, y: float, kept: float) -> float:
    """For the coefficients in `NEW`, once the mean has moved all but `kept` of the way to the row."""
    top, length = len(M), len(M) - EXTRA
    value = 0.0
    for b in range(1, length + 1):
        new = np.float64(x[b - 1]) if b < length else y
        mean = new - kept * ((new - M[top + LAST, b]) - M[0, b]) if kept < 1 else M[top + LAST, b] + M[0, b]
        value += mean * (-M[top + NEW, b] if b < length else 1.0)
    return value


@kernel
def step(x: Input, y: float, theta: Output, state: Output, forget: float, weight: float) -> bool:
    """Returns whether all was finite, and otherwise changes nothing."""
    length, x0, known = len(theta), len(theta) - len(x), state[X0]
    M, before = as_matrix(state, HEADER, length + EXTRA, width_of(length)), forget * state[WEIGHT]
    state[X0], fault = x0, y * y * weight * 1e20
    for j in range(len(x)):
        fault += np.float64(x[j]) * x[j] * weight * 1e20
    _load(M, x, y)
    error, spread = _add_row(state, M, x0, forget, weight, False)
    _solve(M, x0, error / spread)
    coef = M[len(M) + NEW]
    if x0:
        coef[0] = _intercept(M, x, y, before / (before + weight) if weight else 1.0)
    fault = (fault + spread) * 0.0
    for j in range(length):
        fault += theta.dtype.type(coef[j]) * 0.0
    if math.isnan(fault):
        state[X0] = known
    else:
        for j in range(length):  # x may be a view of theta
            M[len(M) + GAINS, j], coef[j] = coef[j], x[j - x0] if j >= x0 else 0.0
        for j in range(length):
            theta[j] = M[len(M) + GAINS, j]
        coef[length] = y
        _add_row(state, M, x0, forget, weight, True)
        _count_row(state, M)
    _clear_scratch(M)
    return not math.isnan(fault)


@inline
def _set_shared_prior(M: Output, n: int) -> None:
    """Gives the taps that have no prior the same one, from the window in `NEW`, unless that is silent."""
    prior, inverse_pivots = 0.0, M[len(M) + INVERSE_PIVOTS]
    for j in range(n):
        prior = max(prior, RELATIVE_PRIOR * M[len(M) + NEW, j] * M[len(M) + NEW, j])
    for j in range(n if prior > MIN_SUM_OF_SQUARES else 0):
        inverse_pivots[j] = inverse_pivots[j] or 1 / prior


@kernel
def run_filter(
    samples: Buffer, desired: Input, taps: Buffer, state: Buffer, forget: float, output: Buffer, error: Buffer
) -> bool:
    """`samples` runs backwards, and ends with the history. Returns whether all stayed finite."""
    n, m, zero = len(taps), len(desired), simd.zeros(taps)
    M, finite = as_matrix(state, HEADER, n + EXTRA, width_of(n)), True
    state[X0] = 0
    for t in range(m):
        for b in range(0, M.shape[1], LANES):
            x = simd.load(samples, m - 1 - t + b, zero, n - b)
            is_feature = abs(simd.load(LANE_NUMBERS, 0, zero) - (n - b))
            simd.store(M, (len(M) + NEW, b), simd.where_positive(is_feature, x, desired[t]))
        if not M[len(M) + INVERSE_PIVOTS, n - 1]:
            _set_shared_prior(M, n)
        missed, spread = _add_row(state, M, 0, forget, 1.0, True)
        _count_row(state, M)
        output[t], error[t] = desired[t] - missed, missed
        finite &= math.isfinite(output[t]) & math.isfinite(error[t]) & math.isfinite(spread)
    _solve(M, 0, 0.0)
    for j in range(n):
        taps[j] = M[len(M) + NEW, j]
    _clear_scratch(M)
    return finite
