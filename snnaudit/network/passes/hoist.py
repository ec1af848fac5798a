"""Where a model repeats its input over time, work on one copy and repeat the result."""

from dataclasses import replace
from math import prod

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node, leaves, map_leaves
from snnaudit.network.neuron import Neuron
from snnaudit.network.passes.rows import keeps_steps_apart


def hoist_invariants(graph: Graph) -> None:
    steps = graph.timesteps
    origins: dict[Node, Node] = {}
    """For a node that only rearranges or copies the values of one other, that one."""
    for node in graph.nodes if steps > 1 else ():
        if not ops.only_moves(node):
            _hoist(node, origins, steps)
        if ops.only_moves(node) and not leaves((node.args, node.kwargs), Tensor):
            found = {origins.get(source, source) for source in node.inputs}
            if len(found) == 1:
                origins[node] = found.pop()


def _hoist(node: Node, origins: dict[Node, Node], steps: int) -> None:
    repeats = {source: _as_repeat(source, origins, steps) for source in node.inputs}
    once = {
        source: ops.reshaped(origins[source], ops.with_rows(source.shape, source.shape[0] // steps))
        for source, repeat in repeats.items()
        if repeat
    }
    kinds = set(repeats.values())
    if len(kinds) != 1 or (repeat := kinds.pop()) is None:
        return
    if isinstance(node.op, Neuron):
        node.args = (ops.repeated(once[node.args[0]], repeat), *node.args[1:])
    elif keeps_steps_apart(node, lambda source: 1 if repeat.interleaved else once[source].shape[0]):
        args, kwargs = map_leaves((node.args, node.kwargs), Node, once.__getitem__)
        shape = ops.with_rows(node.shape, node.shape[0] // steps)
        node.become(repeat, replace(node, args=args, kwargs=kwargs, shape=shape))


def _as_repeat(node: Node, origins: dict[Node, Node], steps: int) -> ops.Repeat | None:
    """Number the origin's elements, move them as the model does, and look at the pattern."""
    origin = origins.get(node)
    if origin is None or prod(node.shape) != steps * prod(origin.shape) or node.shape[0] % steps:
        return None
    numbers = torch.arange(prod(origin.shape), dtype=torch.int32)

    def moved(part: Node) -> Tensor:
        return numbers.view(origin.shape) if part is origin else part.call(moved)

    found, one_step = moved(node), numbers.view(ops.with_rows(node.shape, -1))
    kinds = (ops.Repeat(steps), ops.Repeat(steps, interleaved=True))
    return next((repeat for repeat in kinds if torch.equal(repeat(one_step), found)), None)
