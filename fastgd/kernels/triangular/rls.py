"""Recursive least squares: one large factor, with vectors along its rows.

A *state* is `HEADER` numbers, then a matrix whose columns are those of `theta` and then y, padded to
a multiple of 8. It has a row of U for each value of `theta`, with 0 on the diagonal, and then the
`EXTRA` rows. With an intercept, the first row is the mean less the last row of data, which keeps a
timestamp's digits. Users store states, so that layout is fixed.
"""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, kernel, simd, small_kernel
from ...compiler.views import as_matrix
from ..buffers import scratch
from ..commit import assign, storable
from ..lms import SAMPLES_ROOM, Stream, can_keep_history, keep_history, read_samples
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
ON_STACK = 8192  # numbers of a state that is saved there, so that an update needs no dry run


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
def _known_part(M: Output, first: int, zero: Any) -> Any:
    """For a vector's worth of rows of U, their products with the later coefficients."""
    rows = simd.span(first, LANES)
    sums = simd.tile_of(zero, rows)
    for b in range((len(M) - EXTRA - 1) & -LANES, first, -LANES):
        sums = simd.multiply_add(simd.load(M, (rows, b), zero), simd.load(M, (len(M) + NEW, b), zero), sums)
    return simd.row_sums(sums)


@inline
def _solve_block(M: Output, first: int, count: int, known: Any, move: float) -> None:
    """The coefficients from `first` on. They stay scalars, as a vector would wait for their stores."""
    top, block = len(M), M[first:, first:]
    coef, gains, y = M[top + NEW, first:], M[top + GAINS, first:], np.uint64(top - EXTRA - first)
    for a in range(LANES - 1, -1, -1):
        if a < count:
            value = block[a, y] + move * gains[a] - known[a]
            for b in range(LANES - 1, a, -1):
                if b < count:
                    value = simd.multiply_add(-block[a, b], coef[b], value)
            coef[a] = value


@inline
def _solve(M: Output, x0: int, move: float) -> None:
    """Leaves in `NEW` the coefficients, once `move` times the `GAINS` is added to U·theta."""
    top, zero = len(M), simd.zeros(M)
    coef, length = M[top + NEW], top - EXTRA
    for b in range(0, M.shape[1], LANES):
        simd.store(coef, b, zero)
    for first in range((length - 1) & -LANES, -1, -LANES):
        values = simd.unpack(_known_part(M, first, zero))
        if first + LANES <= length:  # a constant count compiles to no test
            _solve_block(M, first, LANES, values, move)
        else:
            _solve_block(M, first, length - first, values, move)
    if x0:
        coef[0] = 0.0


@inline
def _clear_scratch(M: Output) -> None:
    for b in range(0, M.shape[1], LANES):
        simd.store(M, ((len(M) + NEW, len(M) + GAINS), b), (simd.zeros(M), simd.zeros(M)))


@inline
def _load(M: Output, x: Input, y: float) -> None:
    """Puts the row in `NEW`, as whole vectors."""
    length, zero = len(M) - EXTRA, simd.zeros(M)
    last = zero
    for b in range(0, M.shape[1], LANES):
        values = simd.load(x, b, zero, len(x) - b) if b < len(x) else zero  # a load of no lanes is slow
        row, last = simd.shifted_in(last, values) if length > len(x) else values, values
        is_feature = abs(simd.load(LANE_NUMBERS, 0, zero) - (length - b))
        simd.store(M, (len(M) + NEW, b), simd.where_positive(is_feature, row, y))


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


@inline
def _copy(source: Input, target: Output, length: int) -> None:
    """Of states, without the zeros under the diagonal."""
    zero, width = simd.zeros(0.0), width_of(length)
    simd.store(target, 0, simd.load(source, 0, zero))
    for a in range(length + EXTRA - 2):
        start = HEADER + a * width
        for b in range(start + (a & -LANES if a < length else 0), start + width, LANES):
            simd.store(target, b, simd.load(source, b, zero))


@inline
def _solution_is_finite(M: Output, x: Input, y: float, theta: Input, move: float, kept: float) -> bool:
    """Leaves it in `NEW`."""
    x0, coef, finite = len(theta) - len(x), M[len(M) + NEW], True
    _solve(M, x0, move)
    if x0:
        coef[0] = _intercept(M, x, y, kept)
    for j in range(np.uint64(len(theta))):
        finite &= abs(theta.dtype.type(coef[np.uint64(simd.opaque(j))])) < math.inf
    return finite


@kernel
def _dry_run(x: Input, y: float, theta: Input, state: Output, forget: float, weight: float) -> bool:
    """Whether a step would stay finite. It changes only the scratch."""
    M, before = as_matrix(state, HEADER, len(theta) + EXTRA, width_of(len(theta))), forget * state[WEIGHT]
    _load(M, x, y)
    error, spread = _add_row(state, M, len(theta) - len(x), forget, weight, False)
    kept = before / (before + weight) if weight else 1.0
    return math.isfinite(spread) and _solution_is_finite(M, x, y, theta, error / spread, kept)


@small_kernel
def step(x: Input, y: float, theta: Output, state: Output, forget: float, weight: float) -> float:
    """Returns y − h by the state's own model, or NaN and changes nothing."""
    length, x0, saved = len(theta), len(theta) - len(x), simd.on_stack(ON_STACK, 0.0)
    M, small = as_matrix(state, HEADER, length + EXTRA, width_of(length)), len(state) <= ON_STACK
    squares = zero = simd.zeros(0.0)
    for j in range(0, len(x), LANES):
        values = simd.load(x, j, zero, len(x) - j)
        squares = simd.multiply_add(values * (weight * 1e20), values, squares)
    missed = math.nan
    if math.isfinite(simd.total(squares) + y * y * weight * 1e20) and (
        small or _dry_run(x, y, theta, state, forget, weight)
    ):
        if small:
            _copy(state, saved, length)
        _load(M, x, y)
        missed, spread = _add_row(state, M, x0, forget, weight, True)
        if (_solution_is_finite(M, x, y, theta, 0.0, 1.0) and math.isfinite(spread)) or not small:
            for j in range(np.uint64(length)):
                at = np.uint64(simd.opaque(j))  # or LLVM would load as a vector what was stored as scalars
                theta[at] = M[len(M) + NEW, at]
            state[X0] = x0
            _count_row(state, M)
        else:
            _copy(saved, state, length)
            missed = math.nan
    _clear_scratch(M)
    return missed


@inline
def _set_shared_prior(M: Output, window: Buffer) -> None:
    """Gives the taps that have no prior the same one, from this window, unless that is silent."""
    prior, inverse_pivots, n = 0.0, M[len(M) + INVERSE_PIVOTS], len(window)
    for j in range(0 if inverse_pivots[n - 1] else n):
        prior = max(prior, RELATIVE_PRIOR * window[j] * window[j])
    for j in range(n if prior > MIN_SUM_OF_SQUARES else 0):
        inverse_pivots[j] = inverse_pivots[j] or 1 / prior


@inline
def _read_backwards(stream: Stream, start: int, n: int, samples: Buffer) -> int:
    """As many windows as fit, from that of sample `start`, which lies last. Returns how many."""
    count = min(len(samples) - n, len(stream.signal) - start)
    read_samples(stream, start - (n - 1), samples[: n - 1 + count][::-1])
    return count


@kernel
def run_filter(stream: Stream, taps: Output, state: Output, forget: float) -> bool:
    """Returns whether all stayed finite. If not, only the outputs change."""
    (_, signal, desired, output, error), n, finite = stream, len(taps), True
    samples, work = simd.on_stack(SAMPLES_ROOM, 0.0), simd.on_stack(ON_STACK, 0.0)
    work = (
        work[: len(state)] if len(state) <= ON_STACK else scratch(1, len(state), np.float64)[0][: len(state)]
    )
    assign(work, state)
    M, work[X0] = as_matrix(work, HEADER, n + EXTRA, width_of(n)), 0
    for start in range(0, len(signal), len(samples) - n):
        count = _read_backwards(stream, start, n, samples)
        for t in range(start, start + count):
            window = samples[start + count - 1 - t :][:n]
            _set_shared_prior(M, window)
            _load(M, window, np.float64(desired[t]))
            missed, spread = _add_row(work, M, 0, forget, 1.0, True)
            _count_row(work, M)
            output[t], error[t] = desired[t] - missed, missed
            finite &= math.isfinite(output[t]) & math.isfinite(error[t]) & math.isfinite(spread)
    _solve(M, 0, 0.0)
    if not (finite and storable(work, work) and storable(taps, M[NEW, :n]) and can_keep_history(stream)):
        return False
    assign(taps, M[NEW])
    _clear_scratch(M)
    assign(state, work)
    keep_history(stream, len(signal))
    return True


@kernel
def filter_by_sample(stream: Stream, taps: Output, state: Output, forget: float) -> bool:
    """`run_filter` with no copy of the state. After an overflow, all is as it was before that sample."""
    (past, signal, desired, output, error), n = stream, len(taps)
    samples, priors = simd.on_stack(SAMPLES_ROOM, 0.0), simd.on_stack(SAMPLES_ROOM, 0.0)[:n]
    M = as_matrix(state, HEADER, n + EXTRA, width_of(n))
    if not (storable(past, past) and storable(past, signal) and storable(output, desired)):
        return False
    for start in range(0, len(signal), len(samples) - n):
        count = _read_backwards(stream, start, n, samples)
        for t in range(start, start + count):
            window = samples[start + count - 1 - t :][:n]
            assign(priors, M[INVERSE_PIVOTS])
            _set_shared_prior(M, window)
            missed = step(window, np.float64(desired[t]), taps, state, forget, 1.0)
            output[t], error[t] = desired[t] - missed, missed
            if math.isnan(missed):
                assign(M[INVERSE_PIVOTS, :n], priors)
                keep_history(stream, t)
                return False
    keep_history(stream, len(signal))
    return True
