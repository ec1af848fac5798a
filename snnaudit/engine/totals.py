"""Sums over time that round alike for every image.

Along an axis that comes before the images', torch adds in an order that depends on an image's
place in the batch, and that would decide a tie between two classes.
"""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from snnaudit.network import Graph, ops


@dataclass(frozen=True)
class StepTotal:
    dim: int
    shape: tuple[int, ...]
    mean: bool

    def __call__(self, x: Tensor) -> Tensor:
        total = reduce(torch.add, x.unbind(self.dim)).reshape(self.shape)
        return total / x.shape[self.dim] if self.mean else total


def add_steps_in_order(graph: Graph) -> None:
    """Replace each sum or mean along one such axis, unless it is exact in any order."""
    for node in graph.nodes:
        if node.name not in ("sum", "mean") or not node.inputs:
            continue
        source = node.inputs[0]
        exact = source.spikes and source.spikes.exact
        given = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim")
        if exact or given is None or not source.batch or source.dtype != node.dtype:
            continue
        dims = [dim % len(source.shape) for dim in ops.per_axis(given, 1)]
        if len(dims) == 1 and dims[0] < source.batch.dim and source.shape[dims[0]]:
            node.become(StepTotal(dims[0], node.shape, node.name == "mean"), source)
