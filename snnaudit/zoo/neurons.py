"""The baselines' neurons: their dynamics, and the surrogate gradients that train them."""

import math
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from snnaudit.network.neuron import Dynamics, NeuronLayer


class Spiking(NeuronLayer):
    """Runs its `Dynamics` as they are in evaluation, and with a surrogate gradient in training."""

    kernel: ClassVar[str | None] = None
    """The surrogate's name among the fused kernels, if they cover this neuron."""
    detaches_reset: ClassVar[bool] = True

    def slope(self, v: Tensor) -> Tensor:
        """The surrogate derivative of the spike count by the charged membrane."""
        raise NotImplementedError

    def fuses(self, x: Tensor) -> bool:
        return self.training and self.kernel is not None and x.is_cpu and x.dtype == torch.float32

    def forward(self, x: Tensor) -> Tensor:
        if self.fuses(x):
            return self.fused(x)
        return self.stepwise(x) if self.training else super().forward(x)

    def fused(self, x: Tensor, norm: nn.BatchNorm2d | None = None, repeats: int = 1) -> Tensor:
        """`stepwise` of the normalised and repeated input, in a few passes over memory."""
        from snnaudit.zoo.fused import FusedLayer  # numba is slow to import

        assert self.kernel is not None
        layer = FusedLayer(self.dynamics(), self.steps, self.kernel, self.detaches_reset)
        return layer(x, norm, repeats)

    def stepwise(self, x: Tensor) -> Tensor:
        """The training form in plain torch, for any device and precision."""
        dynamics, counts = self.dynamics(), []

        def fire(v: Tensor) -> Tensor:
            fixed = v.detach()
            spikes = dynamics.count_spikes(fixed)
            counts.append(spikes + (v - fixed) * self.slope(fixed))
            return spikes if self.detaches_reset else counts[-1]

        v = x.new_zeros(())
        for now in x.chunk(self.steps):
            _, v, _ = dynamics.step(now, v, None, fire)
        return torch.cat(counts) * dynamics.spike_size


class IF(Spiking):
    """v ← v + x, firing at v ≥ 1."""

    kernel = "arctangent"

    def dynamics(self) -> Dynamics:
        return Dynamics()

    def slope(self, v: Tensor) -> Tensor:
        return 1 / (1 + (math.pi * (v - 1)) ** 2)


class LIF(Spiking):
    """v ← v + (x − v)/2, firing at v ≥ threshold."""

    kernel: ClassVar[str | None] = "sigmoid"

    def __init__(self, steps: int, threshold: float = 1.0) -> None:
        super().__init__(steps)
        self.threshold = threshold

    def dynamics(self) -> Dynamics:
        return Dynamics(decay=0.5, gain=0.5, threshold=self.threshold)

    def slope(self, v: Tensor) -> Tensor:
        sigmoid = torch.sigmoid(4 * (v - self.threshold))
        return 4 * sigmoid * (1 - sigmoid)


class PLIF(LIF):
    """v ← v + (x − v)·σ(w), with w learnt."""

    kernel = None

    def __init__(self, steps: int, threshold: float = 1.0) -> None:
        super().__init__(steps, threshold)
        self.w = nn.Parameter(torch.zeros(()))

    def dynamics(self) -> Dynamics:
        gain = self.w.sigmoid()
        return Dynamics(decay=1 - gain, gain=gain, threshold=self.threshold)


class TLIF(Spiking):
    """The neuron of temporal efficient training: v ← v/2 + x, firing at v > 1."""

    kernel = "triangle"
    detaches_reset = False

    def dynamics(self) -> Dynamics:
        return Dynamics(decay=0.5, fires=">")

    def slope(self, v: Tensor) -> Tensor:
        return (1 - (v - 1).abs()).clamp(min=0)


class Quantiser(Spiking):
    """round(clamp(x, 0, levels))·size: the spike count of `levels` steps, sent in one."""

    kernel: ClassVar[str | None] = "window"

    def __init__(self, levels: int, size: float | None = None) -> None:
        super().__init__(steps=1)
        self.levels = levels
        self.size = size or 1 / levels

    def dynamics(self) -> Dynamics:
        return Dynamics(
            decay=0.0, fires="round", max_spikes=self.levels, spike_size=self.size, reset="none"
        )

    def slope(self, v: Tensor) -> Tensor:
        return ((v >= 0) & (v <= self.levels)).to(v.dtype)


class HalfUpQuantiser(Quantiser):
    """A quantiser whose ties round up, not to even."""

    kernel = None

    def dynamics(self) -> Dynamics:
        return replace(super().dynamics(), drift=0.5, fires="floor")

    def slope(self, v: Tensor) -> Tensor:
        return ((v > 0.5) & (v < self.levels + 0.5)).to(v.dtype)
