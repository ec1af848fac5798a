"""Convolutions that read every input, a real value or a code, from padded images."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy import ndarray

from snnaudit.compiling import compiled_in_place, unsigned
from snnaudit.compiling.vectors import (
    address_of,
    by_part,
    hidden,
    intrinsic,
    load,
    load_at,
    multiply_add,
    opaque,
    store_at,
    zeros,
)


@compiled_in_place
def pad(x: ndarray, factor: Any, out: ndarray) -> None:
    """x · factor in the middle of `out`, and zeros around it."""
    images, height, length, channels = x.shape
    top, left = (out.shape[1] - height) // 2, (out.shape[2] - length) // 2 * channels
    size, line = length * channels, out.shape[2] * channels
    if x.size == out.size:
        images, height, size = 1, 1, x.size
    source, target, done = x.reshape(-1), out.reshape(-1), 0
    for row in range(images * height + 1):
        start = (row + (2 * (row // height) + 1) * top) * line + left
        start = start if row < images * height else len(target)
        gap, now, inside = target[done:start], source[row * size : (row + 1) * size], target[start:]
        for n in range(len(gap)):
            gap[n] = 0
        for n in range(len(now)):
            inside[n] = type(factor)(now[n]) * factor
        done = start + size


@compiled_in_place
def convolve(
    lanes: np.void,
    group: np.void,
    x: ndarray,
    windows: ndarray,
    places: ndarray,
    weights: ndarray,
    unit: float,
    bias: ndarray,
    block: int,
    by_channel: bool | None,
    out: ndarray,
) -> None:
    """out = bias + unit · Σ rows, for the inputs at `places` after a pixel's entry in `windows`.

    `weights` is [tiles, choices, places, lanes]; the last tile may overlap another. A real input
    weighs its one row, `by_channel` with a value for each lane. A code is the offset of the row
    that it picks. The sums of a `group` of pixels are in registers together, and the inputs of a
    `block` stay in the cache for every tile.
    """
    size, together, (pixels, outputs) = len(lanes["lanes"]), len(group["lanes"]), out.shape
    for low in range(0, pixels, block):
        for tile in range(len(weights)):
            first, rows = min(tile * size, outputs - size), weights[tile, 0]
            for pixel in range(low, min(low + block, pixels), together):
                # The last pixel fills a short group.
                starts = _each(group, windows, pixel, pixels - 1)
                sums, at = _repeated(group, zeros(lanes, weights)), unsigned(0)
                while at < unsigned(len(places)):
                    place = places[at] if by_channel is None else places[at] + first
                    sums = _add_rows(sums, x, starts, place, rows[at], by_channel)
                    at = opaque(at + unsigned(1))
                totals = _scaled(sums, unit, load(lanes, bias, first))
                _store_each(totals, out, pixel * outputs + first, outputs, pixels - 1 - pixel)


def _places(builder: Any, count: int, first: Any, last: Any) -> list[Any]:
    """first, first + 1 and so on, but none past `last`."""
    numbers = [builder.add(first, first.type(n)) for n in range(count)]
    return [builder.select(builder.icmp_signed("<", n, last), n, last) for n in numbers]


@intrinsic
def _each(typing: Any, group: Any, array: Any, first: Any, last: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[1]).data
        places = _places(builder, group.size, *args[2:])
        return cgutils.pack_array(builder, [builder.load(builder.gep(data, [n])) for n in places])

    return types.UniTuple(array.dtype, group.size)(group, array, types.intp, types.intp), generate


@intrinsic
def _repeated(typing: Any, group: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [args[1]] * group.size)

    return types.UniTuple(vector, group.size)(group, vector), generate


@intrinsic
def _add_rows(
    typing: Any, sums: Any, x: Any, starts: Any, place: Any, rows: Any, by_channel: Any
) -> Any:
    """Adds to each start's sum what x[start + place] makes of `rows`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def add(total: Any, start: Any) -> Any:
            address = builder.gep(address_of(context, builder, x, args[1], start), [args[3]])
            if x.dtype != types.float32:
                picked = builder.gep(table, [builder.zext(builder.load(address), args[3].type)])
                plus = builder.fadd if vector.dtype == types.float32 else builder.add
                return by_part(builder, plus, total, load_at(builder, vector, picked))
            is_number = by_channel == types.none
            factor = builder.load(address) if is_number else load_at(builder, vector, address)
            return multiply_add(builder, total, factor, load_at(builder, vector, table))

        vector, data = sums.dtype, context.make_array(rows)(context, builder, args[4]).data
        # Else the optimiser works out each row's address in two steps.
        table = hidden(builder, data)
        pairs = (cgutils.unpack_tuple(builder, args[n]) for n in (0, 2))
        return cgutils.pack_array(builder, list(map(add, *pairs)))

    return sums(sums, x, starts, types.intp, rows, by_channel), generate


@intrinsic
def _scaled(typing: Any, sums: Any, unit: Any, bias: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        each = cgutils.unpack_tuple(builder, args[0])
        totals = [multiply_add(builder, args[2], args[1], total) for total in each]
        return cgutils.pack_array(builder, totals)

    return types.UniTuple(bias, sums.count)(sums, types.float32, bias), generate


@intrinsic
def _store_each(typing: Any, sums: Any, out: Any, offset: Any, step: Any, last: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = builder.gep(context.make_array(out)(context, builder, args[1]).data, [args[2]])
        places = _places(builder, sums.count, args[4].type(0), args[4])
        for total, n in zip(cgutils.unpack_tuple(builder, args[0]), places, strict=True):
            store_at(builder, total, builder.gep(data, [builder.mul(n, args[3])]))

    return types.void(sums, out, types.intp, types.intp, types.intp), generate
