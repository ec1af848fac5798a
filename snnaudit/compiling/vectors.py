"""SIMD vectors for numba, in portable LLVM: the compiler picks each CPU's instructions.

numba's own vectoriser cannot keep a running sum of many lanes in registers across a loop.
Offsets are not checked.
"""

from collections.abc import Callable
from math import gcd
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.datamodel import default_manager
from numba.extending import models, register_model

from snnaudit.compiling import named

_FEATURES: Any = config.CPU_FEATURES  # type: ignore[attr-defined]
REGISTER = 16 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 8
"""The kernels count on sixteen registers of this many float32, or the like."""
ABREAST = 32
"""So many neurons go through all steps together, with their state in registers."""
INT, FLOAT = ir.IntType(32), ir.FloatType()

intrinsic: Any = extending.intrinsic
"""Its stubs do not know that callers leave out the first argument."""


class Vector(types.Type):
    """Held in equal parts, since LLVM keeps only powers of two in vector registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes, self.part = dtype, lanes, gcd(lanes, 128)
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        part = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.part)
        super().__init__(manager, kind, ir.ArrayType(part, kind.lanes // kind.part))


def width(lanes: int) -> Any:
    return named("lanes", lanes)


def widest(values: int, most: int = ABREAST) -> Any:
    """The largest power of two that `values` fill, up to `most`."""
    return width(1 << min(values, most).bit_length() - 1)


def address_of(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def load_at(builder: Any, vector: Vector, address: Any) -> Any:
    part = ir.VectorType(default_manager[vector.dtype].get_value_type(), vector.part)
    places = _parts_at(builder, ir.ArrayType(part, vector.lanes // vector.part), address)
    return cgutils.pack_array(builder, [builder.load(place, align=1) for place in places])


def store_at(builder: Any, vector: Any, address: Any) -> None:
    for part, place in enumerate(_parts_at(builder, vector.type, address)):
        builder.store(builder.extract_value(vector, part), place, align=1)


def multiply_add(builder: Any, total: Any, factor: Any, row: Any) -> Any:
    """total + factor · row, where `factor` is a number or a vector."""
    part = total.type.element
    if not isinstance(factor.type, ir.ArrayType):
        factor = spread(builder, factor, total.type)

    def on_part(sums: Any, factors: Any, values: Any) -> Any:
        if part.element != FLOAT:
            return builder.add(sums, builder.mul(factors, values))
        if values.type != part:
            is_byte = values.type.element.width == 8
            values = (builder.uitofp if is_byte else builder.sitofp)(values, part)
        return called("fmuladd", builder, factors, values, sums)

    return by_part(builder, on_part, total, factor, row)


def spread(builder: Any, number: Any, parts: Any) -> Any:
    """In every lane."""
    empty = ir.Constant(parts.element, None)
    firsts = ir.Constant(ir.VectorType(INT, parts.element.count), None)
    part = builder.shuffle_vector(builder.insert_element(empty, number, INT(0)), empty, firsts)
    return cgutils.pack_array(builder, [part] * parts.count)


def called(name: str, builder: Any, *parts: Any, result: Any = None) -> Any:
    """One of LLVM's own functions, on parts of one type."""
    part = parts[0].type
    kind = ir.FunctionType(result or part, [part] * len(parts))
    name = f"llvm.{name}.v{part.count}{part.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), parts)


def hidden(builder: Any, value: Any) -> Any:
    """`value` in a register, where the optimiser cannot tell how it came about."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)


def _parts_at(builder: Any, parts: Any, address: Any) -> list[Any]:
    first = builder.bitcast(address, parts.element.as_pointer())
    return [builder.gep(first, [INT(part)]) for part in range(parts.count)]


def by_part(builder: Any, operation: Callable[..., Any], *vectors: Any) -> Any:
    parts = zip(*(cgutils.unpack_tuple(builder, vector) for vector in vectors), strict=True)
    return cgutils.pack_array(builder, [operation(*operands) for operands in parts])


@intrinsic
def load(typing: Any, lanes: Any, array: Any, offset: Any) -> Any:
    """The values from `offset` on; `lanes` comes from `width`."""
    vector = Vector(array.dtype, lanes.size)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return load_at(builder, vector, address_of(context, builder, array, *args[1:]))

    return vector(lanes, array, types.intp), generate


@intrinsic
def store(typing: Any, vector: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        store_at(builder, args[0], address_of(context, builder, array, *args[1:]))

    return types.void(vector, array, types.intp), generate


@intrinsic
def zeros(typing: Any, lanes: Any, like: Any) -> Any:
    """Of the type of the array `like`."""
    kind = Vector(like.dtype, lanes.size)
    return kind(lanes, like), lambda context, *_: ir.Constant(context.get_value_type(kind), None)


@intrinsic
def add_product(typing: Any, total: Any, factor: Any, row: Any) -> Any:
    """total + factor · row. A float total takes bytes or int16 too. An integer total wraps."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return multiply_add(builder, *args)

    return total(total, total.dtype, row), generate


@intrinsic
def merge(typing: Any, total: Any, values: Any, adds: Any) -> Any:
    """The larger if `adds` is None, else the sum. Whole numbers are unsigned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def on_part(old: Any, new: Any) -> Any:
            is_real = total.dtype == types.float32
            if adds != types.none:
                return (builder.fadd if is_real else builder.add)(old, new)
            compare = builder.fcmp_ordered if is_real else builder.icmp_unsigned
            return builder.select(compare(">", new, old), new, old)

        return by_part(builder, on_part, *args[:2])

    return total(total, total, adds), generate


@intrinsic
def opaque(typing: Any, index: Any) -> Any:
    """`index`, unseen by the optimiser. Unrolling a short loop adds branches that mispredict."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return hidden(builder, args[0])

    return index(index), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch a cache line for reading. Any address will do."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(address_of(context, builder, array, *args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, INT(0), INT(3), INT(1)])

    return types.void(array, types.intp), generate
