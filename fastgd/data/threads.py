"""A thread pool over kernels that release the GIL.

Numba's `parallel=True` is unsafe in a library: one of its threading layers aborts on concurrent
calls, another kills forked children, and all lose exceptions.
"""

import collections
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .cores import get_num_threads

T = TypeVar("T")


@functools.lru_cache(maxsize=1)
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="fastgd")


def map_reduce(task: Callable[[int], T], count: int, merge: Callable[[Any, T], Any], *start: Any) -> Any:
    """Merges task(0) … task(count − 1) in that order, into `start` if there is one.

    Of several errors, the first task's is raised. The caller works too, so it never waits for a
    pool that others keep busy, and it sees Ctrl-C after one task.
    """
    threads = get_num_threads()
    if threads == 1 or count == 1:
        return functools.reduce(merge, map(task, range(count)), *start)
    todo, lock = iter(range(count)), threading.Lock()
    finished: dict[int, T] = {}
    errors: dict[int, Exception] = {}
    total = list(start)
    merged = 0

    def work() -> None:
        nonlocal merged
        for k in todo:
            try:
                result = task(k)
                with lock:  # whoever completes the next in line merges it, while it is in cache
                    finished[k] = result
                    while merged in finished:
                        total[:] = [functools.reduce(merge, [*total, finished.pop(merged)])]
                        merged += 1
            except Exception as error:
                errors[k] = error
                cancel()

    def cancel() -> None:
        collections.deque(todo, maxlen=0)

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and starts no threads
            for _ in range(min(threads, count) - 1):
                helpers.append(_pool(os.getpid(), threads - 1).submit(contextvars.copy_context().run, work))
        work()
    finally:
        cancel()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors.pop(min(errors))
    return total[0]
