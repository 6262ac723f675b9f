"""Tries to get a false `converged`.

`python -m tests.solvers.attack N [ROUTE ...]` runs N seeds of everything.
"""

import collections
import concurrent.futures
import itertools
import sys
import types
import warnings

import numpy as np
import pytest
import scipy.sparse

from fastgd import SGD, Chunks, ConvergenceWarning, Quantile, fit, minimize
from fastgd.data.source import Source

from ..problems import DIRT, OTHER_LOSSES, draw, draw_dirty, has_kink, with_categories, with_loss


def is_far_too_large(case, model, rivals, allowance):
    """Whether much smaller coefficients do as well. Each counts by how far it can move h."""
    X, reach = (
        case.X[case.shares > 0].astype(float),
        1 + case.of_residual * abs(case.y[case.shares > 0]).max(),
    )
    if case.huge or len(X) <= X.shape[1]:  # with so few rows, any exact fit is as good as another
        return False
    costs, coefs = rivals
    sizes = [reach + (np.abs(coef) * np.ptp(X, axis=0)).max() for coef in (model.coef, *coefs)]
    return sizes[0] > 1000 * np.min(sizes[1:], where=costs <= np.nanmin(costs) + allowance, initial=np.inf)


def gap_and_allowance(case, model, tol, rivals=None):
    X = np.where(case.shares[:, None] > 0, case.X, 0).astype(float)
    real = type(case)(**vars(case) | {"X": X}).rows(case.shares > 0)
    with np.errstate(all="ignore"):
        gap, baseline = (
            real.cost(model.intercept, model.coef) - np.nanmin((rivals or case.rivals(model))[0]),
            real.baseline(),
        )
        blur = 1e-15 * (abs(model.intercept) + np.abs(X) @ np.abs(model.coef.T)).max()  # of h, in float64
    unit = (
        min(baseline, real.cost(model.intercept, model.coef)) if isinstance(case.loss, Quantile) else baseline
    )
    return gap, tol * unit + has_kink(case.loss) * min(blur, 1e-6 * baseline) + (
        case.slack + 1e-14
    ) * baseline + min(blur**2, 1e-6 * baseline) + 1e-14 * (baseline < 1e-14)


def checked_fit(case, tol, X=None, **options):
    """Fails on a false promise or a silent failure."""
    data, options = (case.X if X is None else X, case.y), case.options | options
    if isinstance(X, Chunks):
        data, options["sample_weight"] = (X,), None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = fit(*data, tol=tol, **options)
    assert len(caught) == (not model.converged)
    return _judged(case, model, tol)


def minimized(case, tol, seed):
    """The same for the compiled kernel, from 0 or from a wild start."""
    rng, n = np.random.default_rng(seed), case.X.shape[1]
    theta = rng.normal(size=n + case.intercept) * rng.choice([0, 0, 1, 1e9])
    options = {"loss": case.loss, "l2": case.l2, "sample_weight": case.w, "tol": tol}
    _, converged = minimize(case.X, case.y, theta, **options)
    model = types.SimpleNamespace(
        theta=theta, coef=theta[-n:], intercept=theta[:-n].sum(), converged=converged
    )
    return _judged(case, model, tol)


def _judged(case, model, tol):
    assert np.isfinite(model.theta).all()
    np.testing.assert_array_equal(model.coef, model.coef.clip(*case.penalty[2:]))
    if model.converged:
        with np.errstate(all="ignore"):
            gap, allowance = gap_and_allowance(case, model, tol, rivals := case.rivals(model))
            assert gap <= allowance, "a false promise"
            assert not is_far_too_large(case, model, rivals, allowance), "runaway coefficients"
    return model


def keeps_promise(case, tol, X=None, **options):
    return checked_fit(case, tol, X, **options).converged


def _chunks(case):
    parts = [a for a in (case.X, case.y, case.w) if a is not None]
    return Chunks(
        lambda: [tuple(a[rows] for a in parts) for rows in (slice(2), slice(2, 30), slice(30, None))]
    )


def _sparse(case):
    return scipy.sparse.csr_array(case.X)


# How the data is held, the tolerances to take in turn, and the options.
ROUTES = {
    "auto": (lambda case: case.X, [1e-10, 1e-3, 0.05], {}),
    "minimize": (None, [1e-10, 1e-10, 1e-3], {}),
    "sparse": (_sparse, [1e-10, 1e-4], {}),
    "chunks": (_chunks, [1e-10, 1e-4], {}),
    "wide": (lambda case: case.X, [1e-10, 1e-4, 0.01], {"max_iter": 100}),
    "wide sparse": (_sparse, [1e-4, 1e-10], {"max_iter": 100}),
    "coded": (None, [1e-10, 1e-4], {}),
    "wide coded": (None, [1e-10, 1e-4], {"max_iter": 100}),
    "batch": (lambda case: case.X, [1e-6, 1e-2], {"solver": "batch", "max_iter": 300}),
    "sparse batch": (_sparse, [1e-2, 1e-6], {"solver": "batch", "max_iter": 100}),
    "sgd": (lambda case: case.X, [1e-3, 0.05], {"solver": SGD(rng=0), "max_iter": 40}),
    "chunked sgd": (_chunks, [0.05, 1e-3], {"solver": SGD(rng=0), "max_iter": 15}),
}


def attack(kind, route, seed, loss=None):
    """Returns "converged", or for a fit that warned, whether that was "needless" or "needed"."""
    hold, tolerances, options = ROUTES[route]
    smooth, tol = "sgd" in route or route == "minimize", tolerances[seed % len(tolerances)]
    case = draw(seed, smooth) if kind == "clean" else draw_dirty(seed, kind, smooth)
    if loss:
        case = with_loss(case, loss, seed)
        if has_kink(case.loss):
            tol = max(tol, 1e-6)
    case, held = with_categories(case, seed) if "coded" in route else (case, hold and hold(case))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastgd.solvers.relax.rounded.NEAR_ROWS", 7)  # so that these few rows are pooled too
        patch.setattr("fastgd.solvers.relax.rounded.NEAR_ROWS_PER_FEATURE", 4)
        if "wide" in route:
            patch.setattr(Source, "max_narrow", 0)
            patch.setattr("fastgd.data.sparse.SparseRows.max_narrow", 0)
            patch.setattr("fastgd.data.coded.CodedRows.max_narrow", 0)
            if seed % 4 > 1:  # or so few columns would always leave a Hessian within reach
                patch.setattr("fastgd.solvers.survey.MAX_OTHERS", -1)
        model = minimized(case, tol, seed) if route == "minimize" else checked_fit(case, tol, held, **options)
    if model.converged:
        return "converged"
    gap, allowance = gap_and_allowance(case, model, tol)
    return "needless" if gap <= allowance else "needed"


def can_run(route, loss, kind="clean"):
    if route == "minimize":
        return loss not in ("quantile", "hinge", "softmax") and "each coefficient" not in kind
    if "coded" in route:  # levels are never standardised, as the judge's dummies would be
        return "each coefficient" not in kind
    return not ("batch" in route and loss in ("quantile", "hinge"))


def _outcome(job):
    try:
        return attack(*job)
    except Exception as error:
        print(job, repr(error)[:150])
        return "FALSE" if "false promise" in str(error) else "RUNAWAY" if "runaway" in str(error) else "ERROR"


if __name__ == "__main__":
    cases = itertools.product(["clean", *DIRT], sys.argv[2:] or ROUTES, range(int(sys.argv[1])))
    jobs = [
        (*case, loss) for case in cases for loss in (None, *OTHER_LOSSES) if can_run(case[1], loss, case[0])
    ]
    with concurrent.futures.ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(_outcome, jobs, chunksize=20))
    for axis in (0, 1, 3):
        counts = collections.defaultdict(collections.Counter)
        for job, outcome in zip(jobs, outcomes, strict=True):
            counts[job[axis]][outcome] += 1
        print(*(f"{name!s:26}{dict(sorted(count.items()))}" for name, count in counts.items()), "", sep="\n")
    print(len(jobs), dict(collections.Counter(outcomes)))
