"""The penalty Σ l1·|coef| + l2/2·coef², with low ≤ coef ≤ high.

Its *kinks* are the bounds, and 0 where `l1` is above 0. Between two kinks lies a smooth *piece*.
"""

import math
import sys
from typing import Any

import numpy as np

from .compiler import Array

Values = Any  # one float for all coefficients, or an array that broadcasts against them
EPS = sys.float_info.epsilon


def _any(flags: Values) -> bool:
    return bool(np.count_nonzero(flags) if isinstance(flags, np.ndarray) else flags)


def _total(prices: Values, amounts: Array) -> float:
    return float((prices * amounts).sum() if isinstance(prices, np.ndarray) else prices * amounts.sum())


class Penalty:
    def __init__(
        self, l1: Values = 0.0, l2: Values = 0.0, low: Values = -math.inf, high: Values = math.inf
    ) -> None:
        self.l1, self.l2, self.low, self.high = self.fields = l1, l2, low, high
        self.has_l1, self.has_l2 = _any(l1), _any(l2)
        self.bounded = _any(low > -math.inf) or _any(high < math.inf)
        self.smooth = not (self.has_l1 or self.bounded)
        self.has_cost = self.has_l1 or self.has_l2

    @property
    def uniform(self) -> bool:
        return not any(isinstance(field, np.ndarray) for field in self.fields)

    @property
    def free(self) -> Values:
        """Which coefficients cost nothing. They may have bounds."""
        return (self.l1 == 0) & (self.l2 == 0)

    @property
    def kinked(self) -> Values:
        return (self.l1 > 0) | (self.low > -math.inf) | (self.high < math.inf)

    def on(self, index: Any) -> "Penalty":
        """With each of its arrays indexed."""
        return Penalty(*(field[index] if isinstance(field, np.ndarray) else field for field in self.fields))

    def times(self, l1: Values, l2: Values) -> "Penalty":
        return Penalty(self.l1 * l1, self.l2 * l2, self.low, self.high)

    def divided(self, factor: float) -> "Penalty":
        return Penalty(self.l1 / factor, self.l2 / factor, self.low, self.high)

    def kinks_in(self, unit: Array) -> "Penalty":
        """Its L1 term and bounds for z = coef / unit, as arrays."""
        return Penalty(self.l1 * unit, 0.0, self.low / unit, self.high / unit)

    def value(self, coef: Array) -> float:
        ridge = 0.5 * _total(self.l2, coef * coef) if self.has_l2 else 0.0
        return ridge + (_total(self.l1, np.abs(coef)) if self.has_l1 else 0.0)

    def linear_change(self, coef: Array, moved: Array) -> float:
        """From `coef` to `moved`, with the L2 term taken as linear."""
        ridge = _total(self.l2, coef * (moved - coef)) if self.has_l2 else 0.0
        return ridge + (_total(self.l1, np.abs(moved) - np.abs(coef)) if self.has_l1 else 0.0)

    def nearest(self, coef: Array) -> Array:
        """The nearest allowed values."""
        return np.clip(coef, self.low, self.high) if self.bounded else coef

    def moved(self, coef: Array, move: Array) -> Array:
        """`coef + move` within the bounds. What lands within rounding of a bound lands on it."""
        result = coef + move
        if not self.bounded:
            return result
        slack = 4 * EPS * (np.abs(coef) + np.abs(result))
        return np.where(
            result <= self.low + slack, self.low, np.where(result >= self.high - slack, self.high, result)
        )

    def prox(self, coef: Array, lr: float, scaling: Array) -> Array:
        """The minimum of the penalty plus Σ (c − coef)² / (2·lr·scaling)."""
        if self.has_l1:
            coef = coef - np.clip(coef, -lr * self.l1 * scaling, lr * self.l1 * scaling)
        return self.nearest(coef * (1 / (1 + lr * self.l2 * scaling)) if self.has_l2 else coef)

    def subgradients(self, coef: Array) -> tuple[Array, Array]:
        """The left and right derivatives of the L1 term and the bounds. They differ only at a kink."""
        left, right = np.where(coef > 0, self.l1, -self.l1), np.where(coef < 0, -self.l1, self.l1)
        if self.bounded:
            left[coef <= self.low], right[coef >= self.high] = -math.inf, math.inf
        return left, right

    def at_kink(self, coef: Array) -> Array:
        at_zero = (coef == 0) & (self.l1 > 0)
        return at_zero | (coef <= self.low) | (coef >= self.high) if self.bounded else at_zero

    def held(self, coef: Array, slope: Array) -> Array:
        """Which coefficients this slope presses against a bound."""
        return ((coef <= self.low) & (slope >= 0)) | ((coef >= self.high) & (slope <= 0))

    def least_subgradient(self, coef: Array, slope: Array) -> Array:
        """Of the L1 term and the bounds, plus a smooth part whose gradient is `slope`."""
        if self.smooth:
            return slope
        left, right = self.subgradients(coef)
        return slope + np.minimum(np.maximum(-slope, left), right)

    def piece(self, coef: Array, direction: Values) -> tuple[Array, Array]:
        """The ends of each coefficient's piece. One at a kink takes that in `direction`, or for 0 stays."""
        side = np.where(coef == 0, direction, coef) * (self.l1 > 0)
        stays = self.at_kink(coef) & (direction == 0)
        left = np.where(side > 0, np.maximum(self.low, 0.0), self.low)
        right = np.where(side < 0, np.minimum(self.high, 0.0), self.high)
        return np.where(stays, coef, left), np.where(stays, coef, right)

    def fenchel_gap(self, coef: Array, slope: Array) -> float:
        """How far the penalty plus the linear function with this slope lies above its minimum. May be inf."""
        if self.smooth and self.uniform and self.has_l2:
            return _total(0.5 / self.l2, np.square(slope + self.l2 * coef))
        pull = np.minimum(np.maximum(slope, -self.l1), self.l1) - slope
        best = self.nearest(np.divide(pull, self.l2, np.zeros(pull.shape), where=pull != 0))
        terms = slope + 0.5 * self.l2 * (coef + best) if self.has_l2 else slope
        gap = float((terms * (coef - best) + self.l1 * (np.abs(coef) - np.abs(best))).sum())
        return gap if gap < math.inf and np.isfinite(best).all() else math.inf
