"""Vector loads and stores stay inside arrays that touch a protected page. A stray one ends the process."""

import itertools
import sys

import numpy as np
import pytest
import scipy.sparse

import fastgd
from fastgd import reference

from ..helpers import close, guarded, random_problem

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_kernels_stay_inside_their_arrays(rng, dtype, at_end, order):
    for m, n in itertools.product([1, 7, 9, 256, 261], [1, 2, 3, 7, 8, 9, 17, 65]):
        plain = random_problem(rng, m, n, dtype)
        X, y, w, theta, h = (guarded(a, at_end, order) for a in (*plain, plain[1]))
        close(
            fastgd.gradient(X, y, theta, sample_weight=w),
            reference.gradient(*plain[:2], theta, sample_weight=w),
            1e-4,
        )
        close(fastgd.predict(X, theta, out=h), reference.predict(X, theta), 1e-4)
        fastgd.batch_step(X, y, theta, 0.01, loss="logistic")
        fastgd.sgd_step(X[-1], 1.0, theta, 0.01)
        for batch_size in (1, 5):
            fastgd.sgd_epoch(X, y, theta, 0.001, batch_size=batch_size, sample_weight=w)
        fastgd.lms_filter(y, y, theta, 0.001, history=guarded(np.zeros(n), at_end))
        if dtype is np.float64:
            assert fastgd.fit(X, y, sample_weight=w).converged
            fastgd.fit_scaler(X)
            fastgd.fit_many(X[None], y[None], sample_weight=w[None])
            csr = scipy.sparse.csr_array(X)
            csr.data, csr.indices, csr.indptr = (
                guarded(a, at_end) for a in (csr.data, csr.indices, csr.indptr)
            )
            fastgd.sgd_epoch(csr, y, theta, 0.001, l2=0.1)
            fastgd.gradient(csr, y, theta)
