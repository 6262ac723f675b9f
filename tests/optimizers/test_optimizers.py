"""Every optimizer, on dense and sparse rows, against the reference and against known values."""

import itertools
import pickle

import numba
import numpy as np
import pytest
import scipy.sparse

import fastgd
from fastgd import FTRL, SGD, AdaGrad, Adam, Batch, DivergenceError, Momentum, fit, optimizer_state, reference
from fastgd.sklearn import GDClassifier, GDRegressor

from ..custom import Clipped, RMSProp
from ..helpers import close, messy_csr, random_problem, regression, sparse_row, strided

pytestmark = pytest.mark.usefixtures("interpreted")

OPTIMIZERS = [Momentum(), Momentum(0.8, True), AdaGrad(), Adam(), FTRL(0.05, 0.5), RMSProp(), Clipped()]
each = pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)


def agree(name, arguments, plain, theta, optimizer, **options):
    """Two calls, so that the second starts from a state."""
    ours, theirs = ((view(theta), view(optimizer_state(optimizer, theta))) for view in (strided, np.copy))
    for _ in range(2):
        found = getattr(fastgd, name)(
            *arguments, ours[0], 0.02, optimizer=optimizer, state=ours[1], **options
        )
        expected = getattr(reference, name)(
            *plain, theirs[0], 0.02, optimizer=optimizer, state=theirs[1], **options
        )
        close(np.r_[found, ours[0], ours[1][1:]], np.r_[expected, theirs[0], theirs[1][1:]], 1e-9)


@each
@pytest.mark.parametrize("sparse", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_against_the_reference(rng, optimizer, sparse):
    for turn, (n, l2) in enumerate(itertools.product([1, 4, 9, 19, 2000], [0.0, 0.1])):
        if n > 100 and (not sparse or l2 or type(optimizer).__module__ != "fastgd"):
            continue
        X, y, w, theta = random_problem(rng, 12, n, intercept=turn % 3 > 0)
        X *= rng.random(X.shape) < min(0.5, 4 / n)
        A, options = messy_csr(X, repeats=turn % 4 > 1) if sparse else X, {"l2": l2, "sample_weight": w}
        agree("batch_step", (A, y), (X, y), theta, optimizer, **options)
        for size in (1, 3, 11):
            agree(
                "sgd_epoch",
                (A, y),
                (X, y),
                theta,
                optimizer,
                order=rng.integers(12, size=14),
                batch_size=size,
                **options,
            )
        for i in range(3):
            x = sparse_row(A, i) if sparse else X[i]
            agree("sgd_step", (x, y[i]), (X[i], y[i]), theta, optimizer, l2=l2, weight=1.5)


def steps_with_gradients(optimizer, lr, gradients):
    theta = np.zeros(2)
    state = optimizer_state(optimizer, theta)
    for g in gradients:  # a row of one column, whose residual is g; or else a row of the other column
        x = fastgd.SparseRow(np.ones(1), np.array([0 if g else 1]), 2)
        fastgd.sgd_step(x, theta[0 if g else 1] - g, theta, lr, optimizer=optimizer, state=state)
    return theta[0]


def test_known_values():
    close(steps_with_gradients(Adam(), 0.1, [1, 0, 0, 1]), -0.289903, 1e-6)
    close(steps_with_gradients(FTRL(0.1, 1, 1), 0.5, [1, 0.5]), -0.275492, 1e-6)


@pytest.mark.slow
def test_inside_njit(rng):
    def train(X, A, y, theta, adam, state, other):
        ftrl, h = FTRL(0.01, 0.0, 1.0), np.empty(len(y))
        fastgd.batch_step(X, y, theta, 0.01, optimizer=adam, state=state)
        fastgd.sgd_step(X[0], y[0], theta, 0.01, optimizer=adam, state=state)
        fastgd.sgd_epoch(
            A, y, theta, np.linspace(0.1, 0.2, len(y)), sampling="cyclic", optimizer=ftrl, state=other, out=h
        )
        x = fastgd.SparseRow(A.data[: A.indptr[1]], A.indices[: A.indptr[1]], A.n_features)
        fastgd.sgd_step(x, 1.0, theta, 0.1, optimizer=ftrl, state=other)
        return np.concatenate((theta, state, other, h, fastgd.gradient(A, y, theta))) + fastgd.predict_row(
            x, theta
        )

    X, y, _, theta = random_problem(rng, 20, 5)
    found, expected = (
        run(
            X,
            messy_csr(X),
            y,
            theta.copy(),
            Adam(),
            optimizer_state(Adam(), theta),
            optimizer_state(FTRL(), theta),
        )
        for run in (numba.njit(train), train)
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("optimizer", [Adam(), FTRL(0.05)], ids=repr)
@pytest.mark.parametrize("hold", [np.copy, messy_csr])
def test_a_saved_state_resumes_to_the_bit_and_a_failure_changes_nothing(rng, optimizer, hold):
    X, y, w, theta = random_problem(rng, 12, 9)
    whole, order = (theta.copy(), optimizer_state(optimizer, theta)), np.arange(12)
    parts = pickle.loads(pickle.dumps(whole))

    def run(model, y=y, **options):
        fastgd.sgd_epoch(
            hold(X), y, model[0], 0.1, optimizer=optimizer, state=model[1], sample_weight=w, l2=0.0, **options
        )

    run(whole, order=order, batch_size=1)
    run(parts, order=order[:5], batch_size=1)
    parts, options = pickle.loads(pickle.dumps(parts)), {"optimizer": optimizer}
    options["state"] = parts[1]
    for fail in (
        lambda: run(parts, y * 1e160, order=order, batch_size=1),
        lambda: fastgd.batch_step(hold(X), y * 1e160, parts[0], 0.1, **options),
        lambda: fastgd.sgd_step(X[0], 1e160, parts[0], 0.1, **options),
    ):
        with pytest.raises(DivergenceError):
            fail()
    run(parts, order=order[5:], batch_size=1)
    np.testing.assert_array_equal(np.concatenate(parts), np.concatenate(whole))


@pytest.mark.parametrize(
    ("optimizer", "saved", "expected"),
    [
        (Momentum(0.5), [0, 3, 2], 0.8),
        (AdaGrad(), [0, 3, 3], 0.95),
        (Adam(0.5, 0.5), [0, 1, 0.5, 0.5], 0.9),
        (FTRL(), [0, 3, 2, 3], -(3 - 10 * (2 - 3**0.5)) / 30),
    ],
    ids=repr,
)
def test_the_layout_of_a_state_is_fixed(optimizer, saved, expected):
    theta, state = np.ones(1), np.array(saved, float)
    state[0] = {"Momentum": 2796945418, "AdaGrad": 799576351, "Adam": 47695035, "FTRL": 57240828}[
        type(optimizer).__name__
    ]
    fastgd.sgd_step([1.0], 0.0, theta, 0.1, optimizer=optimizer, state=state)
    close(theta, [expected], 1e-8)


def test_refusals():
    X, y, theta, state = np.eye(2), np.ones(2), np.zeros(3), optimizer_state(Adam(), np.zeros(3))

    def epoch(optimizer=Adam(), lr=0.1, **options):  # noqa: B008
        return fastgd.sgd_epoch(X, y, theta, lr, optimizer=optimizer, **{"state": state} | options)

    for call, error, message in [
        (lambda: epoch(state=None), TypeError, "go together"),
        (lambda: epoch(None), TypeError, "go together"),
        (lambda: epoch("adam"), TypeError, "optimizer must be None, a Momentum"),
        (lambda: epoch(FTRL()), ValueError, "for this kind of optimizer"),
        (lambda: epoch(state=state[:-1]), ValueError, "a theta of this length"),
        (lambda: epoch(state=state.astype("f4")), TypeError, "float64"),
        (lambda: epoch(Adam(1.0)), ValueError, "Adam's betas"),
        (lambda: epoch(l1=0.1), ValueError, "l1 is for plain steps"),
        (lambda: epoch(FTRL(), 0.0, state=optimizer_state(FTRL(), theta)), ValueError, "lr above 0"),
        (
            lambda: fastgd.sgd_step(X[0], 1, theta, 1, optimizer=Adam(), state=state, normalized=True, eps=1),
            ValueError,
            "plain",
        ),
        (lambda: SGD(optimizer=Adam()), ValueError, "needs an lr"),
        (lambda: fit(X, y, solver=SGD(0.1, optimizer=FTRL())), ValueError, "partial_fit"),
        (lambda: fit(X, y, solver=Batch(0.1, optimizer=Adam()), l1=0.1), ValueError, "plain steps"),
        (lambda: GDRegressor(optimizer=Adam(), lr=0.1).fit(X, y), ValueError, 'solver="sgd"'),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not np.r_[theta, state[1:]].any()


@pytest.mark.parametrize("optimizer", [Momentum(), Adam()], ids=repr)
@pytest.mark.parametrize("intercept", [True, False])
def test_fit_makes_the_kernels_iterates_on_scaled_features(rng, optimizer, intercept):
    X, y = regression(rng, 60, 3)
    scale = X.std(axis=0)
    Z, X, w = (X - X.mean(axis=0) * intercept) / scale, X / scale * 4, np.full(60, 3.0)
    for solver in (Batch(0.01, optimizer=optimizer), SGD(0.001, 7, "cyclic", optimizer=optimizer)):
        state = optimizer_state(optimizer, theta := np.zeros(3 + intercept))
        for _ in range(3):
            size = getattr(solver, "batch_size", 60)
            reference.sgd_epoch(
                Z,
                y,
                theta,
                solver.lr,
                batch_size=size,
                sampling="cyclic",
                l2=1 / 16,
                optimizer=optimizer,
                state=state,
            )
        model = fit(X, y, solver=solver, l2=1.0, sample_weight=w, intercept=intercept, max_iter=3, tol=0)
        close(model.predict(X), fastgd.predict(Z, theta), 1e-9)


@pytest.mark.parametrize("hold", [np.copy, scipy.sparse.csr_array])
def test_fit_keeps_the_promise(rng, hold):
    X, y = regression(rng)
    best = fit(X, y, l2=0.01)
    for solver, tol in [(Batch(0.05, optimizer=Adam()), 1e-6), (SGD(0.2, rng=0, optimizer=AdaGrad()), 1e-3)]:
        model = fit(hold(X), y, solver=solver, l2=0.01)
        assert model.converged
        assert fastgd.cost(X, y, model.theta, l2=0.01) - best.cost <= tol * best.cost_history[0]


def test_partial_fit_carries_the_state(rng):
    X, y, theta = rng.normal(size=(60, 3)), rng.random(60) < 0.5, np.zeros(4)
    model = GDClassifier(lr=0.5, scaling=None, sampling="cyclic", optimizer=FTRL(0.3))
    for rows in (slice(25), slice(25, 60)):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows], classes=[False, True])
    state = optimizer_state(FTRL(), theta)
    reference.sgd_epoch(
        X, y, theta, 0.5, sampling="cyclic", loss="logistic", optimizer=FTRL(0.3), state=state
    )
    close(np.r_[model.intercept_, model.coef_[0]], theta)
    assert GDRegressor(solver="batch", lr=0.1, optimizer=Momentum()).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.999


@pytest.mark.parametrize(("rule", "unit"), [(fastgd.Momentum(), 1e-4), (fastgd.Adam(), 1e-9)])
def test_l2_on_a_column_in_tiny_units_is_not_stiff(rng, rule, unit):
    Z = rng.normal(size=(2000, 2))
    X, y = Z * [1, unit], Z @ [1, 0.1] + rng.normal(size=2000)
    best = fastgd.fit(X, y, l2=1e-4)
    for solver in (fastgd.SGD(0.01, 32, rng=0, optimizer=rule), fastgd.Batch(0.01, optimizer=rule)):
        model = fastgd.fit(X, y, l2=1e-4, solver=solver, tol=1e-3)
        assert model.converged
        assert model.cost - best.cost < 1e-3 * best.cost_history[0]
