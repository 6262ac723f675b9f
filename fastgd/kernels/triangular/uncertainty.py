"""The inverse of the matrix A = UᵀDU that a state of `triangular.rls` holds."""

import math

import numpy as np

from ...compiler import Buffer, Input, inline, kernel, simd
from ...compiler.views import as_matrix
from .rls import EXTRA, HEADER, INVERSE_PIVOTS, LAST, WEIGHT, X0, width_of
from .triangle import LANES

ROOM = 4096 + LANES  # a row of the largest state


@inline
def _has_prior(M: Input, x0: int) -> bool:
    found = True
    for j in range(x0, len(M) - EXTRA):
        found &= M[INVERSE_PIVOTS, j] > 0
    return found


@kernel
def variance(x: Input, state: Input, length: int) -> float:
    """Solves Uᵀr = x, centred if there is an intercept. The variance is then Σ r² / D."""
    M, x0 = as_matrix(state, HEADER, length + EXTRA, width_of(length)), length - len(x)
    r, zero = simd.on_stack(ROOM, 0.0), simd.zeros(0.0)
    if not _has_prior(M, x0):
        return math.inf
    simd.store(r, M.shape[1] - LANES, zero)
    total, r[0] = 1 / state[WEIGHT] if x0 else 0.0, 0.0
    for j in range(x0, length):
        r[j] = (x[j - 1] - M[LAST, j]) - M[0, j] if x0 else x[j]
    for a in range(x0, length):
        residual = r[a]
        total += residual * M[INVERSE_PIVOTS, a] * residual
        for b in range((a + 1) // LANES * LANES, length, LANES):
            simd.store(r, b, simd.multiply_add(simd.load(M, (a, b), zero), -residual, simd.load(r, b, zero)))
    return total


@kernel
def fill_covariance(state: Input, C: Buffer) -> None:
    """`C` starts as zeros. From the last row up, C = D⁻¹U⁻ᵀ + (I − U)·C, whose first term is triangular."""
    length, x0 = len(C), int(state[X0] == 1)
    M = as_matrix(state, HEADER, length + EXTRA, width_of(length))
    for a in range(length - 1, -1, -1):
        row, diagonal = C[a, a + 1 :], 1 / state[WEIGHT] if a < x0 else M[INVERSE_PIVOTS, a]
        for k in range(a + 1, length):
            held, other = M[a, k] + (M[LAST, k] if a < x0 else 0.0), C[k, a + 1 :]
            for b in range(np.uint64(len(row))):
                row[b] -= held * other[b]
        for k in range(a + 1, length):
            diagonal -= (M[a, k] + (M[LAST, k] if a < x0 else 0.0)) * C[a, k]
            C[k, a] = C[a, k]
        C[a, a] = diagonal
    for a in range(0 if _has_prior(M, x0) else length):
        for b in range(length):
            C[a, b] = math.inf
