"""Count synaptic operations."""

from functools import reduce
from math import prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.axes import sum_by_image
from snnaudit.network.graph import Node
from snnaudit.network.synapse import Synapse


def has_operations(node: Node) -> bool:
    """Whether the node is a synapse, or a matrix product of two activations."""
    return isinstance(node.op, Synapse) or (node.name in ops.PRODUCTS and len(node.inputs) == 2)


def count_operations(node: Node, x: Tensor, images: int) -> Tensor:
    """For each image, given the value `x` of the node's first input.

    A spike costs one operation for each weight that it reaches. A real value costs the same
    whatever it is, and only once if it does not change over time.
    """
    source = node.inputs[0]
    if isinstance(node.op, Synapse):
        channel_dim, reach = node.op.channel_dim, _reach(node.op, source.shape, node.shape)
    else:
        channel_dim, reach = -1, torch.tensor(prod(node.shape) * x.shape[-1] / x.numel())
    if source.spikes is None:
        total = reach.double().mean() * x.numel() / images
        return total.expand(images)
    events = x.sum(channel_dim, keepdim=True).double() / source.spikes.unit
    return sum_by_image(events.round() * reach, source.batch)


def _reach(synapse: Synapse, before: tuple[int, ...], after: tuple[int, ...]) -> Tensor:
    """How many weights an input at each place meets; fewer near an edge."""
    taps = []
    for axis in range(2 - synapse.weight.ndim, 0):
        stride, padding, dilation = (
            sizes[axis] if sizes else default
            for sizes, default in ((synapse.stride, 1), (synapse.padding, 0), (synapse.dilation, 1))
        )
        kernel = torch.arange(synapse.weight.shape[axis]) * dilation
        places = (torch.arange(after[axis])[:, None] * stride - padding + kernel).flatten()
        inside = places[(places >= 0) & (places < before[axis])]
        taps.append(torch.bincount(inside, minlength=before[axis]))
    per_tap = torch.tensor(len(synapse.weight) // synapse.groups)
    return reduce(lambda outer, inner: outer[..., None] * inner, taps, per_tap)
