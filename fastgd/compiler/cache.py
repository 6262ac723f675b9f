"""Compiled kernels on disk, in place of Numba's own cache.

Numba's notices edits to a function's own file only, needs a writable folder even to read, fails
on a damaged file, and lets two processes cross the entries of its index. Here there is no index:
one file per specialisation, named after all that it depends on, checksummed and renamed into
place. So no lock is needed either.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

PACKAGE = Path(__file__).parent.parent
CHECKSUM_SIZE = hashlib.sha256().digest_size


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


# Taken at import, so that it describes the code in memory even if a file is edited later.
SOURCE_STAMP = _digest(*(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))))


@functools.cache
def _folders() -> list[Path]:
    own = f"fastgd-{_digest(str(PACKAGE))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, own)]
    return [PACKAGE / "kernels" / "__pycache__", Path(user_cache_dir("numba", False), own)]


class KernelCache(caching.NullCache):
    def __init__(self, name: str) -> None:
        self._name = name

    def _paths(self, argument_types: Any, context: Any) -> list[Path]:
        tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        options = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
        key = _digest(tuple(map(str, argument_types)), tools, options)
        return [folder / f"{self._name}-{key}.{SOURCE_STAMP}.kernel" for folder in _folders()]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        for path in self._paths(sig, target_context):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, payload = stored[:CHECKSUM_SIZE], stored[CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        payload = serialize.dumps(cres._reduce())
        for path in self._paths(sig, cres.target_context):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_name(f"{uuid.uuid4().hex}-{path.name}")
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
                for other in path.parent.glob("*.kernel"):
                    if SOURCE_STAMP not in other.name:
                        other.unlink(missing_ok=True)
                return
