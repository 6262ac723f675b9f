"""Standard errors of a small fit, as `fitting.covariance` defines them."""

import math
from typing import Any

from ...compiler import Output, kernel, simd, twin
from ...compiler.inlining import constant
from ...losses import Loss
from .hessian import factorise, solve
from .newton import evaluate, facts_of
from .table import (
    ACTIVE,
    COST,
    CURVATURE,
    FACTS,
    MOVE,
    POINT,
    ROWS,
    SCALE,
    SHIFT,
    SLOPE,
    SPARE,
    TIED,
    TOTAL_WEIGHT,
    WEIGHT,
    H,
    Table,
    length,
    multiply,
)

NONE, CLASSIC, ROBUST = range(3)
INTERPOLATED = 1e-16  # a row's squared residual, as a share of the cost, at which the fit may pass through it


def _estimates_dispersion(loss: Loss) -> bool:
    return loss.dispersion() == "Pearson"


@twin(_estimates_dispersion)
def _estimates_dispersion_of(loss: Any) -> Any:
    if loss.instance_class.has_log_link:
        return lambda loss: loss.variance_power() != 1
    return constant(loss.instance_class.is_quadratic)


@kernel
def standard_errors(table: Table, loss: Loss, kind: int, out: Output) -> bool:
    """At the proven minimum. Dependent columns get NaN. If others would too, it only returns False."""
    (A, lines, notes, _), zero = table, simd.zeros(table.lines)
    p, freedom, pearson, nearest = len(A), notes[FACTS, ROWS], zero, zero + math.inf
    evaluate(table, POINT, p, loss)
    for i in range(0, length(table), 8):
        weight, h, slope, curvature = simd.load(lines, ((WEIGHT, H, SLOPE, CURVATURE), i), zero)
        if kind == CLASSIC and facts_of(loss).has_log_link:  # the expected curvature
            curvature = weight * loss.curvature(h, math.exp(h))
            simd.store(lines, (CURVATURE, i), curvature)
        pearson += simd.where_positive(abs(slope), slope * slope / curvature, zero)
        nearest = min(nearest, slope * slope / (curvature * weight))
    if not factorise(table, CURVATURE, p):
        return False
    for j in range(p):
        freedom -= notes[ACTIVE, j]
    scaled = kind == ROBUST or _estimates_dispersion(loss)
    if (scaled and freedom <= 0) or (
        kind == ROBUST and simd.lowest(nearest) <= INTERPOLATED * notes[FACTS, COST]
    ):
        return False
    dispersion = simd.total(pearson) / freedom if scaled else 1 / notes[FACTS, TOTAL_WEIGHT]
    for j in range(p - len(out), p):
        for k in range(p):  # the combination of the scaled coefficients that is this raw one
            notes[SPARE, k] = -notes[SHIFT, k] * notes[SCALE, k] if k and not j else 1.0 * (k == j)
        variance = solve(table, SPARE, p) * dispersion
        if kind == ROBUST:
            multiply(table, SPARE, p, MOVE)
            total = zero
            for i in range(0, length(table), 8):
                score = simd.load(lines, (SLOPE, i), zero) * simd.load(lines, (MOVE, i), zero)
                total = simd.multiply_add(score, score, total)
            variance = simd.total(total)
        out[j - p] = math.nan if notes[TIED, j] else math.sqrt(variance) * notes[SCALE, j]
    return True
