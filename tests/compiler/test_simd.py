"""The vector versions of exp, log and log1p, over their whole range."""

import math

import numba
import numpy as np
import pytest

from fastgd.compiler import simd


@numba.njit
def elementary(x):
    out, zero = np.empty((3, len(x) + 16), x.dtype), simd.zeros(x)
    for i in range(0, len(x), simd.lanes(zero)):
        v = simd.load(x, i, zero, len(x) - i)
        simd.store(out, ((0, 1, 2), i), (math.exp(v), math.log(v), math.log1p(v)))
    return out[:, : len(x)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_against_numpy(rng, dtype):
    facts = np.finfo(dtype)
    edge = float(np.log(facts.max))
    sizes = np.r_[
        np.exp(rng.uniform(np.log(facts.smallest_subnormal), edge, 50_000)),
        rng.uniform(0, 1.1 * edge, 50_000),
        rng.uniform(0, 3, 50_000),
        1 - np.geomspace(1e-17, 0.5, 1000),
        [0, 1, edge - 1e-4, edge + 1e-4, facts.max, facts.tiny, facts.smallest_subnormal, np.inf, np.nan],
    ]
    x = np.r_[sizes, -sizes].astype(dtype)
    with np.errstate(all="ignore"):
        expected = np.array([f(x.astype(np.longdouble)) for f in (np.exp, np.log, np.log1p)]).astype(dtype)
    for found, wanted, flushed in zip(elementary(x), expected, (2 * facts.tiny, 0, 0), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=3 * facts.eps, atol=flushed)
