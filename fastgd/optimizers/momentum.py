"""Momentum (Polyak, 1964), and Nesterov's form of it."""

from typing import Any, NamedTuple

from ..errors import refuse
from .base import built_in


@built_in(slots=1)
class Momentum(NamedTuple):
    """v = β·v + g, then θ −= lr·v.

    Parameters
    ----------
    beta : float
        From 0 to below 1.
    nesterov : bool
        Steps by g + β·v in place of v.

    Examples
    --------
    >>> theta, optimizer = np.zeros(1), fastgd.Momentum()
    >>> state = fastgd.optimizer_state(optimizer, theta)
    >>> for _ in range(2):
    ...     h = fastgd.sgd_step([1.0], 1.0, theta, 0.1, optimizer=optimizer, state=state)
    >>> theta.round(4)
    array([0.28])
    """

    beta: float = 0.9
    nesterov: bool = False

    def check_fields(self) -> None:
        if not 0 <= self.beta < 1:
            refuse("Momentum's beta must be from 0 to below 1", "{}", self.beta)

    def update(self, theta: Any, g: Any, slots: Any, lr: float, t: int) -> Any:
        velocity = self.beta * slots[0] + g
        return theta - lr * (g + self.beta * velocity if self.nesterov else velocity), (velocity,)
