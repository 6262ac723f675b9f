"""Optimizers, their states, and learning rates."""

from typing import Any

import numpy as np
from numba import types

from ..compiler import Array, embeddable, jitable, twin
from ..compiler.formula import frozen, is_member
from ..compiler.inlining import converted, empty_vector, refusal
from ..errors import refuse
from ..kernels.scan import extremes
from ..kernels.steps import no_values, slot_numbers
from ..kernels.workspace import SLOTS, TAG, UPDATES, facts_of, new_state
from ..optimizers import Optimizer
from .arrays import FLOAT64, in_precision, may_overlap, updatable, vector
from .numbers import describe, non_negative, wrong_type
from .outputs import checked_theta
from .targets import LARGEST, refuse_outside

_NEEDED = "None, a Momentum, AdaGrad, Adam or FTRL, or an instance of a @fastgd.custom_optimizer class"
_TOGETHER = "optimizer and state go together; make the state with fastgd.optimizer_state(optimizer, theta)"


def as_rule(optimizer: Any) -> Any:
    """None, or the frozen optimizer."""
    if not (optimizer is None or is_member(type(optimizer), Optimizer)):
        raise TypeError(f"optimizer must be {_NEEDED}; got {describe(optimizer)}")
    return None if optimizer is None else frozen(optimizer)


@twin(as_rule)
def _as_rule(optimizer: Any) -> Any:
    if optimizer != types.none and not (
        isinstance(optimizer, types.BaseNamedTuple) and issubclass(optimizer.instance_class, Optimizer)
    ):
        raise wrong_type("optimizer", _NEEDED, optimizer)
    return converted(optimizer, optimizer)


def _state_array(rule: Any, state: Any) -> Array:
    if (rule is None) != (state is None):
        raise TypeError(_TOGETHER)
    if rule is not None and updatable("state", state).dtype != FLOAT64:
        raise TypeError(f"state must stay float64; got {describe(state)}")
    return no_values() if rule is None else np.asarray(state)


@twin(_state_array)
def _state_array_type(rule: Any, state: Any) -> Any:
    if (rule == types.none) != (state == types.none):
        raise refusal(_TOGETHER)
    if rule == types.none:
        return empty_vector()
    if getattr(state, "dtype", None) != types.float64:
        raise wrong_type("state", "a float64 array", state)
    return lambda rule, state: updatable("state", state)


@jitable
def checked_state(rule: Any, state: Any, theta: Array, least_lr: float, l1: float) -> Array:
    """Checks all that goes with an optimizer. With none, the state is empty."""
    array = _state_array(rule, state)
    if rule is not None:
        rule.check_fields()
        tag, divides_by_lr = facts_of(rule)
        if len(array) < SLOTS or array[TAG] != tag or not 0 <= array[UPDATES] < 2.0**53:
            refuse(
                "state must come from optimizer_state, for this kind of optimizer", "another's for {}", rule
            )
        if len(array) != SLOTS + len(slot_numbers(rule)) * theta.size:
            rule_text = "state must be made for a theta of this length"
            refuse(rule_text, "{} numbers for a theta of {}", len(array), theta.size)
        if may_overlap(array, theta):
            refuse("state and theta must lie apart in memory", "{}", "views of one array")
        if l1:
            refuse("l1 is for plain steps; with an optimizer, use FTRL(l1=...)", "l1={}", l1)
        if divides_by_lr and not least_lr:
            refuse("this optimizer needs an lr above 0", "{} for {}", least_lr, rule)
    return array


@jitable
def _constant_lr(lr: Any, count: int) -> tuple[float, Array]:
    return non_negative("lr", lr), no_values()


@jitable
def _varying_lr(lr: Any, count: int) -> tuple[float, Array]:
    lrs = in_precision(FLOAT64, vector("lr", lr))
    if len(lrs) != count:
        refuse("lr must be a number, or have one value for each update", "{} values for {}", len(lrs), count)
    least, _, finite = extremes(lrs)
    if least < 0 or not finite:
        refuse_outside("lr must be finite and at least 0", lrs, 0.0, LARGEST, "position")
    return (lrs.min() if count else 0.0), lrs


def checked_lrs(lr: Any, count: int) -> tuple[float, Array]:
    """The least learning rate, and if they vary, those of all `count` updates."""
    return (_varying_lr if type(lr) is not float and np.ndim(lr) else _constant_lr)(lr, count)


@twin(checked_lrs)
def _checked_lrs(lr: Any, count: Any) -> Any:
    return _varying_lr if isinstance(lr, types.Array) else _constant_lr


@embeddable
def optimizer_state(optimizer: Any, theta: Any) -> Array:
    """A new state for `optimizer` to update `theta` with.

    Parameters
    ----------
    optimizer : Momentum, AdaGrad, Adam, FTRL or a custom optimizer
    theta : array
        Only its size counts.

    Returns
    -------
    float64 array
        It is yours to copy or store. A saved state resumes to the bit, in later releases too.

    Examples
    --------
    >>> theta, adam = np.zeros(2), fastgd.Adam()
    >>> state = fastgd.optimizer_state(adam, theta)
    >>> fastgd.batch_step([1.0, 2.0], [2.0, 4.0], theta, 0.1, optimizer=adam, state=state), theta.round(6)
    (5.0, array([0.1, 0.1]))
    """
    if optimizer is None:
        raise TypeError("plain steps have no state; leave out both optimizer and state")
    rule = as_rule(optimizer)
    rule.check_fields()
    return new_state(rule, checked_theta(theta).size)
