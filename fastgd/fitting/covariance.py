"""The covariance of the coefficients, classic, robust or clustered.

With H = Σ w·curvature·aaᵀ over the rows a = (1, x), the classic one is φ·H⁻¹ for the expected
curvature, as in R's `glm`. The robust one is H⁻¹(Σ w²·slope²·aaᵀ)H⁻¹, known as HC0.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..arguments.numbers import choose
from ..compiler import Array
from ..data.block import PIECE
from ..data.rows import Rows, View
from ..data.summary import Summary
from ..kernels.pointwise import curvatures, values_and_slopes
from ..losses import Loss
from ..solvers.driver import auto
from ..solvers.models.hessian import DenseHessian
from ..solvers.problem import Problem
from ..solvers.progress import until_ended
from .clusters import Clustered, cluster_numbers, score_products
from .penalties import PenaltyOptions
from .prepare import Prepared

EXACT = 1e-10  # a `tol` at which saturated rows stand out from the others
CURVED_ROWS = 5  # for each coefficient. A fit pulls one into a narrow bend, which inflates H by a quarter.


def check_request(kind: Any, loss: Loss, penalty: PenaltyOptions, clusters: bool = False) -> None:
    if not (clusters and isinstance(kind, Clustered)):
        others = ", Clustered(labels) or None" if clusters else " or None"
        choose("covariance", kind, dict.fromkeys(("classic", "robust")), others)
    if penalty.l1 or penalty.l2 or penalty.bounds is not None:
        raise ValueError(
            "covariance is for fits with no l1, l2 or positive, and no bounds; leave those out, or bootstrap"
        )
    if loss.couples_outputs:
        raise ValueError(
            "covariance is for one output, and softmax has one for each class; bootstrap instead"
        )
    if loss.has_kink:
        raise ValueError(
            f"covariance needs a smooth loss, and {loss.loss_name} has a kink; bootstrap instead"
        )
    if kind == "classic" and loss.dispersion() is None:
        raise ValueError(f'{loss.loss_name} loss is no likelihood, so it has only covariance="robust"')


def check_data(kind: Any, prepared: Prepared) -> None:
    if prepared.summary.n_targets > 1:
        raise ValueError("covariance is for one output; fit each column of y on its own")
    if prepared.source is None and kind == "robust":
        raise ValueError('Moments have no rows, so they have only covariance="classic"; or use Chunks')
    if isinstance(kind, Clustered):
        cluster_numbers(kind, prepared.source)
    if prepared.summary.wide or not getattr(prepared.source, "on_host", True):
        raise ValueError(
            "covariance is not offered for wide data, for more than 4,096 coefficients or on a GPU; use "
            "fewer features, on the host"
        )


def _about(moments: Summary, centre: Array, intercept: bool) -> Array:
    """Σ w·aaᵀ for a = (1, x − centre)."""
    mean = np.append(intercept, moments.mean_about(centre))
    products = moments.weight * np.outer(mean, mean)
    products[1:, 1:] += moments.scatter[:-1, :-1]
    return products


def _minimum(problem: Problem, x: Array) -> Array:
    *_, last = until_ended(auto(problem, x, EXACT))
    return problem.from_raw(last.theta)


def _too_narrow(problem: Problem, x: Array, unknowns: int) -> bool:
    """Whether so few rows have curvature that the fit itself has put many of them there."""
    loss, shift, least = problem.loss, problem.survey.padded_shift, 1e-6 * problem.curvature

    def count(rows: Rows) -> Any:
        return np.count_nonzero(rows.counted & (curvatures(loss, rows.h_at(x, shift), rows.y) > least))

    return problem.rows.reduce(count) < min(CURVED_ROWS * unknowns, problem.summary.n_counted / 2)


def _settled(problem: Problem, x: Array) -> Callable[[Rows], tuple[Array, Array, Array, Array]]:
    """For rows at the minimum x: which have next to no cost left to lose, h, the slope and the curvature."""
    loss, shift = problem.loss, problem.survey.padded_shift
    least = 10 * EXACT * problem.baseline.size * problem.summary.weight

    def at(rows: Rows) -> tuple[Array, Array, Array, Array]:
        h = rows.h_at(x, shift)
        slope, curvature = values_and_slopes(loss, h, rows.y)[1], curvatures(loss, h, rows.y)
        return rows.weighted(slope * slope) <= least * curvature, h, slope, curvature

    return at


def _unsaturated(problem: Problem, x: Array) -> View:
    """Leaves out the rows that are far down an exponential tail, whose curvature is where the fit stopped."""
    loss, settled = problem.loss, _settled(problem, x)

    def view(rows: Rows) -> Rows:
        saturated, h, slope, curvature = settled(rows)
        if not saturated.any():
            return rows
        in_tail = curvatures(loss, h - slope / curvature, rows.y) < curvature / 2
        return rows.reweighted(~(saturated & in_tail) * 1.0)

    return view


def _not_interpolated(problem: Problem, x: Array, hessian: DenseHessian, earlier: View) -> View | None:
    """Also leaves out the rows of leverage 1, whose residuals say nothing of their noise. None if none is."""
    (inverse, centre, _), settled = hessian.inverse(), _settled(problem, x)
    anywhere, intercept, weight = problem.loss.has_flat_regions, problem.intercept, problem.summary.weight

    def interpolated(rows: Rows) -> Array:
        saturated, _, _, curvature = settled(rows)
        (suspects,) = np.nonzero((saturated | anywhere) & (curvature > 0) & earlier(rows).counted)
        leverage = np.zeros(rows.n_rows)
        for some in np.array_split(suspects, 1 + len(suspects) * len(centre) // PIECE):
            a = np.column_stack([np.full(len(some), intercept), rows.dense_rows(some) - centre])
            leverage[some] = ((a @ inverse) * a).sum(axis=1)
        return rows.weighted(leverage * curvature) > (1 - 1e-6) * weight

    if not problem.rows.reduce(lambda rows: np.count_nonzero(interpolated(rows))):
        return None
    return lambda rows: earlier(rows).reweighted(~interpolated(rows) * 1.0)


def covariance(
    kind: Any, problem: Problem, theta: Array, cost: float, exact: bool
) -> tuple[Array, Array, str]:
    """The matrix, which of `theta` the data gives no error bar, and why.

    `theta` has an intercept in any case, and `cost` is the mean loss there. `exact` says that it is
    within `EXACT` of the minimum. Columns that are simply dependent get NaN too, but are not listed.
    """
    loss = problem.loss
    x = problem.from_raw(theta)
    shift = problem.survey.padded_shift
    summary = problem.summary
    plain = DenseHessian.of(problem.survey, problem.penalty)
    determined, unknowns = plain.inverse()[2], plain.rank + problem.intercept
    freedom, result = summary.n_counted - unknowns, np.full((problem.n + 1,) * 2, np.nan)
    determined[0] &= problem.intercept
    if freedom <= 0 and (kind != "classic" or loss.dispersion() != "1"):
        return result, determined, "the fit has no residual freedom. Add rows, or drop columns"
    if loss.has_flat_regions and _too_narrow(problem, x, unknowns):
        cure = "; ".join(loss.stall_advice) or "widen it"
        return result, determined, f"too few rows lie where the loss is curved. To fix it, {cure}"

    def view(terms: Callable[[Rows, Array, Array], Array], informative: View) -> View:
        def weighted(rows: Rows) -> Rows:
            h = rows.h_at(x, shift)
            curvature = curvatures(loss, h, loss.inverse_link(h) if kind == "classic" else rows.y)
            return informative(rows).reweighted(terms(rows, values_and_slopes(loss, h, rows.y)[1], curvature))

        return weighted

    def hessian_of(informative: View) -> DenseHessian | None:
        curved = view(lambda rows, slope, curvature: curvature, informative)
        return DenseHessian.of(problem.survey, problem.penalty, curved)

    best = x if exact or (kind == "classic" and not loss.can_saturate) else _minimum(problem, x)
    informative = _unsaturated(problem, best) if loss.can_saturate else lambda rows: rows
    hessian = plain if loss.is_quadratic else hessian_of(informative)
    if kind != "classic" and hessian and (fewer := _not_interpolated(problem, best, hessian, informative)):
        hessian = hessian_of(informative := fewer)
    cause = (
        "the data gives no error bar there, as with separable classes, a level with no events, or a level "
        "of one row. Merge such levels, or leave out those columns"
    )
    if hessian is None:
        return result, determined, cause

    inverse, centre, known = hessian.inverse()
    result = inverse = inverse / summary.weight
    if isinstance(kind, Clustered):
        numbers, count = cluster_numbers(kind, problem.rows)
        slopes = view(lambda rows, slope, curvature: slope, informative)(cast(Rows, problem.rows))
        result = inverse @ score_products(slopes, numbers, centre) @ inverse * (count / (count - 1))
    elif kind == "robust":
        scores = view(lambda rows, slope, curvature: rows.weighted(slope * slope), informative)
        result = (
            inverse @ _about(problem.rows.summarise(problem.n, scores), centre, problem.intercept) @ inverse
        )
    elif loss.is_quadratic:
        result = inverse * (2 * cost * summary.weight / freedom)
    elif loss.dispersion() != "1":
        pearson = view(lambda rows, slope, c: np.where(slope == 0, 0, slope * slope / c), informative)
        result = inverse * (problem.rows.reduce(lambda rows: pearson(rows).weights.sum()) / freedom)
    result[0] -= centre @ result[1:]  # from the intercept at `centre` to that at 0
    result[:, 0] -= result[:, 1:] @ centre
    return np.where(np.outer(known, known), 0.5 * (result + result.T), np.nan), determined & ~known, cause
