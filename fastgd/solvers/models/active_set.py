"""Minimises a dense quadratic plus an L1 penalty and bounds, and lands on their kinks exactly.

Coordinate descent finds which coefficients are off their kinks, unless columns are correlated. Then
those with the largest gradients become *members* in batches, as in Lawson and Hanson's method, and a linear
solve moves them all until one reaches a kink. Its factor is updated as they come and go, and is kept.
"""

import numpy as np

from ...compiler import Array
from ...kernels.buffers import pad
from ...kernels.coordinate import add_product, sweep
from ...kernels.triangular.support import (
    BATCH,
    BROKEN,
    BY_LAPACK,
    DONE,
    Factor,
    Quadratic,
    append,
    descend,
    find_inverse_diagonal,
    is_cheap_update,
    remove,
)
from ...penalty import EPS, Penalty

MAX_CALLS, MAX_SWEEPS = 1000, 30
SETTLED, CRAWLING = 1e-10, 0.7  # a sweep's squared move, as a share of the first and of the last


def _empty_factor(room: int) -> Factor:
    width = (room + 24) // 16 * 16 + 8  # not a power of two, or rows would compete for the same cache sets
    return Factor(np.zeros((room, width)), np.empty(room), np.empty(room, np.int64), np.zeros(1, np.int64))


class ActiveSet:
    """For a `hessian` with a unit diagonal. Between calls it may gain rows and columns."""

    def __init__(self, hessian: Array) -> None:
        self.hessian, self._factor, self._ridge = hessian, _empty_factor(0), 4 * EPS * BATCH

    @property
    def members(self) -> Array:
        return self._factor.members[: self._factor.size[0]]

    def _factorise(self, members: Array) -> None:
        """The ridge makes a dependent set of columns take a long step, which drives one of them out."""
        from scipy.linalg import lapack

        size, block = len(members), self.hessian[members].take(members, axis=1)
        for self._ridge in 4 * EPS * max(size, BATCH) * np.logspace(0, 14, 8):
            np.fill_diagonal(block, 1 + self._ridge)
            root, failed = lapack.dpotrf(block.T, lower=True)
            if not failed:
                break
        self._factor = U, pivots, order, sizes = _empty_factor(min(2 * size + BATCH, len(self.hessian)))
        np.divide(root.T, root.diagonal()[:, None], out=U[:size, :size])
        np.fill_diagonal(U, 0)
        pivots[:size], order[:size], sizes[0] = root.diagonal() ** 2, members, size

    def choose(self, wanted: Array) -> None:
        """Makes these the members, with the newcomers last."""
        members, is_wanted = self.members.copy(), np.zeros(len(self.hessian), bool)
        is_wanted[wanted] = True
        (leaving,) = np.nonzero(~is_wanted[members])
        staying, is_wanted[members] = members[is_wanted[members]], False
        new = wanted[is_wanted[wanted]]
        if is_cheap_update(len(new) + len(leaving), size := len(wanted)):
            for place in leaving[::-1]:
                remove(self._factor, place, np.zeros(self._factor.U.shape[1]))
            if size > len(self._factor.U):
                larger, kept = _empty_factor(2 * size), len(staying)
                larger.U[:kept, :kept], larger.size[0] = self._factor.U[:kept, :kept], kept
                larger.pivots[:kept], larger.members[:kept] = self._factor.pivots[:kept], staying
                self._factor = larger
            if append(self._factor, self.hessian, new, self._ridge):
                return
        self._factorise(np.append(staying, new))

    def slope_at(self, gradient: Array, move: Array) -> Array:
        add_product(self.hessian, move, slope := pad(gradient))
        return slope[: len(gradient)]

    def _by_sweeps(self, problem: Quadratic) -> Quadratic:
        """Runs coordinate descent, and returns its input if that stalls."""
        z, slope, moves = problem.z.copy(), problem.slope.copy(), []
        for count in range(MAX_SWEEPS):
            moves.append(sweep(self.hessian, slope, z, problem.l1, problem.low, problem.high))
            if moves[-1] <= SETTLED * moves[0]:
                break
            if count > 3 and moves[-1] > CRAWLING * moves[-2]:
                return problem
        return problem._replace(z=z, slope=slope)

    def minimise(self, gradient: Array, start: Array, kinks: Penalty, factor: float = 1.0) -> Array:
        """`gradient` is the quadratic's at `start`. `kinks` has arrays, and `factor` scales its `l1`."""
        kinks = kinks if factor else kinks.times(0.0, 0.0)  # only then do the kinks move
        problem = Quadratic(self.hessian, start.copy(), pad(gradient), factor * kinks.l1, *kinks.fields[2:])
        if not np.count_nonzero(start):
            problem = self._by_sweeps(problem)
        loose, new = ~kinks.at_kink(problem.z), np.empty(len(start), np.int64)
        members = self.members
        if not 0 < np.count_nonzero(loose) == len(members) == np.count_nonzero(loose[members]):
            self.choose(np.flatnonzero(loose))
        for _ in range(MAX_CALLS):
            status = descend(self._factor, problem, self._ridge, new)
            if status == DONE:
                break
            if status == BROKEN:
                self._factorise(self.members.copy())
            elif status > 0:
                self.choose(np.append(self.members, new[:status]))
        return problem.z

    def inverse_diagonal(self) -> Array:
        """Of the Hessian on the members."""
        if (size := len(self.members)) ** 3 < BY_LAPACK:
            find_inverse_diagonal(self._factor, diagonal := np.zeros(size))
            return diagonal
        from scipy.linalg import lapack

        inverse = lapack.dtrtri(self._factor.U[:size, :size].T, lower=True, unitdiag=True)[0]
        np.fill_diagonal(inverse, 1)
        return np.einsum("ij,ij,i->j", inverse, inverse, 1 / self._factor.pivots[:size])
