"""These tests run on a GPU where there is one, and otherwise in Numba's simulator."""

import numpy as np
import pytest


class Simulated:
    """Host memory that presents itself as a producer's device array."""

    def __init__(self, array, stream=None):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | {"version": 3, "stream": stream}


@pytest.fixture
def waits():
    """The streams that the simulator was asked to wait for. None is the whole device."""
    return []


@pytest.fixture
def to_device(monkeypatch, waits):
    pytest.importorskip("numba_cuda")
    from numba import config, cuda

    if not config.ENABLE_CUDASIM:
        if not cuda.is_available():
            pytest.skip("no GPU here; test_without_a_gpu runs this in the simulator")
        return cuda.to_device

    # The simulator lacks the array interface and streams, and has a Python thread for each of the GPU's.
    def view(interface, owner, sync):
        return cuda.to_device(
            np.asarray(type("Host", (), {"__array_interface__": interface, "owner": owner})())
        )

    def stream(handle):
        return type("Stream", (), {"synchronize": lambda self: waits.append(handle)})()

    monkeypatch.setattr(cuda, "from_cuda_array_interface", view, raising=False)
    monkeypatch.setattr(cuda, "external_stream", stream, raising=False)
    monkeypatch.setattr(cuda, "synchronize", lambda: waits.append(None))
    for name, value in {"THREADS": 8, "MIN_BLOCKS": 1, "MAX_BLOCKS": 2, "REGISTERS": 2}.items():
        monkeypatch.setattr(f"fastgd.data.cuda.{name}", value)
    return Simulated
