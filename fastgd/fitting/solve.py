"""The second half of a fit: from prepared data to a problem, and from a solver's iterates to a `Fit`."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arguments.arrays import floats
from ..arguments.optimizers import as_rule
from ..compiler import Array
from ..data.source import Source, check_finite, column_label
from ..errors import ConvergenceWarning, DivergenceError
from ..penalty import Penalty
from ..solvers.descent.batch import batch
from ..solvers.descent.scaled import Descent
from ..solvers.descent.sgd import automatic_sgd, scheduled_sgd
from ..solvers.driver import auto
from ..solvers.problem import Problem
from ..solvers.progress import Iterate
from ..solvers.relax.outliers import despite_outliers
from ..solvers.targets import each_target, in_step, run_ahead
from .covariance import EXACT, check_data, covariance
from .options import Batch, Settings
from .prepare import Prepared
from .progress import ProgressBar
from .results import Fit

MAX_IN_STEP = 1 << 23  # moments, over all the targets that are solved at once


def solve(prepared: Prepared, settings: Settings, theta0: Any = None) -> tuple[Fit, dict[type[Warning], str]]:
    """The fit, and the text of each kind of warning that is due."""
    solver, intercept = settings.solver, settings.intercept
    if solver is not None and getattr(rule := as_rule(solver.optimizer), "has_own_penalties", False):
        raise ValueError(
            f"{rule!r} has penalties that are not J's, so fit cannot take it; use partial_fit or sgd_epoch"
        )
    if settings.covariance:
        check_data(settings.covariance, prepared)
    penalty = prepared.penalty(settings)
    prepared = _narrowed_for_proof(prepared, penalty)
    # The summed form is Σw times the mean form with penalties Σw times smaller.
    factor = prepared.summary.weight if isinstance(solver, Batch) and solver.reduction == "sum" else 1.0
    problem = prepared.problem(penalty.divided(factor), intercept)
    given = start = None if theta0 is None else _given_theta(problem, prepared.n, theta0)
    if given is not None and prepared.used is not None:
        start = given[np.append(0, 1 + prepared.used)]
    if settings.callback is not None:
        settings = settings._replace(callback=np.errstate(**np.geterr())(settings.callback))
    with np.errstate(all="ignore"):  # overflow is looked for where it matters
        latest: list[Iterate] = []  # of each target, if there are several
        iterates = _all_iterates(settings, factor, problem, start, latest)
        last, history = _drive(iterates, prepared, settings, factor)
        theta, status = last.theta, last.status or "max_iter"
        failed = status in ("max_iter", "stalled") and settings.tol and settings.max_iter
        notices: dict[type[Warning], str] = {}
        if failed:
            notices[ConvergenceWarning] = _advice(problem, settings, status, latest)
    if not settings.max_iter and given is not None and not penalty.bounded:
        theta = given[int(not intercept) :].T  # to the bit, which centring and back would not keep
    label = "auto" if solver is None else solver._label(settings.scaling)
    loss = prepared.loss.loss_name
    model = Fit(
        theta.copy(),
        np.array(history),
        status,
        prepared.names,
        has_intercept=intercept,
        loss=loss,
        solver=label,
        has_offset=getattr(prepared.source, "has_offset", False),
        estimated=status == "converged" and not last.bound.proven,
        **prepared.about_levels(settings),
    )
    if settings.covariance:
        notices |= _add_covariance(model, prepared, problem, settings, factor)
    return model, notices


def _add_covariance(
    model: Fit, prepared: Prepared, problem: Problem, settings: Settings, factor: float
) -> dict[type[Warning], str]:
    """Returns the warning that is due, if any. A reference level gets NaN, and none."""
    places = np.arange(prepared.n + 1) if prepared.used is None else np.append(0, 1 + prepared.used)
    theta, first = np.append(model.intercept, model.coef)[places], int(not settings.intercept)
    exact = settings.solver is None and model.converged and settings.tol <= EXACT
    with np.errstate(all="ignore"):
        found, missing, cause = covariance(settings.covariance, problem, theta, model.cost / factor, exact)
    full = np.full((prepared.n + 1,) * 2, np.nan)
    full[np.ix_(places, places)] = found
    model.covariance = full[first:, first:]
    if not missing.any():
        return {}
    names = model.coef_names if model.levels else prepared.names
    listed = [column_label(names, j - 1) if j else "the intercept" for j in places[missing][:10].tolist()]
    listed += ["..."] * int(missing.sum() > 10)
    return {UserWarning: f"the standard error is NaN for {', '.join(listed)}: {cause}"}


def _narrowed_for_proof(prepared: Prepared, penalty: Penalty) -> Prepared:
    """With a kink and a free coefficient, only Newton's step gives a dual point, and it needs the moments."""
    source, n = prepared.source, prepared.summary.n_features
    needed = prepared.loss.has_kink and prepared.summary.wide and np.any(penalty.free)
    if not (needed and source and n <= Source.max_narrow):
        return prepared
    source = source.viewed(lambda rows: rows.changed(max_narrow=n))
    return prepared._replace(source=source, summary=source.summarise(n))


def _given_theta(problem: Problem, n: int, theta0: Any) -> Array:
    given, length = floats("theta0", theta0), n + problem.intercept
    outputs = problem.shape[1:] if problem.summary.n_targets == 1 else (problem.summary.n_targets,)
    if given.shape not in ((), (*outputs, length)):
        layout = "the intercept and then a value" if problem.intercept else "as intercept=False, a value"
        raise ValueError(
            f"theta0 must be one number, or have shape {(*outputs, length)}: {layout} for each feature; "
            f"got shape {given.shape}"
        )
    theta = np.zeros((n + 1, *outputs))
    theta[-length:] = given.T
    check_finite("theta0", theta[-length:].T.ravel(), place="position")
    return theta


def _all_iterates(
    settings: Settings, factor: float, problem: Problem, theta0: Array | None, latest: list[Iterate]
) -> Iterator[Iterate]:
    solve_one, k = functools.partial(_iterates, settings, factor), problem.summary.n_targets
    if k == 1:
        return despite_outliers(problem, solve_one, theta0)
    solvers = (
        despite_outliers(one, solve_one, None if theta0 is None else theta0[:, c])
        for c, one in enumerate(each_target(problem))
    )
    if settings.callback is None and k * problem.summary.scatter.size > MAX_IN_STEP:
        solvers = (run_ahead(solver, settings.max_iter) for solver in solvers)
    return in_step(solvers, latest)


def _iterates(settings: Settings, factor: float, problem: Problem, theta0: Array | None) -> Iterator[Iterate]:
    start, solver = None if theta0 is None else problem.from_raw(theta0), settings.solver
    if solver is None:
        return auto(problem, start, settings.tol)
    shift, scale = solver._shift_and_scale(problem.summary, settings.scaling, factor * problem.penalty.l2)
    descent = Descent(problem, shift, scale, settings.tol, factor)
    if start is None:
        start = problem.baseline.x if solver.lr is None else np.zeros(problem.shape)
    if isinstance(solver, Batch):
        return batch(
            descent,
            start,
            None if solver.lr is None else float(solver.lr),
            solver.atol,
            as_rule(solver.optimizer),
        )
    epochs = solver._epochs(descent)
    return automatic_sgd(epochs, start) if solver.lr is None else scheduled_sgd(epochs, start, solver._lr_at)


def _drive(
    iterates: Iterator[Iterate], prepared: Prepared, settings: Settings, factor: float
) -> tuple[Iterate, list[float]]:
    """The last iterate, with `theta` as the caller gets it, and all the costs."""

    def reported(theta: Array) -> Array:
        return prepared.widened(theta)[int(not settings.intercept) :].T

    history: list[float] = []
    try:
        with contextlib.closing(ProgressBar(settings.progress, settings.max_iter)) as bar:
            for iteration, (theta, cost, status, bound, _) in enumerate(iterates):  # noqa: B007
                history.append(factor * cost)
                if not iteration and not math.isfinite(cost):
                    raise ValueError(
                        "the first cost is not finite: theta0, the offset or a bound is so large that it "
                        "overflows, or the loss is not defined for some y; bring them nearer to 0"
                    )
                bar.show(iteration, history[-1])
                if settings.callback and iteration:
                    answer = settings.callback(iteration, reported(theta).copy(), history[-1])
                    if answer is True or answer is np.True_:
                        status = "callback"
                if status or iteration == settings.max_iter:
                    break
    except DivergenceError as error:
        error.cost_history = np.concatenate([history, error.cost_history])
        raise
    return Iterate(reported(theta), cost, status, bound), history


def _advice(problem: Problem, settings: Settings, status: str, latest: list[Iterate]) -> str:
    if latest:
        columns = [c for c, iterate in enumerate(latest) if iterate.status != "converged"]
        return f"for the columns {columns[:10]} of y, " + _advice(
            next(each_target(problem)), settings, status, []
        )
    if status == "stalled" and problem.survey.source is None:
        return (
            "the features are collinear, or too nearly so for Moments, which cannot go back to the rows. "
            "Drop a redundant column, add l2, or fit the rows or Chunks"
        )
    remedies = (
        ["raise max_iter or tol"] if status == "max_iter" else ["raise tol", "drop nearly collinear columns"]
    )
    if settings.solver is None:
        remedies += ["raise l2", *problem.loss.stall_advice]
    else:
        remedies += ['use scaling="standard"'] * (settings.scaling != "standard")
        remedies += ["use lr=None"] * (settings.solver.lr is not None) + ['use solver="auto"']
    if (spikes := problem.survey.spikes()) is not None and spikes.flagrant.any():
        column = column_label(problem.rows.names, int(spikes.flagrant.argmax()))
        remedies.insert(0, f"remove the huge entries of {column}, which may be fill values")
    cause = (
        f"in max_iter={settings.max_iter} iterations"
        if status == "max_iter"
        else "before rounding stalled it"
    )
    return f"the fit could not prove tol={settings.tol:g} {cause}. To fix it, {'; or '.join(remedies)}"
