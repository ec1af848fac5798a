"""SIMD vectors of float32 for numba, in portable LLVM: the compiler picks each CPU's instructions.

numba's own vectoriser cannot keep a running sum of many lanes in registers across a loop.
Offsets are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

SCAN = 8
"""How many values `append_nonzero` looks at."""

SET_BITS = np.array(
    [sorted(range(SCAN), key=lambda bit: not mask >> bit & 1) for mask in range(1 << SCAN)],
    np.int32,
)
"""For each byte, the places of its set bits, then the others."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


def width(lanes: int) -> np.void:
    """A value whose type carries a number of lanes, so that numba compiles once for each."""
    return np.zeros((), [("lanes", np.uint8, (lanes,))])[()]


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    zeros = ir.Constant(ir.VectorType(_INT, lanes), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, zeros)


@intrinsic
def load(typing: Any, lanes: Any, array: Any, offset: Any) -> Any:
    """The values from `offset` on; `lanes` comes from `width`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args[1:], lanes.size), align=4)

    return Vector(lanes.size)(lanes, array, types.intp), generate


@intrinsic
def store(typing: Any, vector: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[0], _pointer(context, builder, array, *args[1:], vector.lanes), align=4)

    return types.void(vector, array, types.intp), generate


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, array: Any, offset: Any) -> Any:
    """total + factor · array[offset:]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = builder.load(_pointer(context, builder, array, *args[2:], total.lanes), align=4)
        kind = ir.FunctionType(row.type, [row.type] * 3)
        fused = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.fmuladd.v{total.lanes}f32"
        )
        return builder.call(fused, [_splat(builder, args[1], total.lanes), row, args[0]])

    return total(total, types.float32, array, types.intp), generate


@intrinsic
def append_nonzero(
    typing: Any, x: Any, offset: Any, first: Any, table: Any, places: Any, values: Any, count: Any
) -> Any:
    """Append the non-zero ones of SCAN values, and their places from `first`, without a branch.

    `table` is SET_BITS. It writes SCAN entries whatever it finds, and returns the new count.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = builder.load(_pointer(context, builder, x, args[0], args[1], SCAN), align=4)
        nonzero = builder.fcmp_unordered("!=", found, ir.Constant(found.type, None))
        mask = builder.zext(builder.bitcast(nonzero, ir.IntType(SCAN)), args[6].type)
        row = builder.mul(mask, mask.type(SCAN))
        order = builder.load(_pointer(context, builder, table, args[3], row, SCAN), align=4)
        packed = ir.Constant(found.type, None)
        for lane in map(_INT, range(SCAN)):
            value = builder.extract_element(found, builder.extract_element(order, lane))
            packed = builder.insert_element(packed, value, lane)
        numbered = builder.add(order, _splat(builder, args[2], SCAN))
        builder.store(numbered, _pointer(context, builder, places, args[4], args[6], SCAN), align=4)
        builder.store(packed, _pointer(context, builder, values, args[5], args[6], SCAN), align=4)
        return builder.add(args[6], builder.ctpop(mask))

    return types.intp(x, types.intp, types.int32, table, places, values, types.intp), generate
