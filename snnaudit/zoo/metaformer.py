"""Spike-driven Transformers V2 (Yao et al., 2024) and V3 (Yao et al., 2025).

Both are three stages of convolution blocks, then one or two of transformer blocks.
"""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from snnaudit.errors import SnnauditError
from snnaudit.zoo.attention import Attention, DotProduct
from snnaudit.zoo.blocks import Residual, Unit, chain, global_average, membrane_mlp, residual
from snnaudit.zoo.model import (
    LIVELY_BIAS,
    Count,
    Model,
    Ratio,
    Settings,
    Task,
    Width,
    require_multiple,
)
from snnaudit.zoo.neurons import LIF, HalfUpQuantiser, Quantiser, Spiking

# Each stage's way in, with its stride, and its blocks.
STAGES = (
    ("downsample1_1", 2, "ConvBlock1_1"),
    ("downsample1_2", 2, "ConvBlock1_2"),
    ("downsample2", 2, "ConvBlock2"),
    ("downsample3", 2, "block3"),
    ("downsample4", 1, "block4"),
)
CONVOLUTION_STAGES = 3
MAX_DROP_RATE = 0.1


class _MetaFormerSettings(Settings):
    widths: tuple[Width, ...] = Field(default=(48, 96, 192, 384, 480), min_length=4, max_length=5)
    depths: tuple[Count, ...] = (1, 1, 2, 6, 2)
    heads: Count = 8
    mlp_ratio: Ratio = 4
    distilled: bool = False
    """Whether the scores are the mean of two heads."""

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if len(self.depths) != len(self.widths):
            raise ValueError("widths and depths need one number for each stage")
        for width in self.widths[CONVOLUTION_STAGES:]:
            require_multiple("width", width, self.heads, "the heads")
        return self


class V2Settings(_MetaFormerSettings):
    head_input: Literal["spikes", "average"] = "spikes"
    """The official code gave the head the pooled average until 25 March 2024."""


class V3Settings(_MetaFormerSettings):
    widths: tuple[Width, ...] = Field(default=(24, 48, 96, 192, 240), min_length=4, max_length=5)
    levels: Count = 4
    """The most spikes that a neuron sends."""
    variant: Literal["base", "large"] = "base"
    rep_conv: bool = False
    """The extra branch in each transformer block of the large model of 83M parameters."""


class _MetaFormer(Model):
    def __init__(
        self, settings: _MetaFormerSettings, task: Task, head_neuron: Spiking | None
    ) -> None:
        super().__init__(settings, task)
        self.features, inputs = nn.Sequential(), task.channels
        for stage, (width, depth) in enumerate(zip(settings.widths, settings.depths, strict=True)):
            way_in, stride, name = STAGES[stage]
            kernel, repeats = (3, 1) if stage else (7, task.timesteps)
            encode = Unit(inputs, width, kernel, stride=stride, bias=True, repeats=repeats)
            blocks = (
                self._convolution_block(width)
                if stage < CONVOLUTION_STAGES
                else self._transformer_block(width, index / max(depth - 1, 1))
                for index in range(depth)
            )
            entry = self._neuron() if stage else None
            self.features.add_module(way_in, chain(entry=entry, encode=encode))
            self.features.add_module(name, nn.Sequential(*blocks))
            inputs = width
        self.head_neuron = head_neuron
        self.head = nn.Linear(inputs, task.classes)
        self.head_kd = nn.Linear(inputs, task.classes) if settings.distilled else None

    def _start_officially(self) -> None:
        self._draw(nn.Linear, 0.02)

    def _read_out(self, images: Tensor, *, from_spikes: bool) -> Tensor:
        average = global_average(self.features(images))
        spikes = average if self.head_neuron is None else self.head_neuron(average)
        scores = self.head(spikes if from_spikes else average)
        return scores if self.head_kd is None else (scores + self.head_kd(spikes)) / 2

    def _neuron(self) -> Spiking:
        raise NotImplementedError

    def _convolution_block(self, width: int) -> nn.Module:
        raise NotImplementedError

    def _transformer_block(self, width: int, position: float) -> nn.Module:
        """`position` runs from 0 to 1 over a stage's blocks."""
        raise NotImplementedError

    def _separable(self, width: int, dwconv: nn.Module) -> nn.Module:
        return residual(
            entry=self._neuron(),
            pwconv1=Unit(width, 2 * width, 1, self._neuron()),
            dwconv=dwconv,
            pwconv2=Unit(2 * width, width),
        )

    def _dense(self, width: int, *, bias: bool = False) -> nn.Module:
        return residual(
            entry=self._neuron(),
            conv1=Unit(width, 4 * width, 3, self._neuron(), bias=bias),
            conv2=Unit(4 * width, width, 3, bias=bias),
        )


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


class SDTV2(_MetaFormer):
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


class SDTV3(_MetaFormer):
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
