"""Roll a recorded time loop into nodes that take all steps at once, as [T·B, ...].

Layers on a feedback path need each step's result for the next, so they stay unrolled.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from snnaudit.network import ops
from snnaudit.network.canonical import frozen
from snnaudit.network.graph import Graph, Node, map_leaves
from snnaudit.network.neuron import Neuron
from snnaudit.network.passes.rows import keeps_steps_apart
from snnaudit.network.synapse import Synapse

Steps = tuple[Node, ...]
"""One node for each time step."""


def roll_loops(graph: Graph) -> None:
    steps = graph.timesteps
    chains = [chain for chain in _state_chains(graph) if len(chain) == steps > 1]
    readouts = [(node, terms) for node in graph.nodes if (terms := _read_out(node, steps))]
    users = graph.users()
    rolled: dict[Steps, Node] = {}
    for chain in _without_feedback(chains, graph):
        drive = _roll(tuple(node.args[0] for node in chain), rolled)
        neuron = replace(chain[0].op, steps=steps)  # type: ignore[type-var]
        whole = Node(
            neuron, (drive, *chain[0].args[1:]), {}, chain[0].layer, drive.shape, drive.dtype
        )
        traces = [whole.then(ops.Pick(index)) for index in range(3)]
        for step, node in enumerate(chain):
            for pick in users[node]:
                assert isinstance(pick.op, ops.Pick)
                pick.become(ops.Step(step, steps), traces[pick.op.index])
    for node, terms in readouts:
        stacked = ops.reshaped(_roll(terms, rolled), (steps, *terms[0].shape))
        if node.name == "add":
            node.become(torch.sum, stacked, 0)
        elif dim := ops.stacking_dim(node):
            node.become(torch.movedim, stacked, 0, dim)
        else:
            node.become(ops.Reshape(node.shape), stacked)
    # A synapse whose single steps are still needed must not also run, and count, as a whole.
    needed = set(graph.nodes)
    for group, whole in reversed(rolled.items()):
        if isinstance(whole.op, Synapse) and not needed.isdisjoint(group):
            whole.become(ops.Join(), *group)
            needed = set(graph.nodes)


def _state_chains(graph: Graph) -> list[Steps]:
    """Runs of single steps, each taking the state that the one before it left."""
    ending_in: dict[Node, Steps] = {}
    for node in graph.find(Neuron):
        assert isinstance(node.op, Neuron)
        if node.op.steps > 1:
            continue
        _, v, i = node.args
        previous = _picked_from(v, 1)
        current_follows = node.op.dynamics.current_decay is None or _picked_from(i, 2) is previous
        same = previous is not None and (previous.op, previous.layer) == (node.op, node.layer)
        earlier = ending_in.pop(previous, ()) if previous and same and current_follows else ()
        ending_in[node] = (*earlier, node)
    return list(ending_in.values())


def _picked_from(value: object, index: int) -> Node | None:
    return value.args[0] if isinstance(value, Node) and value.op == ops.Pick(index) else None


def _without_feedback(chains: list[Steps], graph: Graph) -> list[Steps]:
    """The chains whose input does not depend on them, each after those that feed it."""
    number = {node: index for index, chain in enumerate(chains) for node in chain}
    upstream: dict[Node, frozenset[int]] = {}
    for node in graph.nodes:
        own = frozenset([number[node]] if node in number else [])
        upstream[node] = own.union(*(upstream[source] for source in node.inputs))
    feeds = [set[int]().union(*(upstream[node.args[0]] for node in chain)) for chain in chains]
    for middle, further in enumerate(feeds):
        for sources in feeds:
            if middle in sources:
                sources |= further
    free = [index for index, sources in enumerate(feeds) if index not in sources]
    return [chains[index] for index in sorted(free, key=lambda index: len(feeds[index]))]


def _read_out(node: Node, steps: int) -> Steps | None:
    """The values, one for each step, that the node stacks or has added up one by one."""
    terms: Sequence[object] = ()
    if node.name == "stack" or (node.name == "cat" and not ops.stacking_dim(node)):
        terms = node.args[0] if node.args else ()
    elif node.name == "add" and node.step == steps - 1:
        total, terms = node, []
        while len(terms) < steps - 1 and total.name == "add" and len(total.inputs) == 2:
            if total.kwargs:
                return None
            total, term = sorted(total.inputs, key=lambda source: source.step or 0)
            terms = [term, *terms]
        terms = [total, *terms]
    nodes = tuple(term for term in terms if isinstance(term, Node) and term.shape)
    in_order = [term.step for term in nodes] == list(range(steps)) and len(terms) == steps > 1
    return nodes if in_order and len({(term.shape, term.dtype) for term in nodes}) == 1 else None


def _roll(group: Steps, rolled: dict[Steps, Node]) -> Node:
    """One node whose value is the group's values, joined along the first axis."""
    if group in rolled:
        return rolled[group]
    first, steps = group[0], len(group)
    shape = ops.with_rows(first.shape, first.shape[0] * steps)
    whole = Node(ops.Join(), group, {}, first.layer, shape, first.dtype)
    if all(node is first for node in group):
        whole.become(ops.Repeat(steps), first)
    elif source := _sliced(group):
        whole = ops.reshaped(source, shape)
    elif len({_form(node) for node in group}) == 1:
        columns = zip(*(node.inputs for node in group), strict=True)
        if isinstance(first.op, ops.Reshape) and first.inputs[0].shape:
            whole.become(ops.Reshape(shape), _roll(next(columns), rolled))
        elif keeps_steps_apart(first, lambda source: source.shape[0]):
            sources = iter([_roll(column, rolled) for column in columns])
            arguments = map_leaves((first.args, first.kwargs), Node, lambda _: next(sources))
            whole.op, (whole.args, whole.kwargs) = first.op, arguments
    rolled[group] = whole
    return whole


def _sliced(group: Steps) -> Node | None:
    """The tensor whose steps, in order, the group's nodes are."""
    steps, source = len(group), next(iter(group[0].inputs), None)
    if any(node.inputs != [source] for node in group) or source is None:
        return None
    if all(node.op == ops.Step(step, steps) for step, node in enumerate(group)):
        return source
    dim, _ = ops.slot(group[0]) or (0, 0)
    if [*map(ops.slot, group)] != [(dim, n) for n in range(steps)] or source.shape[dim] != steps:
        return None
    shape = (steps, *group[0].shape)
    return (
        Node(torch.movedim, (source, dim, 0), {}, source.layer, shape, source.dtype)
        if dim
        else source
    )


def _form(node: Node) -> object:
    """What the node does, whichever nodes it does it to."""
    arguments = map_leaves((node.args, node.kwargs), Node, lambda s: (Node, s.shape, s.dtype))
    return frozen([node.op, arguments])
