"""The progress bar of a fit."""

import threading
from concurrent.futures import CancelledError
from typing import Any

from ..compiler.notice import clock, on_terminal

DELAY = 2.0  # seconds before a bar appears unasked


class ProgressBar:
    """tqdm is imported, and starts its thread, only once a bar is due. Time spent compiling is left out."""

    def __init__(self, wanted: bool | None, max_iter: int) -> None:
        self._steps, self._closed, self._lock = 0, False, threading.Lock()
        shown = on_terminal() if wanted is None else wanted
        self._due = clock() + (0 if wanted else DELAY) if shown else None
        self._total = max_iter
        self._bar: Any = None

    def show(self, iteration: int, cost: float) -> None:
        if self._due is None or clock() < self._due:
            return
        postfix = f"cost={cost:.6g}"
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc="fit", total=self._total, initial=iteration, postfix=postfix)
            self._bar._time = clock
            self._bar.start_t = self._bar.last_print_t = clock()
        self._bar.set_postfix_str(postfix, refresh=False)
        self._bar.update(iteration - self._bar.n)

    def advance(self, cost: float) -> None:
        """One more step of work that threads share. Once the bar is closed, it cancels that work."""
        with self._lock:
            if self._closed:
                raise CancelledError
            self._steps += 1
            self.show(self._steps, cost)

    def close(self) -> None:
        self._closed = True
        if self._bar is not None:
            self._bar.total = self._bar.n  # a fit that stops early is complete
            self._bar.close()
