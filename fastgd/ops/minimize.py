"""`minimize`."""

import math
from typing import Any

import numpy as np

from ..arguments.arrays import check_theta, may_overlap, updatable
from ..arguments.numbers import non_negative, whole
from ..arguments.sources import as_source, is_dask
from ..arguments.sparse import is_sparse
from ..arguments.targets import check_weight, checked_loss
from ..compiler import Array, jitable, public_kernel, twin
from ..compiler.inlining import constant, refusal
from ..data.dense import DenseRows
from ..data.summary import rounding_of
from ..errors import refuse
from ..kernels.small.errors import CLASSIC, NONE
from ..kernels.small.fits import FINAL_COST, MAX_FEATURES, NO_WEIGHT, REPORT, STATUS, Results, fit_one
from ..kernels.small.newton import EPS, Options
from ..kernels.steps import no_values
from ..losses import Loss
from .passes import holds_csr

MAX_CONDITION = 1e11  # the Hessian's rounding then changes a gap by under a thousandth
_DENSE_ONLY = "minimize takes dense rows in memory; for sparse, Dask or GPU data, use fit"


def _check_loss(loss: Any, stderr: bool, error: Any) -> None:
    """Of a loss, or in a twin of its class."""
    if loss.has_kink or loss.couples_outputs:
        raise error(f"minimize needs a smooth loss of one output; for {loss.loss_name} loss, use fit")
    if stderr and loss.dispersion is Loss.dispersion:
        raise error(
            f'{loss.loss_name} loss is no likelihood, so it has no stderr; use fit with covariance="robust"'
        )


def _check_request(X: Any, loss: Loss, stderr: Any) -> None:
    _check_loss(type(loss), stderr is not None, ValueError)
    if is_sparse(X) or is_dask(X):
        raise TypeError(_DENSE_ONLY)


@twin(_check_request)
def _check_request_types(X: Any, loss: Any, stderr: Any) -> Any:
    _check_loss(loss.instance_class, hasattr(stderr, "dtype"), refusal)
    if holds_csr([X]):
        raise refusal(_DENSE_ONLY)
    return constant(None)


def _rounding(rows: Any) -> Array:
    """For each column, or one for all."""
    if not isinstance(rows, DenseRows):
        raise TypeError(_DENSE_ONLY)
    return np.atleast_1d(rows.rounding)


@twin(_rounding)
def _rounding_of_type(rows: Any) -> Any:
    return constant(np.array([rounding_of(np.dtype(str(rows[0].dtype)))]))


def _explain(rows: Any) -> None:
    rows.check_finite()
    raise ValueError(
        "the cost is not finite: y or the offset is so large that it overflows; change their units"
    )


@twin(_explain)
def _explains_nothing(rows: Any) -> Any:
    return constant(None)


@jitable
def _checked_stderr(stderr: Any, theta: Array, l2: float) -> Array:
    if stderr is None:
        return no_values()
    errors = updatable("stderr", stderr)
    if len(errors) != len(theta) or may_overlap(errors, theta):
        refuse(
            "stderr must be an array of its own, as long as theta",
            "{} values for {}",
            len(errors),
            len(theta),
        )
    if l2:
        refuse("stderr is for fits with no l2; leave that out, or bootstrap", "l2={}", l2)
    return errors


def _gave_nan(result: tuple[float, bool]) -> bool:
    return math.isnan(result[0])


@public_kernel(failed=_gave_nan)
def minimize(
    X: Any,
    y: Any,
    theta: Array,
    *,
    loss: Any = "squared",
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float = 1e-10,
    max_iter: int = 100,
    stderr: Array | None = None,
) -> tuple[float, bool]:
    """The whole fit of a small dense problem, on raw data, from Python or inside `@njit`.

    It never warns. Where it has no proof, as for a level with no events, `converged` is False.

    Parameters
    ----------
    X : array or table of shape (m, n), with n at most 256
    y : array of shape (m,)
    theta : writable float array of shape (n + 1,) or (n,)
        The start, however poor. It gets the best point that was found.
    loss : str or loss object
        Any smooth one of one output.
    l2, sample_weight, offset, tol, max_iter
        As in `fit`.
    stderr : writable float array like `theta`, optional
        Gets the classic standard errors: NaN where `fit`'s are, and all NaN without `converged`.

    Returns
    -------
    cost : float
        J at `theta`. In compiled code it is NaN if the data is not finite, and nothing has changed.
    converged : bool
        `fit`'s promise.

    Examples
    --------
    >>> theta = np.zeros(2)
    >>> cost, converged = fastgd.minimize([0, 0, 1, 1], [1, 3, 6, 10], theta, loss="poisson")
    >>> converged, np.exp(theta).round(9)
    (True, array([2., 4.]))
    """
    formula, values = checked_loss(loss), updatable("theta", theta)
    _check_request(X, formula, stderr)
    ridge, share, most = non_negative("l2", l2), non_negative("tol", tol), whole("max_iter", max_iter)
    if most < 0:
        refuse("max_iter must be at least 0", "{}", most)
    rows: Any = as_source(X, (y, sample_weight, offset), formula, True, None)
    check_theta(values, rows.n_features)
    if rows.n_features > MAX_FEATURES:
        refuse("minimize takes at most 256 features; for more, use fit", "{}", rows.n_features)
    results = Results(values, _checked_stderr(stderr, values, ridge), np.empty(REPORT))
    precision = EPS if values.itemsize == 8 else 2.0**-23
    options = Options(
        ridge, share if stderr is None else min(share, 1e-10), min(most, 1 << 40), MAX_CONDITION, precision
    )
    rounding = _rounding(rows)
    fit_one(
        rows.X,
        rows.targets,
        rounding,
        formula,
        options,
        NONE if stderr is None else CLASSIC,
        results,
        no_values(),
    )
    if results.report[STATUS] == NO_WEIGHT:
        check_weight(0.0)
    if not math.isfinite(results.report[FINAL_COST]):
        _explain(rows)
        return math.nan, False
    return float(results.report[FINAL_COST]), bool(results.report[STATUS] > 0)
