"""What the estimators carry from one `partial_fit` to the next, as plain arrays and numbers."""

import numpy as np

from ..arguments.optimizers import checked_state
from ..compiler import Array
from ..data.rows import Rows
from ..data.summary import Summary
from ..losses import Loss
from ..penalty import Penalty
from ..solvers.descent import Descent
from ..solvers.online import Online, online_pass
from ..solvers.outliers import pulled_in
from ..solvers.problem import Problem
from .options import SGD, Settings
from .prepare import Prepared
from .scaler import check_range, shift_and_scale
from .slopes import check_slope
from .solve import as_problem
from .stored import State, stored_summary

ONLINE_FIELDS = "iterate", "average", "visits", "steepest_row"


def _state(summary: Summary, online: Online) -> State:
    return {"summary": stored_summary(summary), "online": dict(zip(ONLINE_FIELDS, online, strict=True))}


def states_after_fit(prepared: Prepared, theta: Array, keep_moments: bool) -> list[State]:
    """One for each target. The first keeps the moments of all. `theta` has a row for each feature."""
    summary, several = prepared.summary, prepared.summary.n_targets > 1
    diagonal = summary.diagonal_only()
    return [
        _state(summary if keep_moments and not c else diagonal.target(c), Online(one, one, summary.n_rows))
        for c, one in enumerate(theta.T.copy() if several else [theta])
    ]


def _earlier(state: State, moments: bool) -> Summary:
    summary = Summary(**state["summary"])
    return summary if moments else summary.target(0)


def add_chunk(state: State | None, rows: Rows, moments: bool) -> Summary:
    """The summary of all rows so far."""
    summary = rows.summarise(rows.n_features if moments else 0)
    if state:
        with np.errstate(all="ignore"):
            summary = _earlier(state, moments) + summary
    check_range(summary, None)
    return summary


def _first_model(problem: Problem, solver: SGD) -> Array:
    # A first chunk of one class would put the best constant where the loss is flat.
    loss = problem.loss
    if solver.lr is not None or (
        loss.can_saturate and not (loss.curvature_at_mean(problem.summary.mean[-1]))
    ):
        return np.zeros(problem.shape)
    near = next(pulled_in(problem), None)
    return problem.to_raw((near.problem if near else problem).constant)


def sgd_pass(
    state: State | None, rows: Rows, loss: Loss, penalty: Penalty, settings: Settings, classes: int
) -> tuple[State, str | None]:
    """The next state, and a warning if one is due."""
    solver, scaling, summary = settings.solver, settings.scaling, add_chunk(state, rows, moments=False)
    assert isinstance(solver, SGD)
    if not state:
        check_slope(loss, summary)
    shares = np.full(classes, 1 / classes) if loss.couples_outputs else None  # a chunk may lack some
    problem = as_problem(Prepared(rows, summary, loss, None, shares), penalty, settings.intercept)
    before = _earlier(state, moments=False) if state else summary
    with np.errstate(all="ignore"):
        if state:
            online = Online(*(state["online"][name] for name in ONLINE_FIELDS))
        else:
            online = Online(start := _first_model(problem, solver), start)
        epochs = solver._epochs(Descent(problem, *shift_and_scale(summary, scaling), tol=0.0, factor=1.0))
        if state and epochs.rule is not None and len(kept := state.get("optimizer", ())):
            epochs.state = checked_state(epochs.rule, kept.copy(), np.empty(epochs.length), 1.0, 0.0)
        old_scale, lr = shift_and_scale(before, scaling)[1], None if solver.lr is None else solver._lr_at(0)
        online, warning = online_pass(online, epochs, old_scale, before.mean[:-1], rows.n_rows, lr)
    return _state(summary, online) | {"optimizer": epochs.state}, warning
