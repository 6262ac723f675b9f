"""Inverts a Hessian that may be singular, or too ill-conditioned for its own digits.

Moments square the condition number, so the weak directions of a Hessian are lost in the rounding
of its strong ones. Measured again on the rows, on their own, they come out as accurately as a QR
factorisation would give them, and at the price of just those directions.
"""

from collections.abc import Callable

import numpy as np

from ...compiler import Array

TRUSTED = 1e-9  # eigenvalues, as a share of the largest of their measurement
USABLE = 1e-13  # the same, where there is no second measurement
FLOOR = 1e-13  # columns count as dependent in a direction whose norm is under this share of their spread
LARGE = 1000  # columns, beyond which an eigendecomposition would keep Ctrl-C waiting for seconds
Remeasure = Callable[[Array], tuple[Array, Array]]  # V -> HV and VᵀHV


def whiten(hessian: Array, noise: Array, remeasure: Remeasure | None) -> tuple[Array, Array]:
    """A basis T with TᵀHT = I of all directions in which the columns are not dependent, and one of the rest.

    H has a unit diagonal, or had one before other columns were eliminated.
    `noise` is the size of each column's rounding on that scale.
    """
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(hessian) if len(hessian) else (hessian, True)
    basis = None if failed else lapack.dtrtri(factor)[0]
    dependent = np.empty((len(hessian), 0))
    if basis is None or not np.square(basis).sum() < 1 / TRUSTED:
        basis, dependent = _by_rank(hessian, remeasure)
    blur = basis * noise[:, None]
    if np.square(blur).sum() < 1:
        return basis, dependent
    if len(blur) <= LARGE:
        _, sizes, directions = np.linalg.svd(blur, full_matrices=False)
        return basis @ directions[sizes < 1].T, np.hstack([dependent, basis @ directions[sizes >= 1].T])
    factor, order = _pivoted_cholesky(blur.T @ blur, 1e-3)  # as few rows as there are blurred directions
    _, sizes, directions = np.linalg.svd(factor[:, order.argsort()], full_matrices=False)
    blurred = directions[sizes >= 1].T
    sharp = np.linalg.qr(blurred, mode="complete")[0][:, blurred.shape[1] :]
    return basis @ sharp, np.hstack([dependent, basis @ blurred])


def _pivoted_cholesky(matrix: Array, least: float) -> tuple[Array, Array]:
    """R and an order for which RᵀR is the reordered matrix, but for pivots under `least`."""
    from scipy.linalg import lapack

    factor, order, rank, _ = lapack.dpstrf(matrix, tol=least)
    return np.triu(factor[: rank * (matrix.diagonal().max() > least)]), order - 1


def _split(block: Array, share: float, largest: float) -> tuple[Array, Array, float]:
    """Returns a basis that whitens the strong directions, an orthonormal one of the rest, and `largest`.

    A direction is strong above `share` of the largest eigenvalue so far.
    """
    from scipy.linalg import solve_triangular

    if len(block) <= LARGE:
        values, vectors = np.linalg.eigh(block)
        largest = max(largest, values.max(initial=0))
        trusted = values > max(share * largest, FLOOR**2)
        return vectors[:, trusted] / np.sqrt(values[trusted]), vectors[:, ~trusted], largest
    largest = max(largest, np.abs(block).sum(axis=1).max())
    factor, order = _pivoted_cholesky(block, max(share * largest, FLOOR**2))
    rank, basis = len(factor), np.eye(len(block))
    basis[:rank, rank:] = -factor[:, rank:]
    basis[:rank] = solve_triangular(factor[:, :rank], basis[:rank])
    basis = basis[order.argsort()]
    return basis[:, :rank], np.linalg.qr(basis[:, rank:])[0], largest


def _by_rank(hessian: Array, remeasure: Remeasure | None) -> tuple[Array, Array]:
    share = TRUSTED if remeasure else USABLE
    strong, weak, largest = _split(hessian, share, 1.0)
    for _ in range(4):
        if remeasure is None or not weak.size or TRUSTED * largest <= FLOOR**2:
            break
        cross, block = remeasure(weak)
        overlap = strong.T @ cross
        weak = weak - strong @ overlap
        # Taking out the strong directions cancels, and they are orthonormal to some 7 digits only.
        found, rest, largest = _split(
            block - overlap.T @ overlap, share, 1e4 * np.square(overlap).sum(axis=0).max()
        )
        strong, weak = np.hstack([strong, weak @ found]), weak @ rest
    if len(hessian) > LARGE:  # as with eigenvectors, dependent columns are to share their coefficient
        strong -= weak @ (weak.T @ strong)
    return strong, weak
