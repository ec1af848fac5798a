import json
import sys
from pathlib import Path

import pytest

from snnaudit.hardware.chips import spinnaker

SAMPLE = Path(__file__).parents[2] / "sample_checkpoints" / "sketch-fair.pt"


@pytest.mark.parametrize("chip", [pytest.param("loihi2", marks=pytest.mark.slow), "spinnaker"])
def test_the_sample_verifies(cli, oracle_folder, chip):
    oracle_folder(chip)
    outcome = cli("verify", SAMPLE, "--hw", chip, "--limit", 2, "--json")
    found = json.loads(outcome.out)
    assert (outcome.code, found["images"], found["mismatches"]) == (0, 2, 0)
    assert found["spikes_compared"] > 10_000
    assert all(layer["spikes"] or layer["readout"] for layer in found["layers"])


def test_a_wrong_decay_exits_1(cli, oracle_folder, monkeypatch):
    oracle_folder("spinnaker")
    right = spinnaker.firmware_exp
    monkeypatch.setattr(spinnaker, "firmware_exp", lambda argument: right(argument) + 1)
    outcome = cli("verify", SAMPLE, "--hw", "spinnaker", "--limit", 1)
    assert outcome.code == 1
    assert "\n0 mismatches" not in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SAMPLE, "--hw", "loihi2"), "snnaudit verify --install --hw loihi2"),
        ((SAMPLE, "--hw", "speck"), "no vendor's simulator"),
        (("--hw", "spinnaker"), "Name a model"),
        (("--hw", "loihi2", "--install", "--python", sys.executable), "needs a Python 3.10"),
    ],
)
def test_what_cannot_be_verified_exits_2(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setenv("SNNAUDIT_ORACLES", str(tmp_path))
    outcome = cli("verify", *arguments)
    assert outcome.code == 2
    assert message in outcome.err
