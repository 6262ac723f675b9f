"""What a program sees of compiling, and `warm`."""

import ast
import io
import logging
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import fastgd
from fastgd.compiler import notice
from fastgd.compiler.binary import _binary

from ..helpers import ROOT, run_python


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_a_log_record_and_a_passing_line(monkeypatch, caplog, stream, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr("fastgd.compiler.cache.load", lambda *_: None)
    x, before = np.ones(1, np.uint16 if shown else np.int8), notice.seconds_compiling()
    with caplog.at_level(logging.INFO, "fastgd"):
        fastgd.kernels.scan.all_below(x, 2)
    assert [record.getMessage()[:18] for record in caplog.records] == ["compiled all_below"]
    assert sys.stderr.getvalue() == f"{notice.LINE}\r{' ' * len(notice.LINE)}\r" * shown
    assert notice.seconds_compiling() > before


@pytest.mark.parametrize("kind", ["bare", "closed", "none"])
def test_an_odd_stderr(monkeypatch, kind):
    (closed := io.StringIO()).close()
    bare = type("Bare", (), {"write": lambda *_: None, "flush": lambda _: None})()
    monkeypatch.setattr(sys, "stderr", {"bare": bare, "closed": closed, "none": None}[kind])
    with notice.passing_line():
        assert fastgd.fit([1, 2, 4], [1, 3, 2], solver="batch").converged


def test_ctrl_c_waits_for_the_end_of_a_compilation(monkeypatch):
    def load(*_):
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("fastgd.compiler.cache.load", load)
    x, before = np.ones(1, np.uint8), _binary.cache_info().currsize
    with pytest.raises(KeyboardInterrupt):
        fastgd.kernels.scan.all_below(x, 2)
    assert _binary.cache_info().currsize == before + 1
    assert fastgd.kernels.scan.all_below(x, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_another_thread_compiles():
    code = """
        import os, threading, time, warnings, fastgd
        from numba.core.compiler_lock import global_compiler_lock
        warnings.simplefilter("ignore", DeprecationWarning)
        def compile_for_long():
            with global_compiler_lock:
                started.set()
                time.sleep(0.3)
        started = threading.Event()
        threading.Thread(target=compile_for_long).start()
        started.wait()
        if not os.fork():
            os._exit(int(fastgd.predict_row([2], [3])))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "6"


def test_messages_are_ascii():
    for path in Path(fastgd.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [
            node.value
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and id(node) not in docstrings
        ]
        assert all(text.isascii() for text in texts if isinstance(text, str)), path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "sparse", "names"), [("f8", False, "logistic quantile softmax"), ("f4", True, "logistic hinge")]
)
def test_after_warm_the_attack_compiles_nothing(dtype, sparse, names):
    code = """
        import logging, sys, warnings, numpy as np, scipy.sparse, fastgd
        from fastgd.compiler.binary import _binary
        from tests.problems import DIRT, draw_dirty, with_loss
        dtype, sparse, names = sys.argv[1], sys.argv[2] == "True", sys.argv[3].split()
        warnings.simplefilter("ignore")
        losses = [fastgd.Quantile(0.8) if name == "quantile" else name for name in names]
        fastgd.warm("squared", *losses, dtype=dtype, sparse=sparse)
        fastgd.compiler.cache.load = lambda symbol, stamp: print(symbol)
        for seed, kind in enumerate([*DIRT] * 4):
            case = draw_dirty(seed, kind)
            for case in case, *(with_loss(case, name, seed) for name in names[1:]):
                X = np.asarray(case.X.clip(-1e30, 1e30), dtype, order="CF"[seed % 2])
                X, options = scipy.sparse.csr_array(X) if sparse else X, case.options
                if isinstance(case.loss, fastgd.Huber):
                    options["loss"] = "squared"
                fastgd.fit(X, case.y, **options, max_iter=40).predict(X)
                if options["loss"] in ("squared", "logistic") and not (seed % 5 or "no weight" in kind):
                    del options["l1"]
                    options |= {"sample_weight": None, "intercept": False}
                    fastgd.fit_path(X, case.y, l1=[1, 0.1], folds=2, rng=0, **options)
                    if not sparse:
                        fastgd.fit_many(X[None], case.y[None], loss=options["loss"])
    """
    assert re.findall(r"\w+", run_python(code, dtype, sparse, names, cwd=ROOT)) == []


@pytest.mark.slow
def test_after_warm_categories_compile_nothing():
    code = """
        import warnings, fastgd
        from tests.problems import draw, with_categories
        warnings.simplefilter("ignore")
        fastgd.warm("squared", "logistic", categorical=True)
        fastgd.compiler.cache.load = lambda symbol, stamp: print(symbol)
        for seed in range(40):
            case, table = with_categories(draw(seed), seed)
            fastgd.data.coded.CodedRows.max_narrow = 1024 * (seed % 2)
            if not isinstance(case.loss, fastgd.Huber):
                fastgd.fit(table, case.y, **case.options, max_iter=20).predict(table[case.shares > 0])
                fastgd.fit_path(table, case.y, loss=case.loss, l1=[1, 0.1], folds=2, rng=0, intercept=False)
    """
    assert re.findall(r"\w+", run_python(code, cwd=ROOT)) == []
