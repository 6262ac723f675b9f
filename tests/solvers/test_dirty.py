"""Dirty data with known answers."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastgd
from fastgd import SGD, Chunks, ConvergenceWarning, Huber, fit
from fastgd.data.source import Source
from fastgd.sklearn import GDClassifier, GDRegressor

from ..custom import Softplus
from ..helpers import close
from ..problems import Case, draw_dirty
from .attack import attack, checked_fit

HOLD = {
    "dense": lambda X, y: (X, y),
    "sparse": lambda X, y: (sp.csr_array(X), y),
    "chunks": lambda X, y: (Chunks(lambda: [(X[:4], y[:4]), (X[4:], y[4:])]),),
}
held = pytest.mark.parametrize("hold", HOLD.values(), ids=HOLD)
solvers = pytest.mark.parametrize("solver", ["auto", "batch", SGD(rng=0)])
LABELS = np.array([0.0, 0, 0, 1, 0, 1, 1, 1, 1])


@held
@pytest.mark.parametrize("huge", [1e9, 1e15, 1e20, 1e100])
def test_a_huge_entry_does_not_blind_the_bound(hold, huge):
    X = np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 3, huge])[:, None]
    model = fit(*hold(X, LABELS), loss="logistic")
    close([*model.theta, model.cost], [0, 1.441746, 0.310456], 1e-6)
    for penalty in ({"l2": 0.1}, {"l1": 0.01}):
        without = fit(X[:-1], LABELS[:-1], loss="logistic", **{k: v * 9 / 8 for k, v in penalty.items()})
        close(fit(*hold(X, LABELS), loss="logistic", **penalty).theta, without.theta, 1e-5)
    with pytest.warns(ConvergenceWarning, match="huge entries of X column 0"):
        fit(*hold(X, LABELS), loss="logistic", solver=SGD(rng=0), max_iter=20)


@solvers
def test_a_whole_huge_row_gets_a_warning(rng, solver):
    X = rng.normal(size=(50, 3))
    y = X @ [1, -2, 3]
    X[7] = 1e15
    with pytest.warns(ConvergenceWarning, match="fill values"):
        fit(X, y, solver=solver, max_iter=50)


@held
@solvers
@pytest.mark.parametrize("far", [1e6, 1e12, 1e15, 1e30, -1e100])
def test_how_far_an_outlier_lies_does_not_matter(hold, solver, far):
    x = np.arange(11.0)
    y = np.where(x == 5, far, 1 + 2 * x)
    model = fit(*hold(x[:, None], y), loss=Huber(1), solver=solver)
    close(model.theta, [1 + np.sign(far) / 10, 2], {"auto": 1e-9, "batch": 0.01}.get(solver, 0.1))
    close(model.cost, fastgd.cost(x, y, model.theta, loss=Huber(1)))


def test_a_far_target_that_a_feature_explains_is_fitted(rng):
    X = np.c_[rng.normal(size=40), np.arange(40) < 3]
    close(fit(X, X @ [2, 1e7], loss=Huber(1)).coef, [2, 1e7], 1e-9)


@solvers
@pytest.mark.parametrize("wild", [0, 1e20, 1.7e308])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_row_of_weight_zero_does_not_count(rng, solver, wild, convert):
    X = np.c_[1.7e9 + rng.uniform(0, 60, 200), rng.random(200) < 0.3]
    y, w = 3 * (X[:, 0] - 1.7e9) + 40 * X[:, 1], np.arange(200) != 9
    X[9] = wild
    close(fit(convert(X), y, sample_weight=w, solver=solver, tol=1e-10).coef, [3, 40], 1e-4)


def dummies(rng, m, n):
    return sp.csr_array((np.ones(m), rng.integers(n, size=m), np.arange(m + 1)), shape=(m, n))


def test_the_wide_estimate_is_not_fooled_by_powers_of_the_year(rng):
    year = rng.integers(1990, 2021, 6000).astype(float)
    X = sp.hstack([dummies(rng, 6000, 1100), np.c_[year, year**2, year**3]]).tocsr()
    y = ((year - 2005) / 9) ** 3 + rng.normal(size=6000)
    model = fit(X, y, tol=1e-4)
    assert model.cost - fit(X.toarray(), y).cost <= 1e-4 * model.cost_history[0]


@pytest.mark.parametrize("n", [300, 1100])
@pytest.mark.parametrize("solver", ["auto", SGD(rng=0)])
def test_partly_separable_classes_converge(rng, n, solver):
    X = sp.hstack([dummies(rng, 5 * n, n), rng.normal(size=(5 * n, 2))]).tocsr()
    y = rng.logistic(size=5 * n) < X[:, [-1]].toarray()[:, 0] - 1
    model = fit(X, y, loss="logistic", solver=solver)
    assert model.converged
    assert model.n_iter < 500


@solvers
def test_a_column_that_is_constant_up_to_rounding(rng, solver):
    X = np.c_[rng.choice([0.3, 0.1 + 0.2], 100), rng.normal(size=100)]
    assert fit(X, X[:, 1] + rng.normal(size=100), solver=solver).coef[0] == 0
    assert fastgd.fit_scaler(X).scale[0] == 1


@pytest.mark.parametrize("options", [{}, {"loss": Huber(1)}, {"positive": True}, {"l1": 1e-12}])
def test_float32s_rounding_is_not_fitted(rng, options):
    celsius = rng.uniform(-10, 35, 500)
    X, y = np.c_[celsius, celsius + 273.15].astype(np.float32), 2 * celsius + rng.normal(size=500)
    mixed = pd.DataFrame(X).assign(other=rng.normal(size=500))
    models = [fit(*hold(X, y), **options).theta for hold in HOLD.values()] + [
        fit(mixed, y, **options).theta[:3]
    ]
    regressor = GDRegressor(**options).fit(mixed.rename(columns=str), y)
    models += [fastgd.fit_many(X[None], y[None]).theta[0], np.r_[regressor.intercept_, regressor.coef_[:2]]]
    close(np.array(models) @ [1, 20, 293.2], np.full(6, 40), 0.02)
    opposed = np.c_[celsius, 273.15 - celsius].astype(np.float32)
    assert np.abs(fit(opposed, y, **options).coef).max() < 3


def test_partial_fit_warns_of_steps_that_scaling_has_magnified(rng):
    X, y = dummies(rng, 20_000, 5000), rng.random(20_000) < 0.25
    with pytest.warns(ConvergenceWarning, match="scaling=None"):
        GDClassifier(lr=0.03, random_state=0).partial_fit(X, y, classes=[False, True])
    GDClassifier(lr=0.03, scaling=None, random_state=0).partial_fit(X, y, classes=[False, True])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_many_columns_with_a_repeated_one(rng, dtype):
    X = rng.normal(size=(1200, 1030))
    X[:, 5], X[:, 7] = X[:, 3], X[:, 8] + 300
    y = X[:, 3] + X[:, 8] + rng.normal(size=1200)
    model, plain = fit(X.astype(dtype), y), fit(np.delete(X, [5, 7], axis=1), y)
    close([model.cost, model.coef[3], model.coef[5]], [plain.cost, *[plain.coef[3] / 2] * 2], 1e-3)


def test_heavy_rows_do_not_hide_light_ones(rng):
    X, w = rng.normal(size=(30, 3)), np.r_[1e30, 1e30, np.ones(28)]
    checked_fit(Case(X, np.r_[0, 0, X[2:] @ [1, 2, 3]], w), 1e-10)


def test_a_saturated_huge_row_is_no_excuse_for_rounding():
    attack("huge rows", "wide", 51, "poisson")


def test_damping_proves_nothing_about_a_saturated_huge_row():
    case = draw_dirty(12, "huge rows", smooth=True)
    model = fit(case.X, case.y, loss="logistic")
    assert model.converged
    close(model.cost, 0.510202, 1e-5)


def as_two_classes(seed, kind):
    case = draw_dirty(seed, kind, smooth=seed % 2 == 0)
    if case.loss != "logistic":
        case.loss, case.y = "logistic", 1.0 * (case.y > np.median(case.y))
    return case


@pytest.mark.parametrize(("seed", "kind"), [(15, "huge rows"), (80, "huge rows"), (32, "huge entries")])
def test_a_custom_loss_sees_past_saturated_huge_rows(seed, kind):
    case = as_two_classes(seed, kind)
    custom = fit(case.X, case.y, **case.options | {"loss": Softplus()})
    close(custom.cost, fit(case.X, case.y, **case.options).cost, 1e-8)


@pytest.mark.filterwarnings("ignore::fastgd.ConvergenceWarning")
@pytest.mark.parametrize(
    ("seed", "wide", "reachable"), [(293, False, 1e-4), (187, True, 0.67), (224, True, 0.69)]
)
def test_no_estimate_is_trusted_where_huge_rows_drown_the_rest(monkeypatch, seed, wide, reachable):
    case = as_two_classes(seed, "huge rows")
    if wide:
        monkeypatch.setattr(Source, "max_narrow", 0)
    model = fit(case.X, case.y, **case.options, max_iter=100)
    assert model.cost < reachable or not model.converged


def test_a_row_with_nearly_all_the_curvature_breaks_no_proof():
    attack("a nearly constant column", "sgd", 17, "poisson")
