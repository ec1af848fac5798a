"""snnaudit's own neuron modules."""

from functools import partial

from torch import nn

from snnaudit.network.frameworks import Forward
from snnaudit.network.neuron import NeuronLayer


def adapt(module: nn.Module) -> Forward | None:
    return partial(NeuronLayer.forward, module) if isinstance(module, NeuronLayer) else None


def reset(module: nn.Module) -> None:
    """They keep no state between calls."""
