"""Infer which tensors hold whole numbers of spikes."""

from dataclasses import replace
from math import frexp, prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node, Spikes, leaves, name_of
from snnaudit.network.neuron import Dynamics, Neuron
from snnaudit.network.synapse import BlackBox, Synapse


def find_spikes(graph: Graph) -> None:
    for node in graph.nodes:
        node.spikes = spikes = _spikes(node)
        if spikes:
            rounded = any(source.spikes and not source.spikes.exact for source in node.inputs)
            node.spikes = replace(spikes, exact=frexp(spikes.unit)[0] == 0.5 and not rounded)


def find_unreached(graph: Graph) -> tuple[str, ...]:
    """The layers that a chip's replay would leave in float. The graph's spikes must be known.

    Those are opaque, or weigh spikes outside any Synapse, or threshold a weighted sum outside any
    Neuron.
    """
    driven: set[Node] = set()
    layers = []
    for node in graph.nodes:
        weighs = _weighs(node)
        if weighs or isinstance(node.op, Synapse) or not driven.isdisjoint(node.inputs):
            driven.add(node)
        opaque = isinstance(node.op, BlackBox) or (weighs and any(s.spikes for s in node.inputs))
        if opaque or (node in driven and _thresholds(node)):
            layers.append(node.layer or "model")
    return tuple(dict.fromkeys(layers))


def _weighs(node: Node) -> bool:
    """Whether fixed weights carry each input to several outputs."""
    spreads = node.name in ("mul", "rmul") and prod(node.shape) > prod(node.inputs[0].shape)
    return (spreads or node.name in ops.WEIGHTED) and bool(leaves((node.args, node.kwargs), Tensor))


def _thresholds(node: Node) -> bool:
    """Whether real values become discrete ones here."""
    name = name_of(node.op.write) if isinstance(node.op, ops.OnCopy) else node.name
    if name.removesuffix("_") in ops.DISCONTINUOUS or node.kwargs.get("rounding_mode"):
        return True
    return not _is_real(node) and any(map(_is_real, node.inputs))


def _is_real(node: Node) -> bool:
    return node.dtype is not None and node.dtype.is_floating_point


def _spikes(node: Node) -> Spikes | None:
    name, sources = node.name, node.inputs
    if node.dtype == torch.bool:
        return Spikes()
    if node.op is ops.constant:
        return None if node.args[0].any() else Spikes()
    if isinstance(node.op, ops.Pick) and isinstance(sources[0].op, Neuron):
        return _emitted(sources[0].op.dynamics) if node.op.index == 0 else None
    held = [source.spikes for source in sources if source.spikes]
    if not held or len(held) < len(sources) or leaves((node.args, node.kwargs), Tensor):
        return None
    if ops.only_moves(node) or name in ("split", "Window", "Write"):
        return _either(held)
    if isinstance(node.op, ops.Pick):
        return held[0] if sources[0].name == "split" else None
    pads_with_zeros = name == "pad" and len(node.args) == 2 and not node.kwargs.get("value")
    copies_nearest = name == "interpolate" and node.kwargs.get("mode") == "nearest"
    if pads_with_zeros or copies_nearest or (name == "Cast" and _is_real(node)):
        return held[0]
    if name in ops.POOLS:
        return _pooled(node, held[0])
    if name in ("sum", "mean"):
        count = prod(sources[0].shape) // prod(node.shape)
        return _summed(held[0], count, divisor=count if name == "mean" else 1)
    return None if node.kwargs else _arithmetic(node, held)


def _emitted(dynamics: Dynamics) -> Spikes | None:
    if isinstance(dynamics.spike_size, Tensor) or dynamics.spike_size <= 0:
        return None
    several = dynamics.fires in ("floor", "round")
    return Spikes(float(dynamics.spike_size), dynamics.max_spikes if several else 1)


def _either(held: list[Spikes]) -> Spikes | None:
    if len({spikes.unit for spikes in held}) > 1:
        return None
    peaks = [spikes.peak for spikes in held if spikes.peak is not None]
    peak = max(peaks) if len(peaks) == len(held) else None
    return Spikes(held[0].unit, peak, max(spikes.lines for spikes in held))


def _summed(spikes: Spikes, count: int, divisor: float) -> Spikes:
    return Spikes(spikes.unit / divisor, spikes.peak and spikes.peak * count, spikes.lines * count)


def _pooled(node: Node, spikes: Spikes) -> Spikes | None:
    rank = int(node.name[-2])
    if "max_pool" in node.name:
        return spikes
    if node.name.startswith("adaptive"):
        sides = list(zip(node.inputs[0].shape[-rank:], node.shape[-rank:], strict=True))
        count = prod(old // new for old, new in sides)
        return None if any(old % new for old, new in sides) else _summed(spikes, count, count)
    options = ops.pool_options(node)
    return _summed(spikes, prod(options.kernel), options.divisor) if options.divisor else None


def _arithmetic(node: Node, held: list[Spikes]) -> Spikes | None:
    name, first = node.name, held[0]
    if len(held) == 2 and len(node.args) == 2:
        second = held[1]
        if name == "add" and first.unit == second.unit:
            peak = first.peak and second.peak and first.peak + second.peak
            return Spikes(first.unit, peak, first.lines + second.lines)
        if name == "mul" or name in ops.PRODUCTS:
            terms = 1 if name == "mul" else node.inputs[0].shape[-1]
            peak = first.peak and second.peak and first.peak * second.peak * terms
            return Spikes(first.unit * second.unit, peak)
    if len(node.args) == 2 and isinstance(number := node.args[1], int | float) and number > 0:
        if name in ("mul", "rmul"):
            return replace(first, unit=first.unit * number)
        if name in ("div", "truediv"):
            return replace(first, unit=first.unit / number)
        if name == "rsub" and first.peak and number == first.peak * first.unit:
            return first
    return None
