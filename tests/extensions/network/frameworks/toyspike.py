"""An example framework, `toyspike`: its `LIF` takes one step a call, and keeps its membrane."""

from typing import Any

from torch import Tensor

from snnaudit.network.frameworks.adapter import Adapter, carried, constant, stock_class
from snnaudit.network.neuron import Dynamics, Neuron

NAME = "ToySpike"


class ToySpike(Adapter):
    framework = NAME

    def __call__(self, x: Tensor) -> Tensor:
        spikes, self.module.v, _ = Neuron(self.dynamics)(x, carried(self.module.v, x.shape))
        return spikes


def adapt(module: Any) -> Adapter | None:
    if stock_class(module, "toyspike") != "LIF":
        return None
    return ToySpike(module, Dynamics(decay=constant(module.decay), fires=">", reset="subtract"))


def reset(module: Any) -> None:
    if stock_class(module, "toyspike"):
        module.v = 0.0
