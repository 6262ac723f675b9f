"""What the fits return."""

from typing import Any

import numpy as np

from ..arguments.sources import NO_TARGETS, as_rows, is_dask
from ..data.source import Names
from ..data.summary import Array
from ..extras import require
from ..losses import LEAST_SQUARES
from ..ops.batch import predict_blocks
from ..ops.passes import pass_predict
from .stored import Stored

TABLE_ROWS, NAME_WIDTH = 10, 30


def _label(name: object) -> str:
    text = str(name)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= NAME_WIDTH else text[: NAME_WIDTH - 3] + "..."


class Fit(Stored):
    """A fitted linear model, in the units of the data, and how the fit went."""

    __module__ = "fastgd"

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
    ) -> None:
        self.theta, self.cost_history, self.status, self.feature_names = (
            theta,
            cost_history,
            status,
            feature_names,
        )
        self._has_intercept, self._loss, self._solver = has_intercept, loss, solver

    @property
    def coef(self) -> Array:
        return self.theta[int(self._has_intercept) :]

    @property
    def intercept(self) -> float:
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
        if (shape[1:] or (1,)) != self.coef.shape:
            raise ValueError(f"X must have shape (m, {len(self.coef)}); got {shape}")

    def predict(self, X: Any) -> Array:
        """h for each row. A dataframe's columns are matched by name."""
        if is_dask(X):
            self._check_width(X.shape)
            return predict_blocks(X, self.theta)
        rows = as_rows(X, NO_TARGETS, None, LEAST_SQUARES, names=self.feature_names, flat=len(self.coef) == 1)
        self._check_width(rows.X.shape)
        h = np.empty(rows.n_rows)
        pass_predict(rows, self.theta, h)
        return h

    def predict_proba(self, X: Any) -> Array:
        """The probability of y = 1."""
        from scipy.special import expit

        if self._loss != "logistic":
            raise ValueError(
                f'predict_proba needs a fit with loss="logistic"; this one has {self._loss} loss'
            )
        return expit(self.predict(X))

    def plot(self, ax: Any = None) -> Any:
        """Draws the cost per iteration and returns the axes. Pass them on to overlay another fit."""
        if ax is None:
            ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        ax.plot(self.cost_history, marker="." if self.n_iter < 50 else None, label=self._solver)
        costs = np.concatenate([line.get_ydata() for line in ax.get_lines()])
        ax.set(
            xlabel="iteration",
            ylabel="cost",
            yscale="log" if 0 < 10 * costs.min() < costs.max() else "linear",
        )
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True)
        ax.legend()
        return ax

    def __repr__(self) -> str:
        n = len(self.coef)
        shown = min(n, TABLE_ROWS)
        names = self.feature_names[:shown] if self.feature_names else [f"x[{j}]" for j in range(shown)]
        rows = [("intercept", self.intercept)] * self._has_intercept + list(
            zip(map(_label, names), self.coef, strict=False)
        )
        width = max(len(name) for name, _ in rows)
        lines = [
            f"Fit: {self.status} after {self.n_iter} iteration{'s' * (self.n_iter != 1)}, cost "
            f"{self.cost:.6g}",
            *(f"  {name:<{width}}  {value: .6g}" for name, value in rows),
        ]
        return "\n".join(lines + [f"  ... and {n - shown:,} more"] * (n > shown))


class Fits(Stored):
    """Least-squares fits, one row for each of `groups`."""

    __module__ = "fastgd"

    def __init__(self, theta: Array, cost: Array, groups: Array, *, has_intercept: bool) -> None:
        self.theta, self.cost, self.groups, self._has_intercept = theta, cost, groups, has_intercept

    @property
    def coef(self) -> Array:
        return self.theta[:, int(self._has_intercept) :]

    @property
    def intercept(self) -> Array:
        return self.theta[:, 0] if self._has_intercept else np.where(np.isnan(self.cost), np.nan, 0.0)

    def __repr__(self) -> str:
        return f"Fits({len(self.theta)} problems, {self.coef.shape[1]} features)"
