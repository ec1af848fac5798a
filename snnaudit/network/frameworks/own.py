"""snnaudit's own neuron modules, which keep no state between calls."""

from typing import Any

from torch import Tensor, nn

from snnaudit.network.frameworks.adapter import Adapter
from snnaudit.network.neuron import Firing, Neuron, NeuronCell, NeuronLayer


class Layer(Adapter):
    framework = "snnaudit"
    takes_sequence = True

    def steps(self, x: Tensor) -> int:
        return self.module.steps

    def __call__(self, x: Tensor) -> Tensor:
        return NeuronLayer.forward(self.module, x)


class Cell(Adapter):
    framework = "snnaudit"

    def output(self, result: Firing) -> Any:
        return result.membrane if self.dynamics.fires == "never" else result.spikes

    def __call__(self, x: Tensor, before: Firing | None = None) -> Firing:
        return Neuron(self.dynamics)(x, *(before[1:] if before else ()))


def adapt(module: nn.Module) -> Adapter | None:
    if isinstance(module, NeuronCell):
        return Cell(module, module.dynamics())
    return Layer(module, module.dynamics()) if isinstance(module, NeuronLayer) else None
