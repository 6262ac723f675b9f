"""The commonest small calls, whole, in one trip to compiled code.

On little data the Python checks would take longer than the work. These return NaN for any fault
and change nothing, and the caller then goes the long way round, which explains it.
"""

import math

import numpy as np

from ..compiler.jit import Input, Output, kernel, small_kernel
from ..losses import LEAST_SQUARES
from .commit import assign, descend
from .dense.gradient import add_sums
from .dense.row import step_one
from .scan import extremes
from .sums import GRADIENT, conclude


@small_kernel
def plain_sgd_step(x: Input, y: float, theta: Output, lr: float, l2: float, weight: float) -> float:
    if len(x) > 0 and 0 <= len(theta) - len(x) <= 1 and lr >= 0 and l2 >= 0 and weight >= 0:
        return step_one(x, y, theta, LEAST_SQUARES, lr, l2, weight, 0.0)
    return math.nan


@kernel
def plain_pass(X: Input, y: Input, weights: Input, theta: Input, l2: float, out: Output, lr: float) -> float:
    """Returns the mean squared cost. `out` gets the gradient if lr is NaN, and else a step of lr."""
    m, n = X.shape
    if m != len(y) or not 0 <= len(theta) - n <= 1 or not l2 >= 0 or extremes(weights)[0] < 0:
        return math.nan
    sums = np.zeros(GRADIENT + 1 + n)
    add_sums(X, y, weights, theta, None, LEAST_SQUARES, sums)
    cost, gradient = conclude(sums, theta, True, l2, n), sums[len(sums) - len(theta) :]
    if not math.isfinite(cost):
        return math.nan
    if math.isnan(lr):
        assign(out, gradient)
        return cost
    return cost if descend(out, gradient, lr) else math.nan
