"""What the losses with a kink share.

Each is the largest a·r for a in [low, high], where r = target − h. Those a are the dual variables.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import Array, inline, simd
from ..compiler.formula import frozen
from .base import Loss, NewtonStep, built_in, is_positive


@inline
def kinked(residual: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The value and the slope in h, which is 0 at the kink."""
    residual += 0.0  # so that it is never −0
    a = high * is_positive(residual) + low * is_positive(-residual)
    return a * residual + 0.0, 0.0 - a


@inline
def _row(loss: Any, h: Any, y: Any) -> tuple[Any, Any]:
    """How far into the rounded zone the row is, from −½ to ½ within it, and its residual."""
    residual = loss.target + loss.target_per_y * y - h
    return residual * (1 / loss.zone), residual


@built_in(None, is_smoothed_kink=True, safe_move=-1.0)
class Rounded(NamedTuple):
    """The loss with its kink rounded off over |r| ≤ zone/2, where a runs from low to high = low + 1.

    With `lift` 1 it is smooth, and equals the loss outside the zone. With 0 its value is a·r, the
    height of a plane that lies under the loss itself.
    """

    target: float
    target_per_y: float
    low: float
    low_per_y: float
    zone: float
    lift: float

    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        place, residual = _row(self, h, y)
        place = min(max(place, -0.5), 0.5)
        a = (self.low + self.low_per_y * y) + (place + 0.5)
        return a * residual + (0.5 * self.lift * self.zone) * (0.25 - place * place), -a

    def curvature(self, h: Any, y: Any) -> Any:
        return simd.where_positive(abs(_row(self, h, y)[0]) - 0.5, 0.0, 1 / self.zone)

    def curvature_at_mean(self, mean: float) -> float:
        return 1 / self.zone

    def damped_curvature(self, h: Array, y: Array, damping: float) -> Array:
        """A row whose a is 0 could not pass that, so a proof must wait until it gets none."""
        place, residual = _row(self, h, y)
        moving = ((self.low + self.low_per_y * y) + (place > 0) != 0) | (damping > 1e-8)
        return damping * moving / np.maximum(np.abs(residual), self.zone)

    def dual_gaps(self, step: NewtonStep) -> tuple[Array, Array]:
        """Against the kinked loss's conjugate, 0 in range, so that the bound is on its minimum."""
        (place, residual), low = _row(self, step.h, step.y), self.low + self.low_per_y * step.y
        place, change = np.clip(place, -0.5, 0.5), step.curvature * step.move
        a = -step.slope - change
        ends = np.where(a > 0, low + 1, low)
        overshoots = np.divide(a, ends, np.zeros(len(a)), where=ends != 0)
        gaps = change * residual + 0.5 * self.zone * (0.25 - place * place)
        return np.where((ends == 0) & (a != 0), np.inf, gaps), overshoots


def kink_of_rows(loss: Loss, y: Array) -> tuple[Array, Array]:
    """Each row's target and low, in float64."""
    target, target_per_y, low, low_per_y = np.array(loss.kink())
    return target + target_per_y * y, low + low_per_y * y


def rounded(loss: Loss, zone: float, lift: float) -> Loss:
    return frozen(Rounded(*loss.kink(), zone, lift))
