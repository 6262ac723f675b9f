"""Each family of kernels against its reference, on arrays that end at a protected page.

It is short, so the stages of `.ci/run` that compile in another way run it. Its last test sees that no family
is left out.
"""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import fastgd
from fastgd import reference
from fastgd.arguments.sources import as_rows
from fastgd.kernels.buffers import pad

from .helpers import close, guarded, messy_csr, random_problem, run_python


def problem(rng, m, n, dtype=np.float64, order="C"):
    return [guarded(values, order=order) for values in random_problem(rng, m, n, dtype)]


def sparse(X):
    return fastgd.CSR(*map(guarded, messy_csr(X)[:3]), X.shape[1])


def both(name, *arguments, tol=1e-11, **options):
    """Calls a kernel and its reference, each on its own copies of the arrays. All must then agree."""
    outcomes = []
    for module in fastgd, reference:
        own = [guarded(a, order="CF"[np.isfortran(a)]) if type(a) is np.ndarray else a for a in arguments]
        rule = options.get("optimizer")
        state = {"state": guarded(fastgd.optimizer_state(rule, own[2]))} if rule else {}
        result = getattr(module, name)(*own, **options, **state)
        outcomes.append([result, *(a for a in own[:3] if type(a) is np.ndarray)])
    for ours, theirs in zip(*outcomes, strict=True):
        close(ours, theirs, tol)


@pytest.mark.parametrize(("n", "order"), [(3, "C"), (13, "C"), (37, "C"), (37, "F")])
@pytest.mark.parametrize(("dtype", "loss"), [(np.float64, "logistic"), (np.float32, "squared")])
def test_passes(rng, n, order, dtype, loss):
    (X, y, w, theta), tol = problem(rng, 1101, n, dtype, order), 100 * np.finfo(dtype).eps
    both("gradient", X, y, theta, loss=loss, sample_weight=w, tol=tol)
    both("predict", X, theta, tol=tol)


@pytest.mark.parametrize("hold", [np.asarray, sparse])
@pytest.mark.parametrize("rule", [None, fastgd.Adam(), fastgd.FTRL(0.01)])
def test_epochs_and_steps(rng, hold, rule):
    X, y, _, theta = problem(rng, 51, 11)
    order, x = fastgd.draw_order(51, rng=7), X[-1]
    for size in 1, 5:
        both("sgd_epoch", hold(X), y, theta, 0.01, order=order, optimizer=rule, batch_size=size)
    row = x if hold is np.asarray else fastgd.SparseRow(x, guarded(np.arange(11)[::-1]), 11)
    both("sgd_step", row, 1.0, theta, 0.01, optimizer=rule)


def test_a_few_rows_of_a_wide_sparse_matrix(rng):
    X = scipy.sparse.csr_array(rng.random((3, 5000)) < 0.002, dtype=float)
    both("sgd_epoch", X, np.ones(3), np.zeros(5001), 0.1, sampling="cyclic")


@pytest.mark.parametrize("order", "CF")
def test_large_data_on_threads(rng, order):
    fastgd.set_num_threads(2)
    X, y, _, theta = problem(rng, 60_001, 37, order=order)
    both("gradient", X, y, theta)
    visits, found = fastgd.draw_order(len(y), rng=0), [theta.copy(), theta.copy()]
    fastgd.sgd_epoch(X, y, found[0], 1e-3, order=visits)
    for part in np.array_split(visits, 20):
        fastgd.sgd_epoch(X[part], y[part], found[1], 1e-3, sampling="cyclic")
    close(*found)
    both("sgd_epoch", X, y, theta, 0.1, order=visits, batch_size=8000)


@pytest.mark.parametrize("hold", [np.asarray, sparse])
def test_softmax(rng, hold):
    X, y, theta = hold(rng.normal(size=(131, 53))), rng.integers(7, size=131) * 1.0, rng.normal(size=(7, 54))
    both("gradient", X, y, theta, loss="softmax")
    both("sgd_epoch", X, y, theta, 0.01, loss="softmax", sampling="cyclic")


def test_filters(rng):
    signal, desired = rng.normal(size=(2, 81))
    both("lms_filter", signal, desired, np.zeros(11), 0.01)
    both("rls_filter", signal, desired, np.zeros(11), fastgd.rls_state(np.zeros(11), prior=1.0))


def test_rls(rng):
    X, y, *_ = problem(rng, 20, 11)
    theta = guarded(np.zeros(11))
    state, inverse = guarded(fastgd.rls_state(theta, prior=1.0)), np.linalg.inv(X.T @ X + np.eye(11))
    for x, target in zip(X, y, strict=True):
        fastgd.rls_step(x, target, theta, state)
    close(theta, inverse @ X.T @ y)
    close(fastgd.rls_covariance(state), inverse)
    close(fastgd.rls_variance(X[-1], state), X[-1] @ inverse @ X[-1])


def test_fits(rng):
    X, y, *_ = problem(rng, 301, 45)
    expected = np.linalg.lstsq(np.c_[np.ones(301), X], y)[0]
    fastgd.minimize(X, y, small := guarded(np.zeros(46)), stderr=(errors := guarded(np.zeros(46))))
    close(errors, fastgd.fit(X, y, covariance="classic").stderr, 1e-9)
    for theta in (
        small,
        fastgd.fit(X, y, l1=1e-13).theta,
        fastgd.fit(sparse(X), y).theta,
        fastgd.fit_many(X[None], y[None]).theta[0],
        fastgd.fit_rolling(X, y).theta[-1],
    ):
        close(theta, expected)
    close(fastgd.fit(X, X @ expected[1:]).coef, expected[1:], 1e-14)


def test_wide_fits(rng):
    X, y, *_ = problem(rng, 41, 1101, order="F")
    for options in {"l1": 0.03}, {"loss": "hinge", "l2": 1.0}:
        costs = [fastgd.fit(held, y > np.median(y), **options).cost for held in (X, sparse(X))]
        close(*costs, 1e-6)


@pytest.mark.parametrize(("m", "n", "count"), [(1, 257, 2), (41, 601, 1), (43, 259, 4), (300, 2501, 7)])
@pytest.mark.parametrize("order", "CF")
def test_products_of_wide_data(rng, m, n, count, order):
    (X, y, *_), values = problem(rng, m, n, order=order), rng.normal(size=(m, count))
    rows, shift, chosen = as_rows(X, (y, None, None)), pad(rng.normal(size=n)), rng.permutation(n)[:-1]
    A, theta = np.c_[np.ones(m), X - shift[:n]], rng.normal(size=n + 1) * (rng.random(n + 1) < 0.2)
    close(rows.transposed(values, shift), A.T @ values)
    close(rows.transposed_on(chosen, values, shift), A[:, np.r_[0, 1 + chosen]].T @ values)
    close(rows.predictions(theta, shift), A @ theta)


@pytest.mark.parametrize(("m", "n", "threads"), [(1, 1, 1), (41, 30, 2), (1000, 7, 3)])
def test_a_sparse_matrix_by_columns(rng, m, n, threads):
    fastgd.set_num_threads(threads)
    X = scipy.sparse.csr_array(rng.normal(size=(m + 1, n)) * (rng.random((m + 1, n)) < 0.6))
    held, origin = fastgd.CSR(*map(guarded, (X.data, X.indices, X.indptr[1:])), n), rng.normal(size=n)
    *parts, width = as_rows(held, (np.zeros(m), None, None)).by_columns(origin)
    dense = X.toarray()[1:]
    close(scipy.sparse.csr_array(tuple(parts), (n, width)).toarray().T, (dense - origin) * (dense != 0))


@pytest.mark.parametrize("max_narrow", [0, 1000])
@pytest.mark.parametrize(("m", "n", "order"), [(259, 3, "C"), (515, 70, "C"), (259, 70, "F")])
def test_moments(rng, m, n, order, max_narrow):
    X, y, w, _ = problem(rng, m, n, order=order)
    w[-1], X[-1] = 0.0, 1e3
    found, Z = as_rows(X, (y, w, None)).block_summary(max_narrow), np.c_[X, y]
    expected = np.cov(Z.T, aweights=w, bias=True)
    close(found.scatter / found.weight, expected.diagonal() if found.wide else expected)
    close([found.low, found.high], [Z[w > 0].min(axis=0), Z[w > 0].max(axis=0)])


def test_categories(rng):
    (X, y, *_), codes = problem(rng, 301, 3), rng.integers(5, size=(301, 2))
    dummies, table = np.c_[X, np.eye(5)[codes].reshape(301, 10)], np.c_[X, codes]
    found, expected = fastgd.fit(table, y, l2=0.1, categorical=[3, 4]), fastgd.fit(dummies, y, l2=0.1)
    close(found.predict(table), expected.predict(dummies))


@pytest.mark.slow
def test_no_family_is_left_out():
    """A family is a module with a kernel that has machine code of its own."""
    code = """
        import importlib, pkgutil, pytest, fastgd
        from fastgd.compiler import binary
        from fastgd.compiler.kernel import Kernel

        names = [found.name for found in pkgutil.walk_packages(fastgd.kernels.__path__, "fastgd.kernels.")]
        modules = [importlib.import_module(name) for name in names if "cuda" not in name]
        kernels = [one for module in modules for one in vars(module).values() if isinstance(one, Kernel)]
        left = {kernel.py_func.__module__ for kernel in kernels if not kernel.small}
        load = binary._binary
        binary._binary = lambda function, call: left.discard(function.__module__) or load(function, call)
        assert pytest.main(["-n0", "-q", "tests/test_each_kernel.py"]) == 0
        assert not left, left
    """
    run_python(code, cwd=Path(__file__).parents[1])
