"""Compiled kernels on disk, in place of Numba's own cache.

Numba's notices edits to a function's own file only, needs a writable folder even to read, fails
on a damaged file, and lets two processes cross the entries of its index. Here there is no index:
one file per specialisation, named after all that it depends on, checksummed and renamed into
place. So no lock is needed either.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

PACKAGE = Path(__file__).parent.parent
# All compiled code is in these.
COMPILED = "arguments", "compiler", "errors.py", "kernels", "losses", "ops", "optimizers"
CHECKSUM_SIZE = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _sources(item: Any) -> Iterator[bytes]:
    if item.name.endswith(".py"):
        yield hashlib.sha256(item.read_bytes()).digest()
    elif item.name != "__pycache__" and item.is_dir():
        for child in sorted(item.iterdir(), key=str):
            yield from _sources(child)


# Taken at import, so that it describes the code in memory even if a file is edited later.
SOURCE_STAMP = digest(*(list(_sources(importlib.resources.files("fastgd") / name)) for name in COMPILED))


@functools.cache
def _folders() -> list[Path]:
    own = f"fastgd-{digest(str(PACKAGE))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, own)]
    return [PACKAGE / "kernels" / "__pycache__", Path(user_cache_dir("numba", False), own)]


def _paths(symbol: str) -> list[Path]:
    tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    options = cpu_target.target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
    return [folder / f"{symbol}-{digest(tools, options)}.{SOURCE_STAMP}.kernel" for folder in _folders()]


def load(symbol: str) -> bytes | None:
    for path in _paths(symbol):
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            checksum, payload = stored[:CHECKSUM_SIZE], stored[CHECKSUM_SIZE:]
            if hashlib.sha256(payload).digest() == checksum:
                return payload
    return None


def save(symbol: str, payload: bytes) -> None:
    """Into the first folder that can be written, where it also removes the kernels of other releases."""
    for path in _paths(symbol):
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{uuid.uuid4().hex}-{path.name}")
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, path)
            for other in path.parent.glob("*.kernel"):
                if SOURCE_STAMP not in other.name:
                    other.unlink(missing_ok=True)
            return
