from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from snnaudit import datasets
from snnaudit.auditor.networks import readable_images
from snnaudit.checkpoints import load_model
from snnaudit.engine import Machine
from snnaudit.hardware import load_profile, lower
from snnaudit.network import capture
from snnaudit.training import BASELINES, Recipe, train
from snnaudit.training.chip import ChipModel
from tests.checkpoints.helpers import PIXELS, card, lively
from tests.checkpoints.styles import spikingjelly_nets

SAMPLES = Path(__file__).parents[2] / "sample_checkpoints"
PROFILES = ["edge-4bit", "loihi2", "spinnaker", "spinnaker-calibrated", "spinnaker2", "speck"]


def faces(spec, count=8):
    return next(readable_images(datasets.open_for_training("sketch", limit=count), spec, count))


def assert_trains_through_the_replay(loaded, name):
    """After a change of the weights, the scores are those of a fresh capture in the engine."""
    model, spec, profile = loaded.module, loaded.card.input, load_profile(name)
    images = faces(spec)
    chip = ChipModel(model, profile, spec, images)
    before = chip(images)[0]
    torch.nn.functional.cross_entropy(before, before.argmin(1)).backward()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.grad is not None:
                parameter -= 0.003 * parameter.grad.sign()

    replay = lower(
        capture(model, images), profile, calibration=[images], normalisation=(spec.mean, spec.std)
    )
    after = chip(images[:5])[0]
    assert after.requires_grad and not torch.equal(after, before[:5])
    torch.testing.assert_close(
        after, Machine(replay.graph)(images[:5])["scores"], rtol=0, atol=1e-5
    )


def without_gradient(model):
    weights = {name: each for name, each in model.named_parameters() if each.ndim > 1}
    return [name for name, each in weights.items() if each.grad is None or not each.grad.any()]


@pytest.mark.parametrize("profile", PROFILES)
def test_the_training_forward_is_checks_replay(profile):
    loaded = load_model(SAMPLES / "sketch-biased.pt")
    assert_trains_through_the_replay(loaded, profile)
    assert all(parameter.grad.any() for parameter in loaded.module.parameters())


def test_so_it_is_for_a_users_loop_over_time():
    pytest.importorskip("snntorch")
    loaded = load_model(SAMPLES / "snntorch/gender.pt", source=f"{SAMPLES}/snntorch/net.py:Net")
    assert_trains_through_the_replay(loaded, "loihi2")
    assert without_gradient(loaded.module) == []


class Product(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.matrix = nn.Parameter(layer.weight.detach().T.clone())

    def forward(self, x):
        return x.cuda() @ self.matrix


@pytest.mark.parametrize(
    "change",
    [
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        Product,
    ],
)
def test_weights_that_the_model_computes_learn_too(change):
    neurons = spikingjelly_nets.neuron.IFNode(v_threshold=0.3)
    net = lively(lambda: nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, 8), neurons))
    net[1] = change(net[1])
    loaded = load_model(net.append(change(nn.Linear(8, 3))), card=card())
    assert_trains_through_the_replay(loaded, "edge-4bit")
    assert without_gradient(loaded.module) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BASELINES if not name.endswith("-tet")])
def test_and_for_each_architecture(name, tmp_path):
    train(
        Recipe(baseline=name, data="sketch", epochs=1, limit=120, batch_size=4), tmp_path / "n.pt"
    )
    loaded = load_model(tmp_path / "n.pt")
    assert_trains_through_the_replay(loaded, "edge-4bit")
    assert all(each.grad is not None for each in loaded.module.parameters() if each.ndim > 1)


@pytest.mark.slow
def test_training_through_a_chip_wins_back_what_the_chip_costs(tmp_path):
    profile = tmp_path / "ternary.toml"
    profile.write_text('extends = "edge-4bit"\n[limits]\nweight_bits = 2\n')
    options = {"parent": SAMPLES / "sketch-fair.pt", "hardware": str(profile), "limit": 1500}
    frozen, tuned = (
        train(Recipe(**options, epochs=1, learning_rate=rate), tmp_path / f"{rate}.pt")
        for rate in (1e-12, 4e-3)
    )
    assert tuned.training.history[0].accuracy > frozen.training.history[0].accuracy + 0.1
