"""Short chains of operations in one pass over memory, each with its own rounding."""

from typing import Any

import numpy as np
import torch
from numba import float32
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled_in_place
from snnaudit.hardware.cell import EVENTS
from snnaudit.hardware.neuron import Readout

LINE = 512
"""About how many values one loop takes, where their biases repeat."""


class FastReadout:
    """A lossless Readout, of its input floor-divided by a power of two."""

    def __init__(self, readout: Readout, divisor: int) -> None:
        self._bias = torch.zeros((), dtype=torch.float32) if readout.bias is None else readout.bias
        self._factors = (np.float32(1 / divisor), np.float32(1 / readout.scale))
        no_events = torch.zeros(readout.neuron.layout.images, dtype=torch.int64)
        self._rest = (None, None, *[no_events] * len(EVENTS))
        self._biases: dict[tuple[int, ...], ndarray] = {}

    def __call__(self, x: Tensor) -> tuple[Tensor | None, ...]:
        order, values, result, out = _flattened(x)
        if order not in self._biases:
            bias = self._bias.expand(x.shape).permute(order)
            while bias.ndim and (len(bias) == 1 or not bias.stride(0)):
                bias = bias[0]
            self._biases[order] = np.tile(bias.flatten().numpy(), -(-LINE // bias.numel()))
        read_out(values, *self._factors, self._biases[order], out)
        return result, *self._rest


class AddCounts:
    """x + counts · weight, for counts in bytes."""

    def __init__(self, weight: float) -> None:
        self._weight = np.float32(weight)

    def __call__(self, x: Tensor, counts: Tensor) -> Tensor:
        order, values, result, out = _flattened(x)
        add_counts(values, counts.numpy().transpose(order).ravel(), self._weight, out)
        return result


def _flattened(x: Tensor) -> tuple[tuple[int, ...], ndarray, Tensor, ndarray]:
    """x's axes from slowest to fastest, and its values; a new tensor like x, and its values."""
    given = x.numpy()
    order = tuple(sorted(range(given.ndim), key=lambda axis: -given.strides[axis]))
    values = given.transpose(order)
    out = np.empty(values.shape, values.dtype)
    back = sorted(range(given.ndim), key=order.__getitem__)
    return order, values.ravel(), torch.from_numpy(out.transpose(back)), out.ravel()


@compiled_in_place
def read_out(x: ndarray, shrink: Any, scale: Any, bias: ndarray, out: ndarray) -> None:
    for start in range(0, len(x), len(bias)):
        sums, values = x[start : start + len(bias)], out[start:]
        for n in range(len(sums)):
            values[n] = np.floor(sums[n] * shrink) * scale + bias[n]


@compiled_in_place
def add_counts(x: ndarray, counts: ndarray, weight: Any, out: ndarray) -> None:
    for n in range(len(x)):
        out[n] = x[n] + float32(counts[n]) * weight
