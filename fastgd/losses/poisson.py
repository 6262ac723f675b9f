"""Poisson loss, half the deviance of counts: y·log(y/μ) − y + μ, for μ = eʰ and y ≥ 0."""

import math
from typing import Any, NamedTuple

from ..compiler import inline
from .base import built_in, is_positive
from .log_link import LOG_LINK


@inline
def poisson(h: Any, y: Any) -> tuple[Any, Any]:
    slope = math.exp(h) - y
    return max(y * (math.log(y + (1.0 - is_positive(y))) - h) + slope, 0.0), slope  # 0·log 0 is 0


@built_in("poisson", y_rule="y must be at least 0 for Poisson loss", **LOG_LINK)
class Poisson(NamedTuple):
    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        return poisson(h, y)

    def curvature(self, h: Any, y: Any) -> Any:
        return math.exp(h)

    def y_excess(self, y: Any) -> Any:
        return -y

    def variance_power(self) -> float:
        return 1.0
