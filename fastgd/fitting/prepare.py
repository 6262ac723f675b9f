"""The first half of a fit: check the data, and make the first pass over it."""

from typing import Any, NamedTuple

from ..arguments.labels import by_name, by_rows
from ..arguments.random import check_row_count
from ..arguments.sources import as_source, dask_frame_source, for_fitting, is_dask_frame
from ..arguments.targets import check_weight
from ..data.rows import Rows
from ..data.source import Names, Source, in_sequence
from ..data.summary import Summary
from ..losses import Loss
from .chunks import Chunks
from .moments import Moments
from .options import SGD, Settings
from .scaler import check_range
from .slopes import check_slope

ALWAYS_NARROW = 512  # features, however few the rows


class Prepared(NamedTuple):
    """Data that is ready to be solved, as often as needed."""

    source: Source | None  # None where only the summary is left of the rows
    summary: Summary
    loss: Loss
    names: Names = None


def prepare(X: Any, y: Any, sample_weight: Any, loss: Loss, settings: Settings) -> Prepared:
    if isinstance(X, Moments | Chunks) and (y is not None or sample_weight is not None):
        raise TypeError(f"{type(X).__name__} holds its own y and weights, so pass neither to fit")
    if isinstance(X, Moments):
        if not loss.is_quadratic or isinstance(settings.solver, SGD):
            raise ValueError(
                'Moments suit squared loss with solver="auto" or "batch"; for the others, use Chunks'
            )
        if X._summary is None:
            raise ValueError("the Moments are empty; add rows with update(X, y)")
        return Prepared(None, X._summary, loss, X._names)
    if isinstance(X, Chunks):
        return survey(X._source(loss), loss, settings)
    if is_dask_frame(X):
        return survey(dask_frame_source(X, y, sample_weight, loss), loss, settings)
    X, y, sample_weight = by_name(X, y=y, sample_weight=sample_weight)
    if isinstance(settings.solver, SGD):
        X = by_rows(X)
    return survey(as_source(X, y, sample_weight, loss, False), loss, settings)


def survey(source: Source, loss: Loss, settings: Settings) -> Prepared:
    source, stochastic = for_fitting(source), isinstance(settings.solver, SGD)
    if stochastic:
        in_sequence(source)
    max_narrow = source.max_narrow
    if isinstance(source, Rows):
        max_narrow = min(max_narrow, max(source.n_rows, ALWAYS_NARROW))
        if stochastic:
            check_row_count(source.n_rows)
    if settings.solver is not None and not settings.tol:
        max_narrow = min(max_narrow, 32 * (settings.max_iter + 1))  # moments cost about n / 32 passes
    summary = source.summarise(max_narrow)
    check_weight(summary.weight)
    check_range(summary, source.names)
    check_slope(loss, summary)
    return Prepared(source, summary, loss, source.names)
