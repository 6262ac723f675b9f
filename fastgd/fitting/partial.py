"""What the estimators carry from one fit to the next `partial_fit`."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arguments.optimizers import checked_state
from ..compiler import Array
from ..data.rows import Rows
from ..data.source import Names
from ..data.summary import Summary
from ..losses import Loss
from ..solvers.descent.online import Online, online_pass
from ..solvers.descent.proximal import first_moments
from ..solvers.descent.scaled import Descent
from ..solvers.problem import Problem
from ..solvers.relax.outliers import pulled_in
from .options import SGD, Settings
from .prepare import Prepared
from .scaler import check_range
from .slopes import check_slope
from .stored import State, migrated_summary, restored_summary, stored_summary

LEAP = 10  # times the earlier mean of y


def checksum(theta: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(theta, "<f8").data)


@dataclass(frozen=True)
class Stream:
    """All but the models themselves, which are the estimator's `coef_` and `intercept_`."""

    summary: Summary | None  # of the features, and of each model's target
    learners: Sequence[State]  # for each model, what `sgd_pass` keeps
    loss_name: str
    checksum: int = 0  # of the models as they were left, which shows whether the caller has assigned others

    def stored(self) -> State:
        """As plain values. A statistic that all features share, as sparse ones often do, is kept once."""
        assert self.summary is not None
        fields, n = stored_summary(self.summary), self.summary.n_features
        for name in ("origin", "low", "high", "rounding"):
            if not np.ptp((values := fields[name])[:n]):
                fields[name] = {"value": float(values[0]), "count": n, "then": values[n:].copy()}
        return vars(self) | {"summary": fields}

    @classmethod
    def restored(cls, state: State) -> "Stream":
        fields: State = {
            name: np.append(np.full(kept["count"], kept["value"]), kept["then"])
            if isinstance(kept, dict)
            else kept
            for name, kept in state["summary"].items()
        }
        return cls(restored_summary(fields), state["learners"], state["loss_name"], state["checksum"])

    @classmethod
    def from_states(cls, states: list[State], version: int, loss_name: str) -> "Stream":
        """From formats 1 and 2, which had a whole summary for each model."""
        first, *others = (restored_summary(migrated_summary(state["summary"], version)) for state in states)
        learners = [
            {name: state["online"][name] for name in ("iterate", "visits", "steepest_row")}
            | {"optimizer": state.get("optimizer", ())}
            for state in states
        ]
        return cls(first if first.n_targets == len(states) else first.beside(others), learners, loss_name)


def add_chunk(earlier: Summary | None, rows: Rows, moments: bool) -> Summary:
    """The summary of all rows so far."""
    summary = rows.summarise(rows.n_features if moments else 0)
    if earlier is not None:
        with np.errstate(all="ignore"):
            summary = earlier + summary
    check_range(summary, None)
    return summary


def _first_model(problem: Problem, solver: SGD) -> Array:
    # A first chunk of one class would put the best constant where the loss is flat.
    loss, zeros = problem.loss, np.zeros(problem.shape)
    if solver.lr is not None:
        return zeros
    if loss.can_saturate and not loss.curvature_at_mean(problem.summary.mean[-1]):
        # But 0 can be far from the y of a custom loss, and the way from there would stay in the average.
        is_far = not loss.vectorised and problem.measure(zeros, False).cost > 1000 * problem.baseline.size
        if not (is_far and problem.summary.varies[-1]):
            return zeros
    near = next(pulled_in(problem), None)
    return problem.to_raw((near.problem if near else problem).baseline.x)


def sgd_pass(
    before: tuple[Array | None, Summary | None, State],
    rows: Rows,
    loss: Loss,
    names: Names,
    settings: Settings,
    classes: int,
) -> tuple[tuple[Array, Summary, State], str | None]:
    """Takes one model's `theta`, summary and learner to the next. Also returns a warning, if one is due."""
    (theta, earlier, learner), solver, scaling = before, settings.solver, settings.scaling
    assert isinstance(solver, SGD)
    summary = add_chunk(earlier, rows, moments=False)
    if earlier is None:
        check_slope(loss, earlier := summary)
    shares = np.full(classes, 1 / classes) if loss.couples_outputs else None  # a chunk may lack some
    prepared = Prepared(rows, summary, loss, names, shares)
    problem = prepared.problem(penalty := prepared.penalty(settings), settings.intercept)

    counts = solver.lr is None and loss.has_log_link
    if counts and not summary.mean[-1]:
        # Before the first event there is nothing to learn, and no unit for a step. Half of one is predicted.
        theta = np.zeros(problem.shape)
        theta[0] = math.log(0.5 / summary.n_counted) * settings.intercept
        return (theta, summary, {"visits": 0}), None
    with np.errstate(all="ignore"):
        # After a leap in the mean, as at the first event, the model so far is beyond the reach of any step.
        if counts and summary.mean[-1] > LEAP * earlier.mean[-1]:
            theta, learner = None, {"visits": 0, "curved": stored_summary(first_moments(summary, 0.0))}
        if theta is None:
            theta = _first_model(problem, solver)
        curved = learner.get("curved")
        online = Online(
            learner.get("iterate", theta),
            theta,
            learner["visits"],
            learner.get("steepest_row", 0.0),
            learner.get("residual", 0.0),
            curved and restored_summary(curved),
        )
        epochs = solver._epochs(
            Descent(problem, *solver._shift_and_scale(summary, scaling, penalty.l2), 0.0, 1.0)
        )
        if epochs.rule is not None and len(kept := learner.get("optimizer", ())):
            epochs.state = checked_state(epochs.rule, kept.copy(), np.empty(epochs.length), 1.0, 0.0)
        old_scale = solver._shift_and_scale(earlier, scaling, penalty.l2)[1]
        lr = None if solver.lr is None else solver._lr_at(0)
        online, warning = online_pass(online, epochs, old_scale, earlier.mean[:-1], rows, lr)
    learner = online._asdict() | {
        "optimizer": epochs.state,
        "curved": online.curved and stored_summary(online.curved),
    }
    if np.array_equal(learner.pop("average"), online.iterate):
        del learner["iterate"]
    return (online.average, summary, learner), warning
