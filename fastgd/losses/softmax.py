"""Softmax loss over k classes: log Σ exp(h_c) − h_y. `kernels.outputs.slopes` has its vector form."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import Array
from .base import built_in

MAX_OUTPUTS = 4096
WHOLE = 2.0**52  # adding it rounds to a whole number


@built_in(
    "softmax",
    y_rule=f"y must be a class number from 0 to {MAX_OUTPUTS - 1:,} for softmax loss (for other labels use "
    "fastgd.sklearn.GDClassifier)",
    couples_outputs=True,
    max_curvature=0.5,
    has_flat_regions=False,
    gives_probability=True,
)
class Softmax(NamedTuple):
    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        raise NotImplementedError("softmax loss takes all of a row's outputs at once")

    def y_excess(self, y: Any) -> Any:
        return max(max(-y, y - (MAX_OUTPUTS - 1)), abs(((y + WHOLE) - WHOLE) - y))

    @staticmethod
    def inverse_link(h: Array) -> Array:
        with np.errstate(over="ignore"):
            odds = np.exp(h - h.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def term_size(self, mean: float) -> float:
        return 1.0
