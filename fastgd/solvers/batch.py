"""Batch gradient descent. The penalties take a proximal step, so they never limit `lr`."""

from collections.abc import Iterator

import numpy as np

from ..data.summary import Array
from .descent import Descent
from .problem import Iterate, dot


def batch(descent: Descent, x: Array, lr: float | None, atol: float | None) -> Iterator[Iterate]:
    problem, factor = descent.problem, descent.factor
    point = first = descent.evaluate(x)
    yield Iterate(problem.to_raw(x), first.cost)
    step = 1 / descent.steepness if lr is None else lr * factor
    threshold, keep = step * problem.l1 * descent.rate[1:], 1 / (1 + step * problem.l2 * descent.rate[1:])
    while True:
        x = point.x - step * descent.direction(point.slope)
        coef = x[1:]
        if problem.positive:
            np.maximum(coef - threshold, 0, out=coef)
        elif problem.l1:
            coef -= np.clip(coef, -threshold, threshold)
        coef *= keep
        x[0] += dot(descent.lever, coef - point.x[1:])
        before, point = point.cost, descent.evaluate(x)
        if not point.cost <= first.cost:
            descent.check(point.cost, first.cost, step / factor, lambda: 1 / descent.steepness / factor)
        status = None
        if descent.converged(point, before - point.cost):
            status = "converged"
        elif atol is not None and factor * abs(before - point.cost) < atol:
            status = "atol"
        yield Iterate(problem.to_raw(x), point.cost, status)
