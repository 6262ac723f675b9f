"""What the fits return."""

import itertools
from typing import Any, ClassVar

import numpy as np

from ..arguments.arrays import on_device
from ..arguments.categories import rows_to_predict
from ..arguments.labels import as_one_row, by_name, check_indexes
from ..arguments.sources import as_rows, as_source, is_dask, is_dask_frame
from ..arguments.sparse import is_sparse, one_row
from ..compiler import Array
from ..data.categories import Categories, Levels
from ..data.source import Names
from ..extras import require
from ..kernels.sparse.row import SparseRow
from ..kernels.sparse.rows import CSR
from ..losses import BUILT_IN, LEAST_SQUARES, Loss
from ..ops.batch import predict, predict_source
from .legends import add_legend, printable
from .stored import State, Stored

TABLE_ROWS, TABLE_COLUMNS = 10, 5
OUR_LINE = "fastgd"  # the id of the lines that `Fit.plot` draws


def predict_levels(
    X: Any, theta: Array, categories: Categories, shrunk: tuple[Any, ...], offset: Any = None
) -> Any:
    """h, for a model with categories."""
    rows, single = rows_to_predict(X, categories, shrunk)
    if not single:
        check_indexes(X=X, offset=offset)
    h = predict_source(rows if theta.ndim == 1 else rows.as_sparse(), theta.T, None, offset)
    return h[0] if single else h


class Fit(Stored):
    """A fitted linear model, in the units of the data, and how the fit went.

    Attributes
    ----------
    theta, coef : float64 arrays
        `coef` is `theta` without its intercept. With k outputs, each has a row.
    intercept : float, or array of shape (k,)
    cost : float
        Summed over several targets.
    cost_history : array
        J at the start, and after each of the `n_iter` iterations.
    n_iter : int
    status : {"converged", "max_iter", "stalled", "atol", "callback"}
    converged : bool
    feature_names : tuple or None
        The table's columns.
    coef_names : tuple
        A name for each of `coef`, such as "origin=JFK" for a level.
    levels : dict
        The levels of each category, in the order of their coefficients.
    covariance, stderr : arrays or None
        In the order of `theta`, if `fit` was asked for them.

    Examples
    --------
    >>> model = fastgd.fit([0, 0, 1, 1], [1, 3, 4, 6])
    >>> model
    Fit: converged after 1 iteration, cost 0.5
      intercept   2
      x[0]        3
    >>> model.predict([10])
    array([32.])
    """

    __module__ = "fastgd"
    _STORED: ClassVar = {
        "theta": "theta",
        "cost_history": "cost_history",
        "status": "status",
        "feature_names": "feature_names",
        "_has_intercept": "_has_intercept",
        "_loss": "_loss_name",
        "_solver": "_solver_label",
        "_has_offset": "_has_offset",
        "covariance": "covariance",
        "_estimated": "_estimated",
        "levels": "levels",
        "_shrunk": "_shrunk",
    }

    def __init__(
        self,
        theta: Array,
        cost_history: Array,
        status: str,
        feature_names: Names,
        *,
        has_intercept: bool,
        loss: str,
        solver: str,
        has_offset: bool = False,
        estimated: bool = False,
        levels: Levels | None = None,
        shrunk: tuple[Any, ...] = (),
    ) -> None:
        self.theta = theta
        self.cost_history = cost_history
        self.status = status
        self.feature_names = feature_names
        self._has_intercept, self._loss_name, self._solver_label = has_intercept, loss, solver
        self._has_offset, self._estimated = has_offset, estimated
        self.levels, self._shrunk = dict(levels or {}), shrunk  # the categories whose new levels get 0
        self.covariance: Array | None = None

    def _migrated(self, state: State, version: int) -> State:
        return {
            "_has_offset": False,
            "covariance": None,
            "_estimated": False,
            "levels": {},
            "_shrunk": (),
        } | state

    @property
    def _categories(self) -> Categories:
        return Categories.of_model(self.feature_names, self.levels, self.coef.shape[-1])

    @property
    def coef_names(self) -> tuple[Any, ...]:
        return tuple(self._categories.coef_names())

    @property
    def stderr(self) -> Array | None:
        return None if self.covariance is None else np.sqrt(np.maximum(self.covariance.diagonal(), 0))

    @property
    def coef(self) -> Array:
        return self.theta[..., int(self._has_intercept) :]

    @property
    def intercept(self) -> Any:
        if self.theta.ndim == 2:
            return self.theta[:, 0] if self._has_intercept else np.zeros(len(self.theta))
        return float(self.theta[0]) if self._has_intercept else 0.0

    @property
    def cost(self) -> float:
        return float(self.cost_history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.cost_history) - 1

    @property
    def converged(self) -> bool:
        """A promise that the cost is within `tol` × J₀ of the lowest."""
        return self.status == "converged"

    def _check_width(self, shape: tuple[int, ...]) -> None:
        if (shape[1:] or (1,)) != self.coef.shape[-1:]:
            raise ValueError(f"X must have shape (m, {self.coef.shape[-1]}); got {shape}")

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """h for each row, or for a 1-D X as one row. Columns and a Series' labels are matched by name."""
        n = self.theta.shape[-1] - self._has_intercept
        if offset is None and self._has_offset:
            raise ValueError(
                "this model was fitted with an offset, so it needs one to predict; offset=0 will do"
            )
        if self.levels and not is_dask_frame(X):
            X, offset = by_name(X, offset=offset)
            return predict_levels(X, self.theta, self._categories, self._shrunk, offset)
        if type(X) is np.ndarray and X.size and X.shape[1:] == (n,):
            return predict(X, self.theta) if offset is None else predict(X, self.theta, offset=offset)
        if on_device(X):
            source = as_source(X, None, LEAST_SQUARES, False)
            self._check_width(source.X.shape)
            return predict_source(source, self.theta.T, None, offset)
        if is_dask(X):
            self._check_width(X.shape)
            return predict(X[:, None] if X.ndim == 1 else X, self.theta, offset=offset)
        if is_dask_frame(X):
            if not (offset is None or np.isscalar(offset)):
                raise TypeError(
                    "with a Dask dataframe, offset must be a number or the name of one of its columns"
                )
            return X.map_partitions(self.predict, offset=offset, meta=self.predict(X._meta, offset=offset))
        if isinstance(offset, str):
            X, offset = by_name(X, offset=offset)
        if isinstance(X, SparseRow) or (is_sparse(X) and getattr(X, "ndim", 2) == 1 and n > 1):
            X = one_row(X)
            self._check_width((1, X.n_features))
            return self.predict(CSR(X.data, X.indices, np.array([0, len(X.data)]), n), offset=offset)[0]
        if not is_sparse(X) and (row := as_one_row("X", X, self.feature_names, n)) is not None:
            return predict(row, self.theta, offset=offset)[0]
        check_indexes(X=X, offset=offset)
        rows = as_rows(X, names=self.feature_names, flat=n == 1)
        self._check_width(rows.X.shape)
        return predict_source(rows, self.theta.T, None, offset)

    def predict_mean(self, X: Any, *, offset: Any = None) -> Any:
        """The mean of y: eʰ for Poisson, Gamma and Tweedie loss, the probability for logistic, and else h."""
        link = getattr(BUILT_IN.get(self._loss_name), "inverse_link", Loss.inverse_link)
        h = self.predict(X, offset=offset)
        if on_device(h):
            from ..arguments.device import mean_on_device

            return mean_on_device(h, BUILT_IN.get(self._loss_name))
        return h.map_blocks(link, dtype=h.dtype) if is_dask(h) else link(h)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The probability of y = 1, or for softmax that of each class."""
        if not getattr(BUILT_IN.get(self._loss_name), "gives_probability", False):
            raise ValueError(
                f'predict_proba needs a fit with loss="logistic" or "softmax"; got {self._loss_name} loss'
            )
        return self.predict_mean(X, offset=offset)

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Draws the cost per iteration and returns the axes. Pass them on to overlay another fit.

        `label` names the line in the legend. The default describes the solver.
        """
        if ax is None:
            ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if label is None:
            label, taken = self._solver_label, {line.get_label() for line in ax.get_lines()}
            label = next(t for k in itertools.count(1) if (t := label + f" ({k})" * (k > 1)) not in taken)
        ax.plot(self.cost_history, marker="." if self.n_iter < 50 else None, label=str(label), gid=OUR_LINE)
        costs = np.concatenate([line.get_ydata() for line in ax.get_lines()])
        ax.set(
            xlabel="iteration",
            ylabel="cost",
            yscale="log" if 0 < 10 * costs.min() < costs.max() else "linear",
        )
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True)
        ours = [line for line in ax.get_lines() if line.get_gid() == OUR_LINE]
        others = [handle for handle in ax.get_legend_handles_labels()[0] if handle not in ours]
        add_legend(ax, ours, [line.get_label() for line in ours], others)
        return ax

    def __repr__(self) -> str:
        table = np.atleast_2d(self.theta)
        n, k = table.shape[1] - self._has_intercept, len(table)
        shown = min(n, TABLE_ROWS)
        names = itertools.islice(self._categories.coef_names(), shown)
        labels = ["intercept"] * self._has_intercept + list(map(printable, names))
        width, columns = max(map(len, labels)), table[:TABLE_COLUMNS, : len(labels)]
        cells = ["".join(f"{value:< 14.6g}" for value in values).rstrip() for values in columns.T]
        if self.stderr is not None:
            longest = max(map(len, cells))
            cells = [
                f"{cell:<{longest}}  +/- {error:.3g}" for cell, error in zip(cells, self.stderr, strict=False)
            ]
        lines = [
            f"Fit: {self.status}{' (by an estimate, not a proof)' * self._estimated} after {self.n_iter} "
            f"iteration{'s' * (self.n_iter != 1)}, cost {self.cost:.6g}" + f", {k} outputs" * (k > 1),
            *(f"  {name:<{width}}  {cell}" for name, cell in zip(labels, cells, strict=True)),
        ]
        return "\n".join(lines + [f"  ... and {n - shown:,} more"] * (n > shown))
