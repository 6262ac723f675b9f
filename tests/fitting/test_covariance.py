"""Standard errors, against statsmodels on its public tables and against NIST's certified values."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm

from fastgd import Chunks, Huber, Moments, Quantile, Tweedie, fit

from ..helpers import close, shared
from ..ops.test_textbook import nist

LOG = sm.families.links.Log()
TABLES = {
    "longley": ("squared", sm.families.Gaussian()),
    "spector": ("logistic", sm.families.Binomial()),
    "cpunish": ("poisson", sm.families.Poisson()),
    "scotland": ("gamma", sm.families.Gamma(LOG)),
    "stackloss": (Tweedie(1.5), sm.families.Tweedie(LOG, 1.5)),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("kind", ["classic", "robust"])
def test_agreement_with_statsmodels(table, kind):
    data, (loss, family) = getattr(sm.datasets, table).load_pandas(), TABLES[table]
    X, y = data.exog.to_numpy(), data.endog.to_numpy()
    mean, scale = X.mean(axis=0), X.std(axis=0)  # the peer's sandwich needs these
    peer = sm.GLM(y, sm.add_constant((X - mean) / scale), family)
    theirs = peer.fit(cov_type="HC0" if kind == "robust" else "nonrobust", tol=1e-13).cov_params()
    to_raw = np.r_[[np.r_[1, -mean / scale]], np.c_[0 * mean, np.diag(1 / scale)]]
    expected = np.sqrt((to_raw @ theirs @ to_raw.T).diagonal())
    for source in [
        (X, y),
        (scipy.sparse.csr_array(X), y),
        [Chunks(lambda: [(X[:9], y[:9]), (X[9:], y[9:])])],
    ]:
        np.testing.assert_allclose(fit(*source, loss=loss, covariance=kind, tol=1e-13).stderr, expected, 1e-5)


@pytest.mark.parametrize("name", ["Norris", "Pontius", "NoInt1", "Longley", "Filip", "Wampler3", "Wampler5"])
def test_certified_standard_deviations(name):
    X, y, intercept, _ = nist(name)
    certified = re.findall(r"^\s+B\d+\s+\S+\s+(\S+)", shared(f"nist/{name}.dat").read_text(), re.MULTILINE)
    stderr = fit(X, y, intercept=intercept, covariance="classic").stderr
    np.testing.assert_allclose(stderr, np.array(certified, float), 1e-5)


def test_rows_of_no_weight_are_no_data():
    x, y, w = range(6), [1, 2, 2, 5, 4, 50], [1, 2, 1, 3, 1, 0]
    models = [fit(x, y, sample_weight=w, covariance=kind) for kind in ("classic", "robust")]
    models.append(fit(Moments().update(x, y, w), covariance="classic"))
    close(
        [pickle.loads(pickle.dumps(model)).stderr[1] for model in models],
        [0.353092, 0.247212, 0.353092],
        1e-6,
    )
    assert repr(models[0]).endswith("± 0.353")
    assert fit(x, y).stderr is None


def test_a_coefficient_that_is_not_determined_has_none(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    stderr = fit(X[:, [0, 1, 1]], y, covariance="classic").stderr
    close(stderr[:2], fit(X, y, covariance="classic").stderr[:2])
    assert np.isnan(stderr[2:]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"l2": 1}, "no l1"), ({"loss": Quantile(0.5)}, "kink"), ({"loss": Huber(1)}, "robust")],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        fit([1, 2, 3], [1, 3, 2], covariance="classic", **options)
