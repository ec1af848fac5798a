"""A captured graph whose weights are the model's own, with their gradients."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from snnaudit.checkpoints.source import OnCpu
from snnaudit.network import (
    Graph,
    Node,
    Synapse,
    capture,
    find_axes,
    ops,
)
from snnaudit.network.graph import leaves, name_of
from snnaudit.network.passes.fold import fold_scales
from snnaudit.network.passes.share import share_repeats
from snnaudit.network.tracing import record

_LEARNT = ("weight", "bias")


class LiveGraph:
    """The captured graph, whose synapses follow the model's parameters as they change.

    Capture is slow, so only its cheap step is done again: folding BatchNorm into the synapses.
    Everything else, such as BatchNorm's statistics and the neurons' constants, stays as it was.
    """

    def __init__(self, model: nn.Module, images: Tensor) -> None:
        self.captured = capture(model, images)
        self._recorded, _ = record(model, images[: self.captured.batch_size])
        find_axes(self._recorded)
        share_repeats(self._recorded)
        self._parameters = [_parameters_of(node, model) for node in self._recorded.nodes]
        self._model, self._image = model, images[:1]
        self._computed = self._find_computed()
        folded = self._folded([{} for _ in self._parameters])
        self._places: dict[Any, int] = {}
        for synapse in {node.op for node in self.captured.find(Synapse)}:
            for place, twin in enumerate(folded):
                if all(_equal(getattr(synapse, name), getattr(twin, name)) for name in _LEARNT):
                    self._places.setdefault(synapse, place)
        self.learns = any(self._parameters) or bool(self._computed)

    def __call__(self) -> Graph:
        """The graph that `capture` would give now."""
        folded, graph = self._folded(self._present()), self.captured.copy()
        live = {
            old: replace(old, **{name: _narrow(getattr(folded[place], name)) for name in _LEARNT})
            for old, place in self._places.items()
        }
        for node in graph.find(Synapse):
            node.op = live.get(node.op, node.op)
        return graph

    def _find_computed(self) -> dict[Tensor, tuple[int, bool]]:
        """Where `_operands` has each snapshot that `_parameters_of` misses, and whether transposed.

        Such are the weights under weight normalisation, pruning or fake quantisation, or in x @ W.
        """
        snapshots = {
            snapshot
            for node, known in zip(self._recorded.nodes, self._parameters, strict=True)
            for name in _LEARNT
            if isinstance(node.op, Synapse) and name not in known
            if (snapshot := getattr(node.op, name)) is not None
        }
        found: dict[Tensor, tuple[int, bool]] = {}
        for place, operand in enumerate(self._operands() if snapshots else []):
            for snapshot, turned in product(snapshots, (False, True)):
                if operand.numel() == snapshot.numel() and torch.allclose(
                    _laid_out(operand, turned, snapshot), snapshot, 1e-4, 1e-7
                ):
                    found.setdefault(snapshot, (place, turned))
        return found

    def _operands(self) -> list[Tensor]:
        """What a pass in float gives to its weighted operations, with gradients."""
        modes = {part: part.training for part in self._model.modules()}
        self._model.eval()
        image = self._image.to(next(self._model.parameters()).device, copy=True)
        place = OnCpu() if image.is_cpu else nullcontext()
        with torch.enable_grad(), torch.random.fork_rng([]), place, _Operands() as seen:
            self._model(image)
        for part, mode in modes.items():
            part.training = mode
        return seen.tensors

    def _present(self) -> list[dict[str, Tensor]]:
        """For each recorded node, what its snapshots now stand for."""
        operands = self._operands() if self._computed else []
        computed = {
            snapshot: _laid_out(operands[place], turned, snapshot)
            for snapshot, (place, turned) in self._computed.items()
        }
        return [
            {name: computed[old] for name in _LEARNT if (old := _held(node).get(name)) in computed}
            | parameters
            for node, parameters in zip(self._recorded.nodes, self._parameters, strict=True)
        ]

    def _folded(self, present: list[dict[str, Tensor]]) -> list[Any]:
        graph = self._recorded.copy()
        # Once for each, so that the steps of a loop go on sharing their tensors and synapses.
        wide = cache(lambda parameter: parameter.to("cpu", torch.float64).contiguous())
        synapses: dict[Any, Synapse] = {}
        for node, parameters in zip(graph.nodes, present, strict=True):
            values: dict[str, Any] = {name: wide(each) for name, each in parameters.items()}
            if isinstance(node.op, Synapse):
                node.op = synapses.setdefault(node.op, replace(node.op, **values))
            else:
                node.kwargs = node.kwargs | values
        fold_scales(graph)
        return [node.op for node in graph.find(Synapse)]


class _Operands(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if name_of(func) in ops.WEIGHTED:
            self.tensors += [each for each in leaves((args, kwargs), Tensor) if each.requires_grad]
        return func(*args, **(kwargs or {}))


def _parameters_of(node: Node, model: nn.Module) -> dict[str, Tensor]:
    """The parameters of the node's own layer that it holds snapshots of."""
    layer = getattr(model, "wrapped", model).get_submodule(node.layer)
    own = dict(layer.named_parameters(recurse=False))
    return {
        name: parameter
        for name in _LEARNT
        # Norse, for one, has other names for them.
        for parameter in ([own[name]] if name in own else own.values())
        if _equal(parameter, _held(node).get(name))
    }


def _held(node: Node) -> dict[str, Any]:
    return vars(node.op) if isinstance(node.op, Synapse) else node.kwargs


def _laid_out(operand: Tensor, turned: bool, like: Tensor) -> Tensor:
    operand = operand.transpose(0, -1) if turned else operand
    return operand.reshape(like.shape).to(like)


def _narrow(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.float()


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return torch.equal(first.cpu().float(), second.cpu().float())
    return first is second
