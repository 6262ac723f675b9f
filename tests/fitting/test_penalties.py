"""A penalty for each coefficient, and the paths that use one."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

import fastgd
from fastgd import SGD, Adam, Batch, Chunks, Moments, fit, fit_path
from fastgd.sklearn import GDClassifier, GDRegressor

from ..helpers import close, regression, targets
from ..problems import Case, SoftmaxCase
from ..solvers.attack import checked_fit

FACTOR = np.array([0, 0.5, 1, 2, 4])


@pytest.mark.parametrize("hold", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "softmax"])
@pytest.mark.parametrize(
    ("solver", "l1"),
    [("auto", 0.1), (Batch(), 0.1), (SGD(rng=0), 0.1), (SGD(0.003, 8, rng=0, optimizer=Adam()), 0)],
)
def test_every_solver_takes_factors(rng, hold, loss, solver, l1):
    X, y = regression(rng)
    kind, y = (
        (SoftmaxCase, np.digitize(y, np.quantile(y, [0.3, 0.7])) * 1.0) if loss == "softmax" else (Case, y)
    )
    case = kind(X, y, loss=loss, l1=l1, l2=0.3, extra={"penalty_factor": FACTOR, "standardize_penalty": True})
    assert checked_fit(case, 1e-10 if solver == "auto" else 1e-3, hold(X), solver=solver).converged


def test_a_standardised_penalty_is_that_on_scaled_columns(rng):
    X, y = regression(rng)
    peer = linear_model.ElasticNet(0.4, l1_ratio=0.75, tol=1e-13).fit(X / X.std(axis=0), y)
    options = {"l1": 0.3, "l2": 0.1, "standardize_penalty": True}
    for coef in (
        fit(X, y, **options).coef,
        fit(Moments().update(X, y), **options).coef,
        GDRegressor(**options).partial_fit(X[:99], y[:99]).partial_fit(X[99:], y[99:]).coef_,
        fit_path(X, y, l1=[1, 0.3], l1_ratio=0.75, standardize_penalty=True).coef[1],
    ):
        close(coef * X.std(axis=0), peer.coef_, 1e-8)


@pytest.mark.parametrize("solver", ["auto", "batch"])
def test_bounds_are_met_exactly(rng, solver):
    X, y = regression(rng)
    X[:, 4], low, high = (
        7.0,
        np.array([0.1, -np.inf, -1e-3, 0.3, 0.7]),
        np.array([0.3, 0.01, np.inf, 0.3, 0.9]),
    )
    peer = scipy.optimize.lsq_linear(
        (X - X.mean(axis=0))[:, :3], y - 0.3 * X[:, 3], (low[:3], high[:3]), "bvls"
    )
    for data in (X, y), (Chunks(lambda: [(X, y)]),), (Moments().update(X, y),):
        model = fit(*data, bounds=(low, high), solver=solver, tol=1e-13)
        close(model.coef, [*peer.x, 0.3, 0.7], 1e-6)
        at_bound = np.r_[peer.active_mask != 0, True, True]
        np.testing.assert_array_equal((model.coef == low) | (model.coef == high), at_bound)
    close(model.cost_history[0], np.var(y - X @ np.clip(0, low, high)) / 2)


@pytest.mark.parametrize("hold", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", fastgd.Huber(1)])
@pytest.mark.parametrize("penalty", [{"l1": 0.03}, {"l2": 0.1}])
def test_free_coefficients_keep_the_proof_on_wide_data(rng, hold, loss, penalty):
    X = rng.normal(size=(80, 600))
    y = (X[:, :4].sum(axis=1) + 2 * rng.logistic(size=80) > 0) * 1.0
    case = (SoftmaxCase if loss == "softmax" else Case)(X, y, loss=loss, **penalty)
    case.extra = {"penalty_factor": np.arange(600) > 2}
    model = checked_fit(case, 1e-9, hold(X))
    assert "converged after" in repr(model)
    assert model.coef[..., :3].all()


def test_columns_by_name(rng):
    X, y = regression(rng)
    table, label = pd.DataFrame(X, columns=list("abcde")), targets(y, "logistic")
    named = {"l1": 0.05, "penalty_factor": {"a": 0}, "bounds": {"c": (None, -0.01)}}
    expected = fit(
        X,
        label,
        loss="logistic",
        l1=0.05,
        penalty_factor=[0, 1, 1, 1, 1],
        bounds=(-np.inf, [9e9, 9e9, -0.01, 9e9, 9e9]),
    )
    close(fit(table, label, loss="logistic", **named).coef, expected.coef, 1e-7)
    close(GDClassifier(**named).fit(table, label).coef_[0], expected.coef, 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factor": [1, -1]}, "at least 0"),
        ({"penalty_factor": [1, np.inf]}, "finite"),
        ({"penalty_factor": [1, np.nan]}, "NaN"),
        ({"penalty_factor": [1, 1, 1]}, "each of the 2 features"),
        ({"penalty_factor": {"z": 0}}, r"names \['z'\]"),
        ({"bounds": {"b": (1, 0)}}, "low <= high.* for column 'b'"),
        ({"bounds": (np.inf, np.inf)}, "finite value"),
        ({"bounds": (0, np.nan)}, "NaN"),
        ({"bounds": (0, 1, 2)}, "a pair"),
        ({"bounds": {"a": 0}}, "a pair"),
        ({"bounds": (0, 1), "positive": True}, "only one"),
        ({"bounds": (0, 1), "solver": "sgd"}, "SGD does not take"),
        ({"bounds": (0, 1), "covariance": "classic"}, "no bounds"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(pd.DataFrame({"a": [1, 2, 4], "b": [0, 1, 0]}), [1, 2, 3], **options)


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_the_grid_starts_where_the_penalised_coefficients_leave_0(rng, loss):
    X, y = regression(rng)
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if loss == "softmax" else targets(y, loss)
    options = {"loss": loss, "penalty_factor": FACTOR}
    path = fit_path(X, y, n_penalties=2, min_ratio=0.999, l1_ratio=0.5, tol=1e-13, **options)
    assert [row[..., 1:].any() for row in path.coef] == [False, True]
    assert path.coef[..., 0].all()
    close(path.l2, path.l1)
    close(path.cost[1], fit(X, y, l1=path.l1[1], l2=path.l2[1], standardize_penalty=True, **options).cost)


def test_a_softmax_path_with_a_splitter_and_with_named_folds(rng):
    X, y = regression(rng, 150)
    y, labels = np.digitize(y, np.quantile(y, [0.3, 0.7])), np.zeros(150, int)
    for fold, (_, test) in enumerate(StratifiedKFold(3).split(X, y)):
        labels[test] = fold
    path = fit_path(X, y, loss="softmax", folds=StratifiedKFold(3), n_penalties=5)
    named = fit_path(
        pd.DataFrame(X).assign(y=y, fold=labels), "y", loss="softmax", folds="fold", n_penalties=5
    )
    close(path.validation_cost, named.validation_cost, 1e-6)
    assert (path.theta.shape, path.intercept.shape, len(path.plot())) == ((5, 3, 6), (5, 3), 2)
    part = fit(X[labels > 0], y[labels > 0], loss="softmax", l1=path.l1[2], penalty_factor=X.std(axis=0))
    close(
        path.validation_cost[0, 2],
        fastgd.cost(X[labels == 0], y[labels == 0], part.theta, loss="softmax"),
        1e-4,
    )


def test_the_one_standard_error_rule(rng):
    X, y = regression(rng, noise=3)
    labels = rng.choice(4, len(y), p=[0.1, 0.2, 0.3, 0.4])
    path, p = fit_path(X, y, folds=labels), np.bincount(labels) / len(y)
    mean = p @ path.validation_cost
    error = np.sqrt(p @ (path.validation_cost - mean) ** 2 / 3)[path.best]
    assert path.best == mean.argmin() > path.best_1se == np.argmax(mean <= mean.min() + error)
    one = fit_path(X, y, folds=[(np.arange(300), np.arange(300, 400))])
    assert one.best_1se == one.best


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 0}, "above 0"),
        ({"l1_ratio": 0.5, "l2": 1}, "only one"),
        ({"bounds": (1, 2)}, "needs 0 within"),
    ],
)
def test_bad_paths_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit_path([1, 2, 4], [1, 2, 3], **options)
