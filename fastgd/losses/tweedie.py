"""Tweedie loss, half the deviance: y²⁻ᵖ/((1−p)(2−p)) − y·μ¹⁻ᵖ/(1−p) + μ²⁻ᵖ/(2−p), for μ = eʰ."""

import math
from typing import Any, NamedTuple

from ..compiler import inline
from ..errors import refuse
from .base import built_in, is_positive
from .gamma import LEAST, gamma
from .log_link import LOG_LINK
from .poisson import poisson


@inline
def _terms(power: float, h: Any, y: Any) -> tuple[Any, Any]:
    """y·μ¹⁻ᵖ and μ²⁻ᵖ. For y = 0 the first is 0, even where the power would overflow."""
    return y * math.exp((1 - power) * h * is_positive(y)), math.exp((2 - power) * h)


@built_in("Tweedie", y_rule="y must be at least 0 for Tweedie loss, and above 0 at power 2", **LOG_LINK)
class Tweedie(NamedTuple):
    """For amounts that may be 0, whose variance grows as their mean μ = eʰ to a power.

    Parameters
    ----------
    power : float
        From 1, which is `"poisson"`, to 2, which is `"gamma"`.

    Examples
    --------
    >>> model = fastgd.fit([0, 0, 1, 1], [0, 4, 6, 10], loss=fastgd.Tweedie(1.5))
    >>> model.predict_mean([0, 1]).round(6)
    array([2., 8.])
    """

    power: float

    def check_fields(self) -> None:
        if not 1 <= self.power <= 2:
            refuse("Tweedie's power must be from 1 to 2", "{}", self.power)

    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        p = self.power
        if p == 1:
            return poisson(h, y)
        if p == 2:
            return gamma(h, y)
        observed, expected = _terms(p, h, y)
        saturated = math.exp((2 - p) * math.log(y)) * (1 / ((p - 1) * (2 - p)))
        return max(observed * (1 / (p - 1)) + expected * (1 / (2 - p)) - saturated, 0.0), expected - observed

    def curvature(self, h: Any, y: Any) -> Any:
        observed, expected = _terms(self.power, h, y)
        return (self.power - 1) * observed + (2 - self.power) * expected

    def y_excess(self, y: Any) -> Any:
        return (LEAST if self.power == 2 else 0.0) - y

    def variance_power(self) -> float:
        return self.power
