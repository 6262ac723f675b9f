"""Where there is neither a penalty nor a Hessian, no bound is in reach, and an estimate stands in.

It takes the scaled features' condition number to be the largest that float64 moments could show. So it
is met only once the gradient is down to its own rounding.
"""

import numpy as np

from ...penalty import EPS
from ..problem import Point, Problem
from ..progress import NO_BOUND, Bound

ASSUMED_CONDITION = 1e16
GRADIENT_NOISE = (16 * EPS) ** 2  # of the squared gradient on scaled features, as a share of the cost


def estimate(problem: Problem, point: Point, decrement: float, noise: float, wanted: float) -> Bound:
    """`decrement` is what a step would gain on uncorrelated features, and `noise` what rounding adds to that.

    It is withheld if huge entries could make columns more alike than it assumes, which takes two columns.
    """
    gap = ASSUMED_CONDITION * max(decrement - GRADIENT_NOISE * problem.baseline.size * noise, 0.0)
    if not gap <= wanted:
        return NO_BOUND
    if (spikes := problem.survey.spikes()) is not None:
        drowned = np.count_nonzero(problem.survey.mean_squares[1:] / ASSUMED_CONDITION > spikes.scale**2)
        if drowned > 1 or point.x.ndim == 2:
            return NO_BOUND
    return Bound(point.cost - gap, proven=False)
