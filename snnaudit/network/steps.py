"""What the network would have answered had it stopped early."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Axis, Graph, Node, map_leaves
from snnaudit.network.neuron import Neuron

_TOTALS = frozenset({"sum", "mean"})
_CHOICES = frozenset({"max", "amax", "select", "Step"})


@dataclass(frozen=True)
class Hold:
    """Overwrite the steps from `steps` on with the earlier ones' mean, or with the last of them.

    A sum or mean over time then gives the early steps' (a sum scaled up to the full length), and
    a maximum or the final step gives theirs.
    """

    time: Axis
    steps: int
    mean: bool

    def __call__(self, x: Tensor) -> Tensor:
        dim = self.time.dim + 1
        by_step = x.unflatten(self.time.dim, (-1, self.time.size, self.time.inner))
        early = by_step.narrow(dim, 0, self.steps)
        if self.mean:
            return early.mean(dim, keepdim=True).expand_as(by_step).reshape(x.shape)
        late = [early.narrow(dim, -1, 1)] * (self.time.size - self.steps)
        return torch.cat([early, *late], dim).reshape(x.shape)


def scores_after(graph: Graph, steps: int) -> Node | None:
    """A node for the scores after the first `steps` steps, sharing the graph's other nodes.

    None if a step can see later ones, or if the readout is not a sum, mean, maximum or last step.
    """
    if steps >= graph.timesteps:
        return graph.outputs["scores"]
    readout = _readout(graph)
    if readout is None:
        return None
    twins: dict[Node, Node] = {}
    for node in readout:
        for source in node.inputs:
            if source.time:
                hold = Hold(source.time, steps, node.name in _TOTALS)
                twins[source] = replace(source, op=hold, args=(source,), kwargs={}, spikes=None)
        args, kwargs = map_leaves((node.args, node.kwargs), Node, twins.__getitem__)
        twins[node] = replace(node, args=args, kwargs=kwargs, spikes=None)
    return twins[graph.outputs["scores"]]


def _readout(graph: Graph) -> list[Node] | None:
    """The nodes from the end of time to the scores, in running order."""
    needed = replace(graph, outputs={"scores": graph.outputs["scores"]}).nodes
    readout = {graph.outputs["scores"]}
    upstream: set[Node] = set()
    for node in reversed(needed):
        ends_time = not node.time and any(source.time for source in node.inputs)
        if node.time and node.time.size != graph.timesteps:
            return None
        if node not in readout:
            restarts = isinstance(node.op, ops.Repeat) and node.args[0].step is not None
            if restarts or (ends_time and not isinstance(node.op, ops.Step)):
                return None
            upstream.update(node.inputs)
        elif node in upstream:
            return None
        elif ends_time:
            if node.name not in _TOTALS | _CHOICES or len(node.inputs) > 1 or _is_early(node):
                return None
        elif isinstance(node.op, Neuron) or node.time or not node.inputs:
            return None
        else:
            readout.update(node.inputs)
    return [node for node in needed if node in readout]


def _is_early(node: Node) -> bool:
    """Whether the node takes one step that is not the last."""
    if isinstance(node.op, ops.Step):
        return node.op.index < node.op.steps - 1
    slot = ops.slot(node)
    return slot is not None and slot[1] < node.args[0].shape[slot[0]] - 1


def first_steps(graph: Graph, steps: int) -> Graph | None:
    """A copy of the graph that answers from its first `steps` steps, or None if it cannot."""
    graph = graph.copy()
    scores = scores_after(graph, steps)
    if scores is None:
        return None
    graph.outputs["scores"] = scores
    return graph
