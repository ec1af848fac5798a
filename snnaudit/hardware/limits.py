"""The what-if limits that need no chip: each is a pass over the trained graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.profile import Profile
from snnaudit.hardware.rounding import rint
from snnaudit.hardware.wiring import like
from snnaudit.network import Dynamics, Graph, Neuron, Node, Synapse, first_steps, ops
from snnaudit.network.graph import map_leaves

Normalisation = tuple[Sequence[float], Sequence[float]]
"""Each channel's mean and standard deviation, for pixels from 0 to 1."""

_CODING, _LOSS, _MISMATCH = range(1, 4)


def with_limits(graph: Graph, profile: Profile, normalisation: Normalisation | None) -> Graph:
    """A copy of the graph under the profile's limits on time, input and spikes."""
    limits = profile.limits
    graph = graph.copy()
    if limits.input_bits or limits.input_coding:
        _limit_input(graph, profile, normalisation)
    if limits.most_spikes:
        _limit_graded_spikes(graph, limits.most_spikes)
    if limits.spike_loss:
        _lose_spikes(graph, limits.spike_loss, profile)
    if limits.timesteps is None:
        return graph
    if limits.timesteps > graph.timesteps and not graph.unreached:
        raise SnnauditError(
            f"{profile.name}: 'timesteps' can only take steps away, and the model has "
            f"{graph.timesteps}. To run it for longer, change its card."
        )
    if graph.unreached or (shorter := first_steps(graph, limits.timesteps)) is None:
        raise SnnauditError(
            f"{profile.name}: this model cannot stop early, because its steps cannot be told "
            "apart, see later ones, or are not summed, averaged or read last. Remove 'timesteps'."
        )
    return shorter


def mismatched(trained: Dynamics, node: Node, profile: Profile, number: int) -> Dynamics:
    """Each neuron's threshold times its own factor, drawn once, as a chip's are at manufacture."""
    if not profile.limits.threshold_mismatch:
        return trained
    shape = Layout.of(node).step_shape[node.batch.dim + 1 if node.batch else 0 :]
    noise = np.random.default_rng(_key(profile, _MISMATCH, number)).standard_normal(shape)
    factor = torch.from_numpy(np.exp(profile.limits.threshold_mismatch * noise))
    return replace(trained, threshold=trained.rest + (trained.threshold - trained.rest) * factor)


def _key(profile: Profile, purpose: int, number: int) -> int:
    """Far from the keys of the model's own draws."""
    return purpose << 60 | profile.seed << 28 | number


def _draw(model: Node, key: int) -> Node:
    return like(model, ops.Draw(key, model.shape, model.batch))


def _limit_graded_spikes(graph: Graph, most: int) -> None:
    limited = cache(lambda d: replace(d, max_spikes=min(d.max_spikes or most, most)))
    for node in graph.find(Neuron):
        assert isinstance(node.op, Neuron)
        node.op = replace(node.op, dynamics=limited(node.op.dynamics))


def _lose_spikes(graph: Graph, share: float, profile: Profile) -> None:
    sent = [n for n in graph.nodes if n.op == ops.Pick(0) and isinstance(n.args[0].op, Neuron)]
    for number, node in enumerate(sent):
        draw = _draw(node, _key(profile, _LOSS, number))
        arrives = replace(like(node, torch.ge, draw, share), dtype=torch.bool)
        node.become(torch.mul, replace(node), arrives)


@dataclass(frozen=True, eq=False)
class Brightness:
    """Undo the normalisation, and keep `bits` of each pixel."""

    mean: Tensor
    std: Tensor
    bits: int

    def __call__(self, images: Tensor) -> Tensor:
        levels = 2**self.bits - 1
        pixels = rint((images * self.std + self.mean) * 255)
        return rint(pixels * levels / 255) / levels


@dataclass(frozen=True)
class RegularSpikes:
    """Whether a pixel fires at `step`, if its spikes are spread evenly over time."""

    step: int

    def __call__(self, pixels: Tensor) -> Tensor:
        return torch.floor(pixels * (self.step + 1) + 0.5) > torch.floor(pixels * self.step + 0.5)


def _limit_input(graph: Graph, profile: Profile, normalisation: Normalisation | None) -> None:
    if normalisation is None:
        raise SnnauditError(f"{profile.name}: limits on the input need the model's normalisation.")
    limits, images = profile.limits, graph.input
    mean, std = (torch.tensor(v, dtype=images.dtype).view(-1, 1, 1) for v in normalisation)
    pixels = like(images, Brightness(mean, std, limits.input_bits or 8), images)

    def normalised(node: Node) -> Node:
        return like(node, torch.div, like(node, torch.sub, node, mean), std)

    def spikes(step: int) -> Node:
        if limits.input_coding == "rate":
            fired = like(images, torch.lt, _draw(images, _key(profile, _CODING, step)), pixels)
        else:
            fired = like(images, RegularSpikes(step), pixels)
        fired.dtype = torch.bool
        return replace(like(images, ops.Cast(images.dtype or torch.float32), fired), step=step)

    if limits.input_coding is None:
        seen = normalised(pixels)
        for node in graph.users()[images]:
            node.args, node.kwargs = _swapped(node, {images: seen})
        return

    def first_layer(node: Node, frame: Node) -> Node:
        """The normalisation moves into the weights, so that the layer takes spikes."""
        assert isinstance(node.op, Synapse)
        dark = node.op((-mean / std).expand(1, *images.shape[1:]))
        return like(node, torch.add, like(node, folded(node.op), frame), dark)

    folded = cache(lambda synapse: replace(synapse, weight=synapse.weight / std, bias=None))
    frames = [spikes(step) for step in range(graph.timesteps)]
    twins = [{images: normalised(frame)} for frame in frames]
    for node in graph.nodes[1:]:
        if twins[0].keys().isdisjoint(node.inputs):
            continue
        if isinstance(node.op, ops.Repeat) and not node.op.interleaved:
            source = node.args[0]
            if _takes_pixels(source, images):
                shape = ops.with_rows(images.shape, node.shape[0])
                joined = replace(like(node, ops.Join(), *frames), shape=shape)
                layer = first_layer(replace(node, op=source.op, layer=source.layer), joined)
                node.become(layer.op, *layer.args)
            else:
                node.become(ops.Join(), *(twin[source] for twin in twins))
        elif node.step is not None and node.step < len(twins):
            node.args, node.kwargs = _swapped(node, twins[node.step])
        elif node.time or node is graph.outputs["scores"]:
            raise SnnauditError(
                f"{profile.name}: this model does not repeat its image step by step in a way "
                "that spikes can replace. Remove 'input_coding'."
            )
        else:
            for step, twin in enumerate(twins):
                args, kwargs = _swapped(node, twin)
                twin[node] = replace(node, args=args, kwargs=kwargs, step=step)
                if _takes_pixels(node, images):
                    twin[node] = first_layer(twin[node], frames[step])


def _takes_pixels(node: Node, images: Node) -> bool:
    op = node.op
    return (
        isinstance(op, Synapse)
        and op.weight.ndim == 4
        and op.groups == 1
        and node.args[0] is images
    )


def _swapped(node: Node, twins: dict[Node, Node]) -> tuple[tuple[object, ...], dict[str, object]]:
    return map_leaves((node.args, node.kwargs), Node, lambda source: twins.get(source, source))
