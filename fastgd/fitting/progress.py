"""The progress bar of a fit."""

import sys
import time
from typing import Any

DELAY = 2.0  # seconds before a bar appears unasked


class ProgressBar:
    """tqdm is imported, and starts its thread, only once a bar is due."""

    def __init__(self, wanted: bool | None, max_iter: int) -> None:
        shown = sys.stderr is not None and sys.stderr.isatty() if wanted is None else wanted
        self._due = time.monotonic() + (0 if wanted else DELAY) if shown else None
        self._total = max_iter
        self._bar: Any = None

    def show(self, iteration: int, cost: float) -> None:
        if self._due is None or time.monotonic() < self._due:
            return
        postfix = f"cost={cost:.6g}"
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc="fit", total=self._total, initial=iteration, postfix=postfix)
        self._bar.set_postfix_str(postfix, refresh=False)
        self._bar.update(iteration - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.total = self._bar.n  # a fit that stops early is complete
            self._bar.close()
