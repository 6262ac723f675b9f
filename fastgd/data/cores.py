"""How many threads this process may use."""

import contextlib
import functools
import math
import multiprocessing
import operator
import os
import sys
from pathlib import Path
from typing import Any

MAX_THREADS = 1024
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_IMPORTED_BY = os.getpid()
_chosen: int | None = None


def set_num_threads(k: int) -> None:
    """Sets how many threads a pass over the data may use, for the whole process.

    Parameters
    ----------
    k : int
        From 1 to 1,024. Results are the same to the bit for any k.

    Examples
    --------
    >>> fastgd.set_num_threads(2)
    """
    global _chosen
    if isinstance(k, bool) or not hasattr(k, "__index__"):
        raise TypeError(f"k must be a whole number of threads; got {k!r}")
    if not 1 <= k <= MAX_THREADS:
        raise ValueError(f"k must be from 1 to {MAX_THREADS} threads; got {k}")
    _chosen = operator.index(k)


def get_num_threads() -> int:
    """The number set, else `FASTGD_NUM_THREADS`, else `OMP_NUM_THREADS`, else the usable cores.

    Those heed the process's affinity, a container's CPU quota and `threadpoolctl.threadpool_limits`.
    A forked child or a `multiprocessing` worker has 1, as its siblings have the other cores.

    Returns
    -------
    int

    Examples
    --------
    >>> fastgd.set_num_threads(2)
    >>> fastgd.get_num_threads()
    2
    """
    if _chosen is not None:
        return _chosen
    if text := os.environ.get("FASTGD_NUM_THREADS", "").strip():
        if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
            raise ValueError(
                f"FASTGD_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}; got {text!r}"
            )
        return int(text)
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        return _within_blas_limit(min(int(outermost), MAX_THREADS))
    if multiprocessing.parent_process() or os.getpid() != _IMPORTED_BY:
        return 1
    return _within_blas_limit(usable_cores())


def usable_cores() -> int:
    return min(_cores(), _quota())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _quota() -> int:
    """The tightest CPU quota of this process's control group and those above it, in cores."""
    groups, limits = [Path()], [MAX_THREADS]
    with contextlib.suppress(OSError):
        groups += [Path(line.split(":", 2)[2].lstrip("/")) for line in OWN_CGROUPS.read_text().splitlines()]
    for group in {above for own in groups for above in (own, *own.parents)}:
        old = CGROUPS / "cpu" / group
        for files in ([CGROUPS / group / "cpu.max"], [old / "cpu.cfs_quota_us", old / "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # no such group, or a quota of "max"
                time, period = map(int, " ".join(file.read_text() for file in files).split())
                limits += [math.ceil(time / period)] * (time > 0)
    return min(limits)


@functools.cache
def _blas_libraries() -> Any:
    return sys.modules["threadpoolctl"].ThreadpoolController().select(user_api="blas").lib_controllers


def _within_blas_limit(threads: int) -> int:
    """threadpoolctl limits only libraries that it knows, so its limit is read off NumPy's BLAS."""
    if threads == 1 or "threadpoolctl" not in sys.modules:
        return threads
    for library in _blas_libraries():
        if 0 < (count := library.num_threads or 0) < threads:  # first, as every shared pass pays for this
            unlimited = str(_cores()), os.environ.get(f"{library.internal_api.upper()}_NUM_THREADS")
            threads = threads if str(count) in unlimited else count
    return threads
