"""A layer on the chip as an oracle takes it: lists of connections, and what the replay did."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor
from torch.nn import functional

from snnaudit.hardware.cell import Cell, map_tensors
from snnaudit.hardware.chips.chip import Projection
from snnaudit.hardware.layers import ChipLayer
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.neuron import ChipNeuron, Readout
from snnaudit.hardware.wiring import Wire, like
from snnaudit.network import Graph, Node, Runner, Synapse, filled_batches, ops

MAX_CONNECTIONS = 1 << 24
"""A wider layer goes to the oracle in blocks of neurons."""


@dataclass(frozen=True)
class Trace:
    """[images, steps, neurons] each."""

    spikes: np.ndarray
    state: np.ndarray
    """The voltage after each step; for a readout, what the host reads."""


@dataclass(frozen=True)
class Recording:
    """Arrays are [images, steps, neurons], and the cell's registers [neurons]."""

    cell: Cell
    connections: Sequence[csr_matrix]
    """For each projection, [neurons, inputs]."""
    inputs: Sequence[np.ndarray]
    """For each projection, how many spikes arrive at each input."""
    bias: np.ndarray
    is_readout: bool
    replayed: Trace
    divisors: Sequence[int] = ()


def record(
    graph: Graph, layer: ChipLayer, images: Tensor, prepare: Callable[[Graph], None]
) -> Iterator[Recording]:
    """Run `images` through the lowered graph, after `prepare` has chosen its kernels."""
    layout = Layout.of(layer.nodes[0])
    values = _observe(graph, layer, images, prepare)
    cell = map_tensors(layer.mapped.cell, lambda register: layout.rows(register)[0, 0])
    wires = {wire.projection: wire for wires in layer.wiring.wires for wire in wires}
    projections, weights = layer.wiring.projections, layer.mapped.weights
    fan_in = sum(projection.synapse.fan_in for projection in projections)
    for block in torch.arange(layout.neurons).split(MAX_CONNECTIONS // max(fan_in, 1)):
        part = slice(int(block[0]), int(block[-1]) + 1)
        yield Recording(
            cell=map_tensors(cell, itemgetter(part)),
            connections=[
                connections(layer.nodes[0], wire, projections[n], weights[n], block)
                for n, wire in wires.items()
            ],
            inputs=[values[f"input {number}"] for number in wires],
            bias=values["bias"][..., part],
            is_readout=layer.stock is None,
            replayed=Trace(values["spikes"][..., part], values["state"][..., part]),
            divisors=layer.mapped.divisors and [layer.mapped.divisors[n] for n in wires],
        )


def connections(
    node: Node, wire: Wire, projection: Projection, weight: Tensor, neurons: Tensor
) -> csr_matrix:
    """Spell out every connection, so that the oracle does not rest on torch's convolution."""
    leaf = wire.term.leaf
    layout = Layout.of(wire.source)
    numbers = torch.arange(layout.neurons, dtype=torch.int32)
    numbers = layout.restore(numbers.expand(layout.steps, layout.images, -1))
    places = wire.term.move(torch.arange(math.prod(leaf.shape)).view(leaf.shape))
    places = Layout.of(node).rows(places)[0, 0, neurons]
    if projection.shortcut:
        sources, weights = numbers.flatten()[places, None], weight.expand(len(places), 1)
    else:
        sources, channels = _taps(projection.synapse, numbers, places, leaf.shape)
        weights = weight.to(torch.int64).flatten(1)[channels]
    exists = (sources >= 0) & (weights != 0)
    starts = functional.pad(exists.sum(1).cumsum(0), (1, 0))
    parts = (weights[exists].long().numpy(), sources[exists].numpy(), starts.numpy())
    return csr_matrix(parts, shape=(len(places), layout.neurons))


def _taps(
    synapse: Synapse, numbers: Tensor, places: Tensor, shape: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """For each place in the output, the inputs under its kernel (−1: padding) and its channel."""
    outputs, inputs, *kernel = synapse.weight.shape
    row, channel, *position = torch.unravel_index(
        places, (len(numbers.flatten()), *shape[synapse.channel_dim :])
    )
    windows = numbers.reshape(-1, *numbers.shape[synapse.channel_dim :])
    for axis, size in enumerate(kernel):
        stride, padding, dilation = synapse.geometry(axis)
        padded = functional.pad(windows.movedim(2 + axis, -1), (padding, padding), value=-1)
        windows = padded.movedim(-1, 2 + axis).unfold(2 + axis, dilation * (size - 1) + 1, stride)
        windows = windows[..., ::dilation]
    by_group = windows.unflatten(1, (synapse.groups, inputs)).movedim(2, 2 + len(kernel))
    group = channel // (outputs // synapse.groups)
    return by_group[(row, group, *position)].flatten(1), channel


def _observe(
    graph: Graph, layer: ChipLayer, images: Tensor, prepare: Callable[[Graph], None]
) -> dict[str, np.ndarray]:
    probe = replace(graph, outputs=_probes(layer)).copy()
    layouts = {name: Layout.of(node) for name, node in probe.outputs.items()}
    prepare(probe)
    runner = Runner(probe)
    batches: dict[str, list[Tensor]] = {name: [] for name in layouts}
    for chosen in filled_batches(len(images), graph.batch_size):
        with torch.no_grad():
            for name, value in runner(images[chosen], chosen).items():
                rows = layouts[name].rows(value.double().round().to(torch.int32).contiguous())
                batches[name].append(rows.transpose(0, 1))
    steps: dict[str, list[Tensor]] = {}
    for name, parts in batches.items():
        kind, _, number = name.partition("/")
        rows, node = torch.cat(parts)[: len(images)], layer.nodes[int(number)]
        # Under feedback, a source may hold every step while the node takes one.
        wanted = Layout.of(node).steps
        rows = rows if rows.shape[1] == wanted else rows[:, int(number), None]
        steps.setdefault(kind, [torch.zeros_like(rows)] * len(layer.nodes))[int(number)] = rows
    return {kind: torch.cat(parts, 1).numpy() for kind, parts in steps.items()}


def _probes(layer: ChipLayer) -> dict[str, Node]:
    """What goes into each of the layer's nodes and what comes out, as whole numbers."""
    cell = layer.mapped.cell
    probes: dict[str, Node] = {}
    for number, (node, wires) in enumerate(zip(layer.nodes, layer.wiring.wires, strict=True)):
        neuron = node.op.neuron if isinstance(node.op, Readout) else node.op
        assert isinstance(neuron, ChipNeuron)
        layout, offset = neuron.layout, node.kwargs.get("offset", torch.zeros(()))
        firing = like(node, replace(neuron, keeps_state=True), *node.args, offset=offset)
        spikes, v, i = (like(node, ops.Pick(index), firing) for index in range(3))

        def loaded(offset: Tensor, layout: Layout = layout) -> Tensor:
            rows = cell.load(layout.rows(offset).double())[0]
            return layout.restore(rows.expand(layout.steps, layout.images, -1))

        found = {
            "spikes": like(node, torch.ne, spikes, 0),
            "state": like(node, cell.read, v, i) if layer.stock is None else v,
            "bias": like(node, loaded, offset),
        }
        for wire in wires:
            assert wire.source.spikes is not None
            count = like(wire.source, torch.div, wire.source, wire.source.spikes.unit)
            found[f"input {wire.projection}"] = count
        probes |= {f"{name}/{number}": probe for name, probe in found.items()}
    return probes
