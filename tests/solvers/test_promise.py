"""`converged=True` means J − J* ≤ tol·J₀, and is cheap to have on ordinary data."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets, linear_model

import fastgd
from examples.flights import load_flights
from fastgd import SGD, Huber, fit
from fastgd.data.source import Source

from ..helpers import close, regression, targets
from ..problems import DIRT, OTHER_LOSSES, draw, draw_dirty
from .attack import ROUTES, attack, can_run, keeps_promise
from .tables import cases

seeds = st.integers(0, 2**32)


@settings(max_examples=150)
@given(seeds, st.sampled_from([1e-10, 1e-3]))
def test_auto(seed, tol):
    keeps_promise(draw(seed), tol)


@given(seeds)
def test_batch(seed):
    keeps_promise(draw(seed), 1e-6, solver="batch", max_iter=1000)


@given(seeds)
def test_sgd(seed):
    keeps_promise(draw(seed, smooth=True), 1e-3, solver=SGD(rng=0), max_iter=200)


@given(seeds)
def test_sparse(seed):
    case = draw(seed)
    keeps_promise(case, 1e-10, scipy.sparse.csr_array(case.X))


@given(seeds)
def test_the_route_for_wide_data(seed):
    case = draw(seed)
    case.l2 = case.l2 or (not case.l1) * 1e-3  # with no penalty, the gap is only an estimate
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Source, "max_narrow", 0)
        keeps_promise(case, 1e-10, max_iter=200)


def test_auto_converges_on_nearly_all_awkward_problems():
    assert sum(keeps_promise(draw(seed), 1e-10) for seed in range(100)) >= 98


@pytest.mark.parametrize("loss", ["logistic", "hinge", "softmax"])
def test_separable_classes_on_nearly_dependent_columns_get_moderate_coefficients(rng, loss):
    a, b = rng.normal(size=(2, 50))
    model = fit(np.c_[a, b, (a - b).astype(np.float32)], a > 0, loss=loss)
    assert model.converged
    assert np.abs(model.coef).max() < 1e4


@pytest.mark.parametrize(
    "case",
    [
        ("huge entries", "wide coded", 2),
        ("float32 beside a coarse column", "wide coded", 3, "tweedie"),
        ("float32 dependence", "wide coded", 2),
        ("a nearly constant column", "wide sparse", 3),
        ("huge rows", "minimize", 11, "poisson"),
        ("wild rows of no weight", "wide coded", 11, "poisson"),
        ("one hot", "coded", 7, "hinge"),
        ("wild rows of no weight", "auto", 27, "softmax"),
        ("partly separable", "sparse", 17, "softmax"),
        ("float32 dependence", "wide", 24),
        ("float32 beside a coarse column", "auto", 1, "quantile"),
        ("a small l2 on separable classes", "sparse", 1, "hinge"),
        ("one hot", "wide sparse", 20),
        ("float32 dependence", "sparse", 20, "quantile"),
        ("float32 beside a coarse column", "coded", 12, "softmax"),
    ],
)
@pytest.mark.slow
def test_the_hardest_cases_of_the_attack(case):
    assert attack(*case) == "converged"


# Of 36 dirty problems, how many each route must prove, so that none passes by giving up.
LEAST = {
    "auto": 33,
    "sparse": 33,
    "chunks": 33,
    "wide": 30,
    "wide sparse": 30,
    "batch": 12,
    "sparse batch": 12,
    "sgd": 15,
    "chunked sgd": 15,
}


@pytest.mark.parametrize("route", LEAST)
@pytest.mark.slow
def test_dirty_data(route):
    outcomes = [attack(kind, route, seed) for seed, kind in enumerate([*DIRT] * 3)]
    assert outcomes.count("converged") >= LEAST[route], outcomes.count("converged")


@pytest.mark.parametrize("kind", sorted(set(DIRT) - {"huge rows"}))
def test_auto_converges_on_nearly_all_dirty_problems(kind):
    assert sum(keeps_promise(draw_dirty(seed, kind), 1e-10) for seed in range(100, 115)) >= 14


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.slow
def test_other_losses(loss):
    assert sum(attack("clean", "auto", seed, loss) == "converged" for seed in range(30)) >= 28
    for seed, route in enumerate(ROUTES):
        if can_run(route, loss):
            attack("clean", route, seed, loss)
    for seed, kind in enumerate(DIRT):
        attack(kind, "auto", seed, loss)


def test_a_step_whose_rounding_overflows_is_only_a_poor_step():
    assert attack("no intercept on large targets", "sparse batch", 63, "poisson") != "needless"


def test_a_plane_that_is_not_level_proves_nothing():
    attack("no intercept on large targets", "wide coded", 4, "quantile")  # which fails on a false promise


@pytest.mark.parametrize(
    ("table", "number"), [(("openintro", "cherry"), 6), (("stevedata", "usa_tradegdp"), 20)]
)
def test_softmax_on_partly_separable_tables(table, number):
    assert keeps_promise(list(cases(*table))[number], 1e-10)


def ordinary(name):
    if name == "flights":
        X, y = load_flights()
        return X, y, y > 15
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    y = y[:, 0] if y.ndim == 2 else y
    return X, y, y == 1 if y.max() < 10 else y > np.median(y)


@pytest.mark.parametrize(
    "name", ["flights", "diabetes", "iris", "wine", "breast_cancer", "digits", "linnerud"]
)
@pytest.mark.parametrize("solver", ["auto", SGD(rng=0)])
def test_ordinary_data_converges_with_the_defaults(name, solver):
    X, y, label = ordinary(name)
    assert fit(X, y, solver=solver).converged
    assert fit(X, y, solver=solver, loss=Huber(1.0)).converged
    assert fit(X, label, solver=solver, loss="logistic").converged
    assert fit(X, label, solver=solver, loss="logistic", l2=1 / len(y)).converged


@pytest.mark.parametrize("solver", ["auto", "batch"])
def test_agreement_with_scikit_learn_and_scipy(rng, solver):
    X, y = regression(rng, n=8)
    w, label = rng.uniform(0, 2, len(y)), targets(y, "logistic")
    tight = {"tol": 1e-13, "max_iter": 100_000}
    for peer, b, options in [
        (linear_model.Ridge(3.0), y, {"l2": 3 / w.sum()}),
        (linear_model.ElasticNet(0.4, l1_ratio=0.75, **tight), y, {"l1": 0.3, "l2": 0.1}),
        (linear_model.Lasso(0.2, positive=True, **tight), y, {"l1": 0.2, "positive": True}),
        (
            linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", **tight),
            label,
            {"loss": "logistic", "l2": 2 / w.sum()},
        ),
    ]:
        model = fit(X, b, solver=solver, sample_weight=w, **tight, **options)
        peer.fit(X, b, sample_weight=w)
        close(model.theta, np.r_[peer.intercept_, peer.coef_.ravel()], 1e-8 if solver == "auto" else 1e-4)
        np.testing.assert_array_equal(model.coef == 0, peer.coef_.ravel() == 0)
    expected = scipy.optimize.nnls(X, y)[0]
    assert (expected == 0).any()
    close(fit(X, y, solver=solver, positive=True, intercept=False, **tight).coef, expected, 1e-4)


def test_wide_dense_data_needs_no_square_matrix(rng):
    X = rng.normal(size=(200, 50_000))  # its moments would take 20 GB
    y = X[:, :3] @ [3, -2, 2] + rng.normal(size=200)
    ridge = linear_model.Ridge(20.0).fit(X, y)
    close(fit(X, y, l2=0.1, tol=1e-14).coef, ridge.coef_, 1e-6)
    assert np.flatnonzero(fit(X, y, l1=1.0).coef).tolist() == [0, 1, 2]
    for solver in ("auto", "batch", SGD(rng=0)):
        assert fastgd.cost(X, y, fit(X, y, solver=solver).theta) <= 1e-3 * y.var() / 2


@pytest.mark.parametrize(
    ("table", "number", "hold"),
    [
        (("dslabs", "olive"), 3, scipy.sparse.csr_array),  # nested dummies with saturated levels
        (("wooldridge", "consump"), 17, scipy.sparse.csr_array),  # l1 on a total and its parts
        (("lme4", "grouseticks"), 16, np.asarray),  # l1 on a column and its centred copy
        (("modeldata", "biomass"), 6, np.asarray),  # a full set of dummies, and a row far out of its class
        (("openintro", "outliers"), 4, np.asarray),  # separable, with repeated columns
    ],
)
def test_real_tables_with_dependent_columns(table, number, hold):
    case = list(cases(*table))[number]
    assert keeps_promise(case, 1e-6 if case.loss == "hinge" else 1e-10, hold(case.X))
