"""Minimises a small dense quadratic plus an L1 penalty or a bound at zero, with exact zeros.

Coordinate descent finds which coefficients are non-zero, and a linear solve on those finishes
what it would take thousands of sweeps to do on correlated columns.
"""

import numpy as np

from ..compiler import Array
from ..kernels.coordinate import sweep
from .problem import EPS

ROUNDS, SWEEPS = 100, 20


def minimise(hessian: Array, gradient: Array, start: Array, l1: Array, positive: bool) -> Array:
    """`gradient` is the quadratic's at `start`. The Hessian has a unit diagonal."""
    z, slope, settled = start.copy(), gradient.copy(), set()
    for _ in range(ROUNDS):
        sweep(hessian, slope, z, l1, positive, SWEEPS)
        while not _solve_on_support(hessian, slope, z, l1):
            slope = gradient + hessian @ (z - start)
        slope = gradient + hessian @ (z - start)
        pull = (-slope if positive else np.abs(slope)) - l1
        signs = np.sign(z).tobytes()
        if signs in settled or not (pull[z == 0] > 0).any():
            break
        settled.add(signs)
    return z


def _solve_on_support(hessian: Array, slope: Array, z: Array, l1: Array) -> bool:
    """Moves z to the minimum for its signs, or until a coefficient reaches 0. True for the first."""
    from scipy.linalg import lapack

    (support,) = np.nonzero(z)
    if not len(support):
        return True
    # The ridge makes a dependent set of columns take a long step, which drives one of them out.
    block, pull = hessian[np.ix_(support, support)], -(slope + l1 * np.sign(z))[support]
    for ridge in 4 * EPS * len(support) * np.logspace(0, 12, 13):
        np.fill_diagonal(block, 1 + ridge)
        _, step, failed = lapack.dposv(block, pull)
        if not failed:
            break
    shares = np.where(step * z[support] < 0, -z[support] / step, np.inf)
    first = shares.argmin()
    z[support] += min(shares[first], 1) * step
    if shares[first] > 1:
        return True
    z[support[shares <= shares[first] * (1 + 4 * EPS)]] = 0
    return False
