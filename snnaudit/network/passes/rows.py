"""Tell whether an operation treats the steps stacked along its first axis apart."""

from collections.abc import Callable

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.axes import is_frozen_norm
from snnaudit.network.graph import Node, leaves
from snnaudit.network.neuron import Neuron
from snnaudit.network.synapse import BlackBox, Synapse


def keeps_steps_apart(node: Node, rows: Callable[[Node], int]) -> bool:
    """Whether op(two steps joined) is the two results joined; a step has `rows(input)` rows."""
    op, sources = node.op, node.inputs
    if isinstance(op, Neuron | BlackBox | ops.Pick) or not sources or not node.shape:
        return False
    if isinstance(op, Synapse):
        return len(node.shape) >= op.weight.ndim
    if node.name in ops.POOLS or is_frozen_norm(node):
        return len(node.shape) > 3 or node.name[-2:] != "2d"
    if not all(source.shape for source in sources):
        return False

    generator = torch.Generator().manual_seed(0)

    def noise(source: Node) -> Tensor:
        values = torch.rand(ops.with_rows(source.shape, rows(source)), generator=generator)
        return values > 0.5 if source.dtype == torch.bool else (3 * values - 1).to(source.dtype)

    steps = [{source: noise(source) for source in sources} for _ in range(2)]
    try:
        apart = [node.call(step.__getitem__) for step in steps]
        together = node.call(lambda source: torch.cat([step[source] for step in steps]))
        if leaves(together, Tensor)[0] is not together:
            return False
        joined = torch.cat(apart)
    except (RuntimeError, IndexError, ValueError):
        return False
    return joined.shape == together.shape and torch.allclose(joined, together, 1e-9, 1e-12, True)
