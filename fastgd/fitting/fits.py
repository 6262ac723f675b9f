"""What `fit_many` and `fit_rolling` return."""

from typing import Any, ClassVar

import numpy as np

from ..arguments.arrays import floats, named_floats
from ..arguments.groups import checked_labels, numbered
from ..arguments.labels import by_name, check_indexes
from ..arguments.sparse import is_sparse
from ..compiler import Array
from ..data.source import Names
from ..losses import BUILT_IN, Loss
from .stored import State, Stored


class Fits(Stored):
    """Fits, one row for each of `groups`, from `fit_many` or `fit_rolling`.

    Attributes
    ----------
    theta, coef : arrays with k rows
        For softmax, each holds a row for each class.
    intercept, cost, converged : arrays of shape (k,)
        A problem with no weight has NaN, and has not converged.
    stderr : array like `theta`, or None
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
        "converged": "converged",
        "stderr": "stderr",
        "_loss": "_loss_name",
        "_has_offset": "_has_offset",
    }

    def __init__(
        self,
        theta: Array,
        cost: Array,
        groups: Array,
        names: Names,
        converged: Array,
        stderr: Array | None,
        *,
        has_intercept: bool,
        loss: str = "squared",
        has_offset: bool = False,
    ) -> None:
        self.theta, self.cost, self.groups, self._has_intercept = theta, cost, groups, has_intercept
        self.feature_names, self.converged, self.stderr = names, converged, stderr
        self._loss_name, self._has_offset = loss, has_offset

    def _migrated(self, state: State, version: int) -> State:
        added = {"feature_names": None, "stderr": None, "_loss": "squared", "_has_offset": False}
        return added | {"converged": ~np.isnan(state["cost"])} | state

    @property
    def coef(self) -> Array:
        return self.theta[..., int(self._has_intercept) :]

    @property
    def intercept(self) -> Array:
        return self.theta[..., 0] if self._has_intercept else np.abs(0.0 * self.theta[..., 0])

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

    def predict(self, X: Any, *, groups: Any = None, offset: Any = None) -> Array:
        """h for each row, by the model of its label in `groups`, which may name a column of X.

        Without `groups`, X is (k, m, n), or (k, n) for one row a problem. Columns are matched by name.
        """
        if is_sparse(X):
            raise TypeError("X is sparse, and Fits.predict takes dense data")
        if offset is None and self._has_offset:
            raise ValueError(
                "these models were fitted with an offset, so they need one to predict; offset=0 will do"
            )
        X, groups, offset = by_name(X, groups=groups, offset=offset)
        k = len(self.coef)
        n = self.coef.shape[-1]
        check_indexes(X=X, groups=groups, offset=offset)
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
        rows = rows if self.theta.ndim == 2 else rows[..., None, :]
        h = np.einsum("...j,...j", rows, theta[..., -n:]) + (theta[..., 0] if self._has_intercept else 0)
        if offset is None:
            return h
        if (added := floats("offset", offset)).shape not in ((), h.shape):
            raise ValueError(
                f"offset must be a number, or have the predictions' shape {h.shape}; got {added.shape}"
            )
        return h + added

    def predict_mean(self, X: Any, *, groups: Any = None, offset: Any = None) -> Array:
        """The mean of y: eʰ for Poisson, Gamma and Tweedie loss, the probability for logistic, and else h."""
        link = getattr(BUILT_IN.get(self._loss_name), "inverse_link", Loss.inverse_link)
        return link(self.predict(X, groups=groups, offset=offset))

    def __repr__(self) -> str:
        failed = np.count_nonzero(~self.converged & ~np.isnan(self.cost))
        note = f", {failed} not converged" * bool(failed)
        return f"Fits({len(self.theta)} problems, {self.coef.shape[-1]} features{note})"
