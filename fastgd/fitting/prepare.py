"""The first half of a fit: check the data, and make the first pass over it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..arguments.labels import by_rows
from ..arguments.random import check_row_count
from ..arguments.sources import as_source, dask_frame_source, is_dask_frame, with_names_taken
from ..arguments.targets import Given, check_weight
from ..compiler import Array
from ..data.rows import Rows
from ..data.source import Blocks, Names, Source, in_sequence
from ..data.summary import Summary
from ..losses import Loss
from ..solvers.softmax.problem import class_shares
from .chunks import Chunks
from .moments import Moments
from .options import SGD, Batch, Settings
from .scaler import check_range
from .slopes import check_slope

ALWAYS_NARROW = 512  # features, however few the rows
Summarise = Callable[[Source, int], Summary]  # in place of `Source.summarise`


class Prepared(NamedTuple):
    """Data that is ready to be solved, as often as needed."""

    source: Source | None  # None where only the summary is left of the rows
    summary: Summary
    loss: Loss
    names: Names = None
    shares: Array | None = None  # of the weight by class, for softmax


def prepare(
    X: Any, given: Given, loss: Loss, settings: Settings, summarise: Summarise | None = None
) -> Prepared:
    if isinstance(X, Moments | Chunks) and any(column is not None for column in given):
        raise TypeError(f"{type(X).__name__} holds its own y, weights and offsets, so pass none to fit")
    if isinstance(X, Moments):
        if not loss.is_quadratic or isinstance(settings.solver, SGD):
            raise ValueError(
                'Moments suit squared loss with solver="auto" or "batch"; for the others, use Chunks'
            )
        if summarise:
            raise TypeError("folds needs rows in memory, and Moments have none")
        if X._summary is None:
            raise ValueError("the Moments are empty; add rows with update(X, y)")
        return Prepared(None, X._summary, loss, X._names)
    if isinstance(X, Chunks):
        return survey(X._source(loss), loss, settings, summarise)
    if is_dask_frame(X):
        return survey(dask_frame_source(X, given, loss), loss, settings, summarise)
    X, given = with_names_taken(X, given)
    if isinstance(settings.solver, SGD):
        X = by_rows(X)
    return survey(as_source(X, given, loss, False), loss, settings, summarise)


def survey(source: Source, loss: Loss, settings: Settings, summarise: Summarise | None = None) -> Prepared:
    source, stochastic = source.for_fitting(loss), isinstance(settings.solver, SGD)
    if stochastic:
        in_sequence(source)
    if loss.has_kink and (isinstance(settings.solver, Batch) or not source.on_host):
        raise ValueError(
            f'{loss.loss_name} loss has a kink, so fit takes it with solver="auto" or "sgd", '
            "and not with Batch or on a GPU"
        )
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
    shares = class_shares(source) if loss.couples_outputs and isinstance(source, Blocks) else None
    return Prepared(source, summary, loss, source.names, shares)
