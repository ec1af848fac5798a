"""Spike-driven Transformer V2, or Meta-SpikeFormer (Yao et al., 2024)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from snnaudit.zoo.attention import Attention, DotProduct
from snnaudit.zoo.blocks import Residual, Unit, chain, membrane_mlp
from snnaudit.zoo.metaformer import MetaFormer, MetaFormerSettings
from snnaudit.zoo.model import LIVELY_BIAS, Task
from snnaudit.zoo.neurons import LIF, Spiking


class V2Settings(MetaFormerSettings):
    head_input: Literal["spikes", "average"] = "spikes"
    """The official code gave the head the pooled average until 25 March 2024."""


class _Bordered(Unit):
    """A 1×1 unit with a border of what its BatchNorm makes of zero."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        if not self.norm.training:
            return super().forward(x)
        # The border must stay out of the batch's statistics.
        inner = self.norm(functional.conv2d(x, self.conv.weight))
        with torch.no_grad():
            norm, zero = self.norm, inner.new_zeros(1, inner.shape[1], 1, 1)
            border = functional.batch_norm(
                zero, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
            )
        return functional.pad(inner - border, (1, 1, 1, 1)) + border


class SDTV2(MetaFormer):
    settings_type = V2Settings
    settings: V2Settings

    def __init__(self, settings: V2Settings, task: Task) -> None:
        super().__init__(settings, task, LIF(task.timesteps))

    def scores(self, images: Tensor) -> Tensor:
        return self._read_out(images, from_spikes=self.settings.head_input == "spikes")

    def _start_from_edges(self) -> None:
        super()._start_from_edges()
        # Thirty layers of sparse spikes leave only noise, so the branches start shut.
        for name, part in self.named_modules():
            if isinstance(part, Residual | Attention):
                norms = [norm for norm in part.modules() if isinstance(norm, nn.BatchNorm2d)]
                nn.init.zeros_(norms[-1].weight)
            elif name.endswith(".encode.norm"):
                nn.init.constant_(part.get_parameter("bias"), LIVELY_BIAS)

    def _neuron(self) -> Spiking:
        return LIF(self.timesteps)

    def _convolution_block(self, width: int) -> nn.Module:
        depthwise = nn.Conv2d(2 * width, 2 * width, 7, padding=3, groups=2 * width, bias=False)
        return chain(separable=self._separable(width, depthwise), dense=self._dense(width))

    def _transformer_block(self, width: int, position: float) -> nn.Module:
        def projection(neuron: Spiking | None) -> nn.Module:
            return chain(
                conv1=_Bordered(width),
                dwconv=nn.Conv2d(width, width, 3, groups=width, bias=False),
                conv2=Unit(width, width),
                norm=nn.BatchNorm2d(width),
                neuron=neuron,
            )

        q, k, v = (projection(self._neuron()) for _ in "qkv")
        mix = DotProduct(self.settings.heads, LIF(self.timesteps, threshold=0.5))
        return chain(
            attn=Attention(entry=self._neuron(), q=q, k=k, v=v, mix=mix, proj=projection(None)),
            mlp=membrane_mlp(width, self.settings.mlp_ratio, self._neuron),
        )
