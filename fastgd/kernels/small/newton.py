"""Damped Newton steps on a `Table`, with the proof of `solvers.proofs.newton`. With no proof it gives up."""

import math
import sys
from typing import Any, NamedTuple

from ...compiler import Buffer, Output, inline, kernel, simd, twin
from ...compiler.inlining import constant
from ...losses import Loss
from .hessian import factorise, is_conditioned, solve
from .table import (
    ACTIVE,
    COST,
    CURVATURE,
    DAMPED,
    FACTS,
    ITERATIONS,
    MEAN_OFFSET,
    MEAN_Y,
    MOVE,
    OFFSET,
    POINT,
    RIDGE,
    SCALE,
    SHIFT,
    SLOPE,
    SPARE,
    STEP,
    TRIAL,
    WEIGHT,
    H,
    Table,
    Y,
    length,
    multiply,
    multiply_transposed,
)

UNPROVEN, NEGLIGIBLE, PROVEN = range(3)  # the second: J itself is under the allowed gap
EPS = sys.float_info.epsilon
FIRST_DAMPING, LEAST_DAMPING, EASING = 1e-3, 1e-9, 30
MAX_TRIALS, MAX_DOUBTS = 60, 3  # in a line search; of steps that gain next to nothing and prove nothing
IN_A_TAIL = 1.2  # times its promise; a step down an exponential tail gains 1.26
FAR = 700.0  # an h at which eʰ is all but infinite


class Options(NamedTuple):
    l2: float
    tol: float
    max_iter: int
    max_condition: float  # of a Hessian that may give a proof
    precision: float  # of the dtype in which `theta` is to be stored


class Facts(NamedTuple):
    """What the class of a loss says of it."""

    never_negative: bool
    safe_move: float
    has_log_link: bool
    gives_probability: bool
    is_quadratic: bool
    is_huber: bool  # quadratic in small residuals, and linear in the rest


def facts_of(loss: Loss) -> Facts:
    huber = loss.of_residual and loss.has_flat_regions
    return Facts(
        loss.never_negative,
        loss.safe_move,
        loss.has_log_link,
        loss.gives_probability,
        loss.is_quadratic,
        huber,
    )


@twin(facts_of)
def _facts_of(loss: Any) -> Any:
    return constant(facts_of(loss.instance_class))


@kernel
def evaluate(table: Table, note: int, p: int, loss: Loss) -> float:
    """J at a row of `notes`, whose values from p on are 0. It leaves each row's h, slope and curvature."""
    _, lines, notes, _ = table
    multiply(table, note, p, H)
    total = zero = simd.zeros(lines)
    for i in range(0, length(table), 8):
        y, weight, offset, h = simd.load(lines, ((Y, WEIGHT, OFFSET, H), i), zero)
        h += offset
        value, slope = loss.value_and_slope(h, y)
        simd.store(lines, ((H, SLOPE, CURVATURE), i), (h, weight * slope, weight * loss.curvature(h, y)))
        total = simd.multiply_add(weight, value, total)
    cost = simd.total(total)
    for j in range(p):
        cost += 0.5 * notes[RIDGE, j] * notes[note, j] * notes[note, j]
    return cost


@kernel
def total_of(table: Table, line: int) -> float:
    total = zero = simd.zeros(table.lines)
    for i in range(0, length(table), 8):
        total += simd.load(table.lines, (line, i), zero)
    return simd.total(total)


@inline
def _damp(table: Table, damping: float, typical: float, is_huber: bool) -> float:
    """Fills `DAMPED`. Returns the mean squared slope."""
    lines, squares = table.lines, simd.zeros(table.lines)
    for i in range(0, length(table), 8):
        y, weight, h, slope, curvature = simd.load(lines, ((Y, WEIGHT, H, SLOPE, CURVATURE), i), squares)
        safe = abs(slope / (h - y)) if is_huber else weight * typical  # as in reweighted least squares
        simd.store(lines, (DAMPED, i), max(curvature, safe * damping))
        squares += simd.where_positive(weight, slope * slope / weight, 0.0)
    return simd.total(squares)


@inline
def _is_safe_step(table: Table, p: int, facts: Facts) -> bool:
    """Whether no row can move so far that the model fails, not even a saturated one."""
    reach = 0.0
    for j in range(p):
        reach += abs(table.notes[STEP, j])
    return facts.is_quadratic or reach <= facts.safe_move


@inline
def _extra_gap(table: Table, p: int, loss: Loss, line: int, cost: float) -> float:
    """What the rows add to twice the model's gain: inf if one cannot take the slope that the step asks."""
    lines, facts = table.lines, facts_of(loss)
    if _is_safe_step(table, p, facts):
        return 0.0
    multiply(table, STEP, p, MOVE)
    faults = gaps = overshoot = zero = simd.zeros(lines)
    for i in range(0, length(table), 8):
        y, weight, h, slope, curvature, move = simd.load(
            lines, ((Y, WEIGHT, H, SLOPE, CURVATURE, MOVE), i), zero
        )
        if facts.safe_move:
            faults = max(faults, simd.where_positive(curvature, abs(move) - facts.safe_move, zero))
        else:  # for Huber's loss no row may leave the bend, and for a custom one this is the estimate
            faults = max(faults, 0.5 * curvature - weight * loss.curvature(h - move, y))
            invented = abs((simd.load(lines, (line, i), zero) - curvature) * move)
            gaps, overshoot = gaps + invented * abs(h - y), max(overshoot, invented / abs(slope))
    return math.inf if simd.highest(faults) > 0 else simd.total(gaps) + simd.highest(overshoot) * abs(cost)


@inline
def _try(table: Table, p: int, loss: Loss, t: float) -> float:
    notes = table.notes
    for j in range(p):
        notes[TRIAL, j] = notes[POINT, j] - t * notes[STEP, j]
    return evaluate(table, TRIAL, p, loss)


@inline
def _search(table: Table, p: int, loss: Loss, cost: float, gain: float, noise: float) -> tuple[float, float]:
    """Moves `POINT`, and evaluates it. Returns its cost and the share of the step that was taken."""
    t, best, trials = 1.0, 0.0, 0
    while True:
        found, trials = _try(table, p, loss, t), trials + 1
        if t == best:
            break
        if found <= cost - 2e-4 * t * gain * (not best) + noise * (not best):
            longer = t >= 1 and (best or cost - found > IN_A_TAIL * gain + noise) and trials < 6
            best, cost = t, found
            if not longer:
                break
            t *= 2
        elif best or trials > MAX_TRIALS:
            t = best
        else:
            t *= min(max(0.05, t * gain / (found - cost + 2 * t * gain)), 0.5)  # by a parabola
    for j in range(p):
        table.notes[POINT, j] = table.notes[TRIAL, j]
    return cost, t


@kernel
def _descend(table: Table, p: int, loss: Loss, options: Options, baseline: float, history: Buffer) -> int:
    """On the first p columns, from `POINT`, which has been evaluated. `baseline` is at most J₀."""
    notes, facts = table.notes, facts_of(loss)
    least = LEAST_DAMPING * facts.is_huber
    cost, damping, doubts, status = notes[FACTS, COST], FIRST_DAMPING * facts.is_huber, 0, UNPROVEN
    typical = total_of(table, CURVATURE)
    for iteration in range(options.max_iter + 1):
        line, unit, top = DAMPED if damping else CURVATURE, abs(cost) / (2 - facts.never_negative), baseline
        if damping:
            squared_slope = _damp(table, damping, typical if typical > 0 else 1.0, facts.is_huber)
            unit = min(unit, squared_slope) if facts.is_huber else unit  # or far targets excuse anything
        whole = factorise(table, line, p)
        multiply_transposed(table, SLOPE, p, STEP)
        for j in range(p):
            notes[STEP, j] += notes[RIDGE, j] * notes[POINT, j]
        gain, weight, level = 0.5 * solve(table, STEP, p), table.factor[0, 0], abs(notes[POINT, 0])
        if facts.has_log_link and not notes[ACTIVE, 0]:  # h = 0 can be absurdly far from log y
            top = min(top, weight)
        noise = 8 * EPS * weight * ((1 + level) if facts.safe_move else 8 * EPS * level * level)
        allowed = options.tol * unit + 8 * EPS * unit + noise
        negligible = facts.never_negative and cost <= options.tol * top + noise
        if negligible or 2 * gain <= allowed:
            sound = whole and damping <= least and is_conditioned(table, p, options.max_condition)
            gap = 2 * gain + _extra_gap(table, p, loss, line, cost) if sound else math.inf
            status = PROVEN if gap <= allowed or (negligible and gap < math.inf) else NEGLIGIBLE * negligible
            doubts += damping <= least
        if status == NEGLIGIBLE or (doubts > MAX_DOUBTS and not status) or iteration == options.max_iter:
            break
        if status and gain < 1e-11 * cost and _is_safe_step(table, p, facts):
            for j in range(p):  # the model is exact to the last digit of the cost
                notes[POINT, j] -= notes[STEP, j]
            cost, t = cost - gain, 1.0
        else:
            cost, t = _search(table, p, loss, cost, gain, 1e-14 * abs(cost) + noise)
        notes[FACTS, ITERATIONS] = iteration + 1
        if iteration + 1 < len(history):
            history[iteration + 1] = cost
        if status or (not t and damping):
            break
        if t < 1 or not (whole or facts.safe_move or facts.is_quadratic or damping):
            damping = min(damping / t, 1.0) if damping else FIRST_DAMPING * (t < 0.1 or t >= 1)
        else:
            damping = least if 2 * gain <= allowed or damping < EASING * LEAST_DAMPING else damping / EASING
    notes[FACTS, COST] = cost
    return status


@inline
def _constant(table: Table, facts: Facts) -> float:
    """The best one if there is no offset, for our losses other than Huber's."""
    mean = table.notes[FACTS, MEAN_Y]
    if facts.has_log_link or facts.gives_probability:
        mean = min(
            max(math.log(mean / max(1 - mean, 0.0) if facts.gives_probability else mean), -FAR - 50), FAR
        )
    return (mean - table.notes[FACTS, MEAN_OFFSET]) * table.notes[ACTIVE, 0]


@kernel
def minimise(
    table: Table, loss: Loss, options: Options, has_offset: bool, theta: Output, history: Buffer
) -> int:
    """Starts from `theta` or from the best constant, whichever costs less. Returns a status.

    `history` gets the cost at the start and after each iteration, as far as it goes.
    """
    (A, _, notes, _), facts = table, facts_of(loss)
    p, point = len(A), notes[POINT]
    first, given = p - len(theta), False
    for j in range(p):
        point[j] = 0.0
        notes[RIDGE, j] = options.l2 * notes[SCALE, j] * notes[SCALE, j] * (j > 0) if options.l2 else 0.0
        given |= j >= first and theta[j - first] != 0
    exact = first or (facts.never_negative and not (has_offset or facts.is_huber))
    at_zero = evaluate(table, POINT, 1, loss) if not (first or facts.never_negative) else math.inf
    point[0] = _constant(table, facts)
    notes[FACTS, COST] = evaluate(table, POINT, 1, loss)
    if not notes[FACTS, COST] <= at_zero:  # a custom loss's h may be on a scale of its own
        point[0] = 0.0
        notes[FACTS, COST] = evaluate(table, POINT, 1, loss)
    if not exact:
        exact = _descend(table, 1, loss, Options(0.0, 1e-12, 100, 2.0, EPS), 0.0, history[:0]) > 0
        notes[FACTS, COST] = evaluate(table, POINT, 1, loss)
    baseline = notes[FACTS, COST]
    if given or not options.max_iter:
        notes[STEP, 0] = point[0] - (0.0 if first else theta[0])
        for j in range(1, p):
            notes[STEP, j] = -theta[j - first] / notes[SCALE, j] if notes[ACTIVE, j] else 0.0
            notes[STEP, 0] -= theta[j - first] * notes[SHIFT, j]
        cost = _try(table, p, loss, 1.0)
        if cost <= baseline or (math.isfinite(cost) and not options.max_iter):
            notes[FACTS, COST] = cost
            for j in range(p):
                point[j] = notes[TRIAL, j]
        else:
            evaluate(table, POINT, 1, loss)
    notes[FACTS, ITERATIONS] = 0
    if len(history):
        history[0] = notes[FACTS, COST]
    status = _descend(table, p, loss, options, baseline if exact and baseline < math.inf else 0.0, history)
    intercept, blur, finite = point[0], abs(point[0]), True
    for j in range(1, p):
        notes[SPARE, j] = coef = point[j] * notes[SCALE, j]
        intercept = intercept - coef * notes[SHIFT, j]
        blur = blur + abs(coef * notes[SHIFT, j]) + abs(point[j])
    notes[SPARE, 0] = intercept
    for j in range(first, p):
        finite &= math.isfinite(theta.dtype.type(notes[SPARE, j]))
    for j in range(first, p if finite else 0):
        theta[j - first] = notes[SPARE, j]
    # Storing the coefficients rounds h. Beyond the rounding of y itself, that counts against the promise.
    blur = max(options.precision * blur - 8 * EPS * abs(point[0]), 0.0)
    stored = table.factor[0, 0] * blur * blur / 8 <= (options.tol + EPS) * max(
        abs(notes[FACTS, COST]), baseline * exact
    )
    return status if finite and stored else UNPROVEN
