"""What the dense and the sparse epochs share.

An epoch applies, for each batch and each coefficient j,

    coef[j] = l2_decay[j]·coef[j] − inverse_variance[j]·lr·mean(slope·(x[j] − shift[j]))

Rows come in random order, so an epoch is bound by memory latency, and prefetches each row well
before its turn. A second prefetch shortly before it pays too: a busy processor may drop a hint, and
the row moves to a nearer cache.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import Buffer, Input, inline, simd
from .sums import Targets


class Step(NamedTuple):
    """How an epoch updates. The arrays are padded, and the last two are None for unscaled features."""

    lr: float
    batch_size: int
    l2_decay: Buffer
    inverse_variance: Buffer | None
    shift: Buffer | None


@inline
def row_at(order: Input, visit: int) -> Any:
    """The last row stands in past the end."""
    return order[np.uint64(min(visit, len(order) - 1))]


@inline
def prefetch_target(targets: Targets, i: int) -> None:
    simd.prefetch(targets.y, i)
    if len(targets.weights):
        simd.prefetch(targets.weights, i)
