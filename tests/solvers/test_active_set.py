import numpy as np
import pytest
import scipy.optimize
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
