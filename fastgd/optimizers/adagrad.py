"""AdaGrad (Duchi, Hazan and Singer, 2011)."""

import math
from typing import Any, NamedTuple

from ..errors import refuse
from .base import built_in


@built_in(slots=1, is_lazy=True)
class AdaGrad(NamedTuple):
    """s += g², then θ −= lr·g / (√s + eps). On sparse rows it costs only their non-zeros.

    Parameters
    ----------
    eps : float
        Above 0.

    Examples
    --------
    >>> theta, optimizer = np.zeros(1), fastgd.AdaGrad()
    >>> state = fastgd.optimizer_state(optimizer, theta)
    >>> for _ in range(2):
    ...     h = fastgd.sgd_step([1.0], 1.0, theta, 0.1, optimizer=optimizer, state=state)
    >>> theta.round(4)
    array([0.1669])
    """

    eps: float = 1e-10

    def check_fields(self) -> None:
        if not 0 < self.eps < math.inf:
            refuse("AdaGrad's eps must be finite and above 0", "{}", self.eps)

    def update(self, theta: Any, g: Any, slots: Any, lr: float, t: int) -> Any:
        squares = slots[0] + g * g
        return theta - lr * g / (math.sqrt(squares) + self.eps), (squares,)
