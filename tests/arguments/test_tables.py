import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastgd

from ..helpers import close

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
        fastgd.fit(frame[:99], y[:99])
        tracemalloc.start()
        fastgd.fit(frame, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < (copies + 0.3) * X.nbytes
