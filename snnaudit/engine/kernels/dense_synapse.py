"""Synapses that weigh every input: real values, or each channel by itself."""

from dataclasses import replace

import torch
from torch import Tensor

from snnaudit.engine.kernels.convolution import GROUPS, Convolution
from snnaudit.engine.kernels.geometry import NARROWEST, Geometry
from snnaudit.network import Synapse


class DenseSynapse:
    """Equal to its Synapse up to the order of the sums, with a channels-last result."""

    def __init__(self, geometry: Geometry, unit: float = 1) -> None:
        """The input is floats or bytes, in multiples of `unit`."""
        # A picture's colours are slow to interleave.
        planar = geometry.channels < NARROWEST
        self._values = geometry.planes if planar else geometry.pixels
        rows = geometry.weight.transpose(2, 3, 1, 0)[None]
        self._sum = Convolution(geometry, rows, GROUPS, unit=unit, planar=planar)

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
        return self._sum(self._values(x))


class GroupedSynapse:
    """torch's convolution, kept channels-last."""

    def __init__(self, synapse: Synapse) -> None:
        self._synapse = replace(synapse, weight=_channels_last(synapse.weight))

    def __call__(self, x: Tensor) -> Tensor:
        return self._synapse(_channels_last(x))


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
