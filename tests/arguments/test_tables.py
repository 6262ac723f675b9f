import datetime
import decimal

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastgd
from fastgd.sklearn import GDRegressor

from ..helpers import close, traced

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
        fastgd.fit(pd.DataFrame(COLUMNS).astype({"stops": "category"}), Y)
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


def test_indexes_in_another_order_get_a_warning():
    frame, y = pd.DataFrame(COLUMNS).sort_values("dep_delay"), pd.Series(Y)
    for call in (
        lambda: fastgd.fit(frame, y),
        lambda: fastgd.fit(frame, Y, sample_weight=y),
        lambda: fastgd.cost(frame, y, np.zeros(3)),
        lambda: fastgd.fit_many(frame, Y, groups=y > 3),
        lambda: GDRegressor().fit(frame, y),
    ):
        with pytest.warns(UserWarning, match="paired by position") as caught:
            call()
        assert caught[0].filename == __file__
    close(fastgd.fit(frame, y.set_axis(range(10, 16))).theta, fastgd.fit(frame, Y).theta)


BIG = 2**53 + 1 + 1024 * np.array([0, 3, 1, 7, 4, 9])
NUMBERS = {
    "int64 beyond 2⁵³": (lambda: pa.table({"a": BIG}), BIG),
    "the same in pandas": (lambda: pd.DataFrame({"a": pd.array(BIG, "int64[pyarrow]")}), BIG),
    "sparse dummies": (lambda: pd.get_dummies(Y > 3, sparse=True, drop_first=True), Y > 3),
    "decimals": (lambda: pd.DataFrame({"a": [decimal.Decimal(k) / 4 for k in range(6)]}), np.arange(6) / 4),
    "Arrow decimals": (lambda: pa.table({"a": [decimal.Decimal(k) / 4 for k in range(6)]}), np.arange(6) / 4),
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
