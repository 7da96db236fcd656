"""Vectors of unsigned integers for numba, which LLVM maps onto whatever registers the CPU has.

Operators act lane by lane. Their second operand may be an integer, which fills every lane.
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

# Numba supplies an intrinsic's first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic

BYTES = 64
WORDS = BYTES // 8
HALF = BYTES // 2
# Whether the CPU that numba compiles for can run `look_up`, and `look_up_16`.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_TABLES, HAS_SMALL_TABLES = "+avx512vbmi" in _FEATURES, "+avx2" in _FEATURES

_INT32 = ir.IntType(32)


def aligned(size: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size * np.dtype(dtype).itemsize + BYTES, np.uint8)
    start = -raw.ctypes.data % BYTES
    return raw[start : start - BYTES].view(dtype)


class _Vector(types.Type):
    def __init__(self, bits: int, lanes: int | None = None) -> None:
        self.bits, self.lanes = bits, lanes or 8 * BYTES // bits
        super().__init__(f"zoo.Vector({self.bits}x{self.lanes})")


def _llvm(vector: _Vector) -> ir.VectorType:
    return ir.VectorType(ir.IntType(vector.bits), vector.lanes)


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, _llvm(vector))


def _instruction(result: Any, arguments: list, emit: Callable) -> tuple:
    """What an intrinsic returns, given `emit(builder, *values)`. Arrays arrive as pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        value = emit(builder, *values)
        return context.get_dummy_value() if result is types.none else value

    return result(*arguments), generate


def _pointer(builder: Any, data: Any, index: Any, to: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), to.as_pointer())


def _shuffled(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _as(builder: Any, value: Any, kind: ir.VectorType) -> Any:
    """A vector's bits in other lanes, or an integer in every lane."""
    if isinstance(value.type, ir.VectorType):
        return builder.bitcast(value, kind)
    resize = builder.trunc if value.type.width > kind.element.width else builder.zext
    first = builder.insert_element(kind(None), resize(value, kind.element), _INT32(0))
    return _shuffled(builder, first, first, [0] * kind.count)


def _loading(array: Any, vector: _Vector) -> tuple:
    def emit(builder: Any, data: Any, at: Any) -> Any:
        return builder.load(_pointer(builder, data, at, _llvm(vector)), align=1)

    return _instruction(vector, [array, types.intp], emit)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> tuple:
    """The 64 bytes of elements that start at `array[index]`."""
    return _loading(array, _Vector(array.dtype.bitwidth))


@intrinsic
def load_four(typing: Any, array: Any, index: Any) -> tuple:
    """Four times as many, so that each operation on them is four that do not wait on each other."""
    return _loading(array, _Vector(array.dtype.bitwidth, 32 * BYTES // array.dtype.bitwidth))


@intrinsic
def load_half(typing: Any, array: Any, index: Any) -> tuple:
    """Half as many, which fit one register of AVX2."""
    return _loading(array, _Vector(array.dtype.bitwidth, 8 * HALF // array.dtype.bitwidth))


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> tuple:
    def emit(builder: Any, data: Any, at: Any, value: Any) -> None:
        builder.store(value, _pointer(builder, data, at, value.type), align=1)

    return _instruction(types.none, [array, types.intp, vector], emit)


@intrinsic
def repeat(typing: Any, integer: Any) -> tuple:
    """64 bytes of copies of an integer."""
    vector = _Vector(integer.bitwidth)
    return _instruction(vector, [integer], lambda builder, x: _as(builder, x, _llvm(vector)))


@intrinsic
def like(typing: Any, vector: Any, value: Any) -> tuple:
    """An integer, or the bits of another vector, in the lanes of this one."""
    return _instruction(vector, [vector, value], lambda builder, a, b: _as(builder, b, a.type))


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, others: Any) -> tuple:
    """Lane by lane, after a comparison. `chosen` may be an integer."""

    def emit(builder: Any, condition: Any, a: Any, b: Any) -> Any:
        return builder.select(condition, _as(builder, a, b.type), b)

    return _instruction(others, [condition, chosen, others], emit)


@intrinsic
def select(typing: Any, mask: Any, ones: Any, zeros: Any) -> tuple:
    """Bit by bit, `ones` where the mask is set and `zeros` elsewhere."""

    def emit(builder: Any, mask: Any, a: Any, b: Any) -> Any:
        return builder.xor(b, builder.and_(_as(builder, mask, b.type), builder.xor(a, b)))

    return _instruction(zeros, [mask, ones, zeros], emit)


@intrinsic
def any_lane(typing: Any, condition: Any) -> tuple:
    def emit(builder: Any, lanes: Any) -> Any:
        whole = ir.IntType(condition.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(lanes, whole), whole(0))

    return _instruction(types.boolean, [condition], emit)


@intrinsic
def look_up(typing: Any, indices: Any, low: Any, high: Any) -> tuple:
    """For lanes of 8 or 16 bits, the entries that their low bits pick in a table of two vectors."""

    def emit(builder: Any, indices: Any, low: Any, high: Any) -> Any:
        if not HAS_TABLES:
            return indices  # Compiled into a branch that never runs.
        kind, lanes = low.type, low.type.count
        name = f"llvm.x86.avx512.vpermi2var.{'qi' if kind.element.width == 8 else 'hi'}.512"
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * 3), name
        )
        parts = [
            builder.call(permute, [low, _shuffled(builder, indices, indices, part), high])
            for part in np.arange(indices.type.count).reshape(-1, lanes).tolist()
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffled(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        return parts[0]

    return _instruction(indices, [indices, low, high], emit)


@intrinsic
def look_up_16(typing: Any, indices: Any, array: Any, index: Any) -> tuple:
    """For 32 bytes, the entries that their low bits pick from `array[index]` on; 0 from 128 up."""

    def emit(builder: Any, indices: Any, data: Any, at: Any) -> Any:
        if not HAS_SMALL_TABLES:
            return indices  # Compiled into a branch that never runs.
        kind = indices.type
        table = builder.load(_pointer(builder, data, at, ir.VectorType(kind.element, 16)), align=1)
        shuffle = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * 2), "llvm.x86.avx2.pshuf.b"
        )
        return builder.call(shuffle, [_shuffled(builder, table, table, [*range(16)] * 2), indices])

    return _instruction(indices, [indices, array, types.intp], emit)


@intrinsic
def trailing_zeros(typing: Any, integer: Any) -> tuple:
    """The position of the lowest set bit of an integer that is not zero."""
    return _instruction(integer, [integer], lambda builder, x: builder.cttz(x, ir.IntType(1)(1)))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> tuple:
    """Start loading a line into the second-level cache. Any index is safe."""

    def emit(builder: Any, data: Any, at: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = _pointer(builder, data, at, ir.IntType(8))
        builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])

    return _instruction(types.none, [array, types.intp], emit)


@intrinsic
def add_product(typing: Any, total: Any, a: Any, b: Any) -> tuple:
    """`total + a * b`, with the lanes read as float32. So are they in the three that follow.

    A float that is not negative orders like its bits, so `>` holds for those.
    """
    return _instruction(total, [total, a, b], _on_floats(_fused))


@intrinsic
def minus(typing: Any, a: Any, b: Any) -> tuple:
    return _instruction(a, [a, b], _on_floats(lambda builder, a, b: builder.fsub(a, b)))


@intrinsic
def lesser(typing: Any, a: Any, b: Any) -> tuple:
    return _instruction(a, [a, b], _on_floats(_picking("<")))


@intrinsic
def greater(typing: Any, a: Any, b: Any) -> tuple:
    return _instruction(a, [a, b], _on_floats(_picking(">")))


def _on_floats(emit: Callable) -> Callable:
    def on_bits(builder: Any, *values: Any) -> Any:
        bits = values[0].type
        floats = ir.VectorType(ir.FloatType(), bits.count)
        operands = [builder.bitcast(_as(builder, value, bits), floats) for value in values]
        return builder.bitcast(emit(builder, *operands), bits)

    return on_bits


def _fused(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def _picking(comparison: str) -> Callable:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _define(operation: Callable, instruction: str) -> None:
    compares = not instruction[0].isalpha()

    @extending.type_callable(operation)
    def infer(context: Any) -> Callable:
        def result(a: Any, b: Any) -> Any:
            if not isinstance(a, _Vector):
                return None
            return _Vector(1, a.lanes) if compares else a

        return result

    @extending.lower_builtin(operation, _Vector, _Vector)
    @extending.lower_builtin(operation, _Vector, types.Integer)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = values[0], _as(builder, values[1], values[0].type)
        if compares:
            return builder.icmp_unsigned(instruction, a, b)
        return getattr(builder, instruction)(a, b)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
_define(operator.eq, "==")
_define(operator.gt, ">")
