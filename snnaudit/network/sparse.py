"""A float64 convolution that skips zeros. torch's copies every window, and multiplies them all."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy import ndarray

from snnaudit.compiling import compiled_in_place, unsigned

LANES = 32
"""How many outputs are summed at once, in registers."""

_intrinsic: Any = extending.intrinsic


def convolve(
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    out: ndarray,
) -> None:
    """Fill `out`. It and `x` are contiguous, as [frames, channels, height, width]."""
    frames, channels, height, width = x.shape
    marks = np.empty((frames, height, width + 1), np.intp)
    size = np.count_nonzero(x != 0) + 1
    places, values = np.empty(size, np.int32), np.empty(size)
    _list_nonzero(x, marks, places, values)
    rows, start, sums = _rows(*weight.shape[2:], channels), _rows(), _rows(out.shape[3])
    for first in range(0, len(weight), LANES):
        tile = weight[first : first + LANES]
        rows[..., : len(tile)] = tile.transpose(2, 3, 1, 0)
        start[: len(tile)] = bias[first : first + LANES]
        _weigh(marks, places, values, rows, start, stride, padding, sums, out, first)


def _rows(*shape: int) -> ndarray:
    """torch starts its memory on a cache line, and a load across two lines costs double."""
    return torch.zeros(*shape, LANES, dtype=torch.float64).numpy()


@compiled_in_place
def _list_nonzero(x: ndarray, marks: ndarray, places: ndarray, values: ndarray) -> None:
    """Pixel by pixel. `marks` gets where each starts; a place is counted from its line's start."""
    frames, channels, height, width = x.shape
    count = unsigned(0)
    for frame in range(frames):
        for line in range(height):
            for column in range(width):
                marks[frame, line, column] = count
                for channel in range(channels):
                    value = x[frame, channel, line, column]
                    places[count], values[count] = column * channels + channel, value
                    count += unsigned(value != 0)
            marks[frame, line, width] = count


@compiled_in_place
def _weigh(
    marks: ndarray,
    places: ndarray,
    values: ndarray,
    rows: ndarray,
    start: ndarray,
    stride: tuple[int, int],
    padding: tuple[int, int],
    sums: ndarray,
    out: ndarray,
    first: int,
) -> None:
    """Fill the channels of `out` from `first` on. `sums` is room for one line of them."""
    frames, outputs, lines, columns = out.shape
    height, width = marks.shape[1], marks.shape[2] - 1
    tall, wide, channels, _ = rows.shape
    for frame in range(frames):
        for line in range(lines):
            for column in range(columns):
                for lane in range(LANES):
                    sums[column, lane] = start[lane]
            top = line * stride[0] - padding[0]
            for tap in range(max(-top, 0), min(tall, height - top)):
                for column in range(columns):
                    left = column * stride[1] - padding[1]
                    low = marks[frame, top + tap, min(max(left, 0), width)]
                    high = marks[frame, top + tap, min(max(left + wide, 0), width)]
                    offset = (tap * wide - left) * channels
                    _add_rows(sums, column, rows, offset, places, values, low, high)
            for lane in range(min(LANES, outputs - first)):
                for column in range(columns):
                    out[frame, first + lane, line, column] = sums[column, lane]


@_intrinsic
def _add_rows(
    typing: Any,
    sums: Any,
    at: Any,
    rows: Any,
    offset: Any,
    places: Any,
    values: Any,
    low: Any,
    high: Any,
) -> Any:
    """sums[at] += values[n] · rows[offset + places[n]], for each n from `low` up to `high`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row, index, fused = ir.VectorType(ir.DoubleType(), LANES), args[1].type, ["contract"]

        def item(array: int, number: Any, kind: Any = None) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.gep(builder.bitcast(data, kind.as_pointer()) if kind else data, [number])

        total = cgutils.alloca_once_value(builder, builder.load(item(0, args[1], row), align=8))
        with cgutils.for_range(builder, args[7], start=args[6]) as loop:
            place = builder.add(args[3], builder.sext(builder.load(item(4, loop.index)), index))
            value = builder.insert_element(row(None), builder.load(item(5, loop.index)), index(0))
            spread = builder.shuffle_vector(
                value, value, ir.VectorType(ir.IntType(32), LANES)(None)
            )
            product = builder.fmul(spread, builder.load(item(2, place, row), align=8), flags=fused)
            builder.store(builder.fadd(builder.load(total), product, flags=fused), total)
        builder.store(builder.load(total), item(0, args[1], row), align=8)

    return types.void(sums, at, rows, offset, places, values, low, high), generate
