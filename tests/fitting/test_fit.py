"""`fit`: its options, and the faults that users have met elsewhere."""

import re

import numpy as np
import pytest

import fastgd
from fastgd import SGD, Batch, ConvergenceWarning, DivergenceError, Huber, fit

from ..helpers import LOSSES, close, regression, targets

SCALINGS = ["range", "mean_max", "mean_range", "standard"]
SOLVERS = {"auto": "auto", "batch": "batch", "sgd": SGD(rng=0)}
TOL = {"auto": 1e-10, "batch": 1e-6, "sgd": 1e-3}
each_solver = pytest.mark.parametrize("name", SOLVERS)
each_loss = pytest.mark.parametrize("loss", LOSSES)
LINE = np.linspace(500, 4000, 50)


@each_solver
@each_loss
def test_the_result_describes_itself(rng, name, loss):
    X, y = regression(rng)
    y, w = targets(y, loss), rng.uniform(0, 2, len(y))
    objective = {"loss": loss, "l2": 0.01, "sample_weight": w}
    seen = []
    model = fit(X, y, solver=SOLVERS[name], callback=lambda *arguments: seen.append(arguments), **objective)
    assert (model.status, model.converged, model.feature_names) == ("converged", True, None)
    assert [k for k, _, _ in seen] == list(range(1, model.n_iter + 1))
    close(model.cost_history[1:], [fastgd.cost(X, y, theta, **objective) for _, theta, _ in seen])
    assert model.cost_history[1:].tolist() == [cost for _, _, cost in seen]
    assert model.cost == model.cost_history[-1]
    assert (np.diff(model.cost_history) <= 1e-14).all()
    close(model.predict(X), model.intercept + X @ model.coef)
    assert model.cost - fit(X, y, **objective).cost <= TOL[name] * model.cost_history[0]


@each_loss
@pytest.mark.parametrize("scaling", [*SCALINGS, None])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_given_step_makes_the_kernels_iterates_on_scaled_features(rng, loss, scaling, intercept):
    X, y = regression(rng, 60, 3)
    X, y, w = X / [0.1, 2, 50], targets(y, loss), rng.uniform(0, 2, 60)
    scaler = fastgd.fit_scaler(X, scaling) if scaling else None
    shift, scale = (scaler.shift * intercept, scaler.scale) if scaler else (np.zeros(3), np.ones(3))
    Z, w = (X - shift) / scale, None if scaling else w
    batch, stochastic, generator = np.zeros(3 + intercept), np.zeros(3 + intercept), np.random.default_rng(5)
    for epoch in range(4):
        fastgd.batch_step(Z, y, batch, 0.02, loss=loss, sample_weight=w)
        weights = None if w is None else w / w.mean()
        fastgd.sgd_epoch(
            Z,
            y,
            stochastic,
            0.01 / (1 + epoch),
            rng=generator,
            batch_size=7,
            loss=loss,
            sample_weight=weights,
        )
    for solver, theta in [
        (Batch(0.02), batch),
        (SGD(lambda epoch: 0.01 / (1 + epoch), 7, rng=5), stochastic),
    ]:
        model = fit(
            X,
            y,
            solver=solver,
            loss=loss,
            sample_weight=w,
            scaling=scaling,
            intercept=intercept,
            max_iter=4,
            tol=0,
        )
        assert (model.n_iter, model.status) == (4, "max_iter")
        close(model.predict(X), fastgd.predict(Z, theta))


def test_the_summed_form(rng):
    X, y = regression(rng)
    mean = fit(X, y, solver=Batch(0.1), max_iter=20, tol=0)
    summed = fit(X, y, solver=Batch(0.1 / len(y), "sum"), max_iter=20, tol=0)
    close(summed.theta, mean.theta)
    close(summed.cost_history, mean.cost_history * len(y))
    penalised = fit(X, y, solver=Batch(reduction="sum"), l2=30.0, tol=1e-12)
    close(penalised.cost, fastgd.cost(X, y, penalised.theta, reduction="sum", l2=30.0))
    close(penalised.theta, fit(X, y, l2=30 / len(y)).theta, 1e-4)


def test_the_cost_of_a_nearly_exact_fit_keeps_its_digits(rng):
    X, y = regression(rng, noise=1e-7)
    for model in (fit(X, y), fit(X, y, solver="batch", tol=0, max_iter=2000)):
        assert model.cost == pytest.approx(fastgd.cost(X, y, model.theta), rel=1e-6, abs=0)


@pytest.mark.parametrize("solver", [Batch(0.01), SGD(0.01, rng=0)])
def test_divergence_is_loud_and_names_a_step_that_works(solver):
    close(fit(LINE, 3 * LINE + 7).theta, [7, 3])
    with pytest.raises(DivergenceError) as caught:
        fit(LINE, 3 * LINE + 7, solver=solver, scaling=None)
    first, last = caught.value.cost_history
    close(first, np.mean((3 * LINE + 7) ** 2) / 2)
    assert not last <= 100 * first
    step = float(re.search(r"lr=(\S+) would work", str(caught.value))[1])
    assert (
        fit(LINE, 3 * LINE + 7, solver=type(solver)(step), scaling=None, max_iter=50, tol=0).cost
        < first / 1e4
    )


@pytest.mark.parametrize("x", [1.7e9 + 60 * np.arange(1000.0), 1.7e12 + np.arange(1000.0)])
def test_a_large_offset_does_not_eat_the_variance(x):
    y, slope = 5 + 0.25 * np.arange(1000), 0.25 / (x[1] - x[0])
    for solver in SOLVERS.values():
        assert fit(x, y, solver=solver).coef[0] == pytest.approx(slope, rel=1e-9)
    moments = fastgd.Moments()
    for start in range(0, 1000, 7):
        moments.update(x[start : start + 7], y[start : start + 7])
    assert fit(moments).coef[0] == pytest.approx(slope, rel=1e-13)
    assert fastgd.fit_scaler(x).scale[0] == pytest.approx((x - x[0]).std(), rel=1e-13)


def test_an_outlier_in_the_first_row_costs_no_digits(rng):
    x = np.r_[1e9, rng.normal(size=200_000)]
    assert fastgd.fit_scaler(x).scale[0] == pytest.approx(float(x.astype(np.longdouble).std()), rel=1e-14)


@each_solver
@pytest.mark.parametrize(("x_unit", "y_unit"), [(0.01, 1), (1, 1e-3), (1, 1e6), (1e-100, 1e100)])
def test_stopping_does_not_depend_on_units(rng, name, x_unit, y_unit):
    X, y = regression(rng)
    plain, scaled = fit(X, y, solver=SOLVERS[name]), fit(X * x_unit, y * y_unit, solver=SOLVERS[name])
    assert (scaled.status, scaled.n_iter) == (plain.status, plain.n_iter)
    close(scaled.cost / y_unit**2, plain.cost, 1e-7)


@each_solver
@pytest.mark.parametrize("constant", [1.0, 0.1])
def test_a_constant_column_leaves_the_intercept_whole(rng, name, constant):
    X, y = regression(rng)
    model = fit(np.c_[np.full(len(y), constant), X], y, solver=SOLVERS[name], theta0=1.0)
    assert model.coef[0] == 0
    assert model.cost - fit(X, y).cost <= TOL[name] * y.var()


def test_without_an_intercept_a_constant_column_stands_in(rng):
    X, y = regression(rng)
    model = fit(np.c_[np.ones(len(y)), X, np.zeros(len(y))], y, intercept=False)
    close(model.theta, np.r_[fit(X, y).theta, 0], 1e-10)
    assert model.intercept == 0


@each_solver
@each_loss
def test_degenerate_data(name, loss):
    for X, y in [([[2.0]], [1.0]), (np.ones((5, 2)), np.full(5, 0.3)), (np.arange(6.0), np.zeros(6))]:
        model = fit(X, y, solver=SOLVERS[name], loss=loss)
        assert model.converged
        close(model.predict_proba(X) if loss == "logistic" else model.predict(X), y)


def test_collinear_columns_share_their_coefficient(rng):
    X, y = regression(rng)
    plain, doubled = fit(X, y), fit(np.c_[X, X[:, 0], 1.8 * X[:, 1] + 32], y)
    close(doubled.cost, plain.cost)
    close(doubled.coef[[0, 5]], [plain.coef[0] / 2] * 2, 1e-9)


def test_separable_classes_get_finite_coefficients(rng):
    X = rng.normal(size=(100, 2))
    model = fit(X, X[:, 0] > 0, loss="logistic")
    assert model.converged
    assert np.abs(model.theta).max() < 1e6
    close(model.predict_proba(X), X[:, 0] > 0, 1e-7)


def test_one_far_row_does_not_hide_the_rest(rng):
    x = rng.normal(size=500)
    y = rng.logistic(size=500) < x
    far = fit(np.r_[x, 1e9], np.r_[y, True], loss="logistic", tol=1e-4)
    close(far.theta, fit(x, y, loss="logistic").theta, 0.05)


@pytest.mark.parametrize("penalty", [{}, {"l2": 0.5}, {"l1": 0.1}, {"positive": True}])
@pytest.mark.parametrize("scaling", [*SCALINGS, None])
def test_scaling_changes_the_path_and_not_the_problem(rng, penalty, scaling):
    X, y = regression(rng, n=3)
    X = X / [0.1, 2, 50]
    model, expected = (
        fit(X, y, solver="batch", scaling=scaling, tol=1e-13, max_iter=10**5, **penalty),
        fit(X, y, **penalty),
    )
    close(model.theta, expected.theta, 1e-4)
    np.testing.assert_array_equal(model.coef == 0, expected.coef == 0)


@pytest.mark.parametrize("solver", [Batch(0.1), SGD(0.002, rng=0)])
def test_a_penalty_on_a_tiny_feature_does_not_limit_the_step(rng, solver):
    X, y = regression(rng)
    X[:, 0] *= 1e-6
    assert fit(X, y, solver=solver, l2=1.0, tol=1e-2).converged


@each_loss
def test_weights(rng, loss):
    X, y = regression(rng, 60)
    y, w = targets(y, loss), np.arange(60) % 3
    expected = fit(np.repeat(X, w, axis=0), np.repeat(y, w), loss=loss, l2=0.1).theta
    X[0] = 1e100  # its weight is 0
    for weights in (w, 1000 * w):
        close(fit(X, y, loss=loss, l2=0.1, sample_weight=weights).theta, expected, 1e-7)


def test_weights_shape_the_scaling(rng):
    X, y = regression(rng, 60)
    w = np.arange(60) % 3
    X[0] *= 1000
    for scaling in SCALINGS:
        options = {"solver": Batch(0.01), "scaling": scaling, "max_iter": 5, "tol": 0}
        close(
            fit(X, y, sample_weight=w, **options).theta,
            fit(np.repeat(X, w, axis=0), np.repeat(y, w), **options).theta,
        )


@each_solver
def test_the_start_is_kept_and_can_be_wrapped(rng, name):
    X, y = regression(rng)
    start = rng.normal(size=6)
    theta0 = start.copy()
    wrapped, model = (fit(X, y, solver=SOLVERS[name], theta0=theta0, max_iter=k) for k in (0, None))
    assert (wrapped.n_iter, wrapped.status, model.status) == (0, "max_iter", "converged")
    close(model.cost_history[0], fastgd.cost(X, y, start))
    assert not np.shares_memory(wrapped.theta, theta0)
    np.testing.assert_array_equal([theta0, wrapped.theta], [start, start])


@pytest.mark.parametrize("solver", [Batch(), Batch(0.05)])
def test_resuming(rng, solver):
    X, y = regression(rng)
    first = fit(X, y, solver=solver, max_iter=10, tol=0)
    resumed = fit(X, y, solver=solver, max_iter=10, tol=0, theta0=first.theta)
    close(resumed.theta, fit(X, y, solver=solver, max_iter=20, tol=0).theta)


def test_other_ways_to_stop(rng):
    X, y = regression(rng)

    def meddle(iteration, theta, cost):
        theta[:] = np.nan
        return iteration == 3 or "truthy"

    stopped = fit(X, y, solver="batch", callback=meddle)
    assert (stopped.status, stopped.n_iter, stopped.converged) == ("callback", 3, False)
    close(stopped.theta, fit(X, y, solver="batch", max_iter=3, tol=0).theta)
    settled = fit(X, y, solver=Batch(atol=1e-3))
    assert settled.status == "atol"
    assert (-np.diff(settled.cost_history)[-2:] < 1e-3).tolist() == [False, True]
    with pytest.warns(ConvergenceWarning, match="max_iter=2.*raise max_iter") as caught:
        assert fit(X, y, solver="batch", max_iter=2).status == "max_iter"
    assert caught[0].filename == __file__
    for loss in LOSSES:
        b = targets(y, loss)
        assert np.abs(fastgd.gradient(X, b, fit(X, b, loss=loss, tol=0).theta, loss=loss)).max() < 1e-10


def test_an_int_seeds_each_fit_alike(rng):
    X, y = regression(rng)
    solver = SGD(rng=3)
    np.testing.assert_array_equal(fit(X, y, solver=solver).theta, fit(X, y, solver=solver).theta)


def test_predictions_are_not_clamped():
    close(fit(LINE, 3 * LINE + 7).predict([-1e9, 1e12]), [7 - 3e9, 7 + 3e12])


def test_fits_are_bit_identical_on_any_number_of_threads(rng):
    X, y = regression(rng, 100_000, 9)
    results = set()
    for threads in (1, 3):
        fastgd.set_num_threads(threads)
        models = fit(X, y), fit(X, y, loss=Huber(1.0)), fit(X, y, solver=SGD(rng=0))
        results.add(b"".join(model.theta.tobytes() for model in models))
    assert len(results) == 1


@each_solver
def test_what_is_not_finite_is_located(rng, name):
    X, y = regression(rng, 150_000)
    X[[140_000, 100_001], [0, 3]] = np.nan, np.inf
    with pytest.raises(ValueError, match="X column 3 has inf in row 100001"):
        fit(X, y, solver=name, sample_weight=np.arange(len(y)) < 9)
    y[7] = np.nan
    with pytest.raises(ValueError, match="y has NaN in row 7"):
        fit(X[:99], y[:99], solver=name)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"solver": "adam"}, ValueError, "solver must be one of"),
        ({"solver": "sgd", "positive": True}, ValueError, "SGD does not take positive"),
        ({"solver": SGD(lambda epoch: -1)}, ValueError, "lr must be finite"),
        ({"scaling": "minmax"}, ValueError, "scaling must be one of"),
        ({"l1": -1}, ValueError, "l1 must be"),
        ({"tol": np.nan}, ValueError, "tol must be"),
        ({"max_iter": -1}, ValueError, "max_iter must be"),
        ({"max_iter": 1.5}, TypeError, "max_iter must be"),
        ({"intercept": "no"}, TypeError, "intercept must be True or False"),
        ({"callback": 3}, TypeError, "callback must be"),
        ({"theta0": [1, 2, 3]}, ValueError, r"theta0.*\(2,\)"),
        ({"theta0": np.nan}, ValueError, "theta0 has NaN"),
        ({"theta0": 1e300}, ValueError, "theta0, the offset or a bound is so large"),
        ({"sample_weight": -np.ones(50)}, ValueError, "sample_weight must be"),
        ({"sample_weight": np.zeros(50)}, ValueError, "above 0"),
        ({"y": None}, TypeError, "y is missing"),
        ({"X": LINE * 1e200}, ValueError, "X column 0 runs from.*change its units"),
        ({"y": LINE * 1e-200}, ValueError, "y runs from.*change its units"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fit(**{"X": LINE, "y": LINE} | options)


@pytest.mark.parametrize(
    "make",
    [lambda: Batch(-1), lambda: Batch(reduction="max"), lambda: Batch(atol=-1), lambda: SGD(batch_size=0)],
)
def test_solvers_check_their_options(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_errors_name_the_cure(rng):
    windows = np.lib.stride_tricks.sliding_window_view
    signal = rng.normal(size=20_000)
    for call, error, message in [
        (lambda: fit(LINE, LINE, lr=0.01), TypeError, r"solver=fastgd.Batch\(lr="),
        (lambda: fit([1, 2, 3], [0, 1, 2], loss="logistic"), ValueError, "GDClassifier"),
        (lambda: fit(np.eye(3), [0, 1, 2], theta0=np.ones(3)), ValueError, "the intercept and then"),
        (
            lambda: fastgd.lms_filter(signal, signal, np.zeros(1), 2.1, normalized=True, eps=1e-9),
            DivergenceError,
            "below 2",
        ),
        (
            lambda: fastgd.fit_many(windows(np.ones((9, 2)), 5, axis=0), windows(np.ones(9), 5)),
            ValueError,
            r"transpose\(0, 2, 1\)",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
