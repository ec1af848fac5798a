"""The architectures against their authors' code."""

import json

import pytest
import torch

from snnaudit import zoo
from snnaudit.checkpoints import load_model
from snnaudit.network import Neuron, Runner, capture
from snnaudit.network.neuron import NeuronLayer
from tests.zoo import conformance

TOLERANCE = 1e-9
QUICK = ("qkformer", "sdt", "spikformer", "statten")  # the others have millions of weights

IMAGE_VECTORS = [
    pytest.param(name, marks=() if name.startswith(QUICK) else pytest.mark.slow)
    for name in conformance.NAMES
    if not name.endswith("_events")
]


def card_for(vector):
    channels, *size = vector.images.shape[1:]
    assert channels == 3
    return conformance.given(vector.manifest) | {
        "target": "class",
        "classes": list("abcde"),
        "input": {"size": size, "mean": 0, "std": 1},
    }


def assert_conforms(vector, logits, rates):
    torch.testing.assert_close(logits, vector.logits, atol=TOLERANCE, rtol=0)
    if vector.firing_rates is not None:
        assert rates == pytest.approx(vector.firing_rates, abs=TOLERANCE)


def run_recording_rates(module, images):
    rates = []
    for layer in module.modules():
        if isinstance(layer, NeuronLayer):
            layer.register_forward_hook(lambda _, __, spikes: rates.append(spikes.mean().item()))
    with torch.no_grad():
        return module(images), rates


@pytest.mark.parametrize("name", IMAGE_VECTORS)
def test_an_official_file_gives_its_authors_outputs(name, tmp_path):
    vector = conformance.load(name)
    torch.save(vector.state, tmp_path / "official.pt")
    module = load_model(tmp_path / "official.pt", card=card_for(vector)).module.double()
    assert_conforms(vector, *run_recording_rates(module, vector.images))


@pytest.mark.slow
@pytest.mark.parametrize("name", IMAGE_VECTORS)
def test_the_captured_network_gives_them_too(name):
    vector = conformance.load(name)
    module = zoo.recognise(vector.state, {}, conformance.given(vector.manifest)).build()
    graph = capture(module, vector.images, dtype=torch.float64)
    assert (graph.batch_size, graph.timesteps) == (len(vector.images), module.timesteps)
    rates = {}

    def observe(node, value):
        if isinstance(node.op, Neuron):
            rates[node.layer] = value.spikes.mean().item()

    scores = Runner(graph)(vector.images, [0] * len(vector.images), observe)["scores"]
    # A graph may run parallel branches in another order.
    order = []
    for path, layer in module.named_modules():
        if isinstance(layer, NeuronLayer):
            layer.register_forward_hook(lambda *_, path=path: order.append(path))
    with torch.no_grad():
        module(vector.images[:1].float())
    assert_conforms(vector, scores, [rates[path] for path in order])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vggsnn_events", "vggsnn_woap_events"])
def test_vggsnn_given_a_frame_for_each_step(name):
    vector = conformance.load(name)
    model = zoo.recognise(vector.state, {}, conformance.given(vector.manifest)).build().double()
    model.features[0].repeats = 1
    frames = vector.images.transpose(0, 1)
    with torch.no_grad():
        logits = model.scores(frames.flatten(0, 1)).unflatten(0, frames.shape[:2]).mean(0)
    torch.testing.assert_close(logits, vector.logits, atol=TOLERANCE, rtol=0)


@pytest.mark.slow
def test_every_published_size_loads_with_no_key_left_over(third_party):
    paths = sorted(third_party("../reference/vectors").glob("full_*.json"))
    assert len(paths) == 43
    for path in paths:
        manifest = json.loads(path.read_text())
        state = conformance.hollow_state(manifest)
        found = zoo.recognise(state, {}, conformance.given(manifest))
        unused = sum(state[key].numel() for key in state.keys() - found.keys.keys())
        used = sum(parameter.numel() for parameter in found.build().parameters())
        assert used + unused == manifest["num_parameters"], path.name
