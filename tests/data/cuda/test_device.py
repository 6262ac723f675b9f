import itertools
import types

import numpy as np
import pytest

import fastgd
from fastgd import Batch, reference
from fastgd.sklearn import GDRegressor

from ...helpers import LAYOUTS, LOSSES, close, random_problem, regression, targets
from .conftest import Simulated


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_kernels_against_the_reference(rng, to_device, order, dtype):
    for turn, (m, n) in enumerate(itertools.product([1, 9, 21], [1, 2, 3, 7, 19])):
        X, y, w, theta = random_problem(rng, m, n, dtype, intercept=turn % 4 > 0)
        options = {
            "loss": LOSSES[turn % 3 - turn // 9],
            "l2": 0.1,
            "reduction": "sum" if turn % 5 else "mean",
        }
        w = w if turn % 2 else None
        J, slope = reference.cost_and_gradient(X, y, theta, sample_weight=w, **options)
        A, b = to_device(np.asarray(X, order=order)), to_device(y)
        options["sample_weight"] = None if w is None else to_device(w)
        found = fastgd.cost_and_gradient(A, b, theta, **options)
        close(found[0], J, 1e-11 if dtype is np.float64 else 1e-6)
        close(found[1], slope, 1e-11 if dtype is np.float64 else 1e-6)
        assert found[1].dtype == dtype


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [3, 19])
def test_any_strides_and_predictions(rng, to_device, layout, n):
    X, y, _, theta = random_problem(rng, 7, n)
    A, b = to_device(LAYOUTS[layout](X)), to_device(y[::-1].copy()[::-1])
    close(fastgd.gradient(A, b, theta), reference.gradient(X, y, theta))
    close(fastgd.predict(A, theta, offset=b).copy_to_host(), reference.predict(X, theta, offset=y))
    close(fastgd.predict(A, theta[1:], offset=2).copy_to_host(), X @ theta[1:] + 2)


@pytest.mark.parametrize("loss", ["squared", "logistic", "gamma"])
def test_a_fit_predicts_on_the_device(rng, to_device, loss):
    X, y, *_ = random_problem(rng, 9, 2)
    model = fastgd.fit(X, y, loss=loss)
    mean = model.predict_mean(to_device(X))
    assert mean.__cuda_array_interface__["shape"] == (9,)
    close(mean.copy_to_host(), model.predict_mean(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulator computes with NumPy's scalars
@pytest.mark.parametrize("order", "CF")
def test_least_squares_takes_the_exact_route(rng, to_device, order):
    X, y = regression(rng, 30, 3)
    X, w = np.asarray(np.add(X, [1.7e9, 0, 0]), order=order), np.arange(30) % 3.0
    model, expected = fastgd.fit(to_device(X), to_device(y)), fastgd.fit(X, y)
    close(model.coef, expected.coef, 1e-10)
    assert model.n_iter == 1
    X[0] = 1e300  # with no weight
    moments = fastgd.Moments().update(*map(to_device, (X, y, w)))
    close(fastgd.fit(moments, l1=0.1).coef, fastgd.fit(X, y, sample_weight=w, l1=0.1).coef, 1e-10)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulator computes with NumPy's scalars
def test_dirty_data_keeps_the_promise(rng, to_device):
    X, y = regression(rng, 10, 2)
    X = np.c_[X, X[:, 0] + 1e-7 * rng.normal(size=10), 2 * X[:, 1]]
    close(fastgd.fit(to_device(X), to_device(y)).cost, fastgd.fit(X, y).cost, 1e-8)
    x, labels = np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 3, 1e15]), np.array([0.0, 0, 0, 1, 0, 1, 1, 1, 1])
    close(fastgd.fit(to_device(x), to_device(labels), loss="logistic").theta, [0, 1.441746], 1e-6)
    y = np.where(np.arange(11) == 5, 1e12, 1 + 2 * np.arange(11.0))
    close(fastgd.fit(to_device(np.arange(11.0)), to_device(y), loss=fastgd.Huber(1)).theta, [1.1, 2], 1e-8)
    X[7] = 1e15
    with pytest.warns(fastgd.ConvergenceWarning, match="fill values"):
        fastgd.fit(to_device(X), to_device(y[:10]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulator computes with NumPy's scalars
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(("max_narrow", "lbfgs"), [(0, 40), (0, 0), (9, 40)])
def test_fit_with_an_offset(rng, to_device, monkeypatch, loss, max_narrow, lbfgs):
    X, y, w, _ = random_problem(rng, 8, 1)
    expected = fastgd.fit(X, y, loss=loss, offset=w, l2=0.1)
    monkeypatch.setattr("fastgd.data.source.Source.max_narrow", max_narrow)
    monkeypatch.setattr("fastgd.solvers.models.conjugate.LBFGS_ITERATIONS", lbfgs)
    model = fastgd.fit(to_device(X), to_device(y), loss=loss, offset=to_device(w), l2=0.1)
    close(np.r_[model.theta, model.cost_history[0]], np.r_[expected.theta, expected.cost_history[0]], 1e-5)


def test_steps_and_other_dtypes(rng, to_device):
    X, y, ours, theirs = rng.integers(-9, 9, 10, np.int16), rng.random(10) < 0.5, np.ones(2), np.ones(2)
    J = fastgd.batch_step(to_device(X), to_device(y[:, None]), ours, 0.1, loss="logistic")
    close(J, reference.batch_step(X, y, theirs, 0.1, loss="logistic"))
    close(ours, theirs)
    close(fastgd.cost(to_device(X), to_device(y), ours), reference.cost(X, y, ours))


@pytest.mark.parametrize("loss", LOSSES)
def test_fit(rng, to_device, loss):
    X, y = regression(rng, 16, 2)
    X, y, w = np.c_[np.add(X, [1.7e9, 0]), np.full(16, 0.1)], targets(y, loss), np.arange(16) % 4.0
    for options, tol in [
        ({"l2": 0.01}, 1e-4),
        ({"solver": Batch(0.1), "scaling": "mean_range", "max_iter": 3, "tol": 0}, 1e-9),
    ]:
        model = fastgd.fit(to_device(X), to_device(y), loss=loss, sample_weight=to_device(w), **options)
        expected = fastgd.fit(X, y, loss=loss, sample_weight=w, **options)
        assert model.status == expected.status
        close(model.coef, expected.coef, tol)
        close(model.cost, expected.cost, 1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulator computes with NumPy's scalars
@pytest.mark.parametrize("loss", ["poisson", "gamma", fastgd.Tweedie(1.5), fastgd.Quantile(0.2)])
def test_other_losses_with_an_offset(rng, to_device, loss):
    (X, y, _, theta), offset = random_problem(rng, 9, 3), rng.normal(size=9)
    found = fastgd.cost_and_gradient(to_device(X), to_device(y), theta, loss=loss, offset=to_device(offset))
    close(np.r_[found], np.r_[reference.cost_and_gradient(X, y, theta, loss=loss, offset=offset)])


def test_batch_picks_its_step(rng, to_device):
    X, y = regression(rng, 8, 2)
    options = {"solver": "batch", "max_iter": 2, "tol": 0}
    close(fastgd.fit(to_device(X), to_device(y), **options).theta, fastgd.fit(X, y, **options).theta)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the simulator computes with NumPy's scalars
def test_refusals(to_device):
    class NeedsGradient:
        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("Can't get __cuda_array_interface__ on Variable that requires grad")

    X, y, theta = to_device(np.ones((3, 2))), to_device(np.ones(3)), np.zeros(2)
    hole, wrong = to_device(np.array([[1, 2], [3, 4], [5, np.nan]])), to_device(np.array([1.0, -2, 1]))
    for call, error, message in [
        (lambda: fastgd.cost(X, np.ones(3), theta), TypeError, "y is on the host"),
        (lambda: fastgd.cost(np.ones((3, 2)), y, theta), TypeError, "y is on a CUDA device"),
        (lambda: fastgd.cost(X, y, y), TypeError, "theta is on a CUDA device"),
        (lambda: fastgd.cost(NeedsGradient(), y, theta), TypeError, "detach"),
        (lambda: fastgd.cost(to_device(np.ones((3, 2), complex)), y, theta), TypeError, "complex"),
        (lambda: fastgd.cost(X, X, theta), ValueError, "one value for each of the 3 rows"),
        (lambda: fastgd.cost(X, y, theta, sample_weight=wrong), ValueError, "sample_weight must be"),
        (lambda: fastgd.cost(X, wrong, theta, loss="logistic"), ValueError, "from 0 to 1"),
        (lambda: fastgd.fit(X, X), TypeError, "many outputs"),
        (lambda: fastgd.fit(X, y, loss="softmax"), TypeError, "many outputs"),
        (lambda: fastgd.predict(X, np.zeros((2, 2))), TypeError, "many outputs"),
        (lambda: fastgd.predict(X, theta, out=y), TypeError, "out has no GPU path"),
        (lambda: fastgd.fit(X, y, loss="hinge"), ValueError, "on a GPU"),
        (lambda: fastgd.fit(X, y, covariance="robust"), ValueError, "on a GPU"),
        (lambda: fastgd.fit_path(X, y, folds=2), TypeError, "GPU"),
        (lambda: fastgd.fit_rolling(X, y), TypeError, "on a CUDA device"),
        (lambda: GDRegressor().fit(X, y), TypeError, "estimators have no GPU path"),
        (lambda: fastgd.fit(to_device(np.array([np.nan, 2, 3])[::-1]), y), ValueError, "NaN in row 2"),
        (lambda: fastgd.sgd_epoch(X, y, theta, 0.1), TypeError, "no GPU path"),
        (lambda: fastgd.fit(X, y, solver="sgd"), TypeError, "no GPU path"),
        (lambda: fastgd.fit(hole, y), ValueError, "X column 1 has NaN in row 2"),
        (lambda: fastgd.batch_step(hole, y, theta, 0.1), ValueError, "X column 1 has NaN in row 2"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not theta.any()


def test_the_producers_stream_is_waited_for(to_device, waits):
    if to_device is not Simulated:
        pytest.skip("only the simulator records waits")
    fastgd.cost(Simulated(np.ones((2, 2)), stream=77), Simulated(np.ones(2)), np.zeros(2))
    assert waits == [77, None]


def test_a_lazy_producer_is_waited_for_and_another_device_is_refused(to_device, waits, monkeypatch):
    if to_device is not Simulated:
        pytest.skip("only the simulator records waits")
    monkeypatch.setattr("numba.cuda.get_current_device", lambda: types.SimpleNamespace(id=0), raising=False)
    X, y = Simulated(np.ones((2, 2)), stream=77), Simulated(np.ones(2), stream=78)
    X.block_until_ready, X.__dlpack_device__ = lambda: waits.append("JAX"), lambda: (2, 0)
    fastgd.cost(X, y, np.zeros(2))
    assert waits == ["JAX", 77, 78]
    X.__dlpack_device__ = lambda: (2, 1)
    with pytest.raises(ValueError, match="X is on GPU 1, but this thread uses GPU 0"):
        fastgd.cost(X, y, np.zeros(2))
