"""A convolution that does work only for the inputs that are not zero.

The input is channels-last. For each row of the output, the non-zero inputs of the `height` rows
that it sees are listed column by column, so every output pixel's window is one run of the list.
The list is cut into cells of equal span, so that a pass can take the part of each window whose
weights fit in the cache.

Fetching weights is the limit, so images go in pairs, one from each half of the batch. Those are two
steps of the same picture, which mostly fire in the same places, and one fetch serves both. The
zeros that a partner brings leave an image's sums exactly as they would be alone.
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


Lists = tuple[ndarray, ndarray, ndarray]
"""Each event's place, counted from its row's first cell, and its value in each image of the pair."""


@compiled
def _to_partner(image: int, images: int) -> int:
    """The middle one of an odd number is its own partner."""
    half = (images + 1) // 2
    return half if image + half < images else 0


@compiled
def list_events(x: ndarray, window: Window, table: ndarray, starts: ndarray, lists: Lists) -> None:
    """`starts` is [pairs, output rows, cells + 1]."""
    images, rows, columns, channels = x.shape
    places, values, partners = lists
    cell, flat = window.cell, x.reshape(-1)
    whole = cell - cell % SCAN
    count = 0
    for image in range(len(starts)):
        apart = _to_partner(image, images) * rows * columns * channels
        for out_y in range(starts.shape[1]):
            marks, top = starts[image, out_y], out_y * window.stride_y - window.padding_y
            place = mark = 0
            for column in range(-window.padding_x, columns + window.padding_x):
                for row in range(top, top + window.height):
                    inside = 0 <= row < rows and 0 <= column < columns
                    at = ((image * rows + row) * columns + column) * channels
                    for _ in range(channels // cell):
                        marks[uintp(mark)] = count
                        for n in range(0, whole * inside, SCAN):
                            both = (at + n, at + n + apart)
                            count = append_nonzero(flat, both, place + n, table, lists, count)
                        for n in range(whole, cell * inside):
                            end = uintp(count)
                            values[end], partners[end] = flat[at + n], flat[at + n + apart]
                            places[end] = place + n
                            count += (values[end] != 0) | (partners[end] != 0)
                        mark, place, at = mark + 1, place + cell, at + cell
            marks[uintp(mark)] = count


@compiled
def add_events(
    lanes: np.void,
    window: Window,
    cells_per_pass: int,
    starts: ndarray,
    lists: Lists,
    weights: ndarray,
    bias: ndarray,
    out: ndarray,
) -> None:
    """`weights` is [tiles, window, lanes]. The last tile overlaps the one before it."""
    tiles, span, size = len(weights), weights.shape[1], len(lanes["lanes"])  # known when compiled
    images, rows, columns, outputs = out.shape
    places, values, partners = lists
    cells = span // window.cell
    hop = cells // window.width * window.stride_x
    for tile in range(tiles):
        first = min(tile * size, outputs - size)
        for low in range(0, cells, cells_per_pass):
            high, at = min(low + cells_per_pass, cells), first
            for image in range(len(starts)):
                apart = _to_partner(image, images) * rows * columns * outputs
                for marks in starts[image]:
                    for left in range(0, columns * hop, hop):
                        one = load(lanes, out, at) if low else load(lanes, bias, first)
                        other = load(lanes, out, at + apart) if low else one
                        origin = (tile * span - left * window.cell) * size
                        begin, end = marks[uintp(left + low)], marks[uintp(left + high)]
                        for event in range(uintp(begin), uintp(end)):
                            row = load(lanes, weights, origin + places[event] * size)
                            one = add_scaled(one, values[event], row)
                            other = add_scaled(other, partners[event], row)
                        store(one, out, at)
                        store(other, out, at + apart)
                        at += outputs
