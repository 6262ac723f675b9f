"""Several targets: a problem for each, on the same features."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..data.rows import Rows
from .problem import Iterate, Problem


def each_target(problem: Problem) -> Iterator[Problem]:
    """They share what depends on X alone."""
    for c in range(problem.summary.n_targets):

        def column(rows: Rows, c: int = c) -> Rows:
            return rows.with_targets(y=rows.y[:, c])

        source = problem.source and problem.rows.viewed(column)
        one = replace(problem, source=source, summary=problem.summary.target(c))
        vars(one)["shared"] = problem.shared
        yield one


def run_ahead(iterates: Iterator[Iterate], max_iter: int) -> Iterator[Iterate]:
    """Runs a solver to its end, so that its memory is free for the next. Only the last `theta` is kept."""
    costs = []
    for last in itertools.islice(iterates, max_iter + 1):
        costs.append(last.cost)
        if last.status:
            break
    return iter([*(Iterate(last.theta, cost) for cost in costs[:-1]), last])


def in_step(solvers: Iterable[Iterator[Iterate]], latest: list[Iterate]) -> Iterator[Iterate]:
    """An iteration of each that has not ended. `latest` is filled with their own iterates."""
    solvers = list(solvers)
    latest[:] = map(next, solvers)
    while True:
        others = (iterate.status for iterate in latest if iterate.status != "converged")
        status = next(others, "converged") if all(iterate.status for iterate in latest) else None
        theta = np.column_stack([iterate.theta for iterate in latest])
        yield Iterate(theta, sum(iterate.cost for iterate in latest), status)
        latest[:] = (old if old.status else next(solver) for old, solver in zip(latest, solvers, strict=True))
