"""Micro-benchmarks of call overhead. They are off by default.

Run `pytest -n 0 tests/ops/test_overhead.py --benchmark-only`.
"""

import numpy as np
import pytest

import fastgd

X, THETA = np.random.default_rng(0).normal(size=(100, 3)), np.zeros(4)
Y = X[:, 0] ** 2
CALLS = {
    "predict": (X, THETA),
    "predict_row": (X[0], THETA),
    "cost": (X, Y, THETA),
    "gradient": (X, Y, THETA),
    "batch_step": (X, Y, THETA, 0.01),
    "sgd_step": (X[0], 1.0, THETA, 0.01),
    "sgd_epoch": (X, Y, THETA, 0.01),
    "lms_filter": (Y, Y, THETA, 0.001),
    "fit": (X, Y),
}


@pytest.mark.parametrize("name", CALLS)
def test_call(benchmark, name):
    function = getattr(fastgd, name)
    function(*CALLS[name])  # compiles
    result = benchmark(function, *CALLS[name])
    assert np.isfinite(getattr(result, "theta", result)).all()
