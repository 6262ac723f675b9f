"""Coordinate descent on a small dense quadratic with an L1 penalty or a bound at zero."""

import math

from ..compiler import Buffer, kernel


@kernel
def sweep(hessian: Buffer, gradient: Buffer, z: Buffer, l1: Buffer, positive: bool, sweeps: int) -> None:
    """Updates `z` and the quadratic's `gradient` there. The Hessian has a unit diagonal."""
    for _ in range(sweeps):
        for j in range(len(z)):
            free = z[j] - gradient[j]
            size = (free if positive else abs(free)) - l1[j]
            best = math.copysign(size, free) if size > 0 else 0.0
            change = best - z[j]
            if change != 0:
                z[j] = best
                for k in range(len(z)):
                    gradient[k] += change * hessian[j, k]
