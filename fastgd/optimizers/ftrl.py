"""FTRL-Proximal (McMahan and others, 2013)."""

import math
from typing import Any, NamedTuple

from ..compiler import inline, simd
from ..errors import refuse
from .base import built_in


@inline
def _follow(theta: Any, g: Any, slots: Any, lr: float, fields: tuple[float, float, float]) -> Any:
    (z, before), (l1, l2, beta) = slots, fields
    squares = before + g * g
    root = math.sqrt(squares)
    z += g - theta * (root - math.sqrt(before)) * (1 / lr)
    leader = math.copysign(max(abs(z) - l1, 0.0), -z) / ((beta + root) * (1 / lr) + l2)
    return simd.where_positive(abs(g), leader, theta), (z, squares)


@built_in(slots=2, is_lazy=True, divides_by_lr=True, has_own_penalties=True)
class FTRL(NamedTuple):
    """AdaGrad's steps with penalties of its own, which leave many coefficients exactly 0.

    On sparse rows it costs only their non-zeros. It needs an `lr` above 0, and a starting value of
    `theta` is lost at its first gradient. It is for the kernels and `partial_fit`, not for `fit`.

    Parameters
    ----------
    l1, l2 : float
        Penalties against the sum of all losses so far. The intercept has none.
    beta : float
        Added to the root of the summed squared gradients.

    Examples
    --------
    >>> theta, optimizer = np.zeros(1), fastgd.FTRL()
    >>> state = fastgd.optimizer_state(optimizer, theta)
    >>> for _ in range(2):
    ...     h = fastgd.sgd_step([1.0], 1.0, theta, 0.1, optimizer=optimizer, state=state)
    >>> theta.round(4)
    array([0.0899])
    """

    l1: float = 0.0
    l2: float = 0.0
    beta: float = 1.0

    def check_fields(self) -> None:
        if not (0 <= self.l1 < math.inf and 0 <= self.l2 < math.inf and 0 <= self.beta < math.inf):
            refuse("FTRL's l1, l2 and beta must be finite and at least 0", "{}", self)

    def update(self, theta: Any, g: Any, slots: Any, lr: float, t: int) -> Any:
        return _follow(theta, g, slots, lr, (self.l1, self.l2, self.beta))

    def update_intercept(self, theta: Any, g: Any, slots: Any, lr: float, t: int) -> Any:
        return _follow(theta, g, slots, lr, (0.0, 0.0, self.beta))
