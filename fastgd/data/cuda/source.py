"""The source for data on a CUDA device."""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import cuda

from ...compiler import Array
from ...kernels.tasks import MIN_TASK_ROWS
from ...losses import LEAST_SQUARES, NAMED, Loss
from ..rows import BlockSource, Rows
from ..source import T
from . import passes
from .memory import Matrix, as_column, constant
from .passes import Columns
from .rows import DeviceRows

MAX_FEATURES = 1 << 18


class DeviceSource(BlockSource):
    on_host = selects_columns = False
    why_no_epochs = 'SGD has no GPU path; use batch_step, or fit with solver="auto" or "batch"'

    def __init__(self, rows: DeviceRows) -> None:
        self.rows, self.X, self.n_features, self.n_rows = rows, rows.X, rows.n_features, rows.n_rows
        self.has_offset = rows.given.offset is not None

    def reduce(
        self,
        function: Callable[[Rows], T],
        merge: Callable[[T, T], T] = operator.add,
        min_rows: int = MIN_TASK_ROWS,
    ) -> T:
        # The routes that need more than a `RowBlock` check `selects_columns`.
        return function(cast(Rows, self.rows))

    def for_fitting(self, loss: Loss) -> "DeviceSource":
        """With the targets checked. A loss of the residual has the offset taken off y, as on the host."""
        self.rows.check_targets()
        y, _, offset = self.rows.given
        if offset is None or not loss.of_residual:
            return self
        difference = passes.derivative(LEAST_SQUARES, y, Columns(offset), cuda.device_array(self.n_rows))
        source = DeviceSource(self.rows.on_device(y=difference, offset=None))
        source.has_offset = True
        return source

    def predict(self, theta: Array, offset: Matrix | float | None, dtype: Any) -> Any:
        if isinstance(offset, float):
            theta = np.append(offset + theta[: -self.n_features].sum(), theta[-self.n_features :])
            offset = None
        passes.predict(self.X, theta, None, offset, out := cuda.device_array(self.n_rows, dtype))
        cuda.synchronize()  # the caller's library may read it on any stream
        return out


def mean_of(h: Any, probability: bool) -> Any:
    """1 / (1 + e⁻ʰ), or else eʰ, in place. Each is a loss's slope where y is 0."""
    passes.derivative(
        NAMED["logistic" if probability else "poisson"], as_column(h), Columns(constant(0.0, len(h))), h
    )
    cuda.synchronize()
    return h
