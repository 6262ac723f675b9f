"""The gradient on a GPU, beside CuPy's and PyTorch's two passes and a plain read of X.

    python -m asv_benchmarks.reports.gpu

It needs a CUDA device, CuPy and PyTorch.
"""

import itertools

import cupy
import numpy as np
import torch

import fastgd

from ..benchmarks.common import fastest
from .page import table

BYTES = 4 << 30


def measure(n: int, dtype: str, order: str) -> list[object]:
    rng, m = cupy.random.default_rng(0), BYTES // (n * np.dtype(dtype).itemsize)
    X = rng.standard_normal((m, n), dtype) if order == "C" else rng.standard_normal((n, m), dtype).T
    y, theta = X.sum(axis=1), np.full(n, 0.5, dtype)
    on_cupy = X, y, cupy.asarray(theta)
    on_torch = [torch.from_dlpack(array) for array in on_cupy]

    def two_passes(X: cupy.ndarray, y: cupy.ndarray, theta: cupy.ndarray) -> cupy.ndarray:
        return (X @ theta - y) @ X / m

    runs = (  # each ends with its result on the host, and so waits for the device
        lambda: fastgd.gradient(X, y, theta),
        lambda: two_passes(*on_cupy).get(),
        lambda: two_passes(*on_torch).cpu().numpy(),
    )
    for peer in runs[1:]:
        np.testing.assert_allclose(runs[0](), peer(), rtol=1e-9 if dtype == "float64" else 1e-2)
    ours, *peers, read = fastest(*runs, lambda: (on_torch[0].sum() + on_torch[1].sum()).item(), rounds=10)
    return [
        n,
        dtype,
        order,
        (X.nbytes + y.nbytes) / ours / 1e9,
        read / ours,
        *(peer / ours for peer in peers),
        fastest(lambda: fastgd.fit(X, y), rounds=3)[0] / read,
    ]


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    cases = itertools.product((8, 32, 100, 300, 1000), ("float32", "float64"), "CF")
    header = "n", "dtype", "order", "GB/s", "share of read", "× CuPy", "× PyTorch", "fit, in reads"
    print(table(header, itertools.starmap(measure, cases)))
