import pickle

import numba
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastgd
from fastgd import reference, rls_filter, rls_state, rls_step

from ..helpers import close, strided


@numba.njit
def run(X, y, theta, state, forget):
    h = np.empty(len(y))
    for i in range(len(y)):
        h[i] = rls_step(X[i], y[i], theta, state, forget=forget)
    return h


def fresh(length, **options):
    theta = np.zeros(length)
    return theta, rls_state(theta, **options)


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 6, 7, 8, 9, 17, 33]),
    st.booleans(),
    st.sampled_from([1, 0.9]),
)
def test_theta_is_the_minimum_and_the_references(seed, n, intercept, forget):
    rng, m = np.random.default_rng(seed), 45
    X, y, start = rng.normal(2, 1, (m, n)), rng.normal(size=m), rng.normal(size=n + intercept)
    w = rng.uniform(0.5, 2, m) * (np.arange(m) % 7 != 3)
    theta, twin = strided(start), start.copy()
    state, twins = rls_state(start, prior=0.1), rls_state(start, prior=0.1)
    for i in range(m):
        expected = reference.rls_step(X[i], y[i], twin, twins, forget=forget, weight=w[i])
        close(rls_step(X[i], y[i], theta, state, forget=forget, weight=w[i]), expected, 1e-9)
    root, prior = np.sqrt(w * forget ** np.arange(m)[::-1]), np.sqrt(0.1 * forget**m)
    A = np.r_[np.c_[np.ones(m), X] * root[:, None], prior * np.eye(n + 1)[1:]][:, 1 - intercept :]
    best = np.linalg.lstsq(A, np.r_[y * root, prior * start[-n:]])[0]
    close(np.array([theta, twin]), np.array([best, best]), 1e-9)


@pytest.mark.parametrize("n", [1, 3, 7, 8, 16, 21])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_filter_in_blocks_from_a_stored_state_and_compiled(rng, n, dtype):
    signal, desired = rng.normal(size=(2, 600)).astype(dtype)
    (taps, state), (twin, twins), (parts, kept) = (fresh(n, prior=0.01) for _ in range(3))
    whole = rls_filter(signal, desired, taps, state, forget=0.98)
    close(whole, reference.rls_filter(signal, desired, twin, twins, forget=0.98), 1e-9)
    close(taps, twin, 1e-9)
    history, blocks = np.zeros(n - 1), []
    for block, call in zip(
        np.split(np.arange(600), [0, 5, 300]), [rls_filter, compiled_filter] * 2, strict=True
    ):
        kept = pickle.loads(pickle.dumps(kept))
        blocks.append(call(signal[block], desired[block], parts, kept, forget=0.98, history=history))
    np.testing.assert_array_equal(np.hstack(blocks), whole)
    np.testing.assert_array_equal(np.r_[parts, kept], np.r_[taps, state])


@numba.njit
def compiled_filter(signal, desired, taps, state, forget, history):
    return rls_filter(signal, desired, taps, state, forget=forget, history=history)


def test_it_does_not_wind_up():
    theta, state = fresh(2)
    run(np.broadcast_to([1.0, 0.0], (10**6, 2)), np.broadcast_to(2.0, 10**6), theta, state, 0.9)
    close(theta, [2, 0])


@pytest.mark.parametrize("intercept", [0, 1])
@pytest.mark.parametrize("stuck", [[0, 0, 0], [0.3, -7.1, 1e3]])
def test_a_stuck_input_leaves_the_other_directions_and_it_recovers(rng, intercept, stuck):
    (theta, state), true, X = fresh(3 + intercept), np.array([1.0, -2, 0.5]), rng.normal(size=(2000, 3))
    run(X, X @ true, theta, state, 0.99)
    run(
        np.tile(stuck, (500_000, 1)) * 1.0, stuck @ true + 0.01 * rng.normal(size=500_000), theta, state, 0.99
    )
    close(theta[-3:], true, 0.02)
    h = run(X, X @ (true + 1), theta, state, 0.99)
    assert np.abs(h).max() < 100
    close(theta[-3:], true + 1, 2e-3)


@pytest.mark.parametrize("idle", [np.zeros, np.ones, lambda m: np.sin(0.3 * np.arange(m))])
def test_a_filter_outlasts_silence_and_a_pure_tone(rng, idle):
    (taps, state), room = fresh(12), rng.normal(size=12)
    signal = np.r_[rng.normal(size=2000), idle(1_000_000)]
    desired = np.convolve(signal, room)[: len(signal)] + 0.01 * rng.normal(size=len(signal))
    rls_filter(signal, desired, taps, state, forget=0.99)
    close(taps, room, 0.05)
    signal = rng.normal(size=3000)
    rls_filter(signal, np.convolve(signal, -room)[:3000], taps, state, forget=0.99)
    close(taps, -room, 1e-6)


@pytest.mark.parametrize("own_ones", [0, 1])
def test_a_timestamp_keeps_its_slope(rng, own_ones):
    (theta, state), m = fresh(3), 200_000
    X = np.c_[np.ones((m, own_ones)), 1.7e12 + np.arange(m), rng.normal(size=m)]
    run(X, np.where(np.arange(m) < m // 2, 3, -0.25) * np.arange(m) + X[:, -1], theta, state, 0.99)
    close(theta[1:], [-0.25, 1], 1e-3 if own_ones else 1e-8)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("rows", [0, 5])
def test_a_bad_row_changes_nothing(rng, bad, place, rows):
    (theta, state), row = fresh(3), np.where(np.arange(3) == place, bad, 1.0)
    run(rng.normal(size=(rows, 2)), rng.normal(size=rows), theta, state, 0.9)
    before = np.r_[theta, state]
    with pytest.raises(ValueError, match=r"finite|too large"):
        rls_step(row[:2], row[2], theta, state)
    assert np.isnan(run(row[None, :2], row[2:], theta, state, 0.9)[0])
    np.testing.assert_array_equal(np.r_[theta, state], before)
    (taps, state), history = fresh(2), np.ones(1)
    with pytest.raises(ValueError, match=r"finite|too large"):
        rls_filter(row, np.ones(3), taps, state, history=history)
    np.testing.assert_array_equal(np.r_[taps, history, state], np.r_[0, 0, 1, fresh(2)[1]])


def test_x_may_be_a_view_of_theta():
    theta, twin = np.array([1.0, 2, 3]), np.array([1.0, 2, 3])
    state, twins = rls_state(theta), rls_state(twin)
    for y in (4.0, 9.0):
        rls_step(theta[:2], y, theta, state)
        rls_step(twin[:2].copy(), y, twin, twins)
    np.testing.assert_array_equal(state, twins)


def test_refusals():
    (theta, state), x = fresh(3), np.ones(2)
    rls_step(x, 1.0, theta, state)
    for call, message in [
        (lambda: rls_step(np.ones(3), 1.0, theta, state), "always be used with an intercept"),
        (lambda: rls_step(x, 1.0, theta, fresh(2)[1]), "this length"),
        (lambda: rls_step(x, 1.0, theta, fastgd.optimizer_state(fastgd.Adam(), theta)), "from rls_state"),
        (lambda: rls_step(x, 1.0, theta, strided(state)), "contiguous"),
        (lambda: rls_step(x, 1.0, theta, state, forget=0.0), "forget must"),
        (lambda: rls_step(x, 1.0, theta, state, weight=-1.0), "weight must"),
        (lambda: rls_step(x, 1.0, np.zeros((2, 3)), state), "theta must be 1-D"),
        (lambda: rls_step(scipy.sparse.csr_array([x]), 1.0, theta, state), "x is sparse"),
        (lambda: rls_state(np.zeros(4097)), "4,096"),
        (lambda: rls_state(theta, prior=0), "prior must"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize("intercept", [0, 1])
def test_the_default_prior_follows_each_columns_units(rng, intercept):
    Z, noise = rng.normal(size=(40, 3)) * (np.arange(40)[:, None] >= [0, 0, 9]), rng.normal(size=40)
    y, results = Z @ [1.5, -1, 2] + noise, []
    for units in ([1, 1, 1], [1e-5, 1e9, 1e-20]):
        (theta, state), (twin, twins), X = fresh(3 + intercept), fresh(3 + intercept), Z * units
        results.append(run(X, y, theta, state, 0.99))
        close(
            results[-1],
            [reference.rls_step(*row, twin, twins, forget=0.99) for row in zip(X, y, strict=True)],
            1e-7,
        )
    close(*results, 1e-7)
    theta, state = fresh(1 + intercept)
    run(x := 1e-5 * rng.normal(size=(1000, 1)), 1.5 * x[:, 0], theta, state, 1.0)
    close(theta[-1:], [1.5], 1e-7)


@pytest.mark.parametrize("size", [1e-6, 1, 1e4])
def test_a_filter_starts_alike_at_any_size(rng, size):
    (taps, state), signal, room = fresh(256), np.r_[0, 0, rng.normal(size=1500)], rng.normal(size=256) / 16
    desired = np.convolve(signal, room)[: len(signal)] + 0.01 * rng.normal(size=len(signal))
    error = rls_filter(size * signal, size * desired, taps, state)[1]
    assert np.abs(error).max() < 200 * size
    close(taps, room, 2e-3)
    (taps, state), (twin, twins) = fresh(5), fresh(5)
    arguments = size * signal[:50], size * desired[:50]
    close(
        rls_filter(*arguments, taps, state)[0] / size,
        reference.rls_filter(*arguments, twin, twins)[0] / size,
        1e-7,
    )
