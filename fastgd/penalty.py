"""The penalty on the coefficients: l1·‖coef‖₁ + l2/2·‖coef‖², and perhaps a bound at 0."""

from typing import NamedTuple

import numpy as np

from .compiler import Array


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False

    @property
    def smooth(self) -> bool:
        return not (self.l1 or self.positive)

    @property
    def has_cost(self) -> bool:
        """Whether it adds to J, which `positive` does not."""
        return bool(self.l1 or self.l2)

    def divided(self, factor: float) -> "Penalty":
        return Penalty(self.l1 / factor, self.l2 / factor, self.positive)

    def least_subgradient(self, coef: Array, slope: Array) -> Array:
        """Of the L1 term and the bound, plus a smooth part whose gradient is `slope`."""
        if self.smooth:
            return slope
        at_zero = np.minimum(slope + self.l1, 0) + (0 if self.positive else np.maximum(slope - self.l1, 0))
        return np.where(coef == 0, at_zero, slope + self.l1 * np.sign(coef))
