"""Random generators, and orders of rows."""

import random
from typing import Any

import numpy as np
from numba import types

from ..compiler import Array, inline, jitable, twin
from ..compiler.inlining import constant
from ..compiler.linking import in_python
from ..errors import refuse
from ..kernels.sampling import MAX_ROWS, ROW_NUMBER
from ..kernels.scan import all_below
from .numbers import describe, whole, wrong_type
from .sparse import integers
from .targets import refuse_outside


def seeded(rng: Any) -> np.random.Generator:
    if rng is not None and not isinstance(rng, np.random.Generator) and whole("rng, as a seed,", rng) < 0:
        raise ValueError(f"rng, as a seed, must be at least 0; got {rng}")
    return np.random.default_rng(rng)


def uniform(rng: Any) -> float:
    """One draw, from a Generator, a seed or fresh entropy."""
    return random.SystemRandom().random() if rng is None else seeded(rng).random()


@twin(uniform)
def _uniform(rng: Any) -> Any:
    if rng == types.none:
        return lambda rng: np.random.random()  # noqa: NPY002 (Numba's own state, seeded from entropy)
    if isinstance(rng, types.Integer):
        return in_python(uniform, rng)  # only NumPy knows how it seeds a Generator
    _check_generator(rng)
    return lambda rng: rng.random()


def check_generator(rng: Any) -> None:
    """Refuses a seed, which in a loop would replay one order."""
    if rng is not None and not isinstance(rng, np.random.Generator):
        raise TypeError(
            f"rng must be a numpy.random.Generator or None; got {describe(rng)}. Make one with "
            "numpy.random.default_rng(seed) outside the loop: a seed would replay the same order"
        )


@twin(check_generator)
def _check_generator(rng: Any) -> Any:
    if not isinstance(rng, types.NoneType | types.NumPyRandomGeneratorType):
        raise wrong_type("rng", "a numpy.random.Generator or None (a seed would replay the same order)", rng)
    return constant(None)


@jitable
def checked_order(order: Any, m: int) -> Array:
    visits = integers("order", order)
    if not len(visits):
        refuse("order is empty; it needs at least one row", "shape {}", visits.shape)
    if not all_below(visits, m):
        refuse_outside("order must hold row numbers from 0 to m - 1", visits, 0, m - 1, "position")
    return visits.astype(ROW_NUMBER)


@inline
def check_row_count(m: int) -> None:
    if not 1 <= m <= MAX_ROWS:
        refuse("m, the number of rows to order, must be from 1 to 4,294,967,295", "{}", m)
