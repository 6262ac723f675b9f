"""What the estimators carry from one `partial_fit` to the next, as plain arrays and numbers."""

from typing import Any

import numpy as np

from ..data.source import Rows
from ..data.summary import Array, Summary
from ..losses import LOGISTIC, Loss
from ..solvers.descent import Descent
from ..solvers.online import Online, online_pass
from ..solvers.problem import Problem
from .options import SGD
from .scaler import check_range, shift_and_scale

State = dict[str, Any]


def state_after_fit(summary: Summary, theta: Array, keep_moments: bool) -> State:
    summary = summary if keep_moments else summary.diagonal_only()
    return {"summary": vars(summary), "online": Online(theta, theta, summary.n_rows)._asdict()}


def add_chunk(state: State | None, rows: Rows, moments: bool) -> Summary:
    """The summary of all rows so far."""
    summary = rows.summarise(rows.n_features if moments else 0)
    if state:
        with np.errstate(all="ignore"):
            summary = Summary(**state["summary"]) + summary
    check_range(summary, None)
    return summary


def sgd_pass(
    state: State | None, rows: Rows, loss: Loss, solver: SGD, l2: float, intercept: bool, scaling: str | None
) -> State:
    summary = add_chunk(state, rows, moments=False)
    problem = Problem(rows, summary, loss, 0.0, l2, False, intercept)
    before = Summary(**state["summary"]) if state else summary
    with np.errstate(all="ignore"):
        # A first chunk of one class would put the best constant where the loss is flat.
        informed = not state and solver.lr is None and loss[0] != LOGISTIC
        start = problem.to_raw(problem.constant) if informed else np.zeros(problem.n + 1)
        online = Online(**state["online"]) if state else Online(start, start)
        epochs = solver._epochs(Descent(problem, *shift_and_scale(summary, scaling), tol=0.0, factor=1.0))
        old_scale, lr = shift_and_scale(before, scaling)[1], None if solver.lr is None else solver._rate(0)
        online = online_pass(online, epochs, old_scale, before.mean[:-1], rows.n_rows, lr)
    return {"summary": vars(summary), "online": online._asdict()}
