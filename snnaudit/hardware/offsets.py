"""The input that no synapse on the chip carries: biases, and values from the host."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from snnaudit.hardware.cell import FloatCell, in_dtype
from snnaudit.hardware.chips.chip import exact
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.placement import Sources
from snnaudit.hardware.wiring import cast, like, total
from snnaudit.network import Node, ops
from snnaudit.network.neuron import Constant


@dataclass(frozen=True, eq=False)
class Current:
    """i ← decay·i + x on the host, for input that cannot pass through a current on the chip."""

    decay: Constant
    steps: int

    def __call__(self, x: Tensor, before: Tensor | None) -> Tensor:
        currents = []
        for now in x.chunk(self.steps):
            before = now if before is None else self.decay * before + now
            currents.append(before)
        return torch.cat(currents)


def bias_of(node: Node, found: Sources) -> Tensor:
    """The constant part of a node's input, with length 1 on the axes of steps and images."""
    sizes = list(node.shape)
    for axis in filter(None, (node.time, node.batch)):
        sizes[axis.dim] //= axis.size
    # An axis that the images share with, say, attention heads must stay whole.
    first = tuple(slice(1) if size == 1 else slice(None) for size in sizes)
    return sum((constant[first].double() for constant in found.constants), start=exact(0.0))


def offsets(
    nodes: Sequence[Node], sources: Sequence[Sources], decay: Constant | None, drift: Constant
) -> list[Node]:
    """Each node's offset: through a current with this `decay`, if any, and plus `drift`."""
    found = []
    current = None
    for node, parts in zip(nodes, sources, strict=True):
        bias, layout = bias_of(node, parts), Layout.of(node)
        driven = total([term.carry(term.leaf) for term in parts.host])
        if decay is not None:
            fed = plus(driven, bias) if driven else _constant(bias.expand(node.shape), node)
            current = like(node, in_dtype(Current(decay, layout.steps), node), fed, current)
            found.append(plus(current, exact(drift)))
        elif driven:
            found.append(plus(_once(driven, layout), bias + drift))
        else:
            found.append(_constant(bias + drift, node))
    return found


def whole_input(cell: FloatCell, x: Node | None, offset: Node, node: Node) -> Node:
    """What a float cell's neuron takes: the synaptic sum `x`, plus the offset in its units."""
    if x and offset.op is ops.constant:
        return plus(cast(x, node.dtype), cell.bias(offset.args[0]))
    bias = like(offset, cell.bias, offset)
    if bias.shape != node.shape:
        bias = like(node, ops.Repeat(Layout.of(node).steps), bias)
    return like(node, torch.add, cast(x, node.dtype), bias) if x else bias


def plus(node: Node, constant: Tensor) -> Node:
    added = addend(constant, node)
    return node if added is None else like(node, torch.add, node, added)


def addend(constant: Tensor, node: Node) -> Tensor | None:
    """The constant as it is added to the node, or None if there is no need."""
    return _shrunk(constant.to(node.dtype)) if constant.requires_grad or constant.any() else None


def _constant(value: Tensor, model: Node) -> Node:
    value = _shrunk(value.to(model.dtype)).expand(value.shape)
    return Node(ops.constant, (value,), {}, model.layer, value.shape, model.dtype)


def _shrunk(constant: Tensor) -> Tensor:
    """With length 1 on each axis along which it does not change, such as a bias's rows."""
    for dim in () if constant.requires_grad else range(constant.ndim):
        if (constant == (first := constant.narrow(dim, 0, 1))).all():
            constant = first.clone()
    return constant


def _once(offset: Node, layout: Layout) -> Node:
    """One step's worth of an offset that is the same at every step."""
    source = offset
    while isinstance(source.op, ops.Reshape):
        source = source.args[0]
    repeats = source.op == ops.Repeat(layout.steps)
    return ops.reshaped(source.args[0], layout.step_shape) if repeats else offset
