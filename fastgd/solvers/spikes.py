"""Entries, such as fill values of 1e20, so much larger than the rest of their column that they drown it.

Moments then say nothing of the ordinary rows. The same goes for rows whose weight is next to nothing.
"""

from typing import NamedTuple

import numpy as np

from ..compiler import Array
from ..data.rows import BlockSource, Rows
from ..data.summary import Summary

DROWNED = 1e-6  # of a column's range, or the root of a share of the mean weight
BY_CHANCE = 1e-4  # the share of an ordinary column's entries that can lie so near its anchor
FLAGRANT = 0.01  # the share from which a user is told of it


class Spikes(NamedTuple):
    anchor: Array
    scale: Array  # of each column's drowned entries; inf where it has none
    flagrant: Array  # which columns have too many for chance to be a likely cause

    @property
    def columns(self) -> Array:
        return np.isfinite(self.scale)

    def levelled(self, rows: Rows) -> Rows:
        """The rows that have weight, weighted anew so that none drowns another. That keeps their rank."""
        sizes = np.ones(rows.n_rows)
        for distances, row, column in rows.distances(self.anchor):
            np.maximum.at(sizes, np.broadcast_to(row, distances.shape), distances / self.scale[column])
        return rows.with_targets(weights=rows.counted * np.minimum(sizes, 1e140) ** -2.0)


def find_spikes(source: BlockSource, summary: Summary) -> Spikes | None:
    """One pass over the rows."""
    anchor, n = summary.anchor[:-1], summary.n_features
    near, light = DROWNED * (summary.high - summary.low)[:-1], DROWNED**2 * summary.weight / summary.n_rows

    def count(rows: Rows) -> Array:
        """For each column, its drowned entries and the sum of their logarithms. Last, the light rows."""
        light_rows = np.count_nonzero((rows.weights > 0) & (rows.weights < light))
        return np.column_stack([rows.near_anchor(anchor, near), [light_rows, 0]])

    counts, logarithms = source.reduce(count)
    spiked = counts[:n] > BY_CHANCE * summary.n_rows
    if not (spiked.any() or counts[n]):
        return None
    scale = np.where(spiked, np.exp(logarithms[:n] / np.maximum(counts[:n], 1)), np.inf)
    return Spikes(anchor, scale, counts[:n] > 1 + FLAGRANT * summary.n_rows)
