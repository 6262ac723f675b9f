"""Exported code, built and run by the system's C compiler."""

import ctypes
import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba import carray

import fastgd

from ..custom import Expectile, RMSProp
from ..helpers import run_python

needs_cc = pytest.mark.skipif(
    not shutil.which("cc") or platform.system() != "Linux", reason="needs cc on Linux"
)
M, N = 24, 9
INDICES, INDPTR = np.tile(np.arange(N)[::-1], M), np.arange(M + 1) * N
SIGNATURE = "float64(CPointer(float64), CPointer(float64), CPointer(float64))"


def passes(x, y, out):
    X, labels, theta = carray(x, (M, N)), carray(y, M), carray(out, N + 1)
    return fastgd.batch_step(X, labels, theta, 0.1, loss="logistic") + fastgd.predict(X, theta)[3]


def epochs(x, y, out):
    X, theta, adam = (
        fastgd.CSR(carray(x, M * N), INDICES, INDPTR, N),
        carray(out, N + 1),
        fastgd.Adam(0.9, 0.99, 1e-8),
    )
    state = fastgd.optimizer_state(adam, theta)
    first = fastgd.sgd_epoch(X, carray(y, M), theta, 0.1, sampling="cyclic", optimizer=adam, state=state)
    return first + fastgd.sgd_epoch(
        carray(x, (M, N)), carray(y, M), theta, 0.1, sampling="cyclic", batch_size=5
    )


def custom(x, y, out):
    theta, rule = carray(out, N + 1), RMSProp(0.9)
    state = fastgd.optimizer_state(rule, theta)
    return fastgd.sgd_step(carray(x, N), y[0], theta, 0.1, loss=Expectile(0.8), optimizer=rule, state=state)


def softmax(x, y, out):
    return fastgd.batch_step(carray(x, (M, N)), carray(y, M), carray(out, (2, N)), 0.1, loss="softmax")


def whole_fit(x, y, out):
    own = np.zeros(N + 1)  # which an error must not leak
    cost = fastgd.minimize(carray(x, (M, N)), carray(y, M), own, loss="logistic", l2=0.01)[0]
    for j in range(N + 1):
        out[j] = own[j]
    return cost


def real_time(x, y, out):
    memory = carray(out, 400)
    theta, heard = memory[: N + 1], (memory[100 : 100 + M], memory[200 : 200 + M])
    row = fastgd.SparseRow(carray(x, 2 * N), INDICES[: 2 * N], N)
    fastgd.lms_filter(carray(x, M), carray(y, M), theta, 0.01, history=memory[300 : 300 + N], out=heard)
    return fastgd.sgd_step(row, y[0], theta, 0.1, l2=0.1) + fastgd.predict_row(carray(x, N), theta)


def rls(x, y, out):
    theta = carray(out, N)
    state = fastgd.rls_state(theta, prior=1.0)
    fastgd.rls_filter(carray(x, M), carray(y, M), theta, state)
    return fastgd.rls_step(carray(x, N), y[0], theta, state) + fastgd.rls_variance(carray(x, N), state)


FAMILIES = passes, epochs, custom, softmax, whole_fit, real_time, rls
MAIN = """
#include <pthread.h>
#include <stdlib.h>
#include "all.h"
#include "other.h"

static _Thread_local long calls, failing;
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) { return ++calls == failing ? NULL : __real_malloc(size); }
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t n, size_t each) { return ++calls == failing ? NULL : __real_calloc(n, each); }

static void *work(void *faults) {
    int32_t (*all[])(double *, double *, double *, double *) = {
        passes, epochs, custom, softmax, whole_fit, real_time, rls};
    double x[24 * 9], y[24], result;
    for (int k = 0; k < 24 * 9; k++) x[k] = y[k % 24] = k * 7 % 11 > 5;
    for (int f = 0; f < 7; f++) {
        double out[400] = {0};
        calls = failing = 0;
        *(int *)faults += all[f](&result, x, y, out) != 0 || (calls == 0) != (all[f] == real_time);
        for (long last = calls; last > 0; last--) {
            calls = 0, failing = last;
            *(int *)faults += all[f](&result, x, y, out) != 1;
        }
    }
    double out[400] = {0};
    failing = 0, y[3] = 2;
    *(int *)faults += whole_fit(&result, x, y, out) != 1 || passes(&result, x, y, out) != 1 || out[0] != 0;
    *(int *)faults += halve(x, true) != 0;
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    int faults[4] = {0}, total = 0;
    for (int t = 0; t < 4; t++) pthread_create(&threads[t], NULL, work, &faults[t]);
    for (int t = 0; t < 4; t++) pthread_join(threads[t], NULL), total += faults[t];
    return total;
}
"""


def halve(values, really):
    if really:
        fastgd.sgd_step(carray(values, 1), 0.0, carray(values, 2)[1:], 0.5)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_cc
@pytest.mark.slow
def test_every_family_from_c(tmp_path, rng):
    functions = [numba.cfunc(SIGNATURE)(function) for function in FAMILIES]
    fastgd.export(functions, tmp_path / "all")
    fastgd.export([numba.cfunc("void(CPointer(float64), boolean)")(halve)], tmp_path / "other")
    visible = run("nm", "--extern-only", "--defined-only", "--format=just-symbols", "all.o", cwd=tmp_path)
    assert sorted(visible.split()) == sorted(function.__name__ for function in FAMILIES)

    run("cc", "-shared", "-Wl,--no-undefined", "all.o", "-lm", "-o", "all.so", cwd=tmp_path)
    library, X, y = (
        ctypes.CDLL(str(tmp_path / "all.so")),
        rng.normal(size=(M, N)),
        np.arange(1.0, M + 1) % 2,
    )

    def same_bits(function):
        outs, result = np.zeros((2, 400)), ctypes.c_double()
        x_at, y_at, ours, theirs = (a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for a in (X, y, *outs))
        assert getattr(library, function.__name__)(ctypes.byref(result), x_at, y_at, ours) == 0
        assert result.value == function.ctypes(x_at, y_at, theirs), function.__name__
        np.testing.assert_array_equal(*outs, function.__name__)
        return outs[0].any()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(same_bits, functions * 20))

    (tmp_path / "main.c").write_text(MAIN)
    flags = "-Wall", "-Werror", "-fsanitize=address", "-Wl,--wrap=malloc,--wrap=calloc", "-pthread"
    run("cc", *flags, "main.c", "all.o", "other.o", "-lm", "-o", "main", cwd=tmp_path)
    run("./main", cwd=tmp_path)
    if shutil.which("c++"):
        (tmp_path / "user.cpp").write_text(
            '#include "other.h"\nint main() { double v[2] = {1, 1}; return halve(v, true); }'
        )
        run("c++", "user.cpp", "other.o", "-o", "user", cwd=tmp_path)
        run("./user", cwd=tmp_path)


@needs_cc
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
@pytest.mark.slow
def test_for_an_older_processor_and_from_a_warm_cache(tmp_path):
    code = """
        import numba, fastgd
        @numba.cfunc("float64(CPointer(float64), CPointer(float64), int64)")
        def learn(x, theta, n):
            return fastgd.sgd_step(numba.carray(x, n), 1.0, numba.carray(theta, n), 0.1, loss="logistic")
        fastgd.export([learn], "new/folder/old")
    """
    objects, env = (
        [],
        {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)},
    )
    for _ in range(2):
        run_python(code, cwd=tmp_path, **env)
        objects.append(run("objdump", "-d", "--no-show-raw-insn", "new/folder/old.o", cwd=tmp_path))
        instructions = set(re.findall(r":\t(\w+)", objects[-1]))
        assert "mulpd" in instructions
        assert not [name for name in instructions if re.match("v|k|bzhi|andn$|s[ah][lr]x|mulx|lzcnt", name)]
    assert "nehalem" in (tmp_path / "new/folder/old.h").read_text()


def named(name, function=lambda x: x, signature="float64(float64)"):
    function.__name__ = name
    return numba.cfunc(signature)(function)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (lambda: [named("<lambda>")], "no identifier"),
        (lambda: [named("double")], "no identifier"),
        (lambda: [named("größe")], "no identifier"),
        (lambda: [named("exp")], "the C code needs"),
        (lambda: [named("f")] * 2, "repeated"),
        (lambda: [named("f", lambda new: new)], "f's parameter 'new'"),
        (lambda: [named("f", lambda result: result)], "f's parameter 'result'"),
        (lambda: [named("f", lambda z: z.real, "float64(complex128)")], "complex128, which C cannot take"),
        (
            lambda: [named("fine"), named("talks", lambda x: print(x), "void(float64)")],
            "talks cannot be exported",
        ),
        (lambda: [named("draws", lambda x: np.random.random())], "draws cannot be exported"),  # noqa: NPY002
        (lambda: [len], "numba.cfunc"),
        (lambda: [], "numba.cfunc"),
    ],
)
def test_a_refusal_writes_no_file(tmp_path, functions, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastgd.export(functions(), tmp_path / "build" / "model")
    assert not list(tmp_path.iterdir())


@needs_cc
@pytest.mark.slow
def test_a_module_built_by_pycc_works(tmp_path):
    pytest.importorskip("setuptools")
    build = """
        import warnings; warnings.simplefilter("ignore")
        import fastgd, numba.pycc
        cc = numba.pycc.CC("ahead")
        cc.output_dir = "."
        cc.export("step", "f8(f8[::1], f8[::1])")(lambda x, theta: fastgd.sgd_step(x, 1.0, theta, 0.5))
        cc.compile()
    """
    run_python(build, cwd=tmp_path)
    use = "import ahead, numpy; theta = numpy.zeros(1); ahead.step(numpy.ones(1), theta); print(theta)"
    assert run_python(use, cwd=tmp_path) == "[0.5]"
