import itertools
from dataclasses import replace

import pytest
import torch
from torch import nn

from snnaudit import zoo
from snnaudit.engine import Machine
from snnaudit.hardware import Profile, builtin_profiles, load_profile, lower
from snnaudit.hardware.chips import CHIPS
from snnaudit.hardware.neuron import ChipNeuron
from snnaudit.hardware.stock import Stock
from snnaudit.network import BlackBox, Dynamics, Neuron, Synapse, capture, run
from snnaudit.training import BASELINES
from tests.hardware.networks import (
    MODELS,
    SHAPES,
    Chain,
    Pooled,
    Stack,
    deployed,
    graph_of,
    images,
    lowered,
    rows,
    spikes_of,
)
from tests.network.models import built

PROFILES = list(builtin_profiles())
PLAIN = [name for name in MODELS if name not in ("subtract", "several")]


def changed_share(graph, reference):
    ours, theirs = (torch.cat(list(spikes_of(g).values())) for g in (graph, reference))
    return float((ours != theirs).sum() / theirs.count_nonzero())


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize(
    ("profile", "most"), [("loihi2", 0.05), ("spinnaker2", 0.07), ("spinnaker-calibrated", 0.005)]
)
def test_a_chip_with_the_trained_neuron_changes_few_spikes(name, profile, most):
    replay = lowered(name, profile)
    assert changed_share(replay.graph, graph_of(name)) < most
    ours, theirs = (run(graph, images())["scores"] for graph in (replay.graph, graph_of(name)))
    assert torch.allclose(ours, theirs, atol=0.06)


@pytest.mark.parametrize("name", MODELS)
def test_wide_weights_on_the_generic_chip_give_the_float_network(name):
    profile = Profile(name="wide", title="Wide", chip="generic", limits={"weight_bits": 16})
    assert changed_share(lower(graph_of(name), profile).graph, graph_of(name)) < 0.002


@pytest.mark.parametrize("name", ["residual", "attention", "recurrent"])
@pytest.mark.parametrize("profile", PROFILES)
def test_results_do_not_depend_on_batch_size_or_order(name, profile):
    limits = {"spike_loss": 0.1, "threshold_mismatch": 0.1} if profile == "loihi2" else {}
    eight, one = (lowered(name, profile, batch, **limits).graph for batch in (8, 1))
    together = run(eight, images())
    backwards = run(eight, images().flip(0), range(7, -1, -1))
    alone = [run(one, image[None], [seed]) for seed, image in enumerate(images())]
    for output, values in together.items():
        # The host's float layers may round differently, but no spike may flip.
        assert torch.allclose(values, backwards[output].flip(0), atol=1e-6)
        assert torch.allclose(values, torch.cat([found[output] for found in alone]), atol=1e-6)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("kernel", ["events", "tables"])
def test_the_engines_kernels_give_the_same_replay(name, profile, kernel, prefer):
    prefer(kernel)
    graph = lowered(name, profile).graph
    fast = Machine(graph)(images(), measure=True)
    for output, values in run(graph, images()).items():
        assert torch.allclose(values, fast[output], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("baseline", [name for name in BASELINES if not name.endswith("-tet")])
def test_every_profile_takes_every_architecture(baseline):
    torch.manual_seed(0)
    task = zoo.Task(classes=2, timesteps=1 if baseline == "sdt-v3" else 2, size=(16, 16))
    model = zoo.build(baseline, BASELINES[baseline].small.settings, task)
    batch = torch.randn(4, 3, 16, 16)
    for norm in model.modules():
        norm.momentum = 1.0
    with torch.no_grad():
        model.train()(batch)
    graph = capture(model.eval(), batch)
    for name in PROFILES:
        replay = lower(graph, load_profile(name), calibration=[batch])
        scores = run(replay.graph, batch)["scores"]
        assert torch.allclose(scores, run(replay.graph, batch.flip(0))["scores"].flip(0), atol=1e-5)
        table = replay.outline.deployment("noise", {}, {}, 4).layers
        on_host = [row.layer for row in table if row.kind == "synapse" and row.place == "host"]
        if name != "speck":
            assert len(on_host) < len(graph.find(Synapse)) / 2


@pytest.mark.parametrize("profile", PROFILES)
def test_the_graph_is_left_alone_and_chip_synapses_are_whole(profile):
    graph = graph_of("residual")
    before = [(node.op, node.args, node.spikes) for node in graph.nodes], run(graph, images())
    replay = lowered("residual", profile, spike_loss=0.1, input_bits=4, threshold_mismatch=0.1)
    assert before[0] == [(node.op, node.args, node.spikes) for node in graph.nodes]
    assert torch.equal(before[1]["scores"], run(graph, images())["scores"])
    table = rows(replay)
    for node in replay.graph.find(Synapse):
        if table[node.layer.split()[0], "synapse"].place == "chip":
            assert torch.equal(node.op.weight, node.op.weight.round())
            assert node.args[0].spikes.unit == 1


def test_loihi2_weights_are_even_and_a_shortcut_costs_them_nothing():
    layer = lowered("residual", "loihi2").layers[1]
    kernel, shortcut = layer.mapped.weights
    assert kernel.abs().max() == 254
    assert not (kernel % 2).any()
    assert float(shortcut) == pytest.approx(layer.mapped.scale, rel=1 / 127)
    assert shortcut > 254


def test_sums_too_large_for_float32_are_kept_in_float64():
    model = built(Stack, Dynamics(fires="floor", reset="subtract"))
    graph = capture(model, images())
    widths = {
        name: [
            node.dtype
            for node in lower(
                graph, load_profile(name).vary(name, limits={"weight_bits": 4})
            ).graph.find(Synapse)
        ]
        for name in ("edge-4bit", "loihi2")
    }
    assert widths == {
        "edge-4bit": [torch.float32, torch.float64, torch.float64],
        "loihi2": [torch.float32] * 3,
    }


def test_the_chip_replays_its_own_reset():
    hard = capture(built(Stack, Dynamics(decay=0.9, fires=">")), images())
    profile = load_profile("loihi2")
    subtracting = replace(hard.find(Neuron)[0].op.dynamics, reset="subtract")
    soft = hard.copy()
    for node in soft.find(Neuron):
        node.op = replace(node.op, dynamics=subtracting)
    assert changed_share(soft, hard) > 0.1
    assert changed_share(lower(soft, profile).graph, lower(hard, profile).graph) == 0


@pytest.mark.parametrize("fires", [False, True])
def test_loihi2_sums_behind_a_wide_pool_neither_wrap_nor_lose_weight_levels(fires):
    graph = capture(built(Pooled, fires), images())
    replay = lower(graph, load_profile("loihi2"))
    table = rows(replay)
    assert replay.layers[-1].mapped.divisors[0] > 1
    assert table["head", "synapse"].weight_levels > 60
    assert not any(row.wraps for row in table.values())
    ours, theirs = (run(g, images())["scores"] for g in (replay.graph, graph))
    assert theirs.min() > 0.9
    assert torch.allclose(ours, theirs, rtol=0.01)


@pytest.mark.parametrize("chip", ["loihi2", "spinnaker", "spinnaker2", "speck"])
def test_a_stock_neuron_with_no_stated_difference_fires_as_the_trained_one(chip):
    torch.manual_seed(0)
    x = torch.randn(8, 2000, dtype=torch.float64) * 1.2 + 0.4
    for (fires, most), reset, (timing, early), floor, decay in itertools.product(
        [(">", None), (">=", None), ("floor", None), ("floor", 1), ("floor", 2)],
        ["value", "subtract", "none"],
        [("now", False), ("before_leak", False), ("after_input", False), ("after_input", True)],
        [None, -1.0],
        [0.9, 1.0],
    ):
        rules = {"reset": reset, "reset_timing": timing, "resets_early": early}
        trained = Dynamics(fires=fires, max_spikes=most, floor=floor, decay=decay, **rules)
        stock = Stock.of(trained, CHIPS[chip](load_profile(chip)))
        # Random inputs never tie with the threshold.
        if all("its threshold," in difference for difference in stock.differences):
            ours, theirs = (Neuron(d, 8)(x).spikes for d in (stock.dynamics, trained))
            assert torch.equal(ours, theirs), trained


class Opaque(BlackBox):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, x):
        return x.flatten(1) @ self.weight.float().T

    def with_weights(self, change):
        return Opaque(change(self.weight))


class HandWritten(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(192, 20), nn.Linear(20, 2)

    def forward(self, x):
        return self.head((self.first(x.flatten(1)) > 0).to(x.dtype))


@pytest.mark.parametrize("model", [lambda: Opaque(torch.randn(2, 192)), HandWritten])
def test_where_neurons_are_out_of_reach_only_weights_are_rounded(model):
    replay = lower(capture(model(), images()), load_profile("edge-4bit"))
    for node in replay.graph.find(Synapse | BlackBox):
        assert 8 <= len(node.op.weight.unique()) <= 15
    found = deployed(replay)
    assert not found.neurons_reached
    assert found.chip_share is None
    assert all(row.place == "host" for row in found.layers)


@pytest.mark.parametrize("profile", PROFILES)
def test_weights_that_are_rounded_alone_keep_their_size(profile):
    torch.manual_seed(0)
    weight = torch.randn(2, 768)
    model = nn.Sequential(Opaque(weight))
    graph = capture(model, torch.rand(2, 3, 16, 16))
    (box,) = lower(graph, load_profile(profile)).graph.find(BlackBox)
    assert 0 < (box.op.weight - weight).abs().max() < weight.abs().max() / 10


@pytest.mark.parametrize("profile", ["loihi2", "spinnaker", "edge-4bit"])
def test_gradients_reach_every_weight_through_the_same_replay(profile):
    graph = graph_of("residual").copy()
    for node in graph.find(Synapse):
        node.op = replace(node.op, weight=node.op.weight.clone().requires_grad_())
    replay = lower(graph, load_profile(profile)).graph
    scores = run(replay, images())["scores"]
    assert replay.find(ChipNeuron)
    assert torch.equal(scores, run(lowered("residual", profile).graph, images())["scores"])
    scores.square().sum().backward()
    assert all(node.op.weight.grad.abs().sum() > 0 for node in graph.find(Synapse))


def test_a_sign_that_calibration_never_saw_saturates_at_its_own_shift():
    """Only a bright image makes the inhibitory neuron fire, so its buffer holds less than 2."""
    first, second = nn.Conv2d(3, 2, 1, bias=False), nn.Conv2d(2, 2, 1, bias=False)
    first.weight.data = torch.tensor([9.0, 0.4]).view(2, 1, 1, 1).repeat(1, 3, 1, 1)
    second.weight.data = torch.tensor([3.0, -2.8]).view(1, 2, 1, 1).repeat(2, 1, 1, 1)
    graph = capture(Chain(first, second).eval(), images())
    replay = lower(graph, load_profile("spinnaker-calibrated"), calibration=[images(2) * 0.1])
    mapped = replay.layers[1].mapped
    assert mapped.cell.shifts == (3, 0)
    assert mapped.weights[0].min() * mapped.cell.unit == -(2**16 - 1)


def test_the_trained_neuron_counts_its_spikes_from_zero_whatever_it_resets_to():
    trained = Dynamics(fires="floor", threshold=0.5, reset_value=0.25)
    graph = capture(built(Stack, trained), images())
    fine = load_profile("edge-4bit").vary("fine", limits={"weight_bits": 16})
    assert changed_share(lower(graph, fine).graph, graph) < 0.01
