"""A narrow synapse on spikes, which looks up the sum for several channels at once."""

from math import ceil
from typing import Any

import numba
import numpy as np
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled_in_place, inlined
from snnaudit.compiling.vectors import REGISTER
from snnaudit.engine.kernels.convolution import GROUPS, Convolution
from snnaudit.engine.kernels.geometry import Geometry, tile_width
from snnaudit.engine.kernels.integers import as_int16, sums_fit
from snnaudit.engine.kernels.memory import scratch
from snnaudit.network import Spikes

uint32: Any = numba.uint32

TABLE_GROUPS = {32: 3} | GROUPS
"""No register is needed for a row, so a tile can be wider."""
HIGHEST_PEAK = 4
LOAD_CYCLES = 0.65
DOUBLING_BYTES = 2 << 20
"""With tables of this size, misses in the caches double the cost."""


class TableSynapse:
    """Equal to its Synapse on counts · unit, up to the order of the sums.

    The counts of four channels, or of eight binary ones, are the digits of a code. For each tap and
    each such part of the channels, a table has every code's sum. So nothing is listed, and no
    branch depends on a spike.
    """

    def __init__(self, geometry: Geometry, spikes: Spikes) -> None:
        base, self._digits = _numerals(geometry, spikes)
        codes = np.arange(base**self._digits)
        counts = codes[:, None] // base ** np.arange(self._digits) % base
        whole = _in_16_bits(geometry, base - 1)
        (weight, step), dtype = whole or (geometry.weight, 1), np.int16 if whole else np.float32
        rows = weight.transpose(2, 3, 1, 0)
        parts = rows.reshape(*geometry.kernel, -1, self._digits, len(weight))
        tables = np.moveaxis(counts.astype(np.float64) @ parts, 3, 0).astype(dtype)
        self._sum = Convolution(geometry, tables, TABLE_GROUPS, unit=spikes.unit * step)
        self._pixels, self._coding = geometry.pixels, (np.uint32(base), np.uint32(codes[-1]))

    @staticmethod
    def cycles(geometry: Geometry, spikes: Spikes) -> float:
        """An estimate for one output pixel at one step; infinite if the kernels cannot do it."""
        base, digits = _numerals(geometry, spikes)
        if geometry.groups > 1 or base > HIGHEST_PEAK + 1 or geometry.channels % digits:
            return np.inf
        lanes = tile_width(len(geometry.weight), tuple(TABLE_GROUPS))
        rows = geometry.weight[0].size / digits * ceil(len(geometry.weight) / lanes)
        misses = 1 + rows * base**digits * lanes * 4 / DOUBLING_BYTES
        coding = geometry.channels * geometry.stride.prod() / 4
        return rows * (1 + ceil(lanes / REGISTER)) * LOAD_CYCLES * misses + coding + 5

    def __call__(self, counts: Tensor) -> Tensor:
        x = self._pixels(counts)
        codes = scratch("codes", x.size // self._digits, np.uint16)
        words = x.reshape(-1).view(np.uint32)
        encode(words if words.flags.aligned else words.copy(), *self._coding, codes)
        return self._sum(codes.reshape(*x.shape[:3], -1))


def _numerals(geometry: Geometry, spikes: Spikes) -> tuple[int, int]:
    """The base of the codes, and their number of digits."""
    assert spikes.peak is not None
    return spikes.peak + 1, 8 if spikes.peak == 1 and geometry.channels % 8 == 0 else 4


def _in_16_bits(geometry: Geometry, peak: int) -> tuple[ndarray, int] | None:
    """Whole weights and their step, if no sum can overflow and a tile takes fewer loads so."""
    whole = geometry.outputs >= 2 * REGISTER and as_int16(geometry.weight)
    return whole if whole and sums_fit(whole[0].reshape(geometry.outputs, -1), peak) else None


@compiled_in_place
def encode(words: ndarray, base: int, last: int, codes: ndarray) -> None:
    """A code takes one word of four counts, or two of binary ones. None is past the `last`."""
    if len(codes) == len(words):
        for n in range(len(codes)):
            codes[n] = _code(words[n], base, last)
    else:
        for n in range(len(codes)):
            codes[n] = _code(uint32(words[2 * n] + (words[2 * n + 1] << 4)), base, last)


@inlined
def _code(word: int, base: int, last: int) -> int:
    pairs = uint32((word & 0x00FF00FF) + uint32(((word >> 8) & 0x00FF00FF) * base))
    return min(uint32((pairs & 0xFFFF) + uint32((pairs >> 16) * uint32(base * base))), last)
