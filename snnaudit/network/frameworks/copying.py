"""Copies of networks that `copy.deepcopy` alone refuses or gets wrong."""

import copy
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from snnaudit.network.frameworks.adapter import lineage

Network = TypeVar("Network", bound=nn.Module)


class _Detaching(TorchFunctionMode):
    """Copies the membranes that training left attached to its autograd graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # snnTorch up to 0.7 marks fresh state with an empty tensor that cannot be copied.
        if func is Tensor.__deepcopy__ and not args[0].numel():
            return args[0]
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def clone(network: Network, copies: Mapping[int, Any] | None = None) -> Network:
    """A deep copy. `copies` holds, by `id`, what to use for some of the network's objects."""
    # Sinabs copies a layer by constructing a new one, which loses hooks and fails on recurrence.
    layers = [
        layer
        for layer in network.modules()
        if "sinabs.layers.stateful_layer.StatefulLayer" in lineage(layer)
    ]
    memo = {**(copies or {}), **{id(layer): object.__new__(type(layer)) for layer in layers}}
    with _Detaching():
        for layer in layers:
            vars(memo[id(layer)]).update(copy.deepcopy(vars(layer), memo))
        return copy.deepcopy(network, memo)
