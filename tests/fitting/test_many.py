import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastgd
from fastgd import fit, fit_many

from ..helpers import close, traced
from ..problems import draw


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 5), (9, 3), (100, 5), (256, 2), (600, 17)])
@pytest.mark.parametrize("options", [{}, {"l2": 0.3}, {"intercept": False}])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_each_row_is_what_fit_gives(rng, m, n, options, dtype):
    X, y, w = rng.normal(3, 1, (4, m, n)).astype(dtype), rng.normal(size=(4, m)), rng.random((4, m))
    for weights in (None, w):
        fits = fit_many(X, y, sample_weight=weights, **options)
        assert fits.groups.tolist() == [0, 1, 2, 3]
        for p in range(4):
            objective = {"sample_weight": None if weights is None else w[p], "l2": options.get("l2", 0.0)}
            one = fit(X[p], y[p], **objective | options)
            close([fits.cost[p], fastgd.cost(X[p], y[p], fits.theta[p], **objective)], [one.cost] * 2)
            if m > n:
                close(np.r_[fits.intercept[p], fits.coef[p]], np.r_[one.intercept, one.coef])


@given(st.integers(0, 2**32))
def test_awkward_problems_reach_the_cost_of_fit(seed):
    case = draw(seed, smooth=True)
    case.loss, options = "squared", {"l2": case.l2, "sample_weight": case.w, "intercept": case.intercept}
    fits, one = (
        fit_many(case.X, case.y, groups=np.zeros(len(case.y)), **options),
        fit(case.X, case.y, tol=0, **options),
    )
    gap = case.cost(fits.intercept[0], fits.coef[0]) - case.cost(one.intercept, one.coef)
    assert gap <= 1e-8 * case.baseline() + 1e-28 * case.y.max() ** 2


@pytest.mark.parametrize(
    "labels", [[30, -1, 7], ["b", "a", "c"], np.array(["2013", "2011", "2012"], "M8[Y]")]
)
@pytest.mark.parametrize("wrap", [np.asarray, pd.Series])
def test_groups_in_any_order(rng, labels, wrap):
    X, y, groups = rng.normal(size=(90, 2)), rng.normal(size=90), rng.choice(labels, 90)
    fits = fit_many(pd.DataFrame(X), y, groups=wrap(groups))
    np.testing.assert_array_equal(fits.groups, np.sort(labels))
    close(fits.theta, [fit(X[groups == label], y[groups == label]).theta for label in np.sort(labels)])


def test_a_problem_with_no_weight_gets_nan(rng):
    fits = fit_many(rng.normal(size=(2, 9, 2)), rng.normal(size=(2, 9)), sample_weight=[[0] * 9, [1] * 9])
    assert np.isnan(np.c_[fits.theta, fits.cost]).tolist() == [[True] * 4, [False] * 4]


def test_rolling_windows_are_not_copied_and_threads_agree(rng):
    X, y = 1.7e12 + rng.normal(size=(20_000, 3)).cumsum(axis=0), rng.normal(size=20_000)
    windows = np.lib.stride_tricks.sliding_window_view
    stack, targets = windows(X, 200, axis=0).transpose(0, 2, 1), windows(y, 200)
    fastgd.set_num_threads(1)
    serial = fit_many(stack, targets)
    fastgd.set_num_threads(3)
    fits, peak = traced(fit_many, stack, targets)
    assert peak < stack.nbytes / 20
    np.testing.assert_array_equal(fits.theta, serial.theta)
    close(fits.coef[-1], fit(X[-200:], y[-200:]).coef)


def test_refusals(rng):
    X, y = rng.normal(size=(3, 4, 2)), np.ones((3, 4))
    hole = np.where(np.arange(24).reshape(X.shape) == 21, np.nan, X)
    for arguments, error, message in [
        ({"X": X[0]}, ValueError, r"\(k, m, n\)"),
        ({"y": y[0]}, ValueError, r"y must have shape \(3, 4\)"),
        ({"X": hole}, ValueError, "problem 2: X column 1 has NaN in row 2"),
        ({"X": hole, "sample_weight": 0 * y}, ValueError, "problem 2: X column 1 has NaN"),
        ({"X": X * 1e200}, ValueError, "change their units"),
        ({"X": X * 1e-200}, ValueError, "change their units"),
        ({"sample_weight": y * [[1], [-1], [1]]}, ValueError, "problem 1: sample_weight"),
        ({"X": hole[2], "y": y[0], "groups": [5, 5, 6, 6]}, ValueError, "X column 1 has NaN in row 2"),
        ({"X": X[0], "y": y[0], "groups": [1, 2]}, ValueError, "one label for each"),
        ({"X": X[0], "y": y[0], "groups": [1, 2, np.nan, 1]}, ValueError, "missing label in row 2"),
        ({"X": X[0], "y": y[0], "groups": ["a", None, "b", "a"]}, TypeError, "none missing"),
    ]:
        with pytest.raises(error, match=message):
            fit_many(**{"X": X, "y": y} | arguments)
