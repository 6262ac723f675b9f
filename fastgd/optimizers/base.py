"""What the kernels may ask of an optimizer."""

import operator
import zlib
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from ..compiler.formula import Formula, declare

Class = TypeVar("Class", bound=type)
MAX_SLOTS = 16


class Optimizer(Formula):
    """A rule that updates one value of `theta` from its gradient, and from numbers that it keeps for it."""

    __slots__ = ()
    n_slots: ClassVar[int]
    state_tag: ClassVar[int]  # leads its states, which users store: it comes from the class's name alone
    is_lazy: ClassVar[bool] = False  # a gradient of 0 changes nothing, so sparse rows can skip a column
    divides_by_lr: ClassVar[bool] = False
    has_own_penalties: ClassVar[bool] = False  # so it does not minimise J

    def update(
        self, theta: Any, g: Any, slots: tuple[Any, ...], lr: float, t: int
    ) -> tuple[Any, tuple[Any, ...]]:
        raise NotImplementedError

    def update_intercept(self, theta: Any, g: Any, slots: tuple[Any, ...], lr: float, t: int) -> Any:
        return self.update(theta, g, slots, lr, t)


def custom_optimizer(*, slots: int) -> Callable[[Class], Class]:
    """Makes a `typing.NamedTuple` class an optimizer, for the step kernels, `fit` and the estimators.

    The class defines `update(self, theta, g, slots, lr, t)` on scalars, in anything that Numba
    compiles. It returns the new value of `theta` and the new tuple of slots. Updates count from t = 1.

    Parameters
    ----------
    slots : int
        How many numbers it keeps for each value of `theta`, from 0 to 16. They start at 0.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> import math
    >>> from typing import NamedTuple
    >>> @fastgd.custom_optimizer(slots=1)
    ... class RMSProp(NamedTuple):
    ...     decay: float = 0.99
    ...
    ...     def update(self, theta, g, slots, lr, t):
    ...         s = self.decay * slots[0] + (1 - self.decay) * g * g
    ...         return theta - lr * g / (math.sqrt(s) + 1e-8), (s,)
    >>> theta = np.zeros(1)
    >>> state = fastgd.optimizer_state(RMSProp(), theta)
    >>> fastgd.sgd_step([1.0], 5.0, theta, 0.1, optimizer=RMSProp(), state=state), theta.round(6)
    (0.0, array([1.]))
    """
    if not 0 <= operator.index(slots) <= MAX_SLOTS:
        raise ValueError(f"slots must be from 0 to {MAX_SLOTS}; got {slots}")

    def register(cls: Class) -> Class:
        tag = zlib.crc32(cls.__name__.encode())
        optimizer = declare(cls, Optimizer, "update")
        optimizer.n_slots, optimizer.state_tag = int(slots), tag
        return cls

    return register


def built_in(slots: int, **facts: bool) -> Callable[[Class], Class]:
    """`custom_optimizer` for one of ours, which has no branch on the data."""

    def register(cls: Class) -> Class:
        custom_optimizer(slots=slots)(cls)
        for fact, value in {"vectorised": True, "__module__": "fastgd", **facts}.items():
            setattr(cls, fact, value)
        return cls

    return register
