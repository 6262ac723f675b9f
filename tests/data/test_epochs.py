"""Epochs on several threads: scouts that fetch, and batches that are shared."""

import numba
import numpy as np
import pytest

import fastgd
from fastgd import reference
from fastgd.data import epochs
from fastgd.kernels.dense.scouts import READY, new_copies
from fastgd.kernels.tasks import rows_per_batch_task
from fastgd.ops.passes import SMALL

from ..helpers import LAYOUTS, close, random_problem


def epoch_on(threads, X, y, theta, lr, optimizer=None, record=False, **options):
    """All that an epoch returns or changes."""
    fastgd.set_num_threads(threads)
    theta, h = theta.copy(), np.zeros(len(options["order"]))
    state = optimizer and fastgd.optimizer_state(optimizer, theta)
    loss = fastgd.sgd_epoch(
        X, y, theta, lr, optimizer=optimizer, state=state, out=h if record else None, **options
    )
    return np.concatenate([[loss], theta, h, [] if state is None else state])


@pytest.mark.parametrize(
    ("n", "dtype", "layout", "options"),
    [
        (1, np.float64, "rows", {}),
        (3, np.float32, "strided", {"l2": 0.1}),
        (13, np.float64, "padded rows", {"loss": "logistic"}),
        (9, np.float64, "reversed", {"batch_size": 7, "record": True}),
        (17, np.float64, "rows", {"optimizer": fastgd.Adam(), "record": True}),
    ],
)
@pytest.mark.slow
def test_scouts_change_no_bit(rng, monkeypatch, n, dtype, layout, options):
    made = []
    monkeypatch.setattr(epochs, "CACHED_BYTES", 0)
    monkeypatch.setattr(epochs, "new_copies", lambda *args: made.append(new_copies(*args)) or made[-1])
    X, y, w, theta = random_problem(rng, m := SMALL // n + 1, n, dtype)
    X, visits = LAYOUTS[layout](X), 400_003
    lr = rng.uniform(0, 0.01, -(-visits // options.get("batch_size", 1))) if "record" in options else 0.01
    options = options | {"order": rng.integers(m, size=visits)}
    if n > 3:
        options |= {"sample_weight": w, "offset": rng.normal(size=m)}
    expected = epoch_on(1, X, y, theta, lr, **options)
    for threads in [2, 3, 9] * 100:
        np.testing.assert_array_equal(epoch_on(threads, X, y, theta, lr, **options), expected)
        if threads == 9 and any(copies.marks[READY:].any() for copies in made):
            return
    pytest.fail("no scout fetched anything")


@pytest.mark.parametrize(("n", "batch_size"), [(1, 2000), (13, 1501), (40, 10**6), (300, 129)])
@pytest.mark.parametrize("optimizer", [None, fastgd.Adam()])
def test_large_batches_are_the_same_on_any_threads(rng, n, batch_size, optimizer):
    X, y, w, theta = random_problem(rng, m := SMALL // n + 1, n, intercept=n != 13)
    options = {"order": rng.integers(m, size=6001), "batch_size": batch_size, "l2": 0.1}
    options |= {"sample_weight": w, "offset": rng.normal(size=m)}
    assert rows_per_batch_task(batch_size, n) < batch_size
    found = [epoch_on(threads, X, y, theta, 0.01, optimizer, True, **options) for threads in (1, 2, 7)]
    assert len({result.tobytes() for result in found}) == 1
    h, state = np.zeros(6001), optimizer and fastgd.optimizer_state(optimizer, theta)
    loss = reference.sgd_epoch(X, y, theta, 0.01, optimizer=optimizer, state=state, out=h, **options)
    close(found[0][: 1 + len(theta) + len(h)], np.r_[loss, theta, h])


def test_compiled_callers_cut_large_batches_alike(rng):
    X, y, _, theta = random_problem(rng, 30_000, 13)
    compiled = theta.copy()
    run = numba.njit(lambda X, y, t: fastgd.sgd_epoch(X, y, t, 0.1, batch_size=5000, sampling="cyclic"))
    assert run(X, y, compiled) == fastgd.sgd_epoch(X, y, theta, 0.1, batch_size=5000, sampling="cyclic")
    np.testing.assert_array_equal(compiled, theta)
