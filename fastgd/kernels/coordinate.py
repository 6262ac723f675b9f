"""Coordinate descent on a dense quadratic with an L1 penalty and bounds."""

from ..compiler import Buffer, Input, inline, kernel, simd


@inline
def soft_threshold(value: float, l1: float) -> float:
    return value - min(max(value, -l1), l1)


@inline
def _add_row(hessian: Input, j: int, factor: float, slope: Buffer) -> None:
    n, zero = len(hessian), simd.zeros(slope)
    for k in range(0, n, simd.lanes(zero)):
        row = simd.load(hessian, (j, k), zero, n - k)
        simd.store(slope, k, simd.multiply_add(row, factor, simd.load(slope, k, zero)))


@kernel
def sweep(hessian: Input, slope: Buffer, z: Buffer, l1: Buffer, low: Buffer, high: Buffer) -> float:
    """Updates `z`, and the padded `slope` there, for a unit diagonal. Returns the move's squared norm."""
    moved = 0.0
    for j in range(len(z)):
        best = min(max(soft_threshold(z[j] - slope[j], l1[j]), low[j]), high[j])
        if best != z[j]:
            _add_row(hessian, j, best - z[j], slope)
            moved, z[j] = moved + (best - z[j]) * (best - z[j]), best
    return moved


@kernel
def add_product(hessian: Input, move: Buffer, slope: Buffer) -> None:
    """`slope += hessian @ move`, for a padded slope, at the price of the entries that move."""
    for j in range(len(move)):
        if move[j]:
            _add_row(hessian, j, move[j], slope)
