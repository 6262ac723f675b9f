import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import datasets, exceptions, linear_model
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastgd
from fastgd.sklearn import GDClassifier, GDRegressor

from .helpers import close, regression


def feed(model, size, X, y, **options):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
    return model


# Some checks give partial_fit exactly collinear columns, and moments say so.
@pytest.mark.filterwarnings("ignore:the features are collinear:fastgd.ConvergenceWarning")
@parametrize_with_checks([GDRegressor(), GDClassifier(), GDClassifier(loss="softmax")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_pipelines_and_searches():
    X, y = datasets.load_diabetes(return_X_y=True)
    grid = {
        "gdregressor__l2": [1e-4, 10],
        "gdregressor__loss": ["squared", "huber"],
        "gdregressor__delta": [50],
    }
    search = GridSearchCV(make_pipeline(PolynomialFeatures(), GDRegressor()), grid, n_jobs=2, cv=3).fit(X, y)
    assert search.best_params_["gdregressor__l2"] == 1e-4
    close(cross_val_score(GDRegressor(), X, y), cross_val_score(linear_model.LinearRegression(), X, y))


def test_parameters_reach_fit(rng):
    X, y = regression(rng)
    common = {"l2": 0.1, "scaling": "range", "max_iter": 3, "tol": 0}
    model = GDRegressor(
        solver="sgd",
        loss="huber",
        delta=2,
        lr=0.01,
        batch_size=4,
        sampling="replace",
        random_state=3,
        fit_intercept=False,
        **common,
    )
    expected = fastgd.fit(
        X, y, solver=fastgd.SGD(0.01, 4, "replace", 3), loss=fastgd.Huber(2), intercept=False, **common
    )
    close(model.fit(pd.DataFrame(X), y).coef_, expected.coef)
    assert (model.n_iter_, model.intercept_) == (3, 0)
    for wrong in [GDRegressor(loss="logistic"), GDRegressor(solver="adam"), GDRegressor(l2=-1)]:
        with pytest.raises(ValueError, match="must be"):
            wrong.fit(X, y)


def test_more_than_two_classes_are_one_against_the_rest():
    X, y = datasets.load_iris(return_X_y=True)
    y = np.array(["setosa", "versicolor", "virginica"])[y]
    model = GDClassifier(l2=1 / len(y)).fit(X, y)
    peer = OneVsRestClassifier(linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)).fit(X, y)
    close(model.predict_proba(X), peer.predict_proba(X), 1e-7)
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"l2": 1, "fit_intercept": False}])
def test_partial_fit_is_exact_for_least_squares(rng, options):
    X, y = regression(rng, 120)
    whole = GDRegressor(**options).fit(X, y)
    for model in (
        feed(GDRegressor(**options), 1, X, y),
        feed(GDRegressor(**options).fit(X[:50], y[:50]), 7, X[50:], y[50:]),
    ):
        close(np.r_[model.intercept_, model.coef_], np.r_[whole.intercept_, whole.coef_], 1e-10)


@pytest.mark.parametrize("size", [10, 2000])
def test_other_partial_fits_tend_to_the_minimum(rng, size):
    X, y = regression(rng, 8000)
    label = y + rng.logistic(size=len(y)) > 3
    model = feed(GDRegressor(loss="huber", random_state=0), size, X, y)
    assert model.score(X, y) > GDRegressor().fit(X, y).score(X, y) - 0.002
    model = feed(GDClassifier(random_state=0), size, X, label, classes=[False, True])
    cost = fastgd.cost(X, label, np.r_[model.intercept_, model.coef_[0]], loss="logistic")
    assert cost < fastgd.fit(X, label, loss="logistic").cost + 0.005


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_a_given_step_continues_the_kernels_iterates(rng, convert):
    X, y, theta = rng.normal(size=(60, 3)), rng.normal(size=60), np.zeros(4)
    model = feed(GDRegressor(solver="sgd", lr=0.05, scaling=None, sampling="cyclic"), 20, convert(X), y)
    fastgd.sgd_epoch(X, y, theta, 0.05, sampling="cyclic")
    close(np.r_[model.intercept_, model.coef_], theta)
    with pytest.raises(fastgd.DivergenceError):
        model.set_params(lr=50).partial_fit(X, y)
    close(model.coef_, theta[1:])


@pytest.mark.parametrize(
    "options", [{}, {"solver": "sgd"}, {"solver": "sgd", "lr": 0.005}, {"loss": "huber"}]
)
@pytest.mark.parametrize("flicker", [0, 1e-9])
def test_a_flat_feature_starts_to_move(rng, options, flicker):
    X = rng.normal(size=(3000, 2))
    X[:1000, 1] *= flicker
    y = X @ [1, 2] + 0.1 * rng.normal(size=3000)
    model = feed(GDRegressor(random_state=0, **options), 50, X[:1000], y[:1000])
    assert np.abs(feed(model, 50, X[1000:1050], y[1000:1050]).coef_).max() < 5
    close(feed(model, 50, X[1050:], y[1050:]).coef_, [1, 2], 0.05)


def test_partial_fit_is_absent_where_it_cannot_work_and_checks_classes():
    assert [
        hasattr(model, "partial_fit")
        for model in (GDRegressor(l1=1), GDRegressor(l1=1, loss="huber"), GDClassifier(positive=True))
    ] == [True, False, False]
    X = [[0.0], [1.0]]
    with pytest.raises(ValueError, match="classes must be passed"):
        GDClassifier().partial_fit(X, [0, 1])
    model = GDClassifier().partial_fit(X, [0, 0], classes=[0, 1, 2])
    assert model.coef_.shape == (3, 1)
    assert np.abs(model.intercept_).max() < 5  # a class that has not come yet is not ruled out
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(X, [0, 5])
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, [0, 1], classes=[0, 1])


def test_scikit_learns_filter_catches_the_warning_and_a_failed_refit_changes_nothing(rng):
    X, y = regression(rng)
    for model, target in [(GDRegressor(), y), (GDClassifier(), y > 3)]:
        before = model.fit(X, target).predict(X)
        with pytest.raises(exceptions.ConvergenceWarning):  # the tests make warnings errors
            model.set_params(solver="batch", max_iter=1).fit(X[:, :2], target)
        with pytest.raises(ValueError, match="NaN"):
            model.fit(pd.DataFrame({"a": y * np.nan}), target)
        np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 3.0}])
@pytest.mark.parametrize("k", [2, 3])
def test_softmax_and_class_weights(class_weight, k):
    X, y = datasets.load_iris(return_X_y=True)
    X, y = X[:120], np.array(["a", "b", "c"])[y[:120] % k]
    total = 120 + 2 * (y == "b").sum() * isinstance(class_weight, dict)
    model = GDClassifier(loss="softmax", l2=(4 - k) / total, class_weight=class_weight).fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, class_weight=class_weight)
    close(model.predict_proba(X), peer.fit(X, y).predict_proba(X), 1e-5)
    close(model.coef_, peer.coef_, 1e-4)


def test_softmax_learns_from_chunks_that_lack_classes(rng):
    X = rng.normal(size=(6000, 3)) * [1, 10, 100] + 50
    y = ((X - 50) / [1, 10, 100] + rng.gumbel(size=X.shape)).argmax(axis=1)
    model = GDClassifier(loss="softmax", random_state=0).partial_fit(X[y == 1][:2], [1, 1], classes=[0, 1, 2])
    theta = np.c_[feed(model, 100, X, y).intercept_, model.coef_]
    assert fastgd.cost(X, y, theta, loss="softmax") < fastgd.fit(X, y, loss="softmax").cost + 0.005
    with pytest.raises(ValueError, match="class_weight as a dict"):
        model.set_params(class_weight="balanced").partial_fit(X, y)


def test_one_against_the_rest_surveys_once(monkeypatch):
    calls, survey = [], fastgd.sklearn.prepare
    monkeypatch.setattr(fastgd.sklearn, "prepare", lambda *args: calls.append(1) or survey(*args))
    GDClassifier().fit(*datasets.load_iris(return_X_y=True))
    assert len(calls) == 1


@pytest.mark.parametrize("options", [{}, {"loss": "huber", "random_state": 0}])
def test_several_targets(rng, options):
    X, y = regression(rng, 120)
    Y = np.c_[y, 5 - 2 * y]
    model, *alone = (feed(GDRegressor(**options).fit(X[:50], t[:50]), 35, X[50:], t[50:]) for t in (Y, *Y.T))
    close(model.predict(X), np.column_stack([one.predict(X) for one in alone]), 1e-8)
    with pytest.raises(ValueError, match="earlier rows had 2"):
        model.partial_fit(X, y)


def test_a_count_stream_from_no_events_and_a_robust_one_in_large_units():
    x, y = np.resize([1.0, 2, 3], (600, 1)), np.resize([0.0, 1, 2, 1, 2, 1], 600)
    for loss in ("poisson", fastgd.Tweedie(1.5)):
        model = feed(GDRegressor(loss=loss, random_state=0), 1, x[:200], y[:200])
        close(model.predict(x[:3]), GDRegressor(loss=loss).fit(x, y).predict(x[:3]), 0.1)
    after_none = GDRegressor(loss="poisson", random_state=0).fit(x[:3], np.zeros(3))
    close(feed(after_none, 50, x, y).predict([[2.0]]), [y.mean()], 0.1)
    x = np.arange(10.0)[:, None]
    model = feed(GDRegressor(loss="huber"), 10, np.tile(x, (100, 1)), np.tile(1e5 * x[:, 0], 100))
    close(model.coef_, [1e5], 1e-4)


@pytest.mark.parametrize("fitted", [False, True])
def test_assigned_coefficients_are_the_start_or_are_refused(fitted):
    X, y = np.array([[1.0], [2], [3]]), np.array([1, 0, 1])
    for model, options in [
        (GDRegressor(solver="sgd", lr=1e-12), {}),
        (GDClassifier(solver="sgd", lr=1e-12), {"classes": [0, 1]}),
        (GDClassifier(solver="sgd", lr=1e-12, loss="softmax"), {"classes": [0, 1]}),
    ]:
        if fitted:
            model.partial_fit(X, y, **options)
        model.coef_ = [9.0]
        close(np.ravel(model.partial_fit(X, y, **options).coef_), [9], 1e-9)
        model.coef_ = [9.0, 9.0]
        with pytest.raises(ValueError, match="1 features"):
            model.partial_fit(X, y)
    for model in (GDRegressor(), GDRegressor(lr=0.1, optimizer=fastgd.FTRL())):
        if fitted:
            model.partial_fit(X, y)
        model.coef_ = np.array([9.0])
        with pytest.raises(ValueError, match="has been assigned"):
            model.partial_fit(X, y)


def test_an_edit_in_place_is_the_start_of_automatic_steps(rng):
    X, y = regression(rng, 400, 1)
    model = GDRegressor(solver="sgd", random_state=0).partial_fit(X, y)
    model.coef_[0] += 1000
    assert model.partial_fit(X[:1], model.predict(X[:1])).coef_[0] > 900


def test_no_option_is_ignored_in_silence():
    X, y = [[1.0], [2], [3]], [1, 0, 1]
    for call in (GDRegressor(lr=1e-9).fit, GDRegressor(lr=1e-9).partial_fit, GDClassifier(lr=1e-9).fit):
        with pytest.warns(UserWarning, match="lr=1e-09 is not used"):
            call(X, y)
    with pytest.warns(UserWarning, match="batch_size=8 is not used"):
        GDRegressor(solver="batch", batch_size=8).fit(X, y)
    model = GDClassifier().partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="had logistic loss"):
        model.set_params(loss="softmax").partial_fit(X, y)


@pytest.mark.parametrize("kept", [[0, 2], [1]])
def test_softmax_fits_when_a_class_has_no_weight(kept):
    X, y = datasets.load_iris(return_X_y=True)
    weights, options = np.isin(y, kept) * 1.0, {"loss": "softmax", "l2": 0.1}
    probabilities = GDClassifier(**options).fit(X, y, weights).predict_proba(X)
    alone = (
        GDClassifier(**options).fit(X[y != 1], y[y != 1]).predict_proba(X) if kept[1:] else np.ones((150, 1))
    )
    close(probabilities[:, kept], alone, 1e-6)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_log_probabilities_do_not_underflow(loss):
    X, y = datasets.load_iris(return_X_y=True)
    model = GDClassifier(loss=loss, l2=0.01).fit(X, y)
    close(model.predict_log_proba(X), np.log(model.predict_proba(X)))
    assert -np.inf < model.predict_log_proba(1e4 * X).min() < -1000


def test_a_stored_classifier_is_little_more_than_its_coefficients(rng):
    X, y = scipy.sparse.random_array((200, 3000), density=0.01, rng=rng), np.arange(200) % 10
    model = GDClassifier(l2=0.01, random_state=0).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 1.4 * model.coef_.nbytes
    np.testing.assert_array_equal(pickle.loads(stored).partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)
