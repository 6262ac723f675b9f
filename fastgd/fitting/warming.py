"""`warm`. Which kernels a fit needs depends on its values, so each pass is called here directly."""

import contextlib
import itertools
import logging
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np

from ..arguments.categories import coded_rows
from ..arguments.numbers import flag
from ..arguments.sources import as_rows
from ..arguments.targets import checked_loss
from ..compiler.linking import bind_all
from ..compiler.notice import LOGGER, seconds_compiling
from ..data import products
from ..data.cores import get_num_threads
from ..data.dense import DenseRows
from ..data.rows import Rows
from ..data.threads import board
from ..kernels import crew
from ..kernels.buffers import padded
from ..kernels.dense.gradient import add_shared_sums
from ..kernels.dense.products import MAX_CACHED_COLUMNS
from ..kernels.pointwise import constant_sums, curvatures, values_and_slopes
from ..kernels.sparse.rows import CSR
from ..kernels.sums import GRADIENT, taken
from ..losses import LEAST_SQUARES, Loss
from ..losses.kink import rounded
from ..ops.batch import predict
from .fit import fit
from .many import fit_many
from .options import checked_settings
from .penalties import PenaltyOptions
from .small import small_fit

Job = Callable[[], Any]
M, N = 12, 9  # more features than a narrow kernel takes
SHIFT = np.zeros(padded(N))


def _matrices(dtype: Any, sparse: bool) -> list[Any]:
    X = np.random.default_rng(0).random((M, N)).astype(dtype)
    if not sparse:
        return [X, X[:, :2].copy(), np.asfortranarray(X), X[:, :2]]
    indices, indptr = np.tile(np.arange(N), M), np.arange(M + 1) * N
    return [CSR(X.ravel(), indices.astype(kind), indptr.astype(kind), N) for kind in (np.int32, np.int64)]


def _variants(X: Any, y: Any, loss: Loss) -> list[Rows]:
    """Sparse rows are centred as they are read only if some column has no zeros."""
    rows = as_rows(X, (y, np.ones(M), None), loss)
    return [rows] if isinstance(rows, DenseRows) else [rows, rows.for_fitting(loss)]


def _loss_passes(X: Any, y: Any, loss: Loss) -> None:
    for rows in _variants(X, y, loss):
        theta = np.zeros((rows.n_features + 1, *[2] * (loss.couples_outputs or y.ndim > 1)))
        rows.block_sums(theta, SHIFT, loss)
        if theta.ndim == 2:
            continue
        h = np.zeros(M)
        constant_sums(loss, 0.0, rows.targets)
        curvatures(loss, h, rows.y), values_and_slopes(loss, h, rows.y)
        if isinstance(rows, DenseRows):
            products.sums(rows.X, rows.targets, theta, SHIFT, loss)
            with board(1) as alone:
                sums = np.zeros(GRADIENT + len(theta))
                add_shared_sums(alone, rows.X, rows.targets, theta, SHIFT, loss, M, sums)


def _other_passes(X: Any, y: Any) -> None:
    for rows in _variants(X, y, LEAST_SQUARES):
        rows.block_summary(0), rows.block_summary(N), rows.largest_row(SHIFT, SHIFT, 1.0)
        rows.precise_sums(np.zeros(rows.n_features + 1), SHIFT), taken(rows.targets, np.arange(1))
        for shift, outputs in itertools.product((SHIFT, None), ((), (2,))):
            rows.predictions(np.zeros((rows.n_features + 1, *outputs)), shift)


def _wide_products(dtype: Any) -> None:
    n = MAX_CACHED_COLUMNS + 1
    rows: Any = as_rows(np.zeros((M, n), dtype), (np.ones(M), None, None), LEAST_SQUARES)
    for part in rows, rows.columns(np.arange(n)):
        part.transposed(np.zeros((M, 2)), np.zeros(padded(n)))


def _predictions(X: Any, dtype: Any) -> None:
    model = fit(X, np.zeros(M), max_iter=0)
    model.predict(X), predict(X, np.array([model.theta] * 2))
    for offset in (0, 0.0, np.zeros(M), np.zeros(M, dtype)):
        model.predict(X, offset=offset)


def _solvers(X: Any, loss: Any) -> None:
    """The kernels that work on a Hessian, or on a sparse matrix's columns or dual variables."""
    y = np.arange(M) % 2 + (loss.y_excess(0.0) > 0 if loss.vectorised else 0)
    options: Any = {"loss": loss._declared(*loss), "l1": 1e-3, "l2": 1e-3, "tol": 0, "max_iter": 3}
    fit(X, y, **options)
    if isinstance(X, CSR):
        fit(X._replace(n_features=1 << 11), y, **options)


def _small_fits(X: Any, y: Any, loss: Any) -> None:
    rows = as_rows(X, (y, None, None), loss)
    small_fit(rows, loss, checked_settings(loss, "auto", True, None, None, None, PenaltyOptions()))
    for weights, covariance in itertools.product((None, np.ones((1, M), np.int64)), (None, "robust")):
        with warnings.catch_warnings(action="ignore"):
            fit_many(
                X[None], y[None], loss=loss._declared(*loss), sample_weight=weights, covariance=covariance
            )
    fit_many(X, y, groups=np.zeros(M, np.int64), loss=loss._declared(*loss), l2=1.0)


def _coded_passes(loss: Loss) -> None:
    X = np.c_[_matrices(np.float64, False)[0], np.arange(M) % 2, np.arange(M) % 3]
    formulas = [loss, LEAST_SQUARES]
    table: Any = coded_rows(X, (N, N + 1))
    rows, shift = table.with_targets(y=np.ones(M)), np.zeros(padded(table.n_features))
    for formula in (
        [] if loss.couples_outputs else formulas + ([rounded(loss, 1.0, 1.0)] if loss.has_kink else [])
    ):
        rows.block_sums(np.zeros(rows.n_features + 1), shift, formula)
    rows.block_summary(0), rows.block_summary(rows.n_features)
    model = fit(X, np.zeros(M), categorical=[N, N + 1], max_iter=0)
    model.predict(X), model.predict(X, offset=0), model.predict(X, offset=np.zeros(M))


def _crew() -> None:
    crew.add_lock(memory := np.zeros(crew.HELPERS, np.int64), crew.CALLER_LOCK)
    crew.serve(memory, -1)


def _jobs(losses: list[Loss], dtype: Any, sparse: bool, categorical: bool) -> Iterator[Job]:
    if categorical:
        yield from (partial(_coded_passes, loss) for loss in losses)
        yield from _jobs(losses, np.dtype(float), True, False)  # for the sparse view
        yield partial(_other_passes, _matrices(np.float64, False)[2], np.ones(M))
        return
    matrices = _matrices(dtype, sparse)
    ys = [np.ones(M, kind) for kind in dict.fromkeys([dtype, np.dtype(float)])]
    for loss in losses:
        formulas = [loss, rounded(loss, 1.0, 1.0), LEAST_SQUARES] if loss.has_kink else [loss, LEAST_SQUARES]
        yield from (partial(_loss_passes, *case) for case in itertools.product(matrices, ys, formulas))
        yield from (partial(_solvers, X, loss) for X in matrices)
        if loss.has_kink:  # its rows are pooled into a dense float64 problem
            for X in _matrices(np.float64, False):
                yield partial(_other_passes, X, ys[-1])
                yield from (partial(_loss_passes, X, ys[-1], formula) for formula in formulas)
        if not loss.couples_outputs:
            yield from (partial(as_rows, matrices[0], (np.c_[y, y], None, None), loss) for y in ys)
        # For `transposed`, with many outputs:
        yield from (partial(_loss_passes, X, np.ones((M, 2)), LEAST_SQUARES) for X in matrices)
        if not (sparse or loss.has_kink or loss.couples_outputs):
            yield from (partial(_small_fits, matrices[0], y, loss) for y in ys)
    yield from (partial(_other_passes, *case) for case in itertools.product(matrices, ys))
    yield from (partial(_predictions, X, dtype) for X in matrices)
    if not sparse:
        yield partial(_wide_products, dtype)
    yield _crew


def _run(job: Job) -> None:
    job()
    bind_all()


def serve() -> None:
    """In a helping process: does a share of the jobs from the last on, and prints what it compiles."""
    request, share, shares = pickle.load(sys.stdin.buffer)
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
    for job in list(_jobs(*request))[::-1][share::shares]:
        _run(job)


@contextlib.contextmanager
def _helper(request: Any, share: int, shares: int) -> Iterator[None]:
    """Numba compiles one function at a time in a process, so other cores help through the cache."""
    command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | env, bufsize=0, **pipes) as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(pickle.dumps((request, share, shares)))
        try:
            yield
        finally:
            process.kill()  # the caller has by now done every job itself
            for line in process.stdout.read().decode().splitlines():
                LOGGER.info("%s", line)


def warm(*losses: Any, dtype: Any = np.float64, sparse: bool = False, categorical: bool = False) -> None:
    """Compiles now, on all cores, what the fits and their predictions could otherwise compile later.

    It covers `fit`, `fit_path` and `fit_many` with `solver="auto"`, for data of any shape, layout and values.

    Parameters
    ----------
    *losses : str or loss object
        Squared loss, if there are none.
    dtype : float64 or float32
        Of X. All other numbers are fitted as float64.
    sparse : bool
        Whether X is a sparse matrix.
    categorical : bool
        Whether X has categories. Its numbers are then fitted as float64.

    Examples
    --------
    >>> fastgd.warm("logistic")  # doctest: +SKIP
    """
    formulas = [checked_loss(loss) for loss in losses or ["squared"]]
    form = flag("sparse", sparse), flag("categorical", categorical)
    if (kind := np.dtype(dtype)).kind not in "biuf":
        raise TypeError(f"dtype must be a type of real numbers, such as float64 or float32; got {kind}")
    kind = kind if kind == np.float32 else np.dtype(np.float64)
    # Another process may be unable to import a custom loss, and a frozen program has no Python to start.
    request = [loss for loss in formulas if loss.vectorised], kind, *form
    shares, before = 0 if hasattr(sys, "frozen") else min(get_num_threads() - 1, 15), seconds_compiling()
    with contextlib.ExitStack() as helpers, np.errstate(all="ignore"):
        for job in _jobs(formulas, kind, *form):
            _run(job)
            if shares and seconds_compiling() > before:  # so a warm cache starts no process
                for share in range(shares):
                    helpers.enter_context(_helper(request, share, shares))
                shares = 0
