"""Far targets, for a loss that is linear in large residuals.

Beyond the loss's bend, only the side on which a target lies matters to the minimum. Its distance
only swells J₀, and with it the gap that `tol` allows and the rounding of every cost. So far targets
are pulled in, which takes a constant off J as long as their rows stay beyond the bend.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...kernels.pointwise import values_and_slopes
from ..problem import Problem
from ..progress import Iterate

SAMPLE = 512  # targets from each block
GAP = 300  # how many times as far from the median as all the nearer ones a far target is
MARGIN = 10  # how many times as far it is left


def _sample(rows: Rows) -> Array:
    """Some targets, over the weight that each stands for."""
    counted = np.flatnonzero(rows.counted)
    chosen = counted[:: 1 + len(counted) // SAMPLE]
    weights = rows.weights[chosen] if len(rows.weights) else np.ones(len(chosen))
    return np.array([rows.y[chosen], weights * len(counted) / max(len(chosen), 1)])


def _ranges(problem: Problem, bend: float) -> list[tuple[float, float]]:
    """Ever wider ranges that hold most of the targets' weight, and end in a gap."""
    y, weights = problem.rows.reduce(_sample, lambda a, b: np.hstack([a, b]))
    median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    typical = np.quantile(np.abs(y - median), 0.5, weights=weights, method="inverted_cdf")
    distances = np.unique(np.abs(np.r_[y, problem.summary.low[-1], problem.summary.high[-1]] - median))
    spreads = np.maximum(distances[(distances >= typical) & (distances > 0)], bend)
    return [
        (median - MARGIN * spread, median + MARGIN * spread)
        for spread in spreads[:-1][spreads[1:] > GAP * spreads[:-1]]
    ]


class PulledIn:
    """A problem with its targets clipped to low…high."""

    def __init__(self, original: Problem, low: float, high: float) -> None:
        loss, self._original, self._range = original.loss, original, (low, high)

        def pull(rows: Rows) -> Rows:
            return rows.with_targets(y=np.clip(rows.y, low, high, dtype=np.float64))

        def lost_cost(rows: Rows) -> float:
            h = np.full(rows.n_rows, (low + high) / 2)
            return rows.total(
                values_and_slopes(loss, h, rows.y)[0] - values_and_slopes(loss, h, pull(rows).y)[0]
            )

        source = original.rows.viewed(pull)
        summary = source.summarise(0 if original.summary.wide else original.n)
        self.problem = original.on_rows(source, summary, original.penalty)
        self.lost_cost = original.rows.reduce(lost_cost) / original.summary.weight

    def agrees_at(self, theta: Array) -> bool:
        """Whether every clipped row is well beyond the bend, so that the original has the same slopes."""
        low, high = self._range
        x = self._original.from_raw(theta)
        shift = self._original.survey.padded_shift
        margin = (high - low) / 4

        def strays(rows: Rows) -> float:
            h = rows.predictions(x, shift)
            return rows.total(((rows.y > high) & (h > high - margin)) | ((rows.y < low) & (h < low + margin)))

        return not self._original.rows.reduce(strays)


def pulled_in(problem: Problem) -> Iterator[PulledIn]:
    """Versions of `problem` with ever fewer targets clipped, as long as those make up most of J₀."""
    bend = problem.loss.linear_beyond()
    if bend is not None and problem.survey.source is not None:
        versions = (PulledIn(problem, *limits) for limits in _ranges(problem, bend))
        yield from (near for near in versions if near.lost_cost > near.problem.j0)


def despite_outliers(
    problem: Problem, solve: Callable[[Problem, Array | None], Iterator[Iterate]], start: Array | None
) -> Iterator[Iterate]:
    """The iterates of `solve` from the raw `start`. It goes on with fewer targets clipped if it must."""
    skipped = 0  # a later run's start is no iteration
    for near in pulled_in(problem):
        if start is None or near.agrees_at(start):
            for iterate in itertools.islice(solve(near.problem, start), skipped, None):
                if iterate.status and not near.agrees_at(iterate.theta):
                    break
                yield iterate._replace(cost=iterate.cost + near.lost_cost)
            start, skipped = iterate.theta, 1
    yield from itertools.islice(solve(problem, start), skipped, None)
