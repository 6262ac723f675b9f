"""The losses, one to a file. `base.Loss` says what each may define."""

from .base import BUILT_IN, NAMED, Loss, custom_loss

# Importing a loss registers it, and messages list them in this order.
# isort: off
from .squared import LEAST_SQUARES
from .logistic import Logistic
from .huber import Huber

__all__ = ["BUILT_IN", "LEAST_SQUARES", "NAMED", "Huber", "Logistic", "Loss", "custom_loss"]
