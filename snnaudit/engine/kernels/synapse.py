"""Synapses on channels-last tensors: event-driven where the input is spikes."""

import threading
from dataclasses import replace
from math import gcd, prod

import numpy as np
import torch
from numba.core.codegen import get_host_cpu_features
from torch import Tensor

from snnaudit.engine.kernels import events, vectors
from snnaudit.network import Synapse

TILE_WIDTHS = (8, 16, 32, 64) if "+avx512f" in get_host_cpu_features() else (8, 16, 32)
"""Two tiles of sums must fit in the vector registers."""
CACHE_BYTES = 160 << 10
"""The weights that one pass may touch: they should stay in a core's second-level cache."""
MAX_CELL = 512

_scratch = threading.local()


class EventSynapse:
    """Equal to its Synapse on any float32 input, up to the order of the sums."""

    def __init__(self, synapse: Synapse) -> None:
        weight = synapse.weight
        self._rank = weight.ndim - 2
        self._outputs, channels = weight.shape[:2]
        kernel = _two_sides(weight.shape[2:], 1)
        cell = max(size for size in range(1, MAX_CELL + 1) if channels % size == 0)
        sides = (*kernel, *_two_sides(synapse.stride, 1), *_two_sides(synapse.padding, 0))
        self._window = events.Window(*sides, cell)

        fitting = [size for size in TILE_WIDTHS if size <= self._outputs]
        size = min(fitting, key=lambda size: -(-self._outputs // size) * max(size + 4, 24))
        rows = weight.reshape(*weight.shape[:2], *kernel).permute(3, 2, 1, 0).flatten(0, 2)
        firsts = [min(first, self._outputs - size) for first in range(0, self._outputs, size)]
        self._weights = torch.stack([rows[:, first : first + size] for first in firsts]).numpy()
        bias = weight.new_zeros(self._outputs) if synapse.bias is None else synapse.bias
        self._bias = bias.contiguous().numpy()
        self._lanes = vectors.width(size)
        cells, passes = len(rows) // cell, -(-self._weights[0].nbytes // CACHE_BYTES)
        self._cells_per_pass = -(-cells // passes)

    @staticmethod
    def takes(synapse: Synapse) -> bool:
        plain = synapse.groups == 1 and set(synapse.dilation) <= {1}
        wide = min(synapse.weight.shape[:2]) >= vectors.SCAN
        return plain and wide and synapse.weight.dtype == torch.float32

    def __call__(self, x: Tensor) -> Tensor:
        window, rank = self._window, self._rank
        last = x.movedim(-1 - rank, -1)
        leading = last.shape[: last.ndim - 1 - rank]
        count = prod(leading)
        sides = (
            _two_sides(last.shape[len(leading) : -1], 1) if rank else (1, count // gcd(count, 2))
        )
        pixels = last.contiguous().view(-1, *sides, last.shape[-1]).numpy()

        images, height, width, channels = pixels.shape
        padded = width + 2 * window.padding_x
        rows = (height + 2 * window.padding_y - window.height) // window.stride_y + 1
        columns = (padded - window.width) // window.stride_x + 1
        band = padded * window.height * channels
        pairs = (images + 1) // 2
        starts = np.empty((pairs, rows, band // window.cell + 1), np.int32)
        lists = _event_lists(pairs * rows * band + vectors.SCAN)
        events.list_events(pixels, window, vectors.SET_BITS, starts, lists)

        out = torch.empty(images, rows, columns, self._outputs)
        tiles = (self._weights, self._bias, out.numpy())
        events.add_events(self._lanes, window, self._cells_per_pass, starts, lists, *tiles)
        return out.view(*leading, *(rows, columns)[2 - rank :], -1).movedim(-1, -1 - rank)


def _two_sides(sizes: tuple[int, ...], default: int) -> tuple[int, ...]:
    return (default, default, *sizes)[-2:]


def _event_lists(capacity: int) -> events.Lists:
    """Room for every input to be an event. Only the pages that are written take memory."""
    if getattr(_scratch, "capacity", 0) < capacity:
        _scratch.capacity = capacity
        _scratch.lists = tuple(
            np.empty(capacity, kind) for kind in (np.int32, np.float32, np.float32)
        )
    return _scratch.lists


class DenseSynapse:
    """A convolution whose output is channels-last, whatever its input is."""

    def __init__(self, synapse: Synapse) -> None:
        self._synapse = replace(synapse, weight=_channels_last(synapse.weight))

    def __call__(self, x: Tensor) -> Tensor:
        return self._synapse(_channels_last(x))


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
