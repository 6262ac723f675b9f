"""Quantile loss: max(q·(y − h), (1 − q)·(h − y))."""

from typing import Any, NamedTuple

from ..errors import refuse
from .base import built_in
from .kink import kinked


@built_in("Quantile", has_kink=True, can_saturate=False, of_residual=True, tol_follows_cost=True)
class Quantile(NamedTuple):
    """The loss whose best h is the q-quantile of y.

    Parameters
    ----------
    q : float
        Between 0 and 1. The median is 0.5.

    Examples
    --------
    >>> fastgd.fit(range(7), [1, 2, 6, 4, 9, 7, 15], loss=fastgd.Quantile(0.9)).theta.round(4)
    array([1.5 , 2.25])
    """

    q: float

    def check_fields(self) -> None:
        if not 0 < self.q < 1:
            refuse("Quantile's q must be between 0 and 1", "{}", self.q)

    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        return kinked(y - h, self.q - 1, self.q)

    def curvature(self, h: Any, y: Any) -> Any:
        return h * 0.0

    def kink(self) -> tuple[float, float, float, float]:
        return 0.0, 1.0, self.q - 1, 0.0

    def best_constant(self, mean: float, variance: float, intercept: bool) -> tuple[float, float] | None:
        return (mean, 0.0) if intercept and not variance else None

    def linear_beyond(self) -> float:
        return 0.0
