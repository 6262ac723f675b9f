"""Products with wide dense data, which skip the columns not in use, and share the others among threads."""

import numpy as np

from ..compiler import Array
from ..kernels.buffers import padded
from ..kernels.dense import wide
from ..kernels.dense.products import HALF, MAX_CACHED_COLUMNS, by_column
from ..kernels.sums import GRADIENT, Targets
from ..kernels.tasks import MIN_TASK_ROWS, rows_per_task
from ..losses import Loss
from .threads import for_each

SHORT_COLUMNS = 4096  # rows, of which a tile of columns stays in the second-level cache


def has_short_columns(X: Array) -> bool:
    return by_column(X) and len(X) <= SHORT_COLUMNS


def has_long_rows(X: Array) -> bool:
    return not by_column(X) and X.shape[1] > MAX_CACHED_COLUMNS


def uses_few_columns(X: Array, theta: Array) -> bool:
    """Only a fit may skip the others, as it has checked X for NaN."""
    n = X.shape[1]
    return n > MAX_CACHED_COLUMNS and by_column(X) and 2 * int(np.count_nonzero(theta)) < n


def times(X: Array, coef: Array, shift: Array) -> Array:
    """`(X − shift) @ coef`, padded."""
    used, h = np.flatnonzero(coef), np.zeros(padded(len(X)))
    wide.predict(X, used, np.append(coef[used], np.zeros(HALF)), shift, h)
    return h


def _column_products(X: Array, chosen: Array, slopes: Array, shift: Array) -> Array:
    """`slopes @ (X − shift)[:, chosen]`. Row-major X takes all its columns."""
    n, out = len(chosen), np.zeros((len(slopes), padded(len(chosen))))
    kernel = wide.group_products if len(slopes) > 1 else wide.column_products
    work = n * len(X) * (len(slopes) + 1) // 8  # one product takes a quarter of a gradient's time
    size = rows_per_task(n, work, MIN_TASK_ROWS if by_column(X) else 4 * wide.PANEL)

    def products(k: int) -> None:
        if by_column(X):
            kernel(X, chosen[k * size :][:size], shift, slopes, out, k * size)
        else:
            wide.row_products(X, shift, slopes, out, k * size, min((k + 1) * size, n))

    for_each(products, -(-n // size))
    return out[:, :n]


def sums(X: Array, targets: Targets, theta: Array, shift: Array, loss: Loss) -> Array:
    """As `BlockSource.sums`, for column-major X."""
    slopes, totals = times(X, theta[1:], shift), np.zeros(GRADIENT + 1)
    wide.find_slopes(targets, theta[0], loss, slopes, totals)
    return np.append(totals, _column_products(X, np.arange(X.shape[1]), slopes[None], shift))


def transposed(X: Array, chosen: Array, values: Array, shift: Array) -> Array:
    """As `Rows.transposed_on`."""
    count = values.size // len(X)
    spare = -count % wide.GROUP if count > 1 and by_column(X) else 0
    slopes = np.zeros((count + spare, padded(len(X))))
    slopes[:count, : len(X)] = values.T
    totals = np.column_stack([slopes.sum(axis=1), _column_products(X, chosen, slopes, shift)])
    return totals[:count].T.reshape(-1, *values.shape[1:])
