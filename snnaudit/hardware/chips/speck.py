"""SynSense's Speck, as Sinabs quantises for it and steps it. The chip itself has no steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

from snnaudit.hardware.cell import FloatCell
from snnaudit.hardware.chips.chip import (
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
from snnaudit.network.neuron import Dynamics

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
        subtracts = trained.reset == "subtract"
        return one_spike(
            trained,
            decay=1.0,
            current_decay=None,
            fires="floor" if subtracts else ">=",
            max_spikes=self.profile.limits.most_spikes,
            reset="subtract" if subtracts else "value",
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
        needs = [_memory(layer) for layer in layers]
        for layer, (weights, neurons) in zip(layers, needs, strict=True):
            if not any(weights <= core[0] and neurons <= core[1] for core in CORES):
                return False, (
                    f"{layer.layer} needs room for {weights:g} Ki weights and {neurons:g} Ki "
                    "neurons, which no core has."
                )
        placed = _layers_placed(needs)
        return placed == len(layers), f"{placed} of {len(layers)} layers find one of the 9 cores."


def _geometry_fault(layer: Footprint) -> str | None:
    if len(layer.projections) != 1 or layer.projections[0].shortcut:
        return "is not fed by exactly one convolution, as a core is"
    projection = layer.projections[0]
    synapse = projection.synapse
    kernel = projection.weight.shape[2:]
    rules = {
        "has grouped or dilated kernels": synapse.groups > 1
        or max(synapse.dilation, default=1) > 1,
        "needs a square kernel of at most 16": len(set(kernel)) > 1 or max(kernel, default=1) > 16,
        "needs a stride of 1, 2, 4 or 8": not set(synapse.stride) <= {1, 2, 4, 8},
        "has a padding over 7": max(synapse.padding, default=0) > 7,
        "has over 1,024 output channels": len(projection.weight) > 1024,
        "has an input over 128 wide": max(projection.input_shape[2:], default=1) > 128,
        "has an output over 64 wide": max(_output_sides(layer), default=1) > 64,
        "pools over more than 4×4": projection.lines > 16,
    }
    return next((fault for fault, broken in rules.items() if broken), None)


def _output_sides(layer: Footprint) -> tuple[int, ...]:
    projection = layer.projections[0]
    return tuple(projection.synapse(projection.weight.new_zeros(projection.input_shape)).shape[2:])


def _memory(layer: Footprint) -> tuple[float, float]:
    """Sizes are rounded up to powers of two."""

    def padded(size: int) -> int:
        return 1 << (size - 1).bit_length()

    outputs, inputs, *kernel = layer.projections[0].weight.shape
    weights = inputs * padded(math.prod(kernel)) * padded(outputs)
    return weights / 1024, outputs * math.prod(map(padded, _output_sides(layer))) / 1024


def _layers_placed(needs: Sequence[tuple[float, float]]) -> int:
    from scipy.optimize import linear_sum_assignment

    room = [[need[0] <= core[0] and need[1] <= core[1] for core in CORES] for need in needs]
    pairs = zip(*linear_sum_assignment(room, maximize=True), strict=True) if room else ()
    return sum(room[layer][core] for layer, core in pairs)
