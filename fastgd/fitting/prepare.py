"""The first half of a fit: check the data, and make the first pass over it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from ..arguments.labels import by_rows
from ..arguments.random import check_row_count
from ..arguments.sources import as_source, dask_frame_source, is_dask_frame, with_names_taken
from ..arguments.targets import Given, check_weight
from ..compiler import Array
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
from .penalties import POSITIVE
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
    used: Array | None = None  # the columns that the source and the summary have, if the others are empty
    width: int = 0  # of X, if so

    @property
    def n(self) -> int:
        """The caller's number of features."""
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

    def penalty(self, settings: Settings) -> Penalty:
        return settings.penalty.resolved(self.summary, settings.intercept, self.names, self.n, self.used)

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


def loaded(X: Any, given: Given, loss: Loss, settings: Settings) -> Source | Moments:
    """The data once it has passed the checks that need no pass over X."""
    if isinstance(X, Moments | Chunks) and any(column is not None for column in given):
        raise TypeError(f"{type(X).__name__} holds its own y, weights and offsets, so pass none to fit")
    if isinstance(X, Moments):
        if not loss.is_quadratic or isinstance(settings.solver, SGD):
            raise ValueError(
                'Moments suit squared loss with solver="auto" or "batch"; for the others, use Chunks'
            )
        return X
    if isinstance(X, Chunks):
        return X._source(loss)
    if is_dask_frame(X):
        return dask_frame_source(X, given, loss)
    X, given = with_names_taken(X, given)
    if isinstance(settings.solver, SGD):
        X = by_rows(X)
    return as_source(X, given, loss, False)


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
    names, width, used = source.names, source.n_features, None
    if isinstance(source, SparseRows) and settings.solver is None and not settings.covariance:
        bounds = settings.penalty.bounds  # which could keep an empty column's coefficient from 0
        if (bounds is None or bounds is POSITIVE) and (used := source.used_columns()) is not None:
            labels = tuple(names[j] if names else j for j in used.tolist())
            source = source.columns(used).changed(names=labels)
    max_narrow = source.max_narrow
    if isinstance(source, Rows):
        max_narrow = min(max_narrow, max(source.n_rows, ALWAYS_NARROW))
        if stochastic:
            check_row_count(source.n_rows)
    if settings.solver is not None and not (settings.tol or settings.covariance):
        max_narrow = min(max_narrow, 32 * (settings.max_iter + 1))  # moments cost about n / 32 passes
    summary = summarise(source, max_narrow) if summarise else source.summarise(max_narrow)
    check_weight(summary.weight)
    check_range(summary, source.names)
    check_slope(loss, summary)
    source = cast(BlockSource, source)
    shares = class_shares(source) if loss.couples_outputs else None
    return Prepared(
        source,
        summary,
        loss,
        source.names if used is None else names,
        shares,
        used,
        0 if used is None else width,
    )
