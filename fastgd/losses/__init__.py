"""The losses, one to a file. `base.Loss` says what each may define."""

from .base import BUILT_IN, NAMED, Loss, custom_loss

# Importing a loss registers it, and messages list them in this order.
# isort: off
from .squared import LEAST_SQUARES
from .logistic import Logistic
from .poisson import Poisson
from .gamma import Gamma
from .hinge import Hinge
from .softmax import Softmax
from .huber import Huber
from .quantile import Quantile
from .tweedie import Tweedie

__all__ = [
    "BUILT_IN",
    "LEAST_SQUARES",
    "NAMED",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "Softmax",
    "Tweedie",
    "custom_loss",
]
