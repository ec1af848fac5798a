"""Synapses that weigh every input: real values, or each channel by itself."""

from dataclasses import replace
from math import prod

import numpy as np
import torch
from torch import Tensor

from snnaudit.engine.kernels import dense
from snnaudit.engine.kernels.geometry import NARROWEST, Geometry, tile_width, tiled
from snnaudit.engine.kernels.memory import scratch
from snnaudit.engine.kernels.vectors import REGISTER, width
from snnaudit.network import Synapse

GROUPS = {8: 8, 16: 6, 24: 4} | ({32: 6} if REGISTER == 16 else {})
"""For each width of tile, how many pixels' sums fit in the registers."""
BLOCK_BYTES = 128 << 10
"""The inputs of a block of pixels should stay in the second-level cache."""


class DenseSynapse:
    """Equal to its Synapse up to the order of the sums, with a channels-last result."""

    def __init__(self, geometry: Geometry, unit: float = 1) -> None:
        """The input is real values, or bytes that count spikes of this `unit`."""
        self._geometry = geometry
        sides = (geometry.images, *(geometry.sides + 2 * geometry.padding).tolist())
        self._padded, self._unit = (*sides, geometry.channels), unit
        offsets = geometry.channels * np.arange(np.prod(sides)).reshape(sides)
        self._windows, (down, along) = geometry.windows(offsets), geometry.dilation
        taps = offsets[0, ::down, ::along][: geometry.kernel[0], : geometry.kernel[1]]
        lanes = tile_width(len(geometry.weight), tuple(GROUPS))
        self._by_channel, self._lanes = geometry.groups > 1, (width(lanes), width(GROUPS[lanes]))
        # Neighbouring taps are one run of inputs.
        self._runs = (taps if self._by_channel or along > 1 else taps[:, 0]).flatten()
        rows = geometry.weight.transpose(2, 3, 1, 0)
        self._weights = tiled(rows.reshape(len(self._runs), -1, rows.shape[-1]), lanes)
        pixels = BLOCK_BYTES // (4 * max(geometry.channels, len(geometry.bias)))
        self._block = GROUPS[lanes] * (1 if self._by_channel else max(pixels // GROUPS[lanes], 8))

    @staticmethod
    def takes(synapse: Synapse) -> bool:
        outputs, inputs = synapse.weight.shape[:2]
        return synapse.groups == 1 or (inputs == 1 and synapse.groups == outputs >= NARROWEST)

    @staticmethod
    def cycles(geometry: Geometry) -> float:
        """An estimate for one output pixel at one step, at up to 16 products a cycle."""
        products = geometry.weight[0].size * max(len(geometry.weight), 12)
        return products / 15 + geometry.channels * geometry.stride.prod() / 2 + 10

    def __call__(self, x: Tensor) -> Tensor:
        result, out = self._geometry.output()
        pixels = self._geometry.pixels(x)
        in_bytes = pixels.dtype == np.uint8
        if in_bytes or pixels.shape != self._padded:
            padded = scratch("padded", prod(self._padded), np.float32).reshape(self._padded)
            dense.pad(pixels, np.float32(self._unit if in_bytes else 1), padded)
            pixels = padded
        weighing = (self._weights, self._geometry.bias, self._block, self._by_channel)
        dense.convolve(*self._lanes, pixels.ravel(), self._windows, self._runs, *weighing, out)
        return result


class GroupedSynapse:
    """torch's convolution, kept channels-last."""

    def __init__(self, synapse: Synapse) -> None:
        self._synapse = replace(synapse, weight=_channels_last(synapse.weight))

    def __call__(self, x: Tensor) -> Tensor:
        return self._synapse(_channels_last(x))


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
