"""Mehrotra's primal-dual interior-point method, for a loss with a kink on a few dense rows.

Each *term* of J is the largest a·r for a = low + width·p with p in [0, 1], where r = target − h. There is
one for each row, and one for each kink of the penalty: a bound is a kink that is too steep to pass.
With r = u − v, the method follows the path on which u·(1 − p) = v·p = μ, down to μ = 0.
"""

import math
from functools import cached_property
from typing import Any, cast

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...losses.kink import kink_of_rows
from ...penalty import Penalty
from ..models.hessian import DenseHessian
from ..models.woodbury import Woodbury
from ..problem import Point, Problem, cheaper, dot
from ..progress import Advance, Bound
from ..proofs.planes import Plane, balanced, lowest_on

MAX_ITERATIONS = 80
TO_BOUNDARY = 0.9995  # the share of the way there that a step may go
MAX_CENTRINGS = 4  # steps that keep μ, and so are long enough to meet the dual constraint
DIGITS = 1e-10  # the share of J at which it stops, if that is less than is wanted; the last steps are cheap


def suits(problem: Problem) -> bool:
    """The minima must not form an endless region, whose centre this method would seek.

    Free coefficients can run off under the hinge, and against each other under bounds on one side.
    On wide data nothing would show whether they are all but dependent.
    """
    penalty = problem.penalty
    if problem.summary.wide:
        return not np.any(penalty.free)
    return not np.any(
        penalty.free & (problem.loss.can_saturate | (np.isinf(penalty.low) != np.isinf(penalty.high)))
    )


class _Terms:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows, self.m = problem, cast(Rows, problem.rows), problem.summary.n_rows
        target, low = kink_of_rows(problem.loss, self.rows.y)
        share = self.rows.weights / problem.summary.weight
        l1, l2, least, most = (np.broadcast_to(field, problem.n) for field in problem.penalty.fields)
        spread, free = np.sqrt(problem.survey.mean_squares[1:]), problem.movable[1:]
        steep = [2 * (spread + l1 + l2 * np.abs(end)) for end in (least, most)]  # more than J's slope there
        kinds = [
            (l1 > 0, 0 * l1, -l1, 2 * l1),
            (least > -math.inf, least, 0 * l1, steep[0]),
            (most < math.inf, most, -steep[1], steep[1]),
        ]
        self.places = 1 + np.concatenate([np.flatnonzero(free & kind[0]) for kind in kinds])
        self.kinks, lows, widths = (
            np.concatenate([kind[k][free & kind[0]] for kind in kinds]) for k in (1, 2, 3)
        )
        self.scale = spread[self.places - 1]  # which gives all terms the units of h
        self.target = np.append(target - self.rows.offsets, self.kinks * self.scale)
        self.low = np.append(share * low, lows / self.scale)
        self.width = np.append(share, widths / self.scale)
        self.ridge = np.append(0.0, l2)

    @cached_property
    def _design(self) -> Array:
        return np.column_stack([np.ones(self.m), self.rows.X - self.problem.survey.shift])

    def h(self, x: Array) -> Array:
        return np.append(
            self.rows.predictions(x, self.problem.survey.padded_shift), x[self.places] * self.scale
        )

    def slope(self, x: Array, p: Array) -> Array:
        """The Lagrangian's gradient in x."""
        a = self.low + self.width * p
        pull = self.rows.transposed(a[: self.m], self.problem.survey.padded_shift)
        pull += np.bincount(self.places, a[self.m :] * self.scale, len(x))
        return (self.ridge * x - pull) * self.problem.movable

    def hessian(self, give: Array) -> Any:
        """`give` is how far each p moves for a unit of its r."""
        ridge = self.ridge + np.bincount(
            self.places, (self.width * give)[self.m :] * self.scale**2, len(self.ridge)
        )
        if self.problem.summary.wide:
            return Woodbury(self._design, (self.width * give)[: self.m], ridge, self.problem.movable)
        penalty = Penalty(0.0, ridge[1:], *self.problem.penalty.fields[2:])
        weights = self.rows.weights * give[: self.m]
        return DenseHessian.of(
            self.problem.survey,
            penalty,
            lambda rows: rows.with_targets(weights=weights[rows.first_row :][: rows.n_rows]),
        )

    def _by_plane(self, p: Array) -> float:
        """The rows' terms alone give a plane under the data cost, whatever the errors in their p."""
        problem, x = self.problem, self.problem.baseline.x
        a = self.low[: self.m] + self.width[: self.m] * p[: self.m].clip(0, 1)
        a = balanced(a) if problem.intercept else a
        height, slope = dot(a, (self.target - self.h(x))[: self.m]), -a @ self._design
        return lowest_on(problem, problem.point(x, height, slope), Plane(height, slope[1:])).lowest

    def dual_value(self, x: Array, p: Array, give: Array, hessian: Any) -> float:
        """Of p, once one more solve has made it meet the dual constraint; −inf if that leaves the box."""
        step = hessian.solve(self.slope(x, p))
        p = p - give * self.h(step)
        if self.problem.summary.wide:  # that solve is too rough to be trusted
            return self._by_plane(p)
        if not (0 <= p.min() <= p.max() <= 1) or hessian.hides_directions:
            return -math.inf
        ridge = 0.5 * dot(self.ridge, x * x - step * step)
        return dot(self.low + self.width * p, self.target - self.h(x)) + ridge


def _longest(*pairs: tuple[Array, Array]) -> float:
    """The share of each change, up to 1, that keeps its values above 0."""
    return TO_BOUNDARY / max(TO_BOUNDARY, *(-float((change / values).min()) for values, change in pairs))


def minimise(problem: Problem, start: Point, wanted: float) -> Advance:
    """For dense rows in memory that all have weights. Its bound is 0 if it fails."""
    terms, x, lowest, failures = _Terms(problem), start.x, 0.0, 0
    r, width = terms.target - terms.h(x), terms.width
    size = dot(width[: terms.m], np.abs(r[: terms.m]))
    p = np.clip(-terms.low / width, 0.05, 0.95)
    q, u, v = 1 - p, np.maximum(r, 0) + size, np.maximum(-r, 0) + size
    for _ in range(MAX_ITERATIONS):
        give, gap = 1 / (u / q + v / p), dot(width, u * q + v * p)
        if not (np.isfinite(give).all() and (hessian := terms.hessian(give))):
            break
        if gap <= wanted:
            lowest = max(lowest, terms.dual_value(x, p, give, hessian))
            if gap <= min(1e-3 * wanted, DIGITS * lowest) or gap <= 1e-7 * wanted:
                break
            failures += not lowest
        centring = not lowest and 0 < failures <= MAX_CENTRINGS
        # What u·q and v·p are to become: first 0, and then as Mehrotra corrects it.
        above = below = np.zeros(1)
        for _ in range(2):
            rho = r - above / q + below / p
            dx = hessian.solve(terms.slope(x, p + give * rho))
            dp = give * (rho - terms.h(dx))
            du, dv = (above + u * dp) / q - u, (below - v * dp) / p - v
            dual, primal = _longest((p, dp), (q, -dp)), _longest((u, du), (v, dv))
            if problem.penalty.has_l2:
                dual = primal = min(dual, primal)
            after = dot(width, (u + primal * du) * (q - dual * dp) + (v + primal * dv) * (p + dual * dp))
            mu = (1.0 if centring else np.divide(after, gap) ** 3) * gap / (2 * width.sum())
            above, below = mu + du * dp * (not centring), mu - dv * dp * (not centring)
        if not np.isfinite(dx).all():
            break
        x, u, v, p, q = x + primal * dx, u + primal * du, v + primal * dv, p + dual * dp, q - dual * dp
        r = terms.target - terms.h(x)
    at_kink = (np.minimum(p, q) * size > np.maximum(u, v))[terms.m :]
    x = x.copy()
    x[terms.places[at_kink]] = terms.kinks[at_kink]
    x[1:] = problem.penalty.nearest(x[1:])
    return Advance(cheaper(start, problem.measure(x)), Bound(lowest), 0.0)
