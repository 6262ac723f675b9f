"""The softmax problem. Adding the same to every class's h changes no probability, so x is kept centred."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...compiler import Array
from ...data.rows import Rows
from ...data.source import Blocks
from ...kernels.sums import COST, GRADIENT, WEIGHT
from ..problem import Point, Problem


def class_shares(source: Blocks) -> Array:
    """Of the weight, for each class up to the largest number in any row."""

    def count(rows: Rows) -> Array:
        return np.bincount(rows.y.astype(np.int64), rows.weighted(np.ones(rows.n_rows)))

    def merge(a: Array, b: Array) -> Array:
        k = max(len(a), len(b))
        return np.pad(a, (0, k - len(a))) + np.pad(b, (0, k - len(b)))

    weights = source.reduce(count, merge)
    if len(weights) < 2:
        raise ValueError("softmax loss needs at least 2 classes; got only class 0")
    if not weights.all():
        raise ValueError(
            f"class {weights.argmin()} has no row with weight, but softmax loss needs each class from 0 to "
            f"{len(weights) - 1}. Renumber them, as by numpy.unique(y, return_inverse=True)"
        )
    return weights / weights.sum()


@dataclass(frozen=True, kw_only=True)
class SoftmaxProblem(Problem):
    shares: Array  # of the weight, by class

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n + 1, len(self.shares)

    @cached_property
    def _constant_model(self) -> tuple[Any, float]:
        if not self.intercept:
            return 0.0, math.log(len(self.shares))
        logs = np.log(self.shares)
        if self.shares.max() > 0.5:  # its distance from 1 is in the others' digits
            logs[self.shares.argmax()] = math.log1p(-np.sort(self.shares)[:-1].sum())
        return logs - logs.mean(), -float(self.shares @ logs)

    @cached_property
    def at_constant(self) -> Point:
        return self.measure(self.constant)

    def to_raw(self, x: Array) -> Array:
        theta = super().to_raw(x)
        theta[0] -= theta[0].mean()
        return theta

    def measure(self, x: Array, gradient: bool = True) -> Point:
        if self.penalty.smooth:
            x = x - x.mean(axis=1, keepdims=True)
        sums = self.data.sums(x, self.padded_shift, self.loss, gradient)
        return self.point(x, float(sums[COST, 0] / sums[WEIGHT, 0]), sums[GRADIENT:] / sums[WEIGHT, 0])
