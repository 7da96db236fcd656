"""Runs layers of a network on a strip of rows that never leaves the processor's first cache.

A unit holds one value for each row of the strip, in vector lanes. So a row's result does not
depend on the other rows, to the last digit.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from zoo.runtime.jit import njit

# Four units of three vectors, their input and one weight fill the 16 registers of AVX2.
UNITS, _PARTS, _WIDTH = 4, 3, 8
LANES = _PARTS * _WIDTH
_VECTOR = ir.VectorType(ir.FloatType(), _WIDTH)
intrinsic: Any = extending.intrinsic


@intrinsic
def _four_units(_: Any, units: Any, weights: Any, *whole_numbers: Any) -> Any:
    """Set four units from `count` others. The weights are four biases, then four for each input."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unit_data, weight_data = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:2], values[:2], strict=True)
        )
        first, source, count, target, rectified, skip, skip_step, pooled = cgutils.unpack_tuple(
            builder, values[2]
        )
        whole, zero = first.type, _VECTOR([0.0] * _WIDTH)

        def vector(start: Any, offset: Any, part: int) -> Any:
            unit = builder.mul(builder.add(start, offset), whole(LANES))
            place = builder.gep(unit_data, [builder.add(unit, whole(part * _WIDTH))])
            return builder.bitcast(place, _VECTOR.as_pointer())

        def weight(row: Any, output: int) -> Any:
            place = builder.add(builder.mul(row, whole(UNITS)), builder.add(first, whole(output)))
            value = builder.load(builder.gep(weight_data, [place]))
            lane = builder.insert_element(zero, value, whole(0))
            return builder.shuffle_vector(lane, zero, ir.VectorType(ir.IntType(32), _WIDTH)(None))

        def larger_if(flag: Any, value: Any, other: Any) -> Any:
            larger = builder.select(builder.fcmp_ordered(">", value, other), value, other)
            return builder.select(cgutils.is_true(builder, flag), larger, value)

        sums = {
            (output, part): cgutils.alloca_once_value(builder, weight(whole(0), output))
            for output in range(UNITS)
            for part in range(_PARTS)
        }
        with cgutils.for_range(builder, count) as loop:
            for (output, part), total in sums.items():
                factor = weight(builder.add(loop.index, whole(1)), output)
                inputs = builder.load(vector(source, loop.index, part))
                product = builder.fmul(inputs, factor, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for (output, part), total in sums.items():
            added = builder.load(vector(skip, builder.mul(skip_step, whole(output)), part))
            value = builder.fadd(larger_if(rectified, builder.load(total), zero), added)
            place = vector(target, whole(output), part)
            builder.store(larger_if(pooled, value, builder.load(place)), place)

    return types.none(units, weights, types.StarArgTuple.from_types(whole_numbers)), generate


@njit(nogil=True, cache=True)
def run(
    inputs: np.ndarray,
    first_input: int,
    steps: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`inputs` and `outputs` are as (column, row). `units` are aligned, and end in the outputs."""
    for start in range(0, inputs.shape[1], LANES):
        rows = min(LANES, inputs.shape[1] - start)
        for column in range(len(inputs)):
            for row in range(rows):
                units[first_input + column, row] = inputs[column, start + row]
        for i in range(len(steps)):
            first, source, count, target = steps[i, 0], steps[i, 1], steps[i, 2], steps[i, 3]
            rectified, skip, skip_step, pooled = steps[i, 4], steps[i, 5], steps[i, 6], steps[i, 7]
            _four_units(
                units, weights, first, source, count, target, rectified, skip, skip_step, pooled
            )
        for column in range(len(outputs)):
            for row in range(rows):
                outputs[column, start + row] = units[len(units) - len(outputs) + column, row]
