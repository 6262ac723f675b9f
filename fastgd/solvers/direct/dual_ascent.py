"""Dual coordinate ascent with shrinking (Hsieh et al., 2008), for a kink and `l2` on sparse rows.

Each row has a dual variable α = a·w / (W·l2), and coef is Σ α·x, shrunk by any `l1`. A free intercept
asks for Σ α = 0, and is that constraint's multiplier in an augmented Lagrangian.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...data.sparse import SparseRows
from ...kernels.sparse.dual import ALPHA, HIGH, INVERSE_NORM, LOW, TARGET, Primal, sweep
from ...losses.kink import kink_of_rows
from ...penalty import EPS
from ..problem import Point, Problem, cheaper, dot
from ..progress import Advance, Allowed, Bound
from ..proofs.planes import balanced

STIFFNESS = 0.05  # of the constraint, as a share of the rows' mean squared norm
VISITS, MAX_SWEEPS = 8, 300  # in an iteration; the first is for each row


def rows_for(problem: Problem) -> SparseRows | None:
    """None unless all coefficients share an `l2`, and have no bound but perhaps one at 0."""
    penalty = problem.penalty
    suits = penalty.uniform and penalty.has_l2 and penalty.low in (0, -math.inf) and penalty.high == math.inf
    return problem.rows.as_sparse() if suits else None


def _lower_bound(problem: Problem, rows: SparseRows, state: Array, primal: Primal) -> float:
    """The dual objective."""
    alpha = balanced(state[:, ALPHA]) if problem.intercept else state[:, ALPHA]
    pull = rows.matrix().T @ alpha  # afresh, without the rounding of all the updates
    coef, terms = pull - pull.clip(primal.floor, primal.ceiling), alpha * state[:, TARGET]
    return problem.penalty.l2 * float(terms.sum() - 8 * EPS * np.abs(terms).sum() - 0.5 * dot(coef, coef))


def ascend(problem: Problem, rows: SparseRows, best: Point, allowed: Allowed) -> Iterator[Advance]:
    """It is slow with a weak `l2` or columns in different units."""
    (l1, l2, least, _), m = problem.penalty.fields, rows.n_rows
    norms = rows.matrix().astype(np.float64, copy=False).power(2) @ np.ones(problem.n)
    stiffness = STIFFNESS * float(norms.mean()) * problem.intercept
    shares = rows.weighted(np.ones(m)) / (problem.summary.weight * l2)
    state, (target, low) = np.zeros((m, 8)), kink_of_rows(problem.loss, rows.y)
    state[:, LOW], state[:, HIGH] = shares * low, shares * (low + 1)
    state[:, TARGET] = target - rows.offsets
    state[:, INVERSE_NORM] = 1 / np.maximum(norms + stiffness, 1e-300)
    pull = np.zeros(problem.n)
    coef = pull if problem.penalty.smooth else pull.copy()
    intercept = problem.to_raw(problem.baseline.x)[:1]
    primal = Primal(pull, coef, -math.inf if least == 0 else -l1 / l2, l1 / l2, intercept, stiffness)
    rng, lowest = np.random.default_rng(0), 0.0
    while True:
        order, margin, visits = np.arange(m), math.inf, 0
        for _ in range(MAX_SWEEPS):
            rng.shuffle(order)
            kept, margin, gaps = sweep(rows.X.csr, state, order, primal, margin)
            if problem.intercept:
                intercept += stiffness * state[:, ALPHA].sum()
            order, visits = order[:kept], visits + len(order)
            if not (l2 * gaps > allowed(best) / 4 and visits < VISITS * m):
                break
        best = cheaper(best, problem.measure(problem.from_raw(np.append(intercept, coef))))
        lowest = max(lowest, _lower_bound(problem, rows, state, primal))
        yield Advance(best, Bound(lowest), best.cost - lowest)
