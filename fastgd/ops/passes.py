"""What the public kernels do with checked data, from Python. `embedded` has the compiled twins."""

from typing import Any, NoReturn

import numpy as np

from ..arguments.arrays import matched
from ..arguments.checks import check_shape
from ..arguments.sources import NO_TARGETS, as_rows
from ..data.source import Rows, Source, Stepping, check_finite
from ..data.summary import Array
from ..errors import DivergenceError
from ..losses import LEAST_SQUARES, Loss


def features_only(X: Any) -> Rows:
    rows = as_rows(X, NO_TARGETS, None, LEAST_SQUARES, flat=False)
    check_shape(rows.n_rows, rows.n_features)
    return rows


def sequential(source: Source) -> Rows:
    return next(source.chunks())


def pass_sums(source: Any, theta: Array, loss: Loss, gradient: bool) -> Array:
    if isinstance(source, Rows):
        return source.total(matched(theta, source.X, source.y), None, loss, gradient)
    return source.total(theta.astype(np.float64), None, loss, gradient)


def pass_predict(rows: Rows, theta: Array, out: Array) -> None:
    theta = matched(theta, rows.X).copy()  # `out` may overlap it

    def predict_block(block: Rows) -> None:
        block.predict_into(theta, None, out[block.first_row :][: block.n_rows])

    rows.reduce(predict_block, lambda *_: None)


def pass_epoch(
    rows: Rows, theta: Array, order: Array, loss: Loss, lr: float, keep: Array, batch_size: int
) -> float:
    return rows.epoch(theta, order, Stepping(loss, lr, batch_size, keep))


def failed(lr: float, source: Source | None, *named: Any) -> NoReturn:
    """Says why an update was not finite. `named` alternates names and values. The twin returns NaN."""
    if source is not None:
        source.check_finite()
    for name, values in zip(named[::2], named[1::2], strict=True):
        if values is not None:
            check_finite(name, np.atleast_1d(values), place="position")
    raise DivergenceError(
        f"the update overflowed with lr={lr:g}, and was not applied. Use a smaller lr, or scale the features"
    )
