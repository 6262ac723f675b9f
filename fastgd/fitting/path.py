"""`fit_path`."""

import contextlib
from typing import Any, cast

import numpy as np

from ..arguments.arrays import floats
from ..arguments.labels import check_indexes
from ..arguments.numbers import flag, number, whole
from ..arguments.targets import LARGEST, checked_loss, refuse_outside
from ..compiler import Array
from ..errors import ConvergenceWarning, warn
from ..penalty import Penalty
from ..solvers.path import along, least_l1_for_zeros
from ..solvers.problem import Problem
from .folds import Folds
from .options import checked_settings
from .path_result import Path
from .prepare import prepare
from .progress import ProgressBar
from .solve import as_problem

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
    problem: Problem, penalties: list[Penalty], tol: float, bar: ProgressBar, done: int
) -> tuple[Array, list[Array], list[str]]:
    """Each penalty's `theta` with an intercept, its costs and its status."""
    count = len(penalties)
    theta, histories, statuses = np.empty((count, problem.n + 1)), [np.empty(0)] * count, [""] * count
    for step, (place, last, costs) in enumerate(along(problem, penalties, tol), done * count + 1):
        theta[place], histories[place], statuses[place] = last.theta, costs, last.status or "max_iter"
        bar.show(step, last.cost)
    return theta, histories, statuses


def fit_path(
    X: Any,
    y: Any = None,
    *,
    l1: Any = None,
    l2: Any = 0.0,
    n_penalties: int = 100,
    min_ratio: float = 1e-3,
    folds: Any = None,
    rng: np.random.Generator | int | None = None,
    loss: Any = "squared",
    positive: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
    intercept: bool = True,
    tol: float = 1e-8,
    progress: bool | None = None,
) -> Path:
    """One `fit` for each penalty, with the same promise, for one output and a smooth loss.

    Parameters
    ----------
    X, y, loss, positive, sample_weight, offset, intercept, tol, progress
        As in `fit`.
    l1, l2 : float or sequence
        One of them may be a sequence, which is kept in its order. With `l1=None` it falls geometrically
        from the least value that zeroes every coefficient, unless `l2` is a sequence: then it is 0.
    n_penalties : int
    min_ratio : float
        For `l1=None`, how many values, and the last as a share of the first.
    folds : int, array of shape (m,), or list of (train, test), optional
        For cross-validation: a number of random folds, a fold's label for each row, or row numbers.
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
    (array([2.375  , 0.2375 , 0.02375]), array([0, 2, 2]))
    """
    formula = checked_loss(loss)
    if formula.has_kink or formula.couples_outputs:
        raise ValueError(
            f"fit_path needs a smooth loss of one output; for {formula.loss_name}, loop over fit"
        )
    settings = checked_settings(formula, "auto", intercept, None, None, tol, progress=progress)
    shares, ridges, positive = _falling(n_penalties, min_ratio), _grid("l2", l2), flag("positive", positive)
    lassos = _grid("l1", 0.0 if l1 is None else l1)
    if lassos.ndim and ridges.ndim:
        raise ValueError("only one of l1 and l2 may be a sequence; call fit_path for each value of the other")
    if folds is None and rng is not None:
        raise ValueError("rng draws the folds, so it needs folds=")
    check_indexes(X=X, y=y, sample_weight=sample_weight, offset=offset, folds=folds)
    splits = None if folds is None else Folds(folds, rng)
    prepared = prepare(X, (y, sample_weight, offset), formula, settings, splits.summarise if splits else None)
    if prepared.summary.n_targets > 1:
        raise ValueError("fit_path is for one output; call it for each column of y")
    problem = as_problem(prepared, Penalty(positive=positive), settings.intercept)
    with np.errstate(all="ignore"):
        if l1 is None and not ridges.ndim:
            lassos = shares * least_l1_for_zeros(problem)
        lassos, ridges = np.array(np.broadcast_arrays(lassos.ravel(), ridges.ravel()))
        penalties = [Penalty(*pair, positive) for pair in zip(lassos.tolist(), ridges.tolist(), strict=True)]
        total = len(penalties) * (1 + (splits.count if splits else 0))
        with contextlib.closing(ProgressBar(settings.progress, total)) as bar:
            theta, histories, statuses = _fits(problem, penalties, settings.tol, bar, 0)
            failed, held_out = np.not_equal(statuses, "converged"), []
            for fold, part in enumerate(splits.problems(problem) if splits else ()):
                models, _, outcomes = _fits(part, penalties, settings.tol, bar, 1 + fold)
                failed |= np.not_equal(outcomes, "converged")
                held_out.append(cast(Folds, splits).held_out_costs(fold, problem, models))
    if failed.any() and settings.tol:
        name, values = ("l2", ridges) if np.ptp(ridges) else ("l1", lassos)
        listed = ", ".join(f"{value:.4g}" for value in values[failed][:10]) + ", ..." * int(failed.sum() > 10)
        warn(
            f"the fit{', or that of a fold,' * bool(splits)} could not prove tol={settings.tol:g} at "
            f"{name} = {listed}. To fix it, raise tol or the penalties; or drop nearly collinear columns",
            ConvergenceWarning,
        )
    about = {"has_intercept": settings.intercept, "loss": formula.loss_name, "solver": "auto"}
    return Path(
        (lassos, ridges),
        theta[:, int(not settings.intercept) :],
        (histories, statuses),
        np.array(held_out) if held_out else None,
        prepared.names,
        about | {"has_offset": getattr(prepared.source, "has_offset", False)},
    )
