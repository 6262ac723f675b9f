"""What `fit_path` returns."""

import operator
from typing import Any, ClassVar

import numpy as np

from ..compiler import Array
from ..data.source import Names
from ..extras import require
from .legends import add_legend, printable
from .results import TABLE_ROWS, Fit
from .stored import Stored


class Path(Stored):
    """A fit on all the data for each penalty. `path[i]` is a `Fit`.

    Attributes
    ----------
    l1, l2, theta, coef, intercept, cost, converged : arrays
        With a row for each penalty.
    validation_cost : array of shape (folds, penalties), or None
        The weighted mean loss of the held-out rows, with no penalty.
    best : int or None
        Where its mean over the folds is lowest.
    feature_names : tuple or None

    Examples
    --------
    >>> path = fastgd.fit_path(range(6), [0, 1, 2, 3, 4, 5], l2=[10, 0], folds=[0, 1, 2, 0, 1, 2])
    >>> path
    Path(2 penalties, 1 features, 2 converged; best is 1, with l1=0 and l2=0)
    >>> path[path.best].predict([10]).round(9)
    array([10.])
    """

    __module__ = "fastgd"
    _STORED: ClassVar = {
        name: name
        for name in (
            "l1",
            "l2",
            "theta",
            "validation_cost",
            "feature_names",
            "_histories",
            "_statuses",
            "_about",
        )
    }

    def __init__(
        self,
        penalties: tuple[Array, Array],
        theta: Array,
        progress: tuple[list[Array], list[str]],
        validation_cost: Array | None,
        feature_names: Names,
        about: dict[str, Any],
    ) -> None:
        (self.l1, self.l2), self.theta, (self._histories, self._statuses) = penalties, theta, progress
        self.validation_cost, self.feature_names, self._about = validation_cost, feature_names, about

    @property
    def coef(self) -> Array:
        return self.theta[:, int(self._about["has_intercept"]) :]

    @property
    def intercept(self) -> Array:
        return self.theta[:, 0] if self._about["has_intercept"] else np.zeros(len(self))

    @property
    def cost(self) -> Array:
        return np.array([history[-1] for history in self._histories])

    @property
    def converged(self) -> Array:
        return np.equal(self._statuses, "converged")

    @property
    def best(self) -> int | None:
        costs = self.validation_cost
        return None if costs is None else int(np.nan_to_num(costs.mean(axis=0), nan=np.inf).argmin())

    def __len__(self) -> int:
        return len(self.theta)

    def __getitem__(self, index: int) -> Fit:
        if index is None:
            raise TypeError("a Path's index must be a whole number; best is None unless fit_path had folds=")
        i = operator.index(index)
        return Fit(
            self.theta[i].copy(), self._histories[i], self._statuses[i], self.feature_names, **self._about
        )

    def plot(self) -> Any:
        """Draws the coefficients by penalty, above any held-out cost. Returns an array of the axes."""
        name, penalty = ("l2", self.l2) if np.ptp(self.l2) else ("l1", self.l1)
        order, best = penalty.argsort(), self.best
        plt = require("matplotlib.pyplot", "plot")
        axes = plt.subplots(1 + (best is not None), sharex=True, squeeze=False, layout="constrained")[1][:, 0]
        sizes = np.abs(self.coef).max(axis=0)
        used = np.argsort(-sizes)[: max(np.count_nonzero(sizes), 1)]
        lines = axes[0].plot(
            penalty[order], self.coef[order][:, used], marker="." if len(self) < 20 else None
        )
        for line in lines[TABLE_ROWS:]:
            line.set(color="0.8", zorder=1)
        names = [
            printable(self.feature_names[j]) if self.feature_names else f"x[{j}]" for j in used[:TABLE_ROWS]
        ]
        add_legend(
            axes[0], lines[:TABLE_ROWS], names, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
        )
        axes[0].set(ylabel="coefficient", xscale="log" if penalty.min() > 0 else "linear")
        if self.validation_cost is not None:
            costs = self.validation_cost[:, order]
            axes[1].plot(penalty[order], costs.T, color="0.8")
            axes[1].plot(penalty[order], costs.mean(axis=0), color="black")
            axes[1].set(ylabel="held-out cost")
            for ax in axes:
                ax.axvline(penalty[best], color="black", linestyle=":")
        axes[-1].set(xlabel=name)
        return axes

    def __repr__(self) -> str:
        best = self.best
        choice = (
            ""
            if best is None
            else f"; best is {best}, with l1={self.l1[best]:.4g} and l2={self.l2[best]:.4g}"
        )
        count, n = self.coef.shape
        return f"Path({count} penalties, {n} features, {self.converged.sum()} converged{choice})"
