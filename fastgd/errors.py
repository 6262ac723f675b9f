"""The exception and the warning that are fastgd's own, and how a bad value is refused."""

import inspect
import itertools
import traceback
import warnings
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .compiler.inlining import Code, raising, twin


class DivergenceError(ArithmeticError):
    """The step was too large.

    Attributes
    ----------
    cost_history : array
        From `fit`, the costs so far.

    Examples
    --------
    >>> try:
    ...     fastgd.fit([1, 2, 3], [2, 4, 7], solver=fastgd.Batch(lr=50))
    ... except fastgd.DivergenceError as error:
    ...     print(len(error.cost_history))
    2
    """

    __module__ = "fastgd"

    def __init__(self, message: str = "", cost_history: ArrayLike = ()) -> None:
        super().__init__(message)
        self.cost_history = np.array(cost_history, dtype=np.float64)


class ConvergenceWarning(UserWarning):
    """A fit ended without proof that its cost is within `tol` of the minimum.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=fastgd.ConvergenceWarning):
    ...     fastgd.fit([1, 2, 3], [2, 4, 7], solver=fastgd.Batch(lr=0.01), max_iter=2).status
    'max_iter'
    """

    __module__ = "fastgd"


def warn(message: str, category: type[Warning]) -> None:
    """A warning that points at the first line outside fastgd."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = itertools.takewhile(
        lambda frame: str(frame.f_globals.get("__package__")).partition(".")[0] == "fastgd", frames
    )
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))


def refuse(rule: str, got: str, *values: object) -> NoReturn:
    """Raises `ValueError` for a broken rule, with `got.format(*values)` to say what was given."""
    raise ValueError(f"{rule}; got {got.format(*values)}")


@twin(refuse)
def _refuse(rule: Any, **details: Any) -> Code:
    """Compiled code gives the rule alone: formatting a message there takes seconds to compile."""
    return raising(rule.literal_value)
