"""Solves with a Hessian of fewer rows than columns, through a matrix of the rows' products."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...compiler import Array
from ...penalty import EPS

FAINTEST = 1e-10  # the least ridge that goes through the identity, as a share of the diagonal


def _solver(matrix: Array, diagonal: Array) -> Callable[[Array], Array]:
    """For their sum. A trace of ridge makes up for rounding."""
    from scipy.linalg import cho_solve, lapack

    np.fill_diagonal(matrix, matrix.diagonal() * (1 + EPS * len(matrix)) + diagonal)
    return partial(cho_solve, (lapack.dpotrf(matrix)[0], False), check_finite=False)


class Woodbury:
    """For H = diag(ridge) + AᵀWA, with no row of weight 0.

    The identity cancels for a column whose ridge is faint. So those with none, and as many of the faintest as
    there are rows, are kept out of it and solved for by their Schur complement.
    """

    def __init__(self, A: Array, weights: Array, ridge: Array, movable: Array) -> None:
        diagonal = np.einsum("ij,ij,i->j", A, A, weights)
        shares = np.where(movable, ridge / diagonal, np.inf)
        kept = np.argsort(shares)[: len(A) + np.count_nonzero(shares == 0)]
        self._A, self._weights, self._kept = A, weights, kept[movable[kept]]
        self._ridge = np.maximum(ridge, FAINTEST * diagonal)
        self._inverse = np.where(movable, 1 / self._ridge, 0.0)
        self._ridge[kept], self._inverse[kept] = ridge[kept], 0.0
        scaled, block = A * np.sqrt(self._inverse), A[:, self._kept]
        self._by_rows = _solver(scaled @ scaled.T, 1 / weights)
        self._across = self._by_rows(block)
        self._by_kept = _solver(block.T @ self._across, ridge[self._kept])

    def _roughly(self, slope: Array) -> Array:
        reached = self._A @ (self._inverse * slope)
        kept_move = self._by_kept(reached @ self._across - slope[self._kept])
        move = -self._inverse * (slope + (self._across @ kept_move - self._by_rows(reached)) @ self._A)
        move[self._kept] = kept_move
        return move

    def solve(self, slope: Array) -> Array:
        """−H⁻¹·slope, refined once."""
        move = self._roughly(slope)
        return move + self._roughly(slope + self._ridge * move + (self._weights * (self._A @ move)) @ self._A)
