"""Pooling of channels-last images. torch's max-pool also finds indices, which costs far more."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled, unsigned
from snnaudit.network import Node
from snnaudit.network.ops import pool_options


@dataclass(frozen=True)
class FastPool:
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
        out = torch.empty(images, rows, columns, channels, dtype=torch.float32)
        pixels = x.permute(0, 2, 3, 1).contiguous().numpy()
        pool(pixels, self.kernel, self.stride, self.padding, np.float32(self.divisor), out.numpy())
        return out.permute(0, 3, 1, 2)


@compiled
def pool(
    x: ndarray,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    divisor: float,
    out: ndarray,
) -> None:
    """First down each window's rows, over a whole row at once, then along it."""
    images, height, width, channels = x.shape
    rows, results = x.reshape(images, height, -1), out.reshape(images, out.shape[1], -1)
    nothing = np.float32(0 if divisor else -np.inf)
    reach = max((out.shape[2] - 1) * stride[1] + kernel[1], padding[1] + width)
    line = np.full(reach * channels, nothing)
    inside = line[padding[1] * channels : (padding[1] + width) * channels]
    windows = np.empty(len(line) - (kernel[1] - 1) * channels, np.float32)
    for image in range(images):
        for out_y in range(out.shape[1]):
            top = out_y * stride[0] - padding[0]
            inside[:] = nothing
            for y in range(max(top, 0), min(top + kernel[0], height)):
                _merge(inside, rows[image, y], divisor)
            windows[:] = nothing
            for shift in range(kernel[1]):
                _merge(windows, line[shift * channels :], divisor)
            result, scale = results[image, out_y], divisor or np.float32(1)
            for out_x in range(out.shape[2]):
                first, source = unsigned(out_x * channels), unsigned(out_x * stride[1] * channels)
                for channel in range(unsigned(channels)):
                    result[first + channel] = windows[source + channel] / scale


@compiled
def _merge(total: ndarray, values: ndarray, adds: float) -> None:
    for n in range(len(total)):
        old, new = total[n], values[n]
        total[n] = old + new if adds else (new if new > old else old)
