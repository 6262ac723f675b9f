"""Inputs with published answers: Andrew Ng's first exercise, and NIST's certified regressions."""

import re

import numpy as np
import pytest

import fastgd
from fastgd import Batch, ConvergenceWarning

from ..helpers import close, shared

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Filip", *(f"Wampler{k}" for k in range(1, 6))]


def course(number):
    data = np.loadtxt(shared(f"course/ex1data{number}.txt"), delimiter=",")
    return data[:, :-1], data[:, -1]


def nist(name):
    """X, y, whether there is an intercept, and the certified theta."""
    path = shared(f"nist/{name}.dat")
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)", path.read_text(), re.MULTILINE), float)
    data, intercept = np.loadtxt(path, skiprows=60), not name.startswith("NoInt")
    X = data[:, 1:] if name == "Longley" else data[:, 1:] ** np.arange(1, len(certified) + 1 - intercept)
    return X, data[:, 0], intercept, certified


def digits(found, certified):
    return np.log10(1 / np.abs(found / certified - 1).max().clip(1e-15, 1))


def test_profit_by_city_size():
    X, y = course(1)
    close([fastgd.cost(X, y, [0, 0]), fastgd.cost(X, y, [-1, 2])], [32.0727338775, 54.2424550820])
    theta = np.zeros(2)
    for _ in range(1500):
        fastgd.batch_step(X, y, theta, 0.01)
    close(theta, [-3.63029144, 1.16636235], 1e-8)
    close(fastgd.fit(X, y, solver=Batch(lr=0.01), scaling=None, max_iter=1500, tol=0).theta, theta)
    close(fastgd.fit(X, y).theta, [-3.89578088, 1.19303364], 1e-8)


def test_house_prices():
    model = fastgd.fit(*course(2))
    np.testing.assert_allclose(model.theta, [89597.9095428, 139.21067402, -8738.01911233], rtol=1e-10)
    close(model.predict([[1650, 3]]), [293081.464335])


@pytest.mark.parametrize("scaling", ["range", "mean_max", "mean_range", "standard"])
@pytest.mark.parametrize("theta0", [0.0, 1.0])
def test_house_prices_by_batch_descent(scaling, theta0):
    X, y = course(2)
    model = fastgd.fit(X, y, solver="batch", scaling=scaling, theta0=theta0)
    assert model.converged
    assert model.cost - fastgd.fit(X, y).cost <= 1e-6 * y.var() / 2


def test_house_prices_unscaled_warn():
    with pytest.warns(ConvergenceWarning, match='scaling="standard"'):
        assert fastgd.fit(*course(2), solver="batch", scaling=None).status == "max_iter"


@pytest.mark.parametrize(("batch_size", "expected"), [(1, 0.92), (2, 0.5)])
def test_an_epoch_by_hand(batch_size, expected):
    theta = np.zeros(1)
    fastgd.sgd_epoch([[1], [2]], [2, 4], theta, 0.1, sampling="cyclic", batch_size=batch_size)
    close(theta, [expected])


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("chunked", [False, True])
def test_nist_certified_values(name, chunked):
    X, y, intercept, certified = nist(name)
    data = [fastgd.Chunks(lambda: [(X[:2], y[:2]), (X[2:], y[2:])])] if chunked else [X, y]
    model = fastgd.fit(*data, intercept=intercept)
    assert model.converged
    assert digits(model.theta, certified) >= (6 if name == "Filip" else 9)


def test_moments_say_when_they_are_not_enough():
    X, y, _, _ = nist("Filip")
    with pytest.warns(ConvergenceWarning, match="collinear"):
        assert not fastgd.fit(fastgd.Moments().update(X, y)).converged
