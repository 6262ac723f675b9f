"""`fit_path`."""

import contextlib
import itertools
from concurrent.futures import CancelledError
from typing import Any, cast

import numpy as np

from ..arguments.arrays import floats
from ..arguments.categories import checked_categorical
from ..arguments.numbers import number, whole
from ..arguments.sources import with_labels_taken
from ..arguments.targets import LARGEST, checked_loss, refuse_outside
from ..compiler import Array
from ..data.cores import get_num_threads
from ..data.threads import for_each
from ..errors import ConvergenceWarning, warn
from ..solvers.path import along, least_l1_for_zeros
from ..solvers.problem import Problem
from ..solvers.progress import Iterate
from .folds import Folds
from .options import checked_settings
from .path_result import Path
from .penalties import checked_penalty, free_categories
from .prepare import loaded, prepare
from .progress import ProgressBar

MAX_PENALTIES = 10_000


def _grid(name: str, values: Any) -> Array:
    grid = floats(name, values).astype(np.float64)
    if grid.ndim > 1 or not 1 <= grid.size <= MAX_PENALTIES:
        raise ValueError(
            f"{name} must be a number, or from 1 to {MAX_PENALTIES:,} of them; got shape {grid.shape}"
        )
    if not (np.isfinite(grid) & (grid >= 0)).all():
        refuse_outside(f"{name} must be finite and at least 0", grid.ravel(), 0.0, LARGEST, "position")
    return grid


def _falling(n_penalties: Any, min_ratio: Any) -> Array:
    if not 1 <= whole("n_penalties", n_penalties) <= MAX_PENALTIES:
        raise ValueError(f"n_penalties must be from 1 to {MAX_PENALTIES:,}; got {n_penalties}")
    if not 0 < number("min_ratio", min_ratio) <= 1:
        raise ValueError(f"min_ratio must be above 0 and at most 1; got {min_ratio}")
    return np.geomspace(1, float(min_ratio), n_penalties)


def _fits(
    unit: Problem, grid: Array, tol: float, bar: ProgressBar, start: Array | None = None
) -> tuple[Array, list[Iterate], list[Array]]:
    """For each column (l1, l2) of the grid: `theta` with an intercept, the last iterate, and the costs."""
    count = grid.shape[1]
    theta = np.empty((count, *unit.shape))
    ends = cast(list[Iterate], [None] * count)
    histories = [np.empty(0)] * count
    for place, last, costs in along(unit, grid[0], grid[1], tol, start):
        theta[place], histories[place] = last.theta, costs
        ends[place] = Iterate(theta[place], last.cost, last.status or "max_iter", last.bound)
        bar.advance(last.cost)
    return theta, ends, histories


def _failed(ends: list[Iterate]) -> Array:
    return np.array([end.status != "converged" for end in ends])


def _listed(values: Any) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:10]) + ", ..." * (len(values) > 10)


def _validate(splits: Folds, unit: Problem, grid: Array, tol: float, bar: ProgressBar) -> tuple[Array, Array]:
    """Each fold's held-out costs, and the penalties at which some fold has no proof."""
    costs = np.full((splits.count, grid.shape[1]), np.nan)
    failed = np.zeros((splits.count, grid.shape[1]), bool)
    lacking, problems = [], enumerate(splits.problems(unit))

    def validate(fold: int, part: Problem | None) -> None:
        if part is None:
            lacking.append(fold)
            return
        try:
            with contextlib.suppress(CancelledError):
                models, ends, _ = _fits(part, grid, tol, bar)
                costs[fold], failed[fold] = splits.held_out_costs(fold, unit, models), _failed(ends)
        except BaseException:
            bar.close()  # which cancels the other folds
            raise

    # On wide data the kernels take much of the time, and release the GIL. Other folds would only queue.
    while batch := list(itertools.islice(problems, get_num_threads() if unit.summary.wide else 1)):
        for_each(lambda k: validate(*batch[k]), len(batch))
    cause = "lack a class or have no events, so they have no finite minimum. Stratify the folds"
    if len(lacking) == splits.count:
        raise ValueError(f"the training rows of every fold {cause}")
    if lacking:
        warn(f"fold {_listed(sorted(lacking))} is left out of best: the training rows {cause}", UserWarning)
    return costs, np.asarray(failed.any(axis=0))


def _checked_ratio(l1_ratio: Any, l2: Any) -> float:
    """l2 for each unit of l1."""
    if not 0 < (ratio := number("l1_ratio", l1_ratio)) <= 1:
        raise ValueError(f"l1_ratio must be above 0 and at most 1; got {l1_ratio}. For a ridge path, give l2")
    if l2 is not None:
        raise ValueError("l1_ratio sets l2 at each penalty, so give only one of them")
    return (1 - ratio) / ratio


def fit_path(
    X: Any,
    y: Any = None,
    *,
    l1: Any = None,
    l2: Any = None,
    l1_ratio: float | None = None,
    n_penalties: int = 100,
    min_ratio: float = 1e-3,
    folds: Any = None,
    rng: np.random.Generator | int | None = None,
    loss: Any = "squared",
    positive: bool = False,
    penalty_factor: Any = None,
    standardize_penalty: bool | None = None,
    bounds: Any = None,
    categorical: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    intercept: bool = True,
    tol: float = 1e-8,
    progress: bool | None = None,
) -> Path:
    """One `fit` for each penalty, with the same promise, for softmax or a smooth loss of one output.

    Parameters
    ----------
    X, y, loss, positive, penalty_factor, bounds, categorical, sample_weight, offset, intercept, tol, progress
        As in `fit`.
    l1, l2 : float or sequence
        One of them may be a sequence, which is kept in its order. With `l1=None` it falls geometrically
        from the least value that zeroes every penalised coefficient, unless `l2` is a sequence: then it is 0.
    l1_ratio : float, optional
        Makes an elastic net, with l2 = l1·(1 − l1_ratio) / l1_ratio at each penalty.
    standardize_penalty : bool, optional
        As in `fit`. None means True, unless `l1` or `l2` is given.
    n_penalties : int
    min_ratio : float
        For `l1=None`, how many values, and the last as a share of the first.
    folds : int, array of shape (m,), str, list of (train, test) or scikit-learn splitter, optional
        For cross-validation: a number of random folds, a fold's label for each row, the name of a column
        of such labels, or row numbers.
        The rows must be in memory.
    rng : numpy.random.Generator or int, optional
        Draws the random folds.

    Returns
    -------
    Path

    Warns
    -----
    ConvergenceWarning
        Once, naming the penalties at which a fit could not prove `tol`.

    Examples
    --------
    >>> path = fastgd.fit_path([[1, 1], [2, 1], [3, 0], [4, 0]], [8, 7, 3, 3], n_penalties=3, min_ratio=0.01)
    >>> path.l1.round(5), (path.coef != 0).sum(axis=1)
    (array([2.25  , 0.225 , 0.0225]), array([0, 2, 2]))
    """
    formula = checked_loss(loss)
    if formula.has_kink:
        raise ValueError(f"fit_path needs a smooth loss; for {formula.loss_name}, loop over fit")
    standardize = l1 is None and l2 is None if standardize_penalty is None else standardize_penalty
    options = checked_penalty(1.0, 1.0, positive, penalty_factor, standardize, bounds)
    settings = checked_settings(formula, "auto", intercept, None, None, tol, options, progress=progress)
    shares = _falling(n_penalties, min_ratio)
    ridge_share = 0.0 if l1_ratio is None else _checked_ratio(l1_ratio, l2)
    lassos, ridges = _grid("l1", 0.0 if l1 is None else l1), _grid("l2", 0.0 if l2 is None else l2)
    if lassos.ndim and ridges.ndim:
        raise ValueError("only one of l1 and l2 may be a sequence; call fit_path for each value of the other")
    if folds is None and rng is not None:
        raise ValueError("rng draws the folds, so it needs folds=")
    listed = checked_categorical(categorical)
    X, given, folds = with_labels_taken(X, (y, sample_weight, offset), "folds", folds, listed)
    splits = None if folds is None else Folds(folds, rng)
    source = loaded(X, given, formula, settings, listed)
    prepared = prepare(source, formula, settings, splits.summarise if splits else None)
    if prepared.summary.n_targets > 1:
        raise ValueError("fit_path is for one output; call it for each column of y")
    unit, start = prepared.problem(prepared.penalty(settings), settings.intercept), None
    with np.errstate(all="ignore"):
        if l1 is None and not ridges.ndim:
            if unit.baseline.coef is not None:
                raise ValueError("the automatic grid needs 0 within the bounds; give l1 yourself")
            top, start = least_l1_for_zeros(unit)
            lassos = shares * top
        grid = np.array(np.broadcast_arrays(lassos.ravel(), ridges.ravel() + ridge_share * lassos.ravel()))
        total = grid.shape[1] * (1 + (splits.count if splits else 0))
        with contextlib.closing(ProgressBar(settings.progress, total)) as bar:
            theta, ends, histories = _fits(unit, grid, settings.tol, bar, start)
            held_out, failed = _validate(splits, unit, grid, settings.tol, bar) if splits else (None, False)
    if (failed := failed | _failed(ends)).any() and settings.tol:
        name, values = ("l1", grid[0]) if np.ptp(grid[0]) or not np.ptp(grid[1]) else ("l2", grid[1])
        warn(
            f"the fit{', or that of a fold,' * bool(splits)} could not prove tol={settings.tol:g} at "
            f"{name} = {_listed(values[failed])}. To fix it, raise tol or the penalties; or drop nearly "
            "collinear columns",
            ConvergenceWarning,
        )
    about = {"has_intercept": settings.intercept, "loss": formula.loss_name, "solver": "auto"}
    theta = prepared.widened(np.moveaxis(theta, 1, 0))
    if categories := prepared.categories:  # where nothing is penalised, more of them have a reference
        free = free_categories(categories, prepared.by_column(settings).times(0.0, 0.0))
        for place in np.flatnonzero(~grid.any(axis=0)):
            categories.hold_references(theta[:, place], free, settings.intercept)
    theta = np.moveaxis(theta[int(not settings.intercept) :], 0, -1)
    return Path(
        (grid[0], grid[1]),
        np.ascontiguousarray(theta),
        (histories, [str(end.status) for end in ends], [not end.bound.proven for end in ends]),
        (held_out, np.array(splits.weights) if splits else None),
        prepared.names,
        about
        | {"has_offset": getattr(prepared.source, "has_offset", False)}
        | prepared.about_levels(settings),
        options.standardize,
    )
