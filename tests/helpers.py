import ctypes
import mmap
import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from fastgd import CSR, Huber, SparseRow

ROOT = Path(__file__).parent.parent
LOSSES = ["squared", Huber(0.5), "logistic"]


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is outside data, and ../shared is absent")
    return path


def _within(X, shape, index, order="C"):
    """A view into a larger array whose other entries would poison any result that read them."""
    view = np.full(shape, np.nan, X.dtype, order=order)[index]
    view[:] = X
    return view


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "padded rows": lambda X: _within(X, np.add(X.shape, (0, 3)), np.s_[:, 1:-2]),
    "padded columns": lambda X: _within(X, np.add(X.shape, (3, 0)), np.s_[1:-2], "F"),
    "strided": lambda X: _within(X, np.multiply(X.shape, 2), np.s_[::2, ::2]),
    "reversed": lambda X: _within(X, X.shape, np.s_[::-1, ::-1]),
    "read-only": _read_only,
}


def strided(values):
    return _within(values, 3 * len(values), np.s_[::3])


def messy_csr(X, repeats=True):
    """With a stored 0, and with `repeats` each entry in two halves, out of order."""
    rows = [np.flatnonzero((x != 0) | (np.arange(len(x)) == 1)) for x in X]
    rows = [np.r_[at, at[::-1]] for at in rows] if repeats else rows
    data = np.concatenate([x[at] for x, at in zip(X, rows, strict=True)]) / (1 + repeats)
    return CSR(data, np.concatenate(rows), np.cumsum([0, *map(len, rows)]), X.shape[1])


def sparse_row(X, i):
    entries = slice(X.indptr[i], X.indptr[i + 1])
    return SparseRow(X.data[entries], X.indices[entries], X.n_features)


def random_problem(rng, m, n, dtype=np.float64, intercept=True):
    """X, y in 0…1, weights with some zeros, and theta."""
    weights = rng.uniform(0.5, 2, m) * (np.arange(m) % 5 != 3)
    theta = rng.normal(size=n + intercept) / np.sqrt(n)
    return rng.normal(size=(m, n)).astype(dtype), rng.random(m).astype(dtype), weights, theta.astype(dtype)


def regression(rng, m=400, n=5, noise=0.5):
    """Correlated columns in different units, with offsets."""
    Z = rng.normal(size=(m, n))
    Z += 0.7 * Z[:, :1]
    y = Z @ rng.normal(size=n) + 3 + noise * rng.normal(size=m)
    return (Z + rng.uniform(-3, 3, n)) * np.geomspace(0.1, 100, n), y


def targets(y, loss):
    return (
        (y + np.random.default_rng(1).logistic(size=len(y)) > np.median(y)) * 1.0 if loss == "logistic" else y
    )


def close(actual, expected, tol=1e-11):
    """Relative to the largest expected value, or to 1."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tol * np.abs(expected).max(initial=1), equal_nan=False
    )


def start_python(code, *args, cwd=None, **env):
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code), *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | env, cwd=cwd, stdout=pipe, stderr=pipe, text=True)


def output_of(process):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, out + err
    return out.strip()


def run_python(code, *args, **options):
    return output_of(start_python(code, *args, **options))


def traced(call, *args, **options):
    """Its result and its peak memory, the second time, as the first may compile."""
    call(*args, **options)
    tracemalloc.start()
    try:
        return call(*args, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def guarded(values, at_end=True, order="C"):
    """A copy that touches a protected page, so that a stray load or store ends the process."""
    if sys.platform == "win32":
        return np.array(values, order=order)
    pages = -(-values.nbytes // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = len(memory) - mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    array = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape, order=order)
    array[:] = values
    return array
