"""What users pickled with a release opens in every later one.

A folder in `stored/` is never rewritten. A new format adds its own, with
`python -m tests.fitting.test_stored`.
"""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd.fitting.stored import FORMAT
from fastgd.sklearn import GDClassifier, GDRegressor

from ..helpers import close

FOLDER = Path(__file__).parent.parent / "stored"
X = pd.DataFrame({"a": [0.0, 1, 0, 1], "b": [0.0, 0, 2, 2]})
Y, SWAPPED = np.array([1.5, 2.5, -1.5, 1.5]), X[["b", "a"]]
H = [1, 3, -1, 1]  # least squares gives 1 + 2a − b
SHARES = [0.25, 0.75, 0.25, 0.75]


def build():
    labels = ["no", "yes"] * 6 + ["yes", "no"] * 2
    theta, state = np.zeros(3), fastgd.rls_state(np.zeros(3))
    for x, y in zip(X.to_numpy()[:3], Y, strict=False):
        fastgd.rls_step(x, y, theta, state)
    return {
        "rls": (theta, state),
        "path": fastgd.fit_path(X, Y, l2=[0, 1], folds=[0, 1, 2, 3]),
        "softmax": fastgd.fit(pd.concat([X] * 3), np.repeat([0, 1, 1], 4), loss="softmax"),
        "fit": fastgd.fit(X, Y),
        "categories": fastgd.fit(X, Y, categorical=["b"]),
        "categories_path": fastgd.fit_path(X, Y, l2=[0, 1], categorical=["b"]),
        "categories_regressor": GDRegressor(categorical=["b"]).fit(X, Y),
        "logistic": fastgd.fit(X, SHARES, loss="logistic"),
        "fits": fastgd.fit_many(pd.concat([X, X]), np.r_[Y, -Y], groups=list("uuuuvvvv")),
        "scaler": fastgd.fit_scaler(X),
        "moments": fastgd.Moments().update(X, Y),
        "regressor": GDRegressor().fit(X, Y),
        "classifier": GDClassifier(random_state=0).fit(pd.concat([X] * 4), labels),
    }


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in ("fastgd", "fastgd.sklearn") or module.split(".")[0] == "numpy"
        return super().find_class(module, name)


@pytest.fixture(params=[*sorted(path.name for path in FOLDER.iterdir()), "fresh"])
def stored(request):
    if request.param == "fresh":
        pickles = {name: pickle.dumps(value) for name, value in build().items()}
    else:
        pickles = {path.stem: path.read_bytes() for path in (FOLDER / request.param).iterdir()}
    return {name: PublicOnly(io.BytesIO(data)).load() for name, data in pickles.items()}


def test_names_and_levels(stored):
    assert stored["fit"].coef_names == stored["regressor"].coef_names_ == ("a", "b")
    assert stored["fit"].levels == stored["regressor"].levels_ == {}
    assert stored["regressor"].get_params()["categorical"] is None
    if "categories" in stored:  # from format 3 on
        for model in stored["categories"], stored["categories_path"][0], stored["categories_regressor"]:
            close(model.predict(X), H, 1e-8)
        assert stored["categories"].coef_names == ("a", "b=0", "b=2")
        assert np.isfinite(stored["categories_path"][1].predict(X.assign(b=7))).all()


def test_fits_open_whole(stored):
    model, fits = stored["fit"], stored["fits"]
    close(model.predict(SWAPPED), H)
    close(model.cost_history, [1.125, 0.125])
    assert repr(model).startswith("Fit: converged after 1 iteration")
    close(stored["logistic"].predict_proba(SWAPPED), SHARES, 1e-8)
    close(np.c_[fits.intercept, fits.coef, fits.cost], [[1, 2, -1, 0.125], [-1, -2, 1, 0.125]])
    assert fits.groups.tolist() == ["u", "v"]


def test_scalers_and_moments_open_whole(stored):
    close(stored["scaler"].transform(SWAPPED), [[-1, -1], [1, -1], [-1, 1], [1, 1]])
    close(fastgd.fit(stored["moments"].update(SWAPPED, 3 * Y)).theta, [2, 4, -2])


def test_estimators_open_and_go_on_learning(stored):
    close(stored["regressor"].predict(X), H)
    close(stored["regressor"].partial_fit(X, 3 * Y).coef_, [4, -2])
    close(stored["classifier"].predict_proba(X)[:, 1], SHARES, 1e-8)
    assert stored["classifier"].partial_fit(X, ["no", "yes"] * 2).predict_proba(X)[1, 1] > 0.76


def test_what_format_2_added_opens_whole(stored):
    if "path" not in stored:
        assert (stored["fits"].feature_names, stored["classifier"].class_weight) == (None, None)
        return
    path, (theta, state) = stored["path"], stored["rls"]
    close(path[0].predict(SWAPPED), H)
    assert (path.validation_cost.shape, path.converged.all()) == ((4, 2), True)
    close(stored["softmax"].predict_proba(SWAPPED)[0], [1 / 3, 2 / 3])
    fastgd.rls_step(X.to_numpy()[3], Y[3], theta, state)
    close(theta, [1, 2, -1], 1e-5)


def test_this_format_has_its_folder_and_a_later_one_is_refused():
    assert (FOLDER / f"format-{FORMAT}").is_dir()
    with pytest.raises(ValueError, match="later fastgd"):
        fastgd.Moments().__setstate__({"format": FORMAT + 1})


if __name__ == "__main__":
    (folder := FOLDER / f"format-{FORMAT}").mkdir()
    for name, value in build().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
