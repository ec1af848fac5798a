"""A convolution that does work only for the inputs that are not zero.

The input, a byte for each count of spikes, is scanned in cells of equal size. Each count that is
not zero becomes an event, which adds its row of weights to sums that stay in registers.

Fetching rows is the limit, and two things make it cheaper. A window is summed in passes, each with
so few rows that they stay in the first-level cache while every pixel uses them. And a neuron that
has begun to fire at every step becomes one lasting event, whose row is added once for all of them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy import ndarray

from snnaudit.compiling import compiled, compiled_in_place, inlined, unsigned
from snnaudit.compiling.vectors import (
    ABREAST,
    FLOAT,
    INT,
    add_product,
    address_of,
    intrinsic,
    load,
    opaque,
    prefetch,
    store,
    zeros,
)
from snnaudit.engine.kernels.firing import fire
from snnaudit.engine.kernels.memory import CACHE_LINE

WORD = 64
"""How many inputs are scanned at once. The scan may read one word and a byte past the last."""
SPLIT, BATCH = 2048, 128
"""How many inputs are split into planes, and how many words are scanned, at a time."""
AHEAD = 8
"""How many pixels early a shortcut is fetched."""
ROUND = 4
"""Events are written this many at a time, used or not, so that a few need no branch."""

PLACE = 0xFFFF
"""An event's low half is its place in the scan. The high half is its count, in the weights' type:
a float32 up to 255 has no bits in its low half."""
HIGH_HALVES = {
    np.float32: np.arange(256, dtype=np.float32).view(np.uint32),
    np.int16: np.arange(256, dtype=np.uint32) << 16,
}


@compiled_in_place
def split_lasting(x: ndarray, planes: ndarray) -> None:
    """[steps, inputs] into 2·steps − 1 planes that add up to the same counts.

    Plane 2t holds what begins at step t and lasts to the end, and plane 2t + 1 what is left of t.
    """
    steps, size = x.shape
    for start in range(0, size, SPLIT):
        part = slice(start, start + SPLIT)
        last, lasting = x[-1][part], planes[-1][part]
        for n in range(len(last)):
            lasting[n] = last[n]
        for step in range(steps - 2, -1, -1):
            now, later = x[step][part], planes[2 * step + 2][part]
            lasting, left = planes[2 * step][part], planes[2 * step + 1][part]
            for n in range(len(now)):
                count, after = now[n], later[n]
                kept = min(count, after)
                lasting[n], left[n], later[n] = kept, count - kept, after - kept


@compiled
def list_events(
    x: ndarray,
    words: ndarray,
    lengths: ndarray,
    high_halves: ndarray,
    marks: ndarray,
    events: ndarray,
) -> None:
    """A cell is `words` of these `lengths`, each an offset in `x`. `marks` gets its first event.

    A batch is scanned before it is listed, so that no store waits for a load to learn its address.
    """
    cells, per_cell = words.shape
    batch, one = BATCH // per_cell + 1, unsigned(1)
    masks, count, place = np.empty((batch, per_cell), np.uint64), unsigned(0), unsigned(0)
    for low in range(0, cells, batch):
        first, size = unsigned(low), unsigned(min(batch, cells - low))
        for cell in range(size):
            word = unsigned(0)
            while word < unsigned(per_cell):
                masks[cell, word] = nonzero_bits(x, words[first + cell, word], lengths[word])
                word = opaque(word + one)
        for cell in range(size):
            marks[first + cell] = count
            for word in range(unsigned(per_cell)):
                found, at = masks[cell, word], unsigned(words[first + cell, word])
                end = count + _ones(found)
                while True:
                    for _ in range(ROUND):
                        bit = trailing_zeros(found)
                        events[count] = high_halves[x[at + bit]] | np.uint16(place + bit)
                        count, found = count + one, found & (found - one)
                    if not found:
                        break
                count, place = end, place + unsigned(lengths[word])
    marks[cells] = count


@compiled_in_place
def add_events(
    lanes: np.void,
    windows: ndarray,
    passes: ndarray,
    sizes: tuple[int, int, int, int, int],
    marks: ndarray,
    events: ndarray,
    weights: ndarray,
    unit: float,
    bias: ndarray,
    shortcut: ndarray | None,
    sums: ndarray,
    firing: Any,
    out: ndarray,
) -> None:
    """out = bias + unit · Σ count · row + shortcut, for each step, pixel and output.

    `windows` has each pixel's first cell, and `passes` how far from it each pass starts. `weights`
    is [tiles, passes, rows, lanes]; the last tile may overlap another. `sums` is room for `block`
    pixels of one tile. With `firing`, they go to neurons instead of `out`: it holds the spikes,
    room for a block of them, and the rest of what `fire` takes.
    """
    cell_size, span, plane, block, steps = sizes
    size, pixels, outputs = len(lanes["lanes"]), len(windows), len(bias)
    listed, line = (marks, events, cell_size, span), CACHE_LINE // weights.itemsize
    for low in range(0, pixels, block):
        count = min(block, pixels - low)
        for tile in range(len(weights)):
            first = min(tile * size, outputs - size)
            # Where the block starts, and how far apart its steps and its pixels lie.
            in_sums = (0, max(count * size, ABREAST), size)
            in_out = (low * outputs + first, pixels * outputs, outputs)
            for number in range(len(passes)):
                goes_out = shortcut is None and firing is None and number == len(passes) - 1
                source, read = (sums, in_sums) if number else (bias, (first, 0, 0))
                target, write = (out, in_out) if goes_out else (sums, in_sums)
                # Each pixel fetches a share of the next pass's rows, which follow these.
                rows = weights[tile, number]
                ahead, lines = rows.size, rows.size // line // count + 1
                for pixel in range(count):
                    for _ in range(lines):
                        prefetch(rows, ahead)
                        ahead = opaque(ahead + line)
                    cell = np.intp(windows[unsigned(low + pixel)] + passes[number])
                    total = lasting = zeros(lanes, weights)
                    for step in range(steps):
                        total = lasting = _add_run(lasting, lanes, rows, listed, cell)
                        if step < steps - 1:
                            total = _add_run(lasting, lanes, rows, listed, cell + plane)
                        before = load(lanes, source, _at(read, step, pixel))
                        store(add_product(before, unit, total), target, _at(write, step, pixel))
                        if goes_out:
                            _prefetch_tile(lanes, out, _at(write, step, pixel + 2))
                        cell += 2 * plane
            if shortcut is not None:
                target, write = (out, in_out) if firing is None else (sums, in_sums)
                for step in range(steps):
                    for pixel in range(count):
                        _prefetch_tile(lanes, shortcut, _at(in_out, step, pixel + AHEAD))
                        added = load(lanes, shortcut, _at(in_out, step, pixel))
                        both = add_product(load(lanes, sums, _at(in_sums, step, pixel)), 1, added)
                        store(both, target, _at(write, step, pixel))
            if firing is not None:
                spikes, fired, constants = firing
                drive = sums[: steps * in_sums[1]].reshape(steps, -1)
                fire(drive, fired[: drive.size].reshape(steps, -1), *constants)
                for step in range(steps):
                    for pixel in range(count):
                        tile_spikes = load(lanes, fired, _at(in_sums, step, pixel))
                        store(tile_spikes, spikes, _at(in_out, step, pixel))


@inlined
def _at(layout: tuple[int, int, int], step: int, pixel: int) -> int:
    return layout[0] + step * layout[1] + pixel * layout[2]


@inlined
def _prefetch_tile(lanes: np.void, array: ndarray, first: int) -> None:
    for lane in range(0, len(lanes["lanes"]), CACHE_LINE // array.itemsize):
        prefetch(array, first + lane)


@inlined
def _add_run(total: Any, lanes: np.void, rows: ndarray, listed: Any, cell: int) -> Any:
    marks, events, cell_size, span = listed
    at, end = unsigned(marks[unsigned(cell)]), unsigned(marks[unsigned(cell + span)])
    origin = np.uint32(cell * cell_size)
    while at < end:
        event = events[at]
        row = load(lanes, rows, np.intp(np.uint16(event - origin)) * len(lanes["lanes"]))
        total = add_product(total, _count(event, rows), row)
        at = opaque(at + unsigned(1))
    return total


@intrinsic
def _count(typing: Any, event: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if like.dtype == types.float32:
            return builder.bitcast(builder.and_(args[0], INT(~PLACE)), FLOAT)
        return builder.trunc(builder.lshr(args[0], INT(16)), ir.IntType(16))

    return like.dtype(types.uint32, like), generate


@intrinsic
def nonzero_bits(typing: Any, x: Any, offset: Any, length: Any) -> Any:
    """A bit for each of `length` bytes that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(WORD)
        address = address_of(context, builder, x, *args[:2])
        kind = ir.VectorType(ir.IntType(8), WORD)
        values = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
        nonzero = builder.icmp_unsigned("!=", values, ir.Constant(values.type, None))
        wanted = builder.lshr(word(-1), builder.sub(word(WORD), args[2]))
        return builder.and_(builder.bitcast(nonzero, word), wanted)

    return types.uint64(x, types.intp, types.int64), generate


@intrinsic
def _ones(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """All of them, if no bit is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return bits(bits), generate
