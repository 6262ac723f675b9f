"""What the solvers' proofs ask of rows, where X is on the device.

They work in NumPy on a few numbers for each row, so y, the weights and predictions come to the host
when one asks for them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numba import cuda

from ...compiler import Array
from ...kernels.cuda.columns import DROWNED, FIRST_NONFINITE, LOG_DROWNED, LOW, MINUS_HIGH, SQUARES, SUM
from ...kernels.cuda.fused import PART_COST, PART_FAULTS, PART_GRADIENT, PART_WEIGHT
from ...kernels.sums import GRADIENT, Targets
from ...losses import LEAST_SQUARES, Loss
from ..block import PIECE, RowBlock
from ..source import NO_WEIGHTS, column_label, nonfinite_error
from ..summary import Summary, rounding_of
from . import passes
from .memory import Matrix, as_column, constant, scratch
from .passes import Columns


def _refuse_nonfinite(name: str | None, values: Matrix, found: Array) -> None:
    column = int(found[FIRST_NONFINITE].argmin())
    if np.isfinite(row := found[FIRST_NONFINITE, column]):
        value = values.cut(int(row), int(row) + 1).to_host()[0, column]
        raise nonfinite_error(name or column_label(None, column), int(row), value)


def _checked(name: str | None, values: Matrix) -> Array:
    _refuse_nonfinite(name, values, found := passes.statistics(values))
    return found[:, 0]


class DeviceRows(RowBlock):
    def __init__(self, X: Matrix, given: Columns, loss: Loss) -> None:
        self.X, self.given, self._loss = X, given, loss
        self._fetched: dict[str, Array] = {}
        (self.n_rows, self.n_features), self.rounding = X.shape, rounding_of(X.dtype)

    def _on_host(self, name: str) -> Array:
        if name not in self._fetched:
            column = getattr(self.given, name)
            self._fetched[name] = NO_WEIGHTS if column is None else column.to_host()[:, 0]
        return self._fetched[name]

    y = property(lambda self: self._on_host("y"))
    weights = property(lambda self: self._on_host("weights"))
    targets = property(lambda self: Targets(*map(self._on_host, Targets._fields)))

    def on_device(self, **columns: Any) -> Self:
        kept = {name: values for name, values in self._fetched.items() if name not in columns}
        return self.changed(given=self.given._replace(**columns), _fetched=kept)

    def with_targets(self, **fields: Array) -> Self:
        arrays = {name: np.ascontiguousarray(values, np.float64) for name, values in fields.items()}
        rows = self.on_device(
            **{name: as_column(cuda.to_device(a)) if len(a) else None for name, a in arrays.items()}
        )
        rows._fetched.update(arrays)
        return rows

    def block(self, start: int, size: int) -> Self:
        stop = min(start + size, self.n_rows)
        given = Columns._make(column and column.cut(start, stop) for column in self.given)
        return self.changed(X=self.X.cut(start, stop), given=given, _fetched={}, n_rows=stop - start)

    def total_weight(self) -> tuple[float, int]:
        """And how many rows have some."""
        if (weights := self.given.weights) is None:
            return float(self.n_rows), self.n_rows
        _refuse_nonfinite("sample_weight", weights, found := passes.statistics(weights, near=np.inf))
        if found[LOW, 0] < 0:
            raise ValueError(f"sample_weight must be finite and at least 0; got {found[LOW, 0]}")
        return float(found[SUM, 0]), int(found[DROWNED, 0])

    def check_targets(self) -> None:
        self.total_weight()
        found = _checked("y", self.given.y)
        low, high = found[LOW], -found[MINUS_HIGH]
        if max(self._loss.y_excess(low), self._loss.y_excess(high)) > 0:
            raise ValueError(f"{self._loss.y_rule}; got values from {low} to {high}")
        if self.given.offset:
            _checked("offset", self.given.offset)

    def refuse_nonfinite(self) -> None:
        _checked(None, self.X)
        self.check_targets()

    def block_sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array:
        sums = passes.sums(self.X, self.given, theta, shift, loss, gradient)
        if sums[PART_FAULTS]:
            self.check_targets()
            raise ValueError(self._loss.y_rule)
        if np.isnan(sums[PART_COST]):
            sums[PART_GRADIENT:] = np.nan  # the device's min() can drop a NaN from a slope
        return sums[PART_WEIGHT:][: None if gradient else GRADIENT + 1]

    def constant_sums(self, loss: Loss, constant: float) -> Array:
        return self.block_sums(np.append(constant, np.zeros(self.n_features)), None, loss, False)

    def about_zero(self) -> Self:
        return self.on_device(y=constant(0.0, self.n_rows), offset=None)

    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None:
        passes.predict(self.X, theta, shift, None, scratch("h", self.n_rows)).values.copy_to_host(out)

    def curved(self, loss: Loss, theta: Array, shift: Array) -> Self:
        h = passes.predict(self.X, theta, shift, self.given.offset, cuda.device_array(self.n_rows))
        return self.on_device(weights=passes.derivative(loss, h, self.given, h.values, second=True))

    def _about(self, origin: Array, wide: bool, weight: float) -> Summary:
        n, (y, weights, _) = self.n_features, self.given
        if wide:
            found = np.c_[
                passes.statistics(self.X, weights, origin[:n]), passes.statistics(y, weights, origin[n:])
            ]
        else:
            found, products = passes.moments(self.X, self.given, origin)
        _refuse_nonfinite(None, self.X, found[:, :n])
        _refuse_nonfinite("y", y, found[:, n:])
        sums = (found[SUM], found[SQUARES] if wide else products)
        extremes = found[[LOW, MINUS_HIGH]] * [[1], [-1]]
        return Summary.about(origin, self.n_rows, weight, sums, extremes, np.full(n, self.rounding))

    def block_summary(self, max_narrow: int) -> Summary:
        wide, (weight, counted) = self.n_features > max_narrow, self.total_weight()
        origin = np.append(self.X.cut(0, 1).to_host(), self.given.y.cut(0, 1).to_host())
        for _ in range(3):  # the first row may be an outlier, or have no weight
            summary = self._about(origin, wide, weight)
            inside = (summary.low <= origin) & (origin <= summary.high)
            if not weight or (inside & ~(summary.mean_remainder**2 > 100 * summary.variance)).all():
                break
            origin = np.clip(np.nan_to_num(summary.mean), summary.low, summary.high)
        return replace(summary, n_counted=counted)

    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        """A pass for each direction. PᵀWP comes from the predictions, as a product with ZᵀWP would cancel."""
        models, centred = np.vstack([-offset @ directions, directions]).T.copy(), self.about_zero()
        sums = np.array([centred.block_sums(model, origin, LEAST_SQUARES)[GRADIENT:] for model in models]).T
        products, size = np.zeros((len(models),) * 2), 1 + 16 * PIECE // len(models)
        for start in range(0, self.n_rows, size):
            block = self.block(start, size)
            P = np.array([block.predictions(model, origin) for model in models])
            P = np.where(block.counted, P, 0) if self.given.weights else P
            products += block.weighted(P) @ P.T
        return np.vstack([sums[1:] - np.outer(offset, sums[0]), products])

    def near_anchor(self, anchor: Array, near: Array) -> Array:
        return passes.statistics(self.X, self.given.weights, anchor, near)[[DROWNED, LOG_DROWNED]]

    def distances(self, anchor: Array) -> Iterator[tuple[Array, Array, Array]]:
        """X passes through the host, which only huge entries in dependent columns call for."""
        size = 1 + PIECE // self.n_features
        for start in range(0, self.n_rows, size):
            piece = self.X.cut(start, min(start + size, self.n_rows)).to_host()
            yield (
                np.abs(piece - anchor),
                np.arange(start, start + len(piece))[:, None],
                np.arange(self.n_features),
            )
