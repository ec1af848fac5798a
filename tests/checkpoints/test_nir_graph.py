import nir
import numpy as np
import pytest
import sinabs.layers as sl
import snntorch as snn
import torch
from sinabs.nir import _import_sinabs_module

from snnaudit.checkpoints import load_model, nir_graph, nir_layers
from snnaudit.errors import SnnauditError
from snnaudit.network import Neuron, capture, run
from snnaudit.network.precision import Float64, float64_copy
from tests.checkpoints.helpers import STEPS, card, images

DEFAULTS = {"fires": ">", "leak": "euler", "reset_timing": "now"}


def spikes_by_layer(path, sequence, **settings):
    nodes, edges = nir_graph.read(path)
    network = nir_graph.Network(nodes, edges, nir_layers.Settings(**DEFAULTS | settings), "graph")
    network, states = network.double(), [None]
    with torch.no_grad():
        for now in sequence:
            states.append(network(now, states[-1])[1])
    neurons = [name for name in nodes if nir_layers.kind(nodes[name]) in nir_layers.NEURONS]
    return {name: torch.stack([state[name].spikes for state in states[1:]]) for name in neurons}


def events(*shape):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(0)) < 0.1).double()


def test_the_nir_papers_cnn_gives_the_same_spikes_as_in_sinabs(third_party):
    path, x = third_party("checkpoints/nir_cnn_sinabs.nir"), events(20, 2, 2, 34, 34)
    ours = spikes_by_layer(path, x, dt=1, reset="subtract", fires="floor", floor=-1)
    nodes, theirs = nir.read(path).nodes, x.transpose(0, 1).flatten(0, 1)
    for name in map(str, range(13)):
        layer = float64_copy(_import_sinabs_module(nodes[name], batch_size=2, num_timesteps=None))
        with Float64().active():
            theirs = layer(theirs)
        if isinstance(layer, sl.IAF):
            assert theirs.any()
            assert torch.equal(ours.pop(name).transpose(0, 1).flatten(0, 1), theirs)
    assert not ours


def test_the_recurrent_graph_gives_the_same_spikes_as_in_snntorch(third_party):
    path, x = third_party("checkpoints/nir_braille_subtract.nir"), events(60, 3, 12)
    ours = spikes_by_layer(path, x, dt=1e-4, reset="subtract", reset_timing="after_input")
    nodes = nir.read(path).nodes

    def decays(node):
        return [torch.tensor(1 - 1e-4 / tau) for tau in (node.tau_syn, node.tau_mem)]

    weights = {name: torch.tensor(nodes[name].weight).double() for name in ("fc1", "fc2")}
    hidden = snn.RSynaptic(*decays(nodes["lif1.lif"]), linear_features=40, init_hidden=True)
    hidden.recurrent.weight.data, hidden.recurrent.bias = (
        torch.tensor(nodes["lif1.w_rec"].weight),
        None,
    )
    hidden, last = hidden.double(), snn.Synaptic(*decays(nodes["lif2"]), init_hidden=True).double()
    with Float64().active():
        theirs = torch.stack([last(hidden(now @ weights["fc1"].T) @ weights["fc2"].T) for now in x])
    assert theirs.any()
    assert torch.equal(ours["lif2"], theirs)


def written(tmp_path, **changes):
    """A convolution, then a recurrent layer in a subgraph, then leaky integrators."""
    random = np.random.default_rng(0)

    def lif(*shape):
        ones = np.ones(shape)
        return nir.LIF(
            tau=random.uniform(2, 4, shape) * 1e-3, r=3 * ones, v_leak=0 * ones, v_threshold=ones
        )

    loop = nir.NIRGraph(
        {
            "input": nir.Input([5]),
            "lif": lif(5),
            "back": nir.Affine(random.normal(size=(5, 5)), np.ones(5)),
            "output": nir.Output([5]),
        },
        [("input", "lif"), ("lif", "back"), ("back", "lif"), ("lif", "output")],
    )
    nodes = {
        "input": nir.Input([3, 8, 8]),
        "conv": nir.Conv2d((8, 8), random.normal(size=(2, 3, 3, 3)), 1, 0, 1, 1, np.zeros(2)),
        "lif": lif(2, 6, 6),
        "pool": nir.SumPool2d(np.array([2, 2]), np.array([2, 2]), np.array([0, 0])),
        "flat": nir.Flatten(np.array([2, 3, 3]), 0),
        "fc": nir.Linear(random.normal(0.2, size=(5, 18))),
        "loop": loop,
        "head": nir.Linear(random.uniform(size=(3, 5))),
        "last": nir.LI(tau=np.full(3, 2e-3), r=np.ones(3), v_leak=np.zeros(3)),
        "output": nir.Output([3]),
    } | changes
    graph = nir.NIRGraph(nodes, list(zip(nodes, list(nodes)[1:], strict=False)), type_check=False)
    nir.write(tmp_path / "graph.nir", graph)
    return tmp_path / "graph.nir"


def nir_card(**settings):
    settings = {"dt": 1e-3, "reset": "value"} | settings
    return card(settings=settings, input={"size": None}, forward={"readout": "max"})


def test_a_graph_is_captured_with_its_neurons(tmp_path):
    loaded = load_model(written(tmp_path), card=nir_card())
    graph = capture(loaded.module, images())
    assert (loaded.card.input.size, graph.timesteps, graph.unreached) == (8, STEPS, ())
    assert {node.layer for node in graph.find(Neuron)} == {"lif", "loop.lif", "last"}
    scores = run(graph, images(), range(5))["scores"]
    assert len(scores.unique(dim=0)) > 1
    torch.testing.assert_close(scores, loaded.module(images()))


@pytest.mark.parametrize(
    ("nodes", "settings", "cause"),
    [
        ({}, {"dt": None, "reset": None}, r"needs settings\.dt .*settings\.reset"),
        ({}, {"dt": 1}, "shorter than dt = 1"),
        ({}, {"rest": "zero"}, "unknown key 'rest'"),
        ({"last": nir.Delay(np.ones(3))}, {}, "'last' is a Delay"),
        ({"head": nir.Linear(np.full((3, 5), np.nan))}, {}, "'head.weight' holds NaN"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(nodes, settings, cause, tmp_path):
    with pytest.raises(SnnauditError, match=cause):
        load_model(written(tmp_path, **nodes), card=nir_card(**settings))


@pytest.mark.parametrize(
    ("edge", "cause"),
    [(("fc", "loop"), "lists an edge twice"), (("idle", "head"), "'idle' feeds 'head', but no")],
)
def test_no_edge_is_doubled_or_dropped_in_silence(edge, cause, tmp_path):
    graph = nir.read(path := written(tmp_path), type_check=False)
    graph.nodes["idle"] = nir.Affine(np.ones((5, 5)), np.ones(5))
    graph.edges.append(edge)
    nir.write(path, graph)
    with pytest.raises(SnnauditError, match=cause):
        load_model(path, card=nir_card())
