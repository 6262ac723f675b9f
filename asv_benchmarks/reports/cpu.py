"""fastgd beside its peers. Rewrites the figures in docs/performance.md and the README.

python -m asv_benchmarks.reports.cpu
"""

import functools
import importlib.metadata
import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Iterable
from typing import Any

import llvmlite.binding
import matplotlib.pyplot as plt
import numba
import numpy as np
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import fastgd
from fastgd.compiler.simd import prefetch

from ..benchmarks import common
from ..benchmarks.common import agree
from ..benchmarks.fitting import FIRST_FIT
from . import jobs, threads
from .page import DOCS, publish, table

WIDTHS = 1, 3, 8, 13, 32, 57, 300, 1000
LARGE, CACHED = 1 << 25, 1 << 16  # numbers
THREADS = fastgd.get_num_threads()


def gradient_speeds(n: int, **form: object) -> np.ndarray:
    """GB/s on one thread, of fastgd, NumPy, the loop and a plain read."""
    X, y, theta = common.dense(n, **{"numbers": LARGE} | form)
    runs = [
        lambda f=f: f(X, y, theta) for f in (fastgd.gradient, common.numpy_gradient, common.loop_gradient)
    ]
    for peer in runs[1:]:
        agree(runs[0](), peer(), 1e-9 if X.itemsize == 8 else 1e-2)
    if form:
        runs = runs[:2]
    return (X.nbytes + y.nbytes) / 1e9 / common.fastest(*runs, lambda: common.read(X, y), rounds=5)


def report_gradient() -> np.ndarray:
    """Returns the ratios to NumPy."""
    fastgd.set_num_threads(1)
    with threadpool_limits(1):
        plain = np.array([gradient_speeds(n) for n in WIDTHS])
        forms = {"dtype": "float32"}, {"order": "F"}, {"numbers": CACHED}
        single, columns, cached = (np.array([gradient_speeds(n, **form) for n in WIDTHS]) for form in forms)
    fastgd.set_num_threads(THREADS)
    header = (
        "n",
        "GB/s",
        "× NumPy",
        "× loop",
        "share of read",
        "float32 share",
        "column-major share",
        "in cache, × NumPy",
    )
    ratios = [
        speeds[:, 0] / speeds[:, k]
        for speeds, k in [(plain, 1), (plain, 2), (plain, 3), (single, 2), (columns, 2), (cached, 1)]
    ]
    publish("performance.md", "gradient", table(header, zip(WIDTHS, plain[:, 0], *ratios, strict=True)))

    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    ax.plot(WIDTHS, plain[:, 3], "k--", label="just reading the data")
    ax.plot(WIDTHS, plain[:, :3], marker="o", label=["fastgd", "NumPy", "plain @njit loop"])
    ax.set(
        xscale="log",
        xlabel="features, n",
        ylabel="GB/s",
        ylim=0,
        title="Gradient of 268 MB of float64, one thread",
    )
    ax.set_xticks(WIDTHS, map(str, WIDTHS))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    ax.minorticks_off()
    figure.savefig(DOCS / "throughput.png", dpi=100)
    return ratios[0]


@numba.njit
def fetch(X: np.ndarray, y: np.ndarray, order: np.ndarray) -> float:
    """Touches each cache line of each visit, with prefetching, and computes nothing."""
    total, n = 0.0, X.shape[1]
    for visit, i in enumerate(order):
        later = order[min(visit + 4 + 128 // (n // 8 + 2), len(order) - 1)]
        prefetch(y, later)
        prefetch(X, (later, n - 1))
        line = y[i] + X[i, n - 1]
        for j in range(0, n, 8):
            prefetch(X, (later, j))
            line += X[i, j]
        total += line
    return total


def agree_with_sklearn(X: np.ndarray, y: np.ndarray, lr: float) -> None:
    """In the rows' own order, and with no intercept, whose steps scikit-learn damps for sparse X."""
    coef = np.zeros(X.shape[1])
    fastgd.sgd_epoch(X, y, coef, lr, sampling="cyclic")
    agree(coef, common.sklearn_sgd(X, y, lr, 1, shuffle=False, fit_intercept=False).coef_)


def epoch_row(n: int) -> list[object]:
    X, y, theta = common.dense(n, LARGE // (4 if n == 1 else 1))
    lr, m, rng = 0.01 / n, len(y), np.random.default_rng(0)
    expected, columns = theta.copy(), np.asfortranarray(X)
    order = fastgd.draw_order(m, rng=0)
    common.loop_epoch(X, y, expected, lr, order)
    fastgd.sgd_epoch(X, y, theta, lr, order=order)
    agree(theta, expected)
    agree_with_sklearn(X, y, lr)

    def alone() -> None:
        fastgd.set_num_threads(1)
        fastgd.sgd_epoch(X, y, theta, lr, rng=rng)
        fastgd.set_num_threads(THREADS)

    ours, single, batches, by_column, floor, loop, one, three = common.fastest(
        lambda: fastgd.sgd_epoch(X, y, theta, lr, rng=rng),
        alone,
        lambda: fastgd.sgd_epoch(X, y, theta, lr, rng=rng, batch_size=32),
        lambda: fastgd.sgd_epoch(columns, y, theta, lr, rng=rng),
        lambda: fetch(X, y, order),
        lambda: common.loop_epoch(X, y, expected, lr, rng.permutation(m)),
        lambda: common.sklearn_sgd(X, y, lr, 1),
        lambda: common.sklearn_sgd(X, y, lr, 3),
        rounds=2,
    ) * (1e9 / m)
    sklearn = (three - one) / 2
    return [n, ours, single, floor, loop / ours, sklearn / ours, sklearn / batches, sklearn / by_column]


def fit_row(m: int, n: int) -> list[object]:
    X, y, _ = common.dense(n, m * (n + 1))
    agree(fastgd.fit(X, y).coef, LinearRegression().fit(X, y).coef_)
    rounds, rest = (200, 0) if m < 1000 else (2, 0.15)
    ours, peer = common.fastest(
        lambda: fastgd.fit(X, y), lambda: LinearRegression().fit(X, y), rounds=rounds, rest=rest
    )
    tracemalloc.start()
    fastgd.fit(X, y)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{m:,} × {n}", ours * 1e3, peer / ours, X.nbytes / 1e6, extra / 1e6]


def small_rows() -> list[list[object]]:
    X, y, _ = common.dense(3, 400)
    names = {"fastgd": fastgd, "X": X, "y": y, "x": X[0], "theta": np.zeros(3)}
    pairs = {
        "fastgd.gradient(X, y, theta)": "X.T @ (X @ theta - y) / 100",
        "fastgd.batch_step(X, y, theta, 0.01)": "theta.__isub__(0.0001 * (X.T @ (X @ theta - y)))",
        "fastgd.sgd_step(x, 1.0, theta, 0.01)": "theta.__isub__(0.01 * (x @ theta - 1.0) * x)",
        "fastgd.predict(X, theta)": "X @ theta",
    }
    rows = []
    for pair in pairs.items():
        timers = [timeit.Timer(code, globals=names) for code in pair]
        ours, peer = common.fastest(*(lambda timer=timer: timer.timeit(1000) for timer in timers), rounds=30)
        rows.append([f"`{pair[0]}`", ours * 1e3, peer / ours])
    return rows


def sparse_epoch_text() -> str:
    X, y, theta = common.sparse(1_000_000, 100_000)
    agree_with_sklearn(X, y, 0.01)
    ours, one, three = common.fastest(
        lambda: fastgd.sgd_epoch(X, y, theta, 0.01),
        lambda: common.sklearn_sgd(X, y, 0.01, 1),
        lambda: common.sklearn_sgd(X, y, 0.01, 3),
        rounds=3,
    )
    ratio = (three - one) / 2 / ours
    return f"On sparse rows, 1,000,000 × 100,000 with 20 a row, it is {ratio:.1f} times `SGDRegressor`."


def optimizer_row(optimizer: object) -> list[object]:
    """ns a row. Momentum and Adam move every coefficient at every step, so they get no wide sparse data."""
    name, row = "plain" if optimizer is None else type(optimizer).__name__, []
    for (X, y, theta), size in [
        (common.dense(50), 1),
        (common.dense(50), 32),
        (common.sparse(300_000, 1 << 18), 1),
    ]:
        if len(theta) > 51 and name in ("Momentum", "Adam"):
            return [name, *row, ""]
        options = {"batch_size": size} | ({} if optimizer is None else common.optimising(optimizer, theta))
        row.append(
            common.fastest(functools.partial(fastgd.sgd_epoch, X, y, theta, 1e-4, **options))[0]
            / len(y)
            * 1e9
        )
    return [name, *row]


def startup_text() -> str:
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", FIRST_FIT], os.environ | {"NUMBA_CACHE_DIR": cache}
        first, *later = timeit.repeat(
            lambda: subprocess.run(command, env=env, check=True), number=1, repeat=4
        )
    return f"A script that makes one SGD fit takes {first:.1f} s the first time, and then {min(later):.1f} s."


def headline(gradients: np.ndarray, epochs: list[list[Any]], whole: list[list[Any]]) -> str:
    def spread(ratios: Iterable[float]) -> str:
        return f"{min(ratios):.1f}–{max(ratios):.1f}"

    def of(*names: str) -> str:
        return spread([ratio for name, *_, ratio in whole if name.startswith(names)])

    rows = [
        ("Gradient, 1 to 1,000 features", "NumPy, both on one thread", spread(gradients)),
        ("Shuffled SGD epoch", "`SGDRegressor`", spread([row[5] for row in epochs])),
        ("Least squares", "the fastest peer found", of("Least squares")),
        (
            "Other losses",
            "the same",
            of("Huber", "Logistic", "Poisson", "Gamma", "Tweedie", "Softmax", "Quantile", "Hinge"),
        ),
        ("Lasso, paths and `positive`", "the same", of("Lasso", "Non-negative", "Sparse")),
        ("RLS, rolling and grouped fits", "the same", of("RLS", "Rolling", "A fit for each")),
    ]
    return table(("", "Beside", "Times as fast"), rows)


def main() -> None:
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("numba", "numpy", "scikit-learn")
    )
    publish(
        "performance.md", "machine", f"{THREADS} cores ({llvmlite.binding.get_host_cpu_name()}), {versions}."
    )
    gradients, epochs = report_gradient(), list(map(epoch_row, WIDTHS))
    header = (
        "n",
        "ns a row",
        "on one thread",
        "fetching alone",
        "× loop",
        "× SGDRegressor",
        "batches of 32",
        "column-major",
    )
    publish("performance.md", "epoch", table(header, epochs))
    header = "X", "ms", "× LinearRegression", "MB of X", "extra MB"
    shapes = (100, 3), (100_000, 32), (1_000_000, 32), (10_000_000, 3), (100_000, 300), (20_000, 1000)
    publish("performance.md", "fit", table(header, [fit_row(*shape) for shape in shapes]))
    publish("performance.md", "sparse", sparse_epoch_text())
    whole = jobs.rows()
    publish("performance.md", "jobs", table(("job", "X", "ms", "fastest peer", "× peer"), whole))
    publish("performance.md", "threads", table(threads.HEADER, threads.rows()))
    publish("performance.md", "launch", threads.overhead_text())
    publish("performance.md", "startup", startup_text())
    optimizers = None, fastgd.Momentum(), fastgd.AdaGrad(), fastgd.Adam(), fastgd.FTRL()
    header = "steps", "dense, n = 50", "in batches of 32", "sparse, n = 2¹⁸, 20 a row"
    publish("performance.md", "optimizers", table(header, map(optimizer_row, optimizers)))
    publish("performance.md", "small", table(("call", "µs", "× NumPy"), small_rows()))
    publish("../README.md", "speed", headline(gradients, epochs, whole))


if __name__ == "__main__":
    main()
