import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastgd
from fastgd import fit, fit_many, fit_rolling

from ..helpers import LAYOUTS, close, regression


def check(X, y, window, rows, forget=1.0, sample_weight=None, min_rows=1, **options):
    """Each of `rows` against `fit` on its window."""
    fits = fit_rolling(X, y, window, forget=forget, sample_weight=sample_weight, min_rows=min_rows, **options)
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    present = np.flatnonzero(np.isfinite(X.sum(axis=1) + y) & (w > 0))
    for t in rows:
        kept = present[(present <= t) & (present > t - (window or len(y)))]
        if len(kept) < min_rows:
            assert np.isnan([*fits.theta[t], fits.cost[t]]).all()
            continue
        data, weights = (X[kept], y[kept]), w[kept] * forget ** (kept[-1] - kept)
        best = fit(*data, sample_weight=weights, **options)
        reached = fastgd.cost(*data, fits.theta[t], sample_weight=weights, l2=options.get("l2", 0))
        assert (
            max(abs(reached - best.cost), abs(fits.cost[t] - best.cost))
            <= 1e-7 * best.cost_history[0] + 1e-12
        )
    return fits


@given(
    st.integers(0, 2**32),
    st.sampled_from([None, 1, 2, 7, 125, 126, 127, 252, 400, 1000, 5000]),
    st.sampled_from([1, 3, 9]),
    st.sampled_from([1, 0.97]),
    st.sampled_from(list(LAYOUTS)),
)
def test_each_window_reaches_the_cost_of_fit(seed, window, n, forget, layout):
    rng = np.random.default_rng(seed)
    m = rng.choice([1, 30, 1100, 2500])
    (X, y), w = regression(rng, m, n), rng.uniform(0.1, 3, m) * (rng.random(m) > 0.1)
    X[rng.random(m) < 0.03, 0], y[rng.random(m) < 0.03], w[rng.random(m) < 0.03] = np.nan, np.nan, np.nan
    options = {"intercept": bool(seed % 3), "l2": 0.1 * (seed % 2), "min_rows": min(window or 3, 3)}
    check(LAYOUTS[layout](X), y, window, [0, m - 1, *rng.integers(m, size=8)], forget, w, **options)


def test_a_spike_leaves_no_trace():
    x = np.array([1, 1e9, 2, 3, 4, 5, 6, 7])
    close(fit_rolling(x, np.where(x > 7, 0, 2 * x + 1), 3).theta[4:], np.tile([1, 2], (4, 1)), 1e-14)


@pytest.mark.parametrize("window", [20, 300, None])
@pytest.mark.parametrize("forget", [1, 0.9])
def test_flat_and_collinear_stretches_and_drifting_levels(rng, window, forget):
    X = np.c_[1e6 + np.cumsum(rng.normal(size=3000)), rng.normal(size=(3000, 2))]
    X[500:1000, 1], X[1500:2000, 2] = 0.1, 3 * X[1500:2000, 1] + 1
    y = X @ [0.5, 1, 2] - 5e5 + rng.normal(size=3000)
    rows = range(5, 3000, 97) if forget == 1 else [510, 600, 1100, 1520, 1600, 2999]
    fits = check(X, y, window, rows, forget)
    assert forget < 1 or np.abs(fits.coef[5:]).max() < 1e4


def test_a_long_gap_forgets_nothing_relative_to_itself(rng):
    X, y = regression(rng, 20_000, 2)
    y[100:] = np.nan
    fits = fit_rolling(X, y, forget=0.9)
    close(fits.theta[-1], fits.theta[99])


def test_defaults_names_and_threads(rng):
    X, y = regression(rng, 30_000, 2)
    table = pd.DataFrame(X.astype(np.float32), columns=["a", "b"]).assign(y=y)
    fits = fit_rolling(table, "y", 500)
    assert (np.isnan(fits.cost).sum(), np.isnan(fit_rolling(X, y).cost).sum()) == (499, 2)
    close(fits.predict(table[["y", "b", "a"]])[-1], fit(table[-500:], "y").predict(table)[-1])
    fastgd.set_num_threads(1)
    np.testing.assert_array_equal(fit_rolling(table, "y", 500).theta, fits.theta)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([1, np.inf, 3], {}, "X column 0 has inf in row 1"),
        ([1e-200, 0, 0], {}, "change its units"),
        ([1, 2, 3], {"window": 0}, "window must"),
        ([1, 2, 3], {"window": 2.0}, "whole number"),
        ([1, 2, 3], {"window": 2, "min_rows": 3}, "min_rows must"),
        ([1, 2, 3], {"forget": 1.1}, "forget must"),
        ([1, 2, 3], {"sample_weight": [1, np.inf, 1]}, "sample_weight must"),
        (np.ones((3, 129)), {}, "at most 128"),
        (scipy.sparse.eye(3), {}, "sparse"),
        (da.ones((3, 1)), {}, "Dask"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_rolling(X, [1, 2, 3], **options)


@pytest.mark.parametrize(
    "labels", [[-128, 127, 5], np.int8([-128, 127, 5]), np.uint64([2**63 + 1, 2**63 - 2, 2**63]), list("zxy")]
)
def test_fits_predict_by_group(rng, labels):
    (X, y), codes = regression(rng, 300, 2), rng.integers(3, size=300)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, g=np.array(labels)[codes])
    fits = fit_many(table, "y", groups="g")
    assert (fits.feature_names, fits.groups.tolist()) == (("a", "b"), sorted(labels))
    h = fits.predict(table.iloc[:, ::-1], groups="g")
    for code in range(3):
        close(h[codes == code], fit(X[codes == code], y[codes == code]).predict(X[codes == code]))
    close(fits.predict(np.stack([X] * 3))[:, 0], fits.predict(X[[0, 0, 0]]))
    with pytest.raises(ValueError, match="has 7 in row 0, which was not fitted"):
        fits.predict(X[:1], groups=[7])
    with pytest.raises(ValueError, match="with groups="):
        fits.predict(X)
