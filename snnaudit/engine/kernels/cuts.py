"""How the event kernels go through one synapse: its passes, and the order of its scan."""

from dataclasses import dataclass, field
from itertools import product
from math import ceil, prod

import numpy as np
import torch
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

from snnaudit.engine.kernels.events import WORD
from snnaudit.engine.kernels.geometry import Geometry

OVERFULL = 1.5
"""By what factor the weights of one pass may exceed the first-level cache."""
WORD_CYCLES, PASS_CYCLES, EVENT_CYCLES = 18, 25, 4.5
"""To scan a word; to begin and end one pixel's pass over a tile; and to add an event's row."""
LASTING_EVENTS, LASTING_PASSES = 0.75, 1.25
"""What finding lasting spikes leaves of the events, and makes of a pass."""
MOST_STEPS = 8
"""Over more steps, too few spikes last."""


@dataclass(frozen=True, order=True)
class Cut:
    """One pass takes `rows` × `columns` of the kernel's taps, in one of `parts` of the channels."""

    cycles: float
    """An estimate for one output pixel at one step, which only the layer's shape decides."""
    geometry: Geometry = field(compare=False)
    rows: int
    columns: int
    parts: int
    steps: int
    """1 if lasting spikes are not looked for."""

    @classmethod
    def cheapest(
        cls, geometry: Geometry, *, tiles: int, cached_inputs: int, steps: int, density: float
    ) -> "Cut":
        """Taking all of the kernel's rows at once means listing each input once for every row."""
        (height, length), channels = geometry.kernel.tolist(), geometry.channels
        shapes = {(1, 1), (1, length), (height, length)}
        cuts = []
        for (rows, columns), span in product(shapes, {1, steps if steps <= MOST_STEPS else 1}):
            fewest = ceil(channels * rows * columns / (OVERFULL * cached_inputs))
            for parts in range(fewest, min(2 * fewest, channels) + 1):
                size = ceil(channels / parts)
                misses = max(rows * columns * size / cached_inputs, 1) ** OVERFULL
                passes = misses * parts * height * length / (rows * columns)
                events = density * channels * height * length
                if span > 1:
                    passes, events = passes * LASTING_PASSES, events * LASTING_EVENTS
                words = rows * parts * ceil(size / WORD) * geometry.stride.prod() * (2 - 1 / span)
                copying = channels if channels % parts else 0
                summing = tiles * (passes * PASS_CYCLES + events * EVENT_CYCLES)
                cycles = summing + words * WORD_CYCLES + copying
                cuts.append(cls(cycles, geometry, rows, columns, parts, span))
        return min(cuts)

    @property
    def channels(self) -> int:
        """In one part. Zeros fill the last."""
        return ceil(self.geometry.channels / self.parts)

    @property
    def planes(self) -> tuple[int, ...]:
        """The shape of what is scanned. A word of zeros follows it, which stands for padding."""
        images, (height, length) = self.geometry.images // self.steps, self.geometry.sides.tolist()
        return 2 * self.steps - 1, images, height, length, self.parts, self.channels

    def words(self) -> tuple[ndarray, ndarray]:
        """The offsets of each cell's words, and their lengths.

        A cell is one part of the channels, in `rows` pixels that lie one below the other.
        """
        starts, size = np.arange(0, self.channels, WORD), prod(self.planes)
        offsets = np.arange(0, size, self.channels).reshape(*self.planes[:-1], 1) + starts
        sides = [(side, side) for side in self.geometry.padding]
        offsets = np.pad(offsets, [(0, 0), (0, 0), *sides, (0, 0), (0, 0)], constant_values=size)
        cells = sliding_window_view(offsets, self.rows, axis=2).transpose(*self._order, 6, 5)
        lengths = np.tile(np.minimum(self.channels - starts, WORD), self.rows)
        return cells.astype(np.uint32, order="C").reshape(-1, len(lengths)), lengths

    def distances(self) -> tuple[ndarray, ndarray, int]:
        """Each output pixel's first cell, and how far on each pass and the next plane start."""
        shape = [*self.planes[:-1]]
        shape[2:4] = self.geometry.sides + 2 * self.geometry.padding - (self.rows - 1, 0)
        numbers = np.arange(prod(shape), dtype=np.uint32).reshape([shape[n] for n in self._order])
        first_plane = np.moveaxis(numbers, self._order.index(0), 0)[0]
        down, along = self.geometry.kernel // (self.rows, self.columns)
        passes = first_plane[:, 0, :down, :along].flatten()
        plane = 1 if self.columns == 1 else numbers.shape[-1]
        return self.geometry.windows(first_plane[0]), passes, plane

    def weight_rows(self, weight: ndarray) -> ndarray:
        """[outputs, inputs, height, length] as [passes, inputs in the scan's order, outputs]."""
        outputs, inputs, height, length = weight.shape
        weight = np.pad(weight, [(0, 0), (0, self.parts * self.channels - inputs), (0, 0), (0, 0)])
        taps = (height // self.rows, self.rows, length // self.columns, self.columns)
        # torch transposes far faster than numpy.
        by_pass = torch.from_numpy(weight).reshape(outputs, self.parts, -1, *taps)
        return by_pass.permute(1, 3, 5, 6, 4, 2, 0).flatten(0, 2).flatten(1, 3).numpy()

    @property
    def _order(self) -> tuple[int, ...]:
        """Of the axes of `planes`: the order of use, but a pass needs its columns side by side."""
        return (4, 1, 2, 3, 0) if self.columns == 1 else (4, 1, 2, 0, 3)
