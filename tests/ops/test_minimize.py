"""Whole small fits: `minimize`, and `fit_many` and `fit` on top of it."""

import warnings

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastgd
from fastgd import ConvergenceWarning, Huber, Quantile, Tweedie, fit, fit_many, minimize, reference

from ..custom import Expectile
from ..helpers import LAYOUTS, close, regression, run_python, targets, traced
from ..problems import DIRT
from ..solvers.attack import attack

pytestmark = pytest.mark.usefixtures("interpreted")
LOSSES = ["squared", "logistic", Tweedie(1.0), Tweedie(1.5), Huber(0.7)]


def problem(rng, loss, m=200, n=4):
    X, y = regression(rng, m, n)
    y = rng.poisson(np.exp((y - y.mean()) / y.std())) * 1.0 if isinstance(loss, Tweedie) else targets(y, loss)
    return X, y, {"sample_weight": rng.integers(4, size=m) * 0.7, "offset": rng.normal(size=m) / 3}


def general(*data, **options):
    """A callback keeps `fit` off the kernel."""
    return fit(*data, **options, callback=lambda *_: None)


@pytest.mark.parametrize("loss", [*LOSSES, Expectile(0.8)])
def test_against_the_reference_from_any_start(rng, loss):
    for turn, (m, n) in enumerate([(40, 1), (47, 3), (128, 4), (200, 7), (700, 13)]):
        (X, y, extra), length = problem(rng, loss, m, n), n + (turn != 2)
        X = X / X.std(axis=0)
        options = {"loss": loss, "l2": 0.1 * (turn % 2)} | (extra if turn > 1 else {})
        expected = np.zeros(length)
        lowest, _ = reference.minimize(X, y, expected, **options)
        for start, layout in zip((0, 1e3, -1e300, np.nan), list(LAYOUTS.values())[turn:], strict=False):
            theta = np.full(length, start, float)
            cost, converged = minimize(layout(X), y, theta, **options)
            assert converged
            close(cost, lowest, 1e-9)
            close(cost, reference.cost(X, y, theta, **options), 1e-13)
            close(theta, expected, 1e-6)


@pytest.mark.parametrize("kind", ["clean", *DIRT][:-1])
def test_no_false_promise(kind):
    outcomes = [attack(kind, "minimize", seed, loss) for seed in range(8) for loss in (None, "tweedie")]
    assert outcomes.count("converged") >= (
        2 if "huge" in kind or kind in ("partly separable", "one hot") else 8
    )


@pytest.mark.parametrize("loss", LOSSES[:4])
def test_standard_errors_are_those_of_fit(rng, loss):
    X, y, extra = problem(rng, loss)
    X = np.c_[X, np.full(200, 3.0), X[:, 0] - 2 * X[:, 1]]
    theta, stderr = np.ones((2, 7))
    assert minimize(X, y, theta, loss=loss, stderr=stderr, **extra)[1]
    assert (theta[5], np.isnan(stderr).sum()) == (0, 4)
    np.testing.assert_allclose(stderr, fit(X, y, loss=loss, covariance="classic", **extra).stderr, 1e-6)
    for kind in "classic", "robust":
        found = fit_many(X, y, groups=np.zeros(200, int), loss=loss, covariance=kind, **extra).stderr[0]
        np.testing.assert_allclose(found, fit(X, y, loss=loss, covariance=kind, **extra).stderr, 1e-6)
    reference.minimize(
        Z := X[:, 2:4] / X[:, 2:4].std(axis=0), y, np.zeros(3), loss=loss, stderr=(expected := np.empty(3))
    )
    minimize(Z, y, np.zeros(3), loss=loss, stderr=stderr[:3])
    close(stderr[:3], expected, 1e-6)


def test_separable_classes_and_a_level_with_no_events():
    theta, stderr = np.zeros((2, 2))
    for y, proven in ([0, 0, 1, 1], True), ([0, 1, 1, 1], False):
        assert minimize([0, 0, 1, 1], y, theta, loss="logistic", stderr=stderr)[1] == proven
        assert np.abs(theta).max() < 200
        assert np.isnan(stderr).all()


def test_a_loaded_kernel_lends_no_symbol_to_the_callers_code():
    """A copy of `NRT_incref` from which LLVM had dropped the test for null crashed a later `prange`."""
    code = """
        import fastgd, numpy as np
        from numba.core.registry import cpu_target
        from numba.core.runtime import rtsys

        rtsys.initialize(cpu_target.target_context)
        address = cpu_target.target_context.codegen()._engine.get_function_address
        before = address("NRT_incref"), address("NRT_decref")
        fastgd.fit_many(np.arange(12.0).reshape(2, 6, 1), np.arange(12).reshape(2, 6) % 2, loss="logistic")
        assert (address("NRT_incref"), address("NRT_decref")) == before
    """
    run_python(code)


def test_in_prange_where_nan_changes_nothing(rng):
    @numba.njit(parallel=True)
    def each(X, y, thetas):
        results = np.empty((len(X), 2))
        for k in numba.prange(len(X)):
            results[k, 0], results[k, 1] = fastgd.minimize(X[k], y, thetas[k], loss="logistic")
        return results

    X, y, _ = problem(rng, "logistic")
    stack, thetas = np.array([X, X]), np.full((2, 5), 7.0)
    stack[1, 9, 2] = np.inf
    results, expected = each(stack, y, thetas), np.full(5, 7.0)
    np.testing.assert_array_equal(results, [minimize(X, y, expected, loss="logistic"), (np.nan, 0)])
    with pytest.raises(ValueError, match="column 2 has inf in row 9"):
        minimize(stack[1], y, thetas[1], loss="logistic")
    np.testing.assert_array_equal(thetas, [expected, [7] * 5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "hinge"}, "smooth loss"),
        ({"X": scipy.sparse.eye_array(3, 1)}, "dense rows"),
        ({"X": np.ones((3, 257)), "theta": np.ones(257)}, "at most 256"),
        ({"loss": Huber(1), "stderr": np.ones(2)}, "no likelihood"),
        ({"l2": 1, "stderr": np.ones(2)}, "no l2"),
        ({"stderr": np.ones(3)}, "as long as theta"),
        ({"sample_weight": [0, 0, 0]}, "only zeros"),
        ({"loss": "logistic"}, "from 0 to 1"),
    ],
)
def test_refusals(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(**{"X": [1, 2, 4], "y": [1, 3, 2], "theta": np.zeros(2)} | change)


@pytest.mark.parametrize("loss", LOSSES)
def test_fit_gives_what_its_general_route_would(rng, loss, monkeypatch):
    X, y, extra = problem(rng, loss)
    dependent = np.c_[X, X[:, 0]]
    np.testing.assert_array_equal(fit(dependent, y, loss=loss).theta, general(dependent, y, loss=loss).theta)
    expected = general(X, y, loss=loss, **extra)
    monkeypatch.setattr("fastgd.fitting.fit.solve", None)
    model = fit(pd.DataFrame(X), y, loss=loss, **extra)
    close(model.theta, expected.theta, 1e-6)
    close(
        model.cost_history[[0, -1]], expected.cost_history[[0, -1]], 0.01 if isinstance(loss, Huber) else 1e-9
    )
    assert (np.diff(model.cost_history) <= 1e-15).all()
    assert model.n_iter == 1 or loss != "squared"
    assert (model.feature_names, model._has_offset) == ((0, 1, 2, 3), True)


@pytest.mark.parametrize("loss", [*LOSSES, Quantile(0.3), "softmax"])
def test_many_problems_reach_what_fit_would(rng, loss):
    X, y, extra = problem(rng, "logistic" if loss == "softmax" else loss, 240, 2)
    extra = {} if loss == "softmax" else extra
    X[:60, 1] = y[:60] == 0  # so that the kernel cannot prove the first, for some losses
    stacked = fit_many(
        X.reshape(4, 60, 2), y.reshape(4, 60), loss=loss, **{k: v.reshape(4, 60) for k, v in extra.items()}
    )
    labels, offset = np.arange(240) // 60, {"offset": extra["offset"]} if extra else {}
    grouped = fit_many(pd.DataFrame(X).assign(y=y, g=labels), "y", groups="g", loss=loss, **extra)
    np.testing.assert_array_equal(stacked.theta, grouped.theta)
    assert grouped.converged.all()
    for p in range(4):
        model = general(
            X[labels == p], y[labels == p], loss=loss, **{k: v[labels == p] for k, v in extra.items()}
        )
        close(grouped.cost[p], model.cost, 1e-6)
    mean = grouped.predict_mean(X, groups=labels, **offset)
    close(mean[180:], model.predict_mean(X, **offset)[180:], 1e-4)


def test_a_bootstrap_copies_nothing_and_has_the_same_bits_on_any_threads(rng):
    X, y, _ = problem(rng, "logistic", 500)
    counts, results = rng.poisson(1, (400, 500)), []
    counts[7] = 0
    data = np.broadcast_to(X.astype(int), (400, 500, 4)), np.broadcast_to(y > 0, (400, 500))
    for threads in 1, 3:
        fastgd.set_num_threads(threads)
        fits, peak = traced(fit_many, *data, loss="logistic", sample_weight=counts)
        results.append(fits.theta.tobytes())
        assert peak < counts.nbytes / 4
    assert results[0] == results[1]
    assert np.flatnonzero(~fits.converged).tolist() == np.flatnonzero(np.isnan(fits.cost)).tolist() == [7]


def test_what_goes_wrong_in_many_problems_is_named(rng, monkeypatch, capsys):
    X, y = rng.normal(size=(3, 30, 2)), rng.integers(2, size=(3, 30)) * 1.0
    y[2] = X[2, :, 0] > 0
    with pytest.warns(UserWarning, match="NaN for problem 2:"):
        fit_many(X, y, loss="logistic", covariance="classic", progress=True)
    assert "/3" in capsys.readouterr().err
    monkeypatch.setattr("fastgd.solvers.driver.until_stalled", lambda *_: iter(()))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert repr(fit_many(X, y, loss="hinge")).endswith("3 not converged)")
    assert [(w.category, "problem 0, problem 1, problem 2." in str(w.message)) for w in caught] == [
        (ConvergenceWarning, True)
    ]
    y[1, 4] = 2
    with pytest.raises(ValueError, match=r"problem 1: y must be from 0 to 1.* in row 4"):
        fit_many(X, y, loss="logistic")
    with pytest.raises(ValueError, match=r"group 'b': y must be from 0 to 1.* in row 34"):
        fit_many(X.reshape(90, 2), y.ravel(), groups=np.repeat(list("cba"), 30), loss="logistic")
