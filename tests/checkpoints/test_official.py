import argparse

import pytest
import torch

from snnaudit.checkpoints import inspect_model, load_model
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import origins
from tests.conftest import ROOT
from tests.zoo import conformance

OURS = ROOT / "sample_checkpoints" / "sketch-fair.pt"


def card_for(vector, **changes):
    classes = list(map(str, range(vector.logits.shape[1])))
    spec = {"size": vector.images.shape[-1], "mean": 0, "std": 1}
    return {"target": "label", "classes": classes, "input": spec} | changes


def test_our_own_checkpoint_needs_no_card():
    loaded = load_model(OURS)
    assert loaded.module(torch.zeros(2, *loaded.card.input.shape)).shape == (2, 2)
    assert loaded.training_hashes and loaded.info.history
    assert origins(loaded)["input.mean"] == "read"


def test_a_card_may_add_to_our_checkpoint_but_not_contradict_it():
    own = load_model(OURS).card
    added = load_model(OURS, card={"expected_accuracy": 0.9, "positive": own.classes[0]}).card
    assert (added.expected_accuracy, added.positive) == (0.9, own.classes[0])
    assert load_model(OURS, card=own).card == own
    for change in ({"classes": own.classes[::-1]}, {"input": {"std": 7}}, {"timesteps": 99}):
        with pytest.raises(SnnauditError, match="by its own card, but"):
            load_model(OURS, card=change)
    for change in ({"input": {"shorter_side": 64}}, {"settings": {"tau": 9}}, {"weights": "ema"}):
        with pytest.raises(SnnauditError, match="carries its own card"):
            load_model(OURS, card=change)


def test_an_authors_checkpoint_gives_their_logits(saved):
    vector = conformance.load("statten_t6_chunk3")
    given = conformance.given(vector.manifest)
    arguments = argparse.Namespace(
        time_steps=6, chunk_size=3, pooling_stat=given["settings"]["pooling"]
    )
    state = {f"module.{name}": value for name, value in vector.state.items()}
    loaded = load_model(saved({"state_dict": state, "args": arguments}), card=card_for(vector))
    assert (loaded.info.architecture, origins(loaded)["timesteps"]) == ("statten", "read")
    torch.testing.assert_close(loaded.module.double()(vector.images), vector.logits)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("timesteps", {"timesteps": 3}),
        ("settings.chunk_size", {"settings": {"chunk_size": 2}}),
        ("architecture", {"architecture": "sdt-v1"}),
    ],
)
def test_a_card_outranks_saved_arguments_and_both_are_shown(name, change, saved):
    vector = conformance.load("statten_t6_chunk3")
    arguments = {"time_steps": 6, "chunk_size": 3, "pooling_stat": "0011"}
    path = saved({"state_dict": vector.state, "args": arguments})
    loaded = load_model(path, card=card_for(vector, **change))
    (setting,) = (setting for setting in loaded.info.settings if setting.name == name)
    assert setting.origin == "given" and "against" in setting.detail


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "needs architecture"),
        ({"architecture": "qkformer"}, "model.pt: .*qkformer"),
        ({"architecture": "sdt-v1", "classes": ["a", "b"]}, "names 2 classes"),
        ({"architecture": "sdt-v1", "forward": {"readout": "max"}}, "has no effect"),
    ],
)
def test_what_the_keys_leave_open_or_rule_out(changes, cause, saved):
    vector = conformance.load("sdt_v1_cifar")
    with pytest.raises(SnnauditError, match=cause):
        load_model(saved(vector.state), card=card_for(vector, **changes))


def test_a_model_of_event_frames_is_described_but_cannot_be_audited(saved):
    found = inspect_model(saved(conformance.load("vggsnn_events").state))
    assert (found.architecture, found.ready, found.next_step) == ("vggsnn", False, None)
    assert "only grey or RGB" in found.obstacle
