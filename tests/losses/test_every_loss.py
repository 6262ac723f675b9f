"""One suite for every loss. A built-in one joins it by having a case in `EXAMPLES`."""

import numpy as np
import pytest
import scipy.optimize

import fastgd
from fastgd import reference
from fastgd.arguments.targets import checked_loss
from fastgd.kernels.pointwise import curvatures, first_outside, values_and_slopes
from fastgd.losses import BUILT_IN
from fastgd.losses.base import NewtonStep

from ..custom import Counts, Expectile, LogCosh
from ..helpers import close, regression

pytestmark = pytest.mark.usefixtures("interpreted")

# A loss, and targets in its range.
EXAMPLES = {
    "squared": ("squared", [-3.0, 0.0, 0.4, 7.0]),
    "logistic": ("logistic", [0.0, 0.3, 1.0]),
    "Huber": (fastgd.Huber(0.5), [-3.0, 0.0, 0.4, 7.0]),
    "poisson": ("poisson", [0.0, 1.0, 6.0]),
    "gamma": ("gamma", [0.2, 1.0, 6.0]),
    "Tweedie": (fastgd.Tweedie(1.3), [0.0, 1.0, 6.0]),
    "Quantile": (fastgd.Quantile(0.8), [-3.0, 0.0, 0.4, 7.0]),
    "hinge": ("hinge", [0.0, 1.0]),
    "expectile": (Expectile(0.8), [-3.0, 0.0, 0.4, 7.0]),
    "log cosh": (LogCosh(), [-3.0, 0.0, 0.4, 7.0]),
    "counts": (Counts(), [0.0, 1.0, 6.0]),
}
every_loss = pytest.mark.parametrize("name", EXAMPLES)
KINKED = "Quantile", "hinge"  # tests/solvers/test_kinks.py has their proofs
OF_ONE_OUTPUT = [name for name, loss in BUILT_IN.items() if not hasattr(loss, "couples_outputs")]
built_in = pytest.mark.parametrize("name", OF_ONE_OUTPUT)


def grid(name, h):
    loss, targets = EXAMPLES[name]
    return loss, checked_loss(loss), *(a.ravel() for a in np.meshgrid(h, targets))


def test_every_built_in_loss_has_a_case():
    assert set(OF_ONE_OUTPUT) <= set(EXAMPLES)


@every_loss
def test_slope_and_curvature_match_differences(name):
    _, loss, h, y = grid(name, np.linspace(-4, 5, 37) + 0.013)
    above, below = (values_and_slopes(loss, h + step, y) for step in (1e-6, -1e-6))
    close((above - below) / 2e-6, [values_and_slopes(loss, h, y)[1], curvatures(loss, h, y)], 1e-7)
    assert curvatures(loss, h, y).max() <= (loss.max_curvature or np.inf)


@every_loss
def test_vectors_scalars_and_the_reference_agree(name):
    given, loss, h, y = grid(name, np.linspace(-30, 30, 41))
    values, slopes = values_and_slopes(loss, h, y)
    for k, (value, slope) in enumerate(zip(values, slopes, strict=True)):
        theta = h[k : k + 1].copy()
        expected = reference.cost_and_gradient([1.0], y[k : k + 1], theta, loss=given)
        close([value, slope], [expected[0], expected[1][0]], 1e-13)
        fastgd.sgd_step(np.ones(1), y[k], theta, 1.0, loss=given)  # scalar code
        close(theta[0], h[k] - slope, 1e-13)


@built_in
def test_extremes(name):
    _, loss, h, y = grid(name, [-1e150, -700, -1e-300, 0, 1e-300, 700, 1e150])
    values, slopes = values_and_slopes(loss, h, y)
    assert (values >= 0).all()
    assert not np.isnan([slopes, curvatures(loss, h, y)]).any()
    assert first_outside(loss, y) == -1


@every_loss
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.slow
def test_a_target_that_is_not_finite_stops_an_update(name, bad):
    with pytest.raises(ValueError, match="row 1"):
        fastgd.batch_step(np.ones((3, 1)), np.array([1, bad, 1]), np.zeros(2), 0.1, loss=EXAMPLES[name][0])


@pytest.mark.parametrize("name", [name for name in OF_ONE_OUTPUT if name not in KINKED])
def test_dual_gaps_bound_the_fenchel_young_gap(name):
    _, loss, h, y = grid(name, np.linspace(-3, 3, 7) + 0.1)
    (value, slope), curvature = values_and_slopes(loss, h, y), curvatures(loss, h, y)
    others, checked = np.linspace(-12, 12, 4001), 0
    for move in (-0.8, -0.1, 0.3, 0.85):
        gaps, overshoots = loss.dual_gaps(NewtonStep(h, y, slope, curvature, np.full(len(h), move)))
        for k in np.flatnonzero(overshoots <= 1):
            tilted = values_and_slopes(loss, others, np.full(len(others), y[k]))[0]
            tilted -= (slope[k] + curvature[k] * move) * (others - h[k])
            assert value[k] - tilted.min() <= gaps[k] + 1e-12
            checked += gaps[k] < np.inf
    assert checked > len(h)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in KINKED])
@pytest.mark.parametrize(("solver", "tol"), [("auto", 1e-10), ("batch", 1e-6), (fastgd.SGD(rng=0), 1e-3)])
@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.slow
def test_the_promise(rng, name, solver, tol, l2):
    (loss, choices), (X, signal) = EXAMPLES[name], regression(rng, 150, 3, noise=2)
    y = np.take(choices, signal.argsort().argsort() * len(choices) // len(X))
    model, scale = fastgd.fit(X, y, loss=loss, solver=solver, l2=l2), np.r_[1, X.std(axis=0)]

    def objective(z):
        J, slope = reference.cost_and_gradient(X, y, z / scale, loss=loss, l2=l2)
        return J, slope / scale

    lowest = scipy.optimize.minimize(objective, model.theta * scale, jac=True, tol=1e-14).fun
    baseline = scipy.optimize.minimize_scalar(lambda b: objective(np.r_[b, 0, 0, 0])[0]).fun
    assert model.converged
    close(model.cost, objective(model.theta * scale)[0])
    assert model.cost - lowest <= tol * max(abs(baseline), baseline - model.cost)
