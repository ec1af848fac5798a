"""SIMD vectors of float32 for numba, in portable LLVM: the compiler picks each CPU's instructions.

numba's own vectoriser cannot keep a running sum of many lanes in registers across a loop.
Offsets are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

SCAN = 8
"""How many values `append_nonzero` looks at."""

SET_BITS = np.array(
    [sorted(range(SCAN), key=lambda bit: not mask >> bit & 1) for mask in range(1 << SCAN)],
    np.int32,
)
"""For each byte, the places of its set bits, then the others."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)

intrinsic: Any = extending.intrinsic
"""Its stubs do not know that callers leave out the first argument."""


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


def width(lanes: int) -> Any:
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
        return builder.load(
            _pointer(context, builder, array, args[1], args[2], lanes.size), align=4
        )

    return Vector(lanes.size)(lanes, array, types.intp), generate


@intrinsic
def store(typing: Any, vector: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[0], _pointer(context, builder, array, args[1], args[2], vector.lanes), align=4
        )

    return types.void(vector, array, types.intp), generate


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, row: Any) -> Any:
    """total + factor · row"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = (
            ir.FunctionType(args[0].type, [args[0].type] * 3),
            f"llvm.fmuladd.v{row.lanes}f32",
        )
        fused = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(fused, [_splat(builder, args[1], row.lanes), args[2], args[0]])

    return total(total, types.float32, row), generate


@intrinsic
def append_nonzero(
    typing: Any, x: Any, offsets: Any, first: Any, table: Any, lists: Any, count: Any
) -> Any:
    """Of SCAN values at each of two offsets, append the pairs that are not both zero.

    `lists` takes their places, counted from `first`, and the two values. `table` is SET_BITS.
    Having no branch, it writes SCAN entries whatever it finds. Returns the new count.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def vector_at(kind: Any, array: Any, offset: Any) -> Any:
            return _pointer(context, builder, kind, array, offset, SCAN)

        offsets, targets = (cgutils.unpack_tuple(builder, args[n]) for n in (1, 4))
        pair = [builder.load(vector_at(x, args[0], offset), align=4) for offset in offsets]
        zeros = ir.Constant(pair[0].type, None)
        nonzero = builder.or_(*(builder.fcmp_unordered("!=", found, zeros) for found in pair))
        mask = builder.zext(builder.bitcast(nonzero, ir.IntType(SCAN)), args[5].type)
        order = builder.load(vector_at(table, args[3], builder.mul(mask, mask.type(SCAN))), align=4)
        places = builder.add(order, _splat(builder, args[2], SCAN))
        columns = [places, *(_permuted(builder, found, order) for found in pair)]
        for kind, target, column in zip(lists, targets, columns, strict=True):
            builder.store(column, vector_at(kind, target, args[5]), align=4)
        return builder.add(args[5], builder.ctpop(mask))

    both = types.UniTuple(types.intp, 2)
    return types.intp(x, both, types.int32, table, lists, types.intp), generate


def _permuted(builder: Any, values: Any, order: Any) -> Any:
    result = ir.Constant(values.type, None)
    for lane in map(_INT, range(SCAN)):
        value = builder.extract_element(values, builder.extract_element(order, lane))
        result = builder.insert_element(result, value, lane)
    return result
