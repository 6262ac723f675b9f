"""What `fit_path` returns."""

import operator
from typing import Any, ClassVar

import numpy as np

from ..compiler import Array
from ..data.categories import Levels
from ..data.source import Names
from ..extras import require
from .legends import add_legend, printable
from .results import TABLE_ROWS, Fit
from .stored import State, Stored


class Path(Stored):
    """A fit on all the data for each penalty. `path[i]` is a `Fit`.

    Attributes
    ----------
    l1, l2, theta, coef, intercept, cost, converged : arrays
        With a row for each penalty. For softmax, that holds a row for each class.
    validation_cost : array of shape (folds, penalties), or None
        The weighted mean loss of the held-out rows, with no penalty. NaN for a fold that was left out.
    best : int or None
        Where its mean over the folds is lowest. Each fold counts by the weight that it holds out.
    best_1se : int or None
        The strongest penalty whose mean is within one standard error of that.
    standardize_penalty : bool
        What `fit` needs in order to repeat a point of the path.
    feature_names, coef_names, levels
        As in `Fit`.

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
            "_estimated",
            "_fold_weights",
            "standardize_penalty",
        )
    }

    def __init__(
        self,
        penalties: tuple[Array, Array],
        theta: Array,
        progress: tuple[list[Array], list[str], list[bool]],
        validation: tuple[Array | None, Array | None],
        feature_names: Names,
        about: dict[str, Any],
        standardize_penalty: bool,
    ) -> None:
        (self.l1, self.l2), self.theta, self.feature_names = penalties, theta, feature_names
        (self._histories, self._statuses, self._estimated), self._about = progress, about
        (self.validation_cost, self._fold_weights), self.standardize_penalty = validation, standardize_penalty

    def _migrated(self, state: State, version: int) -> State:
        """Before format 3, all folds counted alike."""
        estimated = [False] * len(state["theta"])
        return {"standardize_penalty": False, "_fold_weights": None, "_estimated": estimated} | state

    def _mean_and_error(self) -> tuple[Array, Array]:
        """Of the held-out cost, over the folds that were kept."""
        assert self.validation_cost is not None
        kept = ~np.isnan(self.validation_cost).all(axis=1)
        costs = self.validation_cost[kept]
        weights = np.ones(len(costs)) if self._fold_weights is None else self._fold_weights[kept]
        with np.errstate(all="ignore"):
            mean = np.nan_to_num(np.average(costs, 0, weights), nan=np.inf, posinf=np.inf)
            return mean, np.sqrt(np.average((costs - mean) ** 2, 0, weights) / max(len(costs) - 1, 1))

    @property
    def coef(self) -> Array:
        return self.theta[..., int(self._about["has_intercept"]) :]

    @property
    def levels(self) -> Levels:
        return self._about.get("levels", {})

    @property
    def coef_names(self) -> tuple[Any, ...]:
        return self[0].coef_names

    @property
    def intercept(self) -> Array:
        return self.theta[..., 0] if self._about["has_intercept"] else np.zeros(self.theta.shape[:-1])

    @property
    def cost(self) -> Array:
        return np.array([history[-1] for history in self._histories])

    @property
    def converged(self) -> Array:
        return np.equal(self._statuses, "converged")

    @property
    def best(self) -> int | None:
        return None if self.validation_cost is None else int(self._mean_and_error()[0].argmin())

    @property
    def best_1se(self) -> int | None:
        if (best := self.best) is None:
            return None
        mean, error = self._mean_and_error()
        near = np.flatnonzero(mean <= mean[best] + error[best]).tolist() if error[best] > 0 else [best]
        return int(max(near, key=lambda i: (self.l1[i], self.l2[i])))

    def __len__(self) -> int:
        return len(self.theta)

    def __getitem__(self, index: int) -> Fit:
        if index is None:
            raise TypeError("a Path's index must be a whole number; best is None unless fit_path had folds=")
        i = operator.index(index)
        about: Any = self._about | {"estimated": self._estimated[i] and self._statuses[i] == "converged"}
        if not (self.l1[i] or self.l2[i]):
            about["shrunk"] = ()
        return Fit(self.theta[i].copy(), self._histories[i], self._statuses[i], self.feature_names, **about)

    def plot(self) -> Any:
        """Draws the coefficients by penalty, above any held-out cost. Returns an array of the axes."""
        name, penalty = ("l1", self.l1) if np.ptp(self.l1) or not np.ptp(self.l2) else ("l2", self.l2)
        order, best = penalty.argsort(), self.best
        plt = require("matplotlib.pyplot", "plot")
        axes = plt.subplots(1 + (best is not None), sharex=True, squeeze=False, layout="constrained")[1][:, 0]
        coef = self.coef if self.coef.ndim == 2 else np.linalg.norm(self.coef, axis=1)  # over the classes
        sizes = np.abs(coef).max(axis=0)
        used = np.argsort(-sizes)[: max(np.count_nonzero(sizes), 1)]
        lines = axes[0].plot(penalty[order], coef[order][:, used], marker="." if len(self) < 20 else None)
        for line in lines[TABLE_ROWS:]:
            line.set(color="0.8", zorder=1)
        names = list(map(printable, map(self.coef_names.__getitem__, used[:TABLE_ROWS])))
        add_legend(
            axes[0], lines[:TABLE_ROWS], names, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
        )
        axes[0].set(ylabel="coefficient", xscale="log" if penalty.min() > 0 else "linear")
        if self.validation_cost is not None:
            costs = self.validation_cost[:, order]
            axes[1].plot(penalty[order], costs.T, color="0.8")
            axes[1].plot(penalty[order], self._mean_and_error()[0][order], color="black")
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
        choice += "; standardize_penalty=True" * self.standardize_penalty
        n = self.coef.shape[-1]
        return f"Path({len(self)} penalties, {n} features, {self.converged.sum()} converged{choice})"
