"""Spiking ResNet and SEW-ResNet (Fang et al., 2021), and Spike-ResNet19 (Deng et al., 2022)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from torch import Tensor, nn

from snnaudit.zoo.blocks import Unit, chain, global_average, max_pool
from snnaudit.zoo.model import Count, Model, Settings, Task, Width, draw
from snnaudit.zoo.neurons import IF, LIF, TLIF, Spiking

Connection = Literal["ADD", "AND", "IAND"]


class Block(nn.Module):
    """neuron(branch + shortcut) or, given a connection, both sides' spikes joined by it."""

    def __init__(
        self,
        inputs: int,
        width: int,
        stride: int,
        neuron: Callable[[], Spiking],
        connect: Connection | None,
        bottleneck: bool,
    ) -> None:
        super().__init__()
        self.connect, self.outputs = connect, 4 * width if bottleneck else width
        last = neuron if connect else lambda: None
        if bottleneck:
            self.branch = chain(
                conv1=Unit(inputs, width, 1, neuron()),
                conv2=Unit(width, width, 3, neuron(), stride=stride),
                conv3=Unit(width, self.outputs, 1, last()),
            )
        else:
            self.branch = chain(
                conv1=Unit(inputs, width, 3, neuron(), stride=stride),
                conv2=Unit(width, width, 3, last()),
            )
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or inputs != self.outputs:
            self.downsample = Unit(inputs, self.outputs, 1, last(), stride=stride)
        self.neuron = nn.Identity() if connect else neuron()

    def forward(self, x: Tensor) -> Tensor:
        branch, shortcut = self.branch(x), self.downsample(x)
        if self.connect == "AND":
            return branch * shortcut
        if self.connect == "IAND":
            return shortcut * (1 - branch)
        return self.neuron(branch + shortcut)


def _layers(
    inputs: int, widths: Sequence[int], depths: Sequence[int], block: Callable[..., Block]
) -> tuple[dict[str, nn.Module], int]:
    """Return the layers by name, and the width of the last."""
    layers: dict[str, nn.Module] = {}
    for number, (width, depth) in enumerate(zip(widths, depths, strict=True), 1):
        layer = layers[f"layer{number}"] = nn.Sequential()
        for index in range(depth):
            made = block(inputs, width, 2 if number > 1 and index == 0 else 1)
            layer.append(made)
            inputs = made.outputs
    return layers, inputs


class ResNetSettings(Settings):
    widths: tuple[Width, Width, Width, Width] = (64, 128, 256, 512)
    depths: tuple[Count, Count, Count, Count] = (2, 2, 2, 2)
    bottleneck: bool = False
    neuron: Literal["if", "lif"] = "if"


class SEWSettings(ResNetSettings):
    connect: Connection = "ADD"


class SpikingResNet(Model):
    settings_type = ResNetSettings

    def __init__(self, settings: ResNetSettings, task: Task) -> None:
        super().__init__(settings, task)
        neuron = partial(IF if settings.neuron == "if" else LIF, task.timesteps)
        connect = settings.connect if isinstance(settings, SEWSettings) else None
        block = partial(Block, neuron=neuron, connect=connect, bottleneck=settings.bottleneck)
        stem = Unit(
            task.channels, settings.widths[0], 7, neuron(), stride=2, repeats=task.timesteps
        )
        layers, width = _layers(settings.widths[0], settings.widths, settings.depths, block)
        self.features = chain(stem=stem, pool=max_pool(), **layers)
        self.fc = nn.Linear(width, task.classes)

    def _start_officially(self) -> None:
        draw(self, nn.Conv2d)
        for block in self.modules():
            if isinstance(block, Block) and block.connect is None:
                nn.init.zeros_(block.branch[-1].get_parameter("norm.weight"))

    def _start_from_edges(self) -> None:
        super()._start_from_edges()
        # Neurons without a leak are lively enough, and the stem's max-pool would saturate.
        for unit in self.modules():
            if isinstance(unit, Unit):
                nn.init.zeros_(unit.norm.bias)
        nn.init.constant_(self.get_parameter("features.stem.norm.bias"), -0.5)

    def scores(self, images: Tensor) -> Tensor:
        return self.fc(global_average(self.features(images)))


class SEWResNet(SpikingResNet):
    settings_type = SEWSettings


class ResNet19Settings(Settings):
    stem: Width = 64
    widths: tuple[Width, Width, Width] = (128, 256, 512)
    depths: tuple[Count, Count, Count] = (3, 3, 2)
    hidden: Width = 256


class ResNet19(Model):
    settings_type = ResNet19Settings

    def __init__(self, settings: ResNet19Settings, task: Task) -> None:
        super().__init__(settings, task)
        neuron = partial(TLIF, task.timesteps)
        block = partial(Block, neuron=neuron, connect=None, bottleneck=False)
        stem = Unit(task.channels, settings.stem, 3, neuron(), repeats=task.timesteps)
        layers, width = _layers(settings.stem, settings.widths, settings.depths, block)
        self.features = chain(stem=stem, **layers)
        self.head = chain(
            fc1=nn.Linear(width, settings.hidden),
            neuron=neuron(),
            fc2=nn.Linear(settings.hidden, task.classes),
        )

    def scores(self, images: Tensor) -> Tensor:
        return self.head(global_average(self.features(images)))
