"""Many small least-squares fits in one call."""

import itertools
from typing import Any

import numpy as np

from ..arguments.arrays import check_shape, floats, in_precision, named_floats
from ..arguments.groups import sorted_groups
from ..arguments.labels import by_name, check_indexes
from ..arguments.numbers import flag, non_negative
from ..arguments.sources import as_rows, is_dask_frame
from ..arguments.sparse import is_sparse
from ..arguments.targets import LARGEST
from ..compiler import Array
from ..data.chunks import naming
from ..data.summary import EXACT_UP_TO, FLOAT64_ROUNDING
from ..data.threads import map_reduce
from ..kernels.tasks import SERIAL_WORK
from ..kernels.triangular.many import Problems, solve_many
from ..kernels.triangular.triangle import Model
from ..solvers.models.whitening import FLOOR
from .chunks import Chunks
from .fit import fit
from .fits import Fits
from .moments import Moments

MAX_WORK, MAX_WIDE_WORK = (
    1 << 28,
    1 << 23,
)  # operations in one problem, and in one with fewer rows than features


def _stacked(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    array = floats(name, values)
    if array.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"{name} must have shape {shape}, one value for each row of each problem; got {array.shape}"
        )
    return array if array.shape == shape else array[..., 0]


def refuse_all_but_dense(name: str, X: Any) -> None:
    if is_sparse(X):
        raise TypeError(f"X is sparse, and {name} takes dense data; make it dense, or call fit for each part")
    if is_dask_frame(X) or isinstance(X, Chunks | Moments):
        raise TypeError(
            f"{name} takes rows in memory, and no Dask dataframe, Chunks or Moments; load the rows"
        )


def checked_model(intercept: Any, l2: Any, rounding: Any, X: Array) -> Model:
    """Whole numbers that their dtype holds exactly have no rounding. It is too small to matter in 0 and 1."""
    rounding, first = np.full(X.shape[-1], rounding), X[(0,) * (X.ndim - 1)]
    for j in np.flatnonzero(
        (rounding > FLOAT64_ROUNDING) & ~(np.abs(first) <= 1) & ~(first > np.floor(first))
    ):
        if not ((X[..., j] > np.floor(X[..., j])) | (np.abs(X[..., j]) > EXACT_UP_TO / rounding[j])).any():
            rounding[j] = FLOAT64_ROUNDING
    return Model(flag("intercept", intercept), non_negative("l2", l2), FLOOR, rounding)


def _label(labels: Array, p: int, groups: Any) -> str:
    return f"problem {p}" if groups is None else f"group {labels[p : p + 1].tolist()[0]!r}"


def _by_fit(X: Array, y: Array, weights: Array, chosen: Any, model: Model) -> tuple[Any, float]:
    w = weights[chosen] if len(weights) else None
    if w is not None and not w.any():
        return np.nan, np.nan
    result = fit(X, y, sample_weight=w, l2=model.l2, intercept=model.intercept)
    return result.theta, result.cost


def fit_many(
    X: Any, y: Any, *, groups: Any = None, l2: float = 0.0, sample_weight: Any = None, intercept: bool = True
) -> Fits:
    """Least squares for each of k dense problems, on all threads.

    Parameters
    ----------
    X : array of shape (k, m, n), or with `groups` an array or table of shape (m, n)
    y : array of shape (k, m) or (m,)
    groups : array of shape (m,), optional
        A label for each row, in any order. For a table, it, y and the weights may be column names.
    l2, sample_weight, intercept
        As in `fit`, for each problem.

    Returns
    -------
    Fits

    Examples
    --------
    >>> fastgd.fit_many([0, 1, 0, 1], [0, 2, 5, 4], groups=[7, 7, 8, 8]).coef.round(9)
    array([[ 2.],
           [-1.]])
    """
    refuse_all_but_dense("fit_many", X)
    X, y, sample_weight, groups = by_name(X, y=y, sample_weight=sample_weight, groups=groups)
    check_indexes(X=X, y=y, sample_weight=sample_weight, groups=groups)
    if groups is None:
        stack, names, rounding = named_floats("X", X)
        if stack.ndim != 3 or not len(stack):
            raise ValueError(
                f"X must have shape (k, m, n) with k at least 1, or come with groups=; got {stack.shape}"
            )
        k, m, n = stack.shape
        check_shape(m, n)
        if m != n and np.shape(y) == (k, n):
            raise ValueError(
                f"X has shape {stack.shape}, with the features before the rows as sliding_window_view gives "
                "them, but must be (k, m, n); pass X.transpose(0, 2, 1)"
            )
        targets, weights = in_precision(stack.dtype, _stacked("y", y, (k, m))), np.empty((k, 0))
        if sample_weight is not None:
            weights = _stacked("sample_weight", sample_weight, (k, m)).astype(np.float64, copy=False)
            if not 0 <= weights.min() <= weights.max() <= LARGEST:
                p = int(((weights >= 0) & (weights <= LARGEST)).all(axis=1).argmin())
                with naming(f"problem {p}"):
                    as_rows(stack[p], (targets[p], weights[p], None))
        labels, order, starts, stops = np.arange(k), np.arange(m), np.zeros(k, np.int64), np.full(k, m)
    else:
        rows = as_rows(X, (y, sample_weight, None), outputs=None, dense=True)
        names, rounding = rows.names, rows.rounding
        check_shape(rows.n_rows, n := rows.n_features)
        labels, order, edges = sorted_groups("groups", groups, rows.n_rows)
        k, starts, stops = len(labels), edges[:-1], edges[1:]
        stack, targets, weights = (np.broadcast_to(a, (k, *a.shape)) for a in (rows.X, rows.y, rows.weights))

    model = checked_model(intercept, l2, rounding, stack if groups is None else rows.X)
    theta, costs, finite = np.empty((k, n + model.intercept)), np.empty(k), np.empty(k, bool)
    # The kernel's time is cubic in n, and Ctrl-C must wait for it. `fit` has neither fault.
    large = (stops - starts + n) * float(n * n) > np.where(stops - starts < n, MAX_WIDE_WORK, MAX_WORK)
    for p in np.flatnonzero(large).tolist():
        chosen = slice(None) if groups is None else order[starts[p] : stops[p]]
        with naming(_label(labels, p, groups)):
            theta[p], costs[p] = _by_fit(stack[p, chosen], targets[p, chosen], weights[p], chosen, model)
    finite[large] = True
    size = max(1, 4 * k * SERIAL_WORK // (int((stops - starts + n).sum()) * (n + 2) ** 2))

    def solve(task: int) -> None:
        first, last = task * size, min((task + 1) * size, k)
        edges = [first - 1, *(first + np.flatnonzero(large[first:last])), last]
        for part in (slice(a + 1, b) for a, b in itertools.pairwise(edges) if a + 1 < b):
            problems = Problems(stack[part], targets[part], weights[part], order, starts[part], stops[part])
            solve_many(problems, model, theta[part], costs[part], finite[part])

    map_reduce(solve, -(-k // size), lambda *_: None)
    finite &= ~np.isinf(theta[:, 0])
    if not finite.all():
        p = int(finite.argmin())
        if groups is not None:
            rows.check_finite()
        with naming(_label(labels, p, groups)):
            as_rows(stack[p], (targets[p], None, None)).check_finite()
            raise ValueError(
                "its values are too large or too small to be squared in float64; change their units"
            )
    return Fits(theta, costs, labels, names, has_intercept=model.intercept)
