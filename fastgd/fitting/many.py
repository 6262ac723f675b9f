"""Many small least-squares fits in one call."""

from typing import Any

import numpy as np

from ..arguments.arrays import check_shape, floats, in_precision, named_floats, plain_array
from ..arguments.labels import by_name, check_indexes
from ..arguments.numbers import flag, non_negative
from ..arguments.sources import as_rows
from ..arguments.sparse import is_sparse
from ..arguments.targets import LARGEST
from ..compiler import Array
from ..data.chunks import naming
from ..data.threads import map_reduce
from ..kernels.dense.many import Problems, group_rows, solve_many
from ..kernels.tasks import SERIAL_WORK
from ..solvers.whitening import FLOOR
from .results import Fits


def _stacked(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    array = floats(name, values)
    if array.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"{name} must have shape {shape}, one value for each row of each problem; got {array.shape}"
        )
    return array if array.shape == shape else array[..., 0]


def _sorted_groups(groups: Any, m: int) -> tuple[Array, Array, Array]:
    """The labels, the rows in their order, and the edges between the labels' rows."""
    if not isinstance(groups, np.ndarray | list | tuple):
        from ..arguments.tables import first_null

        if (row := first_null(groups)) is not None:  # NumPy can take it for another label
            raise ValueError(f"groups has a missing label in row {row}; fill it in or drop the row")
    labels = plain_array("groups", groups)
    if labels.shape not in ((m,), (m, 1)):
        raise ValueError(
            f"groups must have one label for each of the {m} rows of X; got shape {labels.shape}"
        )
    labels = labels.reshape(m)
    if labels.dtype == object:  # hashing Python objects is much faster than sorting them
        try:
            names = np.fromiter(sorted(set(labels)), object)
        except TypeError as error:
            raise TypeError(
                f"groups must hold labels that can be sorted, with none missing: {error}"
            ) from None
        number = {label: k for k, label in enumerate(names)}
        codes = np.fromiter(map(number.__getitem__, labels), np.int64, m)
    else:
        names, codes = np.unique(labels, return_inverse=True)
    if (names != names).any():
        raise ValueError(f"groups has a missing label in row {(labels != labels).argmax()}")
    return names, *group_rows(codes, len(names))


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
    l2, intercept = non_negative("l2", l2), flag("intercept", intercept)
    X, y, sample_weight, groups = by_name(X, y=y, sample_weight=sample_weight, groups=groups)
    if is_sparse(X):
        raise TypeError("X is sparse, and fit_many takes dense data; call fit for each group")
    if groups is None:
        stack, _, rounding = named_floats("X", X)
        if stack.ndim != 3 or not len(stack):
            raise ValueError(
                f"X must have shape (k, m, n) with k ≥ 1, or come with groups=; got shape {stack.shape}"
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
        rows = as_rows(X, (y, sample_weight, None), outputs=None)
        check_indexes(**{"X": X} if hasattr(X, "iloc") else {"y": y}, groups=groups)
        rounding = rows.rounding
        check_shape(rows.n_rows, n := rows.n_features)
        labels, order, edges = _sorted_groups(groups, rows.n_rows)
        k, starts, stops = len(labels), edges[:-1], edges[1:]
        stack, targets, weights = (np.broadcast_to(a, (k, *a.shape)) for a in (rows.X, rows.y, rows.weights))

    theta, costs, finite = np.empty((k, n + intercept)), np.empty(k), np.empty(k, bool)
    size = max(1, 4 * k * SERIAL_WORK // (int((stops - starts + n).sum()) * (n + 2) ** 2))
    roundings = np.full(n, rounding)

    def solve(task: int) -> None:
        part = slice(task * size, (task + 1) * size)
        problems = Problems(stack[part], targets[part], weights[part], order, starts[part], stops[part])
        solve_many(problems, l2, (FLOOR, roundings), theta[part], costs[part], finite[part])

    map_reduce(solve, -(-k // size), lambda *_: None)
    if not finite.all():
        p = int(finite.argmin())
        if groups is not None:
            rows.check_finite()
        with naming(f"problem {p}" if groups is None else f"group {labels[p : p + 1].tolist()[0]!r}"):
            as_rows(stack[p], (targets[p], None, None)).check_finite()
            raise ValueError(
                "its values are too large or too small to be squared in float64; change their units"
            )
    return Fits(theta, costs, labels, has_intercept=intercept)
