"""Softmax and several targets, in `fit`."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import datasets, linear_model

import fastgd
from fastgd import SGD, Adam, Batch, Chunks, ConvergenceWarning, Huber, Moments, Quantile, fit
from fastgd.solvers.models import hessian

from ..helpers import close, regression

HOLD = {
    "columns": lambda X, y: (np.asfortranarray(X), y),
    "table": lambda X, y: (pd.DataFrame(X), pd.DataFrame(y)),
    "sparse": lambda X, y: (sp.csr_array(X), y),
    "chunks": lambda X, y: (Chunks(lambda: [(X[:2], y[:2]), (X[2:], y[2:])]),),
    "dask": lambda X, y: (da.from_array(X, (150, 2)), da.from_array(y, 100)),
}
held = pytest.mark.parametrize("hold", HOLD.values(), ids=HOLD)


@pytest.fixture
def classes(rng):
    X = regression(rng)[0]
    scores = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=(5, 4))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture
def several(rng):
    X, y = regression(rng)
    return X, np.c_[y, 1e-9 * (X[:, 1] + rng.normal(size=400)), 1e6 * np.abs(y - 3)]


def test_two_classes_are_logistic_at_half_the_penalty():
    x, y = [-2, -1, 1, 2], [0, 1, 0, 1]
    model = fit(x, y, loss="softmax", l2=0.5)
    close(np.diff(model.coef[:, 0]), [0.290522], 1e-6)
    close(model.predict_proba(x)[:, 1], fit(x, y, loss="logistic", l2=0.25).predict_proba(x), 1e-6)


def test_probabilities_are_softmax_and_not_sigmoids():
    model = fit([0, 1, 2], [0, 1, 2], loss="softmax", theta0=[[2, 0], [0, 0], [-1, 0]], max_iter=0)
    close(model.predict_proba([5.0]), [[0.843795, 0.114195, 0.042010]], 1e-6)


@held
@pytest.mark.parametrize("l2", [0, 0.01])
def test_softmax_agrees_with_scikit_learn(classes, hold, l2):
    X, y = classes
    model = fit(*hold(X, y), loss="softmax", l2=l2)
    peer = linear_model.LogisticRegression(
        C=1 / (400 * l2) if l2 else np.inf, solver="newton-cholesky", tol=1e-12
    )
    close(model.predict_proba(X), peer.fit(X, y).predict_proba(X), 1e-5)
    close(model.theta.sum(axis=0), np.zeros(6))
    assert (model.coef.shape, model.intercept.shape) == ((4, 5), (4,))


def test_predictions_of_one_row_a_table_and_dask(classes):
    X, y = classes
    table = pd.DataFrame(X, columns=list("abcde"))
    model = fit(table.assign(y=y), "y", loss="softmax")
    expected = model.predict_proba(X)
    close(model.predict_proba(table.iloc[:, ::-1]), expected)
    close(model.predict_proba(table.iloc[3]), expected[3])
    close(model.predict_proba(da.from_array(X, 100)).compute(), expected)
    assert repr(model).splitlines()[0].endswith("4 outputs")


@pytest.mark.parametrize(
    "solver",
    [
        "batch",
        Batch(0.1, optimizer=Adam()),
        SGD(rng=0),
        SGD(0.02, 50, rng=0, optimizer=Adam()),
        SGD(0.01, rng=0),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_softmax_by_every_solver(rng, classes, solver, convert):
    options = {"loss": "softmax", "l2": 0.01, "sample_weight": rng.uniform(0.5, 2, 400)}
    best, model = (
        fit(*classes, **options),
        fit(convert(classes[0]), classes[1], solver=solver, tol=0.02, **options),
    )
    assert 0 <= model.cost - best.cost <= 0.02 * best.cost_history[0]
    close(model.cost, fastgd.cost(*classes, model.theta, **options))


@pytest.mark.parametrize("options", [{"l1": 0.02}, {"positive": True}, {"positive": True, "l2": 0.1}])
def test_softmax_has_exact_zeros(classes, options):
    model = fit(*classes, loss="softmax", **options)
    assert (model.coef == 0).sum() >= 3
    assert "l1" in options or model.coef.min() == 0
    close(model.intercept.sum(), 0)


@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
def test_separable_classes_converge(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert np.abs(fit(X, y, loss="softmax").theta).max() < 1e4


def test_too_many_unknowns_for_a_hessian(classes, monkeypatch):
    best = fit(*classes, loss="softmax")
    monkeypatch.setattr("fastgd.solvers.softmax.MAX_UNKNOWNS", 0)
    close(fit(*classes, loss="softmax").theta, best.theta, 1e-5)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, -1, 1], {}, "-1.0 in row 1"),
        ([0, 1, 0.5], {}, "0.5 in row 2"),
        ([0, 1, 1e9], {}, "from 0 to 4,095.*row 2"),
        ([0, 2, 0], {}, "class 1 has no row"),
        ([0, 1, 2], {"sample_weight": [1, 1, 0]}, "class 2 has no row"),
        ([0, 0, 0], {}, "at least 2 classes"),
        ([0, 1, np.nan], {}, "NaN in row 2"),
        ([0, 1, 2], {"offset": 1.0}, "offset is for one output"),
        ([0, 1, 2], {"covariance": "robust"}, "covariance is for one output"),
        ([0, 1, 2], {"theta0": np.zeros(2)}, r"shape \(3, 2\)"),
        (np.ones((3, 2)), {"loss": "squared", "covariance": "robust"}, "covariance is for one output"),
        (np.ones((3, 2)), {"loss": "squared", "offset": 1.0}, "offset is for one output"),
        (np.ones((3, 4097)), {"loss": "squared"}, "at most 4,096"),
        ([[0, 1], [1, np.inf], [2, 3]], {"loss": "squared"}, "y column 1 has inf in row 1"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        fit([1, 2, 3], y, **{"loss": "softmax"} | options)


@held
@pytest.mark.parametrize("options", [{}, {"l1": 1e-10}, {"loss": Huber(1e-9 + 1)}, {"intercept": False}])
def test_each_target_is_fitted_in_its_own_units(several, hold, options):
    X, Y = several
    Y = Y[:, :2] if "loss" in options else Y
    model, alone = fit(*hold(X, Y), **options), [fit(X, y, **options) for y in Y.T]
    for theta, one in zip(model.theta, alone, strict=True):
        close(theta / np.abs(one.theta).max(), one.theta / np.abs(one.theta).max(), 1e-6)
    close(model.cost, sum(one.cost for one in alone))
    close(model.predict(X), np.column_stack([one.predict(X) for one in alone]), 1e-7)


@pytest.mark.parametrize(
    "options", [{"solver": "batch"}, {"solver": SGD(rng=0)}, {"loss": Quantile(0.5)}, {"theta0": 1.0}]
)
@pytest.mark.parametrize("in_step", [0, 1 << 23])
def test_several_targets_take_the_iterates_of_each(several, monkeypatch, options, in_step):
    monkeypatch.setattr("fastgd.fitting.solve.MAX_IN_STEP", in_step)
    X, Y = several
    model, alone = fit(X, Y, **options), [fit(X, y, **options) for y in Y.T]
    close(model.theta, np.array([one.theta for one in alone]), 1e-6)
    assert model.n_iter == max(one.n_iter for one in alone)


def test_least_squares_shares_its_pass_and_its_factor(several, monkeypatch):
    (X, Y), calls, whiten = several, [], hessian.whiten
    monkeypatch.setattr(hessian, "whiten", lambda *args: calls.append("factor") or whiten(*args))
    model = fit(Chunks(lambda: calls.append("pass") or [(X, Y)]))
    assert calls == ["pass", "factor"]
    moments = Moments().update(X[:9], Y[:9]) + Moments().update(X[9:], Y[9:])
    close(fit(moments).theta, model.theta)
    with pytest.raises(ValueError, match="y has 1 columns, but the earlier rows had 3"):
        moments.update(X, Y[:, 0])


def test_a_warning_names_the_targets_and_a_callback_sees_all(several):
    X, Y = several
    with pytest.warns(ConvergenceWarning, match=r"columns \[0, 2\] of y"):
        fit(X, Y * [1, 0, 1], solver="batch", max_iter=2)
    assert fit(X, Y, solver="batch", callback=lambda i, theta, cost: theta.shape == (3, 6)).n_iter == 1
    assert fit(X, Y[:, :1]).theta.shape == (6,)
