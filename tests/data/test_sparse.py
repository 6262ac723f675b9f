import copy

import numpy as np
import pytest
import scipy.sparse as sp

import fastgd
from fastgd import SGD, reference

from ..helpers import LOSSES, close, random_problem, regression, targets, traced

pytestmark = pytest.mark.usefixtures("interpreted")


def _wide_indices(X):
    A = sp.csr_array(X)
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    return A


def _repeated_and_unsorted(X):
    A = sp.csr_array(X)
    rows = [
        np.r_[start:stop, stop - 1 : start - 1 : -1]
        for start, stop in zip(A.indptr, A.indptr[1:], strict=False)
    ]
    entries = np.concatenate(rows)
    return sp.csr_array((A.data[entries] / 2, A.indices[entries], 2 * A.indptr), shape=A.shape)


FORMATS = [sp.csr_array, sp.csr_matrix, sp.csc_array, sp.coo_array, sp.bsr_array, sp.lil_array, sp.dok_array]
formats = pytest.mark.parametrize("convert", [*FORMATS, _wide_indices, _repeated_and_unsorted])


def thinned(rng, X):
    X = X * (rng.random(X.shape) < 0.4)
    X[[0, 5, -1]], X[:, 2] = 0, 0
    return X


@formats
@pytest.mark.parametrize("loss", LOSSES)
def test_kernels_give_the_dense_result(rng, convert, loss):
    X, y, w, theta = random_problem(rng, 150, 12)
    X = thinned(rng, X)
    A = convert(X)
    for start, options in [
        (theta, {"loss": loss}),
        (theta[1:], {"loss": loss, "l2": 0.3, "sample_weight": w}),
    ]:
        close(fastgd.predict(A, start), reference.predict(X, start))
        close(fastgd.cost(A, y, start, **options), reference.cost(X, y, start, **options))
        close(fastgd.gradient(A, y, start, **options), reference.gradient(X, y, start, **options))
        for batch_size in (1, 7):
            ours, theirs = start.copy(), start.copy()
            options |= {"order": rng.integers(150, size=100), "batch_size": batch_size}
            close(
                fastgd.sgd_epoch(A, y, ours, 0.05, **options),
                reference.sgd_epoch(X, y, theirs, 0.05, **options),
            )
            close(ours, theirs)


@pytest.mark.parametrize("l2", [20, 30])
def test_lazy_decay_by_a_factor_of_zero_or_less(rng, l2):
    X, y, _, theta = random_problem(rng, 40, 12)
    X, ours = thinned(rng, X), theta.copy()
    fastgd.sgd_epoch(sp.csr_array(X), y, ours, 0.05, l2=l2, sampling="cyclic")
    reference.sgd_epoch(X, y, theta, 0.05, l2=l2, sampling="cyclic")
    close(ours, theta)


@formats
@pytest.mark.parametrize("loss", LOSSES)
def test_fit_gives_the_dense_result_and_leaves_the_matrix_alone(rng, convert, loss):
    X, y = regression(rng)
    X, y, w = thinned(rng, X), targets(y, loss), rng.integers(3, size=len(y))
    A = convert(X)
    before = copy.deepcopy(A)
    for penalty in [{}, {"l1": 0.01, "l2": 0.1}]:
        options = {"loss": loss, "sample_weight": w} | penalty
        close(fastgd.fit(A, y, **options).theta, fastgd.fit(X, y, **options).theta, 1e-7)
    for solver in ("batch", SGD(rng=0)):
        assert fastgd.fit(A, y, solver=solver, loss=loss, l2=0.1).converged
    if A.format == "csr":
        np.testing.assert_array_equal([A.data, A.indices], [before.data, before.indices])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_other_dtypes(rng, dtype):
    X, y = thinned(rng, rng.integers(100, 127, (60, 4))).astype(dtype), rng.random(60)
    close(fastgd.fit(sp.csc_array(X), y).theta, fastgd.fit(X, y).theta)


@pytest.mark.parametrize("solver", ["auto", "batch", SGD(rng=0)])
def test_a_timestamp_column_keeps_its_digits(rng, solver):
    X = np.c_[1.7e12 + np.arange(1000), rng.random(1000) < 0.1]
    y = 5 + 0.25 * np.arange(1000) + 80 * X[:, 1]
    close(fastgd.fit(sp.csr_array(X), y, solver=solver, tol=1e-10).coef, [0.25, 80], 1e-4)


def test_a_full_set_of_dummies(rng):
    level, effects = rng.integers(30, size=2000), rng.normal(size=30)
    X = sp.csr_array((np.ones(2000), level, np.arange(2001)))
    close(fastgd.fit(X, effects[level]).predict(X), effects[level])


@pytest.mark.parametrize("solver", ["auto", "batch", SGD(rng=0)])
def test_wide_data_is_never_made_dense(rng, solver):
    m, n = 300_000, 30_000
    columns = np.sort(rng.integers(n // 10, size=(m, 10)) * 10 + np.arange(10)).ravel()
    X, coef = sp.csr_array((rng.normal(size=10 * m), columns, 10 * np.arange(m + 1))), rng.normal(size=n)
    y = X @ coef + 3
    model, peak = traced(fastgd.fit, X, y, solver=solver)
    assert peak < 100e6
    assert np.mean((model.theta - np.r_[3, coef]) ** 2) < 0.01


@pytest.mark.parametrize(
    ("convert", "field", "place", "value"),
    [
        (sp.csr_array, "indices", 2, 3),
        (sp.csr_array, "indices", 0, -1),
        (sp.csr_array, "indptr", 1, 99),
        (sp.csr_array, "indptr", -1, 99),
        (sp.csr_array, "indptr", 0, -5),
        (sp.csc_array, "indices", 1, 10**9),
        (sp.bsr_array, "indices", 0, 10**9),
        (sp.coo_array, "row", 1, 10**9),
    ],
)
def test_damaged_indices_are_refused(convert, field, place, value):
    A = convert(np.ones((4, 3)))
    getattr(A, field)[place] = value
    for call in (
        lambda: fastgd.sgd_epoch(A, np.ones(4), np.zeros(3), 0.1),
        lambda: fastgd.fit(A, np.ones(4)),
    ):
        with pytest.raises(ValueError, match="damaged"):
            call()


def test_nan_is_located():
    A, theta = sp.csr_array([[0, 0], [1, 0], [0, 0], [2, np.nan]]), np.zeros(2)
    for call in (lambda: fastgd.sgd_epoch(A, np.ones(4), theta, 0.1), lambda: fastgd.fit(A, np.ones(4))):
        with pytest.raises(ValueError, match="X column 1 has NaN in row 3"):
            call()
    assert not theta.any()
