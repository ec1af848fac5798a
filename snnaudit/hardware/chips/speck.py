"""SynSense's Speck, as Sinabs quantises for it and steps it. The chip itself has no steps."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from snnaudit.hardware.cell import FloatCell
from snnaudit.hardware.chips.chip import (
    MANY_SPIKES,
    NO_MAPPER,
    Chip,
    Demand,
    Footprint,
    Mapped,
    exact,
    largest,
    one_spike,
    rescaled,
    span,
    widest_scale,
)
from snnaudit.hardware.rounding import rint
from snnaudit.network import Dynamics, Node

CORES = (
    *[(16, 64)] * 3,
    *[(32, 32)] * 2,
    *[(64, 16)] * 2,
    *[(16, 16)] * 2,
)
"""Each core's memory for weights and for neurons, in units of 1,024."""


class Speck(Chip):
    shares_values = False

    def stock(self, trained: Dynamics) -> Dynamics:
        return one_spike(
            trained,
            decay=1.0,
            current_decay=None,
            fires="floor",
            max_spikes=min(self.profile.limits.most_spikes or MANY_SPIKES, MANY_SPIKES),
            reset="subtract" if trained.reset == "subtract" else "value",
            floor=-trained.threshold if trained.floor is None else trained.floor,
        )

    def map(self, demand: Demand) -> Mapped:
        neuron = demand.dynamics
        scale = widest_scale(
            *((127, largest(p.weight.clamp(min=0))) for p in demand.projections),
            *((128, largest(p.weight.clamp(max=0))) for p in demand.projections),
            (127, demand.largest_bias),
            (2**15 - 1, largest(neuron.threshold, neuron.floor)),
        )
        weights = [rint(scale * projection.weight) for projection in demand.projections]
        neuron = rescaled(neuron, scale)
        neuron = replace(
            neuron,
            threshold=rint(exact(neuron.threshold)).clamp(min=1),
            floor=None if neuron.floor is None else rint(exact(neuron.floor)),
        )
        cell = FloatCell(scale, neuron, whole_bias=True)
        return Mapped(cell, scale, weights, list(map(span, weights)))

    def fit(self, layers: Sequence[Footprint]) -> tuple[bool, str]:
        for layer in layers:
            if fault := _geometry_fault(layer):
                return False, f"{layer.layer} {fault}."
        senders = Counter(_feed(layer)[0] for layer in layers)
        if crowded := [sender.layer for sender, count in senders.items() if count > 2]:
            return False, f"{crowded[0]} feeds more than two layers, which a core cannot."
        needs = [_memory(layer) for layer in layers]
        for layer, (weights, neurons) in zip(layers, needs, strict=True):
            if not any(weights <= core[0] and neurons <= core[1] for core in CORES):
                return False, (
                    f"{layer.layer} needs room for {weights:g} Ki weights and {neurons:g} Ki "
                    "neurons, which no core has."
                )
        placed = _layers_placed(needs)
        fits = placed == len(layers)
        return fits, f"{placed} of {len(layers)} layers find one of the 9 cores." + NO_MAPPER * fits


def _geometry_fault(layer: Footprint) -> str | None:
    if len(layer.projections) != 1 or layer.projections[0].shortcut:
        return "is not fed by exactly one convolution, as a core is"
    projection = layer.projections[0]
    synapse = projection.synapse
    sender, sides = _feed(layer)
    kernel = projection.weight.shape[2:] or sides
    windows = [whole // side for whole, side in zip(_sides(sender), sides, strict=True)]
    pooled = projection.lines // (sender.spikes.lines if sender.spikes else 1)
    rules = {
        "has grouped or dilated kernels": synapse.groups > 1
        or max(synapse.dilation, default=1) > 1,
        "needs a square kernel of at most 16": len(set(kernel)) > 1 or max(kernel, default=1) > 16,
        "needs a stride of 1, 2, 4 or 8": not set(synapse.stride) <= {1, 2, 4, 8},
        "has a padding over 7": max(synapse.padding, default=0) > 7,
        "has over 1,024 output channels": len(projection.weight) > 1024,
        "has an input over 128 wide": max(projection.input_shape[2:], default=1) > 128,
        "has an output over 64 wide": max(_output_sides(layer), default=1) > 64,
        "is padded outside its convolution": 0 in windows,
        "needs pooling by 1, 2 or 4, without overlap": not set(windows) <= {1, 2, 4}
        or math.prod(windows) != pooled,
    }
    return next((fault for fault, broken in rules.items() if broken), None)


def _feed(layer: Footprint) -> tuple[Node, tuple[int, ...]]:
    """Where the layer's spikes come from, and the sides of their map after pooling."""
    chain = [layer.sources[0]]
    while len(before := chain[-1].inputs) == 1 and before[0].spikes and "max" not in chain[-1].name:
        chain += before
    size = math.prod(chain[0].shape)
    return chain[-1], max(_sides(node) for node in chain if math.prod(node.shape) == size)


def _sides(node: Node) -> tuple[int, ...]:
    return node.shape[-2:] if len(node.shape) > 3 else (1, 1)


def _output_sides(layer: Footprint) -> tuple[int, ...]:
    projection = layer.projections[0]
    return tuple(projection.synapse(projection.weight.new_zeros(projection.input_shape)).shape[2:])


def _memory(layer: Footprint) -> tuple[float, float]:
    """Sizes are rounded up to powers of two."""

    def padded(size: int) -> int:
        return 1 << (size - 1).bit_length()

    weight = layer.projections[0].weight
    # A dense layer is a convolution whose kernel covers the map.
    taps = math.prod(weight.shape[2:] or _feed(layer)[1])
    weights = weight[0].numel() / taps * padded(taps) * padded(len(weight))
    neurons = len(weight) * math.prod(map(padded, _output_sides(layer)))
    return weights / 1024, max(neurons, layer.neurons) / 1024


def _layers_placed(needs: Sequence[tuple[float, float]]) -> int:
    from scipy.optimize import linear_sum_assignment

    room = [[need[0] <= core[0] and need[1] <= core[1] for core in CORES] for need in needs]
    pairs = zip(*linear_sum_assignment(room, maximize=True), strict=True) if room else ()
    return sum(room[layer][core] for layer, core in pairs)
