"""Least squares: ½(h − y)²."""

from typing import Any, NamedTuple

from .base import NAMED, built_in


@built_in(
    "squared",
    is_quadratic=True,
    of_residual=True,
    max_curvature=1.0,
    has_flat_regions=False,
    can_saturate=False,
)
class Squared(NamedTuple):
    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        residual = h - y
        return 0.5 * residual * residual, residual

    def curvature(self, h: Any, y: Any) -> Any:
        return h * 0.0 + 1.0

    def best_constant(self, mean: float, variance: float, intercept: bool) -> tuple[float, float]:
        return (mean, 0.5 * variance) if intercept else (0.0, 0.5 * (variance + mean * mean))

    def dispersion(self) -> str:
        return "Pearson"

    def typical_curvature(self, cost: float, baseline: float) -> float:
        return 1.0


LEAST_SQUARES = NAMED["squared"]
