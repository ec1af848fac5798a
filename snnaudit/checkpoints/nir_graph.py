"""Run a NIR graph's nodes directly, since the frameworks' importers disagree with each other."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.containers import damaged, optional_library
from snnaudit.checkpoints.weights import refuse_non_finite
from snnaudit.errors import SnnauditError
from snnaudit.files import validate
from snnaudit.network.frameworks.adapter import constant
from snnaudit.network.neuron import Dynamics, NeuronCell
from snnaudit.schema.record import Record

NEURONS = ("IF", "LIF", "CubaLIF", "I", "LI", "CubaLI")

Edge = tuple[str, str]


class Settings(Record):
    """What NIR's continuous-time equations leave open."""

    dt: PositiveFloat
    reset: Literal["value", "subtract"]
    fires: Literal[">", ">=", "floor"]
    leak: Literal["euler", "exponential"]
    reset_timing: Literal["now", "before_leak", "after_input"]
    max_spikes: PositiveInt | None = None
    floor: float | None = None


def read(path: Path) -> tuple[dict[str, Any], list[Edge]]:
    """The nodes by name and the edges, with subgraphs opened up."""
    nir = optional_library("nir", "nir", path)
    try:
        graph = nir.read(path, type_check=False)
        nodes, edges = dict(_nodes(graph, "")), list(_edges(graph, ""))
    except KeyError as error:
        raise SnnauditError(
            f"{path}: an HDF5 file, but not a NIR graph. Export it to NIR."
        ) from error
    except Exception as error:
        raise damaged(path, error) from error
    if unknown := {name for edge in edges for name in edge} - nodes.keys():
        raise damaged(path, ValueError(f"an edge leads to '{min(unknown)}', which is no node"))
    # HDF5 sorts names as text, and "10" would come before "2".
    return dict(sorted(nodes.items(), key=lambda item: item[0].zfill(4))), edges


def kind(node: Any) -> str:
    return type(node).__name__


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


def settle(answers: Answers) -> Settings | None:
    answers.require(
        "settings.dt",
        "the exporter's time step: 1e-4 for snnTorch and SpikingJelly, 1 for Sinabs",
    )
    answers.require(
        "settings.reset", 'after a spike: "subtract" the threshold, or go to the reset "value"'
    )
    answers.assume("settings.fires", ">", 'as NIR defines it; "floor" is Sinabs\' multi-spike')
    answers.assume("settings.leak", "euler", 'as in the NIR paper; Sinabs\' is "exponential"')
    answers.assume("settings.reset_timing", "now", "as NIR defines it; snnTorch resets a step late")
    if answers["settings.dt"] is None or answers["settings.reset"] is None:
        return None
    return validate(Settings, answers.table("settings"), f"{answers.card_name}, [settings]")


class Network(nn.Module):
    """One step: `output, state = network(x, state)`. Feedback arrives a step later."""

    def __init__(
        self, nodes: dict[str, Any], edges: list[Edge], settings: Settings, model: str
    ) -> None:
        super().__init__()
        self._input, self._output = ports(nodes, edges, model)
        edges, self._delayed = _feedback(nodes, edges, self._input)
        self._sources = {stop: [a for a, b in edges if b == stop] for _, stop in edges}
        direct = {
            b: [a for a in starts if (a, b) not in self._delayed]
            for b, starts in self._sources.items()
        }
        self._order = list(TopologicalSorter(direct).static_order())
        if self._output not in self._order:
            raise SnnauditError(f"{model}: no path leads from its input to its output.")
        self._shapes = {a: nodes[a].output_type["output"].tolist() for a, _ in self._delayed}
        # Set directly, since `add_module` refuses names with dots.
        for name in self._order:
            self._modules[name] = _layer(nodes[name], settings, f"{model}: node '{name}'")

    def forward(self, x: Tensor, state: dict[str, Any] | None = None) -> tuple[Tensor, Any]:
        before, now = state or {}, {}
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
    reached, delayed = [], set()

    def visit(path: list[str], seen: set[str]) -> None:
        for edge in sorted(edge for edge in edges if edge[0] == path[-1]):
            reached.append(edge)
            if edge[1] in path:
                delayed.add(_towards_spikes(edge, nodes, edges))
            elif edge[1] not in seen:
                seen.add(edge[1])
                visit([*path, edge[1]], seen)

    visit([first], set())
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


class _Scale(nn.Module):
    scale: Tensor

    def __init__(self, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale


def _layer(node: Any, settings: Settings, where: str) -> nn.Module:
    name = kind(node)
    if name in ("Input", "Output", "Identity"):
        return nn.Identity()
    if name in NEURONS:
        return NeuronCell(_dynamics(node, settings, where))
    if name == "Scale":
        return _Scale(torch.tensor(node.scale).float())
    if name == "Flatten":  # NIR counts axes without the batch.
        return nn.Flatten(*(int(dim) + (int(dim) >= 0) for dim in (node.start_dim, node.end_dim)))
    if name in ("SumPool2d", "AvgPool2d"):
        window = map(_whole, (node.kernel_size, node.stride, node.padding))
        return nn.AvgPool2d(*window, divisor_override=1 if name == "SumPool2d" else None)
    if name not in ("Affine", "Linear", "Conv1d", "Conv2d"):
        raise SnnauditError(
            f"{where} is a {name}, which snnaudit cannot run. Audit the weights with --source."
        )
    weight, bias = torch.tensor(node.weight).float(), getattr(node, "bias", None)
    layer: Any
    if name in ("Affine", "Linear"):
        layer = nn.Linear(1, 1, bias=False)
    else:
        geometry = map(_whole, (node.stride, node.padding, node.dilation, node.groups))
        channels = weight.shape[1] * int(node.groups), weight.shape[0]
        layer = getattr(nn, name)(*channels, weight.shape[2:], *geometry, bias=False)
    layer.weight = nn.Parameter(weight)
    layer.bias = None if bias is None else nn.Parameter(torch.tensor(bias).float())
    return layer


def _whole(value: Any) -> Any:
    plain = value.tolist() if hasattr(value, "tolist") else value
    return tuple(plain) if isinstance(plain, list) else plain


def _dynamics(node: Any, settings: Settings, where: str) -> Dynamics:
    def field(name: str, default: float = 0.0) -> Tensor:
        return torch.tensor(getattr(node, name, default), dtype=torch.float64)

    def leak(tau: str) -> Tensor:
        steps = settings.dt / field(tau)
        if settings.leak == "exponential":
            return 1 - torch.exp(-steps)
        if (steps > 1 + 1e-6).any():
            raise SnnauditError(
                f"{where} has a time constant of {float(field(tau).min()):g}, shorter than "
                f"dt = {settings.dt:g}. Set dt to the exporter's time step."
            )
        return steps.clamp(max=1)

    name, spiking = kind(node), kind(node).endswith("F")
    has_current = name.startswith("Cuba")
    rate = None if name in ("I", "IF") else leak("tau_mem" if has_current else "tau")
    gain = field("r") * (settings.dt if rate is None else rate)
    values = {
        "decay": 1.0 if rate is None else 1 - rate,
        "gain": gain * field("w_in") * leak("tau_syn") if has_current else gain,
        "drift": 0.0 if rate is None else rate * field("v_leak"),
        "initial": field("v_leak"),
        "threshold": field("v_threshold", 1.0),
        "reset_value": field("v_reset"),
    } | ({"current_decay": 1 - leak("tau_syn")} if has_current else {})
    refuse_non_finite([(k, torch.as_tensor(v).flatten()) for k, v in values.items()], where)
    rules = (
        settings.model_dump(exclude={"dt", "leak"})
        if spiking
        else {"fires": "never", "reset": "none"}
    )
    shared = {
        key: constant(v.float() if isinstance(v, Tensor) and v.unique().numel() > 1 else v)
        for key, v in values.items()
    }
    return Dynamics(**shared, **rules)
