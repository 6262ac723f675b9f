"""`fit`: from the caller's arguments to a problem, and from a solver's iterates to a `Fit`."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arguments.arrays import choose, describe, flag, floats, whole
from ..arguments.checks import check_weight, checked_loss, checked_rate
from ..arguments.sources import as_source, for_fitting
from ..data.source import Names, Rows, Source, check_finite
from ..data.summary import Array, Summary
from ..errors import ConvergenceWarning, DivergenceError
from ..losses import HUBER, SQUARED, Huber, Loss
from ..ops.sgd import check_row_count
from ..solvers.auto import auto
from ..solvers.batch import batch
from ..solvers.descent import Descent
from ..solvers.problem import Iterate, Problem
from ..solvers.sgd import automatic_sgd, scheduled_sgd
from .options import SGD, Batch, non_negative
from .progress import Progress
from .results import Fit
from .scaler import check_range, checked_scaling, shift_and_scale
from .streams import Chunks, Moments

Solver = Batch | SGD | None  # None is "auto"
Callback = Callable[[int, Array, float], Any]
SOLVERS: dict[str, Solver] = {"auto": None, "batch": Batch(), "sgd": SGD()}
DEFAULTS: dict[type, tuple[float, int]] = {
    type(None): (1e-10, 1000),
    Batch: (1e-6, 10_000),
    SGD: (1e-3, 1000),
}
ALWAYS_NARROW = 512  # features, however few the rows


class Survey(NamedTuple):
    source: Source | None
    summary: Summary
    names: Names


def fit(
    X: Any, y: Any = None, *, solver: str | Batch | SGD = "auto", loss: str | Huber = "squared",
    l1: float = 0.0, l2: float = 0.0, positive: bool = False, sample_weight: Any = None,
    intercept: bool = True, scaling: str | None = "standard", theta0: Any = None,
    max_iter: int | None = None, tol: float | None = None, callback: Callback | None = None,
    progress: bool | None = None,
) -> Fit:  # fmt: skip
    """Minimises J on raw data: an array, a dataframe, a sparse matrix, `Moments` or `Chunks`.

    `converged` in the result promises J − J* ≤ tol × J₀, where J₀ is the best constant's cost.
    `scaling` changes the path of `Batch` and `SGD`, never the problem: `theta0`, the penalties and
    every result are in the caller's units.
    """
    chosen = (
        solver
        if isinstance(solver, Batch | SGD)
        else choose("solver", solver, SOLVERS, ", a Batch or an SGD")
    )
    code, l1, l2 = checked_loss(loss), non_negative("l1", l1), non_negative("l2", l2)
    positive, intercept = flag("positive", positive), flag("intercept", intercept)
    tol = DEFAULTS[type(chosen)][0] if tol is None else non_negative("tol", tol)
    max_iter = DEFAULTS[type(chosen)][1] if max_iter is None else whole("max_iter", max_iter)
    if max_iter < 0:
        raise ValueError(f"max_iter must be at least 0; got {max_iter}")
    checked_scaling(scaling)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (iteration, theta, cost); got {describe(callback)}")
    if isinstance(chosen, SGD) and (l1 or positive):
        raise ValueError('SGD takes neither l1 nor positive; use solver="auto" or "batch"')
    bar = Progress(None if progress is None else flag("progress", progress), max_iter)

    source, summary, names = survey(X, y, sample_weight, code, chosen, None if tol else max_iter)
    # The summed form is Σw times the mean form with penalties Σw times smaller.
    factor = summary.weight if isinstance(chosen, Batch) and chosen.reduction == "sum" else 1.0
    problem = Problem(source, summary, code, l1 / factor, l2 / factor, positive, intercept)
    given = None if theta0 is None else _given_theta(problem, theta0)
    if callback is not None:
        callback = np.errstate(**np.geterr())(callback)
    with contextlib.closing(bar), np.errstate(all="ignore"):  # overflow is looked for where it matters
        iterates = _iterates(problem, chosen, scaling, given, tol, factor)
        theta, history, status = _drive(iterates, factor, intercept, max_iter, callback, bar)
    if not max_iter and given is not None and not positive:
        theta = given[int(not intercept) :]  # to the bit, which centring and back would not keep
    if status in ("max_iter", "stalled") and tol and max_iter:
        warnings.warn(
            _advice(problem, chosen, scaling, status, max_iter, tol), ConvergenceWarning, stacklevel=2
        )
    kind = str(loss) if isinstance(loss, str) else "Huber"
    return Fit(
        theta, np.array(history), status, names, has_intercept=intercept, loss=kind, solver=_label(chosen)
    )


def survey(
    X: Any, y: Any, weights: Any, loss: Loss, solver: Solver, planned_steps: int | None = None
) -> Survey:
    """Checks the data, and makes the first pass over it."""
    if isinstance(X, Survey):  # an estimator has, to keep the summary
        return X
    if isinstance(X, Moments | Chunks) and (y is not None or weights is not None):
        raise TypeError(f"{type(X).__name__} holds its own y and weights, so pass neither to fit")
    if isinstance(X, Moments):
        if loss[0] != SQUARED or isinstance(solver, SGD):
            raise ValueError(
                'Moments suit squared loss with solver="auto" or "batch"; for the others, use Chunks'
            )
        if X._summary is None:
            raise ValueError("the Moments are empty; add rows with update(X, y)")
        return Survey(None, X._summary, X._names)
    source = X._source(loss) if isinstance(X, Chunks) else for_fitting(as_source(X, y, weights, loss))
    if isinstance(solver, SGD):
        source.chunks()  # refused at once by a source that cannot run an epoch
    max_narrow = source.max_narrow
    if isinstance(source, Rows):
        max_narrow = min(max_narrow, max(source.n_rows, ALWAYS_NARROW))
        if isinstance(solver, SGD):
            check_row_count(source.n_rows)
    if solver is not None and planned_steps is not None:
        max_narrow = min(max_narrow, 32 * (planned_steps + 1))  # moments cost about n / 32 passes
    summary = source.summarise(max_narrow)
    check_weight(summary.weight)
    check_range(summary, source.names)
    return Survey(source, summary, source.names)


def _given_theta(problem: Problem, theta0: Any) -> Array:
    given, length = floats("theta0", theta0), problem.n + problem.intercept
    if given.shape not in ((), (length,)):
        raise ValueError(f"theta0 must be one number, or have shape ({length},); got shape {given.shape}")
    theta = np.zeros(problem.n + 1)
    theta[-length:] = given
    check_finite("theta0", theta[-length:], place="position")
    return theta


def _iterates(
    problem: Problem, solver: Solver, scaling: str | None, theta0: Array | None, tol: float, factor: float
) -> Iterator[Iterate]:
    start = None if theta0 is None else problem.from_raw(theta0)
    if solver is None:
        return auto(problem, start, tol)
    descent, lr = Descent(problem, *shift_and_scale(problem.summary, scaling), tol, factor), solver.lr
    if start is None:
        start = problem.constant if lr is None else np.zeros(problem.n + 1)
    if isinstance(solver, Batch):
        return batch(descent, start, None if lr is None else checked_rate(lr), solver.atol)
    epochs = solver._epochs(descent)
    return automatic_sgd(epochs, start) if lr is None else scheduled_sgd(epochs, start, solver._rate)


def _drive(
    iterates: Iterator[Iterate],
    factor: float,
    intercept: bool,
    max_iter: int,
    callback: Callback | None,
    bar: Progress,
) -> tuple[Array, list[float], str]:
    history: list[float] = []
    try:
        for iteration, (theta, cost, status) in enumerate(iterates):
            theta = theta[int(not intercept) :]
            history.append(factor * cost)
            if not iteration and not math.isfinite(cost):
                raise ValueError("theta0 is so large that its cost overflows; start nearer to 0")
            bar.show(iteration, history[-1])
            if callback and iteration:
                answer = callback(iteration, theta.copy(), history[-1])
                if answer is True or answer is np.True_:
                    status = "callback"
            if status or iteration == max_iter:
                break
    except DivergenceError as error:
        error.cost_history = np.concatenate([history, error.cost_history])
        raise
    return theta, history, status or "max_iter"


def _label(solver: Solver) -> str:
    if solver is None:
        return "auto"
    rate = (
        "" if solver.lr is None else ", scheduled lr" if callable(solver.lr) else f", lr={float(solver.lr):g}"
    )
    return type(solver).__name__ + rate


def _advice(
    problem: Problem, solver: Solver, scaling: str | None, status: str, max_iter: int, tol: float
) -> str:
    if status == "stalled" and problem.source is None:
        return (
            "the features are collinear, or too nearly so for Moments, which cannot go back to the rows. "
            "Drop a redundant column, add l2, or fit the rows or Chunks"
        )
    remedies = (
        ["raise max_iter or tol"] if status == "max_iter" else ["raise tol", "drop nearly collinear columns"]
    )
    if solver is None:
        remedies += ["raise l2"] + ["raise delta, which is in the units of y"] * (problem.loss[0] == HUBER)
    else:
        remedies += ['use scaling="standard"'] * (scaling != "standard") + ["use lr=None"] * (
            solver.lr is not None
        )
        remedies.append('use solver="auto"')
    cause = f"in max_iter={max_iter} iterations" if status == "max_iter" else "before rounding stalled it"
    return f"the fit could not prove tol={tol:g} {cause}. To fix it, {'; or '.join(remedies)}"
