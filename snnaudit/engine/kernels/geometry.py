"""Any synapse as a 2-D convolution of channels-last images, with its outputs in tiles."""

from math import ceil, prod
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.engine.kernels.memory import aligned, as_tensor
from snnaudit.network import Synapse

NARROWEST = 8


class Geometry:
    """A linear layer's rows are images of one pixel."""

    def __init__(self, synapse: Synapse, shape: tuple[int, ...]) -> None:
        rank = synapse.weight.ndim - 2
        self._shape, axes = shape, list(range(len(shape)))
        self._channels_last = (*axes[: -1 - rank], *axes[len(shape) - rank :], axes[-1 - rank])
        self.images, self.channels = prod(shape[: -1 - rank]), shape[-1 - rank]
        self.sides = _two(shape[len(shape) - rank :], 1)
        self.kernel, self.stride = _two(synapse.weight.shape[2:], 1), _two(synapse.stride, 1)
        self.padding, self.dilation = _two(synapse.padding, 0), _two(synapse.dilation, 1)
        reach = self.dilation * (self.kernel - 1) + 1
        self.out_sides = (self.sides + 2 * self.padding - reach) // self.stride + 1
        self._used: tuple[Any, ...] = ()
        if rank and (self.kernel == 1).all() and not self.padding.any():
            # The pixels that such a stride skips need not be read.
            self._used = (..., *(slice(None, None, n) for n in self.stride[2 - rank :].tolist()))
            self.sides, self.stride = self.out_sides, self.kernel
        self._as_images = (self.images, *self.sides.tolist(), self.channels)

        self.outputs, self.groups = len(synapse.weight), synapse.groups
        spare = max(NARROWEST - self.outputs, 0)
        weight = synapse.weight.detach().reshape(*synapse.weight.shape[:2], *self.kernel)
        self.weight = weight.numpy()
        if spare:
            self.weight = np.pad(self.weight, [(0, spare), (0, 0), (0, 0), (0, 0)])
        bias = torch.zeros(self.outputs) if synapse.bias is None else synapse.bias.detach()
        self.bias = np.pad(bias.float().expand(self.outputs).numpy(), (0, spare))
        pixels = (*shape[: -1 - rank], *self.out_sides[2 - rank :].tolist())
        self._room = (prod(pixels), len(self.bias))
        result = torch.empty(*pixels, len(self.bias), device="meta")[..., : self.outputs]
        result = result.movedim(-1, synapse.channel_dim)
        self._result = (result.shape, result.stride())

    def windows(self, grid: ndarray) -> ndarray:
        """Of [images, padded rows, padded columns], what lies at each output's first tap."""
        (down, along), (rows, columns) = self.stride, self.out_sides
        return grid[:, ::down, ::along][:, :rows, :columns].flatten()

    def pixels(self, x: Tensor) -> ndarray:
        """As [images, rows, columns, channels], in that order in memory."""
        values = self._values(x).transpose(self._channels_last)
        return np.ascontiguousarray(values).reshape(self._as_images)

    def planes(self, x: Tensor) -> ndarray:
        """As `pixels`, with each channel an image of its own."""
        return np.ascontiguousarray(self._values(x)).reshape(-1, *self._as_images[1:3], 1)

    def _values(self, x: Tensor) -> ndarray:
        if x.shape != self._shape:  # The kernels do not check their offsets.
            raise ValueError(f"the synapse takes {self._shape}, not {tuple(x.shape)}")
        return x.numpy()[self._used]

    def output(self, dtype: type[np.number] = np.float32) -> tuple[Tensor, ndarray]:
        """Room for the result: as the synapse gives it, and as [pixels, channels]."""
        room = aligned(prod(self._room), dtype).reshape(self._room)
        return as_tensor(room, *self._result), room

    def like_output(self, x: Tensor) -> ndarray:
        """Flat, in the order of `output`."""
        if x.shape != self._result[0] or self.outputs < NARROWEST:
            raise ValueError(f"the synapse cannot add {tuple(x.shape)} to its result")
        return x.numpy().transpose(self._channels_last).ravel()


def tile_width(outputs: int, choices: tuple[int, ...]) -> int:
    """A narrow tile waits for its sums, and so costs nearly as much as a wider one."""
    fitting = [lanes for lanes in choices if lanes <= outputs]
    return min(fitting, key=lambda lanes: ceil(outputs / lanes) * (lanes + max(choices) / 4))


def tiled(rows: ndarray, lanes: int) -> ndarray:
    """[..., outputs] as [tiles, ..., lanes]. The last tile may overlap another."""
    outputs = rows.shape[-1]
    firsts = [min(first, outputs - lanes) for first in range(0, outputs, lanes)]
    tiles = [rows[..., first : first + lanes] for first in firsts]
    room = aligned(len(tiles) * tiles[0].size, rows.dtype)
    return np.stack(tiles, out=room.reshape(len(tiles), *tiles[0].shape))


def _two(sizes: tuple[int, ...], default: int) -> ndarray:
    return np.array((default, default, *sizes)[-2:])
