"""The exception and the warning that are fastgd's own."""

import numpy as np
from numpy.typing import ArrayLike


class DivergenceError(ArithmeticError):
    """The step was too large. From `fit`, `cost_history` holds the costs so far."""

    __module__ = "fastgd"

    def __init__(self, message: str = "", cost_history: ArrayLike = ()) -> None:
        super().__init__(message)
        self.cost_history = np.array(cost_history, dtype=np.float64)


class ConvergenceWarning(UserWarning):
    """A fit ended without proof that its cost is within `tol` of the minimum."""

    __module__ = "fastgd"
