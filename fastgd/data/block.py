"""What the solvers' proofs may ask of a block of rows, wherever its X lies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..compiler import Array
from ..kernels.pointwise import constant_sums, curvatures
from ..kernels.sums import GRADIENT, Targets
from ..losses import LEAST_SQUARES, Loss

PIECE = 1 << 20  # numbers


class RowBlock(ABC):
    n_rows: int
    n_features: int
    targets: Targets

    @property
    def y(self) -> Array:
        return self.targets.y

    @property
    def weights(self) -> Array:
        """Empty for all ones."""
        return self.targets.weights

    @property
    def offsets(self) -> Array:
        """One for each row, zeros if none was given."""
        return self.targets.offset if len(self.targets.offset) else np.zeros(self.n_rows)

    def without_absent_rows(self) -> Self:
        """Drops rows of weight 0 when that saves time."""
        return self

    def changed(self, **fields: Any) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__ | fields
        return copy

    def pieces(self, width: int) -> Iterator[Self]:
        """Blocks so short that `width` numbers for each row take little memory."""
        size = 1 + PIECE // width
        return (self.block(start, size) for start in range(0, self.n_rows, size))

    def precise_sums(self, theta: Array, shift: Array) -> Array:
        """`sums` for least squares, `doubled`, as precisely as these rows allow. `theta` is for the raw X."""
        centred = np.append(theta[0] + shift[: self.n_features] @ theta[1:], theta[1:])
        return doubled(self.block_sums(centred, shift, LEAST_SQUARES)[:, None])

    def predictions(self, theta: Array, shift: Array | None) -> Array:
        h = np.empty((self.n_rows, *theta.shape[1:]))
        self.predict_into(theta, shift, h)
        return h

    def transposed(self, values: Array, shift: Array) -> Array:
        """Σ value·(1, x − shift) over the rows, with no weights, for a value or a row of them for each."""
        # That is the gradient of least squares at 0, for targets of minus the values.
        rows = self.with_targets(y=-values, weights=np.empty(0), offset=np.empty(0))
        origin = np.zeros((self.n_features + 1, *values.shape[1:]))
        return rows.block_sums(origin, shift, LEAST_SQUARES)[GRADIENT:]

    def about_zero(self) -> Self:
        """With y = 0 and no offset, so that least squares' gradient is a product with the second moments."""
        return self.with_targets(y=np.zeros(self.n_rows), offset=np.empty(0))

    def constant_sums(self, loss: Loss, constant: float) -> Array:
        """`block_sums` for a model with no coefficients."""
        return constant_sums(loss, constant, self.targets)

    def h_at(self, theta: Array, shift: Array | None) -> Array:
        """`predictions`, with the offset."""
        h = self.predictions(theta, shift)
        return h + self.targets.offset if len(self.targets.offset) else h

    def weighted(self, values: Array) -> Array:
        return values * self.weights if len(self.weights) else values

    @property
    def counted(self) -> Array:
        """Which rows have weight."""
        return self.weights > 0 if len(self.weights) else np.ones(self.n_rows, bool)

    def total(self, values: Array) -> float:
        """Their weighted sum, to which a row of weight 0 adds nothing, whatever its value."""
        return float(self.reweighted(values).weights.sum())

    def reweighted(self, factors: Array) -> Self:
        """With each weight times its factor. A row of weight 0 keeps it, whatever its factor."""
        return self.with_targets(
            weights=np.where(self.weights > 0, factors * self.weights, 0) if len(self.weights) else factors
        )

    @abstractmethod
    def predict_into(self, theta: Array, shift: Array | None, out: Array) -> None: ...

    @abstractmethod
    def probe(self, origin: Array, offset: Array, directions: Array) -> Array:
        """With Z = X − origin − offset and P = Z @ directions: ZᵀWP, stacked on PᵀWP."""

    @abstractmethod
    def distances(self, anchor: Array) -> Iterator[tuple[Array, Array, Array]]:
        """|X − anchor| in pieces, each with the row and column numbers that broadcast to it."""

    def curved(self, loss: Loss, theta: Array, shift: Array) -> Self:
        """Weighted so that their moments are the Hessian at `theta`."""
        return self.reweighted(curvatures(loss, self.h_at(theta, shift), self.y))

    def near_anchor(self, anchor: Array, near: Array) -> Array:
        """For each column, how many entries lie within `near` of its anchor, and their log distances' sum."""
        totals, counted = np.zeros((2, self.n_features)), self.counted
        for distances, row, column in self.distances(anchor):
            drowned = distances < near[column]
            if drowned.any() and (drowned := drowned & (distances > 0)).any():
                drowned &= counted[row]
                columns = np.broadcast_to(column, distances.shape)[drowned]
                totals += [
                    np.bincount(columns, terms, len(near)) for terms in (None, np.log(distances[drowned]))
                ]
        return totals

    @abstractmethod
    def block(self, start: int, size: int) -> Self: ...

    @abstractmethod
    def with_targets(self, **fields: Array) -> Self: ...

    @abstractmethod
    def block_sums(self, theta: Array, shift: Array | None, loss: Loss, gradient: bool = True) -> Array: ...


def doubled(*parts: Array) -> Array:
    """The sum of each row of the parts, as two columns: its float, and what that leaves out."""
    rows = np.hstack(parts).tolist()
    return np.array([(high := math.fsum(row), math.fsum([*row, -high])) for row in rows])
