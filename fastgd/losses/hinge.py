"""The hinge loss of a support vector machine: max(0, 1 − (2y − 1)·h), for y of 0 or 1."""

from typing import Any, NamedTuple

from .base import built_in
from .kink import kinked


@built_in(
    "hinge", y_rule="y must be 0 or 1 for hinge loss (for two other labels pass y == label)", has_kink=True
)
class Hinge(NamedTuple):
    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        return kinked((2.0 * y - 1.0) - h, y - 1.0, y)

    def curvature(self, h: Any, y: Any) -> Any:
        return h * 0.0

    def y_excess(self, y: Any) -> Any:
        return abs(y * (1.0 - y))

    def kink(self) -> tuple[float, float, float, float]:
        return -1.0, 2.0, -1.0, 1.0

    def best_constant(self, mean: float, variance: float, intercept: bool) -> tuple[float, float]:
        return (1.0 if mean > 0.5 else -1.0, 2 * min(mean, 1 - mean)) if intercept else (0.0, 1.0)

    def term_size(self, mean: float) -> float:
        return 1.0
