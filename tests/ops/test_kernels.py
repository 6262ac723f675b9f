"""Each kernel against its reference, over awkward shapes, dtypes and layouts."""

import inspect
import itertools

import numba
import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import fastgd
from fastgd import reference
from fastgd.compiler.binary import _binary
from fastgd.kernels.dense.products import MAX_CACHED_COLUMNS

from ..helpers import LAYOUTS, LOSSES, close, random_problem, strided

pytestmark = pytest.mark.usefixtures("interpreted")

WIDTHS = [*range(1, 19), 31, 32, 33, 57, 300]
HEIGHTS = [1, 2, 7, 8, 9, 17, 127, 128, 129, 257, 1030]
TOL = {np.float64: 1e-11, np.float32: 3e-5}
dtypes = pytest.mark.parametrize("dtype", TOL)
layouts = pytest.mark.parametrize("layout", LAYOUTS)


def objectives(weights):
    choices = itertools.product(LOSSES, [0.0, 0.3], [None, weights])
    return [{"loss": loss, "l2": l2, "sample_weight": w} for loss, l2, w in choices]


@dtypes
@layouts
def test_batch_kernels_over_shapes(rng, dtype, layout):
    for turn, (n, m) in enumerate(itertools.product(WIDTHS, HEIGHTS)):
        X, y, w, theta = random_problem(rng, m, n, dtype, intercept=turn % 5 > 0)
        options = objectives(w)[turn % 12] | {"reduction": "mean" if turn % 7 else "sum"}
        J, slope = reference.cost_and_gradient(X, y, theta, **options)
        A = LAYOUTS[layout](X)
        close(fastgd.predict(A, theta), reference.predict(X, theta), TOL[dtype])
        close(fastgd.cost(A, y, theta, **options), J, TOL[dtype])
        found = fastgd.cost_and_gradient(A, strided(y), strided(theta), **options)
        close(found[0], J, TOL[dtype])
        close(found[1], slope, TOL[dtype])
        assert found[1].dtype == fastgd.predict(A, theta).dtype == dtype
        stepped = strided(theta)
        close(fastgd.batch_step(A, y, stepped, 0.1, **options), J, TOL[dtype])
        close(stepped, theta - 0.1 * slope, TOL[dtype])


@dtypes
@pytest.mark.parametrize("n", [MAX_CACHED_COLUMNS, MAX_CACHED_COLUMNS + 3])
def test_columns_too_many_for_the_cache(rng, dtype, n):
    X, y, w, theta = random_problem(rng, 2100, n, dtype)
    A = np.asfortranarray(X)
    close(fastgd.predict(A, theta), reference.predict(X, theta), TOL[dtype])
    expected = reference.gradient(X, y, theta, sample_weight=w)
    close(fastgd.gradient(A, y, theta, sample_weight=w), expected, TOL[dtype])


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)])
@layouts
@pytest.mark.parametrize("batch_size", [1, 3, 8, 21])
def test_epoch_over_shapes(rng, dtype, layout, batch_size):
    for turn, (n, visits) in enumerate(zip(WIDTHS, itertools.cycle([1, 2, 3, 8, 50, 75, 140]))):
        X, y, w, theta = random_problem(rng, 40, n, dtype, intercept=turn % 5 > 0)
        options = objectives(w)[(turn + batch_size) % 12]
        options |= {"order": rng.integers(40, size=visits), "batch_size": batch_size}
        ours, theirs = strided(theta), theta.astype(float)
        loss = fastgd.sgd_epoch(LAYOUTS[layout](X), strided(y), ours, 0.3 / n, **options)
        close(loss, reference.sgd_epoch(X, y, theirs, 0.3 / n, **options), TOL[dtype])
        close(ours, theirs, TOL[dtype])


@dtypes
@pytest.mark.parametrize("view", [np.copy, strided])
def test_row_kernels_over_shapes(rng, dtype, view):
    extras = [{}, {"l2": 0.2, "weight": 1.5}, {"normalized": True, "eps": 0.1}, {"weight": 0}]
    for n, loss, extra, intercept in itertools.product(WIDTHS, LOSSES, extras, [False, True]):
        (x,), (y,), _, theta = random_problem(rng, 1, n, dtype, intercept)
        close(fastgd.predict_row(view(x), view(theta)), reference.predict_row(x, theta))
        ours = view(theta)
        h = fastgd.sgd_step(view(x), y, ours, 0.05, loss=loss, **extra)
        close(h, reference.sgd_step(x, y, theta, 0.05, loss=loss, **extra))
        close(ours, theta, TOL[dtype])


@dtypes
@pytest.mark.parametrize("options", [{}, {"normalized": True, "eps": 1e-3}])
def test_filter_over_shapes(rng, dtype, options):
    for n, m in itertools.product(WIDTHS, [0, 1, 5, 40]):
        signal, desired, taps, history = (rng.normal(size=k).astype(dtype) for k in (m, m, n, n - 1))
        ours = strided(taps), strided(history)
        found = fastgd.lms_filter(strided(signal), desired, ours[0], 0.2 / n, history=ours[1], **options)
        expected = reference.lms_filter(signal, desired, taps, 0.2 / n, history=history, **options)
        for a, b in zip((*found, *ours), (*expected, taps, history), strict=True):
            close(a, b, TOL[dtype])
            assert a.dtype == dtype


@given(
    st.integers(1, 600), st.integers(1, 70), st.sampled_from(sorted(LAYOUTS)), st.integers(0, 11),
    st.integers(1, 40), st.integers(0, 2**32),
)  # fmt: skip
def test_any_shape_agrees_and_no_input_changes(m, n, layout, objective, batch_size, seed):
    X, y, w, theta = random_problem(np.random.default_rng(seed), m, n)
    inputs = LAYOUTS[layout](X), y.copy(), w.copy(), theta.copy()
    options = objectives(inputs[2])[objective]
    close(
        fastgd.gradient(inputs[0], inputs[1], inputs[3], **options),
        reference.gradient(X, y, theta, **options),
    )
    options |= {"order": fastgd.draw_order(m, rng=seed)[:100], "batch_size": batch_size}
    ours, theirs = theta.copy(), theta.copy()
    fastgd.sgd_epoch(inputs[0], inputs[1], ours, 0.1 / n, **options)
    reference.sgd_epoch(X, y, theirs, 0.1 / n, **options)
    close(ours, theirs)
    for used, original in zip(inputs, (X, y, w, theta), strict=True):
        np.testing.assert_array_equal(used, original)


@pytest.mark.parametrize("name", reference.__all__)
def test_twins_have_one_signature(name):
    def shape(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    assert shape(getattr(fastgd, name)) == shape(getattr(reference, name))


@pytest.mark.parametrize("options", objectives(np.linspace(0, 2, 30)))
def test_gradient_matches_central_differences(rng, options):
    X, y, _, theta = random_problem(rng, 30, 4)
    ups, downs = (
        [fastgd.cost(X, y, theta + d, **options) for d in sign * 1e-6 * np.eye(5)] for sign in (1, -1)
    )
    close(fastgd.gradient(X, y, theta, **options), np.subtract(ups, downs) / 2e-6, 1e-8)


@dtypes
def test_logistic_loss_keeps_its_digits_in_both_tails(dtype):
    reach, tol = (700, 2e-15) if dtype is np.float64 else (80, 1e-6)
    one = np.ones(1, dtype)
    for h, y in itertools.product(np.linspace(-reach, reach, 281).astype(dtype) / [[1], [77]], [0, 1]):
        for value in h.astype(dtype):
            J, (slope,) = fastgd.cost_and_gradient(one * value, one * y, one, loss="logistic")
            margin = float(value) * (1 - 2 * y)
            assert pytest.approx(np.logaddexp(0, margin), rel=tol, abs=0) == J
            assert slope == pytest.approx(margin * scipy.special.expit(margin), rel=tol, abs=0)
    assert fastgd.cost([1e300, -1e300], [1, 1], [1.0], loss="logistic") == 5e299


def test_mixed_precision_is_computed_in_float64(rng):
    X, y, _, theta = random_problem(rng, 300, 9)
    X32, y32, theta32 = (a.astype(np.float32) for a in (X, y, theta))
    for inputs in [(X32, y, theta), (X32, y32, theta), (X, y32, theta32)]:
        assert fastgd.gradient(*inputs).dtype == np.float64
        close(fastgd.gradient(*inputs), reference.gradient(*inputs))
    assert fastgd.gradient(X32, y, theta32).dtype == np.float32


@pytest.mark.parametrize("n", [1, 3, 20])
def test_long_float32_sums_do_not_stall(n):
    X, y = np.full((2_000_000, n), 0.1, np.float32), np.full(2_000_000, -0.7, np.float32)
    close(fastgd.gradient(X, y, np.zeros(n + 1, np.float32)), [0.7] + [0.07] * n, 1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_inf_flow_through(rng, loss, bad):
    X, y, w, theta = random_problem(rng, 21, 3)
    X[3, 1] = bad  # a row of weight 0
    assert np.isfinite(fastgd.predict(X, theta)).tolist() == [i != 3 for i in range(21)]
    for weights in (None, w):
        J, slope = fastgd.cost_and_gradient(X, y, theta, loss=loss, sample_weight=weights)
        assert not np.isfinite(J)
        assert not np.isfinite(slope[2])


def test_out_is_filled_and_returned_even_when_it_is_an_input(rng):
    X, y, _, theta = random_problem(rng, 50, 3)
    h, slope = reference.predict(X, theta), reference.gradient(X, y, theta)
    out = strided(np.zeros(50))
    assert fastgd.predict(X, theta, out=out) is out
    close(out, h)
    same = theta.copy()
    assert fastgd.gradient(X, y, same, out=same) is same
    close(same, slope)
    close(fastgd.predict(X, theta, out=X[::-1, 0]), h)


def test_layouts_and_flags_share_one_signature(rng):
    X, y, w, _ = random_problem(rng, 20, 4)

    def run(A, b, weights):
        for loss in LOSSES:
            fastgd.cost(A, b, np.zeros(5), loss=loss, sample_weight=weights)
            fastgd.sgd_epoch(
                A, b, np.zeros(5), 0, loss=loss, sample_weight=weights, order=np.arange(3, dtype=np.int8)
            )
        return _binary.cache_info().currsize

    forms = [(strided(y), None), (y[:, None] > 0.5, w > 1)]
    counts = [run(layout(X), *form) for layout in (np.copy, LAYOUTS["strided"]) for form in forms][-1]
    for layout, form in itertools.product(LAYOUTS.values(), forms):
        assert run(layout(X), *form) == counts


@pytest.mark.parametrize("order", "CF")
def test_results_are_bit_identical_on_any_number_of_threads(rng, order):
    X, y, w, theta = random_problem(rng, 70_001, 13)
    X, results = np.asarray(X, order=order), []
    for threads in (1, 2, 5):
        fastgd.set_num_threads(threads)
        stepped = theta.copy()
        loss = fastgd.sgd_epoch(X, y, stepped, 0.01, rng=np.random.default_rng(0), sample_weight=w)
        J, slope = fastgd.cost_and_gradient(X, y, theta, sample_weight=w)
        results.append(np.r_[J, slope, loss, stepped, fastgd.predict(X, theta)].tobytes())
    assert len(set(results)) == 1
    close(slope, reference.gradient(X, y, theta, sample_weight=w))
    close(fastgd.predict(X, theta), reference.predict(X, theta))
    fastgd.sgd_epoch(X.copy("C"), y, theta, 0.01, rng=np.random.default_rng(0), sample_weight=w)
    close(stepped, theta)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_stream_in_blocks_gives_the_result_of_one_call(rng, size):
    signal = rng.normal(size=2500)
    desired = scipy.signal.lfilter([0.5, -0.3, 0.1], 1, signal)
    whole, taps, history = np.zeros(3), np.zeros(3), np.zeros(2)
    expected, _ = fastgd.lms_filter(signal, desired, whole, 0.1, normalized=True, eps=0.01)
    blocks = [slice(0), *(slice(start, start + size) for start in range(0, 2500, size))]
    found = [
        fastgd.lms_filter(signal[b], desired[b], taps, 0.1, normalized=True, eps=0.01, history=history)[0]
        for b in blocks
    ]
    np.testing.assert_array_equal(np.concatenate(found), expected)
    np.testing.assert_array_equal(taps, whole)
    close(taps, [0.5, -0.3, 0.1])


def test_arguments_that_overlap_give_the_references_result(rng):
    def overlapping(library):
        def calls(X, theta):
            library.sgd_step(theta[1:], 1.0, theta, 0.1)
            library.sgd_step(theta[:-1], 1.0, theta, 0.1)
            library.sgd_step(theta[::-1], 1.0, theta, 0.1)
            library.predict(X, theta, out=X[::-1, 0])
            return np.append(theta, X)

        return calls

    X, _, _, theta = random_problem(rng, 700, 11)
    expected = overlapping(reference)(X.copy(), theta.copy())
    for calls in (overlapping(fastgd), numba.njit(overlapping(fastgd))):
        close(calls(X.copy(), theta.copy()), expected)
