import numpy as np
import pytest
import scipy.sparse

import fastgd

from ..helpers import LAYOUTS, close

EXPECTED = {
    "range": lambda X: (0 * X[0], np.ptp(X, axis=0)),
    "mean_max": lambda X: (X.mean(axis=0), np.abs(X).max(axis=0)),
    "mean_range": lambda X: (X.mean(axis=0), np.ptp(X, axis=0)),
    "standard": lambda X: (X.mean(axis=0), X.std(axis=0)),
}


@pytest.mark.parametrize("method", EXPECTED)
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), scipy.sparse.csr_array])
def test_statistics(rng, method, layout):
    for m, n in [(2, 1), (9, 7), (257, 62), (600, 63), (30, 130)]:
        X = rng.normal(-1, 2, (m, n)) * (rng.random((m, n)) < (1 if m < 10 else 0.7))
        scaler = fastgd.fit_scaler(layout(X), method)
        assert scaler.method == method
        close([scaler.shift, scaler.scale], EXPECTED[method](X))


@pytest.mark.parametrize("method", EXPECTED)
def test_maps_invert_and_constants_are_left_alone(rng, method):
    X, theta = np.c_[np.ones(99), np.full(99, 0.1), rng.normal(5, 3, (99, 2))], rng.normal(size=5)
    scaler = fastgd.fit_scaler(X, method)
    Z = scaler.transform(X)
    np.testing.assert_array_equal(Z[:, :2], X[:, :2])
    close(Z, (X - scaler.shift) / scaler.scale)
    close(scaler.inverse_transform(Z), X)
    close(fastgd.predict(X, scaler.unscale_theta(theta)), fastgd.predict(Z, theta))
    close(scaler.scale_theta(scaler.unscale_theta(theta)), theta)


def test_refusals():
    scaler = fastgd.fit_scaler([[1, 2], [3, 5]])
    for call, error, message in [
        (lambda: fastgd.fit_scaler([[1]], "minmax"), ValueError, "method must be one of"),
        (lambda: fastgd.fit_scaler([[1, 2], [3, np.nan]]), ValueError, "column 1 has NaN in row 1"),
        (lambda: scaler.transform([[1], [2]]), ValueError, r"shape \(m, 2\)"),
        (lambda: scaler.transform(scipy.sparse.eye_array(2)), TypeError, "would make it dense"),
        (lambda: scaler.unscale_theta([1, 2]), ValueError, "an intercept and 2 coefficients"),
    ]:
        with pytest.raises(error, match=message):
            call()
