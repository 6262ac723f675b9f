"""The model with the whole Hessian of one output."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ..lbfgs import lbfgs
from ..newton import FIRST_DAMPING, LEAST_DAMPING, Damping, Model, newton
from ..problem import Point, Problem
from ..progress import NO_BOUND, Advance, Allowed, Bound, trivial_bound
from ..proofs.newton import curved_view, newton_bound, rows_at_step
from ..proofs.planes import plane_bound
from ..relax.saturated import leave_out
from .grouped import hessian_class
from .hessian import Hessian

WARM_UP_STEPS = 15
RESTING = 0.01  # a move of h under which the step leaves a row alone


def hessian_at(problem: Problem, x: Array, damping: float) -> Hessian | None:
    """None if every row is saturated."""
    view = curved_view(problem, x, damping)
    return hessian_class(problem.survey).of(
        problem.survey,
        problem.penalty,
        None if problem.loss.is_quadratic else lambda rows: view(rows).without_absent_rows(),
    )


class Gram(Model):
    """With `all_rows`, its proof leaves no rows out."""

    def __init__(
        self, problem: Problem, point: Point, hessian: Hessian, damping: float, all_rows: bool
    ) -> None:
        super().__init__(problem, point)
        self._hessian, self._damping, self._all_rows = hessian, damping, all_rows
        self._step = hessian.step(point, problem.smooth_slope(point))
        self.gain = self._step.gain

    def step(self) -> Array:
        return self._step.move

    def residual(self, gap: float) -> float:
        """On a smoothed kink, less damping might gain more."""
        return self.gain * (1 + self.problem.loss.is_smoothed_kink * self._damping / FIRST_DAMPING)

    def _damping_misleads(self) -> bool:
        """A self-concordant loss's proof holds for its own curvature alone.

        A custom loss's estimate bears the least damping, unless a huge row magnifies that.
        """
        loss = self.problem.loss
        return not loss.has_flat_regions or (
            not loss.never_negative and self.problem.survey.spikes() is not None
        )

    def prove(self, wanted: float) -> tuple[Bound, Point]:
        problem, point, loss, dual_move = self.problem, self.point, self.problem.loss, self._step.dual_move
        if dual_move is None or (self._damping > LEAST_DAMPING and not loss.never_negative):
            return NO_BOUND, point  # damping makes the gain look smaller, which only a proof can see through
        hidden = self._hessian.hides_directions
        bound = NO_BOUND if hidden else newton_bound(problem, point, dual_move, self.gain, self._damping)
        if bound != NO_BOUND and self._damping and self._damping_misleads():
            if point.cost - bound.lowest > wanted or not (undamped := hessian_at(problem, point.x, 0.0)):
                return NO_BOUND, point
            return Gram(problem, point, undamped, 0.0, self._all_rows).prove(wanted)
        if (
            bound != NO_BOUND
            or self._all_rows
            or not loss.can_saturate
            or (loss.is_smoothed_kink and not hidden)
        ):
            return bound, point
        at_step = rows_at_step(problem, point.x, dual_move, self._damping)

        def defeat_the_proof(rows: Rows, saturated: Array) -> Array:
            # A saturated row that the step leaves alone is kept: it may be what holds a coefficient in place.
            seen = at_step(rows)
            return np.isinf(loss.dual_gaps(seen)[0]) | (saturated & (hidden | (np.abs(seen.move) > RESTING)))

        # Rows pass a kink at every step, so leaving more of them out would never end.
        route = partial(gram_newton, all_rows=loss.is_smoothed_kink)
        return leave_out(problem, point, defeat_the_proof, wanted, route)


def _build(all_rows: bool, problem: Problem, point: Point, damping: Damping, wanted: float) -> Gram | None:
    hessian = hessian_at(problem, point.x, damping.level)
    # The rounded zone of a kink may hold only ties.
    blind = not hessian or (problem.loss.is_smoothed_kink and not damping.level and hessian.hides_directions)
    if blind and damping.restart():
        hessian = hessian_at(problem, point.x, damping.level)
    return Gram(problem, point, hessian, damping.level, all_rows) if hessian else None


def _by_planes(problem: Problem, point: Point, wanted: float) -> Bound:
    """The tangent planes of a smoothed kink do not lie under the kink itself."""
    return trivial_bound(problem) if problem.loss.is_smoothed_kink else plane_bound(problem, point, wanted)


def gram_newton(
    problem: Problem, point: Point, allowed: Allowed, damping: float = FIRST_DAMPING, all_rows: bool = False
) -> Iterator[Advance]:
    return newton(partial(_build, all_rows), _by_planes, problem, point, allowed, damping)


def warm_up(problem: Problem, point: Point, enough: float) -> Point:
    """Steps that need no new Hessian, each a fraction of the price of one of Newton's."""
    hessian = hessian_class(problem.survey).of(problem.survey, problem.penalty, scale=problem.curvature)
    for better in itertools.islice(lbfgs(problem, point, hessian.solve), WARM_UP_STEPS):
        gain, point = point.cost - better.cost, better
        if gain <= enough:
            break
    return point
