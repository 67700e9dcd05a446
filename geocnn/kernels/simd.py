"""SIMD for numba: LANES float32 numbers as one value, for kernels whose sums must stay in registers.

numba vectorises a loop, but writes its sums back at every turn. LLVM turns these operations into whatever
instructions the processor has. Rows must be padded to whole lanes; only NUMBA_BOUNDSCHECK=1 checks that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from geocnn.kernels.compiler import inline_kernel

_ASKED = getattr(config, "CPU_FEATURES", None)
_FEATURES = binding.get_host_cpu_features().flatten() if _ASKED is None else _ASKED  # those that numba compiles for
LANES = 64 if "+avx512f" in _FEATURES else 16  # so that four sums, and what is added to them, fit in the registers
_FLOATS, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class Lanes(types.Type):
    """LANES float32 numbers. Where an operation takes lanes, a plain number stands for as many copies."""


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _FLOATS)


_LANES = Lanes("lanes")
_operation: Any = intrinsic  # callers leave out the first argument, which is numba's


@inline_kernel
def padded(count: int) -> int:
    """The count, rounded up to whole lanes."""
    return -(-count // LANES) * LANES


def aligned(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line; lanes that straddle two take twice as long to read."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _address(context: Any, builder: Any, kinds: Any, values: Any, checked: bool = True) -> Any:
    """Of the lanes that start at an index of an array."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    places = cgutils.unpack_tuple(builder, values[1])
    index = [context.cast(builder, place, kind, types.intp) for place, kind in zip(places, kinds[1], strict=True)]
    if checked and context.enable_boundscheck:
        last = builder.add(index[-1], index[-1].type(LANES - 1))
        cgutils.get_item_pointer(context, builder, kinds[0], array, [*index[:-1], last], boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kinds[0].dtype), LANES).as_pointer())


def _of_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    return generate


@_operation
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes of a float32 or int16 array that start at `index`, a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.load(_address(context, builder, signature.args, values), align=1)
        return lanes if array.dtype == types.float32 else builder.sitofp(lanes, _FLOATS)

    return (_LANES(array, index), generate) if array.layout == "C" else None


@_operation
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write lanes into a float32 array, from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values)
        builder.store(_as_lanes(context, builder, values[2], lanes), address, align=1)

    return (types.void(array, index, lanes), generate) if array.layout == "C" else None


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line that will soon be read. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature.args, values, checked=False), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT(0), _INT(3), _INT(1)])  # to be read, into every cache, as data

    return types.void(array, index), generate


@_operation
def broadcast(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _LANES(number), _of_lanes(lambda _, lanes: lanes)


@_operation
def add(_: Any, one: Any, other: Any) -> Any:
    return _LANES(one, other), _of_lanes(lambda builder, one, other: builder.fadd(one, other))


@_operation
def add_product(_: Any, total: Any, one: Any, other: Any) -> Any:
    """total + one * other"""

    def emit(builder: Any, total: Any, one: Any, other: Any) -> Any:
        return builder.fadd(total, builder.fmul(one, other, flags=["contract"]), flags=["contract"])

    return _LANES(total, one, other), _of_lanes(emit)


@_operation
def if_above(_: Any, lanes: Any, bar: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane: `then` if lanes > bar, or else `otherwise`."""

    def emit(builder: Any, lanes: Any, bar: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", lanes, bar), then, otherwise)

    return _LANES(lanes, bar, then, otherwise), _of_lanes(emit)


@_operation
def bits_above(_: Any, lanes: Any, bar: Any) -> Any:
    """A bit for each lane that is above `bar`, lowest first."""

    def emit(builder: Any, lanes: Any, bar: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", lanes, bar), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, bar), _of_lanes(emit)


@_operation
def _trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.cttz(values[0], ir.IntType(1)(0))


@inline_kernel
def lowest_bit(bits: int) -> tuple[int, int]:
    """The place of the lowest bit that is set, and the bits without it."""
    return _trailing_zeros(bits), bits & (bits - 1)


@inline_kernel
def maximum(one: Any, other: Any) -> Any:
    return if_above(one, other, one, other)
