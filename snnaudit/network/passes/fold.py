"""Fold BatchNorm, and any other fixed scale or shift by channel, into the synapse before it."""

from collections.abc import Hashable
from dataclasses import replace
from math import prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.axes import follow, is_frozen_norm
from snnaudit.network.canonical import frozen
from snnaudit.network.graph import Axis, Graph, Node
from snnaudit.network.synapse import Synapse


def fold_scales(graph: Graph) -> None:
    users, outputs = graph.users(), set(graph.outputs.values())
    folded: dict[Hashable, Synapse] = {}
    skipped: dict[Node, Node] = {}
    for node in graph.find(Synapse):
        synapse: Synapse = node.op  # type: ignore[assignment]
        last = node
        channels: Axis | None = Axis(len(node.shape) + synapse.channel_dim, len(synapse.weight))
        while channels and len(users[last]) == 1 and last not in outputs:
            (user,) = users[last]
            if user.inputs != [last] or prod(user.shape) != prod(last.shape):
                break
            if isinstance(user.op, ops.Reshape) or user.name in ops.TRANSPOSES:
                channels = follow(user, {last: channels}.get)
            elif user.shape == last.shape and (affine := _affine(user, channels)):
                # Every step of a loop must end up with the same Synapse.
                key = frozen([synapse, user.op, user.args[1:], user.kwargs])
                synapse = folded[key] = folded.get(key) or _scaled(synapse, *affine)
                skipped[user] = last
            else:
                break
            last = user
        node.op = synapse
    graph.substitute(skipped)


def _affine(node: Node, channels: Axis) -> tuple[Tensor, Tensor] | None:
    """The node's scale and shift for each channel, if that is all that it does."""
    if node.shape[channels.dim] != channels.size or not isinstance(node.args[0], Node):
        return None
    one = torch.ones(channels.size, dtype=node.dtype)
    if is_frozen_norm(node) and channels.dim == 1:
        mean, variance = node.args[1:3]
        weight, bias = node.kwargs["weight"], node.kwargs["bias"]
        scale = (one if weight is None else weight) / torch.sqrt(variance + node.kwargs["eps"])
        return scale, (0 if bias is None else bias) - mean * scale
    if node.name not in ("add", "radd", "sub", "mul", "rmul", "div") or node.kwargs:
        return None
    operand = torch.as_tensor(node.args[1], dtype=node.dtype)
    sides = (1,) * (len(node.shape) - operand.ndim) + operand.shape
    if operand.numel() != sides[channels.dim]:
        return None
    operand = operand.flatten() * one
    if node.name in ("mul", "rmul", "div"):
        return (1 / operand if node.name == "div" else operand), 0 * one
    return one, (-operand if node.name == "sub" else operand)


def _scaled(synapse: Synapse, scale: Tensor, shift: Tensor) -> Synapse:
    weight = synapse.weight * scale.view(-1, *[1] * (synapse.weight.ndim - 1))
    bias = shift if synapse.bias is None else synapse.bias * scale + shift
    return replace(synapse, weight=weight, bias=bias)
