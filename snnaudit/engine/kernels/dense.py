"""Convolutions of real values, channels-last, whose padding is already in the input."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy import ndarray

from snnaudit.compiling import compiled_in_place
from snnaudit.engine.kernels.vectors import intrinsic, load, load_at, multiply_add, store_at


@compiled_in_place
def pad(x: ndarray, unit: float, out: ndarray) -> None:
    """x · unit in the middle of `out`, and zeros around it."""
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
            inside[n] = np.float32(now[n]) * unit
        done = start + size


@compiled_in_place
def convolve(
    lanes: np.void,
    group: np.void,
    x: ndarray,
    windows: ndarray,
    runs: ndarray,
    weights: ndarray,
    bias: ndarray,
    block: int,
    by_channel: bool,
    out: ndarray,
) -> None:
    """A pixel's inputs start at its entry in `windows`, in runs that start `runs` further on.

    `weights` is [tiles, runs, length of a run, lanes]; the last tile may overlap another. Where
    each output has one channel as its input, a run is one tap. The sums of a `group` of pixels are
    in registers together, and the inputs of a `block` stay in the cache for every tile.
    """
    tiles, _, length, _ = weights.shape
    size, together, (pixels, outputs) = len(lanes["lanes"]), len(group["lanes"]), out.shape
    for low in range(0, pixels, block):
        for tile in range(tiles):
            first, rows = min(tile * size, outputs - size), weights[tile]
            for pixel in range(low, min(low + block, pixels), together):
                # The last pixel fills a short group.
                starts = _each(group, windows, pixel, pixels - 1)
                sums, at = _repeated(group, load(lanes, bias, first)), 0
                if by_channel:
                    for run in runs:
                        row = load(lanes, rows, at)
                        sums, at = _add_lanes(sums, x, starts, run + first, row), at + size
                else:
                    for run in runs:
                        for place in range(run, run + length):
                            row = load(lanes, rows, at)
                            sums, at = _add_numbers(sums, x, starts, place, row), at + size
                _store_each(sums, out, pixel * outputs + first, outputs, pixels - 1 - pixel)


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


def _adder(by_lane: bool) -> Any:
    """Adds row · x[start + offset] to each start's sum: one number, or one for each lane."""

    @intrinsic
    def add(typing: Any, sums: Any, x: Any, starts: Any, offset: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data, totals = context.make_array(x)(context, builder, args[1]).data, []
            pairs = (cgutils.unpack_tuple(builder, args[n]) for n in (0, 2))
            for total, start in zip(*pairs, strict=True):
                address = builder.gep(builder.gep(data, [start]), [args[3]])
                factor = load_at(builder, row, address) if by_lane else builder.load(address)
                totals.append(multiply_add(builder, total, factor, args[4]))
            return cgutils.pack_array(builder, totals)

        return sums(sums, x, starts, types.intp, row), generate

    return add


_add_numbers, _add_lanes = _adder(by_lane=False), _adder(by_lane=True)


@intrinsic
def _store_each(typing: Any, sums: Any, out: Any, offset: Any, step: Any, last: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = builder.gep(context.make_array(out)(context, builder, args[1]).data, [args[2]])
        places = _places(builder, sums.count, args[4].type(0), args[4])
        for total, n in zip(cgutils.unpack_tuple(builder, args[0]), places, strict=True):
            store_at(builder, total, builder.gep(data, [builder.mul(n, args[3])]))

    return types.void(sums, out, types.intp, types.intp, types.intp), generate
