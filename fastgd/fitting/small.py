"""`fit` by the kernel of `minimize`, where that gives what the general route would."""

from typing import Any

import numpy as np

from ..data.dense import DenseRows
from ..kernels.small.errors import NONE
from ..kernels.small.fits import FINAL_COST, PLAIN, REPORT, STATUS, STEPS, Results, fit_one
from ..kernels.small.newton import EPS, PROVEN, Options
from ..kernels.steps import no_values
from ..losses import Loss
from ..solvers.direct.lasso import SENSITIVE
from ..solvers.direct.quadratic import CANCELLATION
from .options import Settings
from .results import Fit

MAX_NUMBERS, MAX_PRODUCTS = 1 << 18, 1 << 23  # m·n and m·n², beyond which the general route is quicker
MAX_SQUARED_PRODUCTS = 1 << 19  # the same for least squares, which it solves in one pass
MAX_STEPS = 30  # a problem that needs more is one that the kernel is unlikely to prove
MAX_CONDITION = 1e8
ORDINARY = 1e100  # the largest cost, and one over the least, whose y is surely in range


def _suits(source: Any, loss: Loss, settings: Settings) -> bool:
    l1, l2, factor, standardize, bounds = settings.penalty
    if not isinstance(source, DenseRows) or settings.solver or settings.callback or settings.covariance:
        return False
    m, n = source.n_rows, source.n_features
    return (
        n < m <= MAX_NUMBERS // n
        and m * n * n <= (MAX_SQUARED_PRODUCTS if loss.is_quadratic else MAX_PRODUCTS)
        and source.y.ndim == 1
        and loss.vectorised
        and not (loss.has_kink or loss.couples_outputs or l1 or (l2 and standardize) or settings.progress)
        and factor is bounds is None
        and settings.tol > 0
        and settings.max_iter >= MAX_STEPS
    )


def small_fit(source: Any, loss: Loss, settings: Settings) -> Fit | None:
    """None if the problem does not suit the kernel, or has something that the general route treats apart."""
    if not _suits(source, loss, settings):
        return None
    theta = np.zeros(source.n_features + settings.intercept)
    report = np.empty(REPORT)
    history = np.empty(MAX_STEPS + 1)
    options = Options(
        settings.penalty.l2, settings.tol, MAX_STEPS, SENSITIVE if loss.is_quadratic else MAX_CONDITION, EPS
    )
    results = Results(theta, no_values(), report)
    fit_one(
        source.X, source.targets, np.array(source.rounding, ndmin=1), loss, options, NONE, results, history
    )
    if report[STATUS] != PROVEN or not report[PLAIN] or not 1 / ORDINARY < history[0] < ORDINARY:
        return None
    if report[FINAL_COST] < CANCELLATION * history[0]:  # an exact fit gets its last digits from precise sums
        return None
    steps = int(report[STEPS])
    costs = history[[0, steps]] if loss.is_quadratic else history[: steps + 1].copy()
    about: Any = {
        "has_intercept": settings.intercept,
        "loss": loss.loss_name,
        "has_offset": source.has_offset,
    }
    return Fit(theta, costs, "converged", source.names, solver="auto", **about)
