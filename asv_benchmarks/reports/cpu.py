"""fastgd beside its peers.

python -m asv_benchmarks.reports.cpu             rewrites the figures in docs/performance.md and the README
python -m asv_benchmarks.reports.cpu SECTION...  only prints those sections
"""

import functools
import importlib.metadata
import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from typing import Any

import llvmlite.binding
import matplotlib.pyplot as plt
import numba
import numpy as np
from threadpoolctl import threadpool_limits

import fastgd
from fastgd.compiler.simd import prefetch

from ..benchmarks import common, loops
from ..benchmarks.common import agree
from ..benchmarks.fitting import FIRST_FIT
from . import jobs, latency, threads
from .page import DOCS, publish, table

WIDTHS = 1, 3, 8, 13, 32, 57, 300, 1000
LARGE, CACHED = 1 << 25, 1 << 16  # numbers
THREADS = fastgd.get_num_threads()


def gradient_speeds(n: int, **form: object) -> np.ndarray:
    """GB/s on one thread, of fastgd, NumPy, the loop and a plain read."""
    X, y, theta = common.dense(n, **{"numbers": LARGE} | form)
    peers = (common.numpy_gradient,) if form else (common.numpy_gradient, loops.gradient)
    runs = [functools.partial(f, X, y, theta) for f in (fastgd.gradient, *peers)]
    for peer in runs[1:]:
        agree(runs[0](), peer(), 1e-9 if X.itemsize == 8 else 1e-2)
    return (X.nbytes + y.nbytes) / 1e9 / common.fastest(*runs, lambda: common.read(X, y), rounds=5)


@functools.cache
def gradient_forms() -> tuple[np.ndarray, ...]:
    """The speeds at each width: plain, in float32, column-major and in cache."""
    fastgd.set_num_threads(1)
    with threadpool_limits(1):
        plain = np.array([gradient_speeds(n) for n in WIDTHS])
        forms = {"dtype": "float32"}, {"order": "F"}, {"numbers": CACHED}
        single, columns, cached = (np.array([gradient_speeds(n, **form) for n in WIDTHS]) for form in forms)
    fastgd.set_num_threads(THREADS)
    return plain, single, columns, cached


def gradient_table() -> str:
    plain, single, columns, cached = gradient_forms()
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
    return table(header, zip(WIDTHS, plain[:, 0], *ratios, strict=True))


def draw_throughput(plain: np.ndarray) -> None:

    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    ax.plot(WIDTHS, plain[:, 3], "k--", label="just reading the data")
    ax.plot(WIDTHS, plain[:, :3], marker="o", label=["fastgd", "NumPy", "skilled @njit loop"])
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


@functools.cache
def epoch_row(n: int) -> list[object]:
    X, y, theta = common.dense(n, LARGE // (4 if n == 1 else 1))
    lr, m, rng = 0.01 / n, len(y), np.random.default_rng(0)
    expected, columns = theta.copy(), np.asfortranarray(X)
    order = fastgd.draw_order(m, rng=0)
    loops.epoch(X, y, expected, lr, order, False)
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
        lambda: loops.epoch(X, y, expected, lr, rng.permutation(m), False),
        lambda: common.sklearn_sgd(X, y, lr, 1),
        lambda: common.sklearn_sgd(X, y, lr, 3),
        rounds=2,
    ) * (1e9 / m)
    sklearn = (three - one) / 2
    return [n, ours, single, floor, loop / ours, sklearn / ours, sklearn / batches, sklearn / by_column]


def fit_row(m: int, n: int) -> list[object]:
    X, y, _ = common.dense(n, m * (n + 1))
    (ours,) = common.fastest(lambda: fastgd.fit(X, y), rounds=3, rest=0.15)
    tracemalloc.start()
    fastgd.fit(X, y)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{m:,} × {n}", ours * 1e3, X.nbytes / 1e6, extra / 1e6]


def small_rows() -> list[list[object]]:
    X, y, _ = common.dense(3, 400)
    names = {"fastgd": fastgd, "np": np, "X": X, "y": y, "x": X[0], "theta": np.zeros(3)}
    pairs = {
        "fastgd.gradient(X, y, theta)": "X.T @ (X @ theta - y) / 100",
        "fastgd.batch_step(X, y, theta, 0.01)": "theta.__isub__(0.0001 * (X.T @ (X @ theta - y)))",
        "fastgd.sgd_step(x, 1.0, theta, 0.01)": "theta.__isub__(0.01 * (x @ theta - 1.0) * x)",
        "fastgd.predict(X, theta)": "X @ theta",
        "fastgd.fit(X, y, intercept=False)": "np.linalg.solve(X.T @ X, y @ X)",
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


def startup_row(name: str, script: str) -> list[object]:
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", script], os.environ | {"NUMBA_CACHE_DIR": cache}
        first, *later = timeit.repeat(
            lambda: subprocess.run(command, env=env, check=True), number=1, repeat=3
        )
    return [name, first, min(later)]


def startup_table() -> str:
    data = "import fastgd, numpy; X = numpy.random.rand({}, 12); y = X[:, 0] > numpy.random.rand(len(X)); "
    scripts = {
        "`import fastgd`": "import fastgd",
        "A logistic fit of 5,000 × 12, and `predict`": data.format(5000)
        + "fastgd.fit(X, y, loss='logistic').predict(X)",
        "The same of 200,000 × 12": data.format(200_000) + "fastgd.fit(X, y, loss='logistic').predict(X)",
        "An SGD fit": FIRST_FIT,
        '`warm("logistic")`': "import fastgd; fastgd.warm('logistic')",
    }
    return table(
        ("a script of", "first time, s", "later, s"), [startup_row(*pair) for pair in scripts.items()]
    )


@functools.cache
def loop_races(name: str) -> np.ndarray:
    """For each of three sizes, the seconds of a call and the ratio to the loop."""
    return np.array([loops.race(name, size) for size in loops.RACES[name][1]])


def loops_table() -> str:
    def row(name: str) -> list[str]:
        sizes, (seconds, ratios) = loops.RACES[name][1], loop_races(name).T
        cells = (
            map(str, sizes),
            (f"{value * 1e9:,.0f}" for value in seconds),
            (f"{value:.2f}" for value in ratios),
        )
        return [name, *(" / ".join(values) for values in cells)]

    return table(("kernel", "n", "ns a row, sample or fit", "× a skilled loop"), map(row, loops.RACES))


whole_jobs = functools.cache(jobs.rows)


def headline() -> str:
    def spread(ratios: Any) -> str:
        return f"{min(ratios):.1f}–{max(ratios):.1f}"

    def of(*names: str) -> str:
        return spread([ratio for name, *_, ratio in whole_jobs() if name.startswith(names)])

    def in_loops(*names: str) -> str:
        return spread([r for name in loops.RACES if name.startswith(names) for r in loop_races(name)[:, 1]])

    plain, peer, loop = gradient_forms()[0], "the fastest peer found", "a skilled Numba loop"
    rows = [
        ("Least squares", peer, of("Least squares")),
        (
            "Logistic, Poisson, Gamma, Tweedie and Huber loss",
            peer,
            of("Huber", "Logistic", "Poisson", "Gamma", "Tweedie"),
        ),
        ("Softmax, quantile and hinge loss", peer, of("Softmax", "Quantile", "Hinge")),
        ("Lasso, paths and `positive`", peer, of("Lasso", "Non-negative", "Sparse")),
        ("Categories and fixed effects", "glum and pyfixest", of("Categories")),
        (
            "Rolling fits, and a fit for each group",
            f"NumPy, or {loop}",
            of("Rolling", "A fit for", "A logistic fit"),
        ),
        ("A small logistic fit in `@njit`", loop, in_loops("`minimize`")),
        ("Gradient from memory, 1 to 1,000 features", loop, spread(plain[:, 0] / plain[:, 2])),
        ("Shuffled SGD epoch from memory", loop, spread([epoch_row(n)[4] for n in WIDTHS])),
        ("One SGD or FTRL step", loop, in_loops("`sgd_step`")),
        ("LMS filter", loop, in_loops("`lms_filter`")),
        ("RLS step or filter", "the textbook's unstable recursion", in_loops("`rls")),
    ]
    return table(("", "Beside", "Times as fast"), rows)


def machine_text() -> str:
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    return f"{THREADS} cores ({llvmlite.binding.get_host_cpu_name()}), {', '.join(versions)}."


EPOCH = (
    "n",
    "ns a row",
    "on one thread",
    "fetching alone",
    "× loop",
    "× SGDRegressor",
    "batches of 32",
    "column-major",
)
FITS = (100_000, 32), (1_000_000, 32), (10_000_000, 3), (100_000, 300), (20_000, 1000)
OPTIMIZERS = None, fastgd.Momentum(), fastgd.AdaGrad(), fastgd.Adam(), fastgd.FTRL()
SECTIONS = {
    "machine": machine_text,
    "loops": loops_table,
    "latency": lambda: table(latency.HEADER, latency.rows()),
    "gradient": gradient_table,
    "epoch": lambda: table(EPOCH, map(epoch_row, WIDTHS)),
    "sparse": sparse_epoch_text,
    "optimizers": lambda: table(
        ("steps", "dense, n = 50", "in batches of 32", "sparse, n = 2¹⁸, 20 a row"),
        map(optimizer_row, OPTIMIZERS),
    ),
    "fit": lambda: table(("X", "ms", "MB of X", "extra MB"), [fit_row(*shape) for shape in FITS]),
    "small": lambda: table(("call", "µs", "× NumPy"), small_rows()),
    "threads": lambda: table(threads.HEADER, threads.rows()),
    "startup": startup_table,
    "jobs": lambda: table(("job", "X", "ms", "fastest peer", "× peer"), whole_jobs()),
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:]:
        print(SECTIONS[name](), end="\n\n")
    if not sys.argv[1:]:
        for name, section in SECTIONS.items():
            publish("performance.md", name, section())
        draw_throughput(gradient_forms()[0])
        publish("../README.md", "speed", headline())


if __name__ == "__main__":
    main()
