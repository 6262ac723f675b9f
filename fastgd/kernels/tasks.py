"""How a pass is cut into tasks. Compiled code cuts it as the thread pool does, and so gets the same bits."""

from ..compiler import Input, inline

SERIAL_WORK = 1 << 19  # numbers read; less is done sooner than threads are woken
MIN_TASK_ROWS = 192


@inline
def rows_per_task(m: int, work: int, min_rows: int) -> int:
    """It depends on the data alone, so that sums are the same on any number of threads.

    Tasks grow as the root of the work, in number and in size.
    """
    if work < SERIAL_WORK:
        return max(m, 1)
    tasks = 4
    while tasks * tasks * (SERIAL_WORK // 8) <= work:
        tasks *= 2
    return (max(m // tasks, min_rows) + 63) // 64 * 64


@inline
def dense_work(X: Input) -> int:
    """How many numbers a pass reads."""
    return X.shape[0] * (X.shape[1] + 1)


@inline
def min_task_rows(theta: Input) -> int:
    """With many outputs, a task's copy of the model and its gradient must cost little beside its rows."""
    return MIN_TASK_ROWS if theta.ndim == 1 else max(2048, len(theta) // 2)
