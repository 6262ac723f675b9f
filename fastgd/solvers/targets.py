"""Several targets: a problem for each, on the same features."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..data.rows import Rows
from .problem import Problem
from .progress import Bound, Iterate, until_ended
from .survey import Survey


def each_target(problem: Problem) -> Iterator[Problem]:
    """They share what depends on X alone."""
    first = None
    for c in range(problem.summary.n_targets):

        def column(rows: Rows, c: int = c) -> Rows:
            return rows.with_targets(y=rows.y[:, c])

        source, summary = problem.survey.source and problem.rows.viewed(column), problem.summary.target(c)
        first = first or Survey.of(source, summary, problem.intercept, problem.loss.can_saturate, None)
        one = Problem.of(replace(first, source=source, summary=summary), problem.loss, problem.penalty)
        yield replace(one, shared=problem.shared)


def run_ahead(iterates: Iterator[Iterate], max_iter: int) -> Iterator[Iterate]:
    """Runs a solver to its end, so that its memory is free for the next. Only the last `theta` is kept."""
    costs = []
    for last in until_ended(iterates, max_iter):
        costs.append(last.cost)
    return iter([*(Iterate(last.theta, cost) for cost in costs[:-1]), last])


def in_step(solvers: Iterable[Iterator[Iterate]], latest: list[Iterate]) -> Iterator[Iterate]:
    """An iteration of each that has not ended. `latest` is filled with their own iterates."""
    solvers = list(solvers)
    latest[:] = map(next, solvers)
    while True:
        others = (iterate.status for iterate in latest if iterate.status != "converged")
        status = next(others, "converged") if all(iterate.status for iterate in latest) else None
        theta = np.column_stack([iterate.theta for iterate in latest])
        bound = Bound(sum(one.bound.lowest for one in latest), all(one.bound.proven for one in latest))
        yield Iterate(theta, sum(iterate.cost for iterate in latest), status, bound)
        latest[:] = (old if old.status else next(solver) for old, solver in zip(latest, solvers, strict=True))
