"""Build the nodes that sum a layer's synaptic input, exactly."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.hardware.chips.chip import Mapped, Projection
from snnaudit.hardware.placement import Sources, Term
from snnaudit.hardware.rounding import floor, rint
from snnaudit.network import Axis, Node, Spikes, Synapse, ops, sum_by_image

EXACT_IN_FLOAT32 = 2**24
INHIBITORY = " (inhibitory)"
"""Ends the layer name of the second half of a synapse that is split by sign."""


@dataclass(frozen=True)
class SpikeCount:
    """Pooled or scaled spikes as the whole numbers that they stand for."""

    spikes: Spikes

    def __call__(self, x: Tensor) -> Tensor:
        counts = x * (1 / self.spikes.unit)
        return counts if self.spikes.exact else rint(counts)


@dataclass(frozen=True)
class Buffers:
    """One saturating sum for each sign. Returns their difference and each image's saturations."""

    ceilings: tuple[float, float]
    batch: Axis | None

    def __call__(self, *sums: Tensor) -> tuple[Tensor, Tensor]:
        counts = sums[0].new_zeros(self.batch.size if self.batch else 1, dtype=torch.int64)
        kept = []
        for total, ceiling in zip(sums, self.ceilings, strict=True):
            if total.amax() > ceiling:
                counts += sum_by_image(total > ceiling, self.batch)
                total = total.clamp(max=ceiling)
            kept.append(total)
        return kept[0] - kept[1], counts


@dataclass(frozen=True)
class Wire:
    """A projection's part in the input of one node."""

    projection: int
    source: Node
    term: Term


class Wiring:
    """The projections into a layer, and the wires into each of its nodes."""

    def __init__(self, sources: Sequence[Sources]) -> None:
        self.projections: list[Projection] = []
        self.layers: list[str] = []
        self.wires: list[list[Wire]] = []
        numbers: dict[Hashable, int] = {}
        for found in sources:
            self.wires.append([])
            uses: Counter[Hashable] = Counter()
            for term in found.on_chip:
                leaf = term.leaf
                synapse = leaf.op if isinstance(leaf.op, Synapse) else None
                source = leaf.args[0] if synapse else leaf
                if source.spikes is None:
                    raise SnnauditError(
                        f"The input of '{leaf.layer or 'model'}', such as 1 − spikes, is no longer "
                        "spikes, since this chip's neurons can fire more or less often in a step "
                        "than the model's. Choose another chip."
                    )
                kind = (synapse, source.spikes)
                uses[kind] += 1
                number = numbers.setdefault((kind, uses[kind]), len(numbers))
                if number == len(self.projections):
                    self.projections.append(_projection(synapse, source))
                    self.layers.append(leaf.layer)
                self.wires[-1].append(Wire(number, source, term))

    def sums(
        self, weights: Sequence[Tensor], suffix: str = "", divisors: Sequence[int] = ()
    ) -> list[Node | None]:
        """For each node, the sum through `weights`: exact if they are whole numbers."""
        narrow = max(self.bounds(weights)) < EXACT_IN_FLOAT32
        synapses: dict[int, Synapse] = {}
        made: dict[tuple[object, int], Node] = {}

        def weighted(wire: Wire) -> Node:
            leaf, projection = wire.term.leaf, self.projections[wire.projection]
            counts = _counts(wire.source, narrow)
            weight = weights[wire.projection].to(counts.dtype)
            if projection.shortcut:
                return like(counts, torch.mul, counts, weight[0, 0])
            synapse = synapses.setdefault(
                wire.projection, replace(projection.synapse, weight=weight)
            )
            return replace(
                like(leaf, synapse, counts), layer=leaf.layer + suffix, dtype=counts.dtype
            )

        def carried(wire: Wire) -> Node:
            key = (wire.term.leaf, wire.projection)
            if key not in made:
                node = weighted(wire)
                divisor = divisors[wire.projection] if divisors else 1
                made[key] = node if divisor == 1 else like(node, divided, node, divisor)
            return wire.term.carry(made[key])

        return [total([carried(wire) for wire in wires]) for wires in self.wires]

    def inputs(self, mapped: Mapped) -> tuple[list[Node | None], list[Node]]:
        """Each node's synaptic sum, and the counts of saturated buffers, if any can saturate."""
        bounds = self.bounds(mapped.weights)
        if all(bound <= top for bound, top in zip(bounds, mapped.ceilings, strict=True)):
            return self.sums(mapped.weights, divisors=mapped.divisors), []
        halves = zip(*self.signed_sums(mapped.weights), strict=True)
        buffers = [
            plus and minus and like(plus, Buffers(mapped.ceilings, plus.batch), plus, minus)
            for plus, minus in halves
        ]
        sums = [node and like(node, ops.Pick(0), node) for node in buffers]
        return sums, [count(node, 1) for node in buffers if node]

    def signed_sums(self, weights: Sequence[Tensor]) -> tuple[list[Node | None], ...]:
        return (
            self.sums([weight.clamp(min=0) for weight in weights]),
            self.sums([-weight.clamp(max=0) for weight in weights], INHIBITORY),
        )

    def bounds(self, weights: Sequence[Tensor]) -> tuple[float, ...]:
        """The largest excitatory and inhibitory sums."""
        if not all(projection.peak for projection in self.projections):
            return math.inf, math.inf
        pairs = list(zip(self.projections, weights, strict=True))
        return tuple(sum(p.reach(sign * weight) for p, weight in pairs) for sign in (1, -1))


def divided(x: Tensor, divisor: int) -> Tensor:
    return floor(x / divisor)


def _projection(synapse: Synapse | None, source: Node) -> Projection:
    spikes = source.spikes
    assert spikes is not None
    if synapse is None:
        one_to_one = Synapse(torch.tensor([[spikes.unit]], dtype=torch.float64))
        return Projection(one_to_one, (1, 1), spikes.peak, spikes.lines, shortcut=True)
    synapse = replace(synapse, weight=synapse.weight.double() * spikes.unit, bias=None)
    return Projection(synapse, (1, *source.shape[synapse.channel_dim :]), spikes.peak, spikes.lines)


def _counts(source: Node, narrow: bool) -> Node:
    spikes = source.spikes
    assert spikes is not None
    source = source if narrow else cast(source, torch.float64)
    if spikes.unit == 1 and spikes.exact:
        return source
    whole = replace(spikes, unit=1.0, exact=True)
    return replace(like(source, SpikeCount(spikes), source), spikes=whole)


def like(model: Node, op: Callable[..., Any], *args: object, **kwargs: object) -> Node:
    """A new node with the layer, shape and axes of `model`."""
    return replace(model, op=op, args=args, kwargs=kwargs, spikes=None)


def cast(node: Node, dtype: torch.dtype | None) -> Node:
    if dtype is None or dtype == node.dtype:
        return node
    return replace(like(node, ops.Cast(dtype), node), dtype=dtype, spikes=node.spikes)


def add(first: Node, second: Node) -> Node:
    return like(first, torch.add, first, second)


def total(nodes: Sequence[Node]) -> Node | None:
    return reduce(add, nodes) if nodes else None


def count(node: Node, index: int) -> Node:
    """The item of a node's result that holds a number for each image."""
    images = node.batch.size if node.batch else 1
    batch = Axis(0, images) if node.batch else None
    return Node(ops.Pick(index), (node,), {}, node.layer, (images,), torch.int64, batch)
