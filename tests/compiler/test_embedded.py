"""The kernels inside a caller's `@njit`."""

import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import fastgd
from fastgd import Huber

from ..helpers import close, random_problem, run_python, strided

pytestmark = pytest.mark.slow


def with_defaults(X, y, theta, w, rng):
    h, (J, slope) = fastgd.predict(X, theta), fastgd.cost_and_gradient(X, y, theta)
    first = fastgd.batch_step(X, y, theta, 0.01), fastgd.sgd_epoch(X, y, theta, 0.01, rng=rng)
    row = fastgd.predict_row(X[0], theta), fastgd.sgd_step(X[0], y[0], theta, 0.01)
    filtered = fastgd.lms_filter(y, w, theta, 0.01)
    return h, J, slope, first, row, filtered, fastgd.draw_order(9, rng=rng)


def with_options(X, y, theta, w, loss):
    h, slope, history = (
        np.empty(len(y), np.float32),
        np.empty(len(theta)),
        np.ones(len(theta) - 1, np.float32),
    )
    fastgd.predict(X, theta, out=h)
    fastgd.gradient(X, y, theta, reduction="sum", out=slope, loss=loss, l2=1, sample_weight=w)
    J = fastgd.cost(X[:, 0], y.reshape(-1, 1), theta[:2], loss=Huber(2), sample_weight=w > 1)
    order = fastgd.draw_order(len(y), sampling="replace", rng=5)
    epoch = fastgd.sgd_epoch(
        X, y, theta, 0.01, order=order, batch_size=3, loss="logistic", l2=0.1, sample_weight=w
    )
    row = fastgd.sgd_step(X[1], 1, theta, 1, loss=loss, l2=0.1, weight=2, normalized=True, eps=1)
    filtered = fastgd.lms_filter(X[:, 0], y, theta, 0.1, normalized=True, eps=0.5, history=history)
    return h, slope, J, order, epoch, row, filtered, history


def assert_as_in_python(function, X, y, theta, w, make_last, tol, **flags):
    ours, theirs = strided(theta), theta.copy()
    compiled = numba.njit(**flags)(function)(X, y, ours, w, make_last())
    for found, expected in zip(compiled, function(X, y, theirs, w, make_last()), strict=True):
        close(found, expected, tol)
        assert np.asarray(found).dtype == np.asarray(expected).dtype
    close(ours, theirs, tol)


def test_every_kernel_with_its_defaults(rng):
    X, y, w, theta = random_problem(rng, 300, 5, np.float32)
    assert_as_in_python(with_defaults, X, y, theta, w, lambda: np.random.default_rng(1), 0, nogil=True)


def test_every_option_on_integer_columns(rng):
    _, y, w, theta = random_problem(rng, 300, 5)
    X = np.asfortranarray(rng.integers(-3, 4, (300, 5), np.int16))
    assert_as_in_python(with_options, X, y, theta, w, lambda: Huber(0.3), 0, fastmath=True)


def test_one_bad_model_leaves_the_others_running(rng):
    @numba.njit(parallel=True, fastmath=True)
    def train(X, y, w, thetas, rates):
        results = np.empty((len(X), 4))
        for k in numba.prange(len(X)):
            results[k, 0] = fastgd.batch_step(X[k], y[k], thetas[k], rates[k], sample_weight=w[k])
            results[k, 1] = fastgd.sgd_epoch(
                X[k], y[k], thetas[k], rates[k], sampling="cyclic", sample_weight=w[k]
            )
            results[k, 2] = fastgd.sgd_step(X[k, 0], y[k, 0], thetas[k], rates[k], weight=w[k, 0])
            results[k, 3] = fastgd.lms_filter(X[k, :, 0], y[k] * w[k], thetas[k], rates[k])[0][-1]
        return results

    X, y, w, thetas = (
        rng.normal(size=(6, 20, 3)),
        rng.normal(100, 1, (6, 20)),
        np.ones((6, 20)),
        np.ones((6, 4)),
    )
    X[1, 0, 0], w[2, 0], rates = np.nan, np.inf, np.array([0.01, 0.01, 0.01, 1e308, 0.01, 0.01])
    expected = thetas.copy()
    results = train(X, y, w, thetas, rates)
    assert np.isnan(results[1:4]).all()
    good = [0, 4, 5]
    for k in good:
        close(results[k], train.py_func(X[k:][:1], y[k:][:1], w[k:][:1], expected[k:][:1], rates[k:])[0])
    np.testing.assert_array_equal(thetas, expected)
    assert "do_scheduling" in train.inspect_llvm(train.signatures[0])  # the loop stayed parallel


def test_a_wrong_shape_or_value_raises():
    @numba.njit
    def train(X, y, theta, w, lr, order):
        fastgd.sgd_step(X[0], 0.0, theta, lr)
        return fastgd.sgd_epoch(X, y, theta, lr, order=order, sample_weight=w)

    good = {
        "X": np.ones((3, 2)),
        "y": np.ones(3),
        "theta": np.zeros(3),
        "w": np.ones(3),
        "lr": 0.0,
        "order": np.arange(3),
    }
    for change, message in [
        ({"theta": np.zeros(9)}, "theta must have one value for each feature"),
        ({"X": np.ones((3, 0))}, "x is empty"),
        ({"y": np.ones(2)}, "y must have one value for each row"),
        ({"w": np.ones(2)}, "sample_weight must have one value"),
        ({"w": -np.ones(3)}, "sample_weight must be finite and at least 0"),
        ({"lr": -1.0}, "lr must be finite"),
        ({"order": np.arange(4)}, "order must hold row numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(**good | change)
    assert train(**good) == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y, s: fastgd.batch_step(X, y, np.arange(3), 0.1), "theta must be a writable float64"),
        (lambda X, y, s: fastgd.cost(X * 1j, y, y), "X must be a 1-D or 2-D NumPy array of real numbers"),
        (lambda X, y, s: fastgd.cost(X, [1.0], y), "y must be a 1-D or 2-D NumPy array"),
        (lambda X, y, s: fastgd.cost(X, y, y, loss="cubic"), "loss must be one of"),
        (lambda X, y, s: fastgd.cost(X, y, y, loss=s), "loss must be a string literal"),
        (lambda X, y, s: fastgd.predict(y, y), "X must be 2-D: for one row use predict_row"),
        (lambda X, y, s: fastgd.sgd_step(y, y, y, 0.1), "y must be a real number"),
        (lambda X, y, s: fastgd.sgd_epoch(X, y, y, 0.1, rng=0), "rng must be a numpy.random.Generator"),
    ],
)
def test_a_wrong_type_fails_at_compile_time(call, message):
    with pytest.raises(TypingError, match=f"fastgd: {message}"):
        numba.njit(call)(np.ones((3, 3)), np.ones(3), "squared")


def test_no_generator_means_fresh_entropy():
    draw = numba.njit(lambda: fastgd.draw_order(50))
    assert sorted(draw()) == list(range(50))
    assert (draw() != draw()).any()


def test_a_cached_caller_and_a_step_that_allocates_nothing(tmp_path):
    (tmp_path / "caller.py").write_text(
        "import fastgd, numba\n"
        "@numba.njit(cache=True)\n"
        "def steps(X, theta):\n"
        "    for x in X:\n"
        "        fastgd.sgd_step(x, 1.0, theta, 0.1, loss=fastgd.Huber(5.0))\n"
        "@numba.njit(cache=True)\n"
        "def epoch(X, theta):\n"
        "    return fastgd.sgd_epoch(X, X[:, 0], theta, 0.1, order=fastgd.draw_order(2, rng=0))\n"
    )
    code = """
        import numpy as np, caller
        from numba.core.runtime import rtsys
        counts, theta = [], np.zeros(2)
        for m in 1, 1, 1000:
            caller.steps(np.ones((m, 2), np.int16), theta)
            counts.append(rtsys.get_allocation_stats().alloc)
        loss = caller.epoch(np.ones((2, 2)), np.zeros(2))
        hits = len(caller.steps.stats.cache_hits) + len(caller.epoch.stats.cache_hits)
        print(theta.round(9), round(loss, 9), np.diff(counts, 2), hits)
    """
    outputs = [run_python(code, cwd=tmp_path, NUMBA_NRT_STATS="1") for _ in range(2)]
    assert outputs == ["[0.5 0.5] 0.41 [0] 0", "[0.5 0.5] 0.41 [0] 2"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs pthreads")
def test_a_c_thread_needs_no_gil_on_its_first_call():
    code = """
        import ctypes, numba, numpy as np, fastgd
        @numba.cfunc("voidptr(voidptr)")
        def work(memory):
            values = numba.carray(memory, 4, np.float64)
            fastgd.lms_filter(values[:1], values[1:2], values[2:3], 1.0)
            values[3] = fastgd.draw_order(3, sampling="cyclic")[2]
            return memory
        values, thread, holding_the_gil = np.array([1.0, 5, 0, 0]), ctypes.c_ulong(), ctypes.PyDLL(None)
        memory = ctypes.c_void_p(values.ctypes.data)
        holding_the_gil.pthread_create(ctypes.byref(thread), None, work.ctypes, memory)
        holding_the_gil.pthread_join(thread, None)
        print(values)
    """
    assert run_python(code) == "[1. 5. 5. 2.]"


def test_a_caller_holds_no_copy_of_a_large_kernel():
    caller = numba.njit(lambda X, y, theta: fastgd.gradient(X, y, theta))
    caller(np.ones((3, 2)), np.ones(3), np.ones(3))
    text = caller.inspect_llvm(caller.signatures[0])
    assert "fastgd.slot.gradient" in text
    assert "llvm.prefetch" not in text


def test_small_calls_from_python_run_no_checks_in_the_interpreter(rng):
    X, y, w, theta = random_problem(rng, 20, 3)
    model, entered = fastgd.fit(X, y), set()
    calls = [
        lambda: model.predict(X),
        lambda: fastgd.cost(X, y, theta, loss=Huber(1), sample_weight=w, reduction="sum"),
        lambda: fastgd.batch_step(X, y > 0.5, theta, 0.1, loss="logistic"),
        lambda: fastgd.sgd_epoch(X, y, theta, 0.1, rng=rng),
        lambda: fastgd.sgd_step(X[0], 1, theta, 0.1, l2=0.1),
        lambda: fastgd.predict_row(X[0], theta),
        lambda: fastgd.lms_filter(y, y, theta, 0.1),
    ]
    for call in calls:
        call()
        sys.setprofile(lambda frame, event, _: entered.add(frame.f_code.co_name))
        call()
        sys.setprofile(None)
    assert "call" in entered
    assert not entered & {"check_theta", "vector"}


def test_a_swapped_read_only_array_is_not_taken_for_a_native_one():
    for order in "<>":
        x = np.frombuffer(np.array([1, 2], f"{order}f8").tobytes(), f"{order}f8")
        assert fastgd.predict_row(x, np.ones(2)) == 3
