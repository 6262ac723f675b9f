"""What the rest of a program sees of a compilation: a log record, a passing line, and a late Ctrl-C."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

LINE = "fastgd: compiling, only this once..."
LOGGER = logging.getLogger("fastgd")
_spent = threading.local()

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def on_terminal() -> bool:
    """Whether `sys.stderr`, which may be any object or a closed file, is an open terminal."""
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


def seconds_compiling() -> float:
    """Of this thread, so far."""
    return getattr(_spent, "seconds", 0.0)


def clock() -> float:
    """Seconds on a clock that stands still while this thread compiles."""
    return time.monotonic() - seconds_compiling()


@contextlib.contextmanager
def passing_line() -> Iterator[None]:
    shown = on_terminal() or type(sys.stderr).__module__.startswith("ipykernel")
    if shown:
        print(LINE, end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if shown:
            print(" " * len(LINE), end="\r", file=sys.stderr, flush=True)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the end. Within Numba it would leave registries half filled for good."""
    caught: list[Any] = []
    handler = signal.getsignal(signal.SIGINT)
    try:
        signal.signal(signal.SIGINT, (lambda *how: caught.append(how)) if callable(handler) else handler)
    except (ValueError, TypeError):  # signals do not reach this thread, or are not handled in Python
        handler = None
    try:
        yield
    finally:
        if callable(handler):
            signal.signal(signal.SIGINT, handler)
            if caught:
                handler(*caught[0])


@contextlib.contextmanager
def compiling(symbol: str) -> Iterator[None]:
    """It also pauses the garbage collector, which would take a fifth of the time."""
    start, collecting = clock(), gc.isenabled()
    gc.disable()
    try:
        with passing_line():
            yield
        LOGGER.info("compiled %s in %.2f s", symbol, clock() - start)
    finally:
        _spent.seconds = time.monotonic() - start
        if not gc.get_freeze_count():  # this ages the new objects, or the next collection would visit all
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
