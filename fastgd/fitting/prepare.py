"""The first half of a fit: check the data, and make the first pass over it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from ..arguments.arrays import check_shape
from ..arguments.categories import Listed, coded_rows
from ..arguments.labels import by_rows
from ..arguments.random import check_row_count
from ..arguments.sources import as_source, dask_frame_source, is_dask_frame, with_given, with_names_taken
from ..arguments.targets import Given, check_weight
from ..compiler import Array
from ..data.categories import Categories
from ..data.rows import BlockSource, Rows, in_sequence
from ..data.source import Names, Source
from ..data.sparse import SparseRows
from ..data.summary import Summary
from ..losses import Loss
from ..penalty import Penalty
from ..solvers.problem import Problem
from ..solvers.survey import Survey
from .chunks import Chunks
from .moments import Moments
from .options import SGD, Batch, Settings
from .penalties import POSITIVE, free_categories, shrunk_categories, spreads
from .scaler import check_range
from .slopes import check_slope

ALWAYS_NARROW = 512  # features, however few the rows
Summarise = Callable[[Source, int], Summary]  # in place of `Source.summarise`


class Prepared(NamedTuple):
    """Data that is ready to be solved, as often as needed."""

    source: BlockSource | None  # None where only the summary is left of the rows
    summary: Summary
    loss: Loss
    names: Names = None
    shares: Array | None = None  # of the weight by class, for softmax
    used: Array | None = None  # the columns that the source and the summary have, if the others get 0
    width: int = 0  # the number of all coefficients, if so
    categories: Categories | None = None

    @property
    def n(self) -> int:
        """The caller's number of coefficients."""
        return self.width or self.summary.n_features

    @property
    def whole_summary(self) -> Summary:
        return self.summary if self.used is None else self.summary.widened(self.used, self.width)

    def widened(self, theta: Array) -> Array:
        """The caller's `theta`, with an intercept, from that of the used columns."""
        if self.used is None:
            return theta
        whole = np.zeros((self.width + 1, *theta.shape[1:]))
        whole[np.append(0, 1 + self.used)] = theta
        return whole

    def by_column(self, settings: Settings) -> Penalty:
        return settings.penalty.by_column(
            len(self.categories.columns) if self.categories else self.n, self.names
        )

    def penalty(self, settings: Settings) -> Penalty:
        penalty, used = self.by_column(settings), slice(None) if self.used is None else self.used
        penalty = penalty.on(self.categories.owners[used] if self.categories else used)
        if not settings.penalty.standardize:
            return penalty
        sizes = spreads(self.summary, settings.intercept)
        if self.categories:
            sizes[self.categories.is_level[used]] = 1.0
        return penalty.times(settings.penalty.l1 and sizes, settings.penalty.l2 and sizes * sizes)

    def about_levels(self, settings: Settings) -> dict[str, Any]:
        """What a `Fit` keeps of the categories."""
        if self.categories is None:
            return {}
        return {
            "levels": self.categories.levels,
            "shrunk": shrunk_categories(self.categories, self.by_column(settings)),
        }

    def problem(self, penalty: Penalty, intercept: bool) -> Problem:
        summary = self.summary.target(0) if self.summary.n_targets > 1 else self.summary
        survey = Survey.of(
            self.source, summary, intercept, self.loss.can_saturate and summary is self.summary, self.shares
        )
        return Problem.of(replace(survey, summary=self.summary), self.loss, penalty)


def class_shares(source: BlockSource) -> Array:
    """Of the weight, for each class up to the largest number in any row."""

    def count(rows: Rows) -> Array:
        return np.bincount(rows.y.astype(np.int64), rows.weighted(np.ones(rows.n_rows)))

    def merge(a: Array, b: Array) -> Array:
        k = max(len(a), len(b))
        return np.pad(a, (0, k - len(a))) + np.pad(b, (0, k - len(b)))

    weights = source.reduce(count, merge)
    if len(weights) < 2:
        raise ValueError("softmax loss needs at least 2 classes; got only class 0")
    if not weights.all():
        raise ValueError(
            f"class {weights.argmin()} has no row with weight, but softmax loss needs each class from 0 to "
            f"{len(weights) - 1}. Renumber them, as by numpy.unique(y, return_inverse=True)"
        )
    return weights / weights.sum()


def loaded(X: Any, given: Given, loss: Loss, settings: Settings, listed: Listed = ()) -> Source | Moments:
    """The data once it has passed the checks that need no pass over X."""
    if isinstance(X, Moments | Chunks) and any(column is not None for column in given):
        raise TypeError(f"{type(X).__name__} holds its own y, weights and offsets, so pass none to fit")
    if isinstance(X, Moments):
        if not loss.is_quadratic or isinstance(settings.solver, SGD):
            raise ValueError(
                'Moments suit squared loss with solver="auto" or "batch"; for the others, use Chunks'
            )
        if listed:
            raise TypeError("Moments take no categories; fit the table itself, or Chunks of it")
        return X
    if isinstance(X, Chunks):
        return X._source(loss, listed)
    if is_dask_frame(X):
        return dask_frame_source(X, given, loss, listed)
    X, given = with_names_taken(X, given)
    if rows := coded_rows(X, listed):
        check_shape(rows.n_rows, rows.n_features)
        return with_given(rows, X, given, loss)
    if isinstance(settings.solver, SGD):
        X = by_rows(X)
    return as_source(X, given, loss, False)


def _needed_levels(
    source: BlockSource, ranges: Summary, loss: Loss, settings: Settings
) -> tuple[BlockSource, Categories, Array]:
    """The source without the levels that have no weight or are references.

    With it come the categories less those with no weight, and which of their coefficients it has.
    """
    assert source.categories is not None
    check_weight(ranges.weight)
    kept = ~source.categories.is_level | (ranges.high[: source.n_features] > 0)
    categories, used = source.categories.only(kept), np.arange(np.count_nonzero(kept))
    free = free_categories(categories, settings.penalty.by_column(len(categories.columns), categories.names))
    if len(references := categories.references(free, settings.intercept)) < len(used):  # or all are constant
        used = np.delete(used, references)
    chosen = np.flatnonzero(kept)[used]
    fields: dict[str, Any] = {
        "names": tuple(np.fromiter(categories.columns, object)[categories.owners[used]].tolist())
    }
    if settings.covariance:
        fields["max_narrow"] = Source.max_narrow
    # In memory, a sparse view is made once for the solvers that would ask for it in every pass.
    sparse = isinstance(source, Rows) and (loss.couples_outputs or isinstance(settings.solver, SGD))

    def view(rows: Rows) -> Rows:
        rows = rows.columns(chosen).changed(**fields)
        return rows.as_sparse() if sparse else rows

    source = source.viewed(view)
    source.n_features, source.names = len(used), fields["names"]
    return source, categories, used


def _max_narrow(source: Source, settings: Settings) -> int:
    most = source.max_narrow
    if isinstance(source, Rows):
        most = min(most, max(source.n_rows, ALWAYS_NARROW))
    if settings.solver is not None and not (settings.tol or settings.covariance):
        most = min(most, 32 * (settings.max_iter + 1))  # moments cost about n / 32 passes
    return most


def prepare(
    source: Source | Moments, loss: Loss, settings: Settings, summarise: Summarise | None = None
) -> Prepared:
    if isinstance(source, Moments):
        if summarise:
            raise TypeError("folds needs rows in memory, and Moments have none")
        if source._summary is None:
            raise ValueError("the Moments are empty; add rows with update(X, y)")
        return Prepared(None, source._summary, loss, source._names)
    source, stochastic = source.for_fitting(loss), isinstance(settings.solver, SGD)
    if stochastic:
        in_sequence(source)
    if loss.has_kink and (isinstance(settings.solver, Batch) or not source.on_host):
        raise ValueError(
            f'{loss.loss_name} loss has a kink, so fit takes it with solver="auto" or "sgd", '
            "and not with Batch or on a GPU"
        )
    if stochastic and isinstance(source, Rows):
        check_row_count(source.n_rows)
    # A stream shows its names and categories only once it has been read.
    summary = (
        None if summarise or isinstance(source, Rows) else source.summarise(_max_narrow(source, settings))
    )
    names, width, used, categories = source.names, source.n_features, None, source.categories
    if categories:
        source, categories, used = _needed_levels(
            cast(BlockSource, source), summary or source.summarise(0), loss, settings
        )
        summary, width = None, len(categories.owners)
    elif isinstance(source, SparseRows) and settings.solver is None and not settings.covariance:
        bounds = settings.penalty.bounds  # which could keep an empty column's coefficient from 0
        if (bounds is None or bounds is POSITIVE) and (used := source.used_columns()) is not None:
            labels = tuple(names[j] if names else j for j in used.tolist())
            source = source.columns(used).changed(names=labels)
    summary = summary or (summarise or type(source).summarise)(source, _max_narrow(source, settings))
    check_weight(summary.weight)
    check_range(summary, source.names)
    check_slope(loss, summary)
    source = cast(BlockSource, source)
    shares = class_shares(source) if loss.couples_outputs else None
    return Prepared(source, summary, loss, names, shares, used, 0 if used is None else width, categories)
