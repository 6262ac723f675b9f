"""Each family of kernels once against its reference. It is short enough to run under emulation."""

import numpy as np
import pytest

import fastgd
from fastgd import reference

from .helpers import close, messy_csr, random_problem


@pytest.mark.parametrize(("n", "order"), [(3, "C"), (13, "C"), (37, "C"), (37, "F")])
@pytest.mark.parametrize(("dtype", "loss"), [(np.float64, "logistic"), (np.float32, "squared")])
def test_passes(rng, n, order, dtype, loss):
    X, y, w, theta = random_problem(rng, 1100, n, dtype)
    X, options, tol = (
        np.asarray(X, order=order),
        {"loss": loss, "sample_weight": w},
        100 * np.finfo(dtype).eps,
    )
    close(fastgd.gradient(X, y, theta, **options), reference.gradient(X, y, theta, **options), tol)
    close(fastgd.predict(X, theta), reference.predict(X, theta), tol)


@pytest.mark.parametrize("hold", [np.asarray, messy_csr])
@pytest.mark.parametrize("rule", [None, fastgd.Adam()])
def test_epochs(rng, hold, rule):
    X, y, _, start = random_problem(rng, 50, 11)
    results, order = [start.copy(), start.copy()], fastgd.draw_order(50, rng=7)
    for module, theta in zip((fastgd, reference), results, strict=True):
        state = rule and fastgd.optimizer_state(rule, theta)
        module.sgd_epoch(hold(X), y, theta, 0.01, order=order, optimizer=rule, state=state)
    close(*results)


def test_softmax(rng):
    X, y, theta = rng.normal(size=(131, 53)), rng.integers(7, size=131), rng.normal(size=(7, 54))
    close(fastgd.gradient(X, y, theta, loss="softmax"), reference.gradient(X, y, theta, loss="softmax"))


def test_filters(rng):
    (signal, desired), taps = rng.normal(size=(2, 80)), np.zeros((4, 11))
    close(
        fastgd.lms_filter(signal, desired, taps[0], 0.01),
        reference.lms_filter(signal, desired, taps[1], 0.01),
    )
    states = [fastgd.rls_state(taps[2], prior=1.0) for _ in range(2)]
    close(
        fastgd.rls_filter(signal, desired, taps[2], states[0]),
        reference.rls_filter(signal, desired, taps[3], states[1]),
    )


def test_fits(rng):
    X, y, *_ = random_problem(rng, 300, 45)
    expected = np.linalg.lstsq(np.c_[np.ones(300), X], y)[0]
    for theta in (
        fastgd.fit(X, y).theta,
        fastgd.fit(X, y, l1=1e-13).theta,
        fastgd.fit_many(X[None], y[None]).theta[0],
        fastgd.fit_rolling(X, y).theta[-1],
    ):
        close(theta, expected)
