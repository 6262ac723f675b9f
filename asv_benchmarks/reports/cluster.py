"""Least squares on Dask workers, beside `fit` in memory and Dask's own `lstsq`.

python -m asv_benchmarks.reports.cluster
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import fastgd

from ..benchmarks import common
from .page import publish, table

M, N, BLOCK = 2_000_000, 32, 250_000


def on_cluster(workers: int) -> list[object]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        rng = da.random.default_rng(0)
        X = rng.standard_normal((M, N), chunks=(BLOCK, N))
        X, y = client.persist([X, X.sum(axis=1) + rng.standard_normal(M, chunks=BLOCK)])
        wait([X, y])
        runs = lambda: fastgd.fit(X, y, intercept=False).theta, lambda: da.linalg.lstsq(X, y)[0].compute()
        np.testing.assert_allclose(runs[0](), runs[1](), rtol=1e-9)
        return [f"Dask, {workers} × 1 thread", *common.fastest(*runs, rounds=2) * 1e3]


if __name__ == "__main__":
    X, y, _ = common.dense(N, M * (N + 1))
    (seconds,) = common.fastest(lambda: fastgd.fit(X, y, intercept=False))
    rows = [
        [f"in memory, {fastgd.get_num_threads()} threads", seconds * 1e3, ""],
        on_cluster(1),
        on_cluster(2),
    ]
    publish("performance.md", "dask", table(("where", "`fit`, ms", "Dask's `lstsq`, ms"), rows))
