import datetime
import decimal
import pickle

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import fastgd
from fastgd.sklearn import GDClassifier, GDRegressor

from ..helpers import close, traced

pytestmark = pytest.mark.usefixtures("interpreted")

COLUMNS = {
    "dep_delay": [1.5, -2.0, 7.25, 0.0, 3.0, 9.5],
    "stops": [0, 1, 2, 1, 0, 3],
    "^late$": [True, False] * 3,
}
PLAIN, Y = np.array(list(COLUMNS.values()), float).T, np.array([1.0, 4, 2, 8, 5, 7])
MAKERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "record batch": pa.record_batch,
}
makers = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@makers
def test_names_are_kept_and_matched(make):
    frame, shuffled = make(COLUMNS), make(dict(reversed(COLUMNS.items())))
    model, expected = fastgd.fit(frame, make({"y": Y})["y"]), fastgd.fit(PLAIN, Y)
    assert model.feature_names == tuple(COLUMNS)
    close(model.theta, expected.theta)
    close(fastgd.gradient(frame, make({"y": Y}), np.ones(4)), fastgd.gradient(PLAIN, Y, np.ones(4)))
    for other in (shuffled, make({"note": list("abcdef")} | COLUMNS), PLAIN):
        close(model.predict(other), expected.predict(PLAIN))
    close(fastgd.fit_scaler(frame).transform(shuffled), fastgd.fit_scaler(PLAIN).transform(PLAIN))
    with pytest.raises(ValueError, match=r"lacks the columns.*'stops'"):
        model.predict(make({"dep_delay": [1.0]}))

    first, second = fastgd.Moments().update(frame, Y), fastgd.Moments().update(shuffled, Y)
    chunks = fastgd.Chunks(lambda: [(frame, Y), (shuffled, Y)])
    for data in (first + second, fastgd.Moments().update(frame, Y).update(shuffled, Y), chunks):
        assert fastgd.fit(data).feature_names == tuple(COLUMNS)
        close(fastgd.fit(data).theta, expected.theta)
    with pytest.raises(ValueError, match="'extra'"):
        first.update(make(COLUMNS | {"extra": Y}), Y)


@makers
@pytest.mark.parametrize("name", ["dep_delay", "stops"])
def test_a_missing_value_is_named(make, name):
    frame = make(COLUMNS | {name: [*COLUMNS[name][:4], None, 1]})
    for call in (lambda: fastgd.fit(frame, Y), lambda: fastgd.batch_step(frame, Y, np.zeros(3), 0.1)):
        with pytest.raises(ValueError, match=f"column '{name}' has NaN in row 4"):
            call()


def test_a_missing_boolean_is_named():
    for frame in (pd.DataFrame({"b": pd.array([True, None], "boolean")}), pl.DataFrame({"b": [True, None]})):
        with pytest.raises(ValueError, match="column 'b' has NaN in row 1"):
            fastgd.fit(frame, [1, 2])


@makers
@pytest.mark.parametrize("values", [list("123456"), [datetime.datetime(2013, 1, 1)] * 6])
def test_text_and_dates_are_refused_by_name(make, values):
    with pytest.raises(TypeError, match="column 'carrier' has type"):
        fastgd.fit(make(COLUMNS | {"carrier": values}), Y)


def test_other_refusals():
    with pytest.raises(TypeError, match="column 'stops' has type Categorical"):
        fastgd.fit_scaler(pd.DataFrame(COLUMNS).astype({"stops": "category"}))
    with pytest.raises(TypeError, match="y has type Categorical"):
        fastgd.fit(PLAIN, pd.Series(Y, dtype="category"))
    with pytest.raises(TypeError, match="lazy frame"):
        fastgd.fit(pl.LazyFrame(COLUMNS), Y)
    with pytest.raises(ValueError, match="unique column names"):
        fastgd.fit(pd.DataFrame(PLAIN, columns=["a", "a", "b"]), Y)


def test_numbers_as_names_are_names():
    frame = pd.DataFrame(PLAIN)
    model = fastgd.fit(frame, Y)
    assert model.feature_names == (0, 1, 2)
    close(model.predict(frame[[2, 0, 1]]), model.predict(PLAIN))


def test_a_frame_is_copied_at_most_once(rng):
    X, y = rng.random((200_000, 20)), rng.random(200_000)
    for frame, copies in [(pd.DataFrame(X), 0), (pd.DataFrame(X).astype({0: int}), 1)]:
        _, peak = traced(fastgd.fit, frame, y)
        assert peak < (copies + 0.3) * X.nbytes


@makers
def test_columns_by_name(make):
    w, groups = np.arange(6.0), np.arange(6) % 2
    table = make({"y": Y, **COLUMNS, "n": w})
    expected = fastgd.fit(PLAIN, Y, sample_weight=w)
    moments = fastgd.Moments().update(table, "y", "n").update(table, "y", "n")
    for model in (fastgd.fit(table, "y", sample_weight="n"), fastgd.fit(moments)):
        assert model.feature_names == tuple(COLUMNS)
        close(model.predict(table), expected.predict(PLAIN))
    fits = fastgd.fit_many(make({**COLUMNS, "y": Y, "g": ["ab"[g] for g in groups]}), "y", groups="g", l2=1)
    close(fits.theta, fastgd.fit_many(PLAIN, Y, groups=groups, l2=1).theta)
    with pytest.raises(ValueError, match="y is 'price', but X has no such column"):
        fastgd.fit(table, "price")
    with pytest.raises(TypeError, match="X is not a table"):
        fastgd.fit(PLAIN, "y")


def test_one_row():
    frame = pd.DataFrame(COLUMNS)
    model, scaler = fastgd.fit(frame, Y), fastgd.fit_scaler(frame)
    for row in (
        frame.assign(note="text").iloc[2][::-1],
        frame.convert_dtypes().iloc[2],
        PLAIN[2],
        list(PLAIN[2]),
        pl.Series(PLAIN[2]),
    ):
        close(model.predict(row), model.predict(PLAIN)[2])
        close(scaler.transform(row), scaler.transform(PLAIN)[2])
    with pytest.raises(ValueError, match="lacks the columns"):
        model.predict(frame.iloc[2][:2])
    with pytest.raises(TypeError, match="'many' for the column 'stops'"):
        model.predict(frame.assign(stops="many").iloc[2])
    assert fastgd.fit(Y, Y).predict(pd.Series(Y)).shape == (6,)


def test_indexes_in_another_order_are_refused():
    frame, y = pd.DataFrame(COLUMNS).sort_values("dep_delay"), pd.Series(Y)
    for call in (
        lambda: fastgd.fit(frame, y),
        lambda: fastgd.fit(frame, Y, sample_weight=y),
        lambda: fastgd.cost(frame, y, np.zeros(3)),
        lambda: fastgd.fit_many(frame, Y, groups=y > 3),
        lambda: fastgd.fit_many(frame.assign(y=Y), "y", groups=y > 3),
        lambda: fastgd.fit_rolling(frame.assign(y=Y), "y", sample_weight=y),
        lambda: fastgd.fit_path(frame, Y, folds=y > 3),
        lambda: fastgd.predict(frame, np.zeros(3), offset=y),
        lambda: fastgd.lms_filter(frame.stops, y, np.zeros(2), 0.1),
        lambda: GDRegressor().fit(frame, y),
    ):
        with pytest.raises(ValueError, match=r"another order.*\.loc.*to_numpy"):
            call()
    close(fastgd.fit(frame, y.set_axis(range(10, 16))).theta, fastgd.fit(frame, Y).theta)


BIG = 2**53 + 1 + 1024 * np.array([0, 3, 1, 7, 4, 9])
NUMBERS = {
    "int64 beyond 2⁵³": (lambda: pa.table({"a": BIG}), BIG),
    "the same in pandas": (lambda: pd.DataFrame({"a": pd.array(BIG, "int64[pyarrow]")}), BIG),
    "sparse dummies": (lambda: pd.get_dummies(Y > 3, sparse=True, drop_first=True), Y > 3),
    "decimals": (lambda: pd.DataFrame({"a": [decimal.Decimal(k) / 4 for k in range(6)]}), np.arange(6) / 4),
    "Arrow decimals": (lambda: pa.table({"a": [decimal.Decimal(k) / 4 for k in range(6)]}), np.arange(6) / 4),
    "decimal32": (lambda: pa.table({"a": pa.array(range(6), pa.decimal32(5, 2))}), np.arange(6)),
    "decimal256 in pandas": (
        lambda: pd.DataFrame({"a": pd.array(range(6), pd.ArrowDtype(pa.decimal256(50, 2)))}),
        np.arange(6),
    ),
    "Polars decimals": (lambda: pl.DataFrame({"a": [decimal.Decimal(k) for k in range(6)]}), np.arange(6)),
    "big-endian": (lambda: pd.DataFrame({"a": PLAIN[:, 0].astype(">f8")}), PLAIN[:, 0]),
    "narwhals": (lambda: narwhals.from_native(pl.DataFrame({"a": PLAIN[:, 0]})), PLAIN[:, 0]),
}


@pytest.mark.parametrize(("make", "values"), NUMBERS.values(), ids=NUMBERS)
def test_any_column_of_numbers(make, values):
    expected = fastgd.fit(values.astype(float), Y)
    close(fastgd.fit(make(), Y).theta, expected.theta)
    close(GDRegressor().fit(make(), Y).coef_, expected.coef)


def test_repeated_names_and_null_labels():
    with pytest.raises(ValueError, match=r"repeats \['a'\]"):
        fastgd.fit(pa.table([Y, Y], names=["a", "a"]), Y)
    labels = pa.array(["u", "v", "u", None, "v", "u"]).dictionary_encode()
    for groups in (labels, pa.chunked_array([labels])):
        with pytest.raises(ValueError, match="missing label in row 3"):
            fastgd.fit_many(PLAIN, Y, groups=groups)


def test_the_estimators_match_names_that_scikit_learn_overlooks():
    numbered, batch = pd.DataFrame(PLAIN), pa.record_batch(COLUMNS)
    for table, shuffled in [(numbered, numbered[[2, 0, 1]]), (batch, batch.select([2, 0, 1]))]:
        model, expected = GDRegressor().fit(table, Y), fastgd.fit(PLAIN, Y).predict(PLAIN)
        close(model.predict(shuffled), expected)
        close(model.partial_fit(shuffled, Y).predict(table), expected)


def test_a_mask_is_never_dropped():
    x, y = np.arange(6.0)[:, None], np.ma.masked_equal([1, 3, 5, 7, 9, -999], -999)
    for call in (
        lambda: GDRegressor().fit(x, y),
        lambda: GDRegressor().fit(x, Y, sample_weight=y),
        lambda: GDRegressor().fit(x, Y).predict(y[:, None]),
        lambda: fastgd.fit(x, list(y)),
        lambda: fastgd.fit(list(y[:, None]), Y),
        lambda: fastgd.fit([[value] for value in y], Y),
        lambda: fastgd.fit_many(x[None], [y]),
    ):
        with pytest.raises(TypeError, match="masked entries"):
            call()


@makers
def test_targets_are_matched_by_name(make):
    x = np.arange(6.0)[:, None]
    first, second = make({"p": 2 * x[:, 0], "q": -5 * x[:, 0]}), make({"q": -5 * x[:, 0], "p": 2 * x[:, 0]})
    one, other = fastgd.Moments().update(x, first), fastgd.Moments().update(x, second)
    stored = pickle.loads(pickle.dumps(one))
    for data in (one + other, stored.update(x, second), fastgd.Chunks(lambda: [(x, first), (x, second)])):
        close(fastgd.fit(data).coef, [[2], [-5]])
    for model in (GDRegressor(), GDRegressor(solver="sgd", tol=1e-12, random_state=0)):
        close(model.fit(x, first).partial_fit(x, second).coef_, [[2], [-5]], 1e-4)
    renamed = make({"p": Y, "r": Y})
    with pytest.raises(ValueError, match=r"y lacks the columns \['q'\]"):
        one.update(x, renamed)
    with pytest.raises(ValueError, match="different targets"):
        one + fastgd.Moments().update(x, renamed)


@pytest.mark.parametrize("index", [None, "id"])
def test_a_stored_index_is_no_feature(tmp_path, index):
    frame = pd.DataFrame(COLUMNS).assign(y=Y).sort_values("y").iloc[1:].rename_axis(index)
    frame.to_parquet(tmp_path / "table")
    table, expected = pq.read_table(tmp_path / "table"), fastgd.fit(frame, "y")
    for stored in [table, table.to_batches()[0], *[pl.read_parquet(tmp_path / "table")] * (index is None)]:
        close(fastgd.fit(stored, "y").theta, expected.theta)
    features = table.drop_columns("y")
    close(GDRegressor().fit(features, frame.y).predict(features), expected.predict(frame))
    if index:  # it can still be asked for by name
        assert fastgd.fit_many(table, "y", groups="id").groups.tolist() == sorted(frame.index)


def test_labels_in_a_list_are_never_merged():
    big = [7, 2**63 + 1, 2**63 + 2]
    fits = fastgd.fit_many(PLAIN, Y, groups=big * 2)
    assert fits.groups.tolist() == big
    close(fits.predict(PLAIN, groups=big * 2), Y)
    assert fastgd.fit_path(PLAIN, Y, folds=big * 2, l2=[1]).validation_cost.shape == (3, 1)
    for mixed in ([1, "1"], ["a", float("nan")]):
        with pytest.raises(TypeError, match="labels of one kind"):
            fastgd.fit_many(PLAIN, Y, groups=mixed * 3)
        with pytest.raises(TypeError, match="labels of one kind"):
            GDClassifier().fit(PLAIN, mixed * 3)


def test_sparse_columns_stay_sparse(rng):
    levels, x, y = rng.integers(300, size=5000), rng.normal(size=5000), rng.normal(size=5000)
    frame = pd.get_dummies(levels, sparse=True).add_prefix("level").assign(x=x)
    dense, expected = frame.to_numpy(float), fastgd.fit(frame.to_numpy(float), y, l2=0.01)
    model, peak = traced(fastgd.fit, frame, y, l2=0.01)
    assert peak < dense.nbytes / 2
    close(model.predict(frame[frame.columns[::-1]]), expected.predict(dense), 1e-9)
    estimator, peak = traced(GDRegressor(l2=0.01).fit, frame, y)
    assert peak < 0.6 * dense.nbytes
    close(estimator.predict(frame), expected.predict(dense), 1e-9)
    close(
        fastgd.fit_many(frame[:99], y[:99], groups=[0] * 99, l2=1).theta[0],
        fastgd.fit(frame[:99], y[:99], l2=1).theta,
    )


def test_one_sparse_row_or_column():
    model, row = fastgd.fit(PLAIN, Y), scipy.sparse.csr_array(PLAIN)[2]
    for x in (row, fastgd.SparseRow(PLAIN[2], np.arange(3), 3)):
        close(model.predict(x), model.predict(PLAIN[2]))
    with pytest.raises(ValueError, match=r"shape \(m, 3\)"):
        model.predict(scipy.sparse.coo_array(Y))
    close(fastgd.fit(scipy.sparse.coo_array(Y), Y).predict(scipy.sparse.coo_array(Y)), Y)
