"""Where a model repeats its input over time, work on one copy and repeat the result."""

from dataclasses import replace

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node, map_leaves
from snnaudit.network.neuron import Neuron
from snnaudit.network.passes.origins import Origins
from snnaudit.network.passes.rows import keeps_steps_apart


def hoist_invariants(graph: Graph) -> None:
    if graph.timesteps == 1:
        return
    origins = Origins()
    kinds = (ops.Repeat(graph.timesteps), ops.Repeat(graph.timesteps, interleaved=True))
    for node in graph.nodes:
        if node.inputs and not ops.only_moves(node):
            fitting = (r for r in kinds if all(origins.is_copies(s, r) for s in node.inputs))
            if repeat := next(fitting, None):
                _hoist(node, repeat, origins)
        origins.note(node)


def _hoist(node: Node, repeat: ops.Repeat, origins: Origins) -> None:
    def one_step(of: Node) -> tuple[int, ...]:
        return ops.with_rows(of.shape, of.shape[0] // repeat.steps)

    once = {source: ops.reshaped(origins[source], one_step(source)) for source in node.inputs}
    if isinstance(node.op, Neuron):
        node.args = (ops.repeated(once[node.args[0]], repeat), *node.args[1:])
    elif keeps_steps_apart(node, lambda source: 1 if repeat.interleaved else once[source].shape[0]):
        args, kwargs = map_leaves((node.args, node.kwargs), Node, once.__getitem__)
        node.become(repeat, replace(node, args=args, kwargs=kwargs, shape=one_step(node)))
