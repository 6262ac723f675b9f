"""What people look at: the table, the plot and the progress bar."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd import Batch, fit
from fastgd.fitting import progress

from ..helpers import close, regression


def test_the_table_names_coefficients_as_text():
    X = pd.DataFrame({"{size} $x$": [0, 1, 0, 1], "two\nlines": [0, 0, 1, 1]})
    assert repr(fit(X, [1.5, 2.5, -1.5, 1.5])).splitlines() == [
        "Fit: converged after 1 iteration, cost 0.125",
        "  intercept      1",
        "  {size} $x$     2",
        "  'two\\nlines'  -2",
    ]


def test_the_table_stays_short(rng):
    lines = repr(fit(rng.normal(size=(5, 10_000)), np.arange(5))).splitlines()
    assert len(lines) == 13
    assert lines[-1] == "  ... and 9,990 more"


def test_plots_overlay(rng):
    models = [fit(*regression(rng), solver=Batch(lr), max_iter=30, tol=0) for lr in (0.01, 0.3)]
    ax = models[0].plot()
    assert models[1].plot(ax) is ax
    for line, model in zip(ax.get_lines(), models, strict=True):
        close(line.get_ydata(), model.cost_history)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Batch, lr=0.01", "Batch, lr=0.3"]
    ax.figure.canvas.draw()
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("wanted", "terminal", "delay", "shown"),
    [
        (True, False, 99, True),
        (False, True, 0, False),
        (None, True, 0, True),
        (None, True, 99, False),
        (None, False, 0, False),
    ],
)
def test_the_bar(rng, capsys, monkeypatch, wanted, terminal, delay, shown):
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    model = fit(*regression(rng), solver="batch", progress=wanted)
    text = capsys.readouterr().err
    assert (f"{model.n_iter}/" in text and f"cost={model.cost:.6g}" in text) if shown else not text


def test_predict_checks_its_input(rng):
    X, y = regression(rng)
    model = fit(X, y)
    assert model.predict(X[:0]).shape == (0,)
    for call, message in [
        (lambda: model.predict(X[:, :4]), r"shape \(m, 5\)"),
        (lambda: model.predict(np.ones((2, 6))), r"shape \(m, 5\)"),
        (lambda: model.predict(X[0, :4]), r"\(5,\) for one row"),
        (lambda: model.predict_proba(X), "logistic"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_only_the_documented_attributes_are_public(rng):
    X, y = regression(rng)
    for value, names in [
        (
            fit(X, y),
            "coef coef_names converged cost cost_history covariance feature_names intercept levels n_iter "
            "plot predict predict_mean predict_proba status stderr theta",
        ),
        (
            fastgd.fit_many(X[None], y[None]),
            "coef converged cost feature_names groups intercept predict predict_mean stderr theta",
        ),
        (fastgd.fit_scaler(X), "inverse_transform method scale scale_theta shift transform unscale_theta"),
        (fastgd.Moments(), "n_features n_rows update"),
    ]:
        assert [name for name in dir(value) if not name.startswith("_")] == names.split()


def test_legends_tell_fits_apart_and_keep_their_text():
    ax, x, y = plt.subplots()[1], [1, 2, 3], [2, 4, 7]
    for batch_size, scaling in [(1, "standard"), (2, "standard"), (1, None), (1, None)]:
        fastgd.fit(x, y, solver=fastgd.SGD(0.01, batch_size), scaling=scaling, max_iter=2, tol=0).plot(ax)
    texts = fastgd.fit(x, y).plot(ax, label="_mine $x^$").get_legend().get_texts()
    ax.figure.canvas.draw()
    assert [text.get_text().removeprefix("SGD, lr=0.01") for text in texts] == [
        *("", ", batch_size=2", ", scaling=None", ", scaling=None (2)", "_mine $x^$")
    ]
    legend = fastgd.fit_path(pd.DataFrame({"_x": x}), y).plot()[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_x"]
    plt.close("all")
