"""Find each node's batch axis, time axis and step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from math import prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Axis, Graph, Node, leaves
from snnaudit.network.neuron import Neuron
from snnaudit.network.synapse import BlackBox, Synapse

AxisOf = Callable[[Node], Axis | None]


def find_axes(graph: Graph) -> None:
    """Set `batch`, `time` and `step`. An axis that an operation mixes up becomes None."""
    calls: Counter[str] = Counter()
    for node in graph.nodes:
        node.batch = _batch_axis(node, graph.batch_size) if graph.batch_size > 1 else None
        node.time = _time_axis(node)
        node.step = _step(node, calls)
        if isinstance(node.op, ops.Draw):
            node.become(replace(node.op, batch=node.batch))


def _batch_axis(node: Node, size: int) -> Axis | None:
    op = node.op
    if isinstance(op, BlackBox) or not node.inputs:
        known = op.batch if isinstance(op, ops.Draw) else None
        return known or (Axis(node.shape.index(size), size) if size in node.shape else None)
    axis = follow(node, lambda source: source.batch)
    if isinstance(op, Neuron) and axis and axis.dim == 0:
        takes_images_for_steps = axis.inner * axis.size > node.shape[0] // op.steps
        return None if takes_images_for_steps else axis
    return axis


def _time_axis(node: Node) -> Axis | None:
    op = node.op
    if isinstance(op, ops.Repeat) and op.interleaved:
        return Axis(0, op.steps)
    if isinstance(op, Neuron | ops.Repeat | ops.Join):
        steps = len(node.args) if isinstance(op, ops.Join) else op.steps
        return Axis(0, steps, node.shape[0] // steps) if steps > 1 else None
    return None if isinstance(op, ops.Step | BlackBox) else follow(node, lambda source: source.time)


def _step(node: Node, calls: Counter[str]) -> int | None:
    if node.time:
        return None
    if isinstance(node.op, ops.Step):
        return node.op.index
    if isinstance(node.op, Neuron):
        calls[node.layer] += 1
        return calls[node.layer] - 1
    return max((s.step for s in node.inputs if s.step is not None), default=None)


def follow(node: Node, axis_of: AxisOf) -> Axis | None:
    """Where an axis of the node's inputs ends up in its value."""
    carriers = [(source, axis) for source in node.inputs if (axis := axis_of(source))]
    if not carriers:
        return None
    source, axis = carriers[0]
    op = node.op
    if isinstance(op, ops.Reshape):
        return _after_reshape(axis, source.shape, node.shape)
    if isinstance(op, Synapse):
        return axis if axis.dim < len(source.shape) + op.channel_dim else None
    if node.name in ops.POOLS:
        return axis if axis.dim < len(source.shape) - int(node.name[-2]) else None
    if isinstance(op, Neuron | ops.Draw | ops.Pick) or is_frozen_norm(node):
        return axis
    if node.name in ops.TRANSPOSES:
        sides = range(2, 2 + len(source.shape))
        moved = node.call(lambda _: torch.empty(()).expand(*sides))
        return replace(axis, dim=moved.shape.index(sides[axis.dim]))
    outside_matrices = all(a.dim < len(s.shape) - 2 for s, a in carriers)
    if node.name in ops.ELEMENTWISE or (node.name in ops.PRODUCTS and outside_matrices):
        rank = len(node.shape)
        found = {replace(a, dim=a.dim + rank - len(s.shape)) for s, a in carriers}
        return found.pop() if len(found) == 1 else None
    return _by_trial(node, axis_of, axis.size) if node.shape else None


def is_frozen_norm(node: Node) -> bool:
    """Whether the node is a BatchNorm that uses its stored statistics."""
    return (
        node.op is torch.nn.functional.batch_norm
        and not node.kwargs.get("training")
        and node.inputs == [node.args[0]]
    )


def _after_reshape(axis: Axis, old: tuple[int, ...], new: tuple[int, ...]) -> Axis | None:
    stride = prod(old[axis.dim + 1 :]) * axis.inner
    for dim in range(len(new)):
        below = prod(new[dim + 1 :])
        if stride % below == 0 and (below * new[dim]) % (stride * axis.size) == 0:
            return Axis(dim, axis.size, stride // below)
    return None


def _by_trial(node: Node, axis_of: AxisOf, size: int) -> Axis | None:
    """Change the first place along the axis, then the last, and see where the result changes."""

    def result(place: int | None) -> Tensor:
        def marked(source: Node) -> Tensor:
            value = torch.zeros(source.shape, dtype=source.dtype)
            value += value.is_floating_point()
            if place is not None and (axis := axis_of(source)):
                split(value, axis)[place] = torch.nan if value.is_floating_point() else 1
            return value

        return leaves(node.call(marked), Tensor)[0]

    try:
        plain = result(None)
        first, last = (result(place) != plain for place in (0, size - 1))
    except (RuntimeError, IndexError, ValueError):
        return None
    for dim, length in enumerate(plain.shape if plain.numel() else ()):
        changed = [mask.movedim(dim, 0).reshape(length, -1).any(1) for mask in (first, last)]
        inner = int(changed[0].int().argmin())
        if inner and length % (size * inner) == 0:
            places = torch.arange(length) // inner % size
            if torch.equal(changed[0], places == 0) and torch.equal(changed[1], places == size - 1):
                return Axis(dim, size, inner)
    return None


def split(value: Tensor, axis: Axis | None) -> Tensor:
    """The value with one more axis in front, over the images or the steps."""
    if axis is None:
        return value.unsqueeze(0)
    return value.unflatten(axis.dim, (-1, axis.size, axis.inner)).movedim(axis.dim + 1, 0)


def sum_by_image(value: Tensor, axis: Axis | None) -> Tensor:
    parts = split(value, axis)
    return parts.sum(tuple(range(1, parts.ndim)))
