"""The optimizers, one to a file. `base.Optimizer` says what each may define."""

from .adagrad import AdaGrad
from .adam import Adam
from .base import Optimizer, custom_optimizer
from .ftrl import FTRL
from .momentum import Momentum

__all__ = ["FTRL", "AdaGrad", "Adam", "Momentum", "Optimizer", "custom_optimizer"]
