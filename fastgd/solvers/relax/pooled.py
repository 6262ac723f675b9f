"""A small problem that lies under one with a kink, and touches it near a given point.

Rows near the kink are kept. Those on each side of it are pooled into their mean (Portnoy and Koenker,
1997). By Jensen's inequality that can only lower the cost, and it does not while they stay on their side.
"""

import numpy as np

from ...compiler import Array
from ...data.dense import DenseRows
from ...data.rows import Rows
from ...kernels.sums import Targets
from ...losses.kink import kink_of_rows
from ..models.hessian import blurred
from ..problem import Problem


def pooled(problem: Problem, x: Array, radius: float, max_rows: int) -> Problem | None:
    """Its columns are X − shift, so that its raw `theta` is an x. None if too many rows are near."""
    survey, loss = problem.survey, problem.loss
    shift, centre = survey.padded_shift, survey.shift

    def split(rows: Rows) -> tuple[Array, Array | None]:
        """Lines of weight, features, y and offset: the two pools' totals, and the near rows."""
        target, low = kink_of_rows(loss, rows.y)
        residual, weights = target - rows.h_at(x, shift), rows.weighted(np.ones(rows.n_rows))
        offset = rows.offsets
        totals = []
        for side in ((residual > radius) & (low != -1), (residual < -radius) & (low != 0)):  # a is not 0
            pool = rows.with_targets(weights=weights * side)
            totals.append([*rows.transposed(pool.weights, shift), pool.total(rows.y), pool.total(offset)])
        near = np.flatnonzero((np.abs(residual) <= radius) & rows.counted)
        if len(near) > max_rows:
            return np.array(totals), None
        features = rows.dense_rows(near) - centre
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
    targets = Targets(y, weights, offset if offset.any() else offset[:0])
    rounding, lost = None, problem.kept("blurred", None, lambda: blurred(survey))
    if lost or (lost is None and radius == np.inf):  # the columns keep what they had unshifted
        growth = np.fmax(survey.raw_sizes / np.sqrt(survey.mean_squares), 1)[1:]
        rounding = problem.summary.rounding * np.nan_to_num(growth, posinf=1)
    rows = DenseRows(lines[:, 1:-2].copy(), targets, None, rounding)
    summary = rows.summarise(0 if problem.summary.wide else problem.n)
    small = problem.on_rows(rows, summary, problem.penalty.divided(summary.weight / problem.summary.weight))
    return None if lost and (blurred(small.survey) or 0) > lost else small
