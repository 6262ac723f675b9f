"""The logistic loss: log(1 + eʰ) − y·h, for y from 0 to 1."""

import math
import sys
from typing import Any, NamedTuple

from ..compiler import Array
from .base import built_in, self_concordant_gaps

EPS = sys.float_info.epsilon


@built_in(
    "logistic",
    y_rule="y must be from 0 to 1 for logistic loss (for two other labels pass y == label, and for more "
    'classes use loss="softmax" or fastgd.sklearn.GDClassifier)',
    max_curvature=0.25,
    has_flat_regions=False,
    gives_probability=True,
    safe_move=0.9,
    dual_gaps=self_concordant_gaps,
)
class Logistic(NamedTuple):
    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        # Measured from the nearer class, so that neither term overflows or cancels.
        odds = math.exp(-abs(h))
        miss = math.copysign(0.5, h) + 0.5 - y
        return miss * h + math.log1p(odds), miss - math.copysign(odds / (1.0 + odds), h)

    def curvature(self, h: Any, y: Any) -> Any:
        odds = math.exp(-abs(h))
        return odds / ((1.0 + odds) * (1.0 + odds))

    def y_excess(self, y: Any) -> Any:
        return max(-y, y - 1.0)

    @staticmethod
    def inverse_link(h: Array) -> Array:
        from scipy.special import expit

        return expit(h)

    def best_constant(self, mean: float, variance: float, intercept: bool) -> tuple[float, float]:
        if not intercept:
            return 0.0, math.log(2)
        p = min(max(mean, EPS / 2), 1 - EPS / 2)  # one class alone has no finite best
        return math.log(p / (1 - p)), -mean * math.log(p) - (1 - mean) * math.log1p(-p)

    def dispersion(self) -> str:
        return "1"

    def term_size(self, mean: float) -> float:
        return 1.0

    def typical_curvature(self, cost: float, baseline: float) -> float:
        return max(cost, EPS * baseline) / 4
