"""Least squares on a moving window."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments.arrays import check_shape, column
from ..arguments.labels import by_name, check_indexes
from ..arguments.numbers import checked_forget, whole
from ..arguments.sources import as_rows, is_dask
from ..compiler import Array
from ..data.rows import Rows
from ..data.source import column_label
from ..data.threads import map_reduce
from ..kernels.tasks import SERIAL_WORK
from ..kernels.triangular.rolling import Series, Windows, factor_segments, merge_stored, solve_windows
from ..kernels.triangular.triangle import LANES, triangle_size
from .fits import Fits
from .many import checked_model
from .scaler import LIMIT
from .stacks import refuse_all_but_dense

MAX_FEATURES = 128
SEGMENT = 126  # rows; at a power of two, the lanes' rows would compete for the same cache sets


def _in_tasks(
    series: Series, count: int, task: Callable[[int, slice], Any], merge: Any = lambda *_: None
) -> Any:
    """Over `count` segments, on all threads."""
    size = LANES * (1 + 4 * SERIAL_WORK // (LANES * series.segment * (series.X.shape[1] + 2) ** 3))
    return map_reduce(lambda k: task(k * size, slice(k * size, (k + 1) * size)), -(-count // size), merge)


def _cores(series: Series, window: int) -> Array:
    """For each segment, the factor of the whole segments before it that lie in all of its windows.

    Runs of segments double in length, and those of the lengths that add up to a core are merged.
    """
    count = -(-len(series.X) // series.segment)
    length = min(window // series.segment - 1, count)
    shape = count, triangle_size(series.X.shape[1] + 1) // LANES
    if not length:
        return np.broadcast_to(0.0, shape)
    cores, runs, run, taken = np.zeros(shape), np.empty(shape), 1, 1
    _in_tasks(series, count, lambda first, part: factor_segments(series, first, runs[part]))

    def add(stored: Array, others: Array) -> None:
        if len(stored):
            _in_tasks(series, len(stored), lambda _, part: merge_stored(series, stored[part], others[part]))

    while run <= length:
        if length & run:
            add(cores[taken:], runs[:-taken])
            taken += run
        if 2 * run <= length:
            add(runs[run:], runs[:-run].copy())
        run *= 2
    return cores


def _check_sizes(rows: Rows, sizes: Array) -> None:
    for j in np.flatnonzero((sizes > LIMIT) | ((sizes > 0) & (sizes < 1 / LIMIT))).tolist():
        name, values = ("y", rows.y) if j == rows.n_features else (column_label(rows.names, j), rows.X[:, j])
        row = int(np.nanargmax(np.abs(values)))
        raise ValueError(
            f"{name} has {values[row]:g} in row {row}. Its largest value must be from {1 / LIMIT:g} to "
            f"{LIMIT:g} in size; change its units, or mark a missing value with NaN"
        )


def fit_rolling(
    X: Any,
    y: Any,
    window: int | None = None,
    *,
    forget: float = 1.0,
    min_rows: int | None = None,
    l2: float = 0.0,
    sample_weight: Any = None,
    intercept: bool = True,
) -> Fits:
    """Least squares for each row, on the window that ends with it. Time does not grow with the window.

    Parameters
    ----------
    X : array or table of shape (m, n), with n at most 128
        A row with a NaN, or a weight of 0, is absent but keeps its place.
    y : array of shape (m,), or the name of a column of X
    window : int, optional
        How many rows, up to and including each. None takes all so far.
    forget : float
        Above 0 and at most 1. A row's weight is multiplied by it for each row that follows.
    min_rows : int, optional
        With fewer present the result is NaN. The default is `window`, or else the length of a `theta`.
    l2, sample_weight, intercept
        As in `fit`, for each window.

    Returns
    -------
    Fits
        With a problem for each row.

    Examples
    --------
    >>> fastgd.fit_rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).coef.ravel()
    array([nan,  1.,  3.,  5.])
    """
    refuse_all_but_dense("fit_rolling", X)
    if is_dask(X):
        raise TypeError("fit_rolling takes rows in memory, and no Dask array; compute it")
    X, y, sample_weight = by_name(X, y=y, sample_weight=sample_weight)
    check_indexes(X=X, y=y, sample_weight=sample_weight)
    if sample_weight is not None:
        sample_weight = np.nan_to_num(column("sample_weight", sample_weight), posinf=np.inf, neginf=-np.inf)
    rows = as_rows(X, (y, sample_weight, None), outputs=None, dense=True)
    check_shape(m := rows.n_rows, n := rows.n_features)
    if n > MAX_FEATURES:
        raise ValueError(f"fit_rolling takes at most {MAX_FEATURES} features; got {n:,}. Use rls_step")
    model, log_forget = checked_model(intercept, l2, rows.rounding, rows.X), math.log(checked_forget(forget))
    if window is not None and whole("window", window) < 1:
        raise ValueError(f"window must be at least 1, or None; got {window}")
    least = int(window or n + model.intercept) if min_rows is None else whole("min_rows", min_rows)
    if not 1 <= least <= (window or least):
        raise ValueError(f"min_rows must be at least 1, and at most the window; got {least}")
    if len(rows.weights) and rows.weights.any():  # only their ratios matter
        rows = rows.with_targets(weights=rows.weights / rows.weights.max())
    length = int(min(window or m, m))
    series = Series(rows.X, rows.targets, min(length, SEGMENT), model.intercept, log_forget)
    windows = Windows(length, min(least, m + 1), np.empty((m, n + model.intercept)), np.empty(m))
    cores = _cores(series, length)

    def solve(first: int, part: slice) -> Array:
        solve_windows(series, model, windows, first, cores[part], sizes := np.zeros((n + 1) * LANES))
        return sizes

    _check_sizes(rows, _in_tasks(series, len(cores), solve, np.maximum).reshape(-1, LANES).max(axis=1))
    return Fits(
        windows.theta,
        windows.costs,
        np.arange(m),
        rows.names,
        ~np.isnan(windows.costs),
        None,
        has_intercept=model.intercept,
    )
