"""Threads, processes, Ctrl-C and leaks: life in a long-running program."""

import _thread
import collections
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastgd

from ..helpers import output_of, regression, run_python, start_python

pytestmark = pytest.mark.slow


def test_many_threads_get_the_serial_results(rng):
    X, y = regression(rng, 60_000, 9)
    X /= X.std(axis=0)

    def work(k):
        theta = np.zeros(10)
        fastgd.batch_step(X, y + k, theta, 0.001)
        fastgd.sgd_epoch(X, y, theta, 0.001, rng=np.random.default_rng(k))
        return np.r_[theta, fastgd.fit(X, y, l2=k, loss=fastgd.Huber(1)).theta]

    fastgd.set_num_threads(3)
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(16))), [work(k) for k in range(16)])


@pytest.mark.parametrize("method", ["fork", "spawn", "joblib"])
def test_workers_run_after_the_parent_and_do_not_oversubscribe(tmp_path, monkeypatch, method):
    for name in ("FASTGD_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "job.py").write_text(
        "import fastgd, numpy as np\n"
        "def work(threads):\n"
        "    default = fastgd.get_num_threads()\n"
        "    if threads:\n"
        "        fastgd.set_num_threads(threads)\n"
        "    X = np.random.default_rng(0).random((100_000, 8))\n"
        "    return default, fastgd.fit(X, X[:, 0] ** 2).theta.tobytes()\n"
    )
    code = """
        import multiprocessing, sys, warnings, job, joblib
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # Python's, about any thread
        cores, expected = job.work(0)
        if sys.argv[1] == "joblib":
            results = [joblib.Parallel(cores + 1)(map(joblib.delayed(job.work), [k] * 2)) for k in (0, 3)]
        else:
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                results = [pool.map(job.work, [k] * 2) for k in (0, 3)]
        print({default for default, _ in results[0]}, {theta for _, theta in sum(results, [])} == {expected})
    """
    assert run_python(code, method, cwd=tmp_path) == "{1} True"


@pytest.mark.parametrize("solver", ["batch", "sgd"])
def test_ctrl_c_stops_a_fit_and_leaves_the_library_usable(solver):
    process = start_python(
        """
        import sys, numpy as np, fastgd
        X = np.random.default_rng(0).random((200_000, 16))
        options = {"solver": sys.argv[1], "loss": "logistic", "tol": 0}
        before, done = fastgd.fit(X, X[:, 0]).theta, []
        def report(iteration, theta, cost):
            done.append(iteration)
            if iteration == 2:
                print(flush=True)
        try:
            fastgd.fit(X, X[:, 0], max_iter=10**9, callback=report, **options)
        except KeyboardInterrupt:
            print(len(done), (fastgd.fit(X, X[:, 0]).theta == before).all())
        """,
        solver,
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    iterations, usable = output_of(process).split()
    assert int(iterations) < 200  # of a few milliseconds each
    assert usable == "True"


def test_many_calls_leak_nothing():
    code = """
        import contextlib, sys, numpy as np, fastgd
        from numba.core.runtime import rtsys
        X, y, theta, rng = np.ones((4, 2)), np.ones(4), np.zeros(3), np.random.default_rng(0)
        bad, order = X * np.nan, np.array([9])
        cheap = [lambda: fastgd.sgd_step(X[0], 1.0, theta, 0.1), lambda: fastgd.gradient(X, y, theta),
                 lambda: fastgd.batch_step(X, y, theta, 0.1), lambda: fastgd.sgd_step(y, 1.0, theta, 0.1)]
        dear = [lambda: fastgd.batch_step(bad, y, theta, 0.1),
                lambda: fastgd.sgd_epoch(X, y, theta, 0.1, rng=rng),
                lambda: fastgd.sgd_epoch(X, y, theta, 0.1, order=order), lambda: fastgd.predict(X, theta),
                lambda: fastgd.lms_filter(y, y, theta, 1e300)]
        def held(rounds):
            for _ in range(rounds):
                for call in cheap * 24 + dear:
                    with contextlib.suppress(ValueError, fastgd.DivergenceError):
                        call()
            stats = rtsys.get_allocation_stats()
            return np.array([stats.alloc - stats.free, sys.getrefcount(theta), sys.getallocatedblocks()])
        before = held(100)
        buffers, references, blocks = held(3000) - before
        print(buffers, references, blocks < 1000)
    """
    assert run_python(code, NUMBA_NRT_STATS="1") == "0 0 True"


def test_importing_compiles_nothing_and_changes_nothing(tmp_path):
    code = """
        import os, sys, threading, warnings, numba, numpy as np, numpy.ma
        from numba.core import event
        def state():
            config = {name: value for name, value in vars(numba.config).items() if name.isupper()}
            return (threading.enumerate(), np.geterr(), np.get_printoptions(), config,
                    np.random.get_state()[1].tolist(), dict(os.environ), list(warnings.filters))
        before = state()
        with event.install_recorder("numba:compile") as compiles:
            import fastgd
        heavy = {"scipy.linalg", "scipy.sparse", "narwhals", "tqdm", "matplotlib", "sklearn", "dask"}
        print(state() == before, compiles.buffer, heavy & set(sys.modules))
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "True [] set()"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "use", "extra"),
    [
        ("sklearn", "import fastgd.sklearn", "sklearn"),
        ("matplotlib", "fastgd.fit([1, 2, 4], [1, 3, 2]).plot()", "plot"),
        (
            "numba_cuda",
            "fastgd.cost(type('Tensor', (), {'__cuda_array_interface__': {}})(), [1], [1])",
            "cuda",
        ),
    ],
)
def test_a_missing_extra_gives_the_install_line(module, use, extra):
    code = f"""
        import sys, fastgd
        sys.modules["{module}"] = None
        try:
            {use}
        except ImportError as error:
            print(error)
    """
    assert f'pip install ".[{extra}]"' in run_python(code)


def test_under_gevent():
    code = """
        from gevent import monkey
        monkey.patch_all()
        import numpy as np, fastgd
        fastgd.set_num_threads(2)
        X = np.ones((200_000, 3))
        print(fastgd.cost(X, X[:, 0], np.zeros(4)), fastgd.fit(X, X[:, 0]).converged)
    """
    assert run_python(code) == "0.5 True"


def interrupted(call):
    """Runs `call` again and again, with Ctrl-C soon after its second start."""
    call()
    threading.Timer(0.02, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        collections.deque(iter(lambda: [call()], None), maxlen=0)


def test_ctrl_c_in_a_loop_of_calls_that_return_arrays():
    X, y, theta = np.ones((300, 20)), np.ones(300), np.zeros(21)
    for _ in range(5):
        interrupted(lambda: fastgd.cost_and_gradient(X, y, theta))
        interrupted(lambda: fastgd.lms_filter(y, y, theta, 0.001))


def test_ctrl_c_in_a_long_epoch_changes_nothing():
    n, adam = 1 << 20, fastgd.Adam()
    X, theta = fastgd.CSR(np.ones(3000), np.arange(3000), np.arange(3001), n), np.zeros(n)
    state, visits = fastgd.optimizer_state(adam, theta), iter([np.arange(200), np.arange(3000)])
    first = []

    def epoch():
        fastgd.sgd_epoch(X, X.data, theta, 0.1, order=next(visits), optimizer=adam, state=state)
        first.append(theta.copy())

    interrupted(epoch)
    np.testing.assert_array_equal([theta], first)


def test_ctrl_c_in_many_fits(rng):
    X, y, k = rng.normal(size=(500, 5)), rng.integers(2, size=500), iter([2, 200_000])

    def bootstrap():
        count = next(k)
        fastgd.fit_many(
            np.broadcast_to(X, (count, 500, 5)), np.broadcast_to(y, (count, 500)), loss="logistic"
        )

    interrupted(bootstrap)
