"""scikit-learn estimators: thin adapters over `fastgd.fit`."""

import contextlib
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np

from .extras import require

require("sklearn", "sklearn")

from scipy.special import log_expit, softmax
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from . import errors
from .arguments import tables
from .arguments.arrays import check_unmasked, on_device
from .arguments.labels import check_indexes, is_pandas
from .arguments.numbers import choose, flag
from .arguments.sources import as_chunk, as_rows, with_checked_targets
from .arguments.targets import checked_loss, checked_weights
from .compiler import Array
from .data.rows import Rows
from .fitting import partial
from .fitting.moments import check_moments_width
from .fitting.options import SGD, Batch, Settings, checked_penalty, checked_settings
from .fitting.prepare import Prepared, survey
from .fitting.solve import solve
from .fitting.stored import State, Stored, migrated_summary
from .losses import Huber, Loss
from .losses.softmax import MAX_OUTPUTS
from .ops.batch import predict

__all__ = ["GDClassifier", "GDRegressor"]

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_Result = tuple[list[State], int, str | None]  # the states, the iterations, and any warning


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter for either library's catches it."""


# scikit-learn reads the parameters from the generated `__init__`, and has its own repr.
@dataclass(kw_only=True, repr=False, eq=False)
class _GD(Stored, BaseEstimator):
    """One linear model for each column of targets."""

    _LOSSES: ClassVar[tuple[str, ...]]
    _STORED: ClassVar = {"_states": "_states", "_names": "_names"}  # the rest are public

    solver: str = "auto"
    loss: Any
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
    optimizer: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _migrated(self, state: State, version: int) -> State:
        state = {"optimizer": None} | state
        if "_states" not in state:
            return state
        return (
            {"_names": None}
            | state
            | {
                "_states": [
                    s | {"summary": migrated_summary(s["summary"], version)} for s in state["_states"]
                ]
            }
        )

    def _loss(self) -> Loss:
        if isinstance(self.loss, str):
            choose("loss", self.loss, dict.fromkeys(self._LOSSES), " or a loss object")
        return checked_loss(Huber(self.delta) if self.loss == "huber" else self.loss)

    def _sgd(self, visits: int = 0) -> SGD:
        """`visits` makes each partial fit draw a new order from one seed."""
        rng = self.random_state
        if isinstance(rng, int | np.integer):
            rng = np.random.default_rng([int(rng), visits] if visits else int(rng))
        elif not isinstance(rng, np.random.Generator):
            rng = check_random_state(rng).randint(2**31)
        return SGD(self.lr, self.batch_size, self.sampling, rng, self.optimizer)

    def _solver(self) -> str | Batch | SGD:
        makers = {
            "auto": lambda: "auto",
            "batch": lambda: Batch(self.lr, optimizer=self.optimizer),
            "sgd": self._sgd,
        }
        return choose("solver", self.solver, makers)()

    def _settings(self, solver: str | Batch | SGD) -> Settings:
        return checked_settings(
            self._loss(),
            solver,
            flag("fit_intercept", self.fit_intercept),
            self.scaling,
            self.max_iter,
            self.tol,
        )

    def _exact(self) -> bool:
        return self.solver == "auto" and self.loss == "squared" and self.optimizer is None

    def _has_partial_fit(self) -> bool:
        if not self._exact() and (self.l1 or self.positive):
            raise AttributeError('with l1 or positive, partial_fit needs squared loss and solver="auto"')
        return True

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _validated(self, X: Any, reset: bool, *y: Any, **options: Any) -> tuple[Any, Any]:
        """What `validate_data` gives, and the rounding of X's columns.

        scikit-learn knows only names that are strings, and not those of every library.
        """
        for name, values in zip("Xy", (X, *y), strict=False):
            if on_device(values):
                raise TypeError(
                    f"{name} is on a CUDA device, and the estimators have no GPU path; use fastgd.fit"
                )
            check_unmasked(name, values)
        frame = tables.frame_or_none(X)
        names = None if frame is None else tuple(frame.columns)
        if reset:
            self._names = names
        elif names and self._names and names != self._names and set(names) == set(self._names):
            if not is_pandas(X, "DataFrame"):
                frame = frame[:, [names.index(name) for name in self._names]]
            elif not hasattr(self, "feature_names_in_"):  # or scikit-learn's error is expected
                frame = tables.frame_or_none(X[list(self._names)])
        X = X if frame is None else frame.to_native()
        rounding = None if frame is None else tables.column_roundings(frame, frame.columns)
        return validate_data(self, X, *y, reset=reset, **options, **_INPUT), rounding

    def _training_data(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Rows, Array, Any]:
        """X as rows with no targets yet, y, and the weights."""
        check_indexes(X=X, y=y, sample_weight=sample_weight)
        numeric = isinstance(self, RegressorMixin) and not on_device(y)
        several = numeric and y is not None and (getattr(y, "shape", None) or np.asarray(y).shape)[1:] > (1,)
        (X, y), rounding = self._validated(X, reset, y, y_numeric=numeric, multi_output=several)
        rows = as_rows(X)
        weights = np.full(len(y), sample_weight) if isinstance(sample_weight, numbers.Real) else sample_weight
        return rows if rounding is None else rows.changed(rounding=rounding), y, weights

    def _solve(self, prepared: Prepared, settings: Settings) -> _Result:
        model, warning = solve(prepared, checked_penalty(self.l1, self.l2, self.positive, settings), settings)
        theta = np.concatenate([[model.intercept], model.coef.T])
        return partial.states_after_fit(prepared, theta, self._exact()), model.n_iter, warning

    def _surveyed(self, features: Rows, y: Array, weights: Any) -> tuple[Prepared, Settings]:
        if self.solver == "auto" and self.optimizer is not None:
            raise ValueError('fit with an optimizer needs solver="sgd" or "batch"')
        loss = self._loss()
        rows = with_checked_targets(features, (y, weights, None), loss)
        settings = self._settings(self._solver())
        return survey(rows, loss, settings), settings

    def _chunk(self, features: Rows, y: Array, weights: Any) -> Rows | None:
        self._solver()
        return as_chunk(with_checked_targets(features, (y, weights, None), self._loss()), self._loss())

    def _sgd_passes(self, features: Rows, targets: list[Array], weights: Any, classes: int = 0) -> Self:
        results: list[_Result] = []
        for y, state in zip(targets, getattr(self, "_states", [None] * len(targets)), strict=True):
            if (rows := self._chunk(features, y, weights)) is None:
                return self
            settings = self._settings(self._sgd(state["online"]["visits"] if state else 0))
            penalty = checked_penalty(self.l1, self.l2, self.positive, settings)
            state, warning = partial.sgd_pass(state, rows, self._loss(), penalty, settings, classes)
            results.append(([state], 1, warning))
        return self._keep(results)

    def _keep(self, results: Iterable[_Result]) -> Self:
        states, iterations, warnings = zip(*results, strict=True)
        for warning in filter(None, warnings):
            errors.warn(warning, ConvergenceWarning)
        self._states, self.n_iter_ = [state for some in states for state in some], max(iterations)
        theta = self._reported(np.vstack([state["online"]["average"].T for state in self._states]))
        self.intercept_, self.coef_ = theta.T[0], theta[..., 1:]
        return self

    def _reported(self, thetas: Array) -> Array:
        return thetas[0] if len(thetas) == 1 else thetas

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        X, _ = self._validated(X, reset=False)
        thetas = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
        if len(thetas) == 1:
            return predict(X, thetas[0])
        return np.hstack(
            [predict(X, thetas[c : c + MAX_OUTPUTS]) for c in range(0, len(thetas), MAX_OUTPUTS)]
        )


@dataclass(kw_only=True, repr=False, eq=False)
class GDRegressor(RegressorMixin, _GD):
    """Linear regression, of one target or of each column of a 2-D y.

    Parameters
    ----------
    loss : {"squared", "huber", "poisson", "gamma"} or loss object
    delta : float
        For "huber".
    solver : {"auto", "batch", "sgd"}
    lr, batch_size, sampling, random_state, optimizer
        As in `fastgd.Batch` and `fastgd.SGD`, for the solver that uses them.
    l1, l2, positive, scaling, max_iter, tol, fit_intercept
        As in `fastgd.fit`.

    Attributes
    ----------
    coef_ : array of shape (n,), or (k, n) for k targets
    intercept_ : float, or array of shape (k,)
    n_iter_ : int

    Examples
    --------
    >>> from fastgd.sklearn import GDRegressor
    >>> GDRegressor().fit([[1], [2], [3]], [3, 5, 7]).predict([[10]]).round(9)
    array([21.])
    """

    _LOSSES = "squared", "huber", "poisson", "gamma"

    loss: Any = "squared"
    delta: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._all_or_nothing():
            rows, y, weights = self._training_data(X, y, sample_weight, reset=True)
            return self._keep([self._solve(*self._surveyed(rows, y, weights))])

    @available_if(_GD._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Exact for squared loss with `solver="auto"`. Otherwise one more SGD pass."""
        with self._all_or_nothing():
            rows, y, weights = self._training_data(X, y, sample_weight, reset=not hasattr(self, "coef_"))
            targets = list(np.atleast_2d(y.T))
            if len(targets) != (earlier := len(getattr(self, "_states", targets))):
                raise ValueError(f"y has {len(targets)} columns, but the earlier rows had {earlier}")
            return (
                self._add_exactly(rows, y, weights)
                if self._exact()
                else self._sgd_passes(rows, targets, weights)
            )

    def _add_exactly(self, features: Rows, y: Array, weights: Any) -> Self:
        if (rows := self._chunk(features, y, weights)) is None:
            return self
        check_moments_width(rows.n_features)
        state = getattr(self, "_states", [None])[0]
        if state and state["summary"]["scatter"].ndim == 1:
            raise ValueError(
                "partial_fit cannot stay exact, as the earlier fit kept no moments: its data was "
                "wide, or its solver or loss was another. Use partial_fit from the start"
            )
        summary = partial.add_chunk(state, rows.changed(max_narrow=rows.n_features), moments=True)
        return self._keep([self._solve(Prepared(None, summary, self._loss()), self._settings("auto"))])

    def predict(self, X: Any) -> Array:
        """The mean of y, which for some losses is eʰ."""
        return self._loss().inverse_link(self._scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        with contextlib.suppress(TypeError, ValueError):  # a wrong loss is for `fit` to refuse
            tags.target_tags.positive_only = self._loss().y_excess(-1.0) > 0
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class GDClassifier(ClassifierMixin, _GD):
    """Logistic regression, one against the rest for three or more classes. Unpenalised by default.

    Parameters
    ----------
    loss : {"logistic", "softmax", "hinge"} or loss object
        "softmax" fits all classes together. A loss object gets y as 0 or 1, and an h above 0 means 1.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label.
    solver, lr, batch_size, sampling, random_state, l1, l2, positive, scaling, max_iter, tol, fit_intercept,
    optimizer
        As in `GDRegressor`.

    Attributes
    ----------
    classes_ : array of shape (k,)
    coef_ : array of shape (k, n), or (1, n) for two classes
    intercept_ : array of shape (k,) or (1,)
    n_iter_ : int

    Examples
    --------
    >>> from fastgd.sklearn import GDClassifier
    >>> GDClassifier(l2=0.1).fit([[1], [2], [5], [6]], ["no", "no", "yes", "yes"]).predict([[4]]).tolist()
    ['yes']
    """

    _LOSSES = "logistic", "softmax", "hinge"

    loss: Any = "logistic"
    class_weight: Any = None  # also what an estimator of format 1 reads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._all_or_nothing():
            rows, y, weights = self._training_data(X, y, sample_weight, reset=True)
            check_classification_targets(y)
            classes, codes = np.unique(y, return_inverse=True)
            self._keep(self._fits(rows, classes, codes, self._weights(classes, codes, weights)))
        self.classes_ = classes
        return self

    def _weights(self, classes: Array, codes: Array, sample_weight: Any) -> Any:
        """`sample_weight`, times each class's."""
        if len(classes) < 2:
            raise ValueError(f"a classifier needs at least 2 classes; got 1 class: {classes!r}")
        if sample_weight is None and self.class_weight is None:
            return None
        weights = (
            np.ones(len(codes))
            if sample_weight is None
            else checked_weights(sample_weight, len(codes), False)
        )
        if isinstance(self.class_weight, str):
            choose("class_weight", self.class_weight, {"balanced": None}, ", a dict or None")
            totals = np.bincount(codes, weights, len(classes))
            return weights * (totals.mean() / np.where(totals > 0, totals, 1))[codes]
        factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and at least 0; got {self.class_weight!r}")
        return weights * factors[codes]

    def _targets(self, codes: Array, k: int) -> list[Array]:
        return [codes] if self._loss().couples_outputs else [codes == c for c in range(k == 2, k)]

    def _fits(self, features: Rows, classes: Array, codes: Array, weights: Any) -> Iterator[_Result]:
        """One for softmax or two classes. Otherwise one for each class, from a single survey of X."""
        totals, targets = np.bincount(codes, weights), self._targets(codes, len(classes))
        if self._loss().couples_outputs and totals.any() and not totals.all():
            raise ValueError(f"softmax needs weight in every class; got none in {classes[totals == 0]!r}")
        prepared, settings = self._surveyed(features, targets[0], weights)
        yield self._solve(prepared, settings)
        for y, share in zip(targets[1:], totals[1:] / totals.sum(), strict=False):
            source = cast(Rows, prepared.source).with_targets(y=y * 1.0)
            against_the_rest = prepared._replace(
                source=source, summary=prepared.summary.with_indicator(share)
            )
            yield self._solve(against_the_rest, self._settings(self._solver()))

    def _reported(self, thetas: Array) -> Array:
        return thetas[1:] - thetas[:1] if len(thetas) == 2 else thetas  # softmax's two, as their difference

    @available_if(_GD._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One SGD pass, which continues from the last. The first call needs all the `classes`."""
        first = not hasattr(self, "coef_")
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if isinstance(self.class_weight, str):
            raise ValueError(
                "partial_fit cannot balance classes that it has yet to see; give class_weight as a dict"
            )
        known = unique_labels(classes) if first else self.classes_
        if classes is not None and not np.array_equal(unique_labels(classes), known):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on the last call to partial_fit: {known!r}"
            )
        with self._all_or_nothing():
            rows, y, weights = self._training_data(X, y, sample_weight, reset=first)
            check_classification_targets(y)
            if not np.isin(y, known).all():
                raise ValueError(
                    f"y has the labels {np.setdiff1d(y, known)!r}, which are not in classes={known!r}"
                )
            codes = np.searchsorted(known, y)
            weights = self._weights(known, codes, weights)
            self._sgd_passes(rows, self._targets(codes, len(known)), weights, len(known))
        self.classes_ = known
        return self

    def _has_probabilities(self) -> bool:
        if not self._loss().gives_probability:
            raise AttributeError('predict_proba needs loss="logistic" or "softmax"')
        return True

    def decision_function(self, X: Any) -> Array:
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        if scores.ndim == 2 and self._loss().couples_outputs:
            return softmax(scores, axis=1)
        return softmax(log_expit(scores if scores.ndim == 2 else np.column_stack([-scores, scores])), axis=1)
