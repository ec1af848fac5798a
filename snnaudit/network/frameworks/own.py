"""snnaudit's own neuron modules: all steps at once, and no state between calls."""

from torch import Tensor, nn

from snnaudit.network.frameworks.adapter import Adapter
from snnaudit.network.neuron import NeuronLayer


class Own(Adapter):
    framework = "snnaudit"

    def steps(self, x: Tensor) -> int:
        return self.module.steps

    def __call__(self, x: Tensor) -> Tensor:
        return NeuronLayer.forward(self.module, x)


def adapt(module: nn.Module) -> Adapter | None:
    return Own(module, module.dynamics()) if isinstance(module, NeuronLayer) else None
