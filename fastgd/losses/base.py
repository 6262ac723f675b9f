"""What the kernels and solvers may ask of a loss, with the answers for one that says no more than it must."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ..compiler import Array, inline
from ..compiler.formula import Formula, declare, frozen

Class = TypeVar("Class", bound=type)
NAMED: dict[str, "Loss"] = {}  # the built-in losses that have no fields
BUILT_IN: dict[str, Any] = {}  # all of their classes, by the name that a `Fit` stores


@inline
def is_positive(x: Any) -> Any:
    """1 or 0, with no branch."""
    return 0.5 - math.copysign(0.5, 0.0 - x)


class NewtonStep(NamedTuple):
    """Rows as Newton's step sees them. It takes each slope to `slope + curvature * move`."""

    h: Array
    y: Array
    slope: Array
    curvature: Array  # as the Hessian had it, with any damping
    move: Array  # of h


class Loss(Formula):
    """A convex function of the prediction h, for each target y.

    The first group of methods is compiled, for scalars and SIMD vectors. The rest is NumPy.
    """

    __slots__ = ()
    loss_name: ClassVar[str] = "custom"
    y_rule: ClassVar[str | None] = None  # the message for a y that `y_excess` refuses
    max_curvature: ClassVar[float | None] = None  # None if there is no bound, or none is known
    is_quadratic: ClassVar[bool] = False  # it is ½(h − y)², so moments hold all that J depends on
    of_residual: ClassVar[bool] = False  # it depends on h − y alone, so an offset can be taken off y
    couples_outputs: ClassVar[bool] = False  # it takes a row's k outputs at once, and y is a class
    has_kink: ClassVar[bool] = False  # and `kink` describes it
    never_negative: ClassVar[bool] = False  # so J is a bound on J − J*
    has_flat_regions: ClassVar[bool] = True  # with a slope and no curvature, where Newton needs damping
    is_smoothed_kink: ClassVar[bool] = False  # then `dual_gaps` bounds the minimum of the kinked loss
    tol_follows_cost: ClassVar[bool] = False  # `tol` is a share of J, where that is below J₀
    can_saturate: ClassVar[bool] = True  # it may have no minimum, and approach its least value for ever
    has_log_link: ClassVar[bool] = False  # h is the logarithm of the mean
    gives_probability: ClassVar[bool] = False
    # Up to this move of h, `dual_gaps` is at most curvature·move², so no pass need check it.
    safe_move: ClassVar[float] = 0.0
    stall_advice: ClassVar[tuple[str, ...]] = ()

    def value_and_slope(self, h: Any, y: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def curvature(self, h: Any, y: Any) -> Any:
        """The slope's derivative. By default a central difference, widened until it outgrows rounding."""
        size = abs(h) + abs(y) or 1.0
        step = max(1e-5 * min(abs(h - y), 1.0 + abs(h)) + 1e-9 * abs(h), 1e-20 * size)
        while True:
            above, below = self.value_and_slope(h + step, y)[1], self.value_and_slope(h - step, y)[1]
            if abs(above - below) > 1e-9 * abs(above) or not step < 1e-6 * size:
                return (above - below) / ((h + step) - (h - step))
            step *= 100

    def y_excess(self, y: Any) -> Any:
        """Above 0 where y is outside the loss's range."""
        return y * 0.0

    @staticmethod
    def inverse_link(h: Array) -> Array:
        """The mean of y that h predicts."""
        return h

    def best_constant(self, mean: float, variance: float, intercept: bool) -> tuple[float, float] | None:
        """The best h for all rows (0 without an intercept) and its cost, if y's moments decide them."""
        return None

    def log_terms_of_constant(self, y: Array, offset: Array) -> tuple[Array, ...] | None:
        """Logarithms of terms for each row. Those of their weighted sums go to `constant_from_terms`."""
        return None

    def constant_from_terms(self, *log_sums: float) -> float:
        raise NotImplementedError

    def curvature_at_mean(self, mean: float) -> float | None:
        """The mean curvature where all rows predict the mean of y. None to have it measured."""
        return None

    def kink(self) -> tuple[float, float, float, float]:
        """The first four fields of `kink.Rounded`."""
        raise NotImplementedError

    def dispersion(self) -> str | None:
        """Of the likelihood that the loss belongs to, if any: "1", or "Pearson" if it is to be estimated."""
        return None

    def linear_beyond(self) -> float | None:
        """For a function of h − y that is linear for large residuals: from which size on."""
        return None

    def term_size(self, mean: float) -> float:
        """The size of the terms that cancel in a small value, for targets with this mean."""
        return 0.0

    def typical_curvature(self, cost: float, baseline: float) -> float | None:
        """A cautious guess at the mean curvature, where the cost is `cost`. None to have it measured."""
        return None

    def damped_curvature(self, h: Array, y: Array, damping: float) -> Array | None:
        """`damping` times a curvature at which steps are safe in flat regions. None for the typical one."""
        return None

    def dual_gaps(self, step: NewtonStep) -> tuple[Array, Array]:
        """Each row's Fenchel-Young gap between h and its slope after the step, and that slope's overshoot.

        A gap is inf where there is no proof. An overshoot above 1 is the factor by which the slope
        exceeds any that the loss can have. By default the gap is an estimate, which doubts only the
        rows whose slope the step would wipe out or reverse, as it does in an exponential tail.
        """
        change = step.curvature * step.move
        fading = np.sign(step.slope) * (step.slope + change) < 0.5 * np.abs(step.slope)
        gaps = np.where(fading & (np.abs(step.move) > 0.5), math.inf, change * step.move)
        return gaps, np.ones(len(gaps))


def self_concordant_gaps(loss: Loss, step: NewtonStep) -> tuple[Array, Array]:
    """`dual_gaps` for a loss whose curvature changes by at most a factor of e for each unit of h.

    Its slope then moves by at least c·(1 − e⁻ᵗ) over a distance t. So it reaches c·Δ for |Δ| < 1,
    with a gap of at most c·(Δ + (1 − Δ)·log(1 − Δ)) ≤ c·Δ². Here c must be the undamped curvature.
    """
    proven = (np.abs(step.move) <= loss.safe_move) | (step.curvature == 0)
    return np.where(proven, step.curvature * step.move * step.move, math.inf), np.ones(len(proven))


def custom_loss(cls: Class) -> Class:
    """Makes a `typing.NamedTuple` class a loss, for every kernel, `fit` and the estimators.

    Parameters
    ----------
    cls : type
        Its fields are numbers, and there may be none. It defines `value_and_slope(self, h, y)` on
        scalars, in anything that Numba compiles, and may add `curvature(self, h, y)`. `fit` assumes
        that the loss is convex and smooth, and gives `converged` from an estimate.

    Returns
    -------
    type
        `cls`. Pass an instance of it as `loss`.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> @fastgd.custom_loss
    ... class Expectile(NamedTuple):
    ...     tau: float
    ...
    ...     def value_and_slope(self, h, y):
    ...         weight = self.tau if y > h else 1 - self.tau
    ...         return weight * (h - y) ** 2, 2 * weight * (h - y)
    >>> fastgd.fit([0, 0, 1, 1], [0, 10, 1, 11], loss=Expectile(0.9)).theta.round(6)
    array([9., 1.])
    """
    return declare(cls, Loss, "value_and_slope")


def built_in(name: str | None, **facts: Any) -> Callable[[Class], Class]:
    """`custom_loss` for one of ours, which has no branch on the data. `facts` override those of `Loss`.

    A loss with no fields is asked for by `name`, and any other by its class, which `fastgd` exports.
    One with no name is for the solvers alone.
    """

    def register(cls: Class) -> Class:
        loss: Any = custom_loss(cls)
        for fact, value in {"loss_name": name, "vectorised": True, "never_negative": True, **facts}.items():
            setattr(loss, fact, value)
        if name is None:
            return cls
        BUILT_IN[name] = loss
        if loss._fields:
            loss.__module__ = "fastgd"
        else:
            NAMED[name] = frozen(loss())
        return cls

    return register
