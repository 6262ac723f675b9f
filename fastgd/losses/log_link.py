"""What Poisson, Gamma and Tweedie loss share: h is the logarithm of the mean μ, and Var y ∝ μᵖ."""

import math
from typing import Any

import numpy as np

from ..compiler import Array
from .base import self_concordant_gaps


def _log_terms_of_constant(loss: Any, y: Array, offset: Array) -> tuple[Array, Array]:
    """The slope along a constant b is 0 where eᵇ is the ratio of the sums of these terms."""
    power = loss.variance_power()
    return np.log(y, dtype=np.float64) + (1 - power) * offset, (2 - power) * offset


def _constant_from_terms(loss: Any, log_observed: float, log_expected: float) -> float:
    if log_observed > -math.inf:
        return log_observed - log_expected
    return -(800 + max(log_expected, 0.0)) / (2 - loss.variance_power())  # with only zeros, μ is exactly 0


def _curvature_at_mean(loss: Any, mean: float) -> float:
    return float(mean ** (2 - loss.variance_power()))


def _term_size(loss: Any, mean: float) -> float:
    power = loss.variance_power()
    cancellation = 1 / ((power - 1) * (2 - power)) if 1 < power < 2 else 1.0
    return float(mean ** (2 - power) * (cancellation + abs(math.log(mean)))) if mean > 0 else 0.0


def _dispersion(loss: Any) -> str:
    return "1" if loss.variance_power() == 1 else "Pearson"


def _exp(h: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(h)


# The curvature is a sum of exponentials in h whose rates are at most 1.
LOG_LINK: dict[str, Any] = {
    "has_flat_regions": False,
    "has_log_link": True,
    "safe_move": 0.9,
    "dual_gaps": self_concordant_gaps,
    "inverse_link": staticmethod(_exp),
    "log_terms_of_constant": _log_terms_of_constant,
    "constant_from_terms": _constant_from_terms,
    "curvature_at_mean": _curvature_at_mean,
    "term_size": _term_size,
    "dispersion": _dispersion,
}
