"""Decide what runs on the chip, and take each layer's input apart into its sources."""

from dataclasses import dataclass, field, replace
from functools import reduce

import torch
from torch import Tensor

from snnaudit.hardware.chips import Chip
from snnaudit.hardware.chips.chip import exact
from snnaudit.network import Dynamics, Graph, Neuron, Node, Synapse, ops

_REARRANGEMENTS = frozenset(
    {"Reshape", "Step", "permute", "transpose", "movedim", "swapaxes", "t", "T", "mT"}
)


@dataclass(frozen=True, eq=False)
class Term:
    """One addend of a layer's input: `leaf`, rearranged by each node of `path` in turn."""

    leaf: Node
    path: tuple[Node, ...] = ()

    def carry(self, value: Node) -> Node:
        """The nodes that rearrange `value` as `leaf` is rearranged."""
        for node in self.path:
            value = replace(node, args=(value, *node.args[1:]), dtype=value.dtype, spikes=None)
        return value

    def move(self, value: Tensor) -> Tensor:
        return reduce(_rearranged, self.path, value)


def _rearranged(value: Tensor, node: Node) -> Tensor:
    return node.op(value, *node.args[1:], **node.kwargs)


@dataclass
class Sources:
    """The addends of one Neuron node's input."""

    on_chip: list[Term] = field(default_factory=list)
    """Synapses that take spikes, and spikes that are added as they are."""
    constants: list[Tensor] = field(default_factory=list)
    host: list[Term] = field(default_factory=list)


@dataclass(eq=False)
class Population:
    """One layer of neurons: a node for all steps or, under feedback, one for each."""

    nodes: list[Node]
    trained: Dynamics
    sources: list[Sources] = field(default_factory=list)
    host_reason: str | None = None

    @property
    def layer(self) -> str:
        return self.nodes[0].layer


@dataclass
class Placement:
    populations: list[Population]
    readouts: list[Node]
    """Synapses on the chip whose sums the host reads."""
    host_synapses: dict[Node, str]


def place(graph: Graph, chip: Chip) -> Placement:
    users = graph.users()
    populations = _populations(graph, users)
    trains = _spike_trains(graph)
    owners = _owners(graph, users, populations)
    wired: set[Node] = set()
    for population in populations:
        if population.host_reason:
            continue
        # Without a current on the chip, the host keeps it and so needs the whole input.
        whole = chip.leaves_current_to_host and population.trained.current_decay is not None
        own = {node for node, owner in owners.items() if owner is population}
        population.sources = [
            _sources(node.args[0], own, set() if whole else trains) for node in population.nodes
        ]
        if not chip.shares_values and any(s.host for s in population.sources):
            population.host_reason = "its input is real-valued, and the chip takes only spikes"
        else:
            wired.update(term.leaf for s in population.sources for term in s.on_chip)

    if "weights" in chip.profile.exempt:
        for population in populations:
            population.sources = [Sources(host=[Term(node.args[0])]) for node in population.nodes]
        reason = "the profile leaves weights as they were trained"
        return Placement(populations, [], dict.fromkeys(graph.find(Synapse), reason))

    readouts, host_synapses = [], {}
    for node in graph.find(Synapse):
        if node.args[0].spikes is None:
            host_synapses[node] = "its input is real-valued"
        elif node.args[0] not in trains:
            host_synapses[node] = "its input is a count that the host makes, not spikes in time"
        elif node not in wired and chip.shares_values:
            readouts.append(node)
        elif node not in wired:
            host_synapses[node] = "the host needs its sums, and the chip gives out only spikes"
    return Placement(populations, readouts, host_synapses)


def _populations(graph: Graph, users: dict[Node, list[Node]]) -> list[Population]:
    """Follow each membrane from step to step."""
    of_node: dict[Node, Population] = {}
    for node in graph.find(Neuron):
        assert isinstance(node.op, Neuron)
        states = [state for state in node.args[1:] if state is not None]
        before = {_firing_behind(state) for state in states}
        population = of_node.get(before.pop() or node) if len(before) == 1 else None
        if population is None or population.trained is not node.op.dynamics:
            population = Population([], node.op.dynamics, host_reason=_misfit(node.op.dynamics))
            if states:
                population.host_reason = "the model sets its state between steps"
        population.nodes.append(node)
        of_node[node] = population

    for node, population in of_node.items():
        for state in users[node]:
            readers = users[state] if state.op != ops.Pick(0) else ()
            if any(of_node.get(r) is not population or r.args[0] is state for r in readers):
                population.host_reason = population.host_reason or "the model reads its voltage"
    return list(dict.fromkeys(of_node.values()))


def _firing_behind(state: object) -> Node | None:
    return (
        state.args[0]
        if isinstance(state, Node) and state.op in (ops.Pick(1), ops.Pick(2))
        else None
    )


def _misfit(trained: Dynamics) -> str | None:
    if trained.fires == "never":
        return "it never fires, so the host integrates what it reads"
    if trained.fires == "round":
        return "it rounds to graded levels, which no stock neuron does"
    decays = [exact(d) for d in (trained.decay, trained.current_decay) if d is not None]
    stable = all(((decay >= 0) & (decay <= 1)).all() for decay in decays)
    headroom = exact(trained.threshold - trained.rest)
    if not stable or (exact(trained.gain) <= 0).any() or headroom.min() < 0:
        return "its decay, gain or threshold is outside what a chip can hold"
    return None


def _spike_trains(graph: Graph) -> set[Node]:
    """The nodes that can be sent as spikes: no matrix products, and no totals over time."""
    products: set[Node] = set()
    trains = set()
    for node in graph.nodes:
        if node.spikes and (node.name in ops.PRODUCTS or not products.isdisjoint(node.inputs)):
            products.add(node)
        elif node.spikes:
            timed = node.time or node.step is not None or graph.timesteps == 1
            if timed or _is_constant(node):
                trains.add(node)
    return trains


def _is_constant(node: Node) -> bool:
    return node.op is ops.constant or (ops.only_moves(node) and all(map(_is_constant, node.inputs)))


def _owners(
    graph: Graph, users: dict[Node, list[Node]], populations: list[Population]
) -> dict[Node, Population]:
    """The nodes whose value is only ever added into the input of one population."""
    owners = {node: population for population in populations for node in population.nodes}
    for node in reversed(graph.nodes):
        found = {
            owners.get(user) if isinstance(user.op, Neuron) or _addends(user) else None
            for user in users[node]
        }
        if len(found) == 1 and (owner := found.pop()) and not isinstance(node.op, Neuron):
            owners[node] = owner
    return owners


def _addends(node: Node) -> list[Node | Tensor]:
    """What a node merely adds up or rearranges."""
    if node.name in _REARRANGEMENTS:
        return [node.args[0]]
    if node.name != "add" or node.kwargs:
        return []
    addends = [torch.as_tensor(a) if isinstance(a, int | float) else a for a in node.args]
    for addend in addends:
        if isinstance(addend, Node) and addend.shape != node.shape:
            return []
        sizes = (1,) * (len(node.shape) - len(addend.shape)) + tuple(addend.shape)
        axes = [axis.dim for axis in (node.time, node.batch) if axis]
        if isinstance(addend, Tensor) and any(sizes[dim] > 1 for dim in axes):
            return []
    return [a.expand(node.shape) if isinstance(a, Tensor) else a for a in addends]


def synapse_sources(node: Node) -> Sources:
    assert isinstance(node.op, Synapse)
    if node.op.bias is None:
        return Sources([Term(node)])
    by_channel = node.op.bias.view(-1, *[1] * (-1 - node.op.channel_dim))
    return Sources([Term(node)], [by_channel.expand(node.shape)])


def _sources(node: Node | Tensor, own: set[Node], trains: set[Node]) -> Sources:
    if isinstance(node, Tensor):
        return Sources(constants=[node])
    if node in trains:
        return Sources([Term(node)])
    if node in own and isinstance(node.op, Synapse) and node.args[0] in trains:
        return synapse_sources(node)
    found = Sources()
    moves = (node,) if node.name in _REARRANGEMENTS else ()
    for addend in _addends(node) if node in own else ():
        part = _sources(addend, own, trains)
        found.on_chip += [Term(term.leaf, term.path + moves) for term in part.on_chip]
        found.constants += [reduce(_rearranged, moves, constant) for constant in part.constants]
        found.host += [Term(term.leaf, term.path + moves) for term in part.host]
    return found if found.on_chip else Sources(host=[Term(node)])
