"""Adam (Kingma and Ba, 2015)."""

import math
from typing import Any, NamedTuple

from ..compiler import inline
from ..errors import refuse
from .base import built_in


@inline
def _correction(beta: float, t: int) -> float:
    """1 / (1 − βᵗ). Where the power is under rounding, an exponent of 0 spares its time."""
    settled = t * (1 - beta) > 40
    return 1 / (1 - math.pow(beta, 0.0 if settled else float(t)) * (not settled))


@built_in(slots=2)
class Adam(NamedTuple):
    """Steps by a running mean of g over the root of a running mean of g², both without their bias.

    Parameters
    ----------
    beta1, beta2 : float
        How much of each mean an update keeps, from 0 to below 1.
    eps : float
        Added to the root, and above 0.

    Examples
    --------
    >>> theta, optimizer = np.zeros(1), fastgd.Adam()
    >>> state = fastgd.optimizer_state(optimizer, theta)
    >>> for _ in range(2):
    ...     h = fastgd.sgd_step([1.0], 1.0, theta, 0.1, optimizer=optimizer, state=state)
    >>> theta.round(4)
    array([0.1996])
    """

    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def check_fields(self) -> None:
        if not (0 <= self.beta1 < 1 and 0 <= self.beta2 < 1 and 0 < self.eps < math.inf):
            refuse("Adam's betas must be from 0 to below 1, and its eps finite and above 0", "{}", self)

    def update(self, theta: Any, g: Any, slots: Any, lr: float, t: int) -> Any:
        mean = self.beta1 * slots[0] + (1 - self.beta1) * g
        squares = self.beta2 * slots[1] + (1 - self.beta2) * g * g
        root = math.sqrt(squares * _correction(self.beta2, t))
        return theta - lr * _correction(self.beta1, t) * mean / (root + self.eps), (mean, squares)
