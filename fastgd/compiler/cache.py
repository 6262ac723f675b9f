"""Compiled kernels on disk, in place of Numba's own cache.

Numba's notices edits to a function's own file only, needs a writable folder even to read, fails
on a damaged file, and lets two processes cross the entries of its index. Here there is no index:
one file per specialisation, named after all that it depends on, checksummed and renamed into
place. So no lock is needed either.
"""

import contextlib
import functools
import hashlib
import importlib.machinery
import os
import sys
import uuid
from pathlib import Path

import llvmlite
import numba
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

CHECKSUM_SIZE = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _folders() -> list[Path]:
    release = f"fastgd-{sys.modules['fastgd'].__version__}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, release)]
    return [
        Path(__file__).parents[1] / "kernels" / "__pycache__",
        Path(user_cache_dir("numba", False), release),
    ]


def _paths(symbol: str, stamp: str) -> list[Path]:
    # The suffix names Python's version and ABI, so it tells a free-threaded build apart on every system.
    tools = importlib.machinery.EXTENSION_SUFFIXES, numba.__version__, llvmlite.__version__
    options = cpu_target.target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
    return [folder / f"{symbol}-{digest(tools, options)}.{stamp}.kernel" for folder in _folders()]


def load(symbol: str, stamp: str) -> bytes | None:
    for path in _paths(symbol, stamp):
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            checksum, payload = stored[:CHECKSUM_SIZE], stored[CHECKSUM_SIZE:]
            if hashlib.sha256(payload).digest() == checksum:
                return payload
    return None


def save(symbol: str, stamp: str, payload: bytes) -> None:
    """Writes into the first folder that allows it, and removes that kernel's outdated versions there."""
    for path in _paths(symbol, stamp):
        draft = path.with_name(f"{uuid.uuid4().hex}.draft")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
            for outdated in set(path.parent.glob(path.name.replace(stamp, "*"))) - {path}:
                outdated.unlink(missing_ok=True)
            return
