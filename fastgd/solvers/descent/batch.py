"""Batch gradient descent. The penalties take a proximal step, so they never limit `lr`."""

from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...kernels.dense.optimise import optimise
from ...kernels.steps import no_values
from ...kernels.workspace import count_update, new_state, slots_in, updates_in
from ...optimizers import Optimizer
from ..line_search import COST_NOISE, linear_change
from ..problem import Point, dot, per_feature
from ..progress import Iterate
from .scaled import Descent

GROW, SHRINK = 1.25, 0.5  # a step that is found by backtracking


def plain_step(descent: Descent, point: Point, step: float) -> Point:
    x = point.x - step * descent.direction(point.slope)
    x[1:] = descent.problem.penalty.prox(x[1:], step, per_feature(descent.inverse_variance[1:], x))
    x[0] += dot(descent.lever, x[1:] - point.x[1:])
    return descent.evaluate(x)


def _backtracked(descent: Descent, point: Point, step: float) -> tuple[Point, float]:
    """For a loss with no largest curvature: shrinks the step until it gains a third of its promise."""
    for _ in range(200):
        trial = plain_step(descent, point, step)
        promised = linear_change(descent.problem, point, trial.x)
        if trial.cost - point.cost <= promised / 3:
            return trial, GROW * step
        if max(abs(trial.cost - point.cost), -promised) <= COST_NOISE * abs(point.cost):
            return trial, step  # costs this close cannot judge it
        step *= SHRINK
    return point, step


def _optimised(descent: Descent, point: Point, lr: float, rule: Optimizer, state: Array) -> Point:
    """The optimizer sees the model on the scaled features, with its intercept about their centre."""
    problem, root = descent.problem, per_feature(np.sqrt(descent.inverse_variance), point.x)
    slope, z = point.slope.copy(), np.divide(point.x, root, np.zeros(problem.shape), where=root > 0)
    slope[1:] += slope[0] * per_feature(descent.lever, z) + problem.penalty.l2 * point.x[1:]
    z[0] -= dot(descent.lever, point.x[1:])
    g, step_info = (descent.factor * root * slope).ravel(), (lr, updates_in(state) + 1)
    if not optimise(rule, z.reshape(-1), slots_in(state, z.size), g[1:], (g[0], 1.0, 0.0), step_info):
        return point._replace(cost=np.inf)
    count_update(state)
    x = np.where(root > 0, z * root, point.x)
    x[0] += dot(descent.lever, x[1:])
    return descent.evaluate(x)


def batch(
    descent: Descent, x: Array, lr: float | None, atol: float | None, rule: Optimizer | None
) -> Iterator[Iterate]:
    problem, factor = descent.problem, descent.factor
    point = first = descent.evaluate(x)
    yield Iterate(problem.to_raw(x), first.cost)
    step = 1 / descent.steepness if lr is None else lr * factor
    state = no_values() if rule is None else new_state(rule, x.size)
    while True:
        before = point.cost
        if rule is not None:
            point = _optimised(descent, point, step / factor, rule, state)
        elif lr is None and problem.loss.max_curvature is None:
            point, step = _backtracked(descent, point, step)
        else:
            point = plain_step(descent, point, step)
        if not point.cost <= first.cost:
            descent.check(
                point.cost,
                first.cost,
                step / factor,
                None if rule is not None else lambda: 1 / descent.steepness / factor,
            )
        iterate = descent.judged(point, before - point.cost)
        stops = not iterate.status and atol is not None and factor * abs(before - point.cost) < atol
        yield iterate._replace(status="atol") if stops else iterate
