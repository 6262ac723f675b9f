import numba
import numpy as np
import pytest

from fastgd import Huber, Tweedie

from ...helpers import ROOT, run_python

pytest.importorskip("numba_cuda")


def test_in_the_simulator():
    code = "import sys, pytest; sys.exit(pytest.main(['-q', '-n', '0', 'tests/data/cuda/test_device.py']))"
    summary = run_python(code, cwd=ROOT, NUMBA_ENABLE_CUDASIM="1").splitlines()[-1]
    assert "passed" in summary
    assert "skipped" not in summary


def array(dtype, ndim=2, layout="C"):
    return numba.types.Array(dtype, ndim, layout)


def ptx(kernel, *signature):
    from numba import cuda

    text, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
    assert ".entry" in text
    assert "atom." not in text  # atomics would make the order of a sum vary
    return text


@pytest.mark.parametrize(
    ("n", "dtype", "order", "loss"),
    [
        (1, "f4", "C", "squared"),
        (8, "f8", "C", Huber(1.0)),
        (100, "f4", "F", "logistic"),
        (1000, "f8", "F", Tweedie(1.5)),
        (1000, "f4", "C", "hinge"),
    ],
)
def test_the_fused_kernel_compiles_and_holds_its_row_in_registers(n, dtype, order, loss):
    from fastgd.arguments.targets import checked_loss
    from fastgd.data.cuda import THREADS, tiling
    from fastgd.kernels.cuda import sums_kernel

    loss = checked_loss(loss)
    X, doubles, real = np.empty((2, n), dtype, order), array(numba.float64), numba.float64
    kernel = sums_kernel(type(loss), THREADS, *tiling(X), order == "F" or n == 1)
    text = ptx(
        kernel,
        numba.typeof(X),
        array(numba.typeof(X).dtype),
        *[doubles, numba.boolean] * 2,  # the weights and the offset
        real,
        doubles,
        numba.typeof(loss),
        doubles,
    )
    assert "st.local" not in text


def test_the_other_kernels_compile():
    from fastgd.kernels.cuda import add_parts, column_statistics

    real, flag = numba.float64, numba.boolean
    ptx(add_parts, array(real), array(real, 1))
    for dtype in (numba.float32, numba.float64, numba.boolean):
        ptx(
            column_statistics,
            array(dtype, layout="A"),
            array(dtype),
            flag,
            flag,
            array(real, 1),
            array(real, 3),
        )
