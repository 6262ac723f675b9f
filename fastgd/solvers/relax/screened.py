"""A wide problem with `l1`, on just the columns that are likely to matter for the next few penalties.

With a curvature of at most L, the rows' slopes at a point with the gap g lie within √(2·L·g) of those at
the minimum, in root mean square. A column whose gradient stays under its `l1` by that margin is 0 at the
minimum (Ndiaye and others, 2017). If all that were left out are, the smaller problem's bound holds for all.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...kernels.pointwise import values_and_slopes
from ...penalty import EPS
from ..problem import Problem, per_feature
from ..progress import Iterate

LEAST, GROWTH = 256, 3  # columns that are taken: so many, or so many times those in use
MOST = 0.4  # of all the columns, beyond which screening saves nothing
MAX_PENALTIES, MAX_FALL = 6, 0.7  # in a stretch; its last `l1` as a share of its first
MAX_SLOPES = 32  # of each row, in one check


def suits(unit: Problem) -> bool:
    """The columns are copied, which pays only in memory. Far targets and bounds that exclude 0 need all."""
    return bool(
        unit.summary.wide
        and unit.rows.cheap_passes
        and unit.rows.selects_columns
        and unit.baseline.coef is None
        and unit.loss.linear_beyond() is None
    )


class Screen:
    """It follows a path. `theta` is the latest minimum, and `_slope` the data's gradient there."""

    def __init__(self, unit: Problem, theta: Array) -> None:
        self._unit = unit
        self.move_to(Iterate(theta, math.nan))

    def move_to(self, last: Iterate) -> None:
        self.theta = last.theta
        self._slope = (last.point or self._unit.measure(self._unit.from_raw(last.theta))).slope[1:]

    def _pulls(self, margin: Array | float) -> Array:
        """The factor on `l1` that holds each column at 0, if its slope may be out by `margin`."""
        penalty, slope = self._unit.penalty, self._slope
        if not penalty.bounded:
            pull = np.abs(slope) + margin
        else:
            pull = np.maximum((margin - slope) * (penalty.high > 0), (margin + slope) * (penalty.low < 0))
        pulls = np.divide(pull, penalty.l1, np.full(pull.shape, np.inf), where=penalty.l1 > 0)
        return np.where(self._unit.movable[1:], pulls.reshape(len(pulls), -1).max(axis=1), 0.0)

    def part(self, l1: float) -> Problem | None:
        """None if it would have too many columns."""
        unit, pulls = self._unit, self._pulls(0.0)
        pulls[self.theta[1:].reshape(unit.n, -1).any(axis=1)] = np.inf
        count = max(LEAST, GROWTH * int((pulls == np.inf).sum()), 2 * int((pulls > l1).sum()))
        if count > MOST * unit.n:
            return None
        self._columns = np.sort(np.argpartition(-pulls, count)[:count])
        self._places = np.append(0, 1 + self._columns)
        self._part = Problem.of(unit.survey.on(self._columns, 0), unit.loss, unit.penalty.on(self._columns))
        return self._part

    @property
    def start(self) -> Array:
        return self.theta[self._places]

    def reach(self, l1s: Array) -> int:
        """How many of these falling penalties make the next stretch."""
        most = min(MAX_PENALTIES, max(MAX_SLOPES // self.theta[0].size, 1))
        return int(np.count_nonzero(l1s[:most] >= MAX_FALL * l1s[0]))

    def _gradients(self, ends: list[Iterate]) -> Array:
        """Of the data cost along all the columns, with a last axis for the points."""
        part, loss, shift = self._part, self._unit.loss, self._unit.survey.padded_shift
        points = [part.from_raw(last.theta) for last in ends]

        def slopes(rows: Rows, x: Array) -> Array:
            h = rows.h_at(x, part.survey.padded_shift)
            if not loss.couples_outputs:
                return rows.reweighted(values_and_slopes(loss, h, rows.y)[1]).weights
            return rows.weighted(loss.inverse_link(h).T - (rows.y == np.arange(h.shape[1])[:, None])).T

        def products(rows: Rows) -> Array:
            columns = np.stack([slopes(rows, x) for x in points], axis=-1)
            return rows.with_all_columns().transposed(columns.reshape(rows.n_rows, -1), shift)

        sums = part.rows.reduce(products)[1:]
        return sums.reshape(*self._slope.shape, len(ends)) / self._unit.summary.weight

    def lifted(self, ends: list[Iterate], l1s: Array) -> Iterator[tuple[Iterate, bool]]:
        """The part's last iterates with all the columns, and whether their proofs hold for those.

        It ends after the first at which a column that was left out wants to enter.
        """
        unit, gradients = self._unit, self._gradients(ends)
        sizes = per_feature(np.sqrt(unit.survey.mean_squares[1:]), self.theta)
        left_out = np.bincount(self._columns, minlength=unit.n) == 0
        for k, (last, l1) in enumerate(zip(ends, l1s, strict=True)):
            self.theta, self._slope = np.zeros(unit.shape), gradients[..., k]
            self.theta[self._places] = last.theta
            gap = max(last.cost - last.bound.lowest, 0.0) + 64 * EPS * abs(unit.j0)
            margin = math.sqrt(2 * (unit.loss.max_curvature or math.inf) * gap) * sizes
            safe = self._pulls(margin).max(where=left_out, initial=0) <= l1
            yield last._replace(theta=self.theta, point=None), last.status == "converged" and safe
            if not safe and self._pulls(0.0).max(where=left_out, initial=0) > l1:
                return
