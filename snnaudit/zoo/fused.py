"""BatchNorm and all of a neuron layer's steps as one differentiable operation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from snnaudit.network.neuron import Dynamics
from snnaudit.zoo import kernels


@dataclass(frozen=True)
class FusedLayer:
    """A layer with a hard reset to zero, or a stateless quantiser."""

    dynamics: Dynamics
    steps: int
    surrogate: str
    detaches_reset: bool

    def __call__(self, x: Tensor, norm: nn.BatchNorm2d | None, repeats: int) -> Tensor:
        affine = (None, None) if norm is None else (norm.weight, norm.bias)
        return _Fire.apply(x, *affine, norm, self, repeats)

    def constants(self) -> kernels.Constants:
        threshold = np.float32(float(self.dynamics.threshold))
        if self.dynamics.fires == ">":
            threshold = np.nextafter(threshold, np.float32(np.inf))
        return (
            np.float32(float(self.dynamics.decay)),
            threshold,
            np.float32(self.dynamics.max_spikes or 1),
            np.float32(float(self.dynamics.spike_size)),
            kernels.SURROGATES.index(self.surrogate),
            self.detaches_reset,
        )


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        norm: nn.BatchNorm2d | None,
        layer: FusedLayer,
        repeats: int,
    ) -> Tensor:
        x = x.movedim(1, -1).contiguous()
        rows, channels = _rows(x, layer.steps // repeats), x.shape[-1]
        gain = float(layer.dynamics.gain)
        scale, shift = np.full(channels, gain), np.zeros(channels)
        context.statistics = None
        if norm is not None and weight is not None and bias is not None:
            mean, spread = context.statistics = _track(rows, norm)
            scale *= weight.detach().numpy() / spread
            shift += gain * bias.detach().numpy() - mean * scale
        context.save_for_backward(x)
        context.layer, context.repeats, context.scale = layer, repeats, scale
        context.drive = (*_by_neuron(rows, scale, shift), layer.constants())
        spikes = x.new_empty(len(x) * repeats, *x.shape[1:])
        kernels.fire(rows, *context.drive, _rows(spikes, layer.steps))
        return spikes.movedim(-1, 1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x,), layer, scale = context.saved_tensors, context.layer, context.scale
        by_spikes = _rows(gradients[0].movedim(1, -1).contiguous(), layer.steps)
        by_x = torch.empty_like(x)
        rows, by_drive = (_rows(each, layer.steps // context.repeats) for each in (x, by_x))
        sums = kernels.backpropagate(rows, *context.drive, by_spikes, by_drive)
        gain = float(layer.dynamics.gain)
        if context.statistics is None:
            return (by_x if gain == 1 else by_x.mul_(gain)).movedim(-1, 1), *[None] * 5
        (mean, spread), count = context.statistics, x.numel() // len(scale)
        by_bias, weighted = _by_channel(sums, len(scale))
        by_weight = (weighted - mean * by_bias) / spread
        tilt = -scale * by_weight / (spread * count)
        offset = -scale * by_bias / count - tilt * mean
        kernels.combine(by_drive, rows, *_by_neuron(rows, scale, tilt, offset))
        affine = (torch.from_numpy(gain * each).float() for each in (by_weight, by_bias))
        return by_x.movedim(-1, 1), *affine, *[None] * 3


def _track(rows: kernels.Floats, norm: nn.BatchNorm2d) -> tuple[NDArray, NDArray]:
    """Return the batch's mean and deviation by channel, and update the running ones."""
    count = rows.size // norm.num_features
    mean, square = _by_channel(kernels.moments(rows), norm.num_features) / count
    variance = np.maximum(square - mean**2, 0)
    unbiased = variance * count / max(count - 1, 1)
    for name, value in (("running_mean", mean), ("running_var", unbiased)):
        running = norm.get_buffer(name).numpy()
        running += norm.momentum * (value - running)
    norm.get_buffer("num_batches_tracked").add_(1)
    return mean, np.sqrt(variance + norm.eps)


def _rows(x: Tensor, steps: int) -> kernels.Floats:
    return x.detach().numpy().reshape(steps, len(x) // steps, -1)


def _by_channel(sums: NDArray, channels: int) -> NDArray:
    return sums.reshape(len(sums), -1, channels).sum(axis=1, dtype=np.float64)


def _by_neuron(rows: kernels.Floats, *by_channel: NDArray) -> kernels.Floats:
    """Long rows keep the vector units full, however few the channels."""
    return np.tile(np.array(by_channel, np.float32), rows.shape[2] // len(by_channel[0]))
