"""What compiled code needs to hand work to other threads: atomics, locks, and a call by address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.extending import intrinsic

from .simd.vector import I32, I64


def _atomic(operation: str) -> Any:
    def change(_: Any, array: Any, index: Any, operand: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            data = context.make_array(array)(context, builder, args[0]).data
            return builder.atomic_rmw(operation, builder.gep(data, [args[1]]), args[2], "seq_cst")

        return types.int64(array, types.int64, types.int64), generate

    return intrinsic(change)


# They change a contiguous int64 array's value, in one order for all threads, and return what it was.
fetch_add, exchange = _atomic("add"), _atomic("xchg")


def _call_python(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """CPython's locks need no GIL, and are the same on every system."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def new_lock(_: Any) -> Any:
    return types.int64(), lambda _, builder, *__: _call_python(builder, "PyThread_allocate_lock", I64)


@intrinsic
def acquire(_: Any, lock: Any) -> Any:
    return types.int32(types.int64), lambda _, builder, __, args: _call_python(
        builder, "PyThread_acquire_lock", I32, args[0], I32(1)
    )


@intrinsic
def release(_: Any, lock: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
        _call_python(builder, "PyThread_release_lock", ir.VoidType(), args[0])

    return types.none(types.int64), generate


def _job_type(context: Any) -> Any:
    return context.call_conv.get_function_type(types.none, [types.int64])


@intrinsic
def as_job(typing: Any, function: Any, arguments: Any) -> Any:
    """`function(*arguments)` as two addresses, which are good until the caller returns."""
    signature = function.get_call_type(typing, tuple(arguments), {})

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        packed = cgutils.alloca_once_value(builder, args[1])
        job = ir.Function(builder.module, _job_type(context), builder.module.get_unique_name("job"))
        job.linkage = "internal"
        inner = ir.IRBuilder(job.append_basic_block())
        (address,) = context.call_conv.decode_arguments(inner, [types.int64], job)
        values = cgutils.unpack_tuple(
            inner, inner.load(inner.inttoptr(address, packed.type), typ=args[1].type)
        )
        context.get_function(function, signature)(inner, values)
        context.call_conv.return_native_none(inner)
        return context.make_tuple(builder, sig.return_type, [builder.ptrtoint(p, I64) for p in (job, packed)])

    return types.UniTuple(types.int64, 2)(function, arguments), generate


@intrinsic
def run_job(_: Any, code: Any, data: Any) -> Any:
    """Returns 0, or if it raised a status for `reraise`."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        job = builder.inttoptr(args[0], _job_type(context).as_pointer())
        status = context.call_conv.call_function(builder, job, types.none, [types.int64], args[1:])[0]
        return builder.select(status.is_error, status.code, I32(0))

    return types.int32(types.int64, types.int64), generate


@intrinsic
def reraise(_: Any, status: Any) -> Any:
    """Passes on an exception from Python, such as Ctrl-C while this thread's job was compiling."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> None:
        with cgutils.if_unlikely(builder, builder.icmp_signed("==", args[0], callconv.RETCODE_EXC)):
            context.call_conv.return_exc(builder)

    return types.none(types.int32), generate
