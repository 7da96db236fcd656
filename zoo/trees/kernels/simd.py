"""A 512-bit value for numba, which LLVM maps onto whatever vector registers the CPU has.

Numba's cache notices edits to a kernel's own file only: clear it after editing this one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

# Numba supplies an intrinsic's first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic

BYTES = 64
WORDS = BYTES // 8
# Whether the CPU that numba compiles for can run `look_up`.
HAS_BYTE_TABLES = "+avx512vbmi" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def aligned(size: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size * np.dtype(dtype).itemsize + BYTES, np.uint8)
    start = -raw.ctypes.data % BYTES
    return raw[start : start - BYTES].view(dtype)


def _lanes(bits: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), 8 * BYTES // bits)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("zoo.Vector")


_vector = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _lanes(64))


def _instruction(result: Any, *arguments: Any) -> Callable:
    """Turn `emit(builder, *values)` into what an intrinsic returns. Arrays arrive as pointers."""

    def wrap(emit: Callable) -> tuple:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            value = emit(builder, *values)
            if result is types.none:
                return context.get_dummy_value()
            return builder.bitcast(value, context.get_value_type(result))

        return result(*arguments), generate

    return wrap


def _address(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _lanes(64).as_pointer())


def _repeated(builder: Any, scalar: Any) -> Any:
    lanes = _lanes(scalar.type.width)
    first = builder.insert_element(ir.Constant(lanes, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.count)(None))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> tuple:
    """The 64 bytes that start at `array[index]`."""
    return _instruction(_vector, array, types.intp)(
        lambda builder, data, at: builder.load(_address(builder, data, at), align=1)
    )


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> tuple:
    return _instruction(types.none, array, types.intp, _vector)(
        lambda builder, data, at, value: builder.store(value, _address(builder, data, at), align=1)
    )


@intrinsic
def repeat(typing: Any, integer: Any) -> tuple:
    """An integer in every lane of its own width."""
    return _instruction(_vector, types.unliteral(integer))(_repeated)


@intrinsic
def select(typing: Any, mask: Any, ones: Any, zeros: Any) -> tuple:
    """Bit by bit, `ones` where the mask is set and `zeros` elsewhere."""
    return _instruction(_vector, _vector, _vector, _vector)(
        lambda builder, mask, a, b: builder.xor(b, builder.and_(mask, builder.xor(a, b)))
    )


@intrinsic(prefer_literal=True)
def where_above(typing: Any, bits: Any, x: Any, limit: Any, above: Any, others: Any) -> tuple:
    """In unsigned lanes of `bits` bits: `above` where x is over the limit, `others` elsewhere."""

    def emit(builder: Any, _: Any, *vectors: Any) -> Any:
        x, limit, a, b = (builder.bitcast(each, _lanes(bits.literal_value)) for each in vectors)
        return builder.select(builder.icmp_unsigned(">", x, limit), a, b)

    return _instruction(_vector, bits, _vector, _vector, _vector, _vector)(emit)


@intrinsic
def look_up(typing: Any, indices: Any, low: Any, high: Any) -> tuple:
    """For each byte, the entry that its low 7 bits pick in a table of two vectors."""

    def emit(builder: Any, *vectors: Any) -> Any:
        if not HAS_BYTE_TABLES:
            return vectors[0]  # Compiled into a branch that never runs.
        indices, low, high = (builder.bitcast(each, _lanes(8)) for each in vectors)
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(_lanes(8), [_lanes(8)] * 3),
            "llvm.x86.avx512.vpermi2var.qi.512",
        )
        return builder.call(function, [low, indices, high])

    return _instruction(_vector, _vector, _vector, _vector)(emit)


@intrinsic
def trailing_zeros(typing: Any, integer: Any) -> tuple:
    """The position of the lowest set bit of an integer that is not zero."""
    return _instruction(integer, integer)(
        lambda builder, value: builder.cttz(value, ir.IntType(1)(1))
    )


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> tuple:
    """Start loading a line into the second-level cache. Any index is safe."""

    def emit(builder: Any, data: Any, at: Any) -> None:
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        address = builder.bitcast(builder.gep(data, [at]), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(2), int32(1)])

    return _instruction(types.none, array, types.intp)(emit)


def _define(operation: Callable, name: str, operand: Any) -> None:
    """Give vectors an operator, which acts on 64-bit lanes."""

    @type_callable(operation)
    def infer(context: Any) -> Callable:
        return lambda a, b: _vector if a == _vector else None

    @lower_builtin(operation, _Vector, operand)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = values
        return getattr(builder, name)(a, b if operand is _Vector else _repeated(builder, b))


_define(operator.add, "add", _Vector)
_define(operator.and_, "and_", _Vector)
_define(operator.or_, "or_", _Vector)
_define(operator.xor, "xor", _Vector)
_define(operator.lshift, "shl", types.Integer)
_define(operator.rshift, "lshr", types.Integer)
