"""Pooling of channels-last images. torch's max-pool also finds indices, which costs far more."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled_in_place
from snnaudit.engine.kernels.vectors import load, merge, opaque, store, width, zeros
from snnaudit.network import Node
from snnaudit.network.ops import pool_options


@dataclass(frozen=True)
class FastPool:
    """Of bytes, an average is left as a sum."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    divisor: float
    """0 for a maximum."""
    shape: tuple[int, ...]

    @classmethod
    def of(cls, node: Node) -> "FastPool | None":
        if node.name not in ("max_pool2d", "avg_pool2d") or len(node.shape) != 4:
            return None
        options = pool_options(node)
        divisor = 0 if node.name == "max_pool2d" else options.divisor
        if divisor is None or options.dilation != (1, 1):
            return None
        return cls(options.kernel, options.stride, options.padding, divisor, node.shape)

    def __call__(self, x: Tensor) -> Tensor:
        images, channels, rows, columns = self.shape
        out = torch.empty(images, rows, columns, channels, dtype=x.dtype)
        pixels = x.permute(0, 2, 3, 1).contiguous().numpy()
        most = min(channels, 64 // x.itemsize)
        lanes, adds = width(1 << most.bit_length() - 1), bool(self.divisor)
        pool(lanes, pixels, self.kernel, self.stride, self.padding, adds, out.numpy())
        if adds and x.is_floating_point():
            out /= self.divisor
        return out.permute(0, 3, 1, 2)


@compiled_in_place
def pool(
    lanes: np.void,
    x: ndarray,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    adds: bool,
    out: ndarray,
) -> None:
    """Every window holds some of the image, as torch demands. The last tile may overlap another."""
    images, height, length, channels = x.shape
    size, at = len(lanes["lanes"]), 0
    for image in range(images):
        for top in range(-padding[0], out.shape[1] * stride[0] - padding[0], stride[0]):
            rows = range(
                image * height + max(top, 0), image * height + min(top + kernel[0], height)
            )
            for left in range(-padding[1], out.shape[2] * stride[1] - padding[1], stride[1]):
                low, high = max(left, 0) * channels, min(left + kernel[1], length) * channels
                for tile in range(0, channels, size):
                    first = min(tile, channels - size)
                    corner = rows.start * length * channels + low + first
                    total = zeros(lanes, x) if adds else load(lanes, x, corner)
                    for row in rows:
                        place, end = row * length * channels + low, row * length * channels + high
                        while place < end:
                            total = merge(total, load(lanes, x, place + first), adds)
                            place = opaque(place + channels)
                    store(total, out, at + first)
                at += channels
