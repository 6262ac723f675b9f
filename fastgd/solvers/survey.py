"""What the solvers know of the rows before they meet a loss or a penalty."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..compiler import Array
from ..data.rows import BlockSource
from ..data.summary import Summary
from ..kernels.buffers import pad
from .spikes import Spikes, find_spikes

MAX_OTHERS = 1024  # columns beside a group of disjoint ones, whose dense Hessian is factorised at each step
LARGE_GROUP = 0.1  # of the columns
MAX_CROSS = 1 << 25  # products between the group and the others


@dataclass(frozen=True, eq=False)
class Survey:
    """It is made once, and shared by all the penalties of a path."""

    source: BlockSource | None  # None where only the summary is left of the rows
    summary: Summary
    intercept: bool
    shift: Array  # what the solvers take off each column
    spikes: Callable[[], Spikes | None]  # its first call is a pass over the rows
    shares: Array | None = None  # of the weight by class, for softmax
    selected_from: int = 0  # how many columns there were, if these are a selection

    @classmethod
    def of(
        cls,
        source: BlockSource | None,
        summary: Summary,
        intercept: bool,
        saturating: bool,
        shares: Array | None,
    ) -> "Survey":
        """The shift is the mean, unless a huge entry could smear that over the other rows' digits.

        That matters only for a `saturating` loss. Under any other, a huge row dominates anyway.
        """
        spikes = functools.cache(lambda: find_spikes(source, summary) if source else None)
        shift, anchor = summary.mean[:-1], summary.anchor[:-1]
        if not intercept:
            shift = np.zeros(len(shift))
        elif saturating and not summary.wide:  # Newton's method is indifferent to the shift
            shift = anchor
        elif saturating and (found := spikes()) is not None:
            shift = np.where(found.columns, anchor, shift)
        return cls(source, summary, intercept, shift, spikes, shares)

    @property
    def n(self) -> int:
        return self.summary.n_features

    @property
    def rows(self) -> BlockSource:
        assert self.source is not None
        return self.source

    @cached_property
    def padded_shift(self) -> Array:
        return pad(self.shift)

    @cached_property
    def mean(self) -> Array:
        """Of X − shift."""
        return self.summary.mean_about(self.shift)

    @cached_property
    def usable(self) -> Array:
        """Which columns of [1, X] can change a model. With an intercept, a constant one cannot."""
        varies = self.summary.varies[:-1]
        return np.append(self.intercept, varies if self.intercept else varies | (self.summary.high[:-1] != 0))

    @cached_property
    def mean_squares(self) -> Array:
        """Of the columns of [1, X − shift]."""
        return np.append(1.0, self.summary.variance[:-1] + self.mean**2)

    @cached_property
    def raw_sizes(self) -> Array:
        """The root mean squares of the columns of [1, X], to which their rounding is relative."""
        return np.append(1.0, np.hypot(np.sqrt(self.summary.variance[:-1]), self.summary.mean[:-1]))

    @cached_property
    def _disjoint(self) -> slice:
        return self.rows.disjoint_columns()

    @property
    def has_large_group(self) -> bool:
        """Whether a good share of the columns share no row, so that the Hessian is close to its diagonal."""
        return self._disjoint.stop - self._disjoint.start > max(LARGE_GROUP * self.n, 1)

    @cached_property
    def group(self) -> slice | None:
        """For wide data, columns that share no row, as dummies do, if they leave few others."""
        run = self._disjoint
        others = self.n - (run.stop - run.start)
        return run if others <= min(MAX_OTHERS, self.n - 2) and others * self.n <= MAX_CROSS else None

    @property
    def has_hessian(self) -> bool:
        """Whether a whole Hessian is affordable."""
        return not self.summary.wide or self.group is not None

    def on(self, columns: Array, max_narrow: int) -> "Survey":
        """Of just these columns. With `max_narrow` 0 the data must be wide, and no pass is made."""
        source = self.source and self.rows.viewed(lambda rows: rows.narrowed(columns, max_narrow))
        summary = source.summarise(max_narrow) if source and max_narrow else self.summary.only(columns, [0])
        part = Survey.of(source, summary, self.intercept, False, self.shares)
        return replace(part, shift=self.shift[columns], selected_from=self.n)
