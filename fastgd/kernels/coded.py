"""The passes over rows of numbers and categories. A category costs one look-up in each row."""

from typing import NamedTuple

import numpy as np

from ..compiler import Buffer, Input, Output, inline, kernel, simd
from ..losses import Loss
from .buffers import scratch
from .sums import GRADIENT, Targets, sliced, to_slopes

BLOCK = 256  # rows


class Coded(NamedTuple):
    """Both matrices have a row for each column of the table. Their own rows are contiguous."""

    numbers: Input
    codes: Input  # of each category, unsigned and from 0
    starts: Buffer  # where each category begins among the levels of all, and where the last ends


class CodedModel(NamedTuple):
    intercept: float
    coef: Buffer  # of the numbers
    shift: Buffer  # of the numbers
    levels: Buffer  # a coefficient for each


@inline
def _centred(X: Coded, j: int, row: int, stop: int, shift: Buffer) -> Buffer:
    return simd.load(X.numbers, (j, row), simd.zeros(shift), stop - row) - shift[j]


@inline
def _predict_block(X: Coded, model: CodedModel, start: int, stop: int, h: Buffer) -> None:
    zero = simd.zeros(h)
    for i in range(0, stop - start, simd.lanes(zero)):
        total = zero
        for j in range(len(model.coef)):
            simd.prefetch(X.numbers, (j, start + i + BLOCK))
            total += _centred(X, j, start + i, stop, model.shift) * model.coef[j]
        simd.store(h, i, total)
    for k in range(len(X.codes)):
        codes, levels = X.codes[k, start:stop], model.levels[X.starts[k] :]
        for i in range(stop - start):
            h[i] += levels[codes[i]]


@kernel
def predict_into(X: Coded, model: CodedModel, out: Output) -> None:
    h = scratch(1, BLOCK, np.float64)[0]
    for start in range(0, len(out), BLOCK):
        stop = min(start + BLOCK, len(out))
        _predict_block(X, model, start, stop, h)
        for i in range(stop - start):
            out[np.uint64(start + i)] = h[i] + model.intercept


@kernel
def add_sums(
    X: Coded, targets: Targets, model: CodedModel, loss: Loss, sums: Buffer, by_level: Buffer
) -> None:
    """`sums` ends with the gradient of the numbers. An empty `by_level` asks for no gradient."""
    h = scratch(1, BLOCK, np.float64)[0]
    zero = simd.zeros(h)
    for start in range(0, len(targets.y), BLOCK):
        stop = min(start + BLOCK, len(targets.y))
        _predict_block(X, model, start, stop, h)
        to_slopes(loss, h, model.intercept, sliced(targets, start, stop), sums, BLOCK)
        if not len(by_level):
            continue
        for j in range(len(model.coef)):
            total = zero
            for i in range(0, stop - start, simd.lanes(zero)):
                total += _centred(X, j, start + i, stop, model.shift) * simd.load(h, i, zero)
            sums[GRADIENT + 1 + j] += simd.total(total)
        for k in range(len(X.codes)):
            codes, slopes = X.codes[k, start:stop], by_level[X.starts[k] :]
            for i in range(stop - start):
                slopes[codes[i]] += h[i]


@kernel
def add_level_weights(X: Coded, weights: Input, out: Buffer) -> None:
    for k in range(len(X.codes)):
        codes, totals = X.codes[k], out[X.starts[k] :]
        for i in range(len(codes)):
            totals[codes[i]] += weights[i] if len(weights) else 1.0


@kernel
def add_level_sums(X: Coded, y: Input, weights: Input, origin: Buffer, out: Buffer) -> None:
    """Adds w·(1, [numbers, y] − origin) to the row of `out` of each level. Those are whole vectors long."""
    d, lines = len(X.numbers), scratch(BLOCK, out.shape[1], np.float64)
    zero = simd.zeros(lines)
    for start in range(0, len(y), BLOCK):
        stop = min(start + BLOCK, len(y))
        for i in range(stop - start):
            lines[i, 0] = weights[np.uint64(start + i)] if len(weights) else 1.0
        for j in range(d):
            numbers = X.numbers[j, start:stop]
            for i in range(stop - start):
                lines[i, 1 + j] = lines[i, 0] * (numbers[i] - origin[j])
        for j in range(y.shape[1]):
            for i in range(stop - start):
                lines[i, 1 + d + j] = lines[i, 0] * (y[np.uint64(start + i), j] - origin[d + j])
        for k in range(len(X.codes)):
            codes, first = X.codes[k, start:stop], X.starts[k]
            for j in range(0, out.shape[1], simd.lanes(zero)):
                for i in range(stop - start):
                    simd.add_to(out, (first + np.int64(codes[i]), j), simd.load(lines, (i, j), zero))


@kernel
def add_pairs(a: Buffer, b: Buffer, rows: Buffer, columns: Buffer, weights: Input, table: Buffer) -> None:
    """Cross-tabulates two categories' codes. `rows` and `columns` give their levels' places in the table."""
    for i in range(len(a)):
        table[np.uint64(rows[a[i]]), np.uint64(columns[b[i]])] += weights[i] if len(weights) else 1.0
