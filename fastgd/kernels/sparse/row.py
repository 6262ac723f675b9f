"""One sparse row at a time."""

import math
from typing import NamedTuple

import numpy as np

from ...compiler import Array, Input, Output, simd, small_kernel
from ...losses import Loss
from ..steps import RowStep
from ..sums import intercept_of, weighted_loss


class SparseRow(NamedTuple):
    """One sparse row, for `sgd_step` and `predict_row`. Compiled code can build and pass it.

    Parameters
    ----------
    data : array of numbers
    indices : array of int
        The column of each, from 0. They may be unsorted, and repeated ones are summed.
    n_features : int

    Examples
    --------
    >>> x = fastgd.SparseRow(np.array([2.0]), np.array([3]), n_features=5)
    >>> fastgd.predict_row(x, np.arange(5.0))
    6.0
    """

    data: Array
    indices: Array
    n_features: int


SparseRow.__module__ = "fastgd"


@small_kernel
def predict_sparse(x: SparseRow, theta: Input) -> float:
    h, x0 = 0.0, len(theta) - x.n_features
    for k in range(len(x.data)):
        h += np.float64(x.data[k]) * theta[np.uint64(x0 + np.int64(x.indices[k]))]
    return h + intercept_of(theta, x.n_features)


@small_kernel
def is_rising(indices: Input) -> bool:
    rising = True
    for k in range(1, len(indices)):
        rising &= indices[k] > indices[k - 1]
    return rising


@small_kernel
def step_distinct(x: SparseRow, y: float, theta: Output, loss: Loss, step: RowStep) -> float:
    """A plain step with no penalty, for distinct columns. Returns h, or NaN and leaves `theta` as it was."""
    h, x0 = predict_sparse(x, theta) + step.offset, len(theta) - x.n_features
    factor = -step.lr * weighted_loss(loss, h, y, step.weight)[1]
    intercept = theta.dtype.type(intercept_of(theta, x.n_features) + factor * x0)
    fault = (h * 0 + y * 0) + intercept * 0
    for writing in range(2):
        for k in range(len(x.data)):
            j = np.uint64(x0 + np.int64(x.indices[k]))
            coef = theta.dtype.type(simd.multiply_add(np.float64(x.data[k]), factor, np.float64(theta[j])))
            fault += coef * 0
            if writing:
                theta[j] = coef
        if math.isnan(fault):
            return math.nan
    if x0:
        theta[0] = intercept
    return h


@small_kernel
def add_to_dense(data: Input, indices: Input, dense: Output) -> None:
    for k in range(len(data)):
        dense[indices[k]] += data[k]
