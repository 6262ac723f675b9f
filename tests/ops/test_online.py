"""Sparse rows, `l1`, a learning rate for each update, progressive predictions and column-major epochs."""

import itertools

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastgd
from fastgd import CSR, SGD, SparseRow, fit, reference

from ..helpers import close, messy_csr, random_problem, regression, sparse_row, traced

pytestmark = pytest.mark.usefixtures("interpreted")


@given(
    st.integers(0, 2**32), st.booleans(), st.sampled_from([0, 0.5, 19.9, 20, 30]), st.sampled_from([0, 0.05])
)
def test_an_epoch_with_every_option(seed, sparse, l2, l1):
    rng = np.random.default_rng(seed)
    n, size = rng.choice([1, 3, 14, 900]), int(rng.choice([1, 1, 4]))
    X, y, w, theta = random_problem(rng, 25, n, intercept=seed % 2)
    X *= rng.random(X.shape) < min(0.5, 3 / n)
    options = {
        "order": rng.integers(25, size=rng.choice([4, 40])),
        "batch_size": size,
        "l1": l1,
        "l2": l2,
        "sample_weight": w,
    }
    for lr in (0.05, rng.choice([0, 0.01, 0.05], -(-len(options["order"]) // size))):
        ours, theirs = ((theta.copy(), np.empty(len(options["order"]))) for _ in range(2))
        found = fastgd.sgd_epoch(
            messy_csr(X, seed % 3 > 0) if sparse else X, y, ours[0], lr, out=ours[1], **options
        )
        expected = reference.sgd_epoch(X, y, theirs[0], lr, out=theirs[1], **options)
        close(np.r_[found, *ours], np.r_[expected, *theirs])
        assert not l1 or (ours[0][theirs[0] == 0] == 0).all()


@pytest.mark.parametrize("n", [3, 21, 900])
def test_steps_on_sparse_rows_and_with_l1(rng, n):
    X, y, _, theta = random_problem(rng, 6, n)
    X *= rng.random(X.shape) < min(0.5, 3 / n)
    close(fastgd.cost(X, y, theta, l1=0.3), reference.cost(X, y, theta, l1=0.3))
    for A, options in itertools.product(
        [X, messy_csr(X), messy_csr(X, False), scipy.sparse.csr_array(X)], [{}, {"l1": 0.5, "l2": 0.1}]
    ):
        ours, theirs = theta.copy(), theta.copy()
        close(
            fastgd.batch_step(A, y, ours, 0.1, **options), reference.batch_step(X, y, theirs, 0.1, **options)
        )
        for i, more in enumerate([{}, {"normalized": True, "eps": 0.1}] * 3):
            x = sparse_row(A, i) if isinstance(A, CSR) else A[i] if A is X else A[[i]]
            close(fastgd.predict_row(x, ours), reference.predict_row(X[i], theirs))
            close(
                fastgd.sgd_step(x, y[i], ours, 0.1, **options, **more),
                reference.sgd_step(X[i], y[i], theirs, 0.1, **options, **more),
            )
        close(fastgd.predict(A, ours), reference.predict(X, theirs))


def test_the_filters_leak_and_rates(rng):
    signal, desired, lrs = rng.normal(size=(3, 50))
    for n, options in itertools.product([1, 5, 37], [{}, {"normalized": True, "eps": 0.1}]):
        ours, theirs = np.ones(n), np.ones(n)
        found = fastgd.lms_filter(signal, desired, ours, lrs**2 / 99, l2=0.3, **options)
        close(found, reference.lms_filter(signal, desired, theirs, lrs**2 / 99, l2=0.3, **options))
        close(ours, theirs)


@pytest.mark.parametrize("optimizer", [None, fastgd.FTRL()], ids=repr)
@pytest.mark.slow
def test_a_few_rows_neither_read_nor_copy_the_rest_of_theta(optimizer):
    theta = np.full(1 << 20, np.nan, np.float32)
    theta[[5, 70_000]] = 0
    X = CSR(np.ones(3), np.array([70_000, 5, 5]), np.array([0, 2, 3]), len(theta))
    options = (
        {}
        if optimizer is None
        else {"optimizer": optimizer, "state": fastgd.optimizer_state(optimizer, theta)}
    )

    def calls():
        fastgd.sgd_step(sparse_row(X, 0), 1.0, theta, 0.1, **options)
        fastgd.sgd_epoch(X, np.ones(2), theta, 0.1, **options)
        fastgd.batch_step(X, [1.0, 1.0], theta, 0.1, **options)
        return fastgd.predict(X, theta)

    h, peak = traced(calls)
    assert peak < 50_000
    assert (h > 0).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_no_wrong_index_gets_through(compiled):
    def step(x, theta):
        fastgd.sgd_step(x, 1.0, theta, 0.1)

    def epoch(X, theta, order):
        fastgd.sgd_epoch(X, np.ones(2), theta, 0.1, order=order)

    step, epoch = map(numba.njit, (step, epoch)) if compiled else (step, epoch)
    theta, data = np.zeros(4), np.ones(2)
    for indices, n in [([0, 4], 4), ([-1, 0], 4), ([0], 4), ([0, 2**62], 4), ([0, 1], -1), ([0, 5], 6)]:
        with pytest.raises(ValueError, match="must have"):
            step(SparseRow(data, np.array(indices), n), theta)
    wrong = [
        ([0, 4], [0, 1, 2]),
        ([0, -1], [0, 1, 2]),
        ([0, 1], [0, 1, 3]),
        ([0, 1], [0, 2, 1]),
        ([0, 1], [0, -1, 2]),
        ([0], [0, 1, 2]),
    ]
    for (indices, indptr), order in itertools.product(wrong, [[1], [0, 1]]):
        with pytest.raises(ValueError, match="damaged"):
            epoch(CSR(data, np.array(indices), np.array(indptr), 4), theta, np.array(order))
    assert not theta.any()


def test_bad_rates_and_outputs_are_named():
    X, y, theta, out = np.eye(2), np.ones(2), np.zeros(2), np.zeros(2)
    for lr, options, message in [
        (np.ones(3), {}, "one value for each update"),
        (np.array([1, -1.0]), {}, "-1.0 in position 1"),
        (0.1, {"out": np.zeros(3)}, "out must have the length"),
        (0.1, {"l1": -1.0}, "l1 must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastgd.sgd_epoch(X, y, theta, lr, **options)
    with pytest.raises(fastgd.DivergenceError):
        fastgd.sgd_epoch(X, y * 1e200, theta + 1, 0.1, out=out)
    assert not out.any()


@pytest.mark.parametrize("hold", [np.copy, scipy.sparse.csr_array])
@pytest.mark.parametrize("l2", [0, 0.1])
def test_fit_by_sgd_with_l1(rng, hold, l2):
    X, y = regression(rng, 600, 8)
    X *= rng.random(X.shape) < 0.6
    best = fit(X, y, l1=0.2, l2=l2)
    for solver in (SGD(rng=0), SGD(lambda epoch: 0.01 / (1 + epoch), rng=0)):
        model = fit(hold(X), y, solver=solver, l1=0.2, l2=l2)
        assert fastgd.cost(X, y, model.theta, l1=0.2, l2=l2) - best.cost <= 1e-3 * best.cost_history[0]
        assert solver.lr or model.coef[0] == best.coef[0] == 0  # a given step's last iterate has noise


def test_sparse_and_dense_fits_with_l1_take_the_same_steps(rng):
    X, y = regression(rng, 80, 6)
    X *= rng.random(X.shape) < 0.3
    options = {
        "solver": SGD(0.02, 3, rng=0),
        "l1": 0.05,
        "l2": 0.1,
        "scaling": "range",
        "max_iter": 2,
        "tol": 0,
    }
    close(fit(scipy.sparse.csr_array(X), y, **options).theta, fit(X, y, **options).theta)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.slow
def test_column_major_epochs_in_stretches(rng, monkeypatch, dtype):
    monkeypatch.setattr("fastgd.data.dense.MIN_SCRATCH", 0)
    X, y, w, theta = random_problem(rng, 50_001, 13, dtype)
    results = []
    for A in (X, np.asfortranarray(X)):
        model, out, order = (
            theta.astype(float),
            np.empty(len(y)),
            fastgd.draw_order(len(y), sampling="replace", rng=0),
        )
        lrs, state = np.linspace(0.01, 0, -(-len(y) // 3)), fastgd.optimizer_state(fastgd.Adam(), theta)
        fastgd.sgd_epoch(
            A,
            y,
            model,
            lrs,
            order=order,
            batch_size=3,
            sample_weight=w,
            optimizer=fastgd.Adam(),
            state=state,
            out=out,
        )
        results.append(np.r_[model, out, fit(A, y, solver=SGD(rng=0), max_iter=2, tol=0).theta])
    close(*results)


@pytest.mark.parametrize(
    "make", [pd.DataFrame, lambda X: pd.DataFrame(X).astype({0: "Float64"}), pl.DataFrame]
)
def test_sgd_copies_a_table_once(rng, make):
    X, y = rng.random((60_000, 37)), rng.random(60_000)
    table, options = make(X), {"solver": SGD(0.001, rng=0), "max_iter": 1, "tol": 0}
    model, peak = traced(fit, table, y, **options)
    close(model.theta, fit(X, y, **options).theta)
    assert peak < 1.3 * X.nbytes
