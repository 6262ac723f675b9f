"""Rows on a CUDA device. Only the model goes there, and only sums come back."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import cuda

from ..compiler import Array
from ..kernels import cuda as kernels
from ..kernels.dense.products import by_column
from ..kernels.sums import GRADIENT
from ..losses import LEAST_SQUARES, Loss
from .source import Source, column_label, nonfinite_error
from .summary import Summary, rounding_of

THREADS = 256
MIN_BLOCKS, MAX_BLOCKS = 128, 1024  # fixed, so that the order of the sums does not depend on the device
REGISTERS = 16  # values of X that a thread can hold; beyond THREADS times this, they spill
SECTOR = 32  # bytes that the memory system fetches at once
MAX_FEATURES = 1 << 18


def tiling(X: Any) -> tuple[int, int]:
    """How many threads share a row, and how many of its values each holds."""
    width = 1 << (X.shape[1] - 1).bit_length()
    lanes = min(max(width // REGISTERS, 1 if by_column(X) else SECTOR // X.dtype.itemsize), width, THREADS)
    return lanes, width // lanes


def _statistics(X: Any, weights: Any, origin: Array) -> Array:
    m, n = X.shape
    out = cuda.device_array((5, max(1, min(m, MAX_BLOCKS * THREADS // n)), n))
    weighting = (X, False) if weights is None else (weights, True)
    kernels.column_statistics[MAX_BLOCKS, THREADS](X, *weighting, by_column(X), cuda.to_device(origin), out)
    merges: tuple[Any, ...] = np.sum, np.sum, np.min, np.max, np.min
    with np.errstate(all="ignore"):
        return np.array([merge(part, axis=0) for merge, part in zip(merges, out.copy_to_host(), strict=True)])


def _checked_statistics(label: Callable[[int], str], X: Any, weights: Any = None) -> Array:
    found = _statistics(X, weights, np.zeros(X.shape[1]))
    column = int(found[kernels.FIRST_NONFINITE].argmin())
    if np.isfinite(row := found[kernels.FIRST_NONFINITE, column]):
        raise nonfinite_error(label(column), int(row), X[int(row), column])
    return found


class DeviceSource(Source):
    max_narrow = 0
    why_no_epochs = 'SGD has no GPU path; use batch_step, or fit with solver="auto" or "batch"'

    def __init__(self, X: Any, columns: tuple[Any, Any, Any], loss: Loss) -> None:
        """`columns` are y, and the weights and the offset or None."""
        self.X, (self.y, self.weights, self.offset), self._loss = X, columns, loss
        self.has_offset = self.offset is not None
        self.n_features = X.shape[1]

    def sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        return self._sums(theta, shift, loss, 1.0)[: None if gradient else GRADIENT + 1]

    def sums_about_zero(self, theta: Array, shift: Array) -> Array:
        return self._sums(theta, shift, LEAST_SQUARES, 0.0)

    def _sums(self, theta: Array, shift: Array | None, loss: Loss, y_share: float) -> Array:
        (m, n), (lanes, depth) = self.X.shape, tiling(self.X)
        model = np.zeros((2, n + 1))
        model[0, :n], model[0, n] = theta[-n:], theta[0] if len(theta) > n else 0.0
        if shift is not None:
            model[1, :n] = shift[:n]
        blocks = max(MIN_BLOCKS, min(MAX_BLOCKS, m * lanes // THREADS, (1 << 23) // n))
        parts, total = (cuda.device_array((*lead, kernels.PART_GRADIENT + 1 + n)) for lead in ([blocks], []))
        weighting, offsetting = (
            (self.y, False) if v is None else (v, True) for v in (self.weights, self.offset)
        )
        kernel = kernels.sums_kernel(cast(Any, type(loss)), THREADS, lanes, depth, by_column(self.X))
        kernel[blocks, THREADS](
            self.X, self.y, *weighting, *offsetting, y_share, cuda.to_device(model), loss, parts
        )
        kernels.add_parts[MIN_BLOCKS, THREADS](parts, total)
        sums = total.copy_to_host()
        if sums[kernels.PART_FAULTS]:
            self._total_weight()
            self._check_labels()
            raise ValueError(self._loss.y_rule)
        if np.isnan(sums[kernels.PART_COST]):
            sums[kernels.PART_GRADIENT :] = np.nan  # the device's min() can drop a NaN from a slope
        return sums[kernels.PART_WEIGHT :]

    def _total_weight(self) -> float:
        if self.weights is None:
            return float(self.X.shape[0])
        found = _checked_statistics(lambda _: "sample_weight", self.weights)[:, 0]
        if found[kernels.LOW] < 0:
            raise ValueError(f"sample_weight must be finite and at least 0; got {found[kernels.LOW]}")
        return float(found[kernels.SUM])

    def _check_labels(self) -> None:
        low, high = _checked_statistics(lambda _: "y", self.y)[[kernels.LOW, kernels.HIGH], 0]
        if max(self._loss.y_excess(low), self._loss.y_excess(high)) > 0:
            raise ValueError(f"{self._loss.y_rule}; got values from {low} to {high}")

    def _checked_columns(self) -> Array:
        """The statistics of X about 0, from the pass that checks it."""
        found = _checked_statistics(lambda column: column_label(None, column), self.X, self.weights)
        self._check_labels()
        if self.has_offset:
            _checked_statistics(lambda _: "offset", self.offset)
        return found

    def check_finite(self) -> None:
        self._checked_columns()

    def summarise(self, max_narrow: int) -> Summary:
        weight = self._total_weight()
        sums, _, low, high, _ = np.c_[self._checked_columns(), _statistics(self.y, self.weights, np.zeros(1))]
        origin = np.clip(sums / weight, low, high)  # exact for a constant column
        centred = np.c_[
            _statistics(self.X, self.weights, origin[:-1]), _statistics(self.y, self.weights, origin[-1:])
        ]
        return Summary.about(
            origin,
            self.X.shape[0],
            weight,
            (centred[0], centred[1]),
            centred[2:4],
            np.full(self.n_features, rounding_of(self.X.dtype)),
        )
