"""Synapses on channels-last tensors: event-driven where the input is spikes."""

import threading
from dataclasses import replace
from math import ceil, gcd, prod

import numpy as np
import torch
from numba.core.codegen import get_host_cpu_features
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from snnaudit.engine.kernels import events, vectors
from snnaudit.engine.kernels.vectors import SCAN
from snnaudit.network import Synapse

TILE_WIDTHS = (8, 16, 32, 64) if "+avx512f" in get_host_cpu_features() else (8, 16, 32)
"""Two tiles of sums must fit in the vector registers."""
CACHE_BYTES = 160 << 10
"""The weights that one pass may touch: they should stay in a core's second-level cache."""

_scratch = threading.local()


class EventSynapse:
    """Equal to its Synapse on any float32 input of that shape, up to the order of the sums."""

    def __init__(self, synapse: Synapse, shape: tuple[int, ...]) -> None:
        rank = synapse.weight.ndim - 2
        self._shape, self._channel_dim = shape, synapse.channel_dim
        leading, sides = shape[: -1 - rank], shape[len(shape) - rank :]
        # A linear layer's rows are the pixels of two images, or of one if their number is odd.
        self._images = prod(leading) if rank else gcd(prod(leading), 2)
        image = _two_sides(sides if rank else (prod(leading) // self._images,), 1)
        self._chunks, windows = _scan_order(synapse, *image)
        self._windows = windows.ravel()
        self._out_shape = (*leading, *windows.shape[2 - rank :], len(synapse.weight))
        self._spare_channels = -synapse.weight.shape[1] % SCAN

        self._weights, self._bias = _tiles(synapse)
        self._lanes = vectors.width(self._weights.shape[2])
        passes = ceil(self._weights[0].nbytes / CACHE_BYTES)
        self._chunks_per_pass = ceil(self._weights.shape[1] / SCAN / passes)

    @staticmethod
    def takes(synapse: Synapse) -> bool:
        plain = synapse.groups == 1 and set(synapse.dilation) <= {1}
        wide = min(synapse.weight.shape[:2]) >= SCAN
        return plain and wide and synapse.weight.dtype == torch.float32

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape != self._shape:  # The kernels do not check their offsets.
            raise ValueError(f"the synapse takes {self._shape}, not {tuple(x.shape)}")
        x = x.movedim(self._channel_dim, -1)
        if self._spare_channels:
            x = functional.pad(x, (0, self._spare_channels))
        pixels = x.contiguous().numpy().reshape(self._images, -1)
        starts = np.empty((ceil(self._images / 2), len(self._chunks) + 1), np.int32)
        lists = _event_lists(starts.size * SCAN)
        events.list_events(pixels, self._chunks, vectors.SET_BITS, starts, lists)

        out = torch.empty(self._out_shape, dtype=torch.float32)
        sums = out.numpy().reshape(self._images, len(self._windows), -1)
        tiles = (self._weights, self._bias, sums)
        events.add_events(self._lanes, self._windows, self._chunks_per_pass, starts, lists, *tiles)
        return out.movedim(-1, self._channel_dim)


def _scan_order(synapse: Synapse, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The chunks' offsets, and each output pixel's first chunk.

    For each output row, the scan goes through the input rows that it sees, column by column.
    """
    kernel_y, kernel_x = _two_sides(synapse.weight.shape[2:], 1)
    stride_y, stride_x = _two_sides(synapse.stride, 1)
    padding = [(side, side) for side in _two_sides(synapse.padding, 0)]
    per_pixel = ceil(synapse.weight.shape[1] / SCAN)
    offsets = SCAN * np.arange(height * width * per_pixel, dtype=np.int32).reshape(
        height, width, -1
    )
    offsets = np.pad(offsets, [*padding, (0, 0)], constant_values=events.PADDING)
    bands = sliding_window_view(offsets, kernel_y, axis=0)[::stride_y].swapaxes(2, 3)
    rows, columns = bands.shape[:2]
    firsts = np.arange(rows * columns, dtype=np.int32).reshape(rows, -1) * bands[0, 0].size
    return bands.flatten(), firsts[:, : columns - kernel_x + 1 : stride_x].copy()


def _tiles(synapse: Synapse) -> tuple[np.ndarray, np.ndarray]:
    """The weights as [tiles, inputs in scan order, outputs of a tile], and the bias."""
    weight, outputs = synapse.weight, len(synapse.weight)
    fitting = [size for size in TILE_WIDTHS if size <= outputs]
    # A narrow tile waits for its sums, and so costs as much as a wider one.
    size = min(fitting, key=lambda size: ceil(outputs / size) * max(size + 4, 24))
    rows = weight.reshape(*weight.shape[:2], *_two_sides(weight.shape[2:], 1)).permute(3, 2, 1, 0)
    rows = functional.pad(rows, (0, 0, 0, -weight.shape[1] % SCAN)).flatten(0, 2)
    firsts = [min(first, outputs - size) for first in range(0, outputs, size)]
    bias = weight.new_zeros(outputs) if synapse.bias is None else synapse.bias.contiguous()
    return torch.stack([rows[:, first : first + size] for first in firsts]).numpy(), bias.numpy()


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
