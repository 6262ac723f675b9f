"""What `fit_many` and `fit_rolling` return."""

from typing import Any, ClassVar

import numpy as np

from ..arguments.arrays import named_floats
from ..arguments.groups import checked_labels, numbered
from ..arguments.labels import by_name, check_indexes
from ..arguments.sparse import is_sparse
from ..compiler import Array
from ..data.source import Names
from .stored import State, Stored


class Fits(Stored):
    """Least-squares fits, one row for each of `groups`, from `fit_many` or `fit_rolling`.

    Attributes
    ----------
    theta, coef : arrays with k rows
    intercept, cost : arrays of shape (k,)
    groups : array of shape (k,)
        The sorted labels, or 0…k − 1.
    feature_names : tuple or None

    Examples
    --------
    >>> fits = fastgd.fit_many([0, 1, 0, 1], [0, 2, 5, 4], groups=["b", "b", "a", "a"])
    >>> fits.groups.tolist(), fits.intercept.round(9)
    (['a', 'b'], array([5., 0.]))
    """

    __module__ = "fastgd"
    _STORED: ClassVar = {
        "theta": "theta",
        "cost": "cost",
        "groups": "groups",
        "feature_names": "feature_names",
        "_has_intercept": "_has_intercept",
    }

    def __init__(
        self, theta: Array, cost: Array, groups: Array, names: Names, *, has_intercept: bool
    ) -> None:
        self.theta, self.cost, self.groups, self._has_intercept = theta, cost, groups, has_intercept
        self.feature_names = names

    def _migrated(self, state: State, version: int) -> State:
        return {"feature_names": None} | state

    @property
    def coef(self) -> Array:
        return self.theta[:, int(self._has_intercept) :]

    @property
    def intercept(self) -> Array:
        return self.theta[:, 0] if self._has_intercept else np.where(np.isnan(self.cost), np.nan, 0.0)

    def _places(self, groups: Any, m: int) -> Array:
        """Of each row's label in `self.groups`."""
        labels, codes = numbered("groups", checked_labels("groups", groups, m))
        known = self.groups
        if labels.dtype.kind == known.dtype.kind != "O":
            places = np.searchsorted(known, labels).clip(max=len(known) - 1)
            places[known[places] != labels] = -1
        else:
            place = {label: k for k, label in enumerate(known.tolist())}
            places = np.array([place.get(label, -1) for label in labels.tolist()], np.int64)
        if (unknown := places[codes] < 0).any():
            row = int(unknown.argmax())
            raise ValueError(
                f"groups has {labels[codes[[row]]].tolist()[0]!r} in row {row}, which was not fitted"
            )
        return places[codes]

    def predict(self, X: Any, *, groups: Any = None) -> Array:
        """h for each row, by the model of its label in `groups`, which may name a column of X.

        Without `groups`, X is (k, m, n), or (k, n) for one row a problem. Columns are matched by name.
        """
        if is_sparse(X):
            raise TypeError("X is sparse, and Fits.predict takes dense data")
        (X, groups), (k, n) = by_name(X, groups=groups), self.coef.shape
        check_indexes(X=X, groups=groups)
        rows = named_floats("X", X, self.feature_names).array
        rows = rows[:, None] if rows.ndim == 1 and n == 1 else rows
        if groups is not None and rows.shape[1:] == (n,):
            theta = self.theta[self._places(groups, len(rows))]
        elif groups is None and rows.ndim in (2, 3) and (len(rows), rows.shape[-1]) == (k, n):
            theta = self.theta if rows.ndim == 2 else self.theta[:, None]
        else:
            raise ValueError(
                f"X must have shape (m, {n}) with groups=, and else ({k}, m, {n}) or ({k}, {n}); "
                f"got {rows.shape}"
            )
        return np.einsum("...j,...j", rows, theta[..., -n:]) + (theta[..., 0] if self._has_intercept else 0)

    def __repr__(self) -> str:
        return f"Fits({len(self.theta)} problems, {self.coef.shape[1]} features)"
