"""The Hessian of wide data, most of whose columns are a *group* that share no row, as dummies do.

The group's own block is diagonal. It is eliminated, and only the Schur complement on the other columns
is factorised. So a step costs about as much as if the group were not there, and it proves as much.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import Array
from ...data.rows import Rows, View
from ...data.summary import Summary
from ..problem import dot, movable
from ..survey import Survey
from .curvature import Curvature, Step
from .hessian import DenseHessian, Hessian
from .whitening import whiten


class GroupMoments(NamedTuple):
    others: Summary | None
    weight: float
    squares: Array  # Σ w·x², for each column x of the group
    cross: Array  # Σ w·x·(1, others − shift)


def _others(survey: Survey) -> Array:
    return np.delete(np.arange(survey.n), survey.group or slice(0))


class GroupedHessian(Hessian):
    """Its coordinates are the group's raw columns, and A = [1, the others less their weighted mean]."""

    @staticmethod
    def _measured(survey: Survey, view: View | None) -> GroupMoments:
        group, others, shift = survey.group, _others(survey), survey.shift
        assert group is not None

        def measure(block: Rows) -> GroupMoments:
            rows = view(block) if view else block
            return GroupMoments(*rows.group_moments(group, others, shift))

        def merge(a: GroupMoments, b: GroupMoments) -> GroupMoments:
            return GroupMoments(
                a.others and b.others and a.others + b.others,
                a.weight + b.weight,
                a.squares + b.squares,
                a.cross + b.cross,
            )

        # A block's table of products must cost little beside its rows.
        least = max(4 * survey.n, min(len(others) * survey.n // 4, survey.summary.n_rows // 2))
        return survey.rows.reduce(measure, merge, min_rows=least)

    def _factorise(self) -> None:
        survey, (summary, weight, squares, cross), others = self._survey, self._moments, _others(self._survey)
        free = movable(survey, self._penalty)
        self._l2 = np.append(0.0, np.broadcast_to(self._penalty.l2, survey.n))
        places, levels = np.append(0, 1 + others), np.arange(1, survey.n + 1)[survey.group]
        block, sizes, self._centre = np.zeros((len(places),) * 2), np.zeros(len(places)), np.zeros(survey.n)
        block[0, 0], self._centre[survey.group] = weight, -survey.shift[survey.group]
        if summary is not None:
            mean = summary.mean_about(survey.shift[others])
            block[1:, 1:] = weight * summary.covariance[:-1, :-1]
            sizes[1:] = (
                summary.rounding * np.sqrt(weight * self._scale * (summary.variance + summary.mean**2))[:-1]
            )
            if survey.intercept:
                self._centre[others] = mean
            else:
                block[1:, 1:] += weight * np.outer(mean, mean)
        block = block * self._scale + np.diag(self._l2[places])
        diagonal = squares * self._scale + self._l2[levels]
        kept, present = free[places] & (block.diagonal() > 0), free[levels] & (diagonal > 0)
        self._places, self._levels, self._diagonal = places[kept], levels[present], diagonal[present]
        self._unit = block.diagonal()[kept] ** -0.5
        cross = cross.compress(present, axis=0)  # the table may be large, so this one copy is worked on
        cross[:, 1:] -= np.outer(cross[:, 0], self._centre[others])
        cross = cross if kept.all() else cross.compress(kept, axis=1)
        cross *= self._scale * self._unit
        self._means = cross / self._diagonal[:, None]  # of A within each level, on the unit scale
        schur = block[np.ix_(kept, kept)] * self._unit * self._unit[:, None] - cross.T @ self._means
        basis, dependent = whiten(schur, sizes[kept] * self._unit, self._remeasure)
        self._curvature, self.sensitivity = Curvature(schur, basis, dependent), float(np.square(basis).sum())
        self.rank = basis.shape[1] + len(self._levels) - survey.intercept

    def _as_x(self, of_a: Array, of_levels: Array) -> Array:
        x = np.zeros(self._survey.n + 1)
        x[self._places], x[self._levels] = of_a * self._unit, of_levels
        x[0] -= dot(self._centre, x[1:])
        return x

    def _reduced(self, slope: Array) -> tuple[Array, Array]:
        """For A once the levels are eliminated, and for the levels."""
        slope = np.append(slope[0], slope[1:] - slope[0] * self._centre)
        return slope[self._places] * self._unit - dot(slope[self._levels], self._means), slope[self._levels]

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        shift, view = self._survey.padded_shift, self._view
        moves = np.array([self._as_x(one, -self._means @ one) for one in directions.T])

        def products(block: Rows) -> Array:
            rows = view(block) if view else block
            changes = np.array([rows.predictions(move, shift) for move in moves])
            weighted = rows.weighted(changes)
            slopes = np.array([rows.transposed(one, shift) for one in weighted])
            return np.hstack([slopes, np.einsum("im,jm", weighted, changes)])

        found, ridge = self._survey.rows.reduce(products) * self._scale, self._l2 * moves
        slopes = (found[:, : moves.shape[1]] + ridge) * np.append(
            self._survey.intercept, np.ones(self._survey.n)
        )
        cross = np.array([self._reduced(slope)[0] for slope in slopes]).T
        return cross, found[:, moves.shape[1] :] + np.einsum("in,jn", moves, ridge)

    def smooth_step(self, slope: Array) -> Step:
        reduced, of_levels = self._reduced(slope)
        of_a, _, gain = self._curvature.smooth_step(reduced)
        move = self._as_x(of_a, -of_levels / self._diagonal - np.einsum("la,a", self._means, of_a))
        return Step(move, move, gain + 0.5 * dot(of_levels, of_levels / self._diagonal))


def hessian_class(survey: Survey) -> type[Hessian]:
    """For a survey that `has_hessian`."""
    return GroupedHessian if survey.summary.wide else DenseHessian
