"""The float64 copy on which updates run, as in `kernels.workspace`.

`work[j]` has a row of k coefficients for row j of `theta`, and then one for each of the optimizer's slots.
A state keeps each slot in the order of the caller's `theta`, which is the transpose of ours.
"""

import math

import numpy as np

from ...compiler import Input, Output, jitable, kernel
from ..workspace import count_update, slots_in


@kernel
def _fill(work: Output, theta: Input, slots: Input, places: Input) -> None:
    for j in range(len(work)):
        place = places[j] if len(places) else j
        for c in range(work.shape[2]):
            work[j, 0, c] = theta[place, c]
            for slot in range(len(slots)):
                work[j, 1 + slot, c] = slots[slot, c * len(theta) + place]


@kernel
def _write_back(work: Input, theta: Output, slots: Output, places: Input) -> bool:
    finite = True
    for j in range(len(work)):
        for c in range(work.shape[2]):
            finite &= math.isfinite(theta.dtype.type(work[j, 0, c]))
            for slot in range(len(slots)):
                finite &= math.isfinite(work[j, 1 + slot, c])
    for j in range(len(work) if finite else 0):
        place = places[j] if len(places) else j
        for c in range(work.shape[2]):
            theta[place, c] = work[j, 0, c]
            for slot in range(len(slots)):
                slots[slot, c * len(theta) + place] = work[j, 1 + slot, c]
    return finite


@jitable
def checkout(theta: Input, state: Output, places: Input) -> Output:
    slots, height, k = slots_in(state, theta.size), len(places) or len(theta), theta.shape[1]
    work = np.zeros((height, 1 + len(slots), (k + 7) // 8 * 8))[:, :, :k]
    _fill(work, theta, slots, places)
    return work


@jitable
def commit(work: Input, theta: Output, state: Output, places: Input, updates: int) -> bool:
    """Returns whether it could be done."""
    done = _write_back(work, theta, slots_in(state, theta.size), places)
    if done:
        count_update(state, updates)
    return done
