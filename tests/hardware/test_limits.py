import pytest
import torch

from snnaudit import SnnauditError
from snnaudit.hardware import load_profile, lower
from snnaudit.network import Dynamics, Neuron, Synapse, capture, first_steps, run
from tests.hardware.networks import SHAPES, Chain, Stack, graph_of, images, lowered, spikes_of, unit
from tests.network.models import Loop, built

IDEAL = ("weights", "neurons")


def alone(name, **limits):
    return lowered(name, "loihi2", exempt=IDEAL, **limits).graph


def scores(graph, batch=None, seeds=None):
    return run(graph, images() if batch is None else batch, seeds)["scores"]


def inputs_of(graph, layer):
    node = next(node for node in graph.find(Synapse) if node.layer == layer)
    seen = {}
    run(graph, images(), observe=seen.__setitem__)
    return seen[node.args[0]]


@pytest.mark.parametrize("name", SHAPES)
def test_with_everything_exempt_nothing_changes(name):
    assert torch.allclose(scores(alone(name)), scores(graph_of(name)), atol=1e-6)


@pytest.mark.parametrize("profile", ["loihi2", "spinnaker", "spinnaker2", "speck", "edge-4bit"])
@pytest.mark.parametrize("bits", [2, 3, 5])
def test_weight_bits(profile, bits):
    replay = lowered("no leak", profile, weight_bits=bits)
    weights = replay.graph.find(Synapse)[1].op.weight
    assert 2 ** (bits - 1) < len(weights.unique()) < 2**bits


@pytest.mark.parametrize("profile", ["loihi2", "spinnaker", "spinnaker2"])
def test_fewer_state_bits_change_more_spikes(profile):
    reference = spikes_of(lowered("convolutional", profile).graph)["lif1"]
    changed = [
        int(
            (
                spikes_of(lowered("convolutional", profile, state_bits=b).graph)["lif1"]
                != reference
            ).sum()
        )
        for b in (24, 8, 4)
    ]
    assert changed[0] <= 2 < changed[1] < changed[2]


def test_input_bits_act_on_pixels_not_on_normalised_values():
    mean, std = torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1), 0.25
    graph, batch = graph_of("convolutional"), (images() - mean) / std
    profile = load_profile("loihi2").vary("few", limits={"input_bits": 2}, exempt=IDEAL)
    replay = lower(graph, profile, normalisation=(mean.flatten().tolist(), [std])).graph
    expected = scores(graph, ((images() * 3).round() / 3 - mean) / std)
    assert torch.allclose(scores(replay, batch), expected, atol=1e-6)


@pytest.mark.parametrize("coding", ["rate", "regular"])
@pytest.mark.parametrize("name", SHAPES)
def test_coded_black_and_white_pixels_are_the_same_at_every_step(name, coding):
    graph, batch = graph_of(name), (images().round() - 0.4) / 0.5
    profile = load_profile("loihi2").vary("coded", limits={"input_coding": coding}, exempt=IDEAL)
    replay = lower(graph, profile, normalisation=([0.4], [0.5])).graph
    assert torch.allclose(scores(replay, batch), scores(graph, batch), atol=1e-5)


@pytest.mark.parametrize(("coding", "slack"), [("regular", 1 / 8), ("rate", 1)])
def test_coded_pixels_put_the_first_layer_on_the_chip(coding, slack):
    replay = lowered("convolutional", "loihi2", input_coding=coding)
    assert all(row.place == "chip" for row in replay.outline.deployment("", {}, {}, 8).layers)
    error = inputs_of(replay.graph, "first.0").unflatten(0, (4, 8)).mean(0) - images()
    assert error.abs().max() <= slack
    assert error.mean().abs() < 0.02


def test_graded_spikes_saturate():
    assert spikes_of(graph_of("graded"))["lif1"].max() > 0.25
    assert spikes_of(alone("graded", spike_bits=1))["lif1"].max() == 0.25


@pytest.mark.parametrize("name", ["convolutional", "recurrent"])
def test_fewer_steps(name):
    expected = scores(first_steps(graph_of(name), 2))
    assert torch.allclose(scores(alone(name, timesteps=2)), expected, atol=1e-6)
    assert not torch.allclose(expected, scores(graph_of(name)))


def test_more_steps_than_the_model_has_are_refused():
    with pytest.raises(SnnauditError, match="the model has 4"):
        alone("convolutional", timesteps=5)


def test_a_narrow_register_does_not_forget_a_late_reset():
    profile = load_profile("edge-4bit").vary("narrow", limits={"weight_bits": 8, "state_bits": 2})
    now, late = (
        capture(built(Stack, Dynamics(decay=0.9, reset_timing=timing)), images())
        for timing in ("now", "before_leak")
    )
    assert torch.equal(*(scores(lower(graph, profile).graph) for graph in (now, late)))


def test_a_model_that_cannot_stop_early_is_refused():
    class Spread(Chain):
        def forward(self, x):
            return self.layers(torch.cat([x] * 4)).unflatten(0, (4, -1)).std(0).mean((2, 3))

    profile = load_profile("loihi2").vary("short", limits={"timesteps": 2})
    with pytest.raises(SnnauditError, match="cannot stop early"):
        lower(capture(built(Spread, unit(3, 2)), images()), profile)


def test_spikes_are_lost_at_the_given_rate_and_by_each_images_seed():
    graph = alone("no leak", spike_loss=0.25)
    sent, arrived = inputs_of(graph_of("no leak"), "second.0"), inputs_of(graph, "second.0")
    assert (arrived <= sent).all()
    assert arrived.sum() / sent.sum() == pytest.approx(0.75, abs=0.02)
    assert torch.equal(scores(graph), scores(alone("no leak", spike_loss=0.25)))
    assert not torch.equal(scores(graph), scores(graph, seeds=range(8, 16)))


def test_threshold_mismatch_is_fixed_for_each_neuron_by_the_profiles_seed():
    def thresholds(seed):
        profile = load_profile("spinnaker2").model_copy(update={"seed": seed})
        profile = profile.vary("uneven", limits={"threshold_mismatch": 0.2})
        replay = lower(capture(built(Loop, feedback=True), images()), profile)
        return replay.graph.find(Neuron)[0].op.dynamics.threshold

    assert thresholds(0).shape == (6, 8, 8)
    assert thresholds(0).log().std() == pytest.approx(0.2, abs=0.02)
    assert torch.equal(thresholds(0), thresholds(0))
    assert not torch.equal(thresholds(0), thresholds(1))


def test_inverted_spikes_are_refused_where_a_chip_can_fire_twice():
    inverting = unit(8, 8)
    inverting.register_forward_pre_hook(lambda _, inputs: 1 - inputs[0])
    graph = capture(built(Chain, unit(3, 8), unit(8, 8), inverting), images())
    with pytest.raises(SnnauditError, match="such as 1 − spikes"):
        lower(graph, load_profile("speck"))
