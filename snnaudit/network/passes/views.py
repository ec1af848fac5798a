"""Cancel the reshapes that split time from the batch and merge them again."""

from dataclasses import replace

from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node, leaves
from snnaudit.network.neuron import Neuron


def cancel_views(graph: Graph) -> None:
    """Move reshapes after the neurons and sums that they feed, where they meet their inverses."""
    users = graph.users()
    for node in graph.nodes:
        if isinstance(node.op, ops.Reshape):
            node.args = (_unshaped(node.args[0]),)
        elif isinstance(node.op, ops.Repeat) and not node.op.interleaved:
            once = _unshaped(node.args[0])
            if once is not node.args[0] and once.shape:
                node.become(ops.Reshape(node.shape), ops.repeated(once, node.op))
        elif isinstance(node.op, Neuron) and _ignores_shape(node, node.op):
            drive = _unshaped(node.args[0])
            node.args, node.shape = (drive, None, None), drive.shape
            for pick in users[node]:
                pick.become(ops.Reshape(pick.shape), node.then(pick.op))
        elif node.name in ops.ELEMENTWISE and not node.kwargs and not leaves(node.args, Tensor):
            _before_reshape(node)
    idle = [node for node in graph.find(ops.Reshape) if node.shape == node.args[0].shape]
    graph.substitute({node: node.args[0] for node in idle})


def _unshaped(node: Node) -> Node:
    while isinstance(node.op, ops.Reshape):
        node = node.args[0]
    return node


def _ignores_shape(node: Node, neuron: Neuron) -> bool:
    drive, v, i = node.args
    old = _unshaped(drive).shape
    rank = max((constant.ndim for constant in leaves(vars(neuron.dynamics), Tensor)), default=0)
    constants_fit = not rank or (len(old) > rank and old[-rank:] == node.shape[-rank:])
    fresh = v is None and i is None
    return fresh and constants_fit and old not in ((), node.shape) and old[0] % neuron.steps == 0


def _before_reshape(node: Node) -> None:
    shapes = {_unshaped(source).shape for source in node.inputs}
    if len(shapes) == 1 and {source.shape for source in node.inputs} == {node.shape} != shapes:
        args = tuple(_unshaped(arg) if isinstance(arg, Node) else arg for arg in node.args)
        node.become(ops.Reshape(node.shape), replace(node, args=args, shape=shapes.pop()))
