"""Each loss once: value, slope and curvature in the prediction h.

`value_and_slope` has no branch on the data, so the same lines compile for a scalar, a SIMD
vector and a GPU thread. The loss is a run-time value, which spares a compilation per loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Huber(NamedTuple):
    """Squared loss for residuals up to `delta`, and linear beyond."""

    delta: float


Huber.__module__ = "fastgd"

SQUARED, HUBER, LOGISTIC = range(3)
Loss = tuple[int, float]  # the kind, and Huber's delta
LEAST_SQUARES: Loss = (SQUARED, 0.0)
NAMED: dict[str, Loss] = {"squared": LEAST_SQUARES, "logistic": (LOGISTIC, 0.0)}


def value_and_slope(loss: Loss, h: Any, y: Any) -> tuple[Any, Any]:
    kind, delta = loss
    if kind == LOGISTIC:
        # Measured from the nearer class, so that neither term overflows or cancels.
        odds = math.exp(-abs(h))
        miss = math.copysign(0.5, h) + 0.5 - y
        return miss * h + math.log1p(odds), miss - math.copysign(odds / (1.0 + odds), h)
    residual = h - y
    if kind == HUBER:
        slope = math.copysign(min(abs(residual), delta), residual)
        return slope * (residual - 0.5 * slope), slope
    return 0.5 * residual * residual, residual


def curvature(loss: Loss, h: NDArray[Any], y: NDArray[Any], damping: float) -> NDArray[Any]:
    """The second derivative of the Huber or the logistic loss.

    Huber has none beyond delta. There it gets `damping` times that of the parabola which touches
    it from above: 1 gives reweighted least squares, and 0 Newton's method.
    """
    kind, delta = loss
    if kind == LOGISTIC:
        odds = np.exp(-np.abs(h))
        return odds / (1 + odds) ** 2
    size = np.abs(h - y)
    return np.where(size <= delta, 1.0, damping * delta / np.maximum(size, delta))


def max_curvature(loss: Loss) -> float:
    return 0.25 if loss[0] == LOGISTIC else 1.0
