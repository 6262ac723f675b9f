"""One small fit, and many."""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Input, Output, kernel
from ...losses import Loss
from ..commit import fill
from ..steps import no_values
from ..sums import Targets
from .errors import NONE, standard_errors
from .newton import PROVEN, Options, minimise
from .table import ACTIVE, COST, FACTS, ITERATIONS, ROWS, SCALE, Table, load, new_table

MAX_FEATURES = 256
NOT_FINITE, NO_WEIGHT = -2, -1  # beside the statuses of `newton`
# What is reported of a fit. PLAIN is 1 if no column is dependent or of an extreme size.
STATUS, FINAL_COST, STEPS, PLAIN, WITH_ERRORS = range(5)
REPORT = WITH_ERRORS + 1
EXTREME = 1e100


class Problems(NamedTuple):
    """Problem p is `X[p, rows[starts[p] : stops[p]]]`, and likewise the targets."""

    X: Input
    y: Input
    weights: Input
    offset: Input
    rows: Input
    starts: Input
    stops: Input


class Results(NamedTuple):
    """Of one problem, or with a row for each."""

    theta: Output  # which holds the start
    stderr: Output
    report: Output


@kernel
def _fit_loaded(
    table: Table,
    loss: Loss,
    options: Options,
    errors: int,
    has_offset: bool,
    results: Results,
    history: Buffer,
) -> None:
    (theta, stderr, report), notes = results, table.notes
    fill(stderr, math.nan)
    report[STATUS], report[FINAL_COST], report[PLAIN], report[WITH_ERRORS] = NO_WEIGHT, math.nan, 1, 0
    if not notes[FACTS, ROWS]:
        return
    report[STATUS] = minimise(table, loss, options, has_offset, theta, history)
    report[FINAL_COST], report[STEPS] = notes[FACTS, COST], notes[FACTS, ITERATIONS]
    for j in range(1, len(table.A)):
        report[PLAIN] *= not notes[SCALE, j] or (
            notes[ACTIVE, j] > 0 and 1 / EXTREME < notes[SCALE, j] < EXTREME
        )
    if errors != NONE and report[STATUS] == PROVEN:
        report[WITH_ERRORS] = standard_errors(table, loss, errors, stderr)


@kernel
def fit_one(
    X: Input,
    targets: Targets,
    rounding: Input,
    loss: Loss,
    options: Options,
    errors: int,
    results: Results,
    history: Buffer,
) -> None:
    table, intercept = new_table(len(X), X.shape[1]), len(results.theta) > X.shape[1]
    results.report[STATUS], results.report[FINAL_COST] = NOT_FINITE, math.nan
    if load(X, targets, np.empty(0, np.int64), rounding, intercept, table):
        _fit_loaded(table, loss, options, errors, len(targets.offset) > 0, results, history)


@kernel
def fit_each(
    problems: Problems, rounding: Input, loss: Loss, options: Options, errors: int, results: Results
) -> None:
    X, y, weights, offset, rows, starts, stops = problems
    theta, stderr, report = results
    most = 0
    for p in range(len(theta)):
        most = max(most, stops[p] - starts[p])
    table, intercept = new_table(most, X.shape[2]), theta.shape[1] > X.shape[2]
    for p in range(len(theta)):
        report[p, STATUS] = NOT_FINITE
        if load(
            X[p], Targets(y[p], weights[p], offset[p]), rows[starts[p] : stops[p]], rounding, intercept, table
        ):
            one = Results(theta[p], stderr[p], report[p])
            _fit_loaded(table, loss, options, errors, offset.shape[1] > 0, one, no_values())
