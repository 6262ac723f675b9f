"""The fused pass with a real block's threads and warps, for every number of lanes in either layout."""

import numpy as np
import pytest

import fastgd

from ...helpers import close, random_problem

pytest.importorskip("numba_cuda")
from fastgd.kernels.cuda import tiling

REAL = {name: getattr(tiling, name) for name in ("THREADS", "WARP", "REGISTERS", "MAX_COLUMN_LANES")}


@pytest.mark.parametrize(
    ("order", "n"),
    [
        *(("C", n) for n in (3, 8, 13, 32, 50, 100, 200, 300, 1000, 1100, 2100)),
        *(("F", n) for n in (8, 13, 32, 50, 100, 256)),
    ],
)
def test_against_the_reference(rng, to_device, monkeypatch, order, n):
    for name, value in REAL.items():
        monkeypatch.setattr(tiling, name, value)
    monkeypatch.setattr("fastgd.data.cuda.memory.BLOCKS", 1)
    # The final sum has its own tests, and its n blocks would take the simulator minutes.
    monkeypatch.setattr("fastgd.data.cuda.passes._folded", lambda parts, *_: parts.copy_to_host())
    tile = tiling.tiling(n, 8, order == "F")
    X, y, _, theta = random_problem(rng, tile.threads // tile.lanes * tile.rows + 1, n)
    found = fastgd.cost_and_gradient(to_device(np.asarray(X, order=order)), to_device(y), theta)
    close(np.r_[found], np.r_[fastgd.reference.cost_and_gradient(X, y, theta)])
