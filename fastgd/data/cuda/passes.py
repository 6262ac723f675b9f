"""The passes over a matrix on the device."""

from typing import Any, NamedTuple, cast

import numpy as np

from ...compiler import Array
from ...extras import require
from ...kernels.cuda import columns, fused, rows, tiling
from ...losses import Loss
from . import memory
from .memory import Matrix, as_column, constant, launch, scratch, sent

TILES = 256  # that a thread may add up in float32
BLOCK_BYTES = 256 << 20  # of the centred copy from which moments are taken


class Columns(NamedTuple):
    """What comes with each row."""

    y: Matrix
    weights: Matrix | None = None
    offset: Matrix | None = None


def _model(theta: Array, shift: Array | None, n: int) -> Any:
    model = np.zeros(2 * n + 1)
    model[n + 1 - len(theta) : n + 1] = theta
    model[n + 1 :] = 0.0 if shift is None else shift[:n]
    return sent("model", model)


def _folded(parts: Any, runs: int, sums: int) -> Array:
    memory.on_grid(columns.fold_kernel(tiling.THREADS), runs, tiling.THREADS)(
        parts, len(parts) // runs, sums, out := scratch("out", runs)
    )
    return out.copy_to_host()


def _groups(m: int, n: int) -> int:
    """Of rows, so that there is about one task for each thread of the grid."""
    return max(1, min(m, memory.BLOCKS * tiling.THREADS // n // tiling.WARP * tiling.WARP or tiling.WARP))


def predict(X: Matrix, theta: Array, shift: Array | None, offset: Matrix | None, out: Any) -> Matrix:
    (m, n), added = X.shape, offset or constant(0.0, X.shape[0])
    lanes = 1 if X.by_column else min(1 << (n // 4).bit_length(), tiling.WARP)
    launch(rows.predict_kernel(lanes), m * lanes)(X[:4], m, n, _model(theta, shift, n), added[:4], out)
    return as_column(out)


def derivative(loss: Loss, h: Matrix, given: Columns, out: Any, second: bool = False) -> Matrix:
    weights = given.weights or constant(1.0, len(out))
    kernel = rows.derivative_kernel(cast(Any, type(loss)), second)
    launch(kernel, len(out))(h[:4], given.y[:4], weights[:4], loss, out)
    return as_column(out)


def sums(
    X: Matrix, given: Columns, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True
) -> Array:
    """In the order of `fused.PART_FAULTS` and the rest. A thread works in the precision of `theta`."""
    (m, n), (y, weights, offset), by_column = X.shape, given, X.by_column
    if (tile := tiling.tiling(n, 4 if X.dtype.itemsize <= 4 else 8, by_column)) is None:
        return _in_two_passes(X, given, theta, shift, loss, gradient)
    single, contiguous = theta.dtype == np.float32, (X.down if by_column else X.across) == 1
    options = weights is not None, offset is not None, shift is not None
    form = fused.Form(type(loss), single, by_column, contiguous, *options)
    tiles, runs = -(-m // (tile.threads // tile.lanes * tile.rows)), fused.PART_GRADIENT + 1 + n
    blocks = min(tiles, memory.BLOCKS * (-(-tiles // (memory.BLOCKS * TILES)) if single else 1))
    memory.on_grid(fused.sums_kernel(form, tile, tiling.WARP), blocks, tile.threads)(
        X[:4],
        m,
        n,
        y[:4],
        (weights or y)[:4],
        (offset or y)[:4],
        _model(theta, shift, n),
        loss,
        parts := scratch("parts", runs * blocks),
    )
    return _folded(parts, runs, runs)


def _in_two_passes(
    X: Matrix, given: Columns, theta: Array, shift: Array | None, loss: Loss, gradient: bool
) -> Array:
    (m, n), slopes = X.shape, scratch("slopes", X.shape[0])
    h = predict(X, theta, shift, given.offset, slopes)
    scalars = sums(h, given._replace(offset=None), np.ones(1), None, loss)[:-1]
    if not gradient:
        return scalars
    derivative(loss, h, given, slopes)
    width = -(-n // columns.SHARING)
    groups, centre = _groups(m, width), _model(theta, shift, n)[n + 1 :]
    launch(columns.column_products, groups * width)(
        X[:4], (m, n, groups), X.by_column, centre, slopes, parts := scratch("parts", n * groups)
    )
    return np.append(scalars, _folded(parts, n, n))


class Survey:
    """The statistics of a matrix's columns, in the rows of `columns.SUM` and the rest, a block at a time."""

    def __init__(self, name: str, X: Matrix, weights: Matrix | None, origin: Array, near: Any = 0.0) -> None:
        self._X, self._weights, self._groups = X, weights, _groups(*X.shape)
        self._given = sent(f"origin of {name}", np.append(origin, np.broadcast_to(near, len(origin))))
        self._parts = scratch(f"parts of {name}", columns.STATISTICS * X.shape[1] * self._groups)

    def add(self, first: int, stop: int, copy: Any = None) -> "Survey":
        X, n = self._X, self._X.shape[1]
        launch(columns.survey_kernel(self._weights is not None, copy is not None), self._groups * n)(
            X[:4],
            (first, stop, n, self._groups),
            X.by_column,
            (self._weights or X)[:4],
            self._given,
            copy or X[:4],
            self._parts,
        )
        return self

    def result(self) -> Array:
        n = self._X.shape[1]
        return _folded(self._parts, columns.STATISTICS * n, columns.LOW * n).reshape(-1, n)


def statistics(
    X: Matrix, weights: Matrix | None = None, origin: Array | None = None, near: Any = 0.0
) -> Array:
    return (
        Survey("X", X, weights, np.zeros(X.shape[1]) if origin is None else origin, near)
        .add(0, X.shape[0])
        .result()
    )


def moments(X: Matrix, given: Columns, origin: Array) -> tuple[Array, Array]:
    """The statistics of [X, y] about `origin`, and their weighted products, from one read of X."""
    cupy = require("cupy", "cuda")
    m, n = X.shape
    size = min(m, BLOCK_BYTES // (8 * (n + 1)))
    surveys = Survey("X", X, given.weights, origin[:n]), Survey("y", given.y, given.weights, origin[n:])
    with cupy.cuda.Stream.null:  # that of our kernels
        block, products = scratch("block", size * (n + 1)), cupy.zeros((n + 1, n + 1))
        for first in range(0, m, size):
            count = min(size, m - first)
            down, across = (1, count) if X.by_column else (n + 1, 1)
            for survey, column in zip(surveys, (0, n), strict=True):
                survey.add(first, first + count, (block, column * across, down, across))
            Z = cupy.asarray(block)[: count * (n + 1)].reshape(
                (count, n + 1), order="F" if X.by_column else "C"
            )
            products += Z.T @ Z
        return np.hstack([survey.result() for survey in surveys]), cupy.asnumpy(products)
