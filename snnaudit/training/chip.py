"""A model as a chip would compute it, with gradients that reach the model's own parameters."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.errors import SnnauditError
from snnaudit.hardware import Profile, lower
from snnaudit.hardware.rounding import straight_through, with_surrogate
from snnaudit.network import (
    Dynamics,
    Graph,
    Neuron,
    Node,
    Runner,
    Synapse,
    capture,
    filled_batches,
    find_axes,
)
from snnaudit.network.passes.fold import fold_scales
from snnaudit.network.passes.share import share_repeats
from snnaudit.network.tracing import record
from snnaudit.schema.card import Input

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
        folded = self._folded()
        self._places: dict[Any, int] = {}
        for synapse in {node.op for node in self.captured.find(Synapse)}:
            for place, twin in enumerate(folded):
                if all(_equal(getattr(synapse, name), getattr(twin, name)) for name in _LEARNT):
                    self._places.setdefault(synapse, place)
        self.learns = any(self._parameters)

    def __call__(self) -> Graph:
        """The graph that `capture` would give now."""
        folded, graph = self._folded(), self.captured.copy()
        live = {
            old: replace(old, **{name: _narrow(getattr(folded[place], name)) for name in _LEARNT})
            for old, place in self._places.items()
        }
        for node in graph.find(Synapse):
            node.op = live.get(node.op, node.op)
        return graph

    def _folded(self) -> list[Any]:
        graph = self._recorded.copy()
        # Once for each, so that the steps of a loop go on sharing their tensors and synapses.
        wide = cache(lambda parameter: parameter.to("cpu", torch.float64).contiguous())
        synapses: dict[Any, Synapse] = {}
        for node, parameters in zip(graph.nodes, self._parameters, strict=True):
            values: dict[str, Any] = {name: wide(each) for name, each in parameters.items()}
            if isinstance(node.op, Synapse):
                node.op = synapses.setdefault(node.op, replace(node.op, **values))
            else:
                node.kwargs = node.kwargs | values
        fold_scales(graph)
        return [node.op for node in graph.find(Synapse)]


class ChipModel:
    """Images to [1, B, K] scores, through the lowering that `check` replays. It runs on the CPU."""

    def __init__(self, model: nn.Module, profile: Profile, spec: Input, images: Tensor) -> None:
        """`images` is one training batch. It sets the batch size, and calibrates the chip."""
        self.profile, self.spec, self.images = profile, spec, images.cpu().contiguous()
        self.graph = LiveGraph(model, self.images)
        if unreached := self.graph.captured.unreached:
            raise SnnauditError(
                f"--hw {profile.name}: no chip can take the layer '{unreached[0]}'. If its neurons "
                "are hand-written, describe them under [neurons] in the card."
            )
        if not self.graph.learns:
            raise SnnauditError(
                f"--hw {profile.name}: this model has no layer that uses its own weights as they "
                "are, so nothing can learn through the chip. Leave out --hw."
            )

    def __call__(self, images: Tensor) -> Tensor:
        graph = lower(
            self.graph(),
            self.profile,
            calibration=[self.images],
            normalisation=(self.spec.mean, self.spec.std),
        ).graph
        graph.outputs = {"scores": graph.outputs["scores"]}
        for node in graph.nodes:
            if type(node.op) is Neuron:
                node.op = replace(node.op, dynamics=_Learning(**vars(node.op.dynamics)))
        return torch.cat([*_scores(Runner(graph), images.cpu())])[None].to(images.device)


class _Learning(Dynamics):
    """Gives float neurons the surrogate gradient that the chips' own have."""

    def count_spikes(self, v: Tensor) -> Tensor:
        spikes = super().count_spikes(v)
        if self.fires in (">", ">="):
            return with_surrogate(spikes, v, self.threshold)
        if self.fires == "never":
            return spikes
        return straight_through(spikes, (v / self.threshold).clamp(0, self.max_spikes))


def _scores(runner: Runner, images: Tensor) -> Iterator[Tensor]:
    size = runner.graph.batch_size
    for rows in filled_batches(len(images), size):
        scores = runner(images[rows].contiguous(), torch.randint(1 << 62, (size,)).tolist())[
            "scores"
        ]
        yield scores[: len(images) - rows[0]]


def _parameters_of(node: Node, model: nn.Module) -> dict[str, Tensor]:
    """The parameters of the node's own layer that it holds snapshots of."""
    layer = getattr(model, "wrapped", model).get_submodule(node.layer)
    own = dict(layer.named_parameters(recurse=False))
    held = vars(node.op) if isinstance(node.op, Synapse) else node.kwargs
    found = {}
    for name in _LEARNT:
        # Norse, for one, has other names for them.
        for parameter in [own[name]] if name in own else own.values():
            if _equal(parameter, held.get(name)):
                found[name] = parameter
    return found


def _narrow(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.float()


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return torch.equal(first.cpu().float(), second.cpu().float())
    return first is second
