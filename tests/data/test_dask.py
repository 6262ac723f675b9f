import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster

import fastgd
from fastgd import fit

from ..helpers import LOSSES, close, regression, targets

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("interpreted")]

BLOCKS = (100, 0, 1, 249, 50), (2, 3)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("loss", LOSSES)
def test_uneven_and_empty_blocks(rng, loss):
    X, y = regression(rng)
    y, w, theta = targets(y, loss), np.r_[np.zeros(100), rng.random(300)], rng.normal(size=6) / 100
    A, b = da.from_array(X, BLOCKS), da.from_array(y, 77)
    options = {"loss": loss, "l2": 0.1, "sample_weight": w}
    close(fastgd.cost(A, b, theta, **options), fastgd.cost(X, y, theta, **options))
    close(fastgd.gradient(A, b[:, None], theta, **options), fastgd.gradient(X, y, theta, **options))
    for more in [{}, {"l1": 0.01}, {"solver": "batch", "max_iter": 5, "tol": 0}]:
        close(fit(A, b, **options, **more).theta, fit(X, y, **options, **more).theta, 1e-8)


def test_predictions_stay_lazy_and_scaling_works(rng):
    X, y = regression(rng)
    A, model = da.from_array(X, BLOCKS), fit(X, y > 3, loss="logistic")
    for lazy, expected in [
        (fastgd.predict(A, model.theta), model.predict(X)),
        (model.predict_proba(A), model.predict_proba(X)),
    ]:
        assert isinstance(lazy, da.Array)
        close(lazy.compute(), expected)
    close(fastgd.fit_scaler(A).scale, X.std(axis=0))


def test_refusals(rng):
    X, y = regression(rng)
    X[103, 4] = np.nan
    A = da.from_array(X, BLOCKS)
    for call, error, message in [
        (lambda: fit(A, y), ValueError, "block 3: X column 4 has NaN in row 2"),
        (lambda: fit(A, y[1:]), ValueError, "one value for each of the 400 rows"),
        (lambda: fit(A[:0], y[:0]), ValueError, "no rows"),
        (lambda: fit(A, y, solver="sgd"), TypeError, "does not take Dask"),
        (lambda: fastgd.sgd_epoch(A, y, np.zeros(5), 0.1), TypeError, "does not take Dask"),
        (lambda: fastgd.predict(A[0], np.zeros(5)), ValueError, "predict_row"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_blocks_of_unknown_size_on_a_cluster(rng, cluster):
    X, y = regression(rng)
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y, row=range(400)), npartitions=4)
    frame, kept = frame[(frame.y > 2) & (frame.row >= 100)], (y > 2) & (np.arange(400) >= 100)
    A, b = frame[list(range(5))].to_dask_array(), frame.y.to_dask_array()
    assert np.isnan(A.shape[0])
    with cluster.as_current():
        model = fit(A, b)
        close(model.theta, fit(X[kept], y[kept]).theta)
        close(model.predict(A).compute(), model.predict(X[kept]))


def test_a_worker_killed_in_mid_fit(rng, cluster):
    X, y = regression(rng)
    options, before = (
        {"solver": "batch", "loss": fastgd.Huber(1.0), "max_iter": 6, "tol": 0},
        cluster.run(os.getpid),
    )

    def kill(iteration, theta, cost):
        if iteration == 2:
            os.kill(min(before.values()), signal.SIGKILL)

    with cluster.as_current():
        A, b = cluster.persist([da.from_array(X, 50) * 1, da.from_array(y, 50) * 1])
        close(fit(A, b, callback=kill, **options).theta, fit(X, y, **options).theta)
    cluster.wait_for_workers(2, timeout=60)
    assert min(before.values()) not in cluster.run(os.getpid).values()


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
@pytest.mark.parametrize("step", ["sort", "merge", "shuffle", "parquet"])
def test_a_dataframe_is_evaluated_as_one(rng, cluster, tmp_path, scheduler, step):
    X, y = regression(rng, 600, 3)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=rng.random(600), key=rng.permutation(600))
    frame = dd.from_pandas(table, npartitions=6)
    with cluster.as_current() if scheduler == "cluster" else dask.config.set(scheduler="threads"):
        if step == "parquet":
            frame.to_parquet(tmp_path)
        frame = {
            "sort": lambda: frame.sort_values("a"),
            "merge": lambda: frame[["key", "a", "b", "c"]].merge(frame[["key", "y", "w"]], on="key"),
            "shuffle": lambda: frame.shuffle("key"),
            "parquet": lambda: dd.read_parquet(tmp_path),
        }[step]().drop(columns="key")
        for loss in ("squared", fastgd.Huber(1.0))[: 1 + (step == "sort")]:
            model = fit(frame, "y", sample_weight="w", loss=loss)
            close(model.theta, fit(X, y, sample_weight=table.w, loss=loss).theta, 1e-8)
        assert model.feature_names == ("a", "b", "c")
        close(np.sort(model.predict(frame).compute()), np.sort(model.predict(X)))


def test_dataframe_refusals_lead_to_column_names(rng):
    frame = dd.from_pandas(
        pd.DataFrame({"a": [1.0, 2, np.nan], "y": [1, 2, 4], "note": list("abc")}), npartitions=2
    )
    for call, error, message in [
        (lambda: fit(frame[["a"]], frame.y), TypeError, r'fit\(frame, "y"\)'),
        (lambda: fit(frame, "y"), TypeError, "column 'note' has type"),
        (lambda: fit(frame[["a", "y"]], "y"), ValueError, "block 1: X column 'a' has NaN"),
        (lambda: fit(frame[["a", "y"]], "y", solver="sgd"), TypeError, "does not take Dask"),
    ]:
        with pytest.raises(error, match=message):
            call()
    X, y = regression(rng)
    close(fit(da.from_array(X, 100), pl.Series(y)).theta, fit(X, y).theta)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("step", ["sort", "merge", "shuffle", "set_index"])
def test_arrays_from_shuffles_of_their_own_are_refused(rng, cluster, method, step):
    table = pd.DataFrame({"x": (x := rng.normal(size=200)), "y": 3 * x, "key": rng.permutation(200)})
    frame = dd.from_pandas(table, npartitions=4)
    with cluster.as_current(), dask.config.set({"dataframe.shuffle.method": method}):
        frame = {
            "sort": lambda: frame.sort_values("key"),
            "merge": lambda: frame.merge(frame[["key"]].assign(other=1), on="key"),
            "shuffle": lambda: frame.shuffle("key"),
            "set_index": lambda: frame.set_index("key"),
        }[step]()
        with pytest.raises(ValueError, match=r'fit\(frame, "y"\)'):
            fit(frame[["x"]].to_dask_array(), frame["y"].to_dask_array())
        if step == "sort":
            both, frame = frame[["x", "y"]].to_dask_array(), frame.persist()
            close(fit(both[:, :1], both[:, 1]).coef, [3])
            close(fit(frame[["x"]].to_dask_array(), frame["y"].to_dask_array()).coef, [3])


def test_arrays_that_were_shuffled_as_arrays_work(rng):
    x, order = rng.normal(size=200), rng.permutation(200)
    close(fit(da.from_array(x, 50)[order], da.from_array(3 * x, 50)[order]).coef, [3])
