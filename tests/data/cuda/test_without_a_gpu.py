import itertools

import numba
import numpy as np
import pytest

from fastgd import Huber, Quantile, Tweedie
from fastgd.arguments.targets import checked_loss

from ...helpers import ROOT, run_python

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["device", "tilings"])
def test_in_the_simulator(name):
    code = f"import sys, pytest; sys.exit(pytest.main(['-q', '-n', '0', 'tests/data/cuda/test_{name}.py']))"
    summary = run_python(code, cwd=ROOT, NUMBA_ENABLE_CUDASIM="1").splitlines()[-1]
    assert "passed" in summary
    assert "skipped" not in summary


def test_a_numpy_that_numba_cuda_cannot_use_is_named():
    code = """
        import numpy, pytest, fastgd
        numpy.__version__ = "2.5.1"
        with pytest.raises(ImportError, match='pip install "numpy<2.5"'):
            fastgd.fit(type("OnDevice", (), {"__cuda_array_interface__": {}})(), [1])
    """
    run_python(code)


def test_a_small_grid_gives_no_warning(monkeypatch):
    from numba import cuda

    from fastgd.data.cuda.memory import on_grid

    monkeypatch.setattr(cuda.config, "CUDA_LOW_OCCUPANCY_WARNINGS", 1)
    kernel = cuda.jit(lambda: None)
    on_grid(kernel, 1, 32)
    with pytest.warns(Warning, match="under-utilization"):
        kernel[2, 32]


INT, VECTOR = numba.int64, numba.float64[::1]


def matrix(dtype):
    return numba.types.Tuple([numba.from_dtype(np.dtype(dtype))[::1], INT, INT, INT])


def ptx(kernel, *signature):
    from numba import cuda

    text, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
    assert ".entry" in text
    assert "atom." not in text  # atomics would make the order of a sum vary
    assert "st.local" not in text
    return text


def fused_ptx(n, dtype, order, loss="squared", options=False):
    from fastgd.kernels.cuda import fused, tiling

    loss, tile = checked_loss(loss), tiling.tiling(n, np.dtype(dtype).itemsize, order == "F")
    form = fused.Form(type(loss), dtype == "f4", order == "F", order != "strided", *[options] * 3)
    columns = [matrix(dtype)] * 3
    kernel = fused.sums_kernel(form, tile, tiling.WARP)
    return tile, ptx(kernel, matrix(dtype), INT, INT, *columns, VECTOR, numba.typeof(loss), VECTOR)


@pytest.mark.parametrize(
    ("n", "dtype", "order", "best"),
    [
        (8, "f4", "C", (2, 4, 4)),
        (8, "f4", "F", (2, 4, 4)),
        (8, "f8", "C", (2, 4, 4)),
        (8, "f8", "F", (1, 8, 2)),
        (32, "f4", "C", (8, 4, 4)),
        (32, "f4", "F", (4, 8, 2)),
        (32, "f8", "C", (8, 4, 4)),
        (32, "f8", "F", (4, 8, 2)),
        (100, "f4", "C", (8, 13, 1)),
        (100, "f4", "F", (8, 13, 1)),
        (100, "f8", "C", (16, 7, 2)),
        (100, "f8", "F", (16, 7, 2)),
        (300, "f4", "C", (64, 5, 3)),
        (1000, "f4", "C", (64, 16, 1)),
        (1000, "f8", "C", (64, 16, 1)),
    ],
)
def test_the_tilings_that_were_fastest_on_an_h200_load_each_value_once(n, dtype, order, best):
    tile, text = fused_ptx(n, dtype, order)
    assert tile[1:] == best
    assert text.count("ld.global") <= tile.rows * (tile.depth + 1) + tile.depth + 1  # X, y and the model


@pytest.mark.parametrize(
    ("n", "dtype", "order", "loss"),
    [
        (1, "i2", "C", "poisson"),
        (8, "f8", "strided", Huber(1.0)),
        (100, "f4", "F", "logistic"),
        (250, "f8", "F", Tweedie(1.5)),
        (4096, "f4", "C", "hinge"),
        (20, "f4", "C", "gamma"),
        (20, "?", "C", Quantile(0.5)),
    ],
)
def test_every_loss_and_option_compiles_and_stays_in_registers(n, dtype, order, loss):
    fused_ptx(n, dtype, order, loss, options=True)


def test_the_other_kernels_compile():
    from fastgd.kernels.cuda import columns, rows

    flag, doubles = numba.boolean, matrix("f8")
    ptx(columns.fold_kernel(256), VECTOR, INT, INT, VECTOR)
    for X in map(matrix, ("f4", "?")):
        ptx(columns.column_products, X, numba.typeof((1, 2, 3)), flag, VECTOR, VECTOR, VECTOR)
        for options in (False, True):
            shape = numba.typeof((1, 2, 3, 4))
            ptx(
                columns.survey_kernel(options, options),
                X,
                shape,
                flag,
                X,
                VECTOR,
                doubles if options else X,
                VECTOR,
            )
        ptx(rows.predict_kernel(8), X, INT, INT, VECTOR, doubles, numba.float32[::1])
        ptx(rows.gather, X, INT, VECTOR)
    for loss, second in itertools.product(
        map(checked_loss, ["logistic", "gamma", Tweedie(1.5)]), [False, True]
    ):
        ptx(rows.derivative_kernel(type(loss), second), *[doubles] * 3, numba.typeof(loss), VECTOR)
