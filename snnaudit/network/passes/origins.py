"""See through chains of operations that only rearrange or copy one tensor."""

from math import prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node, leaves


class Origins(dict[Node, Node]):
    """For a node whose values all come unchanged from one other, that one."""

    def note(self, node: Node) -> None:
        """Call on each node, after its inputs."""
        if ops.only_moves(node) and not leaves((node.args, node.kwargs), Tensor):
            found = {self.get(source, source) for source in node.inputs}
            if len(found) == 1:
                self[node] = found.pop()

    def is_copies(self, node: Node, repeat: ops.Repeat) -> bool:
        """Number the origin's elements, move them as the model does, and look at the pattern."""
        origin = self.get(node)
        if origin is None or not node.shape or node.shape[0] % repeat.steps:
            return False
        if prod(node.shape) != repeat.steps * prod(origin.shape):
            return False
        numbers = torch.arange(prod(origin.shape), dtype=torch.int32)
        known = {origin: numbers.view(origin.shape)}
        for part in Graph(origin, {"moved": node}).nodes[1:]:
            known[part] = part.call(known.__getitem__)
        return torch.equal(known[node], repeat(numbers.view(ops.with_rows(node.shape, -1))))
