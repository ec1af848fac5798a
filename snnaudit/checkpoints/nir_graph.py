"""Run a NIR graph's nodes directly, since the frameworks' importers disagree with each other."""

import math
from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints import hdf5
from snnaudit.checkpoints.containers import optional_library
from snnaudit.checkpoints.nir_layers import NEURONS, Settings, kind, make_layer
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_INPUT_VALUES, MAX_LAYERS, OverLimit
from snnaudit.network.neuron import NeuronCell

Edge = tuple[str, str]


def read(path: Path) -> tuple[dict[str, Any], list[Edge]]:
    """The nodes by name and the edges, with subgraphs opened up."""
    nir = optional_library("nir", "nir", path)
    hdf5.check(path)
    try:
        graph = nir.read(path, type_check=False)
    except KeyError as error:
        raise SnnauditError(
            f"{path}: an HDF5 file, but not a NIR graph. Export it to NIR."
        ) from error
    nodes, edges = dict(_nodes(graph, "")), list(_edges(graph, ""))
    if max(len(nodes), len(edges)) > MAX_LAYERS:
        raise OverLimit(f"has over {MAX_LAYERS:,} nodes or edges")
    if unknown := {name for edge in edges for name in edge} - nodes.keys():
        raise ValueError(f"an edge leads to '{min(unknown)}', which is no node")
    if len(set(edges)) < len(edges):
        raise ValueError("it lists an edge twice")
    # HDF5 sorts names as text, and "10" would come before "2".
    return dict(sorted(nodes.items(), key=lambda item: item[0].zfill(4))), edges


def _nodes(graph: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, node in graph.nodes.items():
        if kind(node) == "NIRGraph":
            yield from _nodes(node, f"{prefix}{name}.")
        else:
            yield prefix + name, node


def _edges(graph: Any, prefix: str) -> Iterator[Edge]:
    def end(name: str, port: str) -> str:
        inner = getattr(graph.nodes.get(name), "nodes", {})
        return prefix + next((f"{name}.{n}" for n in inner if kind(inner[n]) == port), name)

    yield from ((end(start, "Output"), end(stop, "Input")) for start, stop in graph.edges)
    for name, node in graph.nodes.items():
        if kind(node) == "NIRGraph":
            yield from _edges(node, f"{prefix}{name}.")


def weights(nodes: dict[str, Any]) -> dict[str, Tensor]:
    return {
        f"{name}.{part}": torch.tensor(values)
        for name, node in nodes.items()
        for part in ("weight", "bias")
        if (values := getattr(node, part, None)) is not None
    }


def ports(nodes: dict[str, Any], edges: list[Edge], model: str) -> tuple[str, str]:
    """The names of the graph's input and output."""
    starts, stops = ({edge[side] for edge in edges} for side in (0, 1))
    inputs = [name for name in nodes if kind(nodes[name]) == "Input" and name not in stops]
    outputs = [name for name in nodes if kind(nodes[name]) == "Output" and name not in starts]
    if len(inputs) != 1 or len(outputs) != 1:
        raise SnnauditError(
            f"{model}: has {len(inputs)} inputs and {len(outputs)} outputs. "
            "Export a graph with one of each."
        )
    return inputs[0], outputs[0]


class Network(nn.Module):
    """One step: `output, state = network(x, state)`. Feedback arrives a step later."""

    def __init__(
        self, nodes: dict[str, Any], edges: list[Edge], settings: Settings, model: str
    ) -> None:
        super().__init__()
        self._input, self._output = ports(nodes, edges, model)
        reached, self._delayed = _feedback(nodes, edges, self._input)
        self._sources: dict[str, list[str]] = {}
        for start, stop in reached:
            self._sources.setdefault(stop, []).append(start)
        if loose := [edge for edge in {*edges} - {*reached} if edge[1] in self._sources]:
            raise SnnauditError(
                f"{model}: '{min(loose)[0]}' feeds '{min(loose)[1]}', but no path leads to it from "
                "the input. Export the graph again."
            )
        direct = {
            b: [a for a in starts if (a, b) not in self._delayed]
            for b, starts in self._sources.items()
        }
        self._order = list(TopologicalSorter(direct).static_order())
        if self._output not in self._order:
            raise SnnauditError(f"{model}: no path leads from its input to its output.")
        self._shapes = {a: nodes[a].output_type["output"].tolist() for a, _ in self._delayed}
        if any(math.prod(shape) > MAX_INPUT_VALUES for shape in self._shapes.values()):
            raise OverLimit(f"feeds back over {MAX_INPUT_VALUES:,} values")
        # Set directly, since `add_module` refuses names with dots.
        for name in self._order:
            self._modules[name] = make_layer(nodes[name], settings, f"{model}: node '{name}'")

    def forward(self, x: Tensor, state: dict[str, Any] | None = None) -> tuple[Tensor, Any]:
        before = state or {}
        now: dict[str, Any] = {}
        for name in self._order:
            layer: Any = self._modules[name]
            terms = [
                self._value(start, before if (start, name) in self._delayed else now, x)
                for start in self._sources.get(name, ())
            ]
            total = x if name == self._input else sum(terms[1:], terms[0])
            is_neuron = isinstance(layer, NeuronCell)
            now[name] = layer(total, before.get(name)) if is_neuron else layer(total)
        return now[self._output], now

    def _value(self, name: str, results: dict[str, Any], x: Tensor) -> Tensor:
        if name not in results:
            return x.new_zeros(x.shape[0], *self._shapes[name])
        layer = self._modules[name]
        if not isinstance(layer, NeuronCell):
            return results[name]
        return results[name].membrane if layer.dynamics().fires == "never" else results[name].spikes


def _feedback(nodes: dict[str, Any], edges: list[Edge], first: str) -> tuple[list[Edge], set[Edge]]:
    """The edges that the input reaches, and those among them that are delayed to open a cycle."""
    leaving = defaultdict(list)
    for start, stop in sorted(edges):
        leaving[start].append((start, stop))
    reached, delayed, seen = [], set(), {first}
    path = {first: iter(leaving[first])}  # depth first, with each node's edges yet to follow
    while path:
        edge = next(next(reversed(path.values())), None)
        if edge is None:
            path.popitem()
            continue
        reached.append(edge)
        if edge[1] in path:
            delayed.add(_towards_spikes(edge, nodes, edges))
        elif edge[1] not in seen:
            seen.add(edge[1])
            path[edge[1]] = iter(leaving[edge[1]])
    return reached, delayed


def _towards_spikes(edge: Edge, nodes: dict[str, Any], edges: list[Edge]) -> Edge:
    """Delay the spikes and not their weighted sum, so that a bias acts from the first step on."""
    into = [other for other in edges if other[1] == edge[0]]
    in_line = len(into) == 1 == sum(other[0] == edge[0] for other in edges)
    return (
        _towards_spikes(into[0], nodes, edges)
        if in_line and kind(nodes[edge[0]]) not in NEURONS
        else edge
    )
