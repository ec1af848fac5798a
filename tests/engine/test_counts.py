"""Spikes that travel as bytes give what floats would, through whatever a model does to them."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

from snnaudit.engine import Machine
from snnaudit.engine.activity import OPERATIONS
from snnaudit.engine.kernels import _weighing, choose_kernels, event_synapse
from snnaudit.hardware import load_profile, lower
from snnaudit.hardware.neuron import Readout
from snnaudit.network import Dynamics, NeuronLayer, OperationCounter, Spikes, Synapse, capture, run

STEPS, WIDTH = 3, 40


class Layer(NeuronLayer):
    def __init__(self, **dynamics):
        super().__init__(STEPS)
        self._dynamics = dynamics

    def dynamics(self):
        return Dynamics(**self._dynamics)


class Net(nn.Module):
    """Its weights are eighths, so that no order of summing can change a spike."""

    def __init__(self, between, **dynamics):
        super().__init__()
        torch.manual_seed(0)
        self.between = between
        self.a, self.b = (nn.Conv2d(3, WIDTH, 3, padding=1) for _ in "ab")
        self.one, self.other = Layer(**dynamics), Layer(**dynamics)
        self.mix = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        for parameter in self.parameters():
            parameter.data = torch.randint(-4, 5, parameter.shape) / 8

    def forward(self, x):
        x = x.repeat(STEPS, 1, 1, 1)
        y = self.mix(self.between(self.one(self.a(x)), self.other(self.b(x))))
        return y.sum((2, 3)).unflatten(0, (STEPS, -1)).sum(0)


def attend(a, b):
    a, b = a.flatten(2), b.flatten(2)
    return (a @ b.mT @ a / 64).unflatten(2, (6, 6))


WAYS = {
    "sum": lambda a, b: a + b + a,
    "gate": lambda a, b: a * b,
    "square": lambda a, b: (a + b) * (a + b),
    "inverse": lambda a, b: (1 - a) * b,
    "difference": lambda a, b: a - b,
    "scaled": lambda a, b: a * 0.5 + b / 2,
    "unlike units": lambda a, b: a * 2 + b,
    "weighted sum": lambda a, b: torch.add(a, b, alpha=3),
    "joined": lambda a, b: torch.cat([a[:, 10:], b.flip(-1)[:, :10]], 1),
    "padded": lambda a, b: functional.pad(a, (1, 0, 0, 2)),
    "padded with halves": lambda a, b: torch._C._nn.pad(a, (1, 0), "constant", 0.5),
    "shuffled": lambda a, b: functional.channel_shuffle(a, 4).transpose(2, 3),
    "unshuffled": lambda a, b: functional.pixel_unshuffle(a[:, :10], 2),
    "largest": lambda a, b: functional.max_pool2d(a + b, 3, 2, 1),
    "mean": lambda a, b: functional.avg_pool2d(a + b, 2),
    "mean of nine": lambda a, b: functional.avg_pool2d(a, 3, 1, 1),
    "scaled there and back": lambda a, b: functional.pad(a / 41, (1, 0)) * 41,
    "attention": attend,
}
NEURONS = {
    "binary": {},
    "graded": {"fires": "floor", "threshold": 0.125, "max_spikes": 20, "spike_size": 0.25},
    "past a byte when added": {"fires": "floor", "threshold": 1 / 256, "max_spikes": 200},
    "unbounded": {"fires": "floor", "threshold": 1 / 256},
}


@pytest.mark.parametrize(
    ("neuron", "kernel"), [("binary", "tables"), *((neuron, "events") for neuron in NEURONS)]
)
@pytest.mark.parametrize("way", WAYS)
def test_scores_and_operations_are_those_of_plain_torch(way, neuron, kernel, prefer):
    prefer(kernel)
    model = Net(WAYS[way], **NEURONS[neuron])
    x = torch.randint(-8, 9, (2, 3, 6, 6)) / 8
    graph, seen = capture(model, x), {}
    with torch.no_grad():
        expected = run(graph, x, observe=seen.__setitem__)["scores"]
    found = Machine(graph)(x, measure=True)
    assert (found["scores"] - expected).abs().max() <= 2e-6 * expected.abs().max()
    mix = graph.find(Synapse)[-1]
    operations = OperationCounter(mix, graph.batch_size)(seen[mix.inputs[0]])
    torch.testing.assert_close(found[OPERATIONS][:, -1], operations.float())


@pytest.mark.parametrize(
    ("kernel", "name"), [("events", "EventSynapse"), ("tables", "TableSynapse")]
)
def test_spikes_reach_a_synapse_without_becoming_floats(kernel, name, prefer):
    prefer(kernel)
    graph = capture(Net(lambda a, b: functional.max_pool2d(a + b, 2)), torch.rand(2, 3, 6, 6))
    choose_kernels(graph)
    names = [node.name for node in graph.nodes]
    assert name in names and not {"FromBytes", "ToBytes"} & set(names)


@pytest.mark.parametrize(
    ("inputs", "outputs", "peak", "name"),
    [(16, 16, 1, "Table"), (256, 256, 1, "Event"), (16, 16, 99, "Dense"), (25088, 8, 1, "Event")],
)
def test_tables_serve_narrow_layers_and_stay_small(inputs, outputs, peak, name):
    synapse = Synapse(torch.randn(outputs, inputs, 3, 3))
    fast, _ = _weighing(synapse, (4, inputs, 3, 3), Spikes(peak=peak), 4, has_bytes=True)
    assert type(fast).__name__ == f"{name}Synapse"


@pytest.mark.parametrize("profile", ["loihi2", "spinnaker"])
def test_a_chip_counts_whole_spikes_where_float32_falls_short_of_them(profile):
    assert torch.tensor(1.0) / 41 * 41 < 1
    x = torch.randint(-8, 9, (2, 3, 6, 6)) / 8
    plain, rounded = (
        lower(capture(Net(between), x), load_profile(profile)).graph
        for between in (lambda a, b: functional.pad(a, (1, 0)), WAYS["scaled there and back"])
    )
    assert torch.equal(run(rounded, x)["scores"], run(plain, x)["scores"])
    assert torch.equal(Machine(rounded)(x)["scores"], Machine(plain)(x)["scores"])


class Residual(nn.Module):
    """Real weights, so that an addition in another order would show."""

    def __init__(self, width, **dynamics):
        super().__init__()
        torch.manual_seed(0)
        self.convs = nn.ModuleList(nn.Conv2d(n, width, 3, padding=1) for n in (3, *[width] * 4))
        self.layers = nn.ModuleList(Layer(threshold=0.25, **dynamics) for _ in range(4))

    def forward(self, x):
        (stem, a, b, c, d), (one, two, three, four) = self.convs, self.layers
        analog = stem(x.repeat(STEPS, 1, 1, 1))
        spikes = two(a(one(analog)))
        analog = analog + c(three(b(spikes) + spikes))
        return (d(four(analog)) + analog).flatten(1).unflatten(0, (STEPS, -1)).sum(0)


@pytest.mark.parametrize("width", [64, 88])
@pytest.mark.parametrize(
    "dynamics",
    [{"decay": 0.5}, NEURONS["graded"] | {"reset": "subtract"}],
    ids=["binary", "graded"],
)
def test_a_synapse_that_adds_and_fires_by_itself_changes_no_bit(width, dynamics, monkeypatch):
    monkeypatch.setattr(event_synapse, "BLOCK_BYTES", 10_000)
    dynamics = {name: value for name, value in dynamics.items() if name != "threshold"}
    x = torch.randn(2, 3, 7, 5, generator=torch.Generator().manual_seed(0))
    graph = capture(Residual(width, **dynamics), x)
    fused, apart = graph.copy(), graph.copy()
    choose_kernels(fused)
    names = [node.name for node in fused.nodes]
    assert names.count("FiringSynapse") == 2 and "add" not in names
    # What a second node reads is never fused.
    users = apart.users()
    monkeypatch.setattr(
        apart,
        "users",
        lambda: {n: 2 * u if n.name in ("Synapse", "add") else u for n, u in users.items()},
    )
    choose_kernels(apart)
    assert "FiringSynapse" not in [node.name for node in apart.nodes]
    assert torch.equal(run(fused, x)["scores"], run(apart, x)["scores"])


@pytest.mark.parametrize("profile", [None, "loihi2", "spinnaker"])
def test_shortcuts_of_bytes_and_readouts_in_one_pass_change_no_bit(profile, monkeypatch):
    x = torch.randn(2, 3, 7, 5)
    graph = capture(Residual(16, decay=0.5), x)
    graph = lower(graph, load_profile(profile)).graph if profile else graph
    fused, apart = graph.copy(), graph.copy()
    choose_kernels(fused)
    monkeypatch.setattr("snnaudit.engine.kernels.add_from_bytes", lambda node: None)
    for node in apart.find(Readout):
        node.op = replace(node.op, lossless=False)
    choose_kernels(apart)
    fast = {"AddCounts", "FastReadout"} if profile else {"AddCounts"}
    assert {node.name for node in fused.nodes} - {node.name for node in apart.nodes} == fast
    torch.testing.assert_close(run(fused, x), run(apart, x), rtol=0, atol=0)
