"""The parts that the architectures are made of."""

from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

from snnaudit.zoo.neurons import Spiking


class Unit(nn.Module):
    """Convolution → BatchNorm → max-pool and neurons, if any.

    A first layer sees the same image at every step, so it works once and `repeats` its result.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        neuron: Spiking | None = None,
        *,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        bias: bool = False,
        pool: bool = False,
        repeats: int = 1,
    ) -> None:
        super().__init__()
        padding = kernel // 2 if padding is None else padding
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=bias)
        self.norm = nn.BatchNorm2d(outputs)
        self.pool = max_pool(pool)
        self.neuron = neuron
        self.repeats = repeats

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        if self.neuron and self.neuron.fuses(x) and self.norm.training and self.pool is None:
            return self.neuron.fused(x, self.norm, self.repeats)
        x = self.norm(x)
        if self.pool is not None:
            x = self.pool(x)
        if self.repeats > 1:
            x = x.repeat(self.repeats, 1, 1, 1)
        return x if self.neuron is None else self.neuron(x)


class Residual(nn.Sequential):
    """x + layers(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def chain(**layers: nn.Module | None) -> nn.Sequential:
    """The layers in order, under their names; None leaves one out."""
    return nn.Sequential(_present(layers))


def residual(**layers: nn.Module | None) -> Residual:
    return Residual(_present(layers))


def _present(layers: dict[str, nn.Module | None]) -> OrderedDict[str, nn.Module]:
    return OrderedDict((name, layer) for name, layer in layers.items() if layer is not None)


def max_pool(wanted: bool = True) -> nn.MaxPool2d | None:
    return nn.MaxPool2d(3, stride=2, padding=1) if wanted else None


def global_average(x: Tensor) -> Tensor:
    return x.mean((2, 3))


def membrane_mlp(
    width: int, ratio: float, neuron: Callable[[], Spiking], scale: nn.Module | None = None
) -> Residual:
    """A transformer's MLP, on a shortcut that carries membrane input."""
    hidden = int(width * ratio)
    return residual(
        entry=neuron(),
        fc1=Unit(width, hidden, 1, neuron(), bias=True),
        fc2=Unit(hidden, width, bias=True),
        scale=scale,
    )
