"""One sparse row at a time. Up to `ON_STACK` entries, nothing here allocates."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Array, Buffer, Input, Output, inline, kernel, simd, small_kernel
from ...compiler.views import as_matrix
from ...losses import Loss
from ...optimizers import Optimizer
from ..dense.optimise import optimise_pass
from ..dense.row import Move, cannot_overflow, plain_move, stays_finite, update
from ..scan import signed
from ..steps import RowStep, is_lazy, plainly_updated, slot_numbers, updated
from ..sums import intercept_of, weighted_slope

ON_STACK = 1024
LANES = 4  # columns whose roots and quotients are taken together
NEW_ROWS = 3  # a coefficient and the slots of a lazy optimizer
ROOM, TABLE = (1 + NEW_ROWS) * (ON_STACK + LANES), 5 * ON_STACK  # what a step on that many entries needs


class SparseRow(NamedTuple):
    """One sparse row, for `sgd_step` and `predict_row`. Compiled code can build and pass it.

    Parameters
    ----------
    data : array of numbers
    indices : array of int
        The column of each, from 0. They may be unsorted, and repeated ones are summed.
    n_features : int

    Examples
    --------
    >>> x = fastgd.SparseRow(np.array([2.0]), np.array([3]), n_features=5)
    >>> fastgd.predict_row(x, np.arange(5.0))
    6.0
    """

    data: Array
    indices: Array
    n_features: int


SparseRow.__module__ = "fastgd"


@inline
def _prediction_and_size(x: SparseRow, theta: Input) -> tuple[float, float]:
    h, size, coef = 0.0, 0.0, theta[len(theta) - x.n_features :]
    for k in range(np.uint64(len(x.data))):
        value = np.float64(x.data[k])
        h, size = h + value * coef[np.uint64(x.indices[k])], size + abs(value)
    return h + intercept_of(theta, x.n_features), size


@small_kernel
def predict_sparse(x: SparseRow, theta: Input) -> float:
    return _prediction_and_size(x, theta)[0]


@small_kernel
def quick_step(x: SparseRow, y: float, theta: Output, loss: Loss, step: RowStep) -> float:
    """A plain step with no penalty. Returns h, or NaN and leaves `theta` as it was if it might overflow."""
    (h, size), coef = _prediction_and_size(x, theta), theta[len(theta) - x.n_features :]
    h += step.offset
    move = 1.0, -step.lr * weighted_slope(loss, h, y, step.weight), 0.0
    if not cannot_overflow(theta, move, size * size + ((h - h) + (y - y))):
        return math.nan
    for k in range(np.uint64(len(x.data))):
        j = np.uint64(x.indices[k])
        coef[j] = plainly_updated(np.float64(coef[j]), x.data[k], move)
    if len(theta) > x.n_features:
        theta[0] += move[1]
    return h


@inline
def _merge_repeats(data: Buffer, columns: Buffer, table: Buffer) -> int:
    """Sums them into their first, by a hash table up to four times as long. Returns how many are left."""
    mask, count = 1, 0
    while mask < 2 * len(data) - 1:
        mask = 2 * mask + 1
    for at in range(mask + 1):
        table[at] = 0
    for k in range(len(data)):
        at = (columns[k] * 0x1E3779B97F4A7C15 >> 30) & mask
        while table[at] and columns[table[at] - 1] != columns[k]:
            at = (at + 1) & mask
        if table[at]:
            data[table[at] - 1] += data[k]
        else:
            data[count], columns[count], count, table[at] = data[k], columns[k], count + 1, count + 1
    return count


@inline
def _new_values(
    rule: Optimizer | None, coef: Any, x: Any, slots: Input, at: Any, how: Any, new: Any, k: int
) -> Any:
    """Puts them and their slots in the pair `new`, from k on. Returns NaN for a bad slot, or 0."""
    move, slope, step_info = how
    if rule is None:
        simd.store(new[0], (0, k), plainly_updated(coef, x, move))
        return simd.keep_first(coef, 0)
    numbers = slot_numbers(rule)
    moved, after = updated(rule, coef, x * slope, simd.take_columns(slots, at, numbers), *step_info)
    simd.store(new[0], (0, k), moved)
    simd.store(new[1], (numbers, k), after)
    faults = after[0] * 0.0
    for slot in numbers:
        faults += after[slot] * 0.0
    return faults


@inline
def _step_listed(
    rule: Optimizer | None, x: SparseRow, theta: Output, slots: Output, how: Any, new: Buffer
) -> bool:
    """On the row's distinct columns alone. The new values wait in `new` until all are known to be finite."""
    (data, columns, n), faults = x, simd.pack((0.0, 0.0, 0.0, 0.0))
    x0, zero = len(theta) - n, faults
    coefs, kept, tables = theta[x0:], slots[:, x0:].T, (new, new[1:])
    for k in range(0, len(data), LANES):
        at = simd.take(columns, simd.capped(simd.span(k, LANES), len(data) - 1))
        coef = simd.rounded_to(new, simd.pack(simd.take(coefs, at)))
        faults += _new_values(rule, coef, simd.load(data, k, zero, len(data) - k), kept, at, how, tables, k)
        faults += zero * simd.rounded_to(theta, simd.load(new, (0, k), zero))
    if math.isnan(simd.total(faults)):
        return False
    if x0 and not _dense_pass(rule, data[:0], theta[:1], slots[:, :1], how, 0.0, (0, 2)):
        return False
    for k in range(np.uint64(len(data))):
        j = np.uint64(x0 + columns[k])
        theta[j] = new[0, k]
        if rule is not None:
            for slot in slot_numbers(rule):
                slots[slot, j] = new[1 + slot, k]
    return True


@inline
def _dense_pass(
    rule: Optimizer | None, x: Buffer, theta: Output, slots: Output, how: Any, l2: float, passes: Any
) -> bool:
    """Of the dense step. Pass 0 is a dry run, and pass 1 writes."""
    move, slope, step_info = how
    for writing in range(passes[0], passes[1]):
        if rule is not None:
            if not optimise_pass(rule, theta, slots, x, (slope, slope, l2), step_info, writing):
                return False
        elif writing:
            update(x, theta, move)
        elif not stays_finite(x, theta, move):
            return False
    return True


@inline
def _step_all(
    rule: Optimizer | None, x: SparseRow, theta: Output, slots: Output, how: Any, step: Any, dense: Buffer
) -> bool:
    """On all the columns. The row is made dense a piece at a time."""
    (data, columns, n), (l2, first_pass) = x, step
    x0 = len(theta) - n
    for writing in range(first_pass, 2):
        for start in range(0, n, len(dense)):
            piece = dense[: min(len(dense), n - start)]
            for j in range(len(piece)):
                piece[j] = 0.0
            for k in range(len(data)):
                if 0 <= columns[k] - start < len(piece):
                    piece[columns[k] - start] = data[k]
            part = slice(start and x0 + start, x0 + start + len(piece))
            if not _dense_pass(rule, piece, theta[part], slots[:, part], how, l2, (writing, writing + 1)):
                return False
    return True


@inline
def _step(
    x: SparseRow,
    y: float,
    theta: Output,
    slots: Output,
    loss: Loss,
    step: RowStep,
    rule: Optimizer | None,
    memory: Any,
) -> float:
    (room, table), count, x0 = memory, len(x.data), len(theta) - x.n_features
    width, norm, rising = len(room) // (1 + NEW_ROWS), 0.0, True
    data, columns, last, h = room[:count], table[:count], -1, 0.0
    for k in range(np.uint64(count)):
        j = signed(x.indices[k])
        data[k], columns[k], rising, last = x.data[k], j, rising & (j > last), j
        h += data[k] * theta[np.uint64(x0 + j)]
        if rule is not None:
            simd.prefetch_soon(slots, (slot_numbers(rule), x0 + j))
    h = h + intercept_of(theta, x.n_features) + step.offset
    slope = weighted_slope(loss, h, y, step.weight)
    if not math.isfinite(slope + ((h - h) + (y - y))):
        return math.nan
    count = count if rising else _merge_repeats(data, columns, table[count:])
    for k in range(count if rule is None else 0):
        norm += data[k] * data[k]
    move: Move = plain_move(step, slope, norm + x0)
    distinct, how = SparseRow(data[:count], columns[:count], x.n_features), (move, slope, (step.lr, step.t))
    if is_lazy(rule) and not (step.l1 or step.l2):
        done = _step_listed(rule, distinct, theta, slots, how, as_matrix(room, width, NEW_ROWS, width))
    else:
        first_pass = np.int64(rule is None and cannot_overflow(theta, move, norm))
        done = _step_all(rule, distinct, theta, slots, how, (step.l2, first_pass), room[width:])
    return h if done else math.nan


@kernel
def careful_step(
    x: SparseRow, y: float, theta: Output, slots: Output, loss: Loss, step: RowStep, rule: Optimizer | None
) -> float:
    """Any step on any row. Returns h, or NaN and changes nothing."""
    memory, count = (simd.on_stack(ROOM, 0.0), simd.on_stack(TABLE, np.int64(0))), len(x.data)
    if count > ON_STACK:
        memory = np.empty((1 + NEW_ROWS) * (count + LANES)), np.empty(5 * count, np.int64)
    return _step(x, y, theta, slots, loss, step, rule, memory)


@small_kernel
def add_to_dense(data: Input, indices: Input, dense: Output) -> None:
    for k in range(len(data)):
        dense[indices[k]] += data[k]
