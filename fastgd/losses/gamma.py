"""Gamma loss, half the deviance of positive amounts: log(μ/y) + y/μ − 1, for μ = eʰ and y > 0."""

import math
from typing import Any, NamedTuple

from ..compiler import inline
from .base import built_in
from .log_link import LOG_LINK

LEAST = 5e-324


@inline
def gamma(h: Any, y: Any) -> tuple[Any, Any]:
    log_ratio = math.log(y) - h
    slope = 1.0 - math.exp(log_ratio)
    return max(-slope - log_ratio, 0.0), slope


@built_in(
    "gamma", y_rule="y must be above 0 for Gamma loss (for amounts that can be 0, use Tweedie)", **LOG_LINK
)
class Gamma(NamedTuple):
    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        return gamma(h, y)

    def curvature(self, h: Any, y: Any) -> Any:
        return math.exp(math.log(y) - h)

    def y_excess(self, y: Any) -> Any:
        return LEAST - y

    def variance_power(self) -> float:
        return 2.0
