"""What Spike-driven Transformers V2 and V3 share.

Both are three stages of convolution blocks, then one or two of transformer blocks.
"""

from typing import Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from snnaudit.zoo.blocks import Unit, chain, global_average, residual
from snnaudit.zoo.model import Count, Model, Ratio, Settings, Task, Width, draw, require_multiple
from snnaudit.zoo.neurons import Spiking

# Each stage's way in, with its stride, and its blocks.
STAGES = (
    ("downsample1_1", 2, "ConvBlock1_1"),
    ("downsample1_2", 2, "ConvBlock1_2"),
    ("downsample2", 2, "ConvBlock2"),
    ("downsample3", 2, "block3"),
    ("downsample4", 1, "block4"),
)
CONVOLUTION_STAGES = 3


class MetaFormerSettings(Settings):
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


class MetaFormer(Model):
    def __init__(
        self, settings: MetaFormerSettings, task: Task, head_neuron: Spiking | None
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
        draw(self, nn.Linear, 0.02)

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
