"""The solvers that `fit` can be asked for, and the checks on its other options."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arguments.numbers import checked_batch_size, choose, describe, flag, non_negative, option, whole
from ..arguments.optimizers import as_rule
from ..arguments.random import seeded
from ..compiler import Array
from ..data.summary import Summary
from ..losses import Loss
from ..solvers.descent.scaled import Descent
from ..solvers.descent.sgd import Epochs
from .penalties import PenaltyOptions
from .scaler import METHODS, shift_and_scale

Callback = Callable[[int, Array, float], Any]


class _Solver:
    lr: Any
    optimizer: Any

    def _check_optimizer(self) -> None:
        if (rule := as_rule(self.optimizer)) is not None:
            rule.check_fields()
            if self.lr is None or (rule.divides_by_lr and self.lr == 0):
                raise ValueError(
                    f"an optimizer needs an lr above 0, as in {type(self).__name__}(lr=0.01, optimizer=...)"
                )

    def _label(self, scaling: str | None) -> str:
        """For a plot: the step, and each option that is not at its default."""
        parts = [type(self).__name__]
        if self.lr is not None:
            parts.append("scheduled lr" if callable(self.lr) else f"lr={float(self.lr):g}")
        for name in ("batch_size", "sampling", "reduction"):
            if (value := getattr(self, name, None)) != getattr(type(self), name, None):
                parts.append(f"{name}={value}")
        parts += [repr(self.optimizer)] * (self.optimizer is not None)
        return ", ".join(parts + [f"scaling={scaling}"] * (scaling != "standard"))

    def _lr_at(self, epoch: int) -> float:
        return non_negative("lr", self.lr(epoch) if callable(self.lr) else self.lr)

    def _shift_and_scale(self, summary: Summary, scaling: str | None, l2: Any) -> tuple[Array, Array]:
        """An optimizer has l2 / scale² in its gradient. Where lr could not bear that, it is scaled to 1."""
        shift, scale = shift_and_scale(summary, scaling)
        if self.optimizer is None or scaling is None or not np.any(l2):
            return shift, scale
        l2 = np.ravel(l2)
        return shift, np.where(min(self._lr_at(0), 1) * l2 > scale**2, np.sqrt(l2), scale)


@dataclass(frozen=True)
class Batch(_Solver):
    """Batch gradient descent, as a `solver` for `fit`.

    Parameters
    ----------
    lr : float, optional
        The step on the scaled features. None picks one at which the cost does not rise.
    reduction : {"mean", "sum"}
        "sum" makes J the summed form everywhere.
    atol : float, optional
        Also stops once J changes by less than this.
    optimizer : Momentum, AdaGrad, Adam or a custom optimizer, optional
        It acts on the scaled features, and needs an `lr`.

    Examples
    --------
    >>> fastgd.fit([1, 2], [2, 4], solver=fastgd.Batch(lr=0.1), scaling=None, max_iter=1, tol=0).theta
    array([0.3, 0.5])
    """

    __module__ = "fastgd"

    lr: float | None = None
    reduction: str = "mean"
    atol: float | None = None
    optimizer: Any = None

    def __post_init__(self) -> None:
        self._check_optimizer()
        option("reduction", self.reduction)
        if self.lr is not None:
            non_negative("lr", self.lr)
        if self.atol is not None:
            non_negative("atol", self.atol)


@dataclass(frozen=True)
class SGD(_Solver):
    """Stochastic gradient descent, as a `solver` for `fit`. An iteration is an epoch.

    Parameters
    ----------
    lr : float or callable, optional
        The step on the scaled features, or a function of the epoch (0, 1, …). None leaves step
        size, decay and averaging to the solver.
    batch_size : int
    sampling : {"shuffle", "replace", "cyclic"}
    rng : numpy.random.Generator or int, optional
        An int seeds once for each fit.
    optimizer : Momentum, AdaGrad, Adam or a custom optimizer, optional
        It acts on the scaled features, and needs an `lr`.

    Examples
    --------
    >>> fastgd.fit([1, 2, 3], [3, 5, 7], solver=fastgd.SGD(rng=0)).theta.round(1)
    array([1., 2.])
    """

    __module__ = "fastgd"

    lr: float | Callable[[int], float] | None = None
    batch_size: int = 1
    sampling: str = "shuffle"
    rng: np.random.Generator | int | None = None
    optimizer: Any = None

    def __post_init__(self) -> None:
        self._check_optimizer()
        option("sampling", self.sampling)
        checked_batch_size(self.batch_size)
        if self.rng is not None:
            seeded(self.rng)
        if self.lr is not None and not callable(self.lr):
            non_negative("lr", self.lr)

    def _epochs(self, descent: Descent) -> Epochs:
        return Epochs(
            descent,
            checked_batch_size(self.batch_size),
            option("sampling", self.sampling),
            seeded(self.rng),
            as_rule(self.optimizer),
        )


Solver = Batch | SGD | None  # None is "auto"
SOLVERS: dict[str, Solver] = {"auto": None, "batch": Batch(), "sgd": SGD()}


class Settings(NamedTuple):
    """How to solve, once checked."""

    solver: Solver
    intercept: bool
    scaling: str | None
    max_iter: int
    tol: float
    callback: Callback | None
    progress: bool | None
    penalty: PenaltyOptions
    covariance: Any = None  # "classic", "robust" or `Clustered`


def checked_settings(
    loss: Loss,
    solver: Any,
    intercept: Any,
    scaling: Any,
    max_iter: Any,
    tol: Any,
    penalty: PenaltyOptions,
    *,
    callback: Any = None,
    progress: Any = False,
) -> Settings:
    if not isinstance(solver, Batch | SGD):
        solver = choose("solver", solver, SOLVERS, ", a Batch or an SGD")
    usual_tol, most = (
        (1e-10, 1000) if solver is None else (1e-3, 1000) if isinstance(solver, SGD) else (1e-6, 10_000)
    )
    if solver is None and loss.has_kink:
        usual_tol = 1e-6
    if (max_iter := most if max_iter is None else whole("max_iter", max_iter)) < 0:
        raise ValueError(f"max_iter must be at least 0; got {max_iter}")
    if scaling is not None:
        choose("scaling", scaling, METHODS, " or None")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (iteration, theta, cost); got {describe(callback)}")
    tol = usual_tol if tol is None else non_negative("tol", tol)
    progress = None if progress is None else flag("progress", progress)
    if isinstance(solver, SGD) and penalty.bounds is not None:
        raise ValueError('SGD does not take positive or bounds; use solver="auto" or "batch"')
    if getattr(solver, "optimizer", None) is not None and (penalty.l1 or penalty.bounds is not None):
        raise ValueError("l1 and positive are for plain steps, and so are bounds; leave out the optimizer")
    return Settings(solver, flag("intercept", intercept), scaling, max_iter, tol, callback, progress, penalty)
