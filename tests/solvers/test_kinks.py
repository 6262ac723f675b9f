"""Quantile and hinge fits reach the minimum of their linear or quadratic programme, and prove it."""

import dask.array as da
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from sklearn.linear_model import QuantileRegressor
from sklearn.svm import SVC

from fastgd import SGD, Chunks, Quantile, fit, reference
from fastgd.sklearn import GDClassifier
from fastgd.solvers.models.woodbury import Woodbury
from fastgd.solvers.relax import rounded as kinks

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


@pytest.mark.parametrize("source", ["dense", "sparse"])
@pytest.mark.parametrize("positive", [False, True])
def test_a_wide_quantile_lasso_agrees_with_its_linear_programme(rng, source, positive):
    X, rows = rng.normal(size=(m := 80, 1100)), np.eye(80)
    y, signed = X[:, :5].sum(axis=1) + rng.normal(size=m), X if positive else np.c_[X, -X]
    costs = np.r_[0, np.full(signed.shape[1], 0.03), np.repeat([0.7, 0.3], m) / m]
    bounds = [(None, None)] + [(0, None)] * (len(costs) - 1)
    peer = scipy.optimize.linprog(costs, A_eq=np.c_[np.ones(m), signed, rows, -rows], b_eq=y, bounds=bounds)
    model = fit(*SOURCES[source](X, y), loss=Quantile(0.7), l1=0.03, positive=positive)
    assert model.converged
    close(model.cost, peer.fun, 1e-6)
    assert np.count_nonzero(model.coef) <= m


def test_woodburys_identity_bears_a_ridge_of_any_size(rng):
    A, weights, slope = rng.normal(size=(20, 60)), 10 ** rng.uniform(-3, 3, 20), rng.normal(size=60)
    ridge, movable = np.r_[0, np.full(10, 1e-14), 10 ** rng.uniform(-1, 9, 49)], np.arange(60) != 30
    hessian = (np.diag(ridge) + A.T * weights @ A)[np.ix_(movable, movable)]
    move = Woodbury(A, weights, ridge, movable).solve(slope * movable)
    close(move[movable], -np.linalg.solve(hessian, slope[movable]), 1e-8)
    assert not move[30]


def same_minimum(a, b):
    assert a.converged
    assert b.converged
    assert abs(a.cost - b.cost) <= 1e-6 * a.cost_history[0]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("options", [{"loss": Quantile(0.9)}, {"loss": "hinge", "l1": 0.01, "l2": 0.01}])
def test_pooling_far_rows_keeps_the_minimum(rng, monkeypatch, source, options):
    (X, y), pools, pooled = regression(rng, 600, 2), [], kinks.pooled
    y = targets(y, "logistic") if options["loss"] == "hinge" else y
    plain = fit(X, y, **options)
    monkeypatch.setattr(kinks, "NEAR_ROWS", 100)
    monkeypatch.setattr(kinks, "pooled", lambda *args: pools.append(pooled(*args)) or pools[-1])
    same_minimum(fit(*SOURCES[source](X, y), **options), plain)
    assert any(pools)


@pytest.mark.parametrize("loss", ["hinge", Quantile(0.7)])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"l1": 1e-3}, {"positive": True}])
def test_dual_ascent_agrees_with_newton(rng, monkeypatch, loss, options):
    X = scipy.sparse.random_array((300, 40), density=0.1, rng=rng, format="csr")
    y = targets(X @ rng.normal(size=40), "logistic")
    options = options | {
        "loss": loss,
        "l2": 0.01,
        "sample_weight": np.arange(300) % 3,
        "offset": rng.random(300),
    }
    plain = fit(X, y, **options)
    monkeypatch.setattr("fastgd.data.sparse.SparseRows.max_narrow", 0)
    monkeypatch.setattr(kinks, "_by_rounding", None)  # so it must finish by itself
    same_minimum(fit(X, y, **options), plain)


def test_many_rows_tied_at_the_kink(rng):
    model = fit(rng.normal(size=(20_000, 2)), rng.random(20_000) < 0.1, loss=Quantile(0.5))
    assert model.converged
    close(model.theta, np.zeros(3), 1e-5)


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


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("loss", ["hinge", Quantile(0.5), Quantile(0.97)])
def test_ordinary_data_gets_its_proof(seed, loss):
    """With dummies, tied targets or few rows to a feature, the rounded zone is often empty or degenerate."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(int(10 ** rng.uniform(2.5, 4.3)), rng.integers(1, 25)))
    if seed % 2:
        X[:, ::2] = X[:, ::2] > 1
    y = X.mean(axis=1) + rng.laplace(size=len(X))
    y = y > 0 if loss == "hinge" else y if seed % 3 else y.round()
    assert fit(X, y, loss=loss, l1=1e-3 * (seed % 5 == 0), tol=1e-8).converged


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
