import itertools
from dataclasses import replace

import pytest
import torch
from torch import nn

from snnaudit import SnnauditError, zoo
from snnaudit.engine import Machine
from snnaudit.engine.activity import OPERATIONS
from snnaudit.hardware import Profile, builtin_profiles, load_profile, lower
from snnaudit.hardware.chips import CHIPS
from snnaudit.hardware.neuron import ChipNeuron
from snnaudit.hardware.stock import Stock
from snnaudit.network import BlackBox, Dynamics, Neuron, Synapse, capture, run
from snnaudit.training import BASELINES
from snnaudit.zoo.neurons import LIF
from tests.hardware.networks import (
    MODELS,
    SHAPES,
    Chain,
    Pooled,
    Stack,
    calibrated_in_the_dark,
    graph_of,
    images,
    lowered,
    spikes_of,
    unit,
)
from tests.network.models import built

PROFILES = list(builtin_profiles())
PLAIN = [name for name in MODELS if name not in ("subtract", "several")]


def deployed(replay, operations=None):
    totals = {name: float(v.sum()) for name, v in run(replay.graph, images()).items()}
    return replay.outline.deployment("faces", totals, operations or {}, 8)


def rows(replay):
    return {(row.layer, row.kind): row for row in deployed(replay).layers}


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
def test_the_engines_kernels_give_the_same_replay(name, profile):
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


def test_the_table_says_what_stays_on_the_host_and_why():
    table = rows(lowered("attention", "loihi2"))
    on_host = {key: row.reason for key, row in table.items() if row.place == "host"}
    assert on_host == {
        ("embed", "synapse"): "its input is real-valued",
        ("model", "product"): "no stock synapse multiplies two activations",
        ("head", "synapse"): "its input is a count that the host makes, not spikes in time",
    }
    assert "the host writes its input" in table["lifs.4", "neuron"].reason
    assert 200 < table["linears.0", "synapse"].weight_levels <= 255

    table = rows(lowered("residual", "loihi2"))
    assert table["carried.0", "synapse"].reason == "the host reads its sums"
    assert table["project.0", "synapse"].reason == ""
    pools = [rows(lowered("loop", chip))["model", "pool"].place for chip in ("loihi2", "speck")]
    assert pools == ["chip", "host"]
    assert rows(lowered("membrane readout", "loihi2"))["cell3", "neuron"].place == "host"


def test_the_share_on_the_chip_follows_the_operations():
    operations = {"first.0": 100.0, "second.1": 250.0, "head": 50.0}
    assert deployed(lowered("convolutional", "loihi2"), operations).chip_share == 0.75
    assert deployed(lowered("convolutional", "speck"), operations).chip_share == 0.625


class OwnWeights(nn.Module):
    """Applies its weights itself, after a first layer of any kind."""

    def __init__(self, first, features):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.one, self.two = first, LIF(2), LIF(2)
        self.hidden, self.out = (nn.Parameter(torch.randn(*s)) for s in ((8, features), (2, 8)))

    def forward(self, x):
        spikes = self.one(4 * self.first(x).flatten(1).repeat(2, 1))
        return (self.two(spikes @ self.hidden.T) @ self.out.T).unflatten(0, (2, -1)).mean(0)


class Rows(nn.LSTM):
    def forward(self, x):
        return super().forward(x.flatten(1, 2))[0]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("first", "features", "products"),
    [
        (lambda: nn.Conv2d(3, 4, 1), 4 * 64, 3 * 4 * 64),
        (lambda: nn.Conv2d(3, 4, 2, padding="same"), 4 * 64, 4 * 3 * 4 * 64),
        (lambda: nn.ConvTranspose2d(3, 4, 2, 2), 4 * 256, 4 * 3 * 4 * 64),
        (lambda: Rows(8, 5, batch_first=True), 24 * 5, 24 * 4 * 5 * (8 + 5)),
    ],
    ids=["synapse", "uneven padding", "transposed", "recurrent"],
)
def test_weights_of_any_kind_count_where_they_run(first, features, products):
    replay = lower(capture(OwnWeights(first(), features), images()), load_profile("loihi2"))
    machine = Machine(replay.graph)
    counted = machine(images(), measure=True)[OPERATIONS].mean(0).tolist()
    found = deployed(replay, dict(zip(machine.meter.synapse_layers, counted, strict=True)))
    synapses = [row for row in found.layers if row.kind == "synapse"]
    places = [("first", "host"), ("model", "chip"), ("model#2", "chip")]
    assert [(row.layer, row.place) for row in synapses] == places
    assert counted[0] == products
    assert found.chip_share == pytest.approx(1 - products / sum(counted))


@pytest.mark.parametrize(
    ("name", "profile", "difference"),
    [
        ("subtract", "loihi2", "resets to rest instead of subtracting"),
        ("subtract", "spinnaker", "fires at its threshold, not only above it"),
        ("subtract", "spinnaker2", "resets at once, not a step later"),
        ("halved input", "loihi2", "fires above its threshold, not at it"),
        ("halved input", "speck", "has no leak"),
        ("no leak", "spinnaker", "must leak, so it has the longest time constant"),
        ("several", "loihi2", "fires at most once a step"),
        ("current", "speck", "has no synaptic current"),
        ("current", "spinnaker", "gets its current from the host"),
    ],
)
def test_a_stock_neuron_that_differs_is_named(name, profile, difference):
    assert any(difference in note for note in deployed(lowered(name, profile)).notes)


def test_the_chip_replays_its_own_reset():
    hard = capture(built(Stack, Dynamics(decay=0.9, fires=">")), images())
    profile = load_profile("loihi2")
    subtracting = replace(hard.find(Neuron)[0].op.dynamics, reset="subtract")
    soft = hard.copy()
    for node in soft.find(Neuron):
        node.op = replace(node.op, dynamics=subtracting)
    assert changed_share(soft, hard) > 0.1
    assert changed_share(lower(soft, profile).graph, lower(hard, profile).graph) == 0


def test_calibration_buys_weight_levels_and_counts_what_saturates():
    default, calibrated = (
        lowered("convolutional", p) for p in ("spinnaker", "spinnaker-calibrated")
    )
    levels = [rows(replay)["second.1", "synapse"].weight_levels for replay in (default, calibrated)]
    assert levels[1] > 3 * levels[0]
    wide = capture(built(Chain, unit(3, 64), unit(64, 4)), images())
    assert "spinnaker-calibrated" in deployed(lower(wide, default.profile)).advice
    assert deployed(default).advice is deployed(calibrated).advice is None
    assert rows(calibrated)["lif2", "neuron"].saturations == 0

    assert rows(calibrated_in_the_dark())["layers.3", "neuron"].saturations > 100
    with pytest.raises(SnnauditError, match="--calibration-data"):
        lower(graph_of("convolutional"), calibrated.profile)


def test_a_model_beyond_the_capacity_does_not_fit():
    found = deployed(lowered("convolutional", "spinnaker"))
    assert (found.fits, found.fit_detail) == (
        True,
        "642 neurons on 4 of 808 cores, and 37,120 of 1,610,612,736 synapses. "
        "No vendor's mapper was run.",
    )
    profile = load_profile("spinnaker")
    for change in ({"cores": 3}, {"synapses": 37_119}):
        small = profile.model_copy(update={"capacity": profile.capacity.model_copy(update=change)})
        assert not deployed(lower(graph_of("convolutional"), small)).fits


@pytest.mark.parametrize(
    ("sizes", "fits", "detail"),
    [
        ([(4, 4)] * 9, True, "9 of 9 layers"),
        ([(4, 4)] * 10, False, "9 of 10 layers"),
        ([(4, 64), (64, 64), (64, 33), (33, 64)], False, "3 of 4 layers"),
        ([(4, 65), (65, 64)], False, "65 Ki weights"),
        ([(4, 4, 3, 3)], False, "stride"),
    ],
)
def test_specks_cores(sizes, fits, detail):
    model = built(Chain, unit(3, 4), *(unit(*size) for size in sizes))
    found = lower(capture(model, images(2)), load_profile("speck")).outline.deployment(
        "", {}, {}, 2
    )
    assert found.fits == fits
    assert detail in found.fit_detail


@pytest.mark.parametrize(
    ("layers", "fault"),
    [
        ((nn.AvgPool2d(2), unit(4, 4)), None),
        ((nn.AvgPool2d(3), unit(4, 4)), "pooling"),
        ((nn.AvgPool2d(2, 1), unit(4, 4)), "pooling"),
        ((nn.AvgPool2d(2), nn.Flatten(), nn.Linear(1024, 4), nn.Unflatten(1, (4, 1, 1))), None),
        ((nn.Flatten(), nn.Linear(4096, 4), nn.Unflatten(1, (4, 1, 1))), "at most 16"),
    ],
)
def test_specks_pooling_and_dense_layers(layers, fault):
    graph = capture(Chain(unit(3, 4), nn.Sequential(*layers)).eval(), torch.rand(2, 3, 32, 32))
    found = lower(graph, load_profile("speck")).outline.deployment("", {}, {}, 2)
    assert found.fits == (fault is None)
    assert (fault or "1 of 1") in found.fit_detail


def test_spinnaker2s_neurons_and_synapses_share_its_memory():
    found = deployed(lowered("convolutional", "spinnaker2"))
    assert f"2,560 of {14_548_992 - 4 * 642:,} synapses" in found.fit_detail


def test_with_every_neuron_on_the_host_the_neurons_were_not_reached():
    found = deployed(lowered("graded", "loihi2"))
    assert (found.neurons_reached, found.evidence) == (False, "approximate")
    assert "2 of 2 firing layers ran on the host, in float." in found.notes
    assert deployed(lowered("membrane readout", "loihi2")).neurons_reached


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
