"""Count synaptic operations."""

from collections import defaultdict
from functools import reduce
from math import prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.axes import sum_by_image
from snnaudit.network.graph import Graph, Node, map_leaves
from snnaudit.network.synapse import Synapse


def has_operations(node: Node) -> bool:
    """Whether the node applies weights in any way, or multiplies two activations as matrices."""
    return isinstance(node.op, Synapse) or node.name in ops.WEIGHTED


def is_product(node: Node) -> bool:
    return node.name in ops.PRODUCTS and len(node.inputs) == 2


def name_apart(graph: Graph) -> None:
    """Number the different weights that one module applies itself: a report has a row for each."""
    kinds: dict[str, dict[object, int]] = defaultdict(dict)
    for node in filter(has_operations, graph.nodes):
        known = kinds[node.layer]
        number = known.setdefault(node.op if isinstance(node.op, Synapse) else None, len(known) + 1)
        if number > 1:
            node.layer = f"{node.layer or 'model'}#{number}"


class OperationCounter:
    """Counts a node's operations for each image, from the value of its first input.

    A spike costs one operation for each weight that it reaches. A real value costs the same
    whatever it is, and only once if it does not change over time.
    """

    def __init__(self, node: Node, images: int) -> None:
        source = node.inputs[0]
        self._spikes, self._batch, values = source.spikes, source.batch, prod(source.shape)
        if isinstance(node.op, Synapse):
            self.dim, reach = node.op.channel_dim, _reach(node.op, source.shape, node.shape)
        elif is_product(node):
            self.dim, reach = -1, torch.tensor(prod(node.shape) * source.shape[-1] / values)
        else:
            self._spikes, self.dim, reach = None, -1, torch.tensor(_products(node) / values)
        self._reach = reach.double()
        self._dense = (self._reach.mean() * values / images).expand(images)

    def __call__(self, x: Tensor) -> Tensor:
        if self._spikes is None:
            return self._dense
        # As a product, since torch is slow to sum a short axis.
        by_place = (x.movedim(self.dim, -1) @ x.new_ones(x.shape[self.dim])).cpu().double()
        return self.of_counts((by_place / self._spikes.unit).round_())

    def of_counts(self, counts: Tensor) -> Tensor:
        """From the numbers of spikes, summed over the input's axis `dim`."""
        return sum_by_image((counts * self._reach).unsqueeze(self.dim), self._batch)


def _products(node: Node) -> int:
    """As torch counts them, in float64, since it cannot see into its float32 recurrent layers."""
    from torch.utils.flop_counter import FlopCounterMode

    args, kwargs = map_leaves(
        (node.args, node.kwargs), Node, lambda source: torch.zeros(source.shape, dtype=source.dtype)
    )
    args, kwargs = map_leaves(
        (args, kwargs), Tensor, lambda x: x.double() if x.is_floating_point() else x
    )
    with FlopCounterMode(display=False) as counter:
        node.op(*args, **kwargs)
    return int(counter.get_total_flops()) // 2


def _reach(synapse: Synapse, before: tuple[int, ...], after: tuple[int, ...]) -> Tensor:
    """How many weights an input at each place meets; fewer near an edge."""
    taps = []
    for axis in range(2 - synapse.weight.ndim, 0):
        stride, padding, dilation = synapse.geometry(axis)
        kernel = torch.arange(synapse.weight.shape[axis]) * dilation
        places = (torch.arange(after[axis])[:, None] * stride - padding + kernel).flatten()
        inside = places[(places >= 0) & (places < before[axis])]
        taps.append(torch.bincount(inside, minlength=before[axis]))
    per_tap = torch.tensor(len(synapse.weight) // synapse.groups)
    return reduce(lambda outer, inner: outer[..., None] * inner, taps, per_tap)
