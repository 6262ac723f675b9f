"""Updates run on a float64 copy, which replaces the caller's numbers only if all of it is finite.

The copy, `work`, has a row for each value of `theta`: that value, then the optimizer's slots for it.
So a sparse row finds all that it needs of a column in one cache line. `places` lists the values of
`theta` that are copied, and is empty for all.

A *state* is the optimizer's tag, the number of its updates so far, and then each slot in turn for all
of `theta`. Users store states, so that layout is fixed.
"""

import math
from typing import Any

import numpy as np

from ..compiler import Buffer, Input, Output, jitable, small_kernel, twin
from ..compiler.inlining import constant
from ..compiler.views import as_matrix
from ..optimizers import Optimizer
from .steps import slot_numbers

TAG, UPDATES, SLOTS = range(3)
EVERY_PLACE = np.empty(0, np.int64)


def facts_of(rule: Optimizer) -> tuple[int, bool]:
    return rule.state_tag, rule.divides_by_lr


@twin(facts_of)
def _facts_of(rule: Any) -> Any:
    return constant(facts_of(rule.instance_class))


@jitable
def new_state(rule: Optimizer, length: int) -> Buffer:
    state = np.zeros(SLOTS + len(slot_numbers(rule)) * length)
    state[TAG] = facts_of(rule)[0]
    return state


@jitable
def slots_in(state: Output, length: int) -> Output:
    """A view with a row for each slot. It has none if the state is empty, as for plain steps."""
    return as_matrix(state, SLOTS, len(state) and (len(state) - SLOTS) // length, length)


@small_kernel
def _fill(work: Buffer, theta: Input, slots: Input, places: Input) -> None:
    for k in range(len(work)):
        place = places[k] if len(places) else k
        work[k, 0] = theta[place]
        for slot in range(len(slots)):
            work[k, 1 + slot] = slots[slot, place]


@small_kernel
def _write_back(work: Buffer, theta: Output, slots: Output, places: Input) -> bool:
    finite = True
    for k in range(len(work)):
        finite &= math.isfinite(theta.dtype.type(work[k, 0]))
        for slot in range(len(slots)):
            finite &= math.isfinite(work[k, 1 + slot])
    for k in range(len(work) if finite else 0):
        place = places[k] if len(places) else k
        theta[place] = work[k, 0]
        for slot in range(len(slots)):
            slots[slot, place] = work[k, 1 + slot]
    return finite


@jitable
def checkout(theta: Input, state: Output, places: Input) -> Buffer:
    slots = slots_in(state, len(theta))
    work = np.empty((len(places) or len(theta), 1 + len(slots)))
    _fill(work, theta, slots, places)
    return work


@jitable
def updates_in(state: Input) -> int:
    return int(state[UPDATES]) if len(state) else 0


@jitable
def count_update(state: Output, updates: int = 1) -> None:
    if len(state):
        state[UPDATES] += updates


@jitable
def commit(work: Buffer, theta: Output, state: Output, places: Input, updates: int) -> bool:
    """Returns whether it could be done."""
    done = _write_back(work, theta, slots_in(state, len(theta)), places)
    if done:
        count_update(state, updates)
    return done
