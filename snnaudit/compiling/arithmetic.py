"""Python's operators, and a few functions, on every lane of a `Vector`.

Unlike numba's numbers, lanes are never widened: integers wrap, and each float operation rounds.
A plain number beside a vector is cast to its type. A comparison gives a vector of booleans.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from snnaudit.compiling.vectors import Vector, by_part, called, intrinsic, spread

NUMBERS = (types.Number, types.Boolean)


def _define(function: Any, operands: int, emit: Callable[..., Any], *, tests: bool = False) -> None:
    """`emit` takes a builder, and one part of each operand."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            if len(args) == operands and (vector := _common(args)):
                return signature(Vector(types.boolean, vector.lanes) if tests else vector, *args)
            return None

    def generate(context: Any, builder: Any, called_as: Any, args: Any) -> Any:
        vectors = _as_vectors(context, builder, called_as.args, args)
        return by_part(builder, partial(emit, builder), *vectors)

    infer_global(function, types.Function(Template))
    for kinds in product((Vector, *NUMBERS), repeat=operands):
        if Vector in kinds:
            lower_builtin(function, *kinds)(generate)


def _common(kinds: Any) -> Any:
    others = {kind for kind in kinds if not isinstance(kind, NUMBERS)}
    return vector if len(others) == 1 and isinstance(vector := others.pop(), Vector) else None


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    vector = _common(kinds)
    parts = context.get_value_type(vector)
    return [
        value
        if kind == vector
        else spread(builder, context.cast(builder, value, kind, vector.dtype), parts)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _is_whole(part: Any) -> bool:
    return isinstance(part.element, ir.IntType)


def _instruction(whole: str, real: str, builder: Any, *parts: Any) -> Any:
    return getattr(builder, whole if _is_whole(parts[0].type) else real)(*parts)


def _compare(sign: str, builder: Any, left: Any, right: Any) -> Any:
    if _is_whole(left.type):
        return builder.icmp_signed(sign, left, right)
    return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, left, right)


def _choose(sign: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.select(_compare(sign, builder, second, first), second, first)


def _absolute(builder: Any, part: Any) -> Any:
    if _is_whole(part.type):
        return _choose(">", builder, part, builder.neg(part))
    return called("fabs", builder, part)


def _function(operands: int, emit: Callable[..., Any]) -> Any:
    def function(*vectors: Any) -> Any:
        raise NotImplementedError("only a kernel can call this")

    _define(function, operands, emit)
    return function


for _operator, _names in {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: ("", "fdiv"),
    operator.and_: ("and_", ""),
    operator.or_: ("or_", ""),
    operator.lshift: ("shl", ""),
    operator.rshift: ("ashr", ""),
}.items():
    _define(_operator, 2, partial(_instruction, *_names))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "ne": "!="}.items():
    _define(getattr(operator, _name), 2, partial(_compare, _sign), tests=True)
_define(abs, 1, _absolute)

smaller, larger = (_function(2, partial(_choose, sign)) for sign in "<>")
"""As Python's `min` and `max`: a NaN is kept if it comes first."""
floor, rint, trunc = (_function(1, partial(called, name)) for name in ("floor", "rint", "trunc"))


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, called_as: Any, args: Any) -> Any:
        choices = _as_vectors(context, builder, called_as.args[1:], args[1:])
        return by_part(builder, builder.select, args[0], *choices)

    return _common((chosen, other))(condition, chosen, other), generate


@intrinsic
def cast(typing: Any, vector: Any, dtype: Any) -> Any:
    """To a numpy type. An integer type truncates a float; past its range, it gives an extreme."""
    old, new = vector.dtype, Vector(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, called_as: Any, args: Any) -> Any:
        part = context.get_value_type(new).element
        grows = new.dtype.bitwidth > getattr(old, "bitwidth", 1)
        signed, to_whole = getattr(old, "signed", False), _is_whole(part)
        if isinstance(old, types.Float):
            real = "fpext" if grows else "fptrunc"
            name = ("fptosi" if new.dtype.signed else "fptoui") if to_whole else real
        elif to_whole:
            name = ("sext" if signed else "zext") if grows else "trunc"
        else:
            name = "sitofp" if signed else "uitofp"
        return by_part(builder, lambda values: getattr(builder, name)(values, part), args[0])

    return new(vector, dtype), generate


@intrinsic
def view(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another numpy type of that size."""
    new = Vector(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, called_as: Any, args: Any) -> Any:
        part = context.get_value_type(new).element
        return by_part(builder, lambda values: builder.bitcast(values, part), args[0])

    return new(vector, dtype), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of all lanes, which are whole numbers."""

    def generate(context: Any, builder: Any, called_as: Any, args: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, args[0])
        lanes = reduce(builder.add, parts)
        return called("vector.reduce.add", builder, lanes, result=lanes.type.element)

    return vector.dtype(vector), generate
