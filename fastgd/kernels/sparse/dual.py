"""One sweep of dual coordinate ascent over CSR rows, for a loss with a kink and an `l2`."""

from typing import NamedTuple

import numpy as np

from ...compiler import Buffer, Output, kernel, simd
from ..steps import row_at
from .rows import AHEAD, CSR, SOON, dot, entries, prefetch_entries

# The columns of `state`, which keeps what a visit needs of a row in one cache line.
ALPHA, LOW, HIGH, TARGET, INVERSE_NORM = range(5)


class Primal(NamedTuple):
    """What the dual variables α determine."""

    pull: Buffer  # Σ α·x
    coef: Buffer  # `pull`, less the part from `floor` to `ceiling`; the same array if both are 0
    floor: float
    ceiling: float
    intercept: Buffer  # one number, which moves by `stiffness` times each change of α
    stiffness: float


@kernel
def sweep(X: CSR, state: Output, order: Buffer, primal: Primal, margin: float) -> tuple[int, float, float]:
    """Moves each α to its best. Rows that rest at a bound by more than `margin` are dropped from `order`.

    Returns how many are left, the largest residual of a row that moved, and the sum of the rows' gaps.
    """
    pull, coef, floor, ceiling, intercept, stiffness = primal
    kept, largest, gap, b = 0, 0.0, 0.0, intercept[0]
    for visit in range(len(order)):
        simd.prefetch(state[row_at(order, visit + AHEAD)], 0)
        simd.prefetch(X.indptr, row_at(order, visit + AHEAD))
        prefetch_entries(X, row_at(order, visit + SOON))
        i = order[visit]
        alpha, low, high = state[i, ALPHA], state[i, LOW], state[i, HIGH]
        residual = state[i, TARGET] - b - dot(X, i, None, coef)
        gap += ((high if residual > 0 else low) - alpha) * residual
        moved = min(max(alpha + residual * state[i, INVERSE_NORM], low), high)
        change = moved - alpha
        if change:
            state[i, ALPHA] = moved
            largest, b = max(largest, abs(residual)), b + stiffness * change
            for k in entries(X, i):
                j = np.uint64(X.indices[k])
                pull[j] += change * X.data[k]
                if floor:
                    coef[j] = pull[j] - min(max(pull[j], floor), ceiling)
        if change or abs(residual) <= margin:
            order[kept] = i
            kept += 1
    intercept[0] = b
    return kept, largest, gap
