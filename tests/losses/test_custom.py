"""`custom_loss` on every source, and how it goes wrong."""

import math
import pickle
from typing import NamedTuple

import dask.array as da
import numba
import numpy as np
import pytest
import scipy.sparse

import fastgd
from fastgd import fit, reference
from fastgd.sklearn import GDClassifier, GDRegressor

from ..custom import Counts, Expectile, LogCosh
from ..helpers import close, random_problem, regression, run_python

pytestmark = pytest.mark.usefixtures("interpreted")

LOSS = Expectile(0.8)


@pytest.mark.parametrize(
    ("n", "hold"),
    [(1, np.copy), (3, np.copy), (20, np.copy), (20, np.asfortranarray), (9, scipy.sparse.csr_array)],
)
@pytest.mark.slow
def test_every_kernel(rng, n, hold):
    X, y, w, theta = random_problem(rng, 70, n)
    options = {"loss": LOSS, "l2": 0.1, "sample_weight": w}
    close(fastgd.gradient(hold(X), y, theta, **options), reference.gradient(X, y, theta, **options))
    for batch_size in (1, 5):
        ours, theirs, more = theta.copy(), theta.copy(), {"order": np.arange(70), "batch_size": batch_size}
        close(
            fastgd.sgd_epoch(hold(X), y, ours, 0.01, **options, **more),
            reference.sgd_epoch(X, y, theirs, 0.01, **options, **more),
        )
        close(ours, theirs)


@pytest.mark.slow
def test_inside_njit_passed_in_or_built_there(rng):
    X, y, _, theta = random_problem(rng, 30, 3)

    def both(X, y, theta, loss):
        return (
            fastgd.cost(X, y, theta, loss=loss),
            fastgd.sgd_step(X[0], y[0], theta, 0.1, loss=LogCosh()),
            theta,
        )

    for found, expected in zip(
        numba.njit(both)(X, y, theta.copy(), LOSS), both(X, y, theta, LOSS), strict=True
    ):
        close(found, expected)


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.05}, {"positive": True, "l2": 0.1}])
@pytest.mark.slow
def test_fit_on_every_source(rng, penalty):
    X, y = regression(rng)
    expected = fit(X, y, **penalty).theta
    for data in [
        (X, y),
        (scipy.sparse.csr_array(X), y),
        (da.from_array(X, 150), y),
        (fastgd.Chunks(lambda: [(X[:99], y[:99]), (X[99:], y[99:])]),),
    ]:
        close(fit(*data, loss=Expectile(0.5), **penalty).theta, expected, 1e-7)  # which is squared loss


@pytest.mark.parametrize("unit", [1e-8, 1, 1e9])
def test_any_units(rng, unit):
    X, y = regression(rng)
    close(fit(X, y * unit, loss=LOSS).theta / unit, fit(X, y, loss=LOSS).theta, 1e-6)
    counts = fit([0, 0, 1, 1], np.array([1, 3, 6, 10]) * unit, loss=Counts())
    close(counts.theta, np.log([2 * unit, 4]), 1e-6)


def test_wide_data(rng):
    X, y = rng.normal(size=(40, 600)), rng.normal(size=40)
    close(fit(X, y, loss=Expectile(0.5), l2=1.0).theta, fit(X, y, l2=1.0).theta, 1e-4)


def test_a_group_of_zero_counts_has_a_finite_coefficient():
    model = fit([0, 0, 1, 1], [2, 4, 0, 0], loss=Counts())
    close(np.exp(model.predict([0, 1])), [3, 0], 1e-8)


@fastgd.custom_loss
class SquaredHinge(NamedTuple):
    def value_and_slope(self, h, y):
        miss = max(0.0, 1 - (2 * y - 1) * h)
        return miss**2, -2 * (2 * y - 1) * miss


def test_estimators(rng):
    X, y = regression(rng)
    close(GDRegressor(loss=LOSS).fit(X, y).coef_, fit(X, y, loss=LOSS).coef)
    assert GDRegressor(loss=LOSS, random_state=0).partial_fit(X, y).score(X, y) > 0.5
    model = GDClassifier(loss=SquaredHinge()).fit(X, y > 3)
    assert model.score(X, y > 3) > 0.8
    assert not hasattr(model, "predict_proba")


def test_a_fit_opens_without_its_loss(rng):
    assert b"Expectile" not in pickle.dumps(fit(*regression(rng), loss=LOSS))


def test_what_is_refused(rng):
    class Halved(NamedTuple):
        def value_and_slope(self, h, y):
            return (h - y) ** 2, h - y

    class Clashing(NamedTuple):
        curvature: float

        def value_and_slope(self, h, y): ...

    X, y = regression(rng)
    for call, error, message in [
        (lambda: fit(X, y, loss=Halved()), ValueError, "custom_loss"),
        (lambda: fit(X, y, loss=fastgd.custom_loss(Halved)()), ValueError, "slope of Halved.* disagrees"),
        (lambda: fit(X, y, loss=Expectile), ValueError, "an instance of"),
        (lambda: fit(X, y, loss=Expectile("0.5")), TypeError, "Expectile's tau must be a real number"),
        (lambda: fit(fastgd.Moments().update(X, y), loss=LOSS), ValueError, "use Chunks"),
        (lambda: fastgd.custom_loss(dict), TypeError, "NamedTuple"),
        (lambda: fastgd.custom_loss(NamedTuple("Bare", [])), TypeError, "needs a method value_and_slope"),
        (lambda: fastgd.custom_loss(Clashing), TypeError, "field 'curvature'"),
    ]:
        with pytest.raises(error, match=message):
            call()


FACTOR = 1.0


@numba.njit
def _scaled(value):
    return FACTOR * value


@pytest.mark.slow
def test_a_change_within_a_process_is_seen(monkeypatch):
    def define(offset):
        @fastgd.custom_loss
        class Edited(NamedTuple):
            def value_and_slope(self, h, y):
                return _scaled(math.pow(h - y, 2)) + offset, 0.0

        return Edited()

    def value(loss):
        return fastgd.sgd_epoch([[1.0]], [3.0], np.zeros(1), 0.0, loss=loss)

    first, second, compiled = (
        define(0.0),
        define(1.0),
        numba.njit(lambda loss, a: fastgd.cost(a, a, 0 * a, loss=loss)),
    )
    assert [compiled(loss, np.full(1, 3.0)) for loss in (first, second, first)] == [9, 10, 9]
    assert (value(first), repr(second)) == (9, "Edited()")
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert value(first) == 18


@pytest.mark.slow
def test_an_edit_between_processes_is_seen_even_by_a_cached_caller(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import typing, fastgd, settings\n"
        "@fastgd.custom_loss\n"
        "class Mine(typing.NamedTuple):\n"
        "    power: int\n"
        "    def value_and_slope(self, h, y):\n"
        "        return 0.0, settings.SCALE * (h - y) ** self.power\n"
    )
    (tmp_path / "caller.py").write_text(
        "import fastgd, numba\nfrom mine import Mine\n"
        "@numba.njit(cache=True)\n"
        "def step(x, theta):\n"
        "    fastgd.sgd_step(x, 2.0, theta, 1.0, loss=Mine(3))\n"
    )
    code = """
        import numpy as np, caller
        from fastgd.compiler.notice import seconds_compiling
        caller.step(np.ones(1), theta := np.zeros(1))
        print(theta[0], len(caller.step.stats.cache_hits), seconds_compiling() > 0)
    """
    outputs = []
    for scale in (1, 1, 10):
        (tmp_path / "settings.py").write_text(f"SCALE = {scale}")
        outputs.append(run_python(code, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")))
    assert outputs == ["8.0 0 True", "8.0 1 False", "80.0 1 True"]
