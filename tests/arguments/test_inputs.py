"""Data as users hold it gives the clean result. Bad input is named, and changes nothing."""

import copy

import numpy as np
import pytest

import fastgd
from fastgd import DivergenceError, Huber

from ..helpers import LOSSES, close, random_problem, run_python, traced

X = np.array([[1.0, 2], [3, 4], [5, 7]])
Y = np.array([1.0, 0, 1])


def _unaligned(values):
    record = np.zeros(values.shape, [("pad", "u1"), ("value", "f8")])
    record["value"] = values
    return record["value"]


FORMS = {
    "list": lambda a: a.tolist(),
    "int16": lambda a: a.astype(np.int16),
    "uint8": lambda a: a.astype(np.uint8),
    "float16": lambda a: a.astype(np.float16),
    "longdouble": lambda a: a.astype(np.longdouble),
    "swapped": lambda a: a.astype(">f8"),
    "object": lambda a: a.astype(object),
    "unmasked": np.ma.array,
    "unaligned": _unaligned,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_real_numbers_give_the_float64_result(form):
    theta = np.array([1.0, 2, 3])
    expected = fastgd.gradient(X, Y, theta, sample_weight=Y + 1)
    close(fastgd.gradient(form(X), form(Y), form(theta), sample_weight=form(Y + 1)), expected)
    close(fastgd.fit(form(X), form(Y)).theta, fastgd.fit(X, Y).theta)
    assert fastgd.predict_row(form(X[0]), form(theta)) == 9


def test_columns_and_one_feature():
    expected = fastgd.gradient(X[:, :1], Y, [1, 2], sample_weight=Y)
    close(fastgd.gradient(X[:, 0], Y[:, None] > 0, [1, 2], sample_weight=Y[:, None]), expected)


def test_small_integers_do_not_overflow(rng):
    loud = rng.integers(29_000, 32_000, (50, 3)).astype(np.int16)
    results = []
    for data in (loud, loud.astype(float)):
        theta, taps = np.zeros(3), np.zeros(4)
        fastgd.sgd_step(data[0], data[0, 0], theta, 0.5, normalized=True, eps=1)
        output, _ = fastgd.lms_filter(data[:, 0], data[:, 1], taps, 0.5, normalized=True, eps=1)
        results.append(np.r_[theta, taps, output, fastgd.gradient(data, data[:, 0], [1, 1, 1])])
    np.testing.assert_array_equal(*results)


def _with(values, index, value):
    values = np.array(values, dtype=float)
    values[index] = value
    return values


FROZEN = np.zeros(3)
FROZEN.flags.writeable = False
SHARED_FAULTS = [
    ({"X": np.empty((0, 2)), "y": np.empty(0)}, ValueError, "X is empty"),
    ({"X": np.empty((3, 0))}, ValueError, "X is empty"),
    ({"X": np.ones((3, 2, 1))}, ValueError, r"X must be 2-D.*\(3, 2, 1\)"),
    ({"X": [[1, 2], [3], [4, 5]]}, ValueError, "X must be a rectangular"),
    ({"X": X + 0j}, TypeError, "X must hold real numbers.*complex"),
    ({"X": X.astype(str)}, TypeError, "X must hold real numbers"),
    ({"X": X.astype(str).astype(object)}, TypeError, "X must hold real numbers"),
    ({"X": X.astype(int).astype("M8[s]")}, TypeError, "X must hold real numbers.*datetime"),
    ({"X": np.ma.masked_equal(X, 4)}, TypeError, "X has masked entries"),
    ({"X": None}, TypeError, "X must hold real numbers"),
    ({"y": None}, TypeError, "y is missing"),
    ({"y": Y[:2]}, ValueError, "y must have one value for each row.*2 values for 3 rows"),
    ({"y": X}, ValueError, r"y must have shape.*\(3, 2\)"),
    ({"y": Y * 2, "loss": "logistic"}, ValueError, "y must be from 0 to 1.*2.0 in row 0"),
    ({"theta": np.zeros(4)}, ValueError, "theta must.*4 values for 2 features"),
    ({"theta": np.zeros((3, 1, 1))}, ValueError, "theta must be 1-D"),
    ({"sample_weight": np.ones(2)}, ValueError, "sample_weight must have one value"),
    ({"sample_weight": np.empty(0)}, ValueError, "sample_weight must have one value"),
    ({"sample_weight": _with(Y, 1, -1)}, ValueError, "sample_weight.*-1.0 in row 1"),
    ({"sample_weight": _with(Y, 2, np.nan)}, ValueError, "sample_weight.*NaN in row 2"),
    ({"sample_weight": _with(Y, 2, np.inf)}, ValueError, "sample_weight.*inf in row 2"),
    ({"l2": -1.0}, ValueError, "l2 must be finite and at least 0; got -1"),
    ({"l2": np.inf}, ValueError, "l2 must be finite"),
    ({"l2": "1"}, TypeError, "l2 must be a real number"),
    ({"loss": "cubic"}, ValueError, "loss must be one of 'squared', 'logistic'.* or a Huber.*'cubic'"),
    ({"loss": Huber(0)}, ValueError, "delta must be finite and above 0"),
]
UPDATE_FAULTS = [
    ({"theta": np.array([0, 0, 0])}, TypeError, "theta is updated in place.*int64"),
    ({"theta": [0.0, 0, 0]}, TypeError, "theta is updated in place"),
    ({"theta": FROZEN}, TypeError, "theta is updated in place.*read-only"),
    ({"theta": np.ma.masked_equal([0.0, 1, 2], 1)}, TypeError, "theta has masked"),
    ({"theta": _with([0, 0, 0], 1, np.nan)}, ValueError, "theta has NaN in position 1"),
    ({"lr": -0.1}, ValueError, "lr must be finite and at least 0"),
    ({"lr": np.nan}, ValueError, "lr must be finite"),
    ({"lr": np.inf}, ValueError, "lr must be finite"),
    ({"lr": None}, TypeError, "lr must be a real number"),
    ({"lr": 1e308, "theta": np.full(3, 1e9)}, DivergenceError, "smaller lr"),
    ({"lr": 1e36, "theta": np.full(3, 1e9, np.float32)}, DivergenceError, "smaller lr"),
]


def assert_refused(function, arguments, error, message):
    before = copy.deepcopy(arguments)
    with pytest.raises(error, match=message):
        function(**arguments)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(value, before[name])


@pytest.mark.parametrize(("change", "error", "message"), SHARED_FAULTS)
@pytest.mark.parametrize("name", ["cost", "gradient", "cost_and_gradient", "batch_step", "sgd_epoch"])
def test_bad_data_is_named(name, change, error, message):
    rate = {"lr": 0.1} if name in ("batch_step", "sgd_epoch") else {}
    assert_refused(
        getattr(fastgd, name), {"X": X, "y": Y, "theta": np.ones(3)} | rate | change, error, message
    )


@pytest.mark.parametrize(("change", "error", "message"), UPDATE_FAULTS)
@pytest.mark.parametrize("name", ["batch_step", "sgd_epoch", "sgd_step"])
def test_a_bad_update_is_named_and_not_applied(name, change, error, message):
    data = {"x": X[0], "y": 1.0} if name == "sgd_step" else {"X": X, "y": Y}
    assert_refused(getattr(fastgd, name), data | {"theta": np.ones(3), "lr": 0.1} | change, error, message)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("lr", [0.0, 0.1])
@pytest.mark.parametrize("n", [1, 11])
@pytest.mark.slow
def test_every_update_finds_what_is_not_finite(rng, loss, bad, lr, n):
    A, y, w, theta = random_problem(rng, 30, n)
    common, word = {"theta": theta, "lr": lr, "loss": loss}, "NaN" if np.isnan(bad) else bad
    for weights in (None, w):  # row 23 has weight 0
        for function, extra in [
            (fastgd.batch_step, {}),
            (fastgd.sgd_epoch, {}),
            (fastgd.sgd_epoch, {"batch_size": 4}),
        ]:
            arguments = common | extra | {"X": A, "y": y, "sample_weight": weights}
            where = f"X column {n - 1} has {word} in row 23"
            assert_refused(function, arguments | {"X": _with(A, (23, -1), bad)}, ValueError, where)
            assert_refused(
                function, arguments | {"y": _with(y, 23, bad)}, ValueError, f"^y .*{word} in row 23"
            )
    assert_refused(
        fastgd.sgd_step, common | {"x": _with(A[0], -1, bad), "y": 1.0}, ValueError, f"x has {word}"
    )
    assert_refused(fastgd.sgd_step, common | {"x": A[0], "y": bad}, ValueError, f"y has {word}")
    assert_refused(
        fastgd.sgd_step, common | {"x": A[0], "y": 1.0, "weight": bad}, ValueError, f"weight has {word}"
    )


STEP = {"x": X[0], "y": 1.0, "theta": np.ones(3), "lr": 0.1}
EPOCH = {"X": X, "y": Y, "theta": np.ones(3), "lr": 0.1}
FILTER = {"signal": Y, "desired": Y, "taps": np.ones(3), "lr": 0.1, "history": np.ones(2)}
PLAIN = {"X": X, "y": Y, "theta": np.ones(3)}


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("predict", {"X": X[0], "theta": Y}, ValueError, r"predict_row.*X\[:, None\]"),
        ("predict", {"X": X, "theta": Y, "out": np.zeros(2)}, ValueError, "out must have the length"),
        ("predict", {"X": X, "theta": Y, "out": FROZEN}, TypeError, "out is updated in place"),
        ("predict_row", {"x": X, "theta": Y}, ValueError, "x must be 1-D"),
        ("predict_row", {"x": [], "theta": [1]}, ValueError, "x is empty"),
        ("gradient", PLAIN | {"out": np.zeros(3, int)}, TypeError, "out is updated in place"),
        ("gradient", PLAIN | {"reduction": "max"}, ValueError, "reduction must be one of 'mean', 'sum'"),
        ("gradient", PLAIN | {"sample_weight": np.zeros(3)}, ValueError, "needs a value above 0"),
        ("sgd_step", STEP | {"x": np.ma.masked_equal(X[0], 2)}, TypeError, "x has masked"),
        ("sgd_step", STEP | {"x": np.ones(5)}, ValueError, "3 values for 5 features"),
        ("sgd_step", STEP | {"y": Y}, TypeError, "y must be a real number"),
        ("sgd_step", STEP | {"y": -1.0, "loss": "logistic"}, ValueError, "from 0 to 1"),
        ("sgd_step", STEP | {"weight": -1.0}, ValueError, "weight must be at least 0"),
        ("sgd_step", STEP | {"l2": -1.0}, ValueError, "l2 must be"),
        ("sgd_step", STEP | {"normalized": True}, ValueError, "needs a finite eps above 0.*None"),
        ("sgd_step", STEP | {"normalized": True, "eps": 0}, ValueError, "eps above 0"),
        ("sgd_epoch", EPOCH | {"rng": 0}, TypeError, "default_rng"),
        ("sgd_epoch", EPOCH | {"order": [0, 3]}, ValueError, "order must.*3 in position 1"),
        ("sgd_epoch", EPOCH | {"order": [-1]}, ValueError, "order must"),
        ("sgd_epoch", EPOCH | {"order": [2**32]}, ValueError, "order must"),
        ("sgd_epoch", EPOCH | {"order": np.array([2**64 - 1], np.uint64)}, ValueError, "order must"),
        ("sgd_epoch", EPOCH | {"order": []}, ValueError, "order is empty"),
        ("sgd_epoch", EPOCH | {"order": [0.0]}, TypeError, "order must hold integer"),
        ("sgd_epoch", EPOCH | {"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ("sgd_epoch", EPOCH | {"batch_size": 1.5}, TypeError, "batch_size must be a whole"),
        ("sgd_epoch", EPOCH | {"sampling": "random"}, ValueError, "sampling must be one of"),
        ("draw_order", {"m": 0}, ValueError, "from 1 to"),
        ("draw_order", {"m": 2**32}, ValueError, "from 1 to"),
        ("draw_order", {"m": 3, "rng": "0"}, TypeError, "rng"),
        ("lms_filter", FILTER | {"desired": Y[:2]}, ValueError, "desired must have the length"),
        ("lms_filter", FILTER | {"history": np.ones(3)}, ValueError, "history must have"),
        ("lms_filter", FILTER | {"history": np.ones(2, int)}, TypeError, "history is updated in place"),
        ("lms_filter", FILTER | {"taps": np.ones(0)}, ValueError, "taps is empty"),
        ("lms_filter", FILTER | {"signal": _with(Y, 2, np.nan)}, ValueError, "signal has NaN in position 2"),
        (
            "lms_filter",
            FILTER | {"desired": _with(Y, 2, np.inf)},
            ValueError,
            "desired has inf in position 2",
        ),
        ("lms_filter", FILTER | {"history": _with([0, 0], 0, np.nan)}, ValueError, "history has NaN"),
        ("lms_filter", FILTER | {"lr": 1e200}, DivergenceError, "smaller lr"),
        ("set_num_threads", {"k": 0}, ValueError, "from 1 to"),
        ("set_num_threads", {"k": 1.5}, TypeError, "whole number"),
    ],
)
def test_bad_options_are_named(name, arguments, error, message):
    assert_refused(getattr(fastgd, name), arguments, error, message)


@pytest.mark.slow
def test_a_frozen_step_a_huge_batch_and_a_sum_of_no_weight_are_valid():
    theta = np.ones(3)
    assert fastgd.batch_step(X, Y, theta, 0) == fastgd.sgd_epoch(X, Y, theta, 0, batch_size=10**30)
    assert theta.tolist() == [1, 1, 1]
    assert fastgd.cost(X, Y, theta, reduction="sum", sample_weight=np.zeros(3)) == 0


def _mapped(folder, X):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("form", ["float32", "columns", "strided", "mapped"])
@pytest.mark.slow
def test_X_is_never_copied(rng, tmp_path, form):
    A, y = rng.random((100_000, 160), np.float32 if form == "float32" else float), rng.random(100_000)
    A = {
        "columns": np.asfortranarray,
        "strided": lambda A: A[:, ::2],
        "mapped": lambda A: _mapped(tmp_path, A),
    }.get(form, np.asarray)(A)

    def work(A, y):
        theta = np.zeros(A.shape[1] + 1)
        fastgd.predict(A, theta)
        fastgd.batch_step(A, y, theta, 0.001)
        fastgd.sgd_epoch(A, y, theta, 0.001)
        fastgd.fit_scaler(A)
        fastgd.fit(A, y)
        fastgd.fit(A, y, solver="sgd", loss="logistic", tol=0, max_iter=1)

    fastgd.set_num_threads(2)
    _, peak = traced(work, A, y)
    assert peak < A.nbytes / 10 + 64e6 * (form == "columns")  # whose epochs gather stretches of rows


def test_the_default_number_of_threads():
    code = """
        import os, fastgd
        counts = [fastgd.get_num_threads()]
        for name in "FASTGD_NUM_THREADS", "OMP_NUM_THREADS":
            del os.environ[name]
            counts.append(fastgd.get_num_threads())
        print(counts[:2], counts[2] == len(os.sched_getaffinity(0)))
    """
    assert run_python(code, FASTGD_NUM_THREADS="7", OMP_NUM_THREADS="5,2") == "[7, 5] True"
