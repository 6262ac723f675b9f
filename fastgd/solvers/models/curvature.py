"""Newton's step for a dense Hessian and a penalty with kinks, and the dual point that goes with it.

The step ends at a point where the penalty has a subgradient v that cancels the model's slope. Moving by
−H⁻¹(gradient + v) cancels it exactly, whatever the step's own error, and so gives a feasible dual point.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...compiler import Array
from ...penalty import EPS, Penalty
from .active_set import ActiveSet

SOLVED = 1e-12  # the share of the gradient that may be left along dependent columns, as rounding


class Step(NamedTuple):
    move: Array
    dual_move: Array | None  # None if there is no dual point
    gain: float  # the model's duality gap


class Curvature:
    """A Hessian with a unit diagonal, and a basis T with TᵀHT = I of all directions that it has.

    It lacks the `dependent` ones, in which the columns cancel to within their rounding.
    """

    def __init__(self, matrix: Array, basis: Array, dependent: Array) -> None:
        self._matrix, self.basis, self._dependent = matrix, basis, dependent

    @cached_property
    def _null_space(self) -> Array:
        return np.linalg.qr(self._dependent)[0]

    def in_range(self, values: Array) -> Array:
        """Without the part along dependent directions, which is rounding."""
        return values - self._null_space @ (self._null_space.T @ values) if self._dependent.size else values

    @cached_property
    def _active_set(self) -> ActiveSet:
        return ActiveSet(self.in_range(self.in_range(self._matrix).T.copy()))

    def smooth_step(self, gradient: Array) -> Step:
        whitened = gradient @ self.basis
        move = -self.basis @ whitened
        return Step(move, move, 0.5 * float(whitened @ whitened))

    def step(self, gradient: Array, z: Array, kinks: Penalty) -> Step:
        gradient = self.in_range(gradient)
        target = self._active_set.minimise(gradient, z, kinks)
        slope = self._active_set.slope_at(gradient, move := target - z)
        subgradient = np.clip(-slope, *kinks.subgradients(target))
        _, dual_move, gain = self.smooth_step(gradient + subgradient)
        gain += float((kinks.l1 * (np.abs(z) - np.abs(target)) + subgradient * move).sum())
        if self.basis.shape[1] == len(z):
            return Step(move, dual_move, gain)
        # No move cancels a slope along dependent columns, so the step itself must have left none.
        left = np.linalg.norm(slope + subgradient)
        rounding = 16 * EPS * np.linalg.norm(z)  # the gradient is a difference of terms of that size
        solved = left <= SOLVED * (np.linalg.norm(gradient) + np.linalg.norm(move)) + rounding
        return Step(move, dual_move if solved else None, gain + float(left * np.linalg.norm(target)))
