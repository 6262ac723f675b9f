"""The solvers that `fit` can be asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arguments.arrays import number, option, seeded
from ..arguments.checks import checked_rate
from ..ops.sgd import checked_batch_size
from ..solvers.descent import Descent
from ..solvers.sgd import Epochs


def non_negative(name: str, value: Any) -> float:
    checked = number(name, value)
    if not 0 <= checked < math.inf:
        raise ValueError(f"{name} must be finite and at least 0; got {checked}")
    return checked


@dataclass(frozen=True)
class Batch:
    """Batch gradient descent. `lr=None` picks a step at which the cost does not rise.

    With `reduction="sum"`, J is the summed form. `atol` also stops once J changes by less than it.
    """

    __module__ = "fastgd"

    lr: float | None = None
    reduction: str = "mean"
    atol: float | None = None

    def __post_init__(self) -> None:
        option("reduction", self.reduction)
        if self.lr is not None:
            checked_rate(self.lr)
        if self.atol is not None:
            non_negative("atol", self.atol)


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent. `lr` is a number or a function of the epoch (0, 1, …).

    `lr=None` leaves step size, decay and averaging to the solver. An int `rng` seeds once per fit.
    """

    __module__ = "fastgd"

    lr: float | Callable[[int], float] | None = None
    batch_size: int = 1
    sampling: str = "shuffle"
    rng: np.random.Generator | int | None = None

    def __post_init__(self) -> None:
        option("sampling", self.sampling)
        checked_batch_size(self.batch_size)
        if self.rng is not None:
            seeded(self.rng)
        if self.lr is not None and not callable(self.lr):
            checked_rate(self.lr)

    def _rate(self, epoch: int) -> float:
        return checked_rate(self.lr(epoch) if callable(self.lr) else self.lr)

    def _epochs(self, descent: Descent) -> Epochs:
        return Epochs(
            descent, checked_batch_size(self.batch_size), option("sampling", self.sampling), seeded(self.rng)
        )
