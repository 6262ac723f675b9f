"""From `__cuda_array_interface__` to a source on the device, with no copy."""

from typing import Any

import numpy as np

from ..extras import require
from ..losses import Loss
from .arrays import check_shape, on_device
from .sources import ROLES
from .targets import Given

require("numba_cuda", "cuda")

from numba import cuda

from ..data.cuda import MAX_FEATURES, DeviceSource


def _view(name: str, values: Any, rows: int | None = None) -> Any:
    """A 2-D view that is ready to be read. With `rows`, it must be one column of that length."""
    if not on_device(values):
        raise TypeError(f"X is on a CUDA device and {name} is on the host; move {name} to the device")
    interface = dict(values.__cuda_array_interface__)
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if not (dtype.kind in "biu" or dtype in (np.float32, np.float64)) or interface.get("mask") is not None:
        raise TypeError(
            f"{name} on a device must be unmasked float64, float32, integers or bool; got {dtype}"
        )
    if rows is not None and shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {rows} rows of X; got shape {shape}")
    if len(shape) == 1:
        strides = interface.get("strides")
        interface |= {"shape": (*shape, 1), "strides": strides and (*strides, dtype.itemsize)}
    elif len(shape) != 2:
        raise ValueError(f"X must be 2-D, or 1-D for one feature; got shape {shape}")
    check_shape(*interface["shape"])
    # The producer may still be writing. PyTorch names no stream, so then all must finish.
    if (stream := interface.pop("stream", None)) is None:
        cuda.synchronize()
    else:
        cuda.external_stream(stream).synchronize()
    return cuda.from_cuda_array_interface(interface, owner=values, sync=False)


def device_source(X: Any, given: Given, loss: Loss, outputs: int | None) -> DeviceSource:
    """`y` is None for a pass that needs only X."""
    if not loss.vectorised:
        raise TypeError("a custom loss has no GPU path; copy the data to the host, or use a built-in loss")
    y_shape = getattr(given[0], "__cuda_array_interface__", {}).get("shape", ())
    if outputs or loss.couples_outputs or (outputs is not None and tuple(y_shape[1:]) > (1,)):
        raise TypeError("many outputs, of softmax or a 2-D y, have no GPU path; copy the data to the host")
    matrix = _view("X", X)
    m, n = matrix.shape
    if n > MAX_FEATURES:
        raise ValueError(f"X on a device may have at most {MAX_FEATURES:,} features; got {n:,}")
    y, weights, offset = (
        None if v is None else _view(name, v, m) for name, v in zip(ROLES, given, strict=True)
    )
    return DeviceSource(matrix, (matrix[:, :1] if y is None else y, weights, offset), loss)
