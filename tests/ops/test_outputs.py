"""The kernels for a 2-D theta, against the reference."""

import dask.array as da
import numba
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastgd
from fastgd import FTRL, Adam, DivergenceError, reference

from ..custom import Expectile
from ..helpers import LAYOUTS, close, messy_csr, sparse_row

pytestmark = pytest.mark.usefixtures("interpreted")


def problem(rng, m, n, k, loss, dtype=np.float64, intercept=True):
    X = (rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.6)).astype(dtype)
    y = rng.integers(k, size=m) if loss == "softmax" else rng.random((m, k)).astype(dtype)
    weights = rng.uniform(0.5, 2, m) * (np.arange(m) % 5 != 3)
    return X, y, weights, (rng.normal(size=(k, n + intercept)) / np.sqrt(n)).astype(dtype)


@given(
    st.sampled_from([1, 5, 7, 97, 230]),
    st.sampled_from([1, 3, 8, 13, 41, 500]),
    st.sampled_from([1, 2, 3, 8, 9, 17, 33]),
    st.sampled_from(["softmax", "logistic"]),
    st.sampled_from([*LAYOUTS, "sparse"]),
    st.sampled_from([np.float64, np.float32]),
    st.booleans(),
)
@pytest.mark.slow
def test_passes(m, n, k, loss, layout, dtype, flag):
    X, y, w, theta = problem(np.random.default_rng(m + n), m, n, k, loss, dtype, flag)
    A, tol = (
        scipy.sparse.csr_array(X) if layout == "sparse" else LAYOUTS[layout](X),
        100 * np.finfo(dtype).eps,
    )
    options = {"loss": loss, "l2": 0.1, "sample_weight": w if k % 2 else None, "reduction": "sum"}
    J, slope = reference.cost_and_gradient(X, y, theta, **options)
    # A list takes the interpreter's route, which compiles no entry for each form of call.
    found = fastgd.cost_and_gradient(A, y.tolist(), theta, **options)
    close(found[0], J, tol)
    close(found[1], slope, tol)
    assert found[1].dtype == dtype
    close(
        fastgd.cost(A, y.tolist(), theta, l1=0.2, **options),
        reference.cost(X, y, theta, l1=0.2, **options),
        tol,
    )
    close(fastgd.predict(A, theta.tolist()), reference.predict(X, theta.tolist()), tol)


def steppers(optimizer, theta):
    for module in (fastgd, reference):
        state = None if optimizer is None else fastgd.optimizer_state(optimizer, theta)
        yield module, theta.copy(), {"optimizer": optimizer, "state": state}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("loss", "optimizer"), [("softmax", None), ("softmax", Adam()), (Expectile(0.8), FTRL(0.01, 0.1))]
)
@pytest.mark.slow
def test_steps(rng, sparse, loss, optimizer):
    for turn, (m, n, k, batch_size) in enumerate(
        [(9, 3, 3, 1), (120, 14, 9, 100), (30, 400, 2, 4), (8, 1, 5, 1)] * 2
    ):
        X, y, w, theta = problem(rng, m, n, k, loss, intercept=turn % 3 > 0)
        X[:, 5:] *= n < 100  # so few columns that a sparse update copies just those
        A, results = messy_csr(X) if sparse else X, []
        penalties = {"loss": loss, "l2": 0.3 * (turn > 3), "l1": 0.02 * (turn > 4 and optimizer is None)}
        order, lrs = rng.integers(m, size=m), rng.uniform(0.01, 0.1, -(-m // batch_size))
        for module, values, options in steppers(optimizer, theta):
            h, options = np.empty((m, k)), options | penalties
            x = sparse_row(A, 1) if sparse else X[1]
            found = [
                module.sgd_epoch(
                    A,
                    y.tolist(),
                    values,
                    lrs,
                    order=order,
                    batch_size=batch_size,
                    sample_weight=w,
                    out=h,
                    **options,
                ),
                module.batch_step(A, y.tolist(), values, 0.1, sample_weight=w, **options),
                module.sgd_step(x, y[1].tolist(), values, 0.1, weight=np.float32(2), **options),
                module.predict_row(x, values.tolist()),
            ]
            results.append([*found, h, values, *[options["state"]] * (optimizer is not None)])
        for ours, theirs in zip(*results, strict=True):
            close(ours, theirs, 1e-9)


@pytest.mark.parametrize("lr", [0.1, 1.0, 1.5])
def test_a_sparse_column_pays_for_any_decay_that_it_missed(rng, lr):
    X, y, _, theta = problem(rng, 40, 6, 3, "softmax")
    results = [
        (
            module.sgd_epoch(
                messy_csr(X), y.tolist(), values, lr, sampling="cyclic", loss="softmax", l2=1, l1=0.01
            ),
            values,
        )
        for module, values, _ in steppers(None, theta)
    ]
    close(results[0][1], results[1][1])


def test_threads_column_major_epochs_and_dask(rng):
    X, y, w, theta = problem(rng, 40_000, 15, 3, "softmax")
    options = {"loss": "softmax", "sample_weight": w}
    fastgd.set_num_threads(1)
    alone = fastgd.gradient(X, y, theta, **options)
    fastgd.set_num_threads(3)
    assert (fastgd.gradient(X, y, theta, **options) == alone).all()
    close(alone, reference.gradient(X, y, theta, **options))
    lazy, Y = da.from_array(X, (15_000, 8)), X[:, :3]
    close(fastgd.gradient(lazy, y, theta, **options), alone)
    close(fastgd.cost(lazy, da.from_array(Y, (9000, 2)), theta), reference.cost(X, Y, theta))
    close(fastgd.predict(lazy, theta).compute(), reference.predict(X, theta))
    by_rows, by_columns = theta.copy(), theta.copy()
    fastgd.sgd_epoch(X, Y, by_rows, 0.01, rng=np.random.default_rng(0))
    fastgd.sgd_epoch(np.asfortranarray(X), Y, by_columns, 0.01, rng=np.random.default_rng(0))
    close(by_columns, by_rows)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.slow
def test_inside_njit(rng, sparse):
    def everything(X, x, y, Y, theta):
        J, slope = fastgd.cost_and_gradient(X, y, theta, loss="softmax")
        fastgd.batch_step(X, Y, theta, 0.1)
        fastgd.sgd_epoch(X, y, theta, 0.1, sampling="cyclic", loss="softmax")
        h = fastgd.sgd_step(x, Y[0], theta, 0.1, normalized=True, eps=1.0)
        return J, slope, h, fastgd.predict_row(x, theta), fastgd.predict(X, theta)

    X, y, _, theta = problem(rng, 20, 4, 3, "softmax")
    data = (messy_csr(X), sparse_row(messy_csr(X), 0)) if sparse else (X, X[0])
    ours = numba.njit(everything)(*data, y, X[:, :3], theta.copy())
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "fastgd", reference)
        for found, expected in zip(ours, everything(X, X[0], y, X[:, :3], theta), strict=True):
            close(found, expected)


def test_softmax_is_no_set_of_sigmoids_and_stays_finite():
    def at(h, label):
        return fastgd.cost_and_gradient([[1.0]], [label], np.c_[h], loss="softmax")

    close(at([2, 0, -1], 0)[1][:, 0], [0.843795 - 1, 0.114195, 0.042010], 1e-6)
    J, slope = at([1e300, -1e300, 0], 2)
    assert (J, slope[:, 0].tolist()) == (1e300, [1, 0, -1])
    J, slope = at([100, 0], 0)  # neither cancels
    close(np.r_[J, slope[:, 0]] * np.exp(100), [1, -1, 1])


def test_refusals_change_nothing():
    X, theta, softmax = [[1.0], [2.0]], np.ones((3, 2)), {"loss": "softmax"}
    for call, error, message in [
        (lambda: fastgd.batch_step(X, [0, 3], theta, 0.1, **softmax), ValueError, "below k.*3.0 in row 1"),
        (lambda: fastgd.batch_step(X, [0, -1], theta, 0.1, **softmax), ValueError, "class number.*row 1"),
        (lambda: fastgd.sgd_epoch(X, [0.5, 1], theta, 0.1, **softmax), ValueError, "class number.*row 0"),
        (lambda: fastgd.sgd_epoch(X, [0, np.nan], theta, 0.1, **softmax), ValueError, "y has NaN in row 1"),
        (lambda: fastgd.sgd_step([1.0], np.inf, theta, 0.1, **softmax), ValueError, "inf"),
        (lambda: fastgd.sgd_step([np.nan], 1, theta, 0.1, **softmax), ValueError, "x has NaN"),
        (lambda: fastgd.cost(X, [0, 1], [0, 0], **softmax), ValueError, "needs a 2-D theta"),
        (lambda: fastgd.cost(X, [0, 1], theta), ValueError, "a column for each output"),
        (
            lambda: fastgd.cost(X, [[0, 0, 0], [0, 0, 2]], theta, loss="logistic"),
            ValueError,
            "row 1, column 2",
        ),
        (lambda: fastgd.cost(X, [0, 1], theta, offset=1, **softmax), ValueError, "offset is for one output"),
        (lambda: fastgd.predict(X, theta, offset=1), ValueError, "offset is for one output"),
        (lambda: fastgd.predict(X, theta, out=np.empty(2)), ValueError, "shape of the result"),
        (lambda: fastgd.predict(X, np.broadcast_to(0.0, (4097, 1))), ValueError, "4,096 outputs"),
        (lambda: fastgd.batch_step(X, [[9e9] * 3] * 2, theta, 1e308), DivergenceError, "overflowed"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert (theta == 1).all()


def test_out_may_overlap_x(rng):
    X, _, _, theta = problem(rng, 300, 3, 3, "squared")
    expected = reference.predict(X, theta)
    close(fastgd.predict(X, theta.tolist(), out=X[::-1]), expected)
