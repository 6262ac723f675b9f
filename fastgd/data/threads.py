"""Our threads: a pool for tasks that need Python, and a crew that waits in compiled code for the rest.

Numba's `parallel=True` is unsafe in a library: one of its threading layers aborts on concurrent
calls, another kills forked children, and all lose exceptions.
"""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from ..compiler import Array
from ..kernels import crew
from .cores import MAX_THREADS, get_num_threads, usable_cores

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
    if count == 1 or (threads := get_num_threads()) == 1:
        return functools.reduce(merge, map(task, range(count)), *start)
    todo, lock, claiming = list(range(count))[::-1], threading.Lock(), threading.Lock()
    finished: dict[int, T] = {}
    errors: dict[int, Exception] = {}
    total = list(start)
    merged = 0

    def claim() -> int | None:
        with claiming:
            return todo.pop() if todo else None

    def work() -> None:
        nonlocal merged
        while (k := claim()) is not None:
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
        with claiming:
            todo.clear()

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


def for_each(task: Callable[[int], None], count: int) -> None:
    map_reduce(task, count, lambda *_: None)


class _Crew:
    def __init__(self) -> None:
        self.board = np.zeros(crew.HELPERS + 8 * MAX_THREADS, np.int64)
        self.size, self.most, self.in_use = 0, usable_cores() - 1, threading.Lock()
        crew.add_lock(self.board, crew.CALLER_LOCK)

    def _serve(self, helper: int, starter: int) -> None:
        if threading.get_native_id() != starter:
            crew.serve(self.board, helper)

    def hire(self, count: int) -> None:
        """Helpers beyond the cores would only keep the others waiting."""
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and starts no threads
            while self.size < min(count, self.most):
                crew.add_lock(self.board, crew.HELPERS + 8 * self.size)
                crew.serve(self.board, -1)  # compiled here, as a daemon must not be busy at exit
                mine = threading.get_native_id()
                thread = threading.Thread(
                    target=self._serve, args=(self.size, mine), name="fastgd", daemon=True
                )
                thread.start()
                if thread.native_id == mine:  # a greenlet, as under gevent, which would block its caller
                    self.most = self.size
                else:
                    self.size += 1
        self.board[crew.WANTED] = min(count, self.size)


@functools.cache
def _crew(process: int) -> _Crew:
    return _Crew()


@contextlib.contextmanager
def board(tasks: int) -> Iterator[Array]:
    """For `kernels.crew.share`. It has no helpers while another thread is using them."""
    helpers = min(get_num_threads(), tasks) - 1
    if helpers and (team := _crew(os.getpid())).in_use.acquire(blocking=False):
        try:
            team.hire(helpers)
            yield team.board
        finally:
            team.in_use.release()
    else:
        yield np.zeros(crew.HELPERS, np.int64)
