"""An epoch for which other cores fetch.

Steps are sequential, but one core can wait for only so many scattered rows at once. So *scouts* copy later
stretches of the order into buffers, which the stepping thread reads as streams. It never waits for them: a
stretch that is not ready is read from X. The iterates are the same either way.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiler import Buffer, Input, inline, jitable, kernel, simd
from ...compiler.sharing import as_job, exchange, fetch_add
from ...losses import Loss
from ...optimizers import Optimizer
from ..buffers import PADDING
from ..crew import SPINS, is_open, share, wake
from ..sampling import CYCLIC, fill_order
from ..steps import Step, from_visit, row_at
from ..sums import Targets, sliced
from .epoch import dense_epoch
from .fetching import prefetch_visits, visits_ahead

MAX_SCOUTS = 4  # they fetch as fast as one core can step
SLOTS = 8  # buffers of each scout
LEAD = 4  # stretches; a nearer one would be reached before it is ready
RECALL = 64  # stretches between two calls for the scouts that have left
# In `marks`. The first two have a cache line each. TAKEN has a flag for each scout's slots, HELD has the
# stretch in each slot plus 1, and READY has the slot of each stretch plus 1, or 0.
STEPPING, CLAIMED, TAKEN, HELD = 0, 8, 16, 24
READY = HELD + MAX_SCOUTS * SLOTS


class Copies(NamedTuple):
    """The slots, end to end. Each has `size` rows, and then padding."""

    X: Buffer
    targets: Any
    size: int
    marks: Buffer


def new_copies(X: Input, targets: Targets, visits: int, size: int, scouts: int) -> Copies:
    count = scouts * SLOTS * (size + PADDING)
    columns = (np.empty(count if len(values) else 0, values.dtype) for values in targets)
    marks = np.zeros(READY + -(-visits // size), np.int64)
    return Copies(np.empty((count, X.shape[1]), X.dtype), Targets(*columns), size, marks)


@inline
def _copy(X: Input, targets: Targets, order: Input, copies: Copies, first: int) -> None:
    n, ahead, line = X.shape[1], visits_ahead(X), simd.register(copies.X)
    y, weights, offset = copies.targets
    for visit in range(-ahead, len(order)):
        later = row_at(order, visit + ahead)
        prefetch_visits(X, targets, (later,))
        i, k = order[np.uint64(max(visit, 0))], np.uint64(first + max(visit, 0))
        for j in range(0, n, simd.lanes(line)):  # the next row overwrites what spills over
            simd.prefetch(X, (later, j))
            simd.store(copies.X, (k, j), simd.load(X, (i, j), line, n - j))
        y[k] = targets.y[i]
        if len(weights):
            weights[k] = targets.weights[i]
        if len(offset):
            offset[k] = targets.offset[i]


@inline
def _fetch(board: Buffer, X: Input, targets: Targets, order: Input, copies: Copies, first: int) -> None:
    """Fills the slots from `first` on. It gives up if the steps stand still, as on a busy machine."""
    size, marks, slot, spins = copies.size, copies.marks, first, 0
    for other in range(first, first + SLOTS):
        slot = other if marks[HELD + other] < marks[HELD + slot] else slot
    while spins < SPINS and is_open(board):
        stepping, spins = fetch_add(marks, STEPPING, 0), spins + 1
        if marks[HELD + slot] <= stepping:
            stretch = fetch_add(marks, CLAIMED, 1)
            if stretch * size >= len(order):
                return
            if stretch >= stepping + LEAD:
                _copy(X, targets, order[stretch * size :][:size], copies, slot * (size + PADDING))
                fetch_add(marks, READY + stretch, slot + 1)
                marks[HELD + slot], slot = stretch + 1, first + (slot + 1) % SLOTS
            spins = 0


@inline
def _scouts(copies: Copies) -> int:
    return len(copies.X) // (SLOTS * (copies.size + PADDING))


@jitable
def _scout(board: Buffer, X: Input, targets: Targets, order: Input, copies: Copies) -> None:
    for scout in range(_scouts(copies)):
        if not exchange(copies.marks, TAKEN + scout, 1):
            _fetch(board, X, targets, order, copies, SLOTS * scout)
            exchange(copies.marks, TAKEN + scout, 0)
            return


@jitable
def _step(
    board: Buffer, X: Input, targets: Targets, order: Input, copies: Copies, model: Any, total: Buffer
) -> None:
    (work, loss, step, rule), size = model, copies.size
    in_turn = np.empty(size, order.dtype)
    fill_order(in_turn, CYCLIC, 0)
    for start in range(0, len(order), size):
        visits, rest = order[start : start + size], from_visit(step, start)
        slot = fetch_add(copies.marks, READY + start // size, 0)
        if slot:
            first = (slot - 1) * (size + PADDING)
            part = sliced(copies.targets, first, first + size)
            total[0] = dense_epoch(
                copies.X[first:], part, in_turn[: len(visits)], work, loss, rest, rule, total[0]
            )
        else:
            total[0] = dense_epoch(X, targets, visits, work, loss, rest, rule, total[0])
        if fetch_add(copies.marks, STEPPING, 1) % RECALL == RECALL - 1:
            present = 0
            for scout in range(_scouts(copies)):
                present += fetch_add(copies.marks, TAKEN + scout, 0)
            if present < _scouts(copies):
                wake(board, -1)


@kernel
def scouted_epoch(
    board: Buffer,
    copies: Copies,
    X: Input,
    targets: Targets,
    order: Input,
    work: Buffer,
    loss: Loss,
    step: Step,
    rule: Optimizer | None,
) -> float:
    """`dense_epoch`, to the bit. A stretch must be whole batches, and whole groups of `row_epoch`."""
    total = np.zeros(1)
    share(
        board,
        as_job(_step, (board, X, targets, order, copies, (work, loss, step, rule), total)),
        as_job(_scout, (board, X, targets, order, copies)),
    )
    return total[0]
