"""The covariance of the coefficients, classic or robust.

With H = Σ w·curvature·aaᵀ over the rows a = (1, x), the classic one is φ·H⁻¹ for the expected
curvature, as in R's `glm`. The robust one is H⁻¹(Σ w²·slope²·aaᵀ)H⁻¹, known as HC0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments.numbers import choose
from ..compiler import Array
from ..data.rows import Rows
from ..data.source import View
from ..data.summary import Summary
from ..kernels.pointwise import curvatures, values_and_slopes
from ..losses import Loss
from ..penalty import Penalty
from ..solvers.hessian import Hessian
from ..solvers.problem import Problem
from .prepare import Prepared


def check_request(kind: Any, loss: Loss, penalty: Penalty) -> None:
    choose("covariance", kind, dict.fromkeys(("classic", "robust")), " or None")
    if any(penalty):
        raise ValueError("covariance is for fits with no l1, l2 or positive; leave those out, or bootstrap")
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


def check_data(kind: str, prepared: Prepared) -> None:
    if prepared.summary.n_targets > 1:
        raise ValueError("covariance is for one output; fit each column of y on its own")
    if prepared.source is None and kind == "robust":
        raise ValueError('Moments have no rows, so they have only covariance="classic"; or use Chunks')
    if prepared.summary.wide or not getattr(prepared.source, "on_host", True):
        raise ValueError(
            "covariance is not offered for wide data or on a GPU; use fewer features, on the host"
        )


def _about(moments: Summary, centre: Array, intercept: bool) -> Array:
    """Σ w·aaᵀ for a = (1, x − centre)."""
    mean = np.append(intercept, moments.mean_about(centre))
    products = moments.weight * np.outer(mean, mean)
    products[1:, 1:] += moments.scatter[:-1, :-1]
    return products


def covariance(kind: str, problem: Problem, theta: Array, cost: float) -> Array:
    """In the order of `theta`, which has an intercept in any case. `cost` is the mean loss there."""
    loss, x, shift, summary = problem.loss, problem.from_raw(theta), problem.padded_shift, problem.summary

    def slopes_and_curvatures(rows: Rows) -> tuple[Array, Array]:
        h = rows.h_at(x, shift)
        return values_and_slopes(loss, h, rows.y)[1], curvatures(
            loss, h, loss.inverse_link(h) if kind == "classic" else rows.y
        )

    def view(terms: Callable[[Rows, Array, Array], Array]) -> View:
        return lambda rows: rows.reweighted(terms(rows, *slopes_and_curvatures(rows)))

    if loss.is_quadratic:
        hessian = Hessian(problem, summary)
    else:
        curved = view(lambda rows, slope, curvature: curvature)
        hessian = Hessian(problem, problem.rows.summarise(problem.n, curved), curved)
    inverse, centre, determined = hessian.inverse()
    inverse /= summary.weight
    if kind == "robust":
        scores = problem.rows.summarise(
            problem.n, view(lambda rows, slope, curvature: rows.weighted(slope * slope))
        )
        result = inverse @ _about(scores, centre, problem.intercept) @ inverse
    elif loss.dispersion() == "1":
        result = inverse
    else:
        pearson = view(lambda rows, slope, curvature: np.where(slope == 0, 0, slope * slope / curvature))
        statistic = (
            2 * cost * summary.weight
            if loss.is_quadratic
            else problem.rows.reduce(lambda rows: pearson(rows).weights.sum())
        )
        freedom = summary.n_counted - hessian.rank - problem.intercept
        result = inverse * (statistic / freedom if freedom > 0 else np.nan)
    result[0] -= centre @ result[1:]  # from the intercept at `centre` to that at 0
    result[:, 0] -= result[:, 1:] @ centre
    return np.where(np.outer(determined, determined), 0.5 * (result + result.T), np.nan)
