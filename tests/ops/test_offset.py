"""An offset acts as one more feature, whose coefficient is held at 1."""

import dask.array as da
import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastgd
from fastgd import reference

from ..helpers import close, random_problem

pytestmark = pytest.mark.usefixtures("interpreted")

HOLDERS = {"rows": np.asarray, "columns": np.asfortranarray, "sparse": scipy.sparse.csr_array}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("m", "n"), [(1, 1), (70, 3), (301, 37)])
@pytest.mark.slow
def test_kernels(rng, holder, m, n):
    (X, y, w, theta), offset = random_problem(rng, m, n), rng.normal(size=m)
    held, options = HOLDERS[holder](X), {"loss": "poisson", "sample_weight": w}
    cost, slope = reference.cost_and_gradient(np.c_[X, offset], y, np.r_[theta, 1], **options)
    close(np.r_[fastgd.cost_and_gradient(held, y, theta, offset=offset, **options)], np.r_[cost, slope[:-1]])
    close(fastgd.predict(held, theta, offset=offset), theta[0] + X @ theta[1:] + offset)
    for batch_size in (1, 4):
        ours, theirs = theta.copy(), theta.copy()
        epoch = options | {"offset": offset, "order": rng.permutation(m), "batch_size": batch_size}
        close(
            fastgd.sgd_epoch(held, y, ours, 1e-3, **epoch), reference.sgd_epoch(X, y, theirs, 1e-3, **epoch)
        )
        close(ours, theirs)


def test_inside_njit():
    @numba.njit
    def run(X, y, theta, offset):
        return fastgd.cost(X, y, theta, offset=offset), fastgd.sgd_step(X[0], y[0], theta, 0.5, offset=3.0)

    theta = np.zeros(1)
    assert run(np.ones((1, 1)), np.array([5.0]), theta, np.array([1.0])) == (8, 3)
    assert theta[0] == 1


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_every_source_gives_the_minimum(rng, loss):
    (X, y, _, _), offset = random_problem(rng, 120, 3), rng.normal(size=120)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, shift=offset)
    chunks = fastgd.Chunks(lambda: [(X[at], y[at], None, offset[at]) for at in (slice(50), slice(50, None))])
    for model in [
        fastgd.fit(X, y, loss=loss, offset=offset),
        fastgd.fit(scipy.sparse.csr_array(X), y, loss=loss, offset=offset),
        fastgd.fit(table, "y", loss=loss, offset="shift"),
        fastgd.fit(chunks, loss=loss),
        fastgd.fit(da.from_array(X, (50, -1)), y, loss=loss, offset=da.from_array(offset, 50)),
    ]:
        cost, slope = reference.cost_and_gradient(X, y, model.theta, loss=loss, offset=offset)
        close(np.r_[model.cost, slope], [cost, 0, 0, 0, 0], 1e-6)


def test_a_bad_offset_is_named():
    with pytest.raises(ValueError, match=r"offset.*row 1"):
        fastgd.fit([1, 2], [1, 2], loss="poisson", offset=[0, -np.inf])
    with pytest.raises(ValueError, match="offset"):
        fastgd.fit([1, 2], [1, 2], offset=[0, 0, 0])
