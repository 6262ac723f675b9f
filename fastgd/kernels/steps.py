"""What the epochs share.

A plain update is, for each coefficient j, with g the batch's mean of w·slope·(x[j] − shift[j]),

    coef[j] = shrink(l2_decay[j]·coef[j] − inverse_variance[j]·lr·g,  threshold[j]·lr·l1)

Rows come in random order, so an epoch is bound by memory latency, and prefetches each row well
before its turn. A second prefetch shortly before it pays too: a busy processor may drop a hint, and
the row moves to a nearer cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Buffer, Input, inline, jitable, simd, twin
from ..compiler.inlining import constant, empty_vector
from ..optimizers import Optimizer
from .sums import Targets

_NO_VALUES = np.empty(0)


def no_values() -> Buffer:
    """For an optional array that is absent."""
    return _NO_VALUES


@twin(no_values)
def _no_values() -> Any:
    return empty_vector()


class Scaling(NamedTuple):
    """How `fit` steps on scaled features. The arrays are padded."""

    inverse_variance: Buffer
    l2_decay: Buffer  # in place of 1 − lr·l2, for plain steps
    threshold: Buffer  # for each unit of lr·l1; `inverse_variance` times the coefficient's share of l1
    l2: Buffer  # in place of the step's, for an optimizer
    shift: Any  # None for sparse rows that are not centred
    weight_unit: float  # what an optimizer divides the weights by


class Step(NamedTuple):
    """How an epoch updates."""

    lr: float
    batch_size: int
    l1: float
    l2: float
    lrs: Input  # one for each update in place of `lr`, or empty
    out: Buffer  # gets each visit's h, or empty
    done: int  # updates that the optimizer has made so far
    scaling: Scaling | None


class RowStep(NamedTuple):
    """How one row, or one whole batch, updates."""

    lr: float
    l1: float
    l2: float
    t: int  # the optimizer's count, with this update
    weight: float
    eps: float  # above 0 for a normalised step
    offset: float


@jitable
def from_visit(step: Step, visit: int) -> Step:
    """For the rest of an epoch, from the start of a batch on."""
    update = visit // step.batch_size
    return Step(
        step.lr,
        step.batch_size,
        step.l1,
        step.l2,
        step.lrs[update:],
        step.out[visit:],
        step.done + update,
        step.scaling,
    )


@inline
def lr_at(step: Step, update: int) -> float:
    return step.lrs[update] if len(step.lrs) else step.lr


@jitable
def shift_of(scaling: Scaling | None) -> Buffer | None:
    return None if scaling is None else scaling.shift


@inline
def shrunk(coef: Any, threshold: Any) -> Any:
    """Moved towards 0 by `threshold`, and no further."""
    return math.copysign(max(abs(coef) - threshold, 0.0), coef) + 0.0


@inline
def plainly_updated(coef: Any, x: Any, move: tuple[Any, Any, float]) -> Any:
    """The plain update. `move` is the decay, the factor on x, and the threshold."""
    decay, factor, threshold = move
    moved = simd.multiply_add(x, factor, coef * decay)
    return shrunk(moved, threshold) if threshold else moved


def slot_numbers(rule: Optimizer) -> tuple[int, ...]:
    """0, 1, … for each slot. A rule that has none gets one all the same, as a tile cannot be empty."""
    return tuple(range(max(rule.n_slots, 1)))


@twin(slot_numbers)
def _slot_numbers(rule: Any) -> Any:
    return constant(slot_numbers(rule.instance_class))


def is_lazy(rule: Optimizer | None) -> bool:
    return rule is None or rule.is_lazy


@twin(is_lazy)
def _is_lazy(rule: Any) -> Any:
    return constant(is_lazy(getattr(rule, "instance_class", None)))


def updated(rule: Optimizer, theta: Any, g: Any, slots: Any, lr: float, t: int) -> Any:
    """`rule.update` for a vector of coefficients, and `rule.update_intercept` for a number."""
    raise NotImplementedError("only the twin runs")


@twin(updated)
def _updated(rule: Any, theta: Any, **others: Any) -> Any:
    if not rule.instance_class.n_slots:
        return lambda rule, theta, g, slots, lr, t: (rule.update(theta, g, (), lr, t)[0], slots)
    if hasattr(theta, "lanes"):
        return lambda rule, theta, g, slots, lr, t: rule.update(theta, g, slots, lr, t)
    return lambda rule, theta, g, slots, lr, t: rule.update_intercept(theta, g, slots, lr, t)


@inline
def optimised(
    rule: Optimizer, coef: Any, g: Any, slots: Any, step_info: tuple[float, int], inverse_variance: Any
) -> Any:
    """The new coefficients and slots for `step_info`, (lr, t). The rule sees the scaled features."""
    if inverse_variance is None:
        return updated(rule, coef, g, slots, *step_info)
    root = math.sqrt(inverse_variance)
    scaled, kept = updated(rule, simd.where_positive(root, coef / root, root), g * root, slots, *step_info)
    return scaled * root, kept


@inline
def weight_unit(scaling: Scaling | None) -> float:
    return 1.0 if scaling is None else scaling.weight_unit


@inline
def optimise_intercept(rule: Optimizer, work: Buffer, g: float, step_info: tuple[float, int]) -> None:
    """`work` is as in `kernels.workspace`."""
    numbers = slot_numbers(rule)
    work[0, 0], slots = updated(rule, work[0, 0], g, simd.take(work[0, 1:], numbers), *step_info)
    for slot in numbers:
        work[0, 1 + slot] = slots[slot]


@inline
def row_at(order: Input, visit: int) -> Any:
    """The last row stands in past the end."""
    return order[np.uint64(min(visit, len(order) - 1))]


@inline
def prefetch_targets(targets: Targets, rows: Any) -> None:
    """For a tuple of rows, which share the tests."""
    for i in rows:
        simd.prefetch(targets.y, i)
    if len(targets.weights) | len(targets.offset):
        for i in rows:  # a hint at an empty array is harmless
            simd.prefetch(targets.weights, i * (len(targets.weights) > 0))
            simd.prefetch(targets.offset, i * (len(targets.offset) > 0))
