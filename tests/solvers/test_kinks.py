"""Quantile and hinge fits reach the minimum of their linear or quadratic programme, and prove it."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import QuantileRegressor
from sklearn.svm import SVC

from fastgd import SGD, Chunks, Quantile, fit, reference
from fastgd.sklearn import GDClassifier

from ..helpers import close, regression, targets

SOURCES = {
    "dense": lambda X, y: (X, y),
    "sparse": lambda X, y: (scipy.sparse.csr_array(X), y),
    "chunks": lambda X, y: [Chunks(lambda: [(X[:70], y[:70]), (X[70:], y[70:])])],
    "dask": lambda X, y: (da.from_array(X, (100, -1)), da.from_array(y, 100)),
}


def assert_minimum(model, X, y, theirs, tol=1e-6, **objective):
    assert model.converged
    close(model.cost, reference.cost(X, y, model.theta, **objective))
    assert model.cost - reference.cost(X, y, theirs, **objective) <= tol * model.cost_history[0]


@pytest.mark.parametrize(("q", "theta", "cost"), [(0.5, [1, 2], 0.785714), (0.9, [1.5, 2.25], 0.196429)])
def test_known_quantiles(q, theta, cost):
    model = fit(range(7), [1, 2, 6, 4, 9, 7, 15], loss=Quantile(q))
    close([*model.theta, model.cost], [*theta, cost], 1e-5)


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-10])
def test_the_bound_is_on_the_kinked_loss_with_a_free_intercept(tol):
    model = fit([100, 101, 103, 104], [0, 0, 1, 1], loss="hinge", l2=0.1, tol=tol)
    assert model.converged
    assert -1e-13 <= model.cost - 0.05 <= tol
    close(model.theta, [-102, 1], 20 * tol)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("l1", [0, 0.05])
def test_quantiles_agree_with_a_linear_programme(rng, source, l1):
    X, y = regression(rng, 200, 4)
    peer, objective = QuantileRegressor(quantile=0.8, alpha=l1).fit(X, y), {"loss": Quantile(0.8), "l1": l1}
    model = fit(*SOURCES[source](X, y), **objective)
    assert_minimum(model, X, y, np.r_[peer.intercept_, peer.coef_], **objective)


@pytest.mark.parametrize(("source", "n"), [("dense", 4), ("chunks", 4), ("dense", 5000), ("sparse", 5000)])
def test_hinge_agrees_with_libsvm(rng, source, n):
    X = rng.normal(size=(150, n)) * (rng.random((150, n)) < 20 / n)
    y, objective = targets(X[:, :500].sum(axis=1), "logistic"), {"loss": "hinge", "l2": 1 / 15}
    peer = SVC(kernel="linear", C=0.1, tol=1e-9).fit(X, y)
    model = fit(*SOURCES[source](X, y), **objective)
    assert_minimum(model, X, y, np.r_[peer.intercept_, peer.coef_[0]], **objective)


def test_sgd(rng):
    X, y = regression(rng)
    best = fit(X, y, loss=Quantile(0.3)).theta
    assert_minimum(fit(X, y, loss=Quantile(0.3), solver=SGD(rng=0)), X, y, best, 1e-3, loss=Quantile(0.3))


@pytest.mark.parametrize("distance", [1e6, 1e12, 1e30])
def test_how_far_an_outlier_lies_does_not_matter(rng, distance):
    X, y = regression(rng)
    y[:5] = 100
    near = fit(X, y, loss=Quantile(0.5), tol=1e-9)
    far = fit(X, np.r_[np.full(5, distance), y[5:]], loss=Quantile(0.5))
    assert_minimum(near, X, y, far.theta, loss=Quantile(0.5))
    assert far.converged
    assert reference.cost(X, y, far.theta, loss=Quantile(0.5)) - near.cost <= 1e-5 * near.cost_history[0]


def test_refusals():
    with pytest.raises(ValueError, match="kink"):
        fit([1, 2], [0, 1], loss="hinge", solver="batch")
    with pytest.raises(ValueError, match=r"0 or 1.*row 1"):
        fit([1, 2], [0, 0.5], loss="hinge")
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit([1, 2], [0, 1], loss=Quantile(1.0))


def test_the_classifier_has_margins_and_no_probabilities():
    model = GDClassifier(loss="hinge", l2=0.1).fit([[100], [101], [103], [104]], list("aabb"))
    close(model.decision_function([[101], [105]]), [-1, 3], 1e-4)
    assert not hasattr(model, "predict_proba")
