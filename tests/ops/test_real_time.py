"""Steps and audio blocks: no allocation, all or nothing at the edges of both dtypes, RLS's uncertainty."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastgd
from fastgd import FTRL, AdaGrad, DivergenceError, Momentum, SparseRow, reference

from ..helpers import close, run_python

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.slow
def test_compiled_steps_and_blocks_allocate_nothing():
    code = """
        import numba, numpy as np, fastgd
        from numba.core.runtime import rtsys
        @numba.njit
        def run(turns, x, columns, theta, ftrl, state, out, history, filters):
            row = fastgd.SparseRow(x, columns, len(theta) - 1)
            for _ in range(turns):
                fastgd.sgd_step(row, 1.0, theta, 1e-4, l2=0.1)
                fastgd.sgd_step(row, 1.0, theta, 1e-4, optimizer=ftrl, state=state)
                fastgd.sgd_step(x, fastgd.predict_row(row, theta), theta[: len(x)], 1e-4)
                fastgd.lms_filter(x[:64], x[:64], theta, 1e-4, history=history, out=out)
                for taps, memory in filters:
                    fastgd.rls_filter(x[:64], x[:64], taps, memory, history=history[: len(taps) - 1], out=out)
                    fastgd.rls_step(x[: len(taps)], fastgd.rls_variance(x[: len(taps)], memory), taps, memory)
        rng, theta, ftrl, counts = np.random.default_rng(0), np.zeros(4096), fastgd.FTRL(), []
        filters = tuple((np.zeros(n), fastgd.rls_state(np.zeros(n), prior=1.0)) for n in (8, 100))
        state = fastgd.optimizer_state(ftrl, theta)
        fixed = rng.normal(size=1024), rng.integers(4095, size=1024), theta, ftrl, state
        for turns in 1, 1, 5:
            run(turns, *fixed, tuple(np.empty((2, 64))), np.zeros(4095), filters)
            counts.append(rtsys.get_allocation_stats().alloc)
        print(np.diff(counts, 2), theta.any() and np.isfinite(theta).all())
    """
    assert run_python(code, NUMBA_NRT_STATS="1") == "[0] True"


def near_the_edges(dtype):
    top = float(np.finfo(dtype).max)
    sizes = st.sampled_from([0, 1e-30, 1, top**0.25, top**0.49, top**0.5, top**0.65, top**0.82, top / 2, top])
    return st.builds(lambda size, factor: size * factor, sizes, st.sampled_from([-1, -0.6, 0.3, 1]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sparse", [False, True])
@settings(max_examples=400)
@given(data=st.data())
@pytest.mark.slow
def test_a_step_is_finite_or_changes_nothing(dtype, sparse, data):
    edge, n = near_the_edges(dtype), data.draw(st.sampled_from([1, 2, 9]))
    x, theta = np.zeros(n, dtype), np.zeros(n + 1, dtype)
    x[[0, -1]], theta[[0, 1, -1]] = (data.draw(st.lists(edge, min_size=k, max_size=k)) for k in (2, 3))
    y, lr, l2 = data.draw(edge), abs(data.draw(edge)), data.draw(st.sampled_from([0, 0, 1.5, 3]))
    before, expected = theta.copy(), theta.copy()
    with np.errstate(all="ignore"):
        reference.sgd_step(x, y, expected, lr, l2=l2)
    try:
        fastgd.sgd_step(
            SparseRow(x[::-1].copy(), np.arange(n)[::-1].copy(), n) if sparse else x, y, theta, lr, l2=l2
        )
    except DivergenceError:
        np.testing.assert_array_equal(theta, before)
        assert (
            dtype is np.float64 or not np.isfinite(expected).all()
        )  # in float64, lr·slope alone can overflow
    assert np.isfinite(theta).all()


@pytest.mark.parametrize("entries", [0, 5, 1024, 3000])
@pytest.mark.parametrize(
    ("rule", "l2"), [(None, 0), (None, 0.1), (FTRL(0.1), 0), (AdaGrad(), 0.1), (Momentum(), 0)]
)
def test_sparse_rows_in_any_order_with_repeats(rng, entries, rule, l2):
    n, start = 20_000, rng.normal(size=20_001)
    x, results = SparseRow(rng.normal(size=entries), rng.choice(rng.choice(n, entries + 1), entries), n), []
    for module in fastgd, reference:
        theta, state = start.copy(), rule and fastgd.optimizer_state(rule, start)
        for _ in range(2):
            h = module.sgd_step(x, 1.0, theta, 1e-3, l2=l2, optimizer=rule, state=state)
        results.append(np.r_[h, theta, [] if state is None else state[1:]])
    close(*results)


def run_filter(module, kind, signal, desired, n, **options):
    taps, history = np.zeros(n), np.zeros(n - 1)
    rest = 0.1 / n if kind == "lms" else fastgd.rls_state(taps, prior=1.0)
    return (
        getattr(module, f"{kind}_filter")(signal, desired, taps, rest, history=history, **options),
        taps,
        history,
    )


@pytest.mark.parametrize(
    ("kind", "n", "m"),
    [("lms", 3, 6000), ("lms", 4096, 1100), ("lms", 4100, 30), ("rls", 3, 5200), ("rls", 90, 30)],
)
@pytest.mark.slow
def test_out_gets_the_results_even_in_place(rng, kind, n, m):
    signals = rng.normal(size=(m, 2))
    expected, plain = (run_filter(module, kind, *signals.T, n) for module in (reference, fastgd))
    found = run_filter(fastgd, kind, *signals.T, n, out=(out := tuple(signals.T)))
    assert all(a is b for a, b in zip(found[0], out, strict=True))
    for ours, without, theirs in zip(found, plain, expected, strict=True):
        np.testing.assert_array_equal(ours, without)
        close(ours, theirs)


@pytest.mark.parametrize(("kind", "n", "done"), [("lms", 3, 0), ("rls", 3, 0), ("rls", 90, 4)])
def test_a_filter_that_fails_fills_out_with_nan(kind, n, done):
    signal, out = np.array([1, 2, 3, 4, 1e200, 5]), tuple(np.zeros((2, 6)))
    models = [(np.zeros(n), np.zeros(n - 1), fastgd.rls_state(np.zeros(n))) for _ in range(2)]

    def run(count, taps, history, state, **options):
        rest = 1.0 if kind == "lms" else state
        getattr(fastgd, f"{kind}_filter")(
            signal[:count], signal[:count] + 1, taps, rest, history=history, **options
        )

    with pytest.raises((ValueError, DivergenceError), match="overflowed"):
        run(6, *models[0], out=out)
    if done:
        run(done, *models[1])
    np.testing.assert_array_equal(*map(np.concatenate, models))
    assert np.isnan(out).all()


def test_a_bad_out_is_refused():
    x, taps = np.ones(4), np.zeros(4)
    for out, message in [
        (x, "a pair"),
        ((x[:3], x[:3]), "length of signal"),
        ((x, x), "lie apart"),
        ((x, taps), "lie apart"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fastgd.lms_filter(np.ones(4), np.ones(4), taps, 0.1, out=out)


@pytest.mark.parametrize("x0", [0, 1])
@pytest.mark.parametrize("n", [1, 7, 8, 19])
def test_the_uncertainty_of_rls_is_that_of_its_definition(rng, n, x0):
    theta, x = np.zeros(n + x0), rng.normal(size=n)
    state, A = fastgd.rls_state(theta, prior=0.5), 0.5 * np.diag(np.arange(n + x0) >= x0)
    close(fastgd.rls_covariance(state), 2 * np.eye(n + x0))
    assert fastgd.rls_variance(x, state) == (np.inf if x0 else pytest.approx(2 * x @ x))
    for row, w in zip(rng.normal(3, 1, (30, n)), rng.integers(3, size=30), strict=True):
        fastgd.rls_step(row, 1.0, theta, state, forget=0.95, weight=w)
        A = 0.95 * A + w * np.outer(*[np.r_[[1] * x0, row]] * 2)
    before, a = state.copy(), np.r_[[1] * x0, x]
    for module in fastgd, reference:
        close(module.rls_covariance(state), np.linalg.inv(A), 1e-10)
        close(module.rls_variance(x, state), a @ np.linalg.solve(A, a), 1e-10)
    np.testing.assert_array_equal(state, before)


def test_the_uncertainty_with_no_prior_and_with_nothing_new():
    @numba.njit
    def start(n):
        state = fastgd.rls_state(np.zeros(n))
        return state, fastgd.rls_variance(np.ones(n), state), fastgd.rls_covariance(state)

    (state, variance, covariance), theta = start(2), np.zeros(2)
    assert variance == covariance.min() == np.inf
    for _ in range(3000):
        fastgd.rls_step([1.0, 1.0], 1.0, theta, state, forget=0.5)
    assert 1e9 < fastgd.rls_variance([1.0, -1.0], state) < np.inf
    for x, memory, message in [
        ([1.0] * 3, state, "a value for each"),
        ([1.0], state, "intercept"),
        ([1.0], state[:-1], "stay whole"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastgd.rls_variance(x, memory)
