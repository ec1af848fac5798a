"""The state that a live or pickled network kept from its last batch."""

import inspect
from collections.abc import Callable

from torch import Tensor, nn

from snnaudit.network import frameworks

_RESETS = ("reset", "reset_state", "reset_states", "reset_mem")


def forget_state(network: nn.Module) -> None:
    """Reset the frameworks' neurons, and hand-written ones that hold state and have a method."""
    for module in network.modules():
        frameworks.reset(module)
    for layer in {layer for (layer, _), value in held_tensors(network).items() if value.any()}:
        for name in _RESETS:
            reset = getattr(network.get_submodule(layer), name, None)
            if inspect.ismethod(reset) and not inspect.signature(reset).parameters:
                _call_sparing_weights(reset, network.get_submodule(layer))


def _call_sparing_weights(reset: Callable[[], object], layer: nn.Module) -> None:
    """Some classes call their initialisation `reset`."""
    trained = [(weight, weight.detach().clone()) for weight in layer.parameters()]
    reset()
    for weight, values in trained:
        weight.data = values


def held_tensors(network: nn.Module) -> dict[tuple[str, str], Tensor]:
    """By layer and attribute, the tensors in the user's own classes that could be state."""
    return {
        (layer, name): value
        for layer, module in network.named_modules()
        if not frameworks.framework_of(module)
        for name, value in (vars(module) | module._buffers).items()
        if isinstance(value, Tensor) and value.ndim > 1
    }
