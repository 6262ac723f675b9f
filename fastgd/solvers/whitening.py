"""Inverts a Hessian that may be singular, or too ill-conditioned for its own digits.

Moments square the condition number, so the weak directions of a Hessian are lost in the rounding
of its strong ones. Measured again on the rows, on their own, they come out as accurately as a QR
factorisation would give them, and at the price of just those directions.
"""

from collections.abc import Callable

import numpy as np

from ..compiler import Array

TRUSTED = 1e-9  # eigenvalues, as a share of the largest of their measurement
USABLE = 1e-13  # the same, where there is no second measurement
FLOOR = 1e-13  # columns count as dependent in a direction whose norm is under this share of their spread
Remeasure = Callable[[Array], tuple[Array, Array]]  # V -> HV and VᵀHV


def whiten(hessian: Array, noise: Array, remeasure: Remeasure | None) -> Array:
    """A basis T with TᵀHT = I, of all directions in which the columns are not dependent.

    H has a unit diagonal, and `noise` is the size of each column's rounding on that scale.
    """
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(hessian) if len(hessian) else (hessian, True)
    basis = None if failed else lapack.dtrtri(factor)[0]
    if basis is None or not np.square(basis).sum() < 1 / TRUSTED:
        basis = _by_eigenvalues(hessian, remeasure)
    blur = basis * noise[:, None]
    if np.square(blur).sum() < 1:
        return basis
    _, sizes, directions = np.linalg.svd(blur, full_matrices=False)
    return basis @ directions[sizes < 1].T


def _by_eigenvalues(hessian: Array, remeasure: Remeasure | None) -> Array:
    n = len(hessian)
    strong, weak, block, largest = np.empty((n, 0)), np.eye(n), hessian, 0.0
    for _ in range(5):
        values, vectors = np.linalg.eigh(block)
        largest = max(largest, values.max(initial=0))
        trusted = values > max((TRUSTED if remeasure else USABLE) * largest, FLOOR**2)
        weak = weak @ vectors
        strong, weak = np.hstack([strong, weak[:, trusted] / np.sqrt(values[trusted])]), weak[:, ~trusted]
        if remeasure is None or not weak.size or TRUSTED * largest <= FLOOR**2:
            break
        cross, block = remeasure(weak)
        overlap = strong.T @ cross
        # Taking out the strong directions cancels, and they are orthonormal to some 7 digits only.
        largest = 1e4 * np.square(overlap).sum(axis=0).max()
        weak, block = weak - strong @ overlap, block - overlap.T @ overlap
    return strong
