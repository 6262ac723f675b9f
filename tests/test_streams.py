"""With automatic steps, `partial_fit` stays finite and ends near `fit`."""

import pickle

import numpy as np
import pytest
import scipy.sparse

from examples.flights import load_flights

from .helpers import close
from .streams import NEAR, excess, stream, streamed

# Each loss in chunks of 200 rows, and the kinds that plain SGD steps ruin or leave far behind.
SEEDS = [*range(3, 55, 5), 2, 36, 57, 56, 86, 119, 152, 157]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_a_stream_ends_near_the_minimum(seed):
    case = stream(seed)
    assert excess(streamed(*case[:4]), case.X, case.y) < NEAR, case.about


@pytest.mark.parametrize("loss", ["poisson", "huber"])
def test_the_flights_a_few_at_a_time(loss):
    frame, delay = load_flights()
    X, y = frame.to_numpy(float)[::100], delay.to_numpy()[::100]
    y = y.clip(0) if loss == "poisson" else y
    assert excess(streamed(loss, X, y, 5), X, y) < NEAR


@pytest.mark.parametrize("loss", ["poisson", "huber"])
@pytest.mark.slow
def test_many_sparse_features(rng, loss):
    X = scipy.sparse.random_array((6000, 200), density=0.05, rng=rng, format="csr")
    h = X @ rng.normal(size=200) / 2
    y = (
        rng.poisson(np.exp(h - 1)) * (np.arange(6000) >= 40)
        if loss == "poisson"
        else h + rng.normal(size=6000) / 4
    )
    assert excess(streamed(loss, X, 1e5 * y, 40), X, 1e5 * y) < 2 * NEAR


def test_proximal_steps_resume_from_a_pickle():
    case = stream(78)
    model = streamed(*case[:4])
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(*(one.partial_fit(case.X[:9], case.y[:9]).coef_ for one in (model, twin)))


@pytest.mark.parametrize(
    ("seed", "intercept"),
    [
        (33, 3.43823757834),
        (48, -0.451433224646),
        (38, 1.00979386028),
        (28, 39.2518006354),
        (13, 521.336365772),
        (23, 100.019112737),
    ],
)
def test_a_seed_keeps_its_result(seed, intercept):
    close(np.ravel(streamed(*stream(seed)[:4]).intercept_)[-1], np.float64(intercept), 1e-9)
