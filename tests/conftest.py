import os
import signal

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and the tests use every core

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastgd
from fastgd.data import threads

os.environ["MPLBACKEND"] = "agg"
os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips one of its checks

threads.usable_cores = lambda: 64  # so that a small machine tests a large crew too
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored Ctrl-C

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def interpreted(monkeypatch):
    """Small calls run a public kernel's lines in the interpreter, as large ones do.

    Sweeps over the inner kernels' types use this, as an entry for each would double their time.
    """
    monkeypatch.setattr("fastgd.compiler.entry.FLOAT64", None)
    monkeypatch.setattr("fastgd.compiler.entry.DTYPES", ())


@pytest.fixture(autouse=True)
def _restore_threads():
    before = fastgd.get_num_threads()
    yield
    fastgd.set_num_threads(before)
