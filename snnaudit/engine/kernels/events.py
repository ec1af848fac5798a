"""A convolution that does work only for the inputs that are not zero.

The input is channels-last. For each row of the output, the non-zero inputs of the `height` rows
that it sees are listed column by column, so every output pixel's window is one run of the list.
The list is cut into cells of equal span, so that a pass can take the part of each window whose
weights fit in the cache.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp
from numpy import ndarray

from snnaudit.engine.kernels.compiling import compiled
from snnaudit.engine.kernels.vectors import SCAN, add_scaled, append_nonzero, load, store


class Window(NamedTuple):
    height: int
    width: int
    stride_y: int
    stride_x: int
    padding_y: int
    padding_x: int
    cell: int
    """Channels to a cell; it divides their number."""


@compiled
def list_events(
    x: ndarray, window: Window, table: ndarray, starts: ndarray, places: ndarray, values: ndarray
) -> None:
    """`starts` is [images, output rows, cells + 1]; a place counts from its row's first cell."""
    images, rows, columns, channels = x.shape
    cell = window.cell
    whole = cell - cell % SCAN
    flat = x.reshape(-1)
    count = 0
    for image in range(images):
        for out_y in range(starts.shape[1]):
            marks = starts[image, out_y]
            place = mark = 0
            for column in range(-window.padding_x, columns + window.padding_x):
                top = out_y * window.stride_y - window.padding_y
                for row in range(top, top + window.height):
                    inside = 0 <= row < rows and 0 <= column < columns
                    at = ((image * rows + row) * columns + column) * channels
                    for _ in range(channels // cell):
                        marks[uintp(mark)] = count
                        if inside:
                            for n in range(0, whole, SCAN):
                                count = append_nonzero(
                                    flat, at + n, place + n, table, places, values, count
                                )
                            for n in range(whole, cell):
                                value = flat[uintp(at + n)]
                                places[uintp(count)], values[uintp(count)] = place + n, value
                                count += value != 0
                        mark, place, at = mark + 1, place + cell, at + cell
            marks[uintp(mark)] = count


@compiled
def add_events(
    lanes: np.void,
    window: Window,
    cells_per_pass: int,
    starts: ndarray,
    places: ndarray,
    values: ndarray,
    weights: ndarray,
    bias: ndarray,
    out: ndarray,
) -> None:
    """`weights` is [tiles, window, lanes]. The last tile overlaps the one before it."""
    tiles, span, size = weights.shape
    outputs, columns = out.shape[-1], out.shape[-2]
    cells = span // window.cell
    hop = cells // window.width * window.stride_x
    bands = starts.reshape(-1, starts.shape[-1])
    for tile in range(tiles):
        first = min(tile * size, outputs - size)
        for low in range(0, cells, cells_per_pass):
            high = min(low + cells_per_pass, cells)
            at = first
            for band in range(len(bands)):
                marks = bands[band]
                for left in range(0, columns * hop, hop):
                    total = load(lanes, out, at) if low else load(lanes, bias, first)
                    origin = (tile * span - left * window.cell) * size
                    begin, end = marks[uintp(left + low)], marks[uintp(left + high)]
                    for event in range(uintp(begin), uintp(end)):
                        row = origin + places[event] * size
                        total = add_scaled(total, values[event], weights, row)
                    store(total, out, at)
                    at += outputs
