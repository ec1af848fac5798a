"""Where a model repeats its input over time, work on one copy and repeat the result."""

from dataclasses import replace

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node, map_leaves
from snnaudit.network.passes.origins import Origins
from snnaudit.network.passes.rows import keeps_steps_apart


def hoist_invariants(graph: Graph) -> None:
    if graph.timesteps == 1:
        return
    origins = Origins()
    kinds = (ops.Repeat(graph.timesteps), ops.Repeat(graph.timesteps, interleaved=True))
    for node in graph.nodes:
        if not ops.only_moves(node):
            # However the model made the copies, they are a Repeat from here on.
            for source in node.inputs:
                if repeat := next((r for r in kinds if origins.is_copies(source, r)), None):
                    source.become(repeat, ops.reshaped(origins[source], _one_step(source, repeat)))
            for repeat in kinds:
                if node.inputs and all(source.op == repeat for source in node.inputs):
                    _hoist(node, repeat)
                    break
        origins.note(node)


def _one_step(node: Node, repeat: ops.Repeat) -> tuple[int, ...]:
    return ops.with_rows(node.shape, node.shape[0] // repeat.steps)


def _hoist(node: Node, repeat: ops.Repeat) -> None:
    if keeps_steps_apart(node, lambda source: 1 if repeat.interleaved else source.args[0].shape[0]):
        args, kwargs = map_leaves((node.args, node.kwargs), Node, lambda source: source.args[0])
        node.become(repeat, replace(node, args=args, kwargs=kwargs, shape=_one_step(node, repeat)))
