"""Newton's method: build a quadratic model, try to prove, search along its step, and adapt the damping."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from ..compiler import Array
from .line_search import line_search, stretch
from .problem import Point, Problem
from .progress import NO_BOUND, Advance, Allowed, Bound, trivial_bound

FIRST_DAMPING, LEAST_DAMPING = 1e-3, 1e-15
EASING = 30  # by which damping falls after a whole step
SHORT_STEP = 0.1  # a share of the step under which an undamped model is no longer trusted


class Damping:
    """Where the loss has less, a model's curvature is `level` times a safe one.

    A loss with flat regions always needs some. Any other gets it only after a poor step.
    """

    def __init__(self, problem: Problem, level: float = FIRST_DAMPING) -> None:
        self._loss = problem.loss
        self.level = level * self._loss.has_flat_regions
        self.after_short_step = False

    def restart(self) -> bool:
        """Returns whether that raised it."""
        raised, self.level = self.level < FIRST_DAMPING, max(self.level, FIRST_DAMPING)
        return raised

    def adapt(self, t: float, near_minimum: bool) -> bool:
        """After the share t of a step. Returns whether another model is worth trying."""
        flat, self.after_short_step = self._loss.has_flat_regions, 0 < t < SHORT_STEP
        if not t and self.level <= LEAST_DAMPING:
            return not (self.level or flat) and self.restart()  # far from the minimum, curvature underflows
        if 0 < t < 1:
            self.level = min(max(self.level, LEAST_DAMPING) / t, 1.0) if self.level or t < SHORT_STEP else 0.0
        elif self.level:
            hurry = near_minimum and not self._loss.never_negative  # its estimate needs the least damping
            self.level = LEAST_DAMPING if hurry else max(self.level / EASING, LEAST_DAMPING)
            if self.level == LEAST_DAMPING and t and not flat:
                self.level = 0.0  # even the least would hold back a huge row
        return True


class Model(ABC):
    """A quadratic model of J about `point`."""

    gain = math.inf  # how far it lies above its own minimum, if it knows

    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem, self.point = problem, point

    @abstractmethod
    def step(self) -> Array:
        """To the minimum of the model plus the penalty."""

    def search(self) -> tuple[Point, float]:
        return line_search(self.problem, self.point, self.step())

    def prove(self, wanted: float) -> tuple[Bound, Point]:
        """A bound from the model's dual point, and the best point that was met on the way to it."""
        return NO_BOUND, self.point

    def residual(self, gap: float) -> float:
        """See `Advance`."""
        return self.gain


Build = Callable[[Problem, Point, Damping, float], Model | None]  # given the wanted gap; None if it cannot
Prove = Callable[[Problem, Point, float], Bound]  # from the gradient and the penalty alone


def newton(
    build: Build,
    prove: Prove,
    problem: Problem,
    point: Point,
    allowed: Allowed,
    damping: float = FIRST_DAMPING,
) -> Iterator[Advance]:
    damper, bound = Damping(problem, damping), trivial_bound(problem)
    while model := build(problem, point, damper, wanted := allowed(point)):
        if point.cost - bound.lowest > wanted >= 2 * model.gain:
            found, point = model.prove(wanted)
            bound = max(bound, found)
        t = 1.0
        if point is model.point:
            point, t = model.search()
            if t == 1 and problem.loss.can_saturate and point.cost - bound.lowest > wanted:
                point = stretch(problem, model.point, point)
        if point.cost - bound.lowest > wanted:
            bound = max(bound, prove(problem, point, wanted))
        yield Advance(point, bound, model.residual(point.cost - bound.lowest))
        if not damper.adapt(t, model.gain <= wanted):
            return
    yield Advance(point, max(bound, prove(problem, point, wanted)), math.inf)
