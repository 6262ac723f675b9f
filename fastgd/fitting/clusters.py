"""Clusters of rows whose errors may be correlated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arguments.groups import checked_labels, numbered
from ..compiler import Array
from ..data.rows import Rows


@dataclass(frozen=True, eq=False)
class Clustered:
    """A `covariance` for `fit` that allows for any correlation among the rows of a cluster.

    It is G/(G − 1)·H⁻¹(Σ s·sᵀ)H⁻¹, where s sums the rows' gradients over one of the G clusters.

    Parameters
    ----------
    labels : array of shape (m,), or str
        Each row's cluster, or the name of a column of X. That is no feature, unless `categorical` lists it.

    Examples
    --------
    >>> firms = fastgd.Clustered(["a", "a", "b", "b", "c", "c"])
    >>> fastgd.fit([0, 1, 0, 1, 0, 1], [1, 2, 2, 5, 3, 5], covariance=firms).stderr.round(3)
    array([0.577, 0.577])
    """

    __module__ = "fastgd"
    labels: Any


def cluster_numbers(clusters: Clustered, rows: Any) -> tuple[Array, int]:
    """Each row's, and how many clusters have weight."""
    if not isinstance(rows, Rows):
        raise TypeError('Clustered needs rows in memory; for chunks or Dask, use covariance="robust"')
    numbers = numbered("labels", checked_labels("labels", clusters.labels, rows.n_rows))[1]
    if (count := np.count_nonzero(np.bincount(numbers[rows.counted]))) < 2:
        raise ValueError("Clustered needs at least 2 clusters with weight, but its labels give only 1")
    return numbers, int(count)


def score_products(rows: Rows, numbers: Array, centre: Array) -> Array:
    """Σ s·sᵀ over the clusters, where s is the sum of w·(1, x − centre) over the rows of one."""
    import scipy.sparse

    def adder(part: Rows, clusters: Array, count: int) -> Any:
        return scipy.sparse.csc_array(
            (part.weights, clusters, np.arange(part.n_rows + 1)), (count, part.n_rows)
        )

    count = int(numbers.max()) + 1
    totals = np.bincount(numbers, rows.weights, count)[:, None]
    if (sparse := rows.as_sparse()) is None:
        sums, rest = np.zeros((count, rows.n_features)), np.zeros(rows.n_features)
        for piece in rows.pieces(rows.n_features):
            present, clusters = np.unique(numbers[piece.first_row :][: piece.n_rows], return_inverse=True)
            sums[present] += adder(piece, clusters, len(present)) @ (piece.dense_rows(slice(None)) - centre)
        scores = np.hstack([totals, sums])
        products = scores.T @ scores
    else:  # most of the centre is taken off afterwards, as it would fill in the zeros
        origin, rest = sparse.split(centre)
        scores = scipy.sparse.hstack([totals, adder(rows, numbers, count) @ sparse.matrix(origin)]).tocsr()
        products = (scores.T @ scores).toarray()
    products[1:] -= np.outer(rest, products[0])
    products[:, 1:] -= np.outer(products[:, 0], rest)
    return products
