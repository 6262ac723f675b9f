import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fastgd import fit
from fastgd.penalty import Penalty
from fastgd.solvers.models.active_set import ActiveSet

from ..helpers import close


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 7, 8, 9, 40, 130]),
    st.sampled_from([3, 50, 400]),
    st.booleans(),
)
def test_the_conditions_for_a_minimum_hold_as_the_factor_is_updated(seed, n, m, positive):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) + rng.choice([0, 3]) * rng.normal(size=(m, 1))
    X[:, -1] = X[:, 0]
    X /= np.linalg.norm(X, axis=0)
    (H, g), z = (X.T @ X, X.T @ rng.normal(size=m)), np.zeros(n)
    active = ActiveSet(H)
    for l1 in np.abs(g).max() * np.array([0.5, 0.01, 0.2, 1e-4, 2]):
        z = active.minimise(g + H @ z, z, Penalty(l1, 0.0, 0.0 if positive else -np.inf).kinks_in(np.ones(n)))
        slope = g + H @ z
        close(slope, np.where(z == 0, slope.clip(-l1, np.inf if positive else l1), -l1 * np.sign(z)), 1e-8)
        assert z.min() >= 0 or not positive


@pytest.mark.parametrize("shape", [(100, 500), (200, 333), (100, 700), (500, 700)])
def test_positive_with_fewer_rows_than_features(rng, shape):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    close(
        fit(X, y, positive=True, intercept=False).cost, scipy.optimize.nnls(X, y)[1] ** 2 / 2 / len(y), 1e-9
    )


@pytest.mark.parametrize("size", [0, 1, 9, 130, 470])
def test_the_diagonal_of_the_inverse(rng, size):
    X = rng.normal(size=(1000, size + 2))
    X /= np.linalg.norm(X, axis=0)
    active = ActiveSet(X.T @ X)
    active.choose(members := rng.permutation(size + 2)[:size])
    expected = np.linalg.inv(X[:, members].T @ X[:, members]).diagonal()
    np.testing.assert_allclose(active.inverse_diagonal(), expected, rtol=1e-10)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-60, 1e50), (1e60, 1e-50)])
def test_sweeps_on_float32_copies_reach_float64s_minimum_in_any_units(rng, monkeypatch, x_unit, y_unit):
    X = rng.normal(size=(3000, 1100)) * (rng.random((3000, 1100)) < 0.02)
    X[1:, 0] = 0.1  # all but constant, so that centring it cancels
    y = X[:, :20].sum(axis=1) + rng.normal(size=3000) + 50 * (np.arange(3000) == 0)
    expected = fit(X, y, l1=1e-3, tol=1e-12)
    monkeypatch.setattr("fastgd.solvers.models.working_set.wide", None)  # so nothing else can finish the job
    found = fit(scipy.sparse.csr_array(X * x_unit), y * y_unit, l1=1e-3 * x_unit * y_unit, tol=1e-12)
    assert expected.coef[0]
    close(found.coef * x_unit / y_unit, expected.coef, 1e-7)
