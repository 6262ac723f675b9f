"""These tests run on a GPU where there is one, and otherwise in Numba's simulator."""

import contextlib
import sys
import types

import numpy as np
import pytest


class Simulated:
    """Host memory that presents itself as a producer's device array."""

    def __init__(self, array, stream=None):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | {"version": 3, "stream": stream}


def on_the_gpu(array):
    """With the strides that it has on the host."""
    import cupy

    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
    return cupy.asarray(array[flips], order="K")[flips]


@pytest.fixture
def waits():
    """The streams that the simulator was asked to wait for. None is the whole device."""
    return []


@pytest.fixture
def to_device(monkeypatch, waits):
    pytest.importorskip("numba_cuda")
    from numba import config, cuda

    from fastgd.kernels.cuda import tiling

    if not config.ENABLE_CUDASIM:
        if not cuda.is_available():
            pytest.skip("no GPU here; test_without_a_gpu runs this in the simulator")
        return on_the_gpu

    # The simulator lacks the array interface, streams and shuffles. Each GPU thread is a Python one.
    from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
    from numba.cuda.simulator.kernelapi import FakeCUDAModule, FakeCUDAShared

    def view(interface, owner, sync):
        return FakeCUDAArray(np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner)))

    def stream(handle):
        return types.SimpleNamespace(synchronize=lambda: waits.append(handle))

    def shuffle(module, mask, value, distance):
        assert 0 < distance < tiling.WARP
        shared, me = vars(module).setdefault("shuffled", {}), module.threadIdx.x
        shared[me] = value
        module.syncthreads()
        value = shared[me ^ distance]
        module.syncthreads()
        return value

    def shared(module, shape, dtype):  # the simulator's own can give two threads different arrays
        return vars(module).setdefault("only", np.full(shape, np.nan))

    monkeypatch.setattr(FakeCUDAShared, "array", shared)
    cupy = types.SimpleNamespace(zeros=np.zeros, asnumpy=np.array, asarray=lambda array: array._ary)
    cupy.cuda = types.SimpleNamespace(Stream=types.SimpleNamespace(null=contextlib.nullcontext()))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(cuda, "from_cuda_array_interface", view, raising=False)
    monkeypatch.setattr(cuda, "external_stream", stream, raising=False)
    monkeypatch.setattr(cuda, "synchronize", lambda: waits.append(None))
    monkeypatch.setattr(cuda, "current_context", lambda: None)
    monkeypatch.setattr(FakeCUDAModule, "shfl_xor_sync", shuffle, raising=False)
    interface = property(lambda array: array._ary.__array_interface__ | {"stream": None})
    monkeypatch.setattr(FakeCUDAArray, "__cuda_array_interface__", interface, raising=False)
    monkeypatch.setattr("fastgd.data.cuda.memory.BLOCKS", 2)
    monkeypatch.setattr("fastgd.data.cuda.passes.BLOCK_BYTES", 400)
    for name, value in {"THREADS": 4, "WARP": 2, "REGISTERS": 4, "MAX_COLUMN_LANES": 2}.items():
        monkeypatch.setattr(tiling, name, value)
    sys.setswitchinterval(1e-5)  # its barriers spin
    return Simulated
