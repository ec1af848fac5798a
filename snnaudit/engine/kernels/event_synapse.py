"""A synapse on bytes that count spikes, whose work is in proportion to their number."""

from dataclasses import dataclass
from functools import partial
from math import ceil, prod, sqrt
from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling.vectors import ABREAST, REGISTER, width
from snnaudit.engine.kernels import events
from snnaudit.engine.kernels.cuts import Cut
from snnaudit.engine.kernels.geometry import NARROWEST, Geometry, tile_width, tiled
from snnaudit.engine.kernels.integers import as_int16, sums_fit
from snnaudit.engine.kernels.memory import scratch
from snnaudit.network import Firing, Spikes

TILE_WIDTHS = tuple(lanes for lanes in (8, 16, 24, 32, 48, 64, 128) if lanes <= 8 * REGISTER)
ROW_BYTES = 256
"""With longer rows, a pass has too few of them."""
PASS_BYTES = 32 << 10
"""The weights of one pass should stay in the first-level cache."""
BLOCK_BYTES = 200 << 10
"""The unfinished sums of a block of pixels should stay in the second."""
DENSITY, DENSEST = 0.18, 0.55
"""The share of binary inputs, and the most of any, that is taken not to be zero.

It is not measured, as the order of an image's sums would then depend on other images.
"""
MANY_WEIGHTS = 30_000
"""A smaller layer takes the one plain kernel, since its other forms cost more to compile."""


class EventSynapse:
    """Equal to its Synapse on counts · unit, up to the order of the sums.

    Whole weights, such as a chip's, are added as 16-bit integers where no pass can overflow.
    """

    def __init__(self, geometry: Geometry, spikes: Spikes, steps: int = 1) -> None:
        """Time is the slowest part of the input's first axis."""
        cut, rows, step = _weight_rows(geometry, spikes, steps)
        lanes = tile_lanes(len(geometry.weight), rows.itemsize)
        self.geometry, self.steps = geometry, cut.steps
        self.fuses = geometry.weight.size >= MANY_WEIGHTS and geometry.outputs >= NARROWEST
        self._planes, self._words = cut.planes, cut.words()
        self._weighing = (tiled(rows, lanes), np.float32(spikes.unit * step), geometry.bias)
        self._high_halves = events.HIGH_HALVES[rows.dtype.type]
        windows, passes, plane = cut.distances()
        block = ceil(len(windows) / ceil(len(windows) * cut.steps * lanes * 4 / BLOCK_BYTES))
        self._cell, self._sums = cut.rows * cut.channels, cut.steps * max(block * lanes, ABREAST)
        sizes = (self._cell, cut.columns, plane, block, cut.steps)
        self._plan = (width(lanes), windows, passes, sizes)

    @staticmethod
    def cycles(geometry: Geometry, spikes: Spikes, steps: int) -> float:
        """An estimate for one output pixel at one step; infinite if the kernels cannot do it."""
        if geometry.groups > 1 or (geometry.dilation > 1).any():
            return np.inf
        cut = _cut(geometry, spikes, steps, weight_bytes=4)
        return cut.cycles if prod(cut.planes) * cut.rows < 2**31 else np.inf

    def __call__(
        self, counts: Tensor, shortcut: Tensor | None = None, neuron: tuple[Any, ...] = ()
    ) -> Tensor:
        """Add a `shortcut` of floats or bytes. Given a neuron's constants, fire it in bytes."""
        geometry, steps, cells = self.geometry, self.steps, len(self._words[0])
        x, size = geometry.pixels(counts), prod(self._planes)
        spare = self._planes[-2] * self._planes[-1] - geometry.channels
        x = np.pad(x, [(0, 0)] * 3 + [(0, spare)]) if spare else x
        planes = scratch("planes", size + events.WORD + 1, np.uint8)
        planes[size:] = 0
        events.split_lasting(x.reshape(steps, -1), planes[:size].reshape(self._planes[0], -1))
        marks = scratch("marks", cells + 1, np.uint32)
        listed = scratch("events", cells * self._cell + events.ROUND, np.uint32)
        events.list_events(planes, *self._words, self._high_halves, marks, listed)
        added = None if shortcut is None else geometry.like_output(shortcut)
        result, out = geometry.output(np.uint8 if neuron else np.float32)
        sums, firing, out = scratch("sums", self._sums, np.float32), None, out.ravel()
        if neuron:
            firing, out = (out, scratch("fired", self._sums, np.uint8), neuron), sums
        events.add_events(*self._plan, marks, listed, *self._weighing, added, sums, firing, out)
        return result


@dataclass(frozen=True)
class FiringSynapse:
    """A synapse and the neurons that it alone feeds, whose input never leaves the cache."""

    synapse: EventSynapse
    constants: tuple[Any, ...]

    def __call__(self, counts: Tensor, shortcut: Tensor | None = None) -> Firing:
        return Firing(self.synapse(counts, shortcut, self.constants), None, None)


def tile_lanes(outputs: int, weight_bytes: int) -> int:
    return tile_width(outputs, tuple(n for n in TILE_WIDTHS if n * weight_bytes <= ROW_BYTES))


def _cut(geometry: Geometry, spikes: Spikes, steps: int, weight_bytes: int, share: int = 1) -> Cut:
    lanes = tile_lanes(len(geometry.weight), weight_bytes)
    return Cut.cheapest(
        geometry,
        tiles=ceil(len(geometry.weight) / lanes),
        cached_inputs=max(PASS_BYTES // (share * weight_bytes * lanes), 1),
        steps=steps,
        density=min(DENSITY * sqrt(spikes.peak or 1), DENSEST),
    )


def _weight_rows(geometry: Geometry, spikes: Spikes, steps: int) -> tuple[Cut, ndarray, int]:
    """The cut, its rows in multiples of a step, and that step."""
    assert spikes.peak is not None
    cut_for = partial(_cut, geometry, spikes, steps)
    if geometry.weight.size >= MANY_WEIGHTS and (whole := as_int16(geometry.weight)):
        narrow, step = whole
        # A shorter pass has a smaller sum.
        for cut in (cut_for(2, share) for share in (1, 2, 4)):
            if sums_fit(rows := cut.weight_rows(narrow), spikes.peak):
                return cut, rows, step
    cut = cut_for(4)
    return cut, cut.weight_rows(geometry.weight), 1
