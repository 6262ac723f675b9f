"""`Moments` and `Chunks`."""

import sys
import weakref

import numpy as np
import pytest
import scipy.sparse

from fastgd import SGD, Batch, Chunks, Moments, fit

from ..helpers import LOSSES, close, regression, run_python, targets

pytestmark = pytest.mark.usefixtures("interpreted")


def pieces(size, *arrays):
    yield tuple(a[:0] for a in arrays)
    for start in range(0, len(arrays[0]), size):
        yield tuple(a[start : start + size] for a in arrays)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_moments_do_not_depend_on_the_chunking(rng, size):
    X, y = regression(rng, 1200)
    w, moments = rng.integers(3, size=1200), Moments()
    for chunk in pieces(size, X, y, w):
        assert moments.update(*chunk) is moments
    for options in [
        {},
        {"l2": 0.1},
        {"l1": 0.1},
        {"intercept": False},
        {"solver": Batch(0.1), "scaling": "range"},
    ]:
        close(fit(moments, **options).theta, fit(X, y, sample_weight=w, **options).theta, 1e-10)


def test_moments_merge_without_changing_their_parts(rng):
    X, y = regression(rng)
    first, second = (
        Moments().update(X[:150], y[:150]),
        Moments().update(scipy.sparse.csr_array(X[150:]), y[150:]),
    )
    total = Moments() + first + second + Moments()
    assert (total.n_rows, total.n_features, first.n_rows, Moments().n_rows) == (400, 5, 150, 0)
    close(fit(total).theta, fit(X, y).theta)
    total.update(X, -y)
    close(fit(first).theta, fit(X[:150], y[:150]).theta)


def test_an_update_is_all_or_nothing(rng):
    X, y = regression(rng)
    moments = Moments().update(X, y)
    before = fit(moments).theta
    for arguments, message in [
        ((X, np.r_[y[:-1], np.nan]), "y has NaN in row 399"),
        ((X * np.inf, y, 0 * y), "X column 0 has -?inf in row 0"),
        ((X[:, :2], y), "2 columns, but these moments have 5"),
        ((X * 1e200, y), "change its units"),
        ((np.ones((1, 16_385)), [1]), "at most 16,384"),
    ]:
        with pytest.raises(ValueError, match=message):
            moments.update(*arguments)
    assert moments.update(X, -y, 0 * y).n_rows == 400
    np.testing.assert_array_equal(fit(moments).theta, before)


def test_what_moments_cannot_do():
    moments = Moments().update([1, 2, 3], [1, 3, 2])
    for call, error, message in [
        (lambda: fit(Moments()), ValueError, "empty"),
        (lambda: fit(moments, loss="logistic"), ValueError, "use Chunks"),
        (lambda: fit(moments, solver="sgd"), ValueError, "use Chunks"),
        (lambda: fit(moments, [1, 2, 3]), TypeError, "holds its own y"),
        (lambda: moments + Moments().update([[1, 2]], [1]), ValueError, "2 columns"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "batch", SGD(rng=0), SGD(0.01, 5, "cyclic")])
def test_chunks_give_the_in_memory_answer(rng, loss, solver):
    X, y = regression(rng)
    y, w = targets(y, loss), rng.random(400)
    options = {"solver": solver, "loss": loss, "l2": 0.01} | (
        {"max_iter": 3, "tol": 0} if getattr(solver, "lr", 0) else {}
    )
    model, expected = (
        fit(Chunks(lambda: pieces(70, X, y, w)), **options),
        fit(X, y, sample_weight=w, **options),
    )
    assert model.status == expected.status
    if solver == SGD(rng=0):
        assert abs(model.cost - expected.cost) <= 1e-3 * model.cost_history[0]
    else:
        close(model.theta, expected.theta, 1e-8)


@pytest.mark.parametrize("noise", [0, 1])
def test_least_squares_reads_once_and_holds_two_chunks(rng, noise):
    X, y = regression(rng, noise=noise)
    passes, alive = [], []

    def read():
        passes.append(1)
        for A, b in pieces(50, X, y):
            assert sum(ref() is not None for ref in alive) <= 1
            A = A.copy()
            alive.append(weakref.ref(A))
            yield A, b

    close(fit(Chunks(read)).theta, fit(X, y).theta)
    assert len(passes) == 1
    assert fit(Chunks(read), solver=SGD(rng=0)).converged


def test_bad_sources_are_named(rng):
    X, y = regression(rng)
    spent, label = pieces(50, X, y > 3), y > 3
    for read, error, message in [
        (lambda: [], ValueError, "no rows"),
        (lambda: [(X, label, 0 * y)], ValueError, "no rows with a weight"),
        (lambda: spent, ValueError, "400 rows on its first pass and 0 rows.*spent"),
        (lambda: [(X + rng.random(), label)], ValueError, "other values"),
        (
            lambda: [(X, label), (X[:, :2], label)],
            ValueError,
            "chunk 1: X has 2 columns, but earlier chunks had 5",
        ),
        (
            lambda: [(X, label), (X, label), (X * np.nan, label)],
            ValueError,
            "chunk 2: X column 0 has NaN in row 0",
        ),
        (lambda: [(X, label), (X, y)], ValueError, "chunk 1: y must be from 0 to 1"),
        (lambda: [X], TypeError, r"chunk 0: a chunk must be a tuple \(X, y\)"),
        (spent, TypeError, "read must be a function"),
    ]:
        with pytest.raises(error, match=message):
            fit(Chunks(read), loss="logistic")


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
@pytest.mark.slow
def test_data_five_times_larger_than_a_memory_cap():
    code = """
        import resource, numpy as np, fastgd
        def chunk(k):
            X = np.random.default_rng(k % 4).random((50_000, 20))
            return X, np.sin(3 * X).sum(axis=1)
        expected = fastgd.fit(*map(np.concatenate, zip(*map(chunk, range(4))))).theta
        with open("/proc/self/status") as status:
            used = next(int(line.split()[1]) for line in status if line.startswith("VmData")) * 1024
        cap = used + 100_000_000
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        count = 4 * (5 * cap // (4 * chunk(0)[0].nbytes) + 1)
        found = fastgd.fit(fastgd.Chunks(lambda: map(chunk, range(count)))).theta
        print(np.allclose(found, expected, rtol=1e-10))
    """
    assert run_python(code, OPENBLAS_NUM_THREADS="1", FASTGD_NUM_THREADS="2") == "True"
