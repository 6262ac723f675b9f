"""What a pass adds up, and how predictions become slopes.

Throughout the kernels, `theta` leads with an intercept if it is longer than a row, and `shift` is
None or a padded row to subtract as X is read.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import Buffer, Input, inline, jitable, simd, small_kernel, twin
from ..compiler.inlining import either
from ..losses import Loss

# Σw, Σw·loss, then the gradient with the intercept's component first.
WEIGHT, COST, GRADIENT = range(3)
Tally = tuple[Any, Any, Any]  # those three sums, lane by lane


class Targets(NamedTuple):
    """What comes with each row of X."""

    y: Input  # with a column for each output, if there are many and they are not classes
    weights: Input  # empty for all ones
    offset: Input  # added to h; empty for none


@jitable
def sliced(targets: Targets, start: int, stop: int) -> Targets:
    return Targets(targets.y[start:stop], targets.weights[start:stop], targets.offset[start:stop])


@small_kernel
def _take(values: Input, rows: Input, out: Buffer) -> None:
    for k in range(len(out)):
        out[k] = values[rows[k]]


@small_kernel
def _take_rows(values: Input, rows: Input, out: Buffer) -> None:
    for k in range(len(out)):
        for c in range(out.shape[1]):
            out[k, c] = values[rows[k], c]


@jitable
def _taken_values(values: Input, rows: Input) -> Buffer:
    out = np.empty(len(rows) if len(values) else 0, values.dtype)
    _take(values, rows, out)
    return out


@jitable
def _taken_rows(values: Input, rows: Input) -> Buffer:
    out = np.empty((len(rows), values.shape[1]), values.dtype)
    _take_rows(values, rows, out)
    return out


_taken = either("values", lambda values: values.ndim == 2, _taken_rows, _taken_values)


@jitable
def taken(targets: Targets, rows: Input) -> Targets:
    return Targets(_taken(targets.y, rows), _taken(targets.weights, rows), _taken(targets.offset, rows))


@inline
def intercept_of(theta: Input, n: int) -> float:
    return np.float64(theta[0]) if len(theta) > n else 0.0


def value_and_slope(loss: Loss, h: Any, y: Any) -> tuple[Any, Any]:
    """The loss's own, with a value that is not finite unless h and y are."""
    value, slope = loss.value_and_slope(h, y)
    return value + (h * 0.0 + y * 0.0), slope


@twin(value_and_slope)
def _value_and_slope(loss: Any, h: Any, y: Any) -> Any:
    """Only a loss with branches can lose a NaN."""
    return (
        (lambda loss, h, y: loss.value_and_slope(h, y)) if loss.instance_class.vectorised else value_and_slope
    )


@inline
def weighted(weight: Any, value: Any, slope: Any, h: Any, y: Any) -> tuple[Any, Any]:
    """A row of weight 0 passes on a NaN or inf that it holds, but makes none by overflowing."""
    absent = (h * 0.0 + y * 0.0) + weight
    return simd.where_positive(weight, weight * value, absent), simd.where_positive(
        weight, weight * slope, absent
    )


def one_row_loss(loss: Loss, h: float, y: float) -> tuple[float, float]:
    return value_and_slope(loss, h, y)


@twin(one_row_loss)
def _one_row_loss(loss: Any, h: Any, y: Any) -> Any:
    def on_a_vector(loss: Loss, h: float, y: float) -> tuple[float, float]:
        """There ours call no maths library, which would spill every register."""
        value, slope = loss.value_and_slope(simd.pack((h, h)), simd.pack((y, y)))
        return simd.unpack(value)[0], simd.unpack(slope)[0]

    return on_a_vector if loss.instance_class.vectorised else value_and_slope


@inline
def weighted_loss(loss: Loss, h: float, y: float, weight: float) -> tuple[float, float]:
    value, slope = one_row_loss(loss, h, y)
    return weighted(weight, value, slope, h, y)


@inline
def weighted_slope(loss: Loss, h: float, y: float, weight: float) -> float:
    return weighted_loss(loss, h, y, weight)[1]


@inline
def with_offset(h: float, targets: Targets, i: int) -> float:
    return h + targets.offset[i] if len(targets.offset) else h


@inline
def row_loss(loss: Loss, h: float, targets: Targets, i: int) -> tuple[float, float]:
    """h is without the row's offset."""
    h = with_offset(h, targets, i)
    if len(targets.weights):
        return weighted_loss(loss, h, np.float64(targets.y[i]), targets.weights[i])
    return one_row_loss(loss, h, np.float64(targets.y[i]))


@inline
def slopes_at(loss: Loss, h: Any, targets: Targets, i: int, ahead: int, tally: Tally) -> Any:
    """The weighted slopes of the vector of rows from i on, and the tally with those rows."""
    (weight_sum, values, slopes), (y, weights, offset) = tally, targets
    left = len(y) - i
    simd.prefetch(y, i + ahead)
    target = simd.load(y, i, h, left)
    if len(offset):
        simd.prefetch(offset, i + ahead)
        h += simd.load(offset, i, h, left)
    value, slope = value_and_slope(loss, h, target)
    if len(weights):
        simd.prefetch(weights, i + ahead)
        weight = simd.load(weights, i, h, left)
        value, slope = weighted(weight, value, slope, h, target)
        weight_sum += weight
    if left < simd.lanes(h):
        value, slope = simd.keep_first(value, left), simd.keep_first(slope, left)
    return slope, (weight_sum, values + value, slopes + slope)


@inline
def add_tally(sums: Buffer, tally: Tally, targets: Targets, count: int) -> None:
    """Adds the tally of `count` rows."""
    sums[WEIGHT] += simd.total(tally[WEIGHT]) if len(targets.weights) else count
    sums[COST] += simd.total(tally[COST])
    sums[GRADIENT] += simd.total(tally[GRADIENT])


@inline
def to_slopes(loss: Loss, h: Buffer, intercept: float, targets: Targets, sums: Buffer, ahead: int) -> None:
    """Turns `h + intercept` into the weighted slopes of the loss, and adds their sums."""
    zero = simd.zeros(h)
    tally = zero, zero, zero
    for first in range(0, len(targets.y), simd.lanes(zero)):
        i = simd.opaque(first)
        slope, tally = slopes_at(loss, simd.load(h, i, zero) + intercept, targets, i, ahead, tally)
        simd.store(h, i, slope)
    add_tally(sums, tally, targets, len(targets.y))


@small_kernel
def finish_gradient(sums: Buffer, theta: Input, mean: bool, l1: float, l2: float, n: int) -> float:
    """Turns sums into the gradient of J's smooth part, in place, and returns J."""
    share, first = 1 / sums[WEIGHT] if mean else 1.0, len(theta) - n
    for k in range(COST, len(sums)):
        sums[k] *= share
    for j in range(first, len(theta) if l1 else first):
        sums[COST] += l1 * abs(theta[j])
    if l2:
        for j in range(first, len(theta)):
            sums[COST] += 0.5 * l2 * theta[j] * theta[j]
        for j in range(len(sums) - GRADIENT - 1):
            sums[GRADIENT + 1 + j] += l2 * theta[first + j]
    return sums[COST]
