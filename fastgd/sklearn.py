"""scikit-learn estimators: thin adapters over `fastgd.fit`."""

import contextlib
import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from .extras import require

require("sklearn", "sklearn")

from scipy.special import log_expit, log_softmax, softmax
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from . import errors
from .arguments import tables
from .arguments.arrays import check_unmasked, floats, on_device
from .arguments.categories import checked_categorical, coded_rows, rows_to_predict
from .arguments.frames import is_pandas
from .arguments.groups import exact_labels, numbered
from .arguments.labels import check_indexes
from .arguments.numbers import choose, flag
from .arguments.sources import as_chunk, as_rows, named_targets, with_checked_targets
from .arguments.targets import checked_loss, checked_weights
from .compiler import Array
from .data.categories import Categories, Levels
from .data.rows import Rows
from .data.summary import Summary
from .fitting.moments import check_moments_width
from .fitting.options import SGD, Batch, Settings, checked_settings
from .fitting.partial import Stream, add_chunk, checksum, sgd_pass
from .fitting.penalties import checked_penalty
from .fitting.prepare import Prepared, prepare
from .fitting.small import small_fit
from .fitting.solve import solve
from .fitting.stored import State, Stored
from .losses import Huber, Loss
from .losses.softmax import MAX_OUTPUTS
from .ops.batch import predict

__all__ = ["GDClassifier", "GDRegressor"]

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
ABSENT = math.log(2.0**-53)  # how far h of a class with no weight lies under the others' mean
# For each solver, the parameters that it has no use for.
UNUSED = {"auto": ("lr", "batch_size", "sampling"), "batch": ("batch_size", "sampling"), "sgd": ()}


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter for either library's catches it."""


# scikit-learn reads the parameters from the generated `__init__`, and has its own repr.
@dataclass(kw_only=True, repr=False, eq=False)
class _GD(Stored, BaseEstimator):
    """One linear model for each column of targets."""

    _LOSSES: ClassVar[tuple[str, ...]]
    _STORED: ClassVar = {name: name for name in ("_stream", "_names", "_target_names")}  # the rest are public

    solver: str = "auto"
    loss: Any
    lr: float | None = None
    batch_size: int = 1
    sampling: str = "shuffle"
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    penalty_factor: Any = None
    standardize_penalty: bool = False
    bounds: Any = None
    categorical: Any = None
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

    def __getstate__(self) -> State:
        state = super().__getstate__()
        return state | {"_stream": self._stream.stored()} if "_stream" in state else state

    def _migrated(self, state: State, version: int) -> State:
        state = {"optimizer": None} | ({"levels_": {}} if "coef_" in state else {}) | state
        if "_stream" in state:
            return state | {"_stream": Stream.restored(state["_stream"])}
        if states := state.pop("_states", None):
            models = np.column_stack([state["intercept_"], np.atleast_2d(state["coef_"])])
            stream = replace(Stream.from_states(states, version, ""), checksum=checksum(models))
            return {"_names": None, "_target_names": None, "_stream": stream} | state
        return state

    @property
    def _categories(self) -> Categories:
        names = getattr(self, "_names", None) or tuple(getattr(self, "feature_names_in_", ()))
        return Categories.of_model(names, getattr(self, "levels_", {}), np.shape(self.coef_)[-1])

    @property
    def coef_names_(self) -> tuple[Any, ...]:
        return tuple(self._categories.coef_names())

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
            checked_penalty(
                self.l1, self.l2, self.positive, self.penalty_factor, self.standardize_penalty, self.bounds
            ),
        )

    def _warn_of_unused(self) -> None:
        for name in UNUSED[self.solver]:
            if (value := getattr(self, name)) != getattr(_GD, name):
                message = (
                    f'{name}={value!r} is not used by solver="{self.solver}"; leave it out, or use "sgd"'
                )
                errors.warn(message, UserWarning)

    def _exact(self) -> bool:
        return self.solver == "auto" and self.loss == "squared" and self.optimizer is None

    def _has_partial_fit(self) -> bool:
        if not self._exact() and (self.l1 or self.positive or self.bounds is not None):
            raise AttributeError(
                'with l1, positive or bounds, partial_fit needs squared loss and solver="auto"'
            )
        return True

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _features(self, X: Any, reset: bool, *y: Any) -> tuple[Any, Any]:
        """X with its columns in the fit's order, and as a narwhals frame if it is a table.

        scikit-learn knows only names that are strings, and not those of every library.
        """
        for name, values in zip("Xy", (X, *y), strict=False):
            if on_device(values):
                raise TypeError(
                    f"{name} is on a CUDA device, and the estimators have no GPU path; use fastgd.fit"
                )
            check_unmasked(name, values)
        frame = tables.frame_or_none(X)
        kept = () if reset else getattr(self, "_names", None) or ()
        if frame is not None and (index := tables.index_columns(frame).difference(kept)):
            frame = frame.drop(list(index))
        names = None if frame is None else tuple(frame.columns)
        if reset:
            self._names = names
        elif names and kept and names != kept and set(names) == set(kept):
            if not is_pandas(X, "DataFrame"):
                frame = frame[:, [names.index(name) for name in kept]]
            elif not hasattr(self, "feature_names_in_"):  # or scikit-learn's error is expected
                frame = tables.frame_or_none(X[list(kept)])
        return X if frame is None else frame.to_native(), frame

    def _validated(self, X: Any, frame: Any, reset: bool, *y: Any, **options: Any) -> tuple[Any, Any]:
        """What `validate_data` gives, and the rounding of X's columns."""
        rounding = None if frame is None else tables.column_roundings(frame, frame.columns)
        if frame is not None and (matrix := tables.sparse_matrix("X", frame, frame.columns)) is not None:
            validate_data(self, X, *y, reset=reset, skip_check_array=True)
            return (check_X_y if y else check_array)(
                matrix, *y, estimator=self, **options, **_INPUT
            ), rounding
        return validate_data(self, X, *y, reset=reset, **options, **_INPUT), rounding

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, partial: bool = False
    ) -> tuple[Rows, Array, Any]:
        """X as rows with no targets yet, y, and the weights."""
        check_indexes(X=X, y=y, sample_weight=sample_weight)
        numeric = isinstance(self, RegressorMixin) and not on_device(y)
        if numeric:
            y, names = named_targets(y, None if reset else getattr(self, "_target_names", None))
            self._target_names = names if reset else getattr(self, "_target_names", None) or names
        elif isinstance(y, list | tuple):
            numbered("y", (y := exact_labels("y", y)).ravel())  # for its errors
        several = numeric and y is not None and (getattr(y, "shape", None) or np.asarray(y).shape)[1:] > (1,)
        X, frame = self._features(X, reset, y)
        rows: Rows | None = (
            coded_rows(X, checked_categorical(self.categorical))
            if frame is not None or self.categorical is not None
            else None
        )
        if partial and (rows or getattr(self, "levels_", None)):
            raise ValueError("partial_fit takes no categories; use fit, or encode them as dummies")
        self.levels_: Levels = {}
        options = {"y_numeric": numeric, "multi_output": several}
        if rows:
            validate_data(self, X, y, reset=reset, skip_check_array=True)
            y = check_X_y(np.zeros((rows.n_rows, 1)), y, estimator=self, **options)[1]
        else:
            (X, y), rounding = self._validated(X, frame, reset, y, **options)
            rows = as_rows(X) if rounding is None else as_rows(X).changed(rounding=rounding)
        weights = np.full(len(y), sample_weight) if isinstance(sample_weight, numbers.Real) else sample_weight
        return rows, y, weights

    def _solve(self, prepared: Prepared, settings: Settings) -> tuple[Array, int]:
        """A row of `theta` for each output, with an intercept, and the number of iterations."""
        if (model := small_fit(prepared.source, prepared.loss, settings)) is None:
            model, notices = solve(prepared._replace(names=getattr(self, "_names", None)), settings)
            for text in notices.values():
                errors.warn(text, ConvergenceWarning)
        self.levels_, self._shrunk = model.levels, model._shrunk
        return np.column_stack([model.intercept, np.atleast_2d(model.coef)]), model.n_iter

    def _surveyed(self, features: Rows, y: Array, weights: Any) -> tuple[Prepared, Settings]:
        if self.solver == "auto" and self.optimizer is not None:
            raise ValueError('fit with an optimizer needs solver="sgd" or "batch"')
        loss = self._loss()
        rows = with_checked_targets(features, (y, weights, None), loss)
        settings = self._settings(self._solver())
        return prepare(rows, loss, settings), settings

    def _chunk(self, features: Rows, y: Array, weights: Any) -> Rows | None:
        self._solver()
        return as_chunk(with_checked_targets(features, (y, weights, None), self._loss()), self._loss())

    def _models(self) -> Array:
        """A row for each of `coef_`, with its intercept. The caller may have assigned either."""
        coef = np.atleast_2d(floats("coef_", self.coef_))
        intercept = floats("intercept_", getattr(self, "intercept_", 0))
        if coef.ndim != 2 or intercept.size not in (1, len(coef)):
            raise ValueError(
                f"coef_ must have a row for each intercept_; got shapes {coef.shape} and {intercept.shape}"
            )
        return np.column_stack([np.broadcast_to(intercept.ravel(), len(coef)), coef]).astype(
            np.float64, copy=False
        )

    def _resumed(self, count: int, n: int) -> tuple[Array | None, Stream]:
        """The models to go on from, if there are any, and what goes with each of the `count` learners."""
        name = self._loss().loss_name
        stream = getattr(self, "_stream", None) or Stream(None, [{"visits": 0}] * count, name)
        if stream.loss_name not in (name, ""):  # older formats do not say
            raise ValueError(
                f"the earlier rows had {stream.loss_name} loss, so partial_fit cannot go on with "
                f"{name} loss; start again with fit, or with sklearn.base.clone"
            )
        if len(stream.learners) != count:
            raise ValueError(f"y has {count} columns, but the earlier rows had {len(stream.learners)}")
        if not hasattr(self, "coef_"):
            return None, stream
        if checksum(models := self._models()) == stream.checksum:
            return models, stream
        if self._exact() or getattr(self.optimizer, "has_own_penalties", False):
            raise ValueError(
                "coef_ or intercept_ has been assigned, but exact least squares and FTRL work them out from "
                'the rows alone; to start from them, use solver="sgd" with another optimizer or none'
            )
        if models.shape != (shape := (self._n_models(count), n + 1)) or not np.isfinite(models).all():
            raise ValueError(f"coef_ and intercept_ must be finite, for {shape[0]} models of {n} features")
        learners = [{key: kept for key, kept in one.items() if key != "iterate"} for one in stream.learners]
        return models, replace(stream, learners=learners)

    def _n_models(self, learners: int) -> int:
        return learners

    def _sgd_passes(self, features: Rows, targets: list[Array], weights: Any, classes: int = 0) -> Self:
        (models, stream), loss, results = self._resumed(len(targets), features.n_features), self._loss(), []
        thetas: Any = [None] * len(targets) if models is None else models
        if models is not None and loss.couples_outputs:
            thetas = [(np.vstack([-models, models]) / 2 if classes == 2 else models).T.copy()]
        earlier = stream.summary and stream.summary.diagonal_only()
        for c, (y, theta, learner) in enumerate(zip(targets, thetas, stream.learners, strict=True)):
            if (rows := self._chunk(features, y, weights)) is None:
                return self
            settings = self._settings(self._sgd(learner["visits"]))
            before = theta, earlier and earlier.target(c), learner
            result, warning = sgd_pass(before, rows, loss, getattr(self, "_names", None), settings, classes)
            results.append(result)
            if warning:
                errors.warn(warning, ConvergenceWarning)
        thetas, summaries, learners = zip(*results, strict=True)
        return self._keep(
            np.vstack([theta.T for theta in thetas]), 1, summaries[0].beside(summaries[1:]), learners
        )

    def _keep(self, thetas: Array, n_iter: int, summary: Summary, learners: Sequence[State] = ()) -> Self:
        theta, self.n_iter_ = self._reported(thetas), n_iter
        self.intercept_, self.coef_ = theta.T[0], theta[..., 1:]
        self._stream = Stream(
            summary if self._exact() else summary.diagonal_only(),
            list(learners) or [{"visits": summary.n_rows}] * summary.n_targets,
            self._loss().loss_name,
            checksum(theta),
        )
        return self

    def _reported(self, thetas: Array) -> Array:
        return thetas[0] if len(thetas) == 1 else thetas

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        (X, frame), thetas = self._features(X, False), self._models()
        if getattr(self, "levels_", None):
            validate_data(self, X, reset=False, skip_check_array=True)
            X = rows_to_predict(X, self._categories, self._shrunk)[0]
            X.check_finite()
            X = X.as_sparse().X.csr
        else:
            X = self._validated(X, frame, False)[0]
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
    l1, l2, positive, penalty_factor, standardize_penalty, bounds, categorical, scaling, max_iter, tol,
    fit_intercept
        As in `fastgd.fit`.

    Attributes
    ----------
    coef_ : array of shape (n,), or (k, n) for k targets
    intercept_ : float, or array of shape (k,)
    n_iter_ : int
    coef_names_, levels_
        As in `fastgd.Fit`.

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
            prepared, settings = self._surveyed(rows, y, weights)
            self._warn_of_unused()
            return self._keep(*self._solve(prepared, settings), prepared.whole_summary)

    @available_if(_GD._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Exact for squared loss with `solver="auto"`. Otherwise one more SGD pass."""
        with self._all_or_nothing():
            rows, y, weights = self._training_data(
                X, y, sample_weight, not hasattr(self, "_stream"), partial=True
            )
            if self._exact():
                return self._add_exactly(rows, y, weights)
            return self._sgd_passes(rows, list(np.atleast_2d(y.T)), weights)

    def _add_exactly(self, features: Rows, y: Array, weights: Any) -> Self:
        if (rows := self._chunk(features, y, weights)) is None:
            return self
        check_moments_width(rows.n_features)
        self._warn_of_unused()
        earlier = self._resumed(rows.y_columns.shape[1], rows.n_features)[1].summary
        if earlier and earlier.wide:
            raise ValueError(
                "partial_fit cannot stay exact, as the earlier fit kept no moments: its data was "
                "wide, or its solver or loss was another. Use partial_fit from the start"
            )
        summary = add_chunk(earlier, rows.changed(max_narrow=rows.n_features), moments=True)
        return self._keep(
            *self._solve(Prepared(None, summary, self._loss()), self._settings("auto")), summary
        )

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
    penalty_factor, standardize_penalty, bounds, categorical, optimizer
        As in `GDRegressor`.

    Attributes
    ----------
    classes_ : array of shape (k,)
    coef_ : array of shape (k, n), or (1, n) for two classes
    intercept_ : array of shape (k,) or (1,)
    n_iter_ : int
    coef_names_, levels_
        As in `fastgd.Fit`.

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
            method = self._together if self._loss().couples_outputs else self._against_the_rest
            self._keep(*method(rows, len(classes), codes, self._weights(classes, codes, weights)))
            self._warn_of_unused()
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

    def _together(self, features: Rows, k: int, codes: Array, weights: Any) -> tuple[Array, int, Summary]:
        """Softmax. A class with no weight gets a probability at the level of rounding."""
        totals = np.bincount(codes, weights)
        present = totals > 0 if totals.any() else np.ones(k, bool)
        if present.sum() > 1:
            prepared, settings = self._surveyed(features, (present.cumsum() - 1).clip(0)[codes], weights)
            (found, n_iter), summary = self._solve(prepared, settings), prepared.whole_summary
        else:
            summary = add_chunk(None, cast(Rows, self._chunk(features, codes, weights)), moments=False)
            found, n_iter = np.zeros((1, features.n_features + 1)), 0
            self._shrunk = tuple(levels := features.categories.levels if features.categories else {})
            self.levels_ = levels
        thetas = np.zeros((k, found.shape[1]))
        thetas[present] = found
        thetas[~present] = thetas[present].mean(axis=0)
        thetas[~present, 0] += ABSENT
        return thetas, n_iter, summary

    def _against_the_rest(
        self, features: Rows, k: int, codes: Array, weights: Any
    ) -> tuple[Array, int, Summary]:
        """One fit for two classes. Otherwise one for each class, from a single survey of X."""
        totals, targets = np.bincount(codes, weights), self._targets(codes, k)
        prepared, settings = self._surveyed(features, targets[0], weights)
        fits, shares = [self._solve(prepared, settings)], totals[1 : len(targets)] / totals.sum()
        for y, share in zip(targets[1:], shares, strict=True):
            source = cast(Rows, prepared.source).with_targets(y=y * 1.0)
            one = prepared._replace(source=source, summary=prepared.summary.with_indicator(share))
            fits.append(self._solve(one, self._settings(self._solver())))
        (thetas, iterations), diagonal = zip(*fits, strict=True), prepared.whole_summary.diagonal_only()
        return np.vstack(thetas), max(iterations), diagonal.beside(map(diagonal.with_indicator, shares))

    def _n_models(self, learners: int) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _reported(self, thetas: Array) -> Array:
        return thetas[1:] - thetas[:1] if len(thetas) == 2 else thetas  # softmax's two, as their difference

    @available_if(_GD._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One SGD pass, which continues from the last. The first call needs all the `classes`."""
        first = not hasattr(self, "classes_")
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
            rows, y, weights = self._training_data(
                X, y, sample_weight, not hasattr(self, "_stream"), partial=True
            )
            check_classification_targets(y)
            if not np.isin(y, known).all():
                raise ValueError(
                    f"y has the labels {np.setdiff1d(y, known)!r}, which are not in classes={known!r}"
                )
            codes = np.searchsorted(known, y)
            weights = self._weights(known, codes, weights)
            self.classes_ = known
            return self._sgd_passes(rows, self._targets(codes, len(known)), weights, len(known))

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
        return softmax(self._log_odds(X), axis=1)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, which stay finite where those underflow."""
        return log_softmax(self._log_odds(X), axis=1)

    def _log_odds(self, X: Any) -> Array:
        """The logarithms of the probabilities, up to a constant for each row."""
        scores = self._scores(X)
        if scores.ndim == 2 and self._loss().couples_outputs:
            return scores
        return log_expit(scores if scores.ndim == 2 else np.column_stack([-scores, scores]))
