"""The Hessian of J for one output, from the moments of the rows under their curvature."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Array
from ...data.rows import View
from ...data.summary import FLOAT64_ROUNDING, Summary
from ...penalty import EPS, Penalty
from ..problem import Point, movable
from ..survey import Survey
from .curvature import Curvature, Step
from .whitening import USABLE, whiten


class Scaled(NamedTuple):
    """A Hessian with the intercept eliminated by centring, and the rest scaled to a unit diagonal."""

    kept: Array  # the coefficients that it has
    unit: Array
    matrix: Array
    noise: Array  # the size of each column's rounding, on that scale
    mean: Array  # of all the columns, about the shift


def with_unit_diagonal(matrix: Array, scales: Array) -> Array:
    """Scales it in place, which spares fresh pages of memory. Any ridge makes up the diagonal's rest."""
    matrix *= scales
    matrix *= scales[:, None]
    np.fill_diagonal(matrix, 1.0)
    return matrix


def scaled_moments(survey: Survey, penalty: Penalty, moments: Summary, weight: float) -> Scaled:
    mean = moments.mean_about(survey.shift)
    matrix = moments.second_moments(None if survey.intercept else mean)
    diagonal = weight * matrix.diagonal() + penalty.l2
    (kept,) = np.nonzero(movable(survey, penalty)[1:] & (diagonal > 0))
    unit = diagonal[kept] ** -0.5
    matrix = matrix if len(kept) == len(matrix) else matrix[kept[:, None], kept]
    with_unit_diagonal(matrix, unit * math.sqrt(weight))
    sizes = np.sqrt(weight * (moments.variance + moments.mean**2))[:-1]
    return Scaled(kept, unit, matrix, (moments.rounding * sizes)[kept] * unit, mean)


class Hessian(ABC):
    """`scale` times the second moments of the rows as `view` weights them, plus `l2`."""

    rank: int
    sensitivity: float  # about the condition number

    def __init__(
        self, survey: Survey, penalty: Penalty, moments: Any, view: View | None, scale: float
    ) -> None:
        self._survey, self._penalty, self._moments, self._view = survey, penalty, moments, view
        self._scale = scale / survey.summary.weight
        self._factorise()
        self.singular = self.rank < movable(survey, penalty)[1:].sum()

    @classmethod
    def of(cls, survey: Survey, penalty: Penalty, view: View | None = None, scale: float = 1.0) -> Any:
        """None if no row has weight."""
        moments = cls._measured(survey, view)
        return cls(survey, penalty, moments, view, scale) if moments.weight else None

    @staticmethod
    @abstractmethod
    def _measured(survey: Survey, view: View | None) -> Any: ...

    @abstractmethod
    def _factorise(self) -> None: ...

    @abstractmethod
    def smooth_step(self, slope: Array) -> Step:
        """Its move is −H⁻¹·slope."""

    def solve(self, slope: Array) -> Array:
        return self.smooth_step(slope).move

    def step(self, point: Point, slope: Array) -> Step:
        """To the minimum of the quadratic model plus the penalty. `slope` is that of J's smooth part."""
        return self.smooth_step(slope)

    @cached_property
    def hides_directions(self) -> bool:
        """Whether it lacks a direction in which the columns are not dependent, so that it can prove nothing.

        A few huge or heavy rows can drown what the others say, and so can a curvature near 0.
        """
        if not self.singular:
            return False
        survey, plain, rank = self._survey, self._penalty.times(0.0, 0.0), self.rank
        if self._penalty.has_l2:
            rank = type(self)(survey, plain, self._moments, self._view, 1.0).rank
        if survey.spikes() is None and self._view is None:
            return False
        if survey.spikes() and not self._penalty.smooth and self.sensitivity > 1 / USABLE:
            return True  # a step with kinks needs the matrix to hold what only the rows could show
        return rank < self.rank_of_columns(survey, plain)

    @classmethod
    def rank_of_columns(cls, survey: Survey, plain: Penalty) -> int:
        """Under weights with which no row drowns another. `plain` says only which columns may move."""
        spikes = survey.spikes()
        return cls.of(survey, plain, spikes.levelled if spikes else None).rank


class DenseHessian(Hessian):
    @staticmethod
    def _measured(survey: Survey, view: View | None) -> Summary:
        return survey.summary if view is None else survey.rows.summarise(survey.n, view)

    def _factorise(self) -> None:
        self._weight = self._scale * self._moments.weight
        self._kept, self._unit, matrix, noise, self._mean = scaled_moments(
            self._survey, self._penalty, self._moments, self._weight
        )
        basis, dependent = whiten(matrix, noise, self._remeasure if self._survey.source else None)
        self.rank, self.sensitivity = basis.shape[1], float(np.square(basis).sum())
        self._curvature = Curvature(matrix, basis, dependent)

    def _remeasure(self, directions: Array) -> tuple[Array, Array]:
        survey, moments, view = self._survey, self._moments, self._view or (lambda rows: rows)
        raw = np.zeros((survey.n, directions.shape[1]))
        raw[self._kept] = directions * self._unit[:, None]
        origin = moments.origin[:-1] * survey.intercept
        offset = moments.mean_remainder[:-1] * survey.intercept
        products = survey.rows.reduce(lambda rows: view(rows).probe(origin, offset, raw)) * self._scale
        ridge = (self._penalty.l2 * raw.T).T
        cross = (products[: survey.n] + ridge)[self._kept] * self._unit[:, None]
        return cross, products[survey.n :] + raw.T @ ridge

    def _reduced(self, slope: Array) -> Array:
        return (slope[1:] - slope[0] * self._mean)[self._kept] * self._unit

    def _unscaled(self, slope: Array, step: Step) -> Step:
        """With the intercept put back."""

        def whole(scaled: Array) -> Array:
            move = np.zeros(len(slope))
            move[1 + self._kept] = scaled * self._unit
            move[0] = -slope[0] / self._weight - self._mean @ move[1:] if self._survey.intercept else 0.0
            return move

        move, gain = whole(step.move), step.gain + 0.5 * slope[0] ** 2 / self._weight
        dual_move: Array | None = move
        if step.dual_move is not step.move:
            dual_move = None if step.dual_move is None else whole(step.dual_move)
        return Step(move, dual_move, float(gain) if gain == gain else math.inf)

    def smooth_step(self, slope: Array) -> Step:
        return self._unscaled(slope, self._curvature.smooth_step(self._reduced(slope)))

    def step(self, point: Point, slope: Array) -> Step:
        if self._penalty.smooth:
            return self.smooth_step(slope)
        z, kinks = point.x[1 + self._kept] / self._unit, self._penalty.on(self._kept).kinks_in(self._unit)
        step = self._curvature.step(self._reduced(slope), z, kinks)
        step = self._unscaled(slope, step)
        zeroed = 1 + self._kept[np.abs(z + step.move[1 + self._kept] / self._unit) <= 4 * EPS * np.abs(z)]
        step.move[zeroed] = -point.x[zeroed]  # exactly, which scaling there and back would miss
        return step

    @property
    def root(self) -> Array:
        """R with R·Rᵀ = H⁻¹, for the coefficients once the intercept is eliminated."""
        root = np.zeros((self._survey.n, self.rank))
        root[self._kept] = self._curvature.basis * self._unit[:, None]
        return root

    def inverse(self) -> tuple[Array, Array, Array]:
        """H⁻¹ with the intercept at a centre, that centre, and which of the raw `theta` are determined."""
        survey, kept, root = self._survey, self._kept, self.root
        inverse, determined = np.zeros((survey.n + 1,) * 2), np.zeros(survey.n + 1, bool)
        inverse[1:, 1:], inverse[0, 0] = root @ root.T, survey.intercept / self._weight
        centre = self._moments.mean[:-1] * survey.intercept
        # A combination is determined if it lies in the range of H.
        wanted = np.column_stack([centre[kept] * self._unit, np.eye(len(kept))])
        missed = np.linalg.norm(wanted - self._curvature.in_range(wanted), axis=0)
        determined[np.append(0, 1 + kept)] = missed <= 1e-6 * np.maximum(np.linalg.norm(wanted, axis=0), 1)
        # A column that is constant in the rows that count shares its level with the intercept.
        flat = np.setdiff1d(np.flatnonzero(movable(survey, self._penalty)[1:]), kept)
        determined[0] &= not centre[flat].any()
        return inverse, centre, determined


def blurred(survey: Survey) -> int | None:
    """How many directions count as dependent only because columns are coarse. None if that is not known.

    A problem on fewer rows could take more of them for dependent, and then its minimum would be no bound.
    """
    summary = survey.summary
    if summary.wide or not (summary.rounding > FLOAT64_ROUNDING).any():
        return None
    fine = replace(survey, summary=replace(summary, rounding=np.full(survey.n, FLOAT64_ROUNDING)))
    return DenseHessian.of(fine, Penalty()).rank - DenseHessian.of(survey, Penalty()).rank
