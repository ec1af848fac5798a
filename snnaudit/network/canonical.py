"""One spelling for each thing that a recorded call can mean."""

import hashlib
from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from snnaudit.network import ops
from snnaudit.network.graph import Node, map_leaves, name_of
from snnaudit.network.neuron import Neuron
from snnaudit.network.synapse import Synapse

_RESHAPES = frozenset(
    {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as", "reshape_as"}
)
_CASTS = frozenset({"to", "type", "type_as", "double", "long", "int", "short", "byte", "bool"})
_CONVOLUTION = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")

Call = tuple[Any, tuple[Any, ...], dict[str, Any]]


def frozen(tree: Any) -> tuple[Any, ...]:
    """A key that is equal for equal arguments. Nodes and constants count by identity."""
    if isinstance(tree, dict):
        return frozen(sorted(tree.items()))
    if isinstance(tree, slice):
        return (slice, frozen([tree.start, tree.stop, tree.step]))
    if isinstance(tree, list | tuple):
        return (isinstance(tree, list), *map(frozen, tree))
    by_value = isinstance(tree, Hashable) and not isinstance(tree, Tensor)
    return (type(tree), tree if by_value else id(tree))


class Canon:
    """Makes equal constants, synapses and neurons the very same object, step after step."""

    def __init__(self) -> None:
        self._objects: dict[Hashable, Any] = {}
        self._seen = WeakTensorKeyDictionary()

    def constant(self, tensor: Tensor) -> Tensor:
        """A snapshot, since the model may write to the tensor later."""
        # Giving a tensor new `data` does not count as a write.
        state = (tensor._version, tensor.untyped_storage())
        seen, snapshot = self._seen.get(tensor, (None, None))
        if seen != state:
            snapshot = tensor.detach().clone(memory_format=torch.contiguous_format)
            digest = hashlib.sha1(snapshot.flatten().numpy().data).digest()
            snapshot = self._objects.setdefault((tensor.shape, tensor.dtype, digest), snapshot)
            self._seen[tensor] = (state, snapshot)
        return snapshot

    def call(self, func: Any, args: Any, kwargs: Any, result: Tensor) -> Call:
        """The graph's form of a call whose arguments are already nodes and constants."""
        name = name_of(func)
        if isinstance(func, Neuron):
            return self._neuron(func, *args)
        if name in _RESHAPES and args:
            return ops.Reshape(tuple(result.shape)), args[:1], {}
        if name in _CASTS:
            return ops.Cast(result.dtype), args[:1], {}
        if name == "lp_pool2d" and args[1] == 1 and not kwargs.get("ceil_mode"):
            options = {"stride": kwargs.get("stride"), "divisor_override": 1}
            return functional.avg_pool2d, (args[0], args[2]), options
        if name in ("add", "sub") and len(args) == 3:  # the old `add(x, alpha, y)`
            return func, (args[0], args[2]), kwargs | {"alpha": args[1]}
        if name == "expand_as":
            return Tensor.expand, (args[0], tuple(result.shape)), {}
        if name in ("linear", "conv1d", "conv2d"):
            found = self._synapse(**dict(zip(_CONVOLUTION, args, strict=False)), **kwargs)
            return found or (func, args, kwargs)
        if name in ops.PRODUCTS and len(args) == 2 and getattr(args[1], "ndim", 0) == 2:
            return self._synapse(args[0], self.constant(args[1].T)) or (func, args, kwargs)
        return func, args, kwargs

    def _synapse(self, input: Any, weight: Any, bias: Any = None, **geometry: Any) -> Call | None:
        if isinstance(weight, Node) or isinstance(bias, Node) or weight.ndim < 2:
            return None
        if bias is not None and bias.shape != weight.shape[:1]:
            # `linear` takes any bias that broadcasts; a Synapse has one for each output.
            if any(size != 1 for size in bias.shape[:-1]):
                return None
            bias = self.constant(bias.flatten().expand(len(weight)))
        kernel = weight.shape[2:]
        if geometry.get("padding") == "valid":
            geometry["padding"] = 0
        dilation = ops.per_axis(geometry.get("dilation", 1), len(kernel))
        if geometry.get("padding") == "same":
            spans = [spacing * (size - 1) for spacing, size in zip(dilation, kernel, strict=True)]
            if any(span % 2 for span in spans):
                return None
            geometry["padding"] = [span // 2 for span in spans]
        stride = ops.per_axis(geometry.get("stride", 1), len(kernel))
        padding = ops.per_axis(geometry.get("padding", 0), len(kernel))
        synapse = Synapse(weight, bias, stride, padding, dilation, geometry.get("groups", 1))
        return self._shared(synapse), (input,), {}

    def _neuron(self, neuron: Neuron, x: Any, v: Any, i: Any) -> Call:
        given = {f.name: getattr(neuron.dynamics, f.name) for f in fields(neuron.dynamics)}
        dynamics = self._shared(replace(neuron.dynamics, **map_leaves(given, Tensor, self._tidy)))
        if isinstance(v, Tensor) and bool((v == dynamics.initial).all()):
            v = None
        if isinstance(i, Tensor) and not i.any():
            i = None
        return self._shared(replace(neuron, dynamics=dynamics)), (x, v, i), {}

    def _tidy(self, values: Tensor) -> Tensor | float:
        first = values.flatten()[0]
        return float(first) if bool((values == first).all()) else self.constant(values.double())

    def _shared(self, leaf: Any) -> Any:
        key = frozen([type(leaf), *(getattr(leaf, field.name) for field in fields(leaf))])
        return self._objects.setdefault(key, leaf)
