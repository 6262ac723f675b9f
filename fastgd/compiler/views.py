"""Views of arrays. Numba's `reshape` and `as_strided` take longer to compile than most kernels' loops."""

from typing import Any

from numba import types
from numba.core import cgutils, imputils
from numba.np import arrayobj

from .inlining import Code, constant, twin
from .kernel import Array


def as_matrix(values: Array, start: int, height: int, width: int) -> Array:
    """`values[start:]` as `height` rows of `width`. They must fit."""
    return values[start : start + height * width].reshape(height, width)


def as_vector(column: Array) -> Array:
    """Of a contiguous matrix of one column."""
    return column[:, 0]


def is_contiguous(X: Array) -> bool:
    """Whether rows lie end to end. Unlike NumPy's flag, it is the same for any slice of the rows."""
    return X.strides == (X.shape[1] * X.itemsize, X.itemsize)


def as_contiguous(X: Array) -> Array:
    """X, which must be so, with a type that says so. Loads from it then test no strides."""
    return X


def _view(context: Any, builder: Any, kind: Any, source: Any, start: Any, shape: list[Any]) -> Any:
    stride = builder.extract_value(source.strides, 0)
    if kind.layout == "C":  # a constant, as addresses then need no registers
        stride = stride.type(kind.dtype.bitwidth // 8)
    strides = [builder.mul(shape[1], stride), stride] if len(shape) == 2 else [source.itemsize]
    view = context.make_array(kind)(context, builder)
    data = cgutils.pointer_add(builder, source.data, builder.mul(start, stride))
    arrayobj.populate_array(view, data, shape, strides, source.itemsize, source.meminfo)
    return imputils.impl_ret_borrowed(context, builder, kind, view._getvalue())


@twin(as_matrix)
def _as_matrix(values: Any, **numbers: Any) -> Code:
    def emit(context: Any, builder: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], numbers.values(), strict=True)
        start, *shape = (context.cast(builder, *pair, types.int64) for pair in pairs)
        source = context.make_array(values)(context, builder, arguments[0])
        return _view(context, builder, values.copy(ndim=2), source, start, shape)

    return Code(values.copy(ndim=2), emit)


@twin(as_vector)
def _as_vector(column: Any) -> Code:
    def emit(context: Any, builder: Any, arguments: Any) -> Any:
        source = context.make_array(column)(context, builder, arguments[0])
        return _view(context, builder, column.copy(ndim=1), source, source.nitems.type(0), [source.nitems])

    return Code(column.copy(ndim=1), emit)


@twin(as_contiguous)
def _as_contiguous(X: Any) -> Code:
    kind = X.copy(layout="C")
    return Code(
        kind, lambda context, builder, args: imputils.impl_ret_borrowed(context, builder, kind, args[0])
    )


@twin(is_contiguous)
def _is_contiguous(X: Any) -> Any:
    """A constant where the type tells, so that the caller compiles no kernel for other layouts."""
    return constant(True) if X.layout == "C" else is_contiguous
