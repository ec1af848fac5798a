"""Do each piece of work once: in a time loop, that covers all that does not change over time."""

from collections.abc import Hashable

from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.canonical import frozen
from snnaudit.network.graph import Graph, Node, map_leaves
from snnaudit.network.neuron import Neuron
from snnaudit.network.passes.origins import Origins


def share_repeats(graph: Graph) -> None:
    first: dict[Hashable, Node] = {}
    same: dict[Node, Node] = {}
    origins = Origins()
    for node in graph.nodes:
        arguments = (node.args, node.kwargs)
        node.args, node.kwargs = map_leaves(arguments, Node, lambda old: same.get(old, old))
        if isinstance(node.op, Neuron):
            continue
        origins.note(node)
        if node.name in ("getitem", "select", "narrow") and origins.is_copies(node, ops.Repeat(1)):
            node.become(ops.Reshape(node.shape), origins[node])
        key = frozen([node.op, node.args, node.kwargs])
        twin = _without_zero(node) or _unstacked(node) or first.setdefault(key, node)
        if twin is not node:
            same[node] = twin
    graph.substitute(same)


def _unstacked(node: Node) -> Node | None:
    """The b of stack([a, b])[1], which is how one layer's loop hands its steps to the next's."""
    stack, slot = next(iter(node.inputs), node), ops.slot(node)
    if slot is None or stack.name != "stack" or slot[0] != ops.stacking_dim(stack):
        return None
    row = stack.args[0][slot[1]]
    return row if isinstance(row, Node) and row.dtype == node.dtype else None


def _without_zero(node: Node) -> Node | None:
    """The x of 0 + x, which is how a running sum starts."""
    if node.name not in ("add", "radd") or node.kwargs or len(node.inputs) != 1:
        return None
    (source,) = node.inputs
    other = next(argument for argument in node.args if argument is not source)
    is_zero = not (other.any() if isinstance(other, Tensor) else other)
    return source if is_zero and (source.shape, source.dtype) == (node.shape, node.dtype) else None
