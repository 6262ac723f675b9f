"""Many small fits in one call."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments.numbers import flag, non_negative
from ..arguments.targets import checked_loss
from ..compiler import Array
from ..data.chunks import naming
from ..data.summary import EXACT_UP_TO, FLOAT64_ROUNDING
from ..data.threads import map_reduce
from ..errors import ConvergenceWarning, warn
from ..kernels.small import errors, fits
from ..kernels.small.fits import FINAL_COST, NO_WEIGHT, NOT_FINITE, REPORT, STATUS, WITH_ERRORS, Results
from ..kernels.small.newton import EPS, PROVEN, UNPROVEN, Options
from ..kernels.tasks import SERIAL_WORK
from ..kernels.triangular.many import solve_many
from ..kernels.triangular.triangle import Model
from ..losses import Loss
from ..ops.minimize import MAX_CONDITION
from ..solvers.models.whitening import FLOOR
from .covariance import EXACT, check_request
from .fits import Fits
from .options import Settings, checked_settings
from .penalties import PenaltyOptions
from .prepare import prepare
from .progress import ProgressBar
from .solve import solve
from .stacks import Stack, as_stack

# A kernel's time is cubic in n, and Ctrl-C must wait for it. So a problem of more operations goes to `fit`.
MAX_WORK, MAX_WIDE_WORK = 1 << 28, 1 << 23  # the second with fewer rows than features
MAX_STEPS = 50
ERRORS = {None: errors.NONE, "classic": errors.CLASSIC, "robust": errors.ROBUST}


def checked_model(intercept: Any, l2: Any, rounding: Any, X: Array) -> Model:
    """Whole numbers that their dtype holds exactly have no rounding. It is too small to matter in 0 and 1."""
    rounding, first = np.full(X.shape[-1], rounding), X[(0,) * (X.ndim - 1)]
    for j in np.flatnonzero(
        (rounding > FLOAT64_ROUNDING) & ~(np.abs(first) <= 1) & ~(first > np.floor(first))
    ):
        if not ((X[..., j] > np.floor(X[..., j])) | (np.abs(X[..., j]) > EXACT_UP_TO / rounding[j])).any():
            rounding[j] = FLOAT64_ROUNDING
    return Model(flag("intercept", intercept), non_negative("l2", l2), FLOOR, rounding)


def _by_rotations(stack: Stack, settings: Settings, results: Results) -> Callable[[slice], None]:
    """Least squares needs no iteration, and no proof."""
    X = stack.problems.X if stack.table is None else stack.table.X
    model = checked_model(settings.intercept, settings.penalty.l2, stack.rounding, X)

    def run(part: slice) -> None:
        theta, report = results.theta[part], results.report[part]
        solve_many(
            stack.part(part), model, theta, report[:, FINAL_COST], finite := np.empty(len(theta), bool)
        )
        status = np.where(np.isnan(report[:, FINAL_COST]), NO_WEIGHT, PROVEN)
        report[:, STATUS] = np.where(finite & ~np.isinf(theta[:, 0]), status, NOT_FINITE)

    return run


def _by_newton(stack: Stack, loss: Loss, settings: Settings, results: Results) -> Callable[[slice], None]:
    tol = min(settings.tol, EXACT) if settings.covariance else settings.tol
    rounding = np.array(stack.rounding, ndmin=1)
    options = Options(settings.penalty.l2, tol, MAX_STEPS, MAX_CONDITION, EPS)
    kind = ERRORS[settings.covariance]
    return lambda part: fits.fit_each(
        stack.part(part), rounding, loss, options, kind, Results._make(a[part] for a in results)
    )


def _run_kernels(stack: Stack, loss: Loss, settings: Settings, results: Results, bar: ProgressBar) -> None:
    """On each problem that one of them takes."""
    n, rows = stack.problems.X.shape[2], stack.problems.stops - stack.problems.starts
    work = (rows + n) * float(n + 2) ** 2
    if loss.is_quadratic and not settings.covariance:
        run = _by_rotations(stack, settings, results)
    elif (
        n > fits.MAX_FEATURES
        or loss.has_kink
        or loss.couples_outputs
        or (settings.covariance and loss.has_flat_regions)
    ):
        return
    else:
        run, work = _by_newton(stack, loss, settings, results), 4 * (work + 50 * rows)
    large = work > np.where(rows < n, MAX_WIDE_WORK, MAX_WORK)
    task = np.cumsum(np.where(large, 0, work)) // (4 * SERIAL_WORK)
    edges = [0, *(1 + np.flatnonzero((np.diff(task) > 0) | np.diff(large))).tolist(), len(rows)]
    parts = [slice(*pair) for pair in itertools.pairwise(edges) if not large[pair[0]]]

    def solve_part(number: int) -> slice:
        run(parts[number])
        return parts[number]

    def show(_: Any, part: slice) -> None:
        bar.show(part.stop, results.report[part.stop - 1, FINAL_COST])

    if parts:
        map_reduce(solve_part, len(parts), show, None)


def _refuse_values(stack: Stack, loss: Loss, p: int) -> None:
    if stack.table is not None:
        stack.table.check_finite()
    with naming(stack.label(p)):
        stack.rows(p, loss).check_finite()
        raise ValueError("its values are too large or too small to be squared in float64; change their units")


def _by_general_route(stack: Stack, p: int, loss: Loss, settings: Settings, results: Results) -> bool:
    """Returns whether it lacks a standard error that it should have."""
    theta, stderr, report = results
    with naming(stack.label(p)):
        if not (rows := stack.rows(p, loss)).counted.any():
            report[p, STATUS] = NO_WEIGHT
            return False
        model, notices = solve(prepare(rows, loss, settings), settings)
        if model.theta.shape != theta.shape[1:]:
            raise ValueError(
                f"it has {len(model.theta)} classes, but softmax needs all {theta.shape[1]} in each problem"
            )
    theta[p], report[p, STATUS], report[p, FINAL_COST] = model.theta, PROVEN * model.converged, model.cost
    if settings.covariance:
        stderr[p] = model.stderr
    return UserWarning in notices


def _listed(stack: Stack, places: Array) -> str:
    return ", ".join(map(stack.label, places[:10].tolist())) + f" and {len(places) - 10:,} more" * (
        len(places) > 10
    )


def fit_many(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    intercept: bool = True,
    covariance: str | None = None,
    tol: float | None = None,
    progress: bool | None = None,
) -> Fits:
    """What `fit` would reach on each of k dense problems, on all threads.

    Parameters
    ----------
    X : array of shape (k, m, n), or with `groups` an array or table of shape (m, n)
        For a bootstrap, pass `np.broadcast_to(X, (k, m, n))` with weights, which copies nothing.
    y : array of shape (k, m) or (m,)
    groups : array of shape (m,), optional
        A label for each row, in any order. With a table, it and y, weights and offset may be column names.
    loss, l2, sample_weight, offset, intercept, covariance, tol, progress
        As in `fit`, for each problem. Softmax and the losses with a kink take as long as a loop over `fit`.

    Returns
    -------
    Fits

    Warns
    -----
    ConvergenceWarning
        Once, naming the problems that could not prove `tol`.

    Examples
    --------
    >>> fastgd.fit_many([0, 1, 0, 1], [0, 2, 5, 4], groups=[7, 7, 8, 8]).coef.round(9)
    array([[ 2.],
           [-1.]])
    """
    formula, penalty = checked_loss(loss), PenaltyOptions(l2=non_negative("l2", l2))
    settings = checked_settings(formula, "auto", intercept, None, None, tol, penalty, progress=progress)
    if covariance is not None:
        check_request(covariance, formula, penalty)
        settings = settings._replace(covariance=covariance)
    stack = as_stack(X, (y, sample_weight, offset), groups, formula)
    k, length = len(stack.labels), stack.problems.X.shape[2] + settings.intercept
    targets = stack.problems.y if stack.table is None else stack.table.y
    classes = [int(np.nanmax(targets, initial=0)) + 1] if formula.couples_outputs else []
    theta, stderr, report = results = Results(
        np.zeros((k, *classes, length)),
        np.full((k, length * bool(covariance)), np.nan),
        np.full((k, REPORT), float(UNPROVEN)),
    )
    status = report[:, STATUS]
    with contextlib.closing(ProgressBar(settings.progress, k)) as bar:
        _run_kernels(stack, formula, settings, results, bar)
        if (status == NOT_FINITE).any():
            _refuse_values(stack, formula, int((status == NOT_FINITE).argmax()))
        (left,) = np.nonzero(
            (status == UNPROVEN) | ((status > 0) & (report[:, WITH_ERRORS] < bool(covariance)))
        )
        lacking = []
        for done, p in enumerate(left.tolist(), k - len(left) + 1):
            lacking += [p] * _by_general_route(stack, p, formula, settings._replace(progress=False), results)
            bar.show(done, report[p, FINAL_COST])
    theta[status == NO_WEIGHT] = report[status == NO_WEIGHT, FINAL_COST] = np.nan
    if len(failed := np.flatnonzero(status == UNPROVEN)) and settings.tol:
        cure = "To fix it, raise tol or l2; or drop nearly collinear columns"
        warn(
            f"the fit could not prove tol={settings.tol:g} for {_listed(stack, failed)}. {cure}",
            ConvergenceWarning,
        )
    if lacking:
        cause = "the data gives no error bar there, as with separable classes or too few rows"
        warn(f"some standard errors are NaN for {_listed(stack, np.array(lacking))}: {cause}", UserWarning)
    about: Any = {
        "has_intercept": settings.intercept,
        "loss": formula.loss_name,
        "has_offset": offset is not None,
    }
    errors_or_none = stderr if covariance else None
    return Fits(
        theta, report[:, FINAL_COST].copy(), stack.labels, stack.names, status > 0, errors_or_none, **about
    )
