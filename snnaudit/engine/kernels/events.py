"""A convolution that does work only for the inputs that are not zero.

Inputs are scanned in chunks of SCAN channels, in an order in which every output pixel's window is
one run of chunks. Each non-zero input becomes an event, which adds its row of weights to the sums.

Fetching weights is the limit, so images go in pairs, one from each half of the batch. Those are two
steps of the same picture, which mostly fire in the same places, and one fetch serves both. The
zeros that a partner brings leave an image's sums exactly as they would be alone.
"""

import numpy as np
from numpy import ndarray

from snnaudit.compiling import compiled, unsigned
from snnaudit.engine.kernels.vectors import SCAN, add_scaled, append_nonzero, load, store

PADDING = -1

Lists = tuple[ndarray, ndarray, ndarray]
"""Each event's place in the scan, and its value in each image of the pair."""


@compiled
def _partner(image: int, images: int) -> int:
    """The middle one of an odd number is its own partner."""
    other = image + (images + 1) // 2
    return other if other < images else image


@compiled
def list_events(x: ndarray, chunks: ndarray, table: ndarray, starts: ndarray, lists: Lists) -> None:
    """`chunks` are offsets into an image, or PADDING. `starts` gets each one's first event."""
    images, size = x.shape
    count = 0
    for image in range(len(starts)):
        one, other, marks = image * size, _partner(image, images) * size, starts[image]
        for n in range(len(chunks)):
            marks[n], at = count, chunks[n]
            if at != PADDING:
                count = append_nonzero(x, (one + at, other + at), n * SCAN, table, lists, count)
        marks[-1] = count


@compiled
def add_events(
    lanes: np.void,
    windows: ndarray,
    chunks_per_pass: int,
    starts: ndarray,
    lists: Lists,
    weights: ndarray,
    bias: ndarray,
    out: ndarray,
) -> None:
    """`windows` has each output pixel's first chunk, and `weights` is [tiles, window, lanes].

    A pass takes the part of a tile that fits in the cache. The last tile may overlap another.
    """
    tiles, span, size = len(weights), weights.shape[1], len(lanes["lanes"])
    images, pixels, outputs = out.shape
    places, values, partners = lists
    for tile in range(tiles):
        first = min(tile * size, outputs - size)
        for low in range(0, span // SCAN, chunks_per_pass):
            high = min(low + chunks_per_pass, span // SCAN)
            for image in range(len(starts)):
                at, marks = image * pixels * outputs + first, starts[image]
                apart = (_partner(image, images) - image) * pixels * outputs
                for pixel in range(pixels):
                    one = load(lanes, out, at) if low else load(lanes, bias, first)
                    other = load(lanes, out, at + apart) if low else one
                    window = windows[pixel]
                    origin = (tile * span - window * SCAN) * size
                    begin, end = marks[unsigned(window + low)], marks[unsigned(window + high)]
                    for event in range(unsigned(begin), unsigned(end)):
                        row = load(lanes, weights, origin + places[event] * size)
                        one = add_scaled(one, values[event], row)
                        other = add_scaled(other, partners[event], row)
                    store(one, out, at)
                    store(other, out, at + apart)
                    at += outputs
