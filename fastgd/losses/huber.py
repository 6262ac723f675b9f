"""Huber's loss: ½r² up to |r| = δ, then δ·(|r| − ½δ), for r = h − y."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Array, simd
from ..errors import refuse
from .base import NewtonStep, built_in


@built_in(
    "Huber",
    max_curvature=1.0,
    of_residual=True,
    can_saturate=False,
    stall_advice=("raise delta, which is in the units of y",),
)
class Huber(NamedTuple):
    """Squared loss for residuals up to `delta`, and linear beyond.

    Parameters
    ----------
    delta : float
        Finite and above 0, in the units of y.

    Examples
    --------
    >>> fastgd.cost([1.0, 1.0], [0.5, 10.0], [0.0], loss=fastgd.Huber(1.0), reduction="sum")
    9.625
    """

    delta: float

    def check_fields(self) -> None:
        if not 0 < self.delta < math.inf:
            refuse("Huber's delta must be finite and above 0", "{}", self.delta)

    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        residual = h - y
        slope = math.copysign(min(abs(residual), self.delta), residual)
        return slope * (residual - 0.5 * slope), slope

    def curvature(self, h: Any, y: Any) -> Any:
        return simd.where_positive(abs(h - y) - self.delta, 0.0, 1.0)

    def best_constant(self, mean: float, variance: float, intercept: bool) -> tuple[float, float] | None:
        return (mean, 0.0) if intercept and not variance else None

    def linear_beyond(self) -> float:
        return self.delta

    def typical_curvature(self, cost: float, baseline: float) -> float:
        return 1 / (1 + 2 * baseline / self.delta / self.delta)

    def damped_curvature(self, h: Array, y: Array, damping: float) -> Array:
        """From the parabola that touches the loss from above, as in reweighted least squares."""
        return damping * self.delta / np.maximum(np.abs(h - y), self.delta)

    def dual_gaps(self, step: NewtonStep) -> tuple[Array, Array]:
        """The conjugate is ½a² + a·y for |a| ≤ δ."""
        change = step.curvature * step.move
        gaps = change * (0.5 * change + (step.slope - (step.h - step.y)))
        return gaps, np.abs(step.slope + change) / self.delta
