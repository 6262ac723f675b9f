"""The best constant model, whose cost J₀ is the unit of `tol`, for a loss that has no formula for it."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Tangent(NamedTuple):
    """Of the cost, as a function of the constant."""

    at: float
    cost: float
    slope: float


def bracket(tangent: Callable[[float], Tangent], mean: float, deviation: float) -> tuple[Tangent, Tangent]:
    """Tangents on either side of the minimum, if there is one. y has this mean and deviation.

    h may be in the units of y, or on a scale of its own such as a logarithm.
    """
    guesses = [(tangent(mean), deviation or abs(mean) or 1.0), (tangent(0.0), 1.0)]
    near, stride = min(guesses, key=lambda guess: guess[0].cost if math.isfinite(guess[0].cost) else math.inf)
    for _ in range(60):
        far = tangent(near.at - math.copysign(stride, near.slope))
        if not math.isfinite(far.cost):
            stride /= 8
        elif far.slope * near.slope <= 0 or not far.cost < near.cost:
            break
        else:
            near, stride = far, 2 * stride
    return (near, far) if near.at < far.at else (far, near)


def cut(
    tangent: Callable[[float], Tangent], left: Tangent, right: Tangent, precision: float
) -> tuple[float, float]:
    """Kelley's cutting planes: tangents cross below the minimum, so their crossing bounds it.

    Returns the best constant found, and a lower bound on J₀ that is within that share of its cost.
    """
    for _ in range(100):
        best = min(left, right, key=lambda found: found.cost)
        if not left.slope < 0 < right.slope:
            break
        crossing = left.at + (left.cost - right.cost + right.slope * (right.at - left.at)) / (
            right.slope - left.slope
        )
        bound = left.cost + left.slope * (crossing - left.at)
        if best.cost - bound <= precision * abs(best.cost):
            return best.at, min(bound, best.cost)
        found = tangent(crossing)
        left, right = (found, right) if found.slope < 0 else (left, found)
    return best.at, best.cost
