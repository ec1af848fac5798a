"""Turn a trained graph into the one that a chip would compute."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.hardware.cell import map_tensors
from snnaudit.hardware.chips import CHIPS, Chip
from snnaudit.hardware.chips.chip import largest
from snnaudit.hardware.layers import ChipLayer, round_weights
from snnaudit.hardware.limits import Normalisation, mismatched, with_limits
from snnaudit.hardware.placement import Placement, Population, place, synapse_sources
from snnaudit.hardware.profile import Profile
from snnaudit.hardware.stock import differences, in_input_units
from snnaudit.hardware.summary import Outline
from snnaudit.hardware.wiring import total
from snnaudit.network import BlackBox, Dynamics, Graph, Neuron, Node, Runner, Synapse, find_spikes
from snnaudit.schema.deployment import Deployment


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: Graph
    """Its outputs other than "scores" count saturations and the like, for each image."""
    profile: Profile
    layers: tuple[ChipLayer, ...]
    outline: Outline

    def deployment(
        self,
        dataset: str,
        totals: Mapping[str, float],
        operations: Mapping[str, float],
        images: int,
    ) -> Deployment:
        """`totals` sums the counting outputs over `images`; `operations` is each layer's mean."""
        return self.outline.deployment(dataset, totals, operations, images)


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
        for event, name in counters.items():
            graph.outputs[name] = total(layer.counts[event])  # type: ignore[assignment]
        outline.add(layer, counters)
    return Lowered(graph, profile, tuple(layers), outline)


def _layers(graph: Graph, placement: Placement, chip: Chip) -> list[ChipLayer]:
    """Swap in the stock neurons first, since they decide how many spikes a synapse can get."""
    populations = [p for p in placement.populations if not p.host_reason]
    stock = [_use_stock_neuron(p, chip, number) for number, p in enumerate(populations)]
    find_spikes(graph)
    layers = [
        ChipLayer(population.nodes, population.sources, dynamics, population.trained, found)
        for population, (dynamics, found) in zip(populations, stock, strict=True)
    ]
    # In a loop, one synapse has a node for each step.
    readouts: dict[object, list[Node]] = defaultdict(list)
    for node in placement.readouts:
        readouts[node.op, node.shape].append(node)
    return layers + [
        ChipLayer(nodes, list(map(synapse_sources, nodes))) for nodes in readouts.values()
    ]


def _use_stock_neuron(
    population: Population, chip: Chip, number: int
) -> tuple[Dynamics, list[str]]:
    wanted = in_input_units(
        mismatched(population.trained, population.nodes[0], chip.profile, number)
    )
    stock = wanted if "neurons" in chip.profile.exempt else chip.stock(wanted)
    for node in population.nodes:
        assert isinstance(node.op, Neuron)
        node.op = replace(node.op, dynamics=map_tensors(stock, lambda t, n=node: t.to(n.dtype)))  # type: ignore[misc]
    found = differences(wanted, stock)
    if stock.current_decay is not None and not chip.has_current and chip.shares_values:
        return replace(stock, current_decay=None), [*found, "gets its current from the host"]
    return stock, found


def _calibrate(
    graph: Graph, layers: list[ChipLayer], batches: Iterable[Tensor] | None, profile: Profile
) -> None:
    """Note each layer's largest excitatory and inhibitory sums, with unrounded weights."""
    images = [image for batch in batches or () for image in batch]
    if not images:
        raise SnnauditError(
            f"{profile.name} needs images that are not among the audited ones. "
            "Give them with --calibration-data."
        )
    outputs = {}
    for number, layer in enumerate(layers):
        halves = layer.wiring.signed_sums([p.weight for p in layer.wiring.projections])
        for sign, sums in enumerate(halves):
            for step, node in enumerate(filter(None, sums)):
                outputs[f"{number} {sign} {step}"] = node.then(torch.max, ())
    peaks = [[0.0, 0.0] for _ in layers]
    runner, size = Runner(replace(graph, outputs=outputs)), graph.batch_size
    for start in range(0, len(images), size):
        # A short batch is filled with images that count anyway.
        chosen = [min(index, len(images) - 1) for index in range(start, start + size)]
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
