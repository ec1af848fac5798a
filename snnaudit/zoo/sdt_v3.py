"""Spike-driven Transformer V3, or E-SpikeFormer (Yao et al., 2025)."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from snnaudit.errors import SnnauditError
from snnaudit.zoo.attention import Attention, DotProduct
from snnaudit.zoo.blocks import Unit, chain, membrane_mlp, residual
from snnaudit.zoo.metaformer import MetaFormer, MetaFormerSettings
from snnaudit.zoo.model import Count, Task, Width
from snnaudit.zoo.neurons import HalfUpQuantiser, Quantiser, Spiking

MAX_DROP_RATE = 0.1


class V3Settings(MetaFormerSettings):
    widths: tuple[Width, ...] = Field(default=(24, 48, 96, 192, 240), min_length=4, max_length=5)
    levels: Count = 4
    """The most spikes that a neuron sends."""
    variant: Literal["base", "large"] = "base"
    rep_conv: bool = False
    """The extra branch in each transformer block of the large model of 83M parameters."""


class _LayerScale(nn.Module):
    """A learnt gain for each channel. In training it also drops whole images' branches."""

    def __init__(self, width: int, drop_rate: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((width,), 1e-6))
        self.drop_rate = drop_rate

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            x = x * functional.dropout(x.new_ones(len(x), 1, 1, 1), self.drop_rate)
        return x * self.weight.reshape(-1, 1, 1)


class SDTV3(MetaFormer):
    """One pass with no membranes, in which each neuron sends a count of up to `levels` spikes."""

    settings_type = V3Settings
    settings: V3Settings

    def __init__(self, settings: V3Settings, task: Task) -> None:
        if task.timesteps != 1:
            raise SnnauditError(
                "SDT V3 has no time axis: its neurons send the spikes of `levels` steps at once. "
                "Set timesteps to 1."
            )
        head_neuron: Spiking | None = Quantiser(settings.levels, size=1)
        if settings.variant == "large":
            head_neuron = HalfUpQuantiser(settings.levels, size=1) if settings.distilled else None
        super().__init__(settings, task, head_neuron)

    def scores(self, images: Tensor) -> Tensor:
        return self._read_out(images, from_spikes=self.settings.variant == "base")

    def _neuron(self) -> Spiking:
        kind = Quantiser if self.settings.variant == "base" else HalfUpQuantiser
        return kind(self.settings.levels)

    def _spiking_separable(self, width: int, kernel: int) -> nn.Module:
        wide = 2 * width
        return self._separable(width, Unit(wide, wide, kernel, self._neuron(), groups=wide))

    def _convolution_block(self, width: int) -> nn.Module:
        if self.settings.variant == "large":
            return chain(dense=self._dense(width, bias=True))
        return chain(separable=self._spiking_separable(width, 7), dense=self._dense(width))

    def _transformer_block(self, width: int, position: float) -> nn.Module:
        if self.settings.variant == "large":
            return self._large_block(width, MAX_DROP_RATE * position)
        heads, neuron = self.settings.heads, self._neuron
        q, k, v = (Unit(width, outputs, 1, neuron()) for outputs in (width, width, 4 * width))
        mix = DotProduct(heads, neuron(), scale=2 * (width // heads) ** -0.5)
        return chain(
            separable=self._spiking_separable(width, 3),
            attn=Attention(entry=neuron(), q=q, k=k, v=v, mix=mix, proj=Unit(4 * width, width)),
            mlp=membrane_mlp(width, self.settings.mlp_ratio, neuron),
        )

    def _large_block(self, width: int, drop_rate: float) -> nn.Module:
        def projection(**last: nn.Module) -> nn.Module:
            wide, norm = int(1.5 * width), nn.BatchNorm2d(width)
            return chain(conv1=Unit(width, wide), conv2=Unit(wide, width), norm=norm, **last)

        neuron, extra = self._neuron, None
        if self.settings.rep_conv:
            extra = residual(entry=neuron(), conv1=Unit(width, width), conv2=Unit(width, width))
        q, k, v = (projection(neuron=neuron()) for _ in "qkv")
        mix = DotProduct(self.settings.heads, neuron())
        proj = projection(scale=_LayerScale(width, drop_rate))
        return chain(
            rep_conv=extra,
            attn=Attention(entry=neuron(), q=q, k=k, v=v, mix=mix, proj=proj),
            mlp=membrane_mlp(width, self.settings.mlp_ratio, neuron, _LayerScale(width, drop_rate)),
        )
