import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import KFold, TimeSeriesSplit

import fastgd
from fastgd import Chunks, ConvergenceWarning, Huber, Moments, fit, fit_path
from fastgd.data.block import RowBlock
from fastgd.data.rows import Rows

from ..custom import Expectile
from ..helpers import close, regression

HOLD = {
    "dense": lambda X, y: (X, y),
    "table": lambda X, y: (pd.DataFrame(X).assign(y=y), "y"),
    "sparse": lambda X, y: (sp.csr_array(X), y),
    "chunks": lambda X, y: (Chunks(lambda: [(X[:9], y[:9]), (X[9:], y[9:])]),),
    "dask": lambda X, y: (da.from_array(X, (150, -1)), y),
    "moments": lambda X, y: (Moments().update(X, y),),
}


def wide(rng, m=60, n=1100):
    X = (rng.normal(size=(m, n)) + 1) * (rng.random((m, n)) < 0.3)
    return X, X[:, :4] @ [3, -2, 2, 1] + rng.normal(size=m)


def in_range(y, loss):
    return y > np.median(y) if loss == "logistic" else np.exp(y / y.std()).round() if loss == "poisson" else y


@pytest.mark.parametrize(
    ("options", "top"), [({}, 2.375), ({"sample_weight": [1, 1, 1, 5]}, 2.03125), ({"positive": True}, 1.125)]
)
def test_the_top_heeds_the_options(options, top):
    path = fit_path([[1, 1], [2, 1], [3, 0], [4, 0]], [8, 7, 3, 3], standardize_penalty=False, **options)
    close(path.l1[[0, -1]], [top, top / 1000])
    assert (len(path), path.coef[0].any(), path.coef[1].any()) == (100, False, True)


@pytest.mark.parametrize("hold", HOLD.values(), ids=HOLD)
@pytest.mark.parametrize(
    "grid", [{"n_penalties": 6}, {"l2": [0.1, 30, 0]}, {"l1": [0.01, 3, 0, 0.5], "l2": 0.1}]
)
def test_each_point_is_that_of_fit(rng, hold, grid):
    X, y = regression(rng)
    path = fit_path(*hold(X, y), standardize_penalty=False, **grid)
    close(
        path.theta,
        np.array([fit(X, y, l1=a, l2=b).theta for a, b in zip(path.l1, path.l2, strict=True)]),
        1e-8,
    )
    close(path.cost[1], fastgd.cost(X, y, path[1].theta, l1=path.l1[1], l2=path.l2[1]))
    assert path.converged.all()
    assert all(
        np.array_equal(np.unique(getattr(path, k)), np.unique(grid[k])) for k in {"l1", "l2"} & set(grid)
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", Huber(0.5), Expectile(0.8)], ids=str)
@pytest.mark.parametrize("shape", [regression, wide])
@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, sp.csr_array])
def test_every_smooth_loss_meets_the_conditions_for_a_minimum(rng, loss, shape, convert):
    X, y = shape(rng)
    options = {
        "loss": loss,
        "sample_weight": rng.uniform(0, 2, len(y)),
        "offset": 0.1 * rng.normal(size=len(y)),
    }
    path = fit_path(
        convert(X),
        y := in_range(y, loss),
        n_penalties=8,
        min_ratio=0.02,
        tol=1e-10,
        standardize_penalty=False,
        **options,
    )
    assert not path.coef[0].any()
    assert fit(X, y, l1=0.999 * path.l1[0], **options).coef.any()
    for l1, model in zip(path.l1, path, strict=True):
        slope = fastgd.reference.gradient(X, y, model.theta, **options)
        wanted = np.where(model.coef == 0, slope[1:].clip(-l1, l1), -l1 * np.sign(model.coef))
        close(slope, np.r_[0, wanted], 1e-4)
    with pytest.raises(ValueError, match="fitted with an offset"):
        path[0].predict(X)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "softmax"])
@pytest.mark.parametrize(
    "options", [{}, {"positive": True, "l1_ratio": 0.5}, {"penalty_factor": np.arange(1100) > 1}]
)
@pytest.mark.parametrize("least", [256, 6], ids=["roomy", "so tight that columns are missed"])
def test_screening_changes_no_minimum(rng, monkeypatch, loss, options, least):
    X, y = wide(rng)
    y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if loss == "softmax" else in_range(y, loss)
    options = options | {
        "loss": loss,
        "sample_weight": rng.integers(3, size=60),
        "n_penalties": 12,
        "min_ratio": 0.2,
    }
    monkeypatch.setattr("fastgd.solvers.relax.screened.LEAST", least)
    monkeypatch.setattr("fastgd.solvers.relax.screened.GROWTH", 1)
    path = fit_path(np.asfortranarray(X), y, **options)
    monkeypatch.setattr("fastgd.solvers.relax.screened.MOST", 0)
    close(path.cost, fit_path(X, y, **options).cost, 1e-8)


def test_folds_on_threads_give_the_same_bits(rng):
    X, y = wide(rng)
    costs = []
    for threads in 1, 3:
        fastgd.set_num_threads(threads)
        costs.append(fit_path(X, y, n_penalties=4, min_ratio=0.2, folds=4, rng=0).validation_cost)
    np.testing.assert_array_equal(*costs)


@pytest.mark.parametrize("name", ["chunks", "dask"])
def test_wide_data_out_of_memory(rng, name):
    X, y = wide(rng, 160, 4200)
    close(*(fit_path(*HOLD[k](X, y), n_penalties=5, min_ratio=0.05).theta for k in (name, "dense")), 1e-6)


def test_a_working_set_never_holds_all_of_a_dense_matrix(rng, monkeypatch):
    (X, y), sizes, columns = wide(rng), [], Rows.columns
    monkeypatch.setattr(
        Rows, "columns", lambda rows, chosen: sizes.append(len(chosen)) or columns(rows, chosen)
    )
    monkeypatch.setattr("fastgd.solvers.models.working_set.SMALL_COPY", 0)
    assert np.count_nonzero(fit(X, y, l1=1e-4, l2=1.0).coef) > 1000
    assert max(sizes) <= 550


FOLDS = {
    "labels": lambda m: np.array(list("abc"))[np.arange(m) % 3],
    "a partition": lambda m: list(KFold(3, shuffle=True, random_state=0).split(np.arange(m))),
    "in time": lambda m: list(TimeSeriesSplit(3).split(np.arange(m))),
    "with repeats": lambda m: [(np.arange(m) // 2, np.arange(m // 2, m))],
}


@pytest.mark.parametrize("kind", FOLDS)
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(
    ("shape", "convert"), [(regression, np.asarray), (regression, sp.csr_array), (wide, np.asarray)]
)
def test_held_out_costs_are_those_of_a_loop(rng, kind, loss, shape, convert):
    X, y = shape(rng)
    y, w, offset, folds = in_range(y, loss), rng.uniform(0, 2, len(y)), 0.1 * X[:, 0], FOLDS[kind](len(y))
    path = fit_path(
        convert(X), y, l1=[0.1, 0.6], folds=folds, loss=loss, sample_weight=w, offset=offset, tol=1e-11
    )

    def part(function, rows, *theta, **options):
        return function(
            X[rows], y[rows], *theta, loss=loss, sample_weight=w[rows], offset=offset[rows], **options
        )

    pairs = [(folds != label, folds == label) for label in "abc"] if kind == "labels" else folds
    expected = [[part(fastgd.cost, b, part(fit, a, l1=l1).theta) for l1 in path.l1] for a, b in pairs]
    close(path.validation_cost, np.array(expected), 1e-5)
    assert path.best == np.average(expected, 0, [w[b].sum() for _, b in pairs]).argmin()
    close(path.cost[0], part(fit, slice(None), l1=0.1).cost, 1e-9)


def test_least_squares_validates_in_one_pass_and_a_seed_repeats(rng, monkeypatch):
    (X, y), seen, summary = regression(rng), [], Rows.block_summary
    monkeypatch.setattr(Rows, "block_summary", lambda rows, n: seen.append(rows.n_rows) or summary(rows, n))
    monkeypatch.delattr(Rows, "block_sums")
    monkeypatch.delattr(RowBlock, "predictions")
    costs = fit_path(X, y, folds=5, rng=3).validation_cost
    assert (sum(seen), costs.shape) == (400, (5, 100))
    np.testing.assert_array_equal(fit_path(X, y, folds=5, rng=3).validation_cost, costs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": [1, -1]}, "-1.0 in position 1"),
        ({"l2": [np.nan]}, "NaN in position 0"),
        ({"l1": []}, "from 1 to 10,000"),
        ({"l1": [1], "l2": [1]}, "only one of"),
        ({"n_penalties": 0}, "n_penalties must"),
        ({"min_ratio": 0}, "min_ratio must"),
        ({"folds": 1}, "from 2 to the 4 rows"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": []}, "folds must be a number"),
        ({"folds": [0, 1]}, "one label for each"),
        ({"folds": [0, 1, np.nan, 1]}, "missing label in row 2"),
        ({"folds": [0, 0, 0, 0]}, "fold 0 has no row with weight to train"),
        ({"folds": [0, 0, 1, 2], "sample_weight": [1, 1, 1, 0]}, "fold 2 has no row with weight to test"),
        ({"folds": [([0, 1], [4])]}, "test must be row numbers"),
        ({"folds": 4, "y": [1, 2, np.nan, 4]}, "NaN in row 2"),
        ({"folds": 2, "X": Moments(), "y": None}, "rows in memory"),
        ({"folds": 2, "X": da.ones((4, 1))}, "rows in memory"),
        ({"rng": 0}, "needs folds"),
        ({"loss": "hinge"}, "needs a smooth loss"),
        ({"y": np.ones((4, 2))}, "one output"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_path(**{"X": [1, 2, 3, 5], "y": [1, 2, 2, 4]} | options)


def test_one_warning_names_the_penalties(rng, monkeypatch):
    monkeypatch.setattr("fastgd.solvers.path.MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="l1 = 0.002, 0.001\\.") as caught:
        path = fit_path(*wide(rng), l1=[0.002, 50, 0.001])
    assert (len(caught), path.converged.tolist()) == (1, [False, True, False])


def test_plot_progress_and_pickle(rng, capsys):
    X, y = regression(rng)
    table = pd.DataFrame(X, columns=["_a", "$\\b$", "c", "d", "e"])
    path = pickle.loads(
        pickle.dumps(fit_path(table, y, folds=2, n_penalties=7, min_ratio=1e-7, progress=True))
    )
    assert "21/21" in capsys.readouterr().err
    axes = path.plot()
    axes[0].figure.canvas.draw()
    assert {text.get_text() for text in axes[0].get_legend().get_texts()} == set(table.columns)
    plt.close("all")
    close(path[path.best].predict(table.iloc[:, ::-1]), fastgd.predict(X, path.theta[path.best]))
