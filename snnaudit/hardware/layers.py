"""Put one layer on a chip: map its numbers, and rewire its nodes."""

import math
from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor

from snnaudit.hardware.cell import EVENTS, FloatCell, Register, in_dtype
from snnaudit.hardware.chips.chip import (
    Chip,
    Demand,
    Footprint,
    Mapped,
    Projection,
    largest,
    rescaled,
)
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.neuron import ChipFiring, ChipNeuron, Readout
from snnaudit.hardware.offsets import addend, bias_of, offsets, plus, whole_input
from snnaudit.hardware.placement import Sources
from snnaudit.hardware.rounding import to_levels
from snnaudit.hardware.stock import Stock
from snnaudit.hardware.wiring import Wiring, cast, count, like
from snnaudit.network import Dynamics, Neuron, Node, Synapse, ops

READOUT = Dynamics(decay=0.0, fires="never", threshold=0.0)


class ChipLayer:
    """Neurons on the chip, with the projections into them.

    Without a `stock` neuron it is a readout: its nodes are synapses, whose sums the host reads.
    """

    mapped: Mapped

    def __init__(self, nodes: list[Node], sources: list[Sources], stock: Stock | None) -> None:
        self.nodes, self.sources, self.stock = nodes, sources, stock
        self.wiring = Wiring(sources)
        self.observed: tuple[float, float] | None = None
        """The largest excitatory and inhibitory sums, once calibrated."""
        self.counts: dict[str, list[Node]] = defaultdict(list)
        """For each kind of event, the nodes that count it."""

    @property
    def footprint(self) -> Footprint:
        first = self.nodes[0]
        sources = [wire.source for wire in self.wiring.wires[-1]]
        return Footprint(first.layer, Layout.of(first).neurons, self.wiring.projections, sources)

    @property
    def host_driven(self) -> bool:
        return any(found.host for found in self.sources)

    def lower(self, chip: Chip) -> None:
        self.mapped = self._map(chip)
        sums, saturations = self.wiring.inputs(self.mapped)
        if saturations:
            self.counts["saturations"] += saturations
        if self.stock is None:
            self._read_out(sums)
        else:
            self._fire(sums, self.stock, chip.profile.limits.state_bits)

    def _map(self, chip: Chip) -> Mapped:
        projections = _narrowed(self.wiring.projections, chip.profile.limits.weight_bits)
        if self.stock is None:
            return chip.map(Demand(READOUT, projections, observed=self.observed))
        neuron = self.stock.dynamics
        steps = sum(Layout.of(node).steps for node in self.nodes)
        build_up = sum(largest(self.stock.current_decay) ** step for step in range(steps))
        bias = largest(*map(bias_of, self.nodes, self.sources)) * build_up + largest(neuron.drift)
        gain = largest(self.stock.trained.gain)
        mapped = chip.map(Demand(neuron, projections, gain, bias, self.host_driven, self.observed))
        if "neurons" in chip.profile.exempt:
            return replace(mapped, cell=FloatCell(mapped.scale, rescaled(neuron, mapped.scale)))
        return mapped

    def _fire(self, sums: list[Node | None], stock: Stock, state_bits: int | None) -> None:
        cell = self.mapped.cell
        register = Register.of(cell, state_bits) if state_bits else None
        decay, drift = stock.current_decay, stock.dynamics.drift
        if isinstance(cell, FloatCell):
            # It has a drift of its own, and any current that it has takes the offset too.
            decay, drift = decay if cell.dynamics.current_decay is None else None, 0.0
        extras = offsets(self.nodes, self.sources, decay, drift)
        for node, x, offset in zip(self.nodes, sums, extras, strict=True):
            assert isinstance(node.op, Neuron) and node.dtype
            states, timing = node.args[1:], (node.op.steps, node.op.keeps_state)
            if isinstance(cell, FloatCell) and register is None:
                # An ordinary neuron in other units, for which the engine has kernels.
                neuron = Neuron(in_dtype(cell.dynamics, node), *timing)
                node.become(neuron, whole_input(cell, x, offset, node), *states)
                continue
            layout = Layout.of(node)
            node.become(
                ChipNeuron(
                    stock.trained,
                    *timing,
                    cell=cell,
                    layout=layout,
                    dtype=node.dtype,
                    register=register,
                ),
                x,
                *states,
            )
            node.kwargs = {"offset": offset}
            self._count(node)

    def _read_out(self, sums: list[Node | None]) -> None:
        cell, scale = self.mapped.cell, self.mapped.scale
        largest_sum = max(self.wiring.bounds(self.mapped.weights))
        lossless = cell.holds(largest_sum / min(self.mapped.divisors, default=1) + 1)
        for number, (node, x) in enumerate(zip(self.nodes, sums, strict=True)):
            assert x and node.dtype
            bias = bias_of(node, self.sources[number])
            if isinstance(cell, FloatCell):
                result = plus(like(node, torch.div, cast(x, node.dtype), scale), bias)
            else:
                neuron = ChipNeuron(READOUT, cell=cell, layout=Layout.of(node), dtype=node.dtype)
                readout = Readout(neuron, scale, lossless, addend(bias, node))
                self.nodes[number] = reading = like(node, readout, x)
                self._count(reading)
                result = like(node, ops.Pick(0), reading)
            node.become(result.op, *result.args)

    def _count(self, node: Node) -> None:
        for event in EVENTS:
            self.counts[event].append(count(node, ChipFiring._fields.index(event)))


def round_weights(weight: Tensor, chip: Chip) -> Tensor:
    """What the chip would keep of one layer's weights, in their own units."""
    matrix = weight.double().reshape(len(weight), -1)
    projection = Projection(Synapse(matrix), (1, matrix.shape[1]))
    mapped = chip.map(Demand(READOUT, _narrowed([projection], chip.profile.limits.weight_bits)))
    scale = mapped.scale * math.prod(mapped.divisors)
    return (mapped.weights[0] / scale).reshape(weight.shape).to(weight.dtype)


def _narrowed(projections: list[Projection], bits: int | None) -> list[Projection]:
    """The trained weights into one layer at `bits` bits, on one scale."""
    top = largest(*(p.weight for p in projections if not p.shortcut))
    return [
        replace(p, synapse=replace(p.synapse, weight=to_levels(p.weight, top, bits)))
        if bits and not p.shortcut
        else p
        for p in projections
    ]
