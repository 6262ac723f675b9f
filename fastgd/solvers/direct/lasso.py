"""Least squares with kinks in the penalty, proven from the moments of just the columns that it uses.

Newton's step on those columns takes their slopes to exactly what the penalty allows. If it leaves the
slopes of all other columns within that too, it gives a dual point, and its gain is the gap.
"""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Array
from ...penalty import EPS
from ..models.active_set import ActiveSet
from ..models.hessian import scaled_moments
from ..problem import Problem
from .quadratic import CANCELLATION, Quadratic

SENSITIVE = 1e5  # beyond this condition number, moments leave fewer than 11 digits


class Minima(NamedTuple):
    """A row for each `l1`. A gap is inf where columns are nearly dependent, or a slope is in doubt."""

    x: Array
    costs: Array
    gaps: Array


def on_supports(problem: Problem, factors: Array, start: Array) -> Minima:
    """For the problem's `l1` times each of the factors. Each starts where the last ended."""
    penalty, base = problem.penalty, problem.baseline.x
    kept, unit, hessian, noise, mean = scaled_moments(problem.survey, penalty, problem.summary, 1.0)
    smooth = problem.with_penalty(penalty.times(0.0, 1.0))
    origin = Quadratic(smooth).expand(base)
    active = ActiveSet(hessian)
    kinks = penalty.on(kept).kinks_in(unit)
    tilt = origin.slope[0] * problem.intercept
    gradient, z0 = (smooth.smooth_slope(origin)[1:] - tilt * mean)[kept] * unit, base[1 + kept] / unit
    (Z, slopes), z = np.empty((2, len(factors), len(kept))), start[1 + kept] / unit
    slope = active.slope_at(gradient, z - z0)
    for k, factor in enumerate(factors.tolist()):
        Z[k] = z = active.minimise(slope, z, kinks, factor)
        slopes[k] = slope = active.slope_at(gradient, z - z0)
    x = np.tile(base, (len(factors), 1))
    x[:, 1 + kept] = penalty.on(kept).moved(0.0 * Z, Z * unit)
    x[:, 0] -= (tilt + np.einsum("ij,j", x[:, 1:] - base[1:], mean)) * problem.intercept
    costs = origin.cost - 0.5 * tilt * tilt + 0.5 * ((Z - z0) * (gradient + slopes)).sum(axis=1)
    costs += factors * (np.abs(x[:, 1:]) * penalty.l1).sum(axis=1)
    # The columns of any one support are no more dependent than those of all together.
    left, right = kinks.times(factors[:, None], 0.0).subgradients(Z)
    used, sizes = left == right, np.abs(Z).sum(axis=1)
    active.choose(np.flatnonzero(used.any(axis=0)))
    inverse = active.inverse_diagonal()
    if not (inverse.sum() < SENSITIVE and inverse @ noise[active.members] ** 2 < 1):
        return Minima(x, costs, np.full(len(factors), math.inf))
    rounding = 32 * EPS * (sizes + math.sqrt(2 * problem.j0))  # of a slope
    residuals = np.where(used, np.abs(slopes + right) + rounding[:, None], 0.0)
    # The step's norm under the Hessian bounds what it does to any slope.
    reach = np.sqrt(2 * inverse.sum() * np.square(residuals).sum(axis=1))
    pulls = np.maximum(-slopes - right, slopes + left).max(axis=1, where=~used, initial=-math.inf)
    proven = (pulls + reach + rounding <= 0) & (costs >= CANCELLATION * (problem.j0 + 0.5 * sizes**2))
    return Minima(x, costs, np.where(proven, 0.5 * reach**2, math.inf))
