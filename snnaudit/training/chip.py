"""A model as a chip would compute it, with gradients that reach the model's own parameters."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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
    ops,
)
from snnaudit.network.graph import leaves, name_of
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
        with torch.enable_grad(), _Operands() as seen:
            self._model(self._image.to(next(self._model.parameters()).device, copy=True))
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
                f"--hw {profile.name}: this model has no linear or convolution layer with weights "
                "to learn, so nothing can learn through the chip. Leave out --hw."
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
    return {n: own[n] for n in _LEARNT if n in own and _equal(own[n], _held(node).get(n))}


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
