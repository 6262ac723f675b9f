"""Categories give what the same table of dummies gives, with names."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import statsmodels.api as sm
from scipy.special import expit
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastgd
from fastgd import SGD, Chunks, Clustered, Huber, Quantile, fit, fit_path
from fastgd.arguments.categories import coded_rows
from fastgd.arguments.sources import as_rows, with_given
from fastgd.losses import LEAST_SQUARES
from fastgd.sklearn import GDClassifier, GDRegressor

CITIES = ["Rome", "Oslo", "Lima", "Kyiv"]
assert_close = np.testing.assert_allclose


def table(rng, m=400, shops=7):
    frame = pd.DataFrame(
        {
            "age": 1e3 + 10 * rng.normal(size=m),
            "city": pd.Categorical(rng.choice(CITIES, m, p=[0.1, 0.6, 0.2, 0.1]), CITIES),
            "size": rng.normal(size=m),
            "shop": pd.Categorical(rng.permutation(np.arange(m) % shops)),
        }
    )
    effects = rng.normal(size=4)[frame.city.cat.codes] + rng.normal(size=shops)[frame.shop.cat.codes]
    return frame, 0.5 * (effects + frame["size"].to_numpy())


def dummies(frame):
    parts = [pd.get_dummies(c, dtype=float) if c.dtype == "category" else c for _, c in frame.items()]
    return np.column_stack(parts)


def targets(rng, h, loss):
    if loss in ("logistic", "hinge"):
        return 1.0 * (rng.random(len(h)) < expit(h))
    if loss == "softmax":
        return (np.outer(h, [-1, 0, 1]) + rng.gumbel(size=(len(h), 3))).argmax(axis=1)
    return rng.poisson(np.exp(h)) if loss == "poisson" else h + rng.normal(size=len(h))


@pytest.mark.parametrize("m", [1, 7, 257, 700])
@pytest.mark.parametrize("numbers", [0, 2, 9])
def test_passes_match_those_on_dummies(rng, m, numbers):
    frame = pd.DataFrame(5 + rng.normal(size=(m, numbers))).add_prefix("x")
    frame.insert(0, "a", pd.Categorical(rng.choice(5, m, p=[0.7, 0.1, 0.1, 0.1, 0]), range(5)))
    frame["b"] = pd.Categorical(rng.integers(30, size=m), range(30))
    given = rng.normal(size=m), np.r_[1, rng.integers(3, size=m - 1)], None
    whole = with_given(coded_rows(frame, ()), frame, given, LEAST_SQUARES), as_rows(dummies(frame), given)
    for chosen in np.arange(35 + numbers), rng.permutation(35 + numbers)[:9]:
        ours, plain = (rows.columns(chosen) for rows in whole)
        theta, shift = rng.normal(size=len(chosen) + 1), np.r_[rng.normal(size=len(chosen)), np.zeros(16)]
        for measure in (
            lambda rows: rows.sums(theta, shift, LEAST_SQUARES),  # noqa: B023
            lambda rows: rows.predictions(theta, None),  # noqa: B023
            lambda rows: rows.dense_rows(np.arange(m)[::2]),
            *(
                lambda rows, size=size, name=name: getattr(rows.summarise(size), name)
                for size in (0, 99)
                for name in ("mean", "scatter", "low", "high")
            ),
        ):
            assert_close(measure(ours), measure(plain), atol=1e-9)


def test_a_level_with_nearly_all_the_weight_keeps_its_digits():
    frame = pd.DataFrame({"a": pd.Categorical([0, 0, 1])})
    rows = with_given(coded_rows(frame, ()), frame, ([0, 0, 0], [1, 1, 1e-20], None), LEAST_SQUARES)
    assert_close(rows.summarise(9).scatter[:2, :2], [[1e-20, -1e-20], [-1e-20, 1e-20]])


@pytest.mark.parametrize(
    "loss", ["squared", Huber(0.5), "logistic", "poisson", Quantile(0.3), "hinge", "softmax"]
)
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.01}, {"l1": 0.01}, {"positive": True, "intercept": False}])
def test_the_minimum_is_that_of_dummies(rng, loss, penalty):
    frame, h = table(rng)
    y, w = targets(rng, h, loss), rng.integers(3, size=len(h))
    options = {"loss": loss, "sample_weight": w} | penalty
    model, plain = fit(frame, y, **options), fit(dummies(frame), y, **options)
    assert model.converged
    assert model.cost == pytest.approx(plain.cost, rel=1e-5)
    assert_close(model.predict(frame), fastgd.predict(dummies(frame), model.theta), atol=1e-9)
    assert (model.coef[..., [1, 6]] == 0).all() or penalty


@pytest.mark.parametrize("solver", ["batch", SGD(rng=0)])
def test_descent(rng, solver):
    frame, h = table(rng)
    y = targets(rng, h, "squared")
    assert fit(frame, y, solver=solver, l2=0.01).cost == pytest.approx(fit(frame, y, l2=0.01).cost, rel=3e-3)


def test_several_targets(rng):
    frame, h = table(rng)
    assert_close(fit(frame, np.c_[h, -h]).predict(frame), np.c_[h, -h], atol=1e-9)


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic", Huber(0.5)])
@pytest.mark.parametrize(
    "penalty", [{}, {"l2": 1e-4}, {"l2": 1e-3, "penalty_factor": {"shop": 0}}, {"l1": 1e-3}]
)
@pytest.mark.parametrize("most_others", [1024, -1], ids=["eliminated", "conjugate gradients"])
def test_many_levels(rng, monkeypatch, loss, penalty, most_others):
    """Many levels have no events or one class."""
    frame, h = table(rng, 900, shops=200)
    y = targets(rng, h - 1, loss)
    plain = fit(frame, y, loss=loss, **penalty)
    monkeypatch.setattr("fastgd.data.coded.CodedRows.max_narrow", 20)
    monkeypatch.setattr("fastgd.solvers.survey.MAX_OTHERS", most_others)
    model = fit(frame, y, loss=loss, **penalty)
    assert model.cost == pytest.approx(plain.cost, rel=1e-8)
    assert np.abs(model.coef).max() < 200


def test_memory_does_not_grow_with_rows_times_levels(rng):
    frame, h = table(rng, 200_000, shops=100_000)
    fit(frame[:999], h[:999])
    tracemalloc.start()
    model = fit(frame, h)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert_close(model.predict(frame), h, atol=1e-6)


def test_references_and_names():
    frame = pd.DataFrame(
        {"a": pd.Categorical(list("yxyx"), list("zyx")), "b": list("qqpp"), "y": [1, 3, 11, 13]}
    )
    model = fit(frame, "y", categorical=["b"])
    assert (model.feature_names, model.levels) == (("a", "b"), {"a": ("y", "x"), "b": ("p", "q")})
    assert model.coef_names == ("a=y", "a=x", "b=p", "b=q")
    assert_close(model.theta, [11, 0, 2, 0, -10], atol=1e-12)
    assert "b=q" in repr(model)
    assert_close(fit(frame, "y", categorical="b", intercept=False).theta, [11, 13, 0, -10], atol=1e-12)
    assert fit(frame, "y", categorical="b", sample_weight=[0, 1, 0, 1]).levels["a"] == ("x",)
    free = fit(frame, "y", categorical="b", l2=1, penalty_factor={"b": 0}, standardize_penalty=True)
    assert_close(free.coef, [-1 / 3, 1 / 3, 0, -10], atol=1e-12)
    assert_close(fit(frame, "y", categorical="b", bounds={"a": (-0.5, 0.5)}).coef[:2], [-0.5, 0.5])
    assert fit(frame[["a"]][:1], [4]).theta.tolist() == [4, 0]
    assert_close(fit(frame["a"], frame["y"]).predict(["x", "y"]), [8, 6])


def holders(frame):
    text = frame.astype({"city": str, "shop": int})
    polars = pl.from_pandas(text)
    yield from (
        text,
        polars,
        pa.Table.from_pandas(text),
        text.to_numpy(object),
        text.to_numpy(object).tolist(),
    )
    yield polars.cast({"city": pl.Categorical})
    yield polars.cast({"city": pl.Enum(["Bern", *CITIES[::-1]])})
    arrow = pa.concat_tables(
        [pa.Table.from_pandas(part.astype({"city": "category"})) for part in (text[:2], text[2:])]
    )
    yield from (arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype))
    yield text.astype({"city": "category", "shop": float})


def test_levels_match_by_value(rng):
    frame, h = table(rng)
    model = pickle.loads(pickle.dumps(fit(frame, h)))
    for X in holders(frame):
        assert_close(model.predict(X), h, atol=1e-9)
        other = fit(X, h, categorical=[1, 3] if isinstance(X, np.ndarray | list) else ["city", "shop"])
        assert_close(other.predict(frame), h, atol=1e-9)
        assert sorted(next(iter(other.levels.values()))) == sorted(CITIES)
    assert_close(model.predict(frame.iloc[::-1, ::-1][:3]), h[::-1][:3], atol=1e-9)
    assert model.predict(frame.iloc[5]) == model.predict(frame.iloc[5].tolist()) == pytest.approx(h[5])


def test_a_new_level(rng):
    frame, h = table(rng)
    new = frame[:2].assign(city=["Oslo", "Bern"])
    with pytest.raises(ValueError, match="'city' has the level 'Bern' in row 1"):
        fit(frame, h).predict(new)
    model = fit(frame, h, l2=0.1)
    assert_close(model.predict(new) - model.predict(new.assign(city="Oslo")), [0, -model.coef[2]], atol=1e-12)


def test_paths(rng):
    frame, h = table(rng)
    y = targets(rng, h, "squared")
    options = {"l1": [0.1, 0.01, 0], "folds": np.arange(400) % 3}
    path, plain = fit_path(frame, y, **options), fit_path(dummies(frame), y, **options)
    assert_close(path.validation_cost, plain.validation_cost, rtol=1e-5)
    assert_close(path[2].theta, fit(frame, y).theta, atol=1e-6)
    assert path[0].predict(frame[:1].assign(city="Bern")).shape == (1,)
    with pytest.raises(ValueError, match="did not see"):
        path[2].predict(frame[:1].assign(city="Bern"))
    assert "city=Oslo" in path.coef_names
    assert {text.get_text() for text in path.plot()[0].get_legend().get_texts()} <= set(path.coef_names)
    by_shop = fit_path(frame, y, folds="shop", categorical=["shop"], n_penalties=3)
    assert by_shop.validation_cost.shape == (7, 3)
    assert set(by_shop.levels) == {"city", "shop"}
    assert set(fit_path(frame, y, folds="shop", n_penalties=3).levels) == {"city"}


@pytest.mark.parametrize("most", [1024, 3])
def test_chunks_and_dask(rng, monkeypatch, most):
    frame, h = table(rng)
    frame = frame.assign(
        y=targets(rng, h, "poisson"), city=frame.city.cat.add_categories("Bern")
    ).sort_values("city")
    expected = fit(frame, "y", loss="poisson")
    monkeypatch.setattr("fastgd.data.coded.CodedRows.max_narrow", most)
    parts = frame[:9], frame[9:].assign(city=frame.city[9:].cat.reorder_categories(["Bern", *CITIES]))
    model = fit(Chunks(lambda: [(part.drop(columns="y"), part.y) for part in parts]), loss="poisson")
    lazy = dd.from_pandas(frame.reset_index(drop=True), 2)
    for found in model, fit(lazy, "y", loss="poisson"):
        assert found.coef_names == expected.coef_names
        assert_close(found.theta, expected.theta, atol=1e-3)
    assert_close(model.predict(lazy).compute(), model.predict(frame))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_standard_errors_match_statsmodels(rng, loss):
    frame, h = table(rng)
    y, firms = targets(rng, h, loss), rng.integers(25, size=len(h))
    X = np.delete(dummies(frame), [1, 6], axis=1)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson() if loss == "poisson" else None)
    errors = fit(frame, y, loss=loss, covariance="classic").stderr
    assert np.flatnonzero(np.isnan(errors)).tolist() == [2, 7]
    assert_close(np.delete(errors, [2, 7]), peer.fit().bse, rtol=1e-4)
    expected = (
        peer.fit(cov_type="cluster", cov_kwds={"groups": firms, "use_correction": False}).bse
        * (25 / 24) ** 0.5
    )
    model = fit(frame.assign(firm=firms.astype(str)), y, loss=loss, covariance=Clustered("firm"))
    assert_close(np.delete(model.stderr, [2, 7]), expected, rtol=1e-4)
    for held in X, scipy.sparse.csr_array(X):
        assert_close(fit(held, y, loss=loss, covariance=Clustered(firms)).stderr, expected, rtol=1e-4)


def test_clusters_with_weights_and_as_features(rng):
    frame, h = table(rng)
    y, w = targets(rng, h, "squared"), rng.integers(3, size=len(h))
    own = fit(frame, y, sample_weight=w, covariance=Clustered(np.arange(len(y))))
    count = np.count_nonzero(w)
    assert_close(
        own.covariance,
        fit(frame, y, sample_weight=w, covariance="robust").covariance * count / (count - 1),
        1e-6,
    )
    assert set(fit(frame, y, covariance=Clustered("shop")).levels) == {"city"}
    assert set(fit(frame, y, covariance=Clustered("shop"), categorical=["shop"]).levels) == {"city", "shop"}


def test_estimators(rng):
    frame, h = table(rng)
    model = pickle.loads(pickle.dumps(GDRegressor().fit(frame, h)))
    assert (model.coef_names_, model.levels_) == (fit(frame, h).coef_names, fit(frame, h).levels)
    assert model.n_features_in_ == 4
    assert_close(model.predict(frame.astype({"city": str})), h, atol=1e-9)
    labels, text = np.array(list("abc"))[targets(rng, 3 * h, "softmax")], frame.astype({"city": str})
    for loss in "logistic", "softmax":
        pipeline = make_pipeline(
            FunctionTransformer(), GDClassifier(loss=loss, l2=0.01, categorical=["city"])
        )
        expected = cross_val_score(GDClassifier(loss=loss, l2=0.01), dummies(frame), labels)
        assert_close(cross_val_score(pipeline, text, labels), expected)
    assert GDRegressor(categorical=[1, 3]).fit(text.to_numpy(), h).score(text.to_numpy(), h) == pytest.approx(
        1
    )


def refusals():
    frame, y = table(np.random.default_rng(0), 40)
    text = frame.astype({"city": str})
    gap = frame.assign(city=frame.city.mask(frame.index == 3))
    other = frame.assign(city=frame.city.cat.add_categories("Bern"))
    yield "list it in categorical=", lambda: fit(text, y)
    for X in gap, gap.astype({"city": object}), pl.from_pandas(gap), pa.Table.from_pandas(gap):
        yield "'city' has a missing label in row 3", lambda X=X: fit(X, y, categorical=["city"])
    yield "column 1 has a missing label", lambda: fit([[1, 2], [2, np.nan]], [1, 2], categorical=[1])
    yield "'size' has NaN in row 3", lambda: fit(frame.assign(size=frame["size"].mask(frame.index == 3)), y)
    yield r"\['town'\], but X has no such", lambda: fit(frame, y, categorical=["town"])
    yield "positions 0 to 0", lambda: fit(y, y, categorical=[1])
    yield "list of the names", lambda: fit(y, y, categorical=[True])
    yield "sparse matrices", lambda: fit(scipy.sparse.eye(40).tocsr(), y, categorical=[0])
    yield "at least 2 clusters", lambda: fit(frame, y, covariance=Clustered(np.ones(40)))
    yield "each of the 40 rows", lambda: fit(frame, y, covariance=Clustered([1, 2]))
    yield "rows in memory", lambda: fit(Chunks(lambda: [(frame, y)]), covariance=Clustered(y))
    yield "same levels", lambda: fit(Chunks(lambda: [(frame, y), (other, y)]))
    yield "same levels", lambda: fit(Chunks(lambda: [(text, y)]), categorical=["city"])
    yield "same levels", lambda: fit(dd.from_pandas(text.assign(y=y), 2).astype({"city": "category"}), "y")
    yield "lacks the columns", lambda: fit(frame, y).predict(frame[["age"]])
    yield r"shape \(m, 4\)", lambda: fit(frame, y).predict(dummies(frame))
    for call in (
        fastgd.Moments().update,
        GDRegressor().partial_fit,
        lambda X, y: fastgd.fit_many(X, y, groups=np.zeros(40)),
        lambda X, y: fastgd.fit_rolling(X, y, window=9),
        lambda X, y: fastgd.gradient(X, y, np.zeros(4)),
    ):
        yield "takes? no categories", lambda call=call: call(frame, y)


@pytest.mark.parametrize(("message", "call"), list(refusals()))
def test_refused(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
