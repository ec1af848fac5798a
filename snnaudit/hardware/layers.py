"""Put one layer on a chip: map its numbers, and rewire its nodes."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from snnaudit.hardware.cell import EVENTS, FloatCell, Register, map_tensors
from snnaudit.hardware.chips.chip import (
    Chip,
    Demand,
    Footprint,
    Mapped,
    Projection,
    exact,
    largest,
    rescaled,
)
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.neuron import ChipFiring, ChipNeuron, Readout
from snnaudit.hardware.placement import Sources
from snnaudit.hardware.rounding import to_levels
from snnaudit.hardware.wiring import Wiring, count, like, total
from snnaudit.network import Dynamics, Neuron, Node, Synapse, ops

READOUT = Dynamics(decay=0.0, fires="never", threshold=0.0)


@dataclass(frozen=True, eq=False)
class Current:
    """i ← decay·i + x on the host, for input that cannot pass through a current on the chip."""

    decay: Tensor | float
    steps: int

    def __call__(self, x: Tensor, before: Tensor | None) -> Tensor:
        currents = []
        for now in x.chunk(self.steps):
            before = now if before is None else self.decay * before + now
            currents.append(before)
        return torch.cat(currents)


@dataclass(eq=False)
class ChipLayer:
    """Neurons on the chip, with the projections into them."""

    nodes: list[Node]
    sources: list[Sources]
    dynamics: Dynamics = READOUT
    """What the chip is to compute, in the units of the layer's input."""
    trained: Dynamics | None = None
    """None for a readout, whose nodes are synapses."""
    differences: list[str] = field(default_factory=list)
    observed: tuple[float, float] | None = None
    """The largest excitatory and inhibitory sums, once calibrated."""
    wiring: Wiring = field(init=False)
    mapped: Mapped = field(init=False)
    counts: dict[str, list[Node]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.wiring = Wiring(self.sources)

    @property
    def footprint(self) -> Footprint:
        first = self.nodes[0]
        return Footprint(first.layer, Layout.of(first).neurons, self.wiring.projections)

    def lower(self, chip: Chip) -> None:
        biases = [_bias(node, found) for node, found in zip(self.nodes, self.sources, strict=True)]
        self.mapped = self._map(chip, biases)
        sums, saturations = self.wiring.inputs(self.mapped)
        self.counts = {"saturations": saturations} if saturations else {}
        if self.trained is None:
            self._read_out(sums, biases)
        else:
            self._fire(sums, self._offsets(biases), chip.profile.limits.state_bits)

    def _map(self, chip: Chip, biases: list[Tensor]) -> Mapped:
        projections = narrowed(self.wiring.projections, chip.profile.limits.weight_bits)
        if self.trained is None:
            return chip.map(Demand(READOUT, 1.0, projections, 0.0, False, self.observed))
        steps = sum(Layout.of(node).steps for node in self.nodes)
        build_up = sum(largest(self.trained.current_decay) ** step for step in range(steps))
        bias = largest(*biases) * build_up + largest(self.dynamics.drift)
        driven = any(found.host for found in self.sources)
        gain = largest(self.trained.gain)
        mapped = chip.map(Demand(self.dynamics, gain, projections, bias, driven, self.observed))
        if "neurons" in chip.profile.exempt:
            return replace(
                mapped, cell=FloatCell(mapped.scale, rescaled(self.dynamics, mapped.scale))
            )
        return mapped

    def _offsets(self, biases: list[Tensor]) -> list[Node | Tensor]:
        """For each node, all of the input that no synapse on the chip carries."""
        assert self.trained is not None
        cell, decay = self.mapped.cell, self.trained.current_decay
        floating = isinstance(cell, FloatCell)
        has_own_current = floating and self.dynamics.current_decay is not None
        drift = exact(0.0 if floating else self.dynamics.drift)
        offsets: list[Node | Tensor] = []
        current = None
        for node, found, bias in zip(self.nodes, self.sources, biases, strict=True):
            offset = total([term.carry(term.leaf) for term in found.host])  # type: ignore[arg-type]
            offset = _plus(offset, bias) if offset else bias.to(node.dtype)
            if decay is not None and not has_own_current and not self._drops_current:
                layout = Layout.of(node)
                if isinstance(offset, Tensor):
                    offset = like(node, ops.constant, offset.expand(node.shape))
                trace = map_tensors(Current(decay, layout.steps), lambda t, n=node: t.to(n.dtype))  # type: ignore[misc]
                offset = current = like(node, trace, offset, current)
            offsets.append(_plus(_once(offset, node), drift))
        return offsets

    @property
    def _drops_current(self) -> bool:
        return "has no synaptic current" in self.differences

    def _fire(
        self, sums: list[Node | None], offsets: list[Node | Tensor], bits: int | None
    ) -> None:
        cell = self.mapped.cell
        register = Register.of(cell, bits) if bits else None
        for node, x, offset in zip(self.nodes, sums, offsets, strict=True):
            assert isinstance(node.op, Neuron) and self.trained and node.dtype
            steps, keeps_state, states = node.op.steps, node.op.keeps_state, node.args[1:]
            if isinstance(cell, FloatCell) and register is None:
                # An ordinary neuron in other units, which the engine has kernels for.
                dynamics = map_tensors(cell.dynamics, lambda t, n=node: _tidy(t, n.dtype))  # type: ignore[misc]
                node.become(
                    Neuron(dynamics, steps, keeps_state), _joined(cell, x, offset, node), *states
                )
                continue
            neuron = ChipNeuron(
                self.trained,
                steps,
                keeps_state,
                cell=cell,
                layout=Layout.of(node),
                dtype=node.dtype,
                register=register,
            )
            node.op, node.args, node.kwargs = neuron, (x, *states), {"offset": offset}
            self._count(node)

    def _read_out(self, sums: list[Node | None], biases: list[Tensor]) -> None:
        cell, scale = self.mapped.cell, self.mapped.scale
        for number, (node, x, bias) in enumerate(zip(self.nodes, sums, biases, strict=True)):
            assert x is not None and node.dtype
            if isinstance(cell, FloatCell):
                value = like(node, torch.div, _cast(x, node), scale)
            else:
                neuron = ChipNeuron(READOUT, 1, cell=cell, layout=Layout.of(node), dtype=node.dtype)
                self.nodes[number] = reading = like(node, Readout(neuron, scale), x)
                self._count(reading)
                value = like(node, ops.Pick(0), reading)
            result = _plus(value, bias)
            node.become(result.op, *result.args)

    def _count(self, node: Node) -> None:
        for event in EVENTS:
            self.counts.setdefault(event, []).append(count(node, ChipFiring._fields.index(event)))


def narrowed(projections: list[Projection], bits: int | None) -> list[Projection]:
    """The trained weights into one layer at `bits` bits, on one scale."""
    if bits is None:
        return projections
    top = largest(*(p.weight for p in projections if not p.shortcut))
    return [
        p
        if p.shortcut
        else replace(p, synapse=replace(p.synapse, weight=to_levels(p.weight, top, bits)))
        for p in projections
    ]


def round_weights(weight: Tensor, chip: Chip) -> Tensor:
    """What the chip would keep of one layer's weights, in their own units."""
    matrix = weight.double().reshape(len(weight), -1)
    projection = Projection(Synapse(matrix), (1, matrix.shape[1]))
    projections = narrowed([projection], chip.profile.limits.weight_bits)
    mapped = chip.map(Demand(READOUT, 1.0, projections, 0.0, False))
    return (mapped.weights[0] / mapped.scale).reshape(weight.shape).to(weight.dtype)


def _bias(node: Node, found: Sources) -> Tensor:
    """The constant part of a node's input, with length 1 on the axes of steps and images."""
    if not found.constants:
        return exact(0.0)
    sizes = list(node.shape)
    for axis in filter(None, (node.time, node.batch)):
        sizes[axis.dim] //= axis.size
    # An axis that the images share with, say, attention heads must stay whole.
    first = tuple(slice(1) if size == 1 else slice(None) for size in sizes)
    return sum(term.move(term.leaf)[first].double() for term in found.constants)  # type: ignore[arg-type, return-value]


def _plus(value: Node | Tensor, constant: Tensor) -> Node | Tensor:
    if not constant.requires_grad and not constant.any():
        return value
    constant = constant.to(value.dtype)
    return (
        value + constant if isinstance(value, Tensor) else like(value, torch.add, value, constant)
    )


def _once(offset: Node | Tensor, node: Node) -> Node | Tensor:
    """One step's worth of an offset that is the same at every step."""
    source = offset
    while isinstance(source, Node) and isinstance(source.op, ops.Reshape):
        source = source.args[0]
    layout = Layout.of(node)
    if isinstance(source, Node) and source.op == ops.Repeat(layout.steps):
        return ops.reshaped(source.args[0], layout.step_shape)
    return offset


def _joined(cell: FloatCell, x: Node | None, offset: Node | Tensor, node: Node) -> Node:
    """The whole input of a float cell."""
    layout = Layout.of(node)
    if isinstance(offset, Tensor):
        assert x is not None
        return _plus(_cast(x, node), cell.bias(offset))  # type: ignore[return-value]
    offset = like(offset, cell.bias, offset)
    if offset.shape != node.shape:
        offset = like(node, ops.Repeat(layout.steps), offset)
    return like(node, torch.add, _cast(x, node), offset) if x else offset


def _cast(x: Node, model: Node) -> Node:
    assert model.dtype
    return x if x.dtype == model.dtype else like(model, ops.Cast(model.dtype), x)


def _tidy(value: Tensor, dtype: torch.dtype) -> Tensor | float:
    return value.to(dtype) if value.ndim or value.requires_grad else float(value)
