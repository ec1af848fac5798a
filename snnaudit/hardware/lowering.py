"""Turn a trained graph into the one that a chip would compute."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import torch
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.hardware.cell import in_dtype
from snnaudit.hardware.chips import CHIPS, Chip
from snnaudit.hardware.chips.chip import largest
from snnaudit.hardware.layers import ChipLayer, round_weights
from snnaudit.hardware.limits import Normalisation, mismatched, with_limits
from snnaudit.hardware.placement import Placement, place, synapse_sources
from snnaudit.hardware.profile import Profile
from snnaudit.hardware.stock import Stock
from snnaudit.hardware.summary import Outline
from snnaudit.hardware.wiring import add
from snnaudit.network import (
    BlackBox,
    Graph,
    Neuron,
    Node,
    Runner,
    Synapse,
    filled_batches,
    find_spikes,
)


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: Graph
    """Its outputs other than "scores" count saturations and the like, for each image."""
    profile: Profile
    layers: tuple[ChipLayer, ...]
    outline: Outline


def lower(
    graph: Graph,
    profile: Profile,
    *,
    calibration: Iterable[Tensor] | None = None,
    normalisation: Normalisation | None = None,
) -> Lowered:
    """`graph` is left alone. Gradients reach its weights through the result.

    `calibration` holds normalised images that are not among the audited ones.
    """
    chip = CHIPS[profile.chip](profile)
    graph = with_limits(graph, profile, normalisation)
    find_spikes(graph)
    if graph.unreached:
        _round_weights_alone(graph, chip)
        return Lowered(graph, profile, (), Outline(graph, chip, None))

    placement = place(graph, chip)
    layers = _layers(graph, placement, chip)
    outline = Outline(graph, chip, placement)
    if profile.needs_calibration:
        _calibrate(graph, layers, calibration, profile)
    for number, layer in enumerate(layers):
        layer.lower(chip)
        counters = {event: f"{event} {number}" for event in layer.counts}
        graph.outputs |= {
            name: reduce(add, layer.counts[event]) for event, name in counters.items()
        }
        outline.add(layer, counters)
    return Lowered(graph, profile, tuple(layers), outline)


def _layers(graph: Graph, placement: Placement, chip: Chip) -> list[ChipLayer]:
    populations = [p for p in placement.populations if not p.host_reason]
    stocks = [
        Stock.of(mismatched(p.trained, p.nodes[0], chip.profile, number), chip)
        for number, p in enumerate(populations)
    ]
    # The stock neurons come first: they decide how many spikes a synapse can get, and
    # calibration runs on them.
    for population, stock in zip(populations, stocks, strict=True):
        dynamics = replace(stock.dynamics, current_decay=stock.current_decay)
        for node in population.nodes:
            assert isinstance(node.op, Neuron)
            node.op = replace(node.op, dynamics=in_dtype(dynamics, node))
    find_spikes(graph)
    # In a loop, one synapse has a node for each step.
    readouts: dict[object, list[Node]] = defaultdict(list)
    for node in placement.readouts:
        readouts[node.op, node.shape].append(node)
    return [
        *(ChipLayer(p.nodes, p.sources, s) for p, s in zip(populations, stocks, strict=True)),
        *(ChipLayer(nodes, list(map(synapse_sources, nodes)), None) for nodes in readouts.values()),
    ]


def _calibrate(
    graph: Graph, layers: list[ChipLayer], batches: Iterable[Tensor] | None, profile: Profile
) -> None:
    """Note each layer's largest excitatory and inhibitory sums, with unrounded weights."""
    images = [image for batch in batches or () for image in batch]
    if not images:
        raise SnnauditError(
            f"{profile.name} needs readable images that are not among the audited ones. "
            "Give them with --calibration-data."
        )
    outputs = {}
    for number, layer in enumerate(layers):
        halves = layer.wiring.signed_sums([p.weight for p in layer.wiring.projections])
        for sign, sums in enumerate(halves):
            for step, node in enumerate(filter(None, sums)):
                outputs[f"{number} {sign} {step}"] = node.then(torch.max, ())
    peaks = [[0.0, 0.0] for _ in layers]
    runner = Runner(replace(graph, outputs=outputs))
    for chosen in filled_batches(len(images), graph.batch_size):
        with torch.no_grad():
            found = runner(torch.stack([images[n] for n in chosen]).to(graph.input.dtype), chosen)
        for name, peak in found.items():
            number, sign, _ = map(int, name.split())
            peaks[number][sign] = largest(peaks[number][sign], peak)
    for layer, (plus, minus) in zip(layers, peaks, strict=True):
        layer.observed = plus, minus


def _round_weights_alone(graph: Graph, chip: Chip) -> None:
    if "weights" in chip.profile.exempt:
        return
    change = partial(round_weights, chip=chip)

    @cache
    def rounded(op: Synapse | BlackBox) -> Synapse | BlackBox:
        if isinstance(op, BlackBox):
            return op.with_weights(change)
        return replace(op, weight=change(op.weight))

    for node in graph.find(Synapse | BlackBox):
        node.op = rounded(node.op)
