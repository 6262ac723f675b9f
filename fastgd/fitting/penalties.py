"""From the penalty options of a fit to a `Penalty`, which needs the data's columns."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arguments.arrays import floats
from ..arguments.frames import is_pandas
from ..arguments.numbers import describe, flag, non_negative
from ..compiler import Array
from ..data.categories import Categories
from ..data.source import Names
from ..data.summary import Summary
from ..penalty import Penalty

POSITIVE = 0.0, math.inf


def _by_name(option: str, given: Any, names: Names) -> list[tuple[Any, Any]] | None:
    """The index and the value for each name in a dict, or in a Series if X has names. None for all else."""
    if not (isinstance(given, Mapping) or (names and is_pandas(given, "Series"))):
        return None
    if not names:
        raise ValueError(
            f"{option} is a dict by column name, but X has no names; give a value for each column"
        )
    places = {name: j for j, name in enumerate(names)}
    if unknown := [name for name in given.keys() if name not in places]:  # noqa: SIM118
        raise ValueError(
            f"{option} names {unknown[:10]}, but X has no such features; it has {list(names[:10])}"
        )
    return [(places[name], value) for name, value in given.items()]


def _values(option: str, given: Any, n: int, names: Names, default: float) -> Any:
    """A number, or one for each of n columns."""
    if (named := _by_name(option, given, names)) is not None:
        values = np.full(n, default)
        for place, value in named:
            values[place] = _values(option, value, 1, None, default)
        return values
    values = floats(option, given).astype(np.float64)
    if values.shape not in ((), (n,)):
        raise ValueError(
            f"{option} must be a number, or one for each of the {n} features; got shape {values.shape}"
        )
    if np.isnan(values).any():
        raise ValueError(f"{option} has NaN; every value must be a number")
    return values if values.ndim else float(values)


def _pair(given: Any) -> tuple[Any, Any]:
    if isinstance(given, str | Mapping) or not hasattr(given, "__len__") or len(given) != 2:
        raise ValueError(
            f"bounds must be a pair (low, high), or a dict of pairs by column name; got {describe(given)}"
        )
    low, high = given
    return -math.inf if low is None else low, math.inf if high is None else high


def _bounds(given: Any, n: int, names: Names) -> tuple[Any, Any]:
    if isinstance(given, Mapping):
        pairs = {name: _pair(pair) for name, pair in given.items()}
        given = [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]
    low, high = (
        _values("bounds", end, n, names, none)
        for end, none in zip(_pair(given), (-math.inf, math.inf), strict=True)
    )
    if np.any(empty := (low > high) | (low == math.inf) | (high == -math.inf)):
        j = int(np.argmax(empty))
        where = f" for column {names[j] if names else j!r}" * bool(np.ndim(empty))
        ends = np.broadcast_to(low, n)[j], np.broadcast_to(high, n)[j]
        raise ValueError(
            f"bounds must have low <= high, and allow a finite value; got ({ends[0]}, {ends[1]}){where}"
        )
    return low, high


def spreads(summary: Summary, intercept: bool) -> Array:
    n = summary.n_features
    sizes = np.sqrt(summary.variance[:n])
    sizes = sizes if intercept else np.hypot(sizes, summary.mean[:n])
    return np.where(sizes > 0, sizes, 1.0)


class PenaltyOptions(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    factor: Any = None
    standardize: bool = False
    bounds: Any = None

    def by_column(self, n: int, names: Names) -> Penalty:
        """For the caller's n columns, before any is standardised."""
        factor = 1.0 if self.factor is None else _values("penalty_factor", self.factor, n, names, 1.0)
        if not 0 <= np.min(factor) <= np.max(factor) < math.inf:
            raise ValueError(
                f"penalty_factor must be finite and at least 0; got {np.min(factor)} to {np.max(factor)}"
            )
        ends = () if self.bounds is None else _bounds(self.bounds, n, names)
        return Penalty(self.l1 and self.l1 * factor, self.l2 and self.l2 * factor, *ends)


def checked_penalty(
    l1: Any, l2: Any, positive: Any, factor: Any, standardize: Any, bounds: Any
) -> PenaltyOptions:
    if flag("positive", positive):
        if bounds is not None:
            raise ValueError("positive=True means bounds=(0, inf), so give only one of them")
        bounds = POSITIVE
    standardize = flag("standardize_penalty", standardize)
    return PenaltyOptions(non_negative("l1", l1), non_negative("l2", l2), factor, standardize, bounds)


def free_categories(categories: Categories, by_column: Penalty) -> list[Any]:
    """Those with no penalty and no finite bound, which have a reference level."""
    return categories.where(by_column.free & ~np.asarray(by_column.kinked))


def shrunk_categories(categories: Categories, by_column: Penalty) -> tuple[Any, ...]:
    """Those in which J would give 0 to a level with no rows."""
    return tuple(categories.where(~np.asarray(by_column.free) & (by_column.low <= 0) & (by_column.high >= 0)))
