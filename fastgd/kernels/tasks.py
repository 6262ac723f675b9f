"""How a pass is cut into tasks. Compiled code cuts it as the thread pool does, and so gets the same bits."""

from ..compiler import Input, inline

SERIAL_WORK = 1 << 19  # numbers read; less is done sooner than threads are woken
MIN_TASK_ROWS = 192
SHARED_TASK, MAX_SHARED_TASKS = 1 << 16, 512  # the least numbers in one, and the most of them
BATCH_TASK, MAX_BATCH_TASKS = 1 << 13, 64  # the same in a mini-batch, whose scattered rows take longer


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
    while tasks > 2 and m // tasks < min_rows:  # fewer, but still equal
        tasks //= 2
    return (max(m // tasks, min_rows) + 63) // 64 * 64


@inline
def dense_work(X: Input) -> int:
    """How many numbers a pass reads."""
    return X.shape[0] * (X.shape[1] + 1)


@inline
def min_task_rows(theta: Input) -> int:
    """With many outputs, a task's copy of the model and its gradient must cost little beside its rows."""
    return MIN_TASK_ROWS if theta.ndim == 1 else max(2048, len(theta) // 2)


@inline
def rows_per_shared_task(X: Input) -> int:
    """For a dense pass of one output. Such a task costs a microsecond, so many cores can have enough."""
    (m, n), work = X.shape, dense_work(X)
    if work < SERIAL_WORK:
        return max(m, 1)
    least = max(SHARED_TASK // (n + 1), MIN_TASK_ROWS)
    if abs(X.strides[0]) < abs(X.strides[1]):  # a column must give a long run
        least = max(least, min(1024, m // 4))
    return (max(m // MAX_SHARED_TASKS, least) + 63) // 64 * 64


@inline
def rows_per_batch_task(batch_size: int, n: int) -> int:
    """All of the batch, unless it makes several tasks."""
    size = (max(max(batch_size // MAX_BATCH_TASKS, BATCH_TASK // (n + 16)), 32) + 7) // 8 * 8
    return size if 4 * size <= batch_size else batch_size
