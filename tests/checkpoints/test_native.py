from pathlib import Path

import pytest
import torch

from snnaudit import SnnauditError
from snnaudit.checkpoints import load_model, native

SAMPLES = Path(__file__).parents[2] / "sample_checkpoints"
SAMPLE = SAMPLES / "sketch-biased.pt"


def contents():
    return torch.load(SAMPLE, weights_only=True)


def test_a_checkpoint_survives_a_round_trip(tmp_path):
    first = native.read(contents(), SAMPLE)
    native.write(first, tmp_path / "copy.pt")
    second = native.read(torch.load(tmp_path / "copy.pt", weights_only=True), SAMPLE)
    assert (second.card, second.training) == (first.card, first.training)
    assert second.training_hashes == first.training_hashes
    assert (len(first.training_hashes), set(map(len, first.training_hashes))) == (8000, {16})
    torch.testing.assert_close(second.state, first.state, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["sketch-fair", "sketch-biased", "fairface-gender"])
def test_the_samples_are_small_and_documented_by_their_own_commands(name):
    path = SAMPLES / f"{name}.pt"
    command = native.read(torch.load(path, weights_only=True), path).training.command
    readme = " ".join((SAMPLES / "README.md").read_text().replace("\\\n", "").split())
    assert f"{command} --out {name}.pt" in readme
    assert path.stat().st_size < 2_000_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2 checkpoint needs a newer"),
        ({"state_dict": [1]}, "damaged"),
        ({"training_hashes": torch.zeros(3)}, "damaged"),
        ({"card": {"timesteps": 4}}, "its card: 'target' is missing"),
        ({"training": None}, "its training record"),
        ({"state_dict": {}}, "nothing fills"),
    ],
)
def test_a_newer_or_damaged_checkpoint_is_refused(change, message, tmp_path):
    torch.save(contents() | change, tmp_path / "net.pt")
    with pytest.raises(SnnauditError, match=rf"net\.pt: .*{message}"):
        load_model(tmp_path / "net.pt")
