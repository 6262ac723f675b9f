"""scikit-learn estimators: thin adapters over `fastgd.fit`."""

import numbers
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .extras import require
from .fitting import partial

require("sklearn", "sklearn")

from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from .arguments.arrays import choose, flag
from .arguments.checks import checked_l2, checked_loss
from .data.summary import Array
from .fitting.fit import Survey, fit, survey
from .fitting.options import SGD, Batch
from .fitting.scaler import checked_scaling
from .fitting.stored import Stored
from .fitting.streams import check_moments_width, checked_chunk
from .losses import Huber
from .ops.batch import predict

__all__ = ["GDClassifier", "GDRegressor"]

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


# scikit-learn reads the parameters from the generated `__init__`, and has its own repr.
@dataclass(kw_only=True, repr=False, eq=False)
class _GD(Stored, BaseEstimator):
    """One linear model for each column of targets."""

    _LOSSES: ClassVar[tuple[str, ...]]

    solver: str = "auto"
    loss: str
    lr: float | None = None
    batch_size: int = 1
    sampling: str = "shuffle"
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    scaling: str | None = "standard"
    max_iter: int | None = None
    tol: float | None = None
    fit_intercept: bool = True
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _loss(self) -> str | Huber:
        choose("loss", self.loss, dict.fromkeys(self._LOSSES))
        return Huber(self.delta) if self.loss == "huber" else self.loss

    def _sgd(self, visits: int = 0) -> SGD:
        """`visits` makes each partial fit draw a new order from one seed."""
        rng = self.random_state
        if isinstance(rng, int | np.integer):
            rng = np.random.default_rng([int(rng), visits] if visits else int(rng))
        elif not isinstance(rng, np.random.Generator):
            rng = check_random_state(rng).randint(2**31)
        return SGD(self.lr, self.batch_size, self.sampling, rng)

    def _solver(self) -> Batch | SGD | None:
        makers = {"auto": lambda: None, "batch": lambda: Batch(self.lr), "sgd": self._sgd}
        return choose("solver", self.solver, makers)()

    def _exact(self) -> bool:
        return self.solver == "auto" and self.loss == "squared"

    def _has_partial_fit(self) -> bool:
        if not self._exact() and (self.l1 or self.positive):
            raise AttributeError('with l1 or positive, partial_fit needs squared loss and solver="auto"')
        return True

    def _solve(self, data: Survey, solver: Batch | SGD | None) -> tuple[partial.State, int]:
        result = fit(
            data,
            solver=solver or "auto",
            loss=self._loss(),
            l1=self.l1,
            l2=self.l2,
            positive=self.positive,
            intercept=flag("fit_intercept", self.fit_intercept),
            scaling=self.scaling,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=False,
        )
        return partial.state_after_fit(
            data.summary, np.append(result.intercept, result.coef), self._exact()
        ), result.n_iter

    def _fit(self, X: Any, targets: list[Array], sample_weight: Any) -> Self:
        loss, weights = checked_loss(self._loss()), _weights(sample_weight, X)
        solvers = [self._solver() for _ in targets]
        return self._keep(
            [self._solve(survey(X, y, weights, loss, s), s) for y, s in zip(targets, solvers, strict=True)]
        )

    def _partial_fit(self, X: Any, targets: list[Array], sample_weight: Any) -> Self:
        loss, results = checked_loss(self._loss()), []
        self._solver()
        weights = _weights(sample_weight, X)
        for y, state in zip(targets, getattr(self, "_states", [None] * len(targets)), strict=True):
            rows = checked_chunk(X, y, weights, loss, None)
            if rows is None:
                return self
            if self._exact():
                check_moments_width(rows.n_features)
                summary = partial.add_chunk(state, rows.changed(max_narrow=rows.n_features), moments=True)
                if summary.wide:
                    raise ValueError(
                        "partial_fit cannot stay exact, as the earlier fit kept no moments: its data was "
                        "wide, or its solver or loss was another. Use partial_fit from the start"
                    )
                results.append(self._solve(Survey(None, summary, None), None))
            else:
                solver = self._sgd(state["online"]["visits"] if state else 0)
                options = (
                    checked_l2(self.l2),
                    flag("fit_intercept", self.fit_intercept),
                    checked_scaling(self.scaling),
                )
                results.append((partial.sgd_pass(state, rows, loss, solver, *options), 1))
        return self._keep(results)

    def _keep(self, results: list[tuple[partial.State, int]]) -> Self:
        self._states = [state for state, _ in results]
        self.n_iter_ = max(n_iter for _, n_iter in results)
        thetas = np.array([state["online"]["average"] for state in self._states])
        theta = thetas if isinstance(self, ClassifierMixin) else thetas[0]
        self.intercept_, self.coef_ = theta.T[0], theta[..., 1:]
        return self

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, **_INPUT)
        thetas = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
        return (
            predict(X, thetas[0])
            if len(thetas) == 1
            else np.column_stack([predict(X, theta) for theta in thetas])
        )


def _weights(sample_weight: Any, X: Any) -> Any:
    return np.full(X.shape[0], sample_weight) if isinstance(sample_weight, numbers.Real) else sample_weight


@dataclass(kw_only=True, repr=False, eq=False)
class GDRegressor(RegressorMixin, _GD):
    """Linear regression with `loss="squared"` or `"huber"`. The parameters are those of `fastgd.fit`."""

    _LOSSES = "squared", "huber"

    loss: str = "squared"
    delta: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, **_INPUT)
        return self._fit(X, [y], sample_weight)

    @available_if(_GD._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Exact for squared loss with `solver="auto"`. Otherwise one more SGD pass."""
        X, y = validate_data(self, X, y, y_numeric=True, reset=not hasattr(self, "coef_"), **_INPUT)
        return self._partial_fit(X, [y], sample_weight)

    def predict(self, X: Any) -> Array:
        return self._scores(X)


@dataclass(kw_only=True, repr=False, eq=False)
class GDClassifier(ClassifierMixin, _GD):
    """Logistic regression, one against the rest for three or more classes. Unpenalised by default."""

    _LOSSES = ("logistic",)

    loss: str = "logistic"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, **_INPUT)
        check_classification_targets(y)
        classes = np.unique(y)
        self._fit(X, _against_the_rest(y, classes), sample_weight)
        self.classes_ = classes
        return self

    @available_if(_GD._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One SGD pass, which continues from the last. The first call needs all the `classes`."""
        first = not hasattr(self, "coef_")
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        known = unique_labels(classes) if first else self.classes_
        if classes is not None and not np.array_equal(unique_labels(classes), known):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on the last call to partial_fit: {known!r}"
            )
        X, y = validate_data(self, X, y, reset=first, **_INPUT)
        check_classification_targets(y)
        if not np.isin(y, known).all():
            raise ValueError(
                f"y has the labels {np.setdiff1d(y, known)!r}, which are not in classes={known!r}"
            )
        self._partial_fit(X, _against_the_rest(y, known), sample_weight)
        self.classes_ = known
        return self

    def decision_function(self, X: Any) -> Array:
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return softmax(log_expit(scores if scores.ndim == 2 else np.column_stack([-scores, scores])), axis=1)


def _against_the_rest(y: Array, classes: Array) -> list[Array]:
    if len(classes) < 2:
        raise ValueError(f"a classifier needs at least 2 classes; got 1 class: {classes!r}")
    return [y == label for label in (classes[1:] if len(classes) == 2 else classes)]
