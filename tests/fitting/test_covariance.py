"""Standard errors, against statsmodels on its public tables and against NIST's certified values."""

import pickle
import re

import numpy as np
import pandas as pd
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
    assert repr(models[0]).endswith("+/- 0.353")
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


@pytest.mark.parametrize("kind", ["classic", "robust"])
@pytest.mark.parametrize("options", [{}, {"tol": 1e-4}, {"solver": "batch", "tol": 1e-2}])
def test_a_level_with_no_events_has_no_error_bar(kind, options):
    x, y = np.repeat([0.0, 1], [6, 3]), [1, 2, 0, 3, 1, 2, 0, 0, 0]
    with pytest.warns(UserWarning, match="NaN for X column 'x': .*no events"):
        model = fit(pd.DataFrame({"x": x}), y, loss="poisson", covariance=kind, **options)
    assert np.isnan(model.stderr[1])
    close(
        model.stderr[0], np.float64(1 / 3 if kind == "classic" else 5.5**0.5 / 9), 0.05 if options else 1e-6
    )
    with pytest.warns(UserWarning, match="the intercept, X column 0"):  # as the reference level
        assert np.isnan(fit(1 - x, y, loss="poisson", covariance=kind, **options).stderr).all()


@pytest.mark.parametrize("hold", [np.asarray, scipy.sparse.csr_array])
def test_partly_separable_classes_leave_the_other_errors(rng, hold):
    X = np.c_[rng.normal(size=400), np.arange(400) < 30]
    y = (X[:, 0] + rng.logistic(size=400) > 0) | (X[:, 1] > 0)
    with pytest.warns(UserWarning, match="NaN for X column 1:"):
        stderr = fit(hold(X), y, loss="logistic", covariance="robust").stderr
    close(stderr[:2], fit(X[30:, :1], y[30:], loss="logistic", covariance="robust").stderr, 1e-5)


@pytest.mark.parametrize(
    ("x", "y", "loss", "kind", "cause"),
    [
        (range(6), [0, 0, 0, 1, 1, 1], "logistic", "robust", "separable"),
        (range(4), [0, 0, 0, 0], "poisson", "classic", "no events"),
        ([0, 1], [4, 9], "squared", "robust", "no residual freedom"),
        ([0, 1], [4, 9], "gamma", "classic", "no residual freedom"),
        (range(9), 1e5 * np.array([3, 1, 6, 4, 9, 5, 12, 8, 14]), Huber(1), "robust", "delta"),
    ],
)
def test_no_error_bar_at_all(x, y, loss, kind, cause):
    with pytest.warns(UserWarning, match=f"the intercept, X column 0: .*{cause}"):
        assert np.isnan(fit(x, y, loss=loss, covariance=kind).stderr).all()


def test_a_level_of_one_row_has_no_robust_error(rng):
    X, y = np.c_[rng.normal(size=40), np.arange(40) == 0], rng.normal(size=40)
    with pytest.warns(UserWarning, match="NaN for X column 1:"):
        stderr = fit(X, y, covariance="robust").stderr
    close(stderr[:2], fit(X[1:, :1], y[1:], covariance="robust").stderr)


DRAWS = {  # of y, from h and the unit of y
    "squared": lambda rng, h, unit: unit * (h + rng.normal(size=len(h))),
    "logistic": lambda rng, h, unit: h + rng.logistic(size=len(h)) > 0,
    "poisson": lambda rng, h, unit: rng.poisson(np.exp(h)),
    "gamma": lambda rng, h, unit: unit * np.exp(h) * rng.gamma(3, size=len(h)),
    "Tweedie": lambda rng, h, unit: unit * np.exp(h / 2) * rng.gamma(rng.poisson(np.exp(h / 2))),
    "Huber": lambda rng, h, unit: unit * (h + rng.standard_t(2, len(h))),
}


@pytest.mark.parametrize(
    ("name", "kind"), [(n, k) for n in DRAWS for k in ("classic", "robust") if (n, k) != ("Huber", "classic")]
)
def test_intervals_cover_the_truth_in_any_units(rng, name, kind):
    """Of 360 intervals at 90%, the count that cover has a deviation of 1.6%."""
    covered, true = [], np.array([0.5, -0.3, 0.0])
    for unit, scales in zip(10 ** rng.uniform(-6, 6, 120), 10 ** rng.uniform(-6, 6, (120, 3)), strict=True):
        Z, loss = rng.normal(size=(400, 3)), {"Tweedie": Tweedie(1.5), "Huber": Huber(unit)}.get(name, name)
        model = fit((Z + 100) * scales, DRAWS[name](rng, Z @ true, unit), loss=loss, covariance=kind)
        expected = true / scales * (unit if name in ("squared", "Huber") else 1)
        covered.append(np.abs(model.coef - expected) < 1.645 * model.stderr[1:])
    assert 0.84 < np.mean(covered) < 0.95
