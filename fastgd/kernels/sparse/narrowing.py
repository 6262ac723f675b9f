"""A few rows of a wide matrix, as a matrix of just the columns that they use.

An update on that one needs only those values of `theta`, so its cost owes nothing to the width. An
empty `order` stands for all rows.
"""

import numpy as np

from ...compiler import Buffer, Input, jitable, kernel, small_kernel
from ..scan import signed
from .rows import CSR, entries

WIDTH_PER_ENTRY = 8  # from this ratio on, narrowing beats copying all of `theta`


@kernel
def _count_entries(X: CSR, order: Input, most: int) -> int:
    """It stops once past `most`."""
    count = 0 if len(order) else signed(X.indptr[-1]) - signed(X.indptr[0])
    for i in order:
        count += len(entries(X, i))
        if count > most:
            break
    return count


@jitable
def is_worth_narrowing(X: CSR, order: Input) -> bool:
    most = X.n_features // WIDTH_PER_ENTRY
    return _count_entries(X, order, most) <= most


@kernel
def _copy_rows(X: CSR, order: Input, out: CSR, columns: Buffer) -> int:
    """Numbers the columns as they are met, by a hash table with linear probing. Returns their count."""
    (data, indices, indptr, _), bits = out, 1
    while 1 << bits < 2 * len(data):
        bits += 1
    table, count, filled = np.zeros(1 << bits, np.int64), 0, 0  # each column's number, from 1
    for visit in range(len(indptr) - 1):
        indptr[visit] = filled
        for k in entries(X, signed(order[visit]) if len(order) else visit):
            column = np.int64(X.indices[k])
            at = np.int64(np.uint64(column) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
            while table[at] and columns[table[at] - 1] != column:
                at = (at + 1) & (len(table) - 1)
            if not table[at]:
                columns[count], table[at], count = column, count + 1, count + 1
            data[filled], indices[filled], filled = X.data[k], table[at] - 1, filled + 1
    indptr[-1] = filled
    return count


@jitable
def narrowed(X: CSR, order: Input, x0: int) -> tuple[CSR, Buffer]:
    """The visited rows, and the places in `theta` of its intercept, if `x0` is 1, and of their columns."""
    size = _count_entries(X, order, 1 << 62)
    data, indices = np.empty(size, X.data.dtype), np.empty(size, X.indices.dtype)
    indptr = np.empty(len(order) + 1 if len(order) else len(X.indptr), X.indptr.dtype)
    places = np.zeros(size + 2, np.int64)
    count = max(_copy_rows(X, order, CSR(data, indices, indptr, 0), places[1:]), 1)  # empty rows get column 0
    _add(places[1 : 1 + count], x0)
    return CSR(data, indices, indptr, count), places[1 - x0 : 1 + count]


@small_kernel
def _add(numbers: Buffer, amount: int) -> None:
    for k in range(len(numbers)):
        numbers[k] += amount
