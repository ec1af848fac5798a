"""Pooling of channels-last images. torch's max-pool also finds indices, which costs far more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled_in_place, inlined
from snnaudit.compiling.vectors import load, merge, opaque, store, widest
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
        pixels = np.ascontiguousarray(x.numpy().transpose(0, 2, 3, 1))
        out = np.empty((images, rows, columns, channels), pixels.dtype)
        lanes, line = widest(channels, 64 // x.itemsize), np.empty(pixels[0, 0].size, pixels.dtype)
        adds = bool(self.divisor) or None
        pool(lanes, pixels, self.kernel, self.stride, self.padding, adds, line, out)
        if adds and x.is_floating_point():
            out /= self.divisor
        return torch.from_numpy(out.transpose(0, 3, 1, 2))


@compiled_in_place
def pool(
    lanes: np.void,
    x: ndarray,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    adds: bool | None,
    line: ndarray,
    out: ndarray,
) -> None:
    """The rows of each window are merged in `line`, and then its columns.

    Every window holds some of the image, as torch demands.
    """
    (images, height, length, channels), at = x.shape, 0
    for image in range(images):
        for top in range(-padding[0], out.shape[1] * stride[0] - padding[0], stride[0]):
            low, high = max(top, 0), min(top + kernel[0], height)
            _merge_parts(
                lanes, x, (image * height + low) * len(line), high - low, len(line), adds, line, 0
            )
            for left in range(-padding[1], out.shape[2] * stride[1] - padding[1], stride[1]):
                low, high = max(left, 0), min(left + kernel[1], length)
                _merge_parts(lanes, line, low * channels, high - low, channels, adds, out, at)
                at += channels


@inlined
def _merge_parts(
    lanes: np.void, x: ndarray, start: int, parts: int, size: int, adds: Any, out: ndarray, to: int
) -> None:
    """Of `parts` that follow each other in x, each of this `size`. The last tile may overlap."""
    tile, last, end = 0, size - len(lanes["lanes"]), start + parts * size
    while tile < size:
        first = min(tile, last)
        total, place = load(lanes, x, start + first), start + size
        while place < end:
            total = merge(total, load(lanes, x, place + first), adds)
            place = opaque(place + size)
        store(total, out, to + first)
        tile = opaque(tile + len(lanes["lanes"]))
