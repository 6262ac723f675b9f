"""Poisson, Gamma and Tweedie loss, on raw data."""

import numpy as np
import pytest
from sklearn.linear_model import TweedieRegressor

from fastgd import Tweedie, fit
from fastgd.sklearn import GDRegressor

from ..helpers import close

GROUP = [0, 0, 1, 1]


def test_the_best_constant_keeps_the_offset():
    model = fit(GROUP, [1, 3, 6, 12], loss="poisson", offset=np.log([1, 3, 2, 4]))
    close([*model.theta, model.cost_history[0]], [0, 1.098612, 0.607240], 1e-6)
    close(model.predict_mean([0, 1], offset=np.log([5, 2])), [5, 6], 1e-6)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict([0, 1])


@pytest.mark.parametrize(
    ("l1", "theta"), [(0.1, [0.916291, 0.980829]), (0.2, [1.203973, 0.538996]), (0.3, [1.609438, 0])]
)
def test_penalised_gamma(l1, theta):
    close(fit(GROUP, [1, 3, 6, 10], loss="gamma", l1=l1).theta, theta, 1e-6)


@pytest.mark.parametrize("loss", ["poisson", "gamma", Tweedie(1.5)])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("solver", ["auto", "batch"])
def test_any_units(loss, unit, solver):
    x = 1e6 * np.add(GROUP, 50)
    model = fit(x, unit * np.array([1, 3, 600, 1000]), loss=loss, solver=solver, tol=1e-12)
    assert model.converged
    np.testing.assert_allclose(model.predict_mean(x) / unit, [2, 2, 800, 800], 1e-3)


@pytest.mark.parametrize("loss", ["poisson", Tweedie(1.5)])
def test_a_group_of_zeros_gets_finite_coefficients(loss):
    model = fit(GROUP, [0, 0, 3, 5], loss=loss)
    assert model.converged
    assert np.isfinite(model.theta).all()
    close(model.predict_mean([0, 1]), [0, 4], 1e-6)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), (Tweedie(1.4), 1.4), ("gamma", 2)])
def test_the_regressor_agrees_with_scikit_learn(rng, loss, power):
    X, w = rng.normal(size=(200, 3)), rng.random(200)
    y = rng.gamma(2, np.exp(X @ [0.5, 0, -1]))
    peer = TweedieRegressor(power=power, alpha=0.1, link="log", solver="newton-cholesky", tol=1e-12)
    close(GDRegressor(loss=loss, l2=0.1).fit(X, y, w).predict(X), peer.fit(X, y, w).predict(X), 1e-6)


@pytest.mark.parametrize(
    ("loss", "bad"), [("poisson", -1), ("gamma", 0), (Tweedie(1.5), -1), (Tweedie(2), 0)]
)
def test_a_target_out_of_range_is_refused_with_its_row(loss, bad):
    with pytest.raises(ValueError, match=r"y must be.*row 2"):
        fit(GROUP, [1, 1, bad, 1], loss=loss)


@pytest.mark.parametrize("loss", ["poisson", "gamma", Tweedie(1.5)])
@pytest.mark.parametrize("offset", [800, -800])
def test_a_huge_offset_goes_to_the_intercept(loss, offset):
    model = fit([0, 0, 1, 1], [1, 3, 6, 12], loss=loss, offset=offset)
    np.testing.assert_allclose(model.theta, [np.log(2) - offset, 1.504077], atol=1e-5)
