"""How a block of predictions becomes weighted slopes, in place."""

import math
from typing import Any

import numpy as np

from ...compiler import Buffer, Input, Output, inline, jitable, simd, twin
from ...losses import Loss
from ..buffers import PADDING, scratch
from ..sums import Targets, value_and_slope, weighted
from .products import row_number

LANES = np.arange(16.0)


@jitable
def new_notes(theta: Input) -> Buffer:
    """Scratch for a vector of rows: one line for each class, and then the labels and the weights."""
    return scratch(theta.shape[1] + PADDING + 2, PADDING, theta.dtype)


@inline
def _of_each_output(loss: Loss, h: Output, targets: Targets, order: Input, notes: Buffer) -> float:
    k, zero = h.shape[1], simd.register(h)
    total = zero
    for r in range(len(h)):
        i = row_number(order, r)
        for c in range(0, k, simd.lanes(zero)):
            prediction, y = simd.load(h, (r, c), zero), simd.load(targets.y, (i, c), zero, k - c)
            value, slope = value_and_slope(loss, prediction, y)
            if len(targets.weights):
                value, slope = weighted(zero + targets.weights[i], value, slope, prediction, y)
            total += simd.keep_first(value, k - c)
            simd.store(h, (r, c), simd.keep_first(slope, k - c))
    return np.float64(simd.total(total))


# With e = exp(h − max h), softmax is in terms of the label's own e and the sum of the others'. So neither
# the value nor the label's slope cancels when its probability is near 1.


@inline
def _softmax_of_row(h: Output, y: float, weight: float) -> float:
    """With vectors across the classes."""
    k, zero = len(h), simd.register(h)
    top, partial, label = zero - math.inf, zero, np.uint64(y if 0 <= y < k else 0.0)
    for c in range(0, k, simd.lanes(zero)):
        top = max(top, simd.where_positive((k - c) - simd.load(LANES, 0, zero), simd.load(h, c, zero), top))
    highest = simd.highest(top)
    margin, weight = np.float64(highest) - h[label], weight + y * 0.0
    for c in range(0, k, simd.lanes(zero)):
        simd.store(h, c, simd.keep_first(math.exp(simd.load(h, c, zero) - highest), k - c))
    own, h[label] = h[label], 0
    for c in range(0, k, simd.lanes(zero)):
        partial += simd.load(h, c, zero)
    others = simd.total(partial)
    factor = weight / (others + own)
    for c in range(0, k, simd.lanes(zero)):
        simd.store(h, c, simd.load(h, c, zero) * factor)
    h[label] = -others * factor
    return weight * (math.log1p(others + (own - 1)) + margin) if weight else others * 0.0


@inline
def _softmax_of_rows(h: Buffer, k: int, labels: Any, weights: Any) -> Any:
    """With vectors across the rows, so `h[c]` is that of class c. Returns the weighted values."""
    zero = simd.register(h)
    top, others, own, chosen = simd.load(h, (0, 0), zero), zero, zero, zero
    for c in range(1, k):
        top = max(top, simd.load(h, (c, 0), zero))
    for c in range(k):
        score, is_other = simd.load(h, (c, 0), zero), abs(labels - c)
        odds = math.exp(score - top)
        simd.store(h, (c, 0), odds)
        others += simd.where_positive(is_other, odds, zero)
        own, chosen = simd.where_positive(is_other, (own, chosen), (odds, score))
    weights += labels * 0.0
    factor = weights / (others + own)
    for c in range(k):
        simd.store(
            h, (c, 0), simd.where_positive(abs(labels - c), simd.load(h, (c, 0), zero), -others) * factor
        )
    values = math.log1p(others + (own - 1.0)) + (top - chosen)
    return simd.where_positive(weights, weights * values, factor)


@inline
def _of_softmax(loss: Loss, h: Output, targets: Targets, order: Input, notes: Buffer) -> float:
    (count, k), zero = h.shape, simd.register(h)
    side, total, rest = simd.lanes(zero), zero, 0.0
    whole, y, weights = count - count % side, notes[-1], notes[-2]
    for first in range(0, whole, side):
        rows = simd.span(first, side)
        for r in range(side if len(order) else 0):
            i = order[first + r]
            y[r], weights[r] = targets.y[i], targets.weights[i] if len(targets.weights) else 1.0
        if len(order):
            labels, shares = simd.load(y, 0, zero), simd.load(weights, 0, zero)
        else:
            simd.prefetch(targets.y, first + 256)
            labels = simd.load(targets.y, first, zero, side)
            shares = simd.load(targets.weights, first, zero, side) if len(targets.weights) else zero + 1.0
        for c in range(0, k, side):
            simd.store(notes, (simd.span(c, side), 0), simd.transpose(simd.load(h, (rows, c), zero)))
        total += _softmax_of_rows(notes, k, labels, shares)
        for c in range(0, k, side):
            simd.store(h, (rows, c), simd.transpose(simd.load(notes, (simd.span(c, side), 0), zero)))
    for r in range(whole, count):
        i = row_number(order, r)
        rest += _softmax_of_row(h[r], targets.y[i], targets.weights[i] if len(targets.weights) else 1.0)
    return simd.total(total) + rest


def to_slopes(loss: Loss, h: Output, targets: Targets, order: Input, notes: Buffer) -> float:
    """Returns the weighted sum of the losses. Row r of h goes with `row_number(order, r)` of the targets."""
    raise NotImplementedError("only the twin runs")


@twin(to_slopes)
def _to_slopes(loss: Any, **others: Any) -> Any:
    return _of_softmax if loss.instance_class.couples_outputs else _of_each_output
