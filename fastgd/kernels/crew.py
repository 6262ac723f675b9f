"""Threads that wait in compiled code, so that sharing a pass needs neither Python nor the GIL.

They meet at a *board*, an int64 array. A job claims its tasks with `next_task`, and writes each result to
a slot of its own. So the merge keeps its order, whoever did what.
"""

from ..compiler import Buffer, inline, kernel
from ..compiler.sharing import acquire, exchange, fetch_add, new_lock, release, reraise, run_job

# Each of the first has a cache line to itself. Then each helper has a lock, and a count of calls to wake it.
NEXT_TASK, INSIDE, OPEN, CODE, DATA, WANTED, FAILED, CALLER_LOCK, ASLEEP, HELPERS = 0, 8, *range(16, 23), 24
SPINS = 20_000  # about 0.1 ms, in which the next pass of a fit often comes


@kernel
def add_lock(board: Buffer, place: int) -> None:
    board[place] = new_lock()
    acquire(board[place])


@inline
def next_task(board: Buffer) -> int:
    return fetch_add(board, NEXT_TASK, 1)


@inline
def is_open(board: Buffer) -> bool:
    """Whether the caller is still at its own job."""
    return fetch_add(board, OPEN, 0) > 0


@inline
def wake(board: Buffer, waker: int) -> None:
    """The caller is −1. Each wakes two more, so that the last need not wait for them all."""
    for helper in range(2 * waker + 2, min(2 * waker + 4, board[WANTED])):
        place = HELPERS + 8 * helper
        if fetch_add(board, place + 1, 1) < 0:
            release(board[place])


@kernel
def serve(board: Buffer, helper: int) -> None:
    """For ever, unless `helper` is −1. Its count is −1 while it sleeps."""
    place = HELPERS + 8 * helper
    while helper >= 0:
        for _ in range(SPINS):
            if fetch_add(board, place + 1, 0):
                break
        if fetch_add(board, place + 1, -1) == 0:
            acquire(board[place])
        fetch_add(board, INSIDE, 1)
        if is_open(board):
            wake(board, helper)
            if run_job(board[CODE], board[DATA]):
                board[FAILED] = 1
        if fetch_add(board, INSIDE, -1) == 1 and exchange(board, ASLEEP, 0):
            release(board[CALLER_LOCK])


@inline
def share(board: Buffer, own_job: tuple[int, int], job: tuple[int, int]) -> None:
    """Runs one job here, and the other on the helpers that wake before that is done."""
    board[CODE], board[DATA] = job
    board[NEXT_TASK] = board[FAILED] = 0
    fetch_add(board, OPEN, 1)
    wake(board, -1)
    failed, spins = run_job(own_job[0], own_job[1]), 0
    fetch_add(board, OPEN, -1)
    while fetch_add(board, INSIDE, 0):
        spins += 1
        if spins > SPINS:  # whoever resets ASLEEP decides whether the lock is released
            exchange(board, ASLEEP, 1)
            if fetch_add(board, INSIDE, 0) or not exchange(board, ASLEEP, 0):
                acquire(board[CALLER_LOCK])
    reraise(failed)
    if failed or board[FAILED]:
        raise MemoryError("a thread could not get its scratch memory")
