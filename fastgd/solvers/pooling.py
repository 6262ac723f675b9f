"""A small problem that lies under one with a kink, and touches it near a given point.

Rows near the kink are kept. Those on each side of it are pooled into their mean (Portnoy and Koenker,
1997). By Jensen's inequality that can only lower the cost, and it does not while they stay on their side.
"""

import numpy as np

from ..compiler import Array
from ..data.dense import DenseRows
from ..data.rows import Rows
from ..kernels.sums import GRADIENT, Targets
from ..losses import LEAST_SQUARES
from ..losses.kink import kink_of_rows
from .problem import Problem


def pooled(problem: Problem, x: Array, radius: float, max_rows: int) -> Problem | None:
    """Its columns are X − shift, so that its raw `theta` is an x. None if too many rows are near."""
    shift = problem.padded_shift

    def split(rows: Rows) -> tuple[Array, Array | None]:
        """Lines of weight, features, y and offset: the two pools' totals, and the near rows."""
        target, low = kink_of_rows(problem.loss, rows.y)
        residual, weights = target - rows.h_at(x, shift), rows.weighted(np.ones(rows.n_rows))
        offset = rows.offsets
        totals = []
        for side in ((residual > radius) & (low != -1), (residual < -radius) & (low != 0)):  # a is not 0
            # Least squares' gradient at 0, for targets of −1, is Σ w·(1, x).
            pool = rows.with_targets(y=np.full(rows.n_rows, -1.0), weights=weights * side, offset=offset[:0])
            sums = pool.block_sums(np.zeros(len(x)), shift, LEAST_SQUARES)[GRADIENT:]
            totals.append([pool.weights.sum(), *sums[1:], pool.total(rows.y), pool.total(offset)])
        near = np.flatnonzero((np.abs(residual) <= radius) & rows.counted)
        if len(near) > max_rows:
            return np.array(totals), None
        features = rows.dense_rows(near) - problem.shift
        return np.array(totals), np.column_stack([weights[near], features, rows.y[near], offset[near]])

    def merge(a: tuple[Array, Array | None], b: tuple[Array, Array | None]) -> tuple[Array, Array | None]:
        if a[1] is None or b[1] is None or len(a[1]) + len(b[1]) > max_rows:
            return a[0], None
        return a[0] + b[0], np.vstack([a[1], b[1]])

    totals, near = problem.rows.reduce(split, merge)
    if near is None or not len(near) or not np.isfinite(totals).all():
        return None
    pools = totals[totals[:, 0] > 0]
    pools[:, 1:] /= pools[:, :1]
    lines = np.vstack([near, pools])
    weights, y, offset = lines[:, [0, -2, -1]].T.copy()
    rows = DenseRows(lines[:, 1:-2].copy(), Targets(y, weights, offset if offset.any() else offset[:0]))
    summary = rows.summarise(problem.n)
    penalty = problem.penalty.divided(summary.weight / problem.summary.weight)
    return Problem(rows, summary, problem.loss, penalty, problem.intercept)
