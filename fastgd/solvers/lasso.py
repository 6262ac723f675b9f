"""Least squares with `l1` or `positive`, proven from the moments of just the columns that it uses.

Newton's step on those columns takes their slopes to exactly what the penalty allows. If it leaves the
slopes of all other columns within that too, it gives a dual point, and its gain is the gap.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler import Array
from .active_set import ActiveSet
from .hessian import scaled_moments
from .problem import EPS, Problem
from .quadratic import CANCELLATION, Quadratic

SENSITIVE = 1e5  # beyond this condition number, moments leave fewer than 11 digits


class Minima(NamedTuple):
    """A row for each `l1`. A gap is inf where columns are nearly dependent, or a slope is in doubt."""

    x: Array
    costs: Array
    gaps: Array


def on_supports(problem: Problem, l1s: Array) -> Minima:
    """For each of these in place of the problem's `l1`. Each starts from the last."""
    (free, unit, hessian, noise, mean), positive = (
        scaled_moments(problem, problem.summary, 1.0),
        problem.penalty.positive,
    )
    constant, active = Quadratic(problem).expand(problem.constant), ActiveSet(hessian)
    prices = np.outer(l1s, unit)
    gradient = (constant.slope[1:] - constant.slope[0] * mean * problem.intercept)[free] * unit
    Z, slopes, z, slope = np.empty(prices.shape), np.empty(prices.shape), np.zeros(len(free)), gradient
    for k, price in enumerate(prices):
        Z[k] = z = active.minimise(slope, z, price, positive)
        slopes[k] = slope = active.slope_at(gradient, z)
    x = np.zeros((len(l1s), problem.n + 1))
    x[:, 1 + free] = Z * unit
    x[:, 0] = (constant.x[0] - constant.slope[0] - np.einsum("ij,j", x[:, 1:], mean)) * problem.intercept
    costs = constant.cost + (Z * (0.5 * (gradient + slopes) + prices * np.sign(Z))).sum(axis=1)
    # The columns of any one support are no more dependent than those of all together.
    used, sizes = Z != 0, np.abs(Z).sum(axis=1)
    active.choose(np.flatnonzero(used.any(axis=0)))
    inverse = active.inverse_diagonal()
    if not (inverse.sum() < SENSITIVE and inverse @ noise[active.members] ** 2 < 1):
        return Minima(x, costs, np.full(len(l1s), math.inf))
    rounding = 32 * EPS * (sizes + math.sqrt(2 * problem.baseline))  # of a slope
    residuals = (np.abs(slopes + prices * np.sign(Z)) + rounding[:, None]) * used
    # The step's norm under the Hessian bounds what it does to any slope.
    reach = np.sqrt(2 * inverse.sum() * np.square(residuals).sum(axis=1))
    pulls = ((-slopes if positive else np.abs(slopes)) - prices).max(axis=1, where=~used, initial=-math.inf)
    proven = (pulls + reach + rounding <= 0) & (costs >= CANCELLATION * (problem.baseline + 0.5 * sizes**2))
    return Minima(x, costs, np.where(proven, 0.5 * reach**2, math.inf))
