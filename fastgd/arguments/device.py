"""From `__cuda_array_interface__` to a source on the device, with no copy."""

from importlib.metadata import version
from typing import Any

import numpy as np

from ..compiler import Array
from ..extras import require
from ..losses import Loss
from .arrays import check_shape, on_device, result_dtype
from .numbers import is_real, number
from .outputs import NO_GPU_PATH
from .targets import ROLES, Given

require("numba_cuda", "cuda")
if np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0" and version("numba-cuda").startswith("0.30."):
    raise ImportError(
        f"the GPU path needs numba-cuda, whose release 0.30 cannot compile under NumPy {np.__version__}. "
        'Run: pip install "numpy<2.5"'
    )

from numba import cuda

from ..data.cuda.memory import Matrix
from ..data.cuda.passes import Columns
from ..data.cuda.rows import DeviceRows
from ..data.cuda.source import MAX_FEATURES, DeviceSource, mean_of


def _view(name: str, values: Any, rows: int | None = None) -> Matrix:
    """A view that is ready to be read. With `rows`, it must be one column of that length."""
    if not on_device(values):
        raise TypeError(f"X is on a CUDA device and {name} is on the host; move {name} to the device")
    if hasattr(values, "__dlpack_device__"):
        where, current = values.__dlpack_device__()[1], cuda.get_current_device().id
        if where != current:
            raise ValueError(
                f"{name} is on GPU {where}, but this thread uses GPU {current}; move it there, "
                f"or make the call within `with numba.cuda.gpus[{where}]:`"
            )
    if hasattr(values, "block_until_ready"):  # JAX may not even have queued the work that fills it
        values.block_until_ready()
    interface = dict(values.__cuda_array_interface__)
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if not (dtype.kind in "biu" or dtype in (np.float32, np.float64)) or interface.get("mask") is not None:
        raise TypeError(
            f"{name} on a device must be unmasked float64, float32, integers or bool; got {dtype}"
        )
    if rows is not None and shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {rows} rows of X; got shape {shape}")
    if len(shape) not in (1, 2):
        raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {shape}")
    (m, n), size = (*shape, 1)[:2], dtype.itemsize
    check_shape(m, n)
    strides = (*(interface.get("strides") or (n * size, size)), size)[:2]
    if any(stride % size for stride in strides):
        raise ValueError(f"{name} on a device must have strides of whole values; make a contiguous copy")
    down, across = strides[0] // size, strides[1] // size
    # The producer may still be writing. PyTorch names no stream, so then all must finish.
    if (stream := interface.get("stream")) is None:
        cuda.synchronize()
    else:
        cuda.external_stream(stream).synchronize()
    start = -min((m - 1) * down, 0) - min((n - 1) * across, 0)
    extent = (m - 1) * abs(down) + (n - 1) * abs(across) + 1
    flat = {
        "shape": (extent,),
        "typestr": dtype.str,
        "data": (interface["data"][0] - start * size, False),
        "version": 3,
    }
    return Matrix(cuda.from_cuda_array_interface(flat, owner=values, sync=False), start, down, across, (m, n))


def device_source(X: Any, given: Given, loss: Loss, outputs: int | None) -> DeviceSource:
    """`y` is None for a pass that needs only X."""
    if not loss.vectorised:
        raise TypeError("a custom loss has no GPU path; copy the data to the host, or use a built-in loss")
    y_shape = getattr(given[0], "__cuda_array_interface__", {}).get("shape", ())
    if outputs or loss.couples_outputs or (outputs is not None and tuple(y_shape[1:]) > (1,)):
        raise TypeError(NO_GPU_PATH)
    matrix = _view("X", X)
    m, n = matrix.shape
    if n > MAX_FEATURES:
        raise ValueError(f"X on a device may have at most {MAX_FEATURES:,} features; got {n:,}")
    y, weights, offset = (
        None if v is None else _view(name, v, m) for name, v in zip(ROLES, given, strict=True)
    )
    return DeviceSource(
        DeviceRows(matrix, Columns(y or matrix._replace(shape=(m, 1)), weights, offset), loss)
    )


def predict_on_device(source: Any, theta: Array, out: Any, offset: Any) -> Any:
    if out is not None:
        raise TypeError("out has no GPU path; predict returns a new device array")
    added = (
        None
        if offset is None
        else number("offset", offset)
        if is_real(offset)
        else _view("offset", offset, source.n_rows)
    )
    return source.predict(theta, added, result_dtype(source.dtype, theta))


def mean_on_device(h: Any, loss: Any) -> Any:
    return (
        h
        if getattr(loss, "inverse_link", Loss.inverse_link) is Loss.inverse_link
        else mean_of(h, getattr(loss, "gives_probability", False))
    )
