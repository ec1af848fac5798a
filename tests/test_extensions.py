"""A chip, a framework, a data set and a condition each take one new file in a copy of the code."""

import json
import subprocess
import sys

import pytest

from tests.conftest import copy_checked_out
from tests.datasets import trees

TOYSPIKE = """
import torch

class LIF(torch.nn.Module):
    decay, v = 0.5, 0.0

    def forward(self, x):
        v = self.decay * self.v + x
        spikes = (v > 1).to(x.dtype)
        self.v = v - spikes
        return spikes
"""
AUDIT = """
import snnaudit, torch, toyspike
from torch import nn

torch.manual_seed(0)
layers = [nn.Flatten(), nn.Linear(48, 16), toyspike.LIF(), nn.Linear(16, 16), toyspike.LIF()]
network = nn.Sequential(*layers, nn.Linear(16, 2))
card = dict(timesteps=4, target="gender", classes=["Female", "Male"], trained_on=[])
card["input"] = dict(size=4, mean=0.5, std=0.1)
options = dict(data=["faces"], hardware=["toychip"], conditions=["cover:1"], out="out")
snnaudit.audit(network, card=card, **options)
"""


@pytest.mark.slow
def test_the_examples_in_the_contributor_notes_work_together(tmp_path):
    copy_checked_out("snnaudit", tmp_path / "snnaudit")
    copy_checked_out("profiles", tmp_path / "profiles")
    copy_checked_out("tests/extensions", tmp_path / "snnaudit")
    profile = 'chip = "toychip"\nevidence = "documented"'
    faces = [f"toy_{'AB'[n % 2]}_{('Female', 'Male')[n // 2 % 2]}_{n}.png" for n in range(16)]
    files = {f"faces/{name}": trees.picture(name) for name in faces}
    trees.write(tmp_path, files | {"profiles/toychip.toml": profile, "toyspike.py": TOYSPIKE})

    subprocess.run([sys.executable, "-c", AUDIT], cwd=tmp_path, check=True)

    report = json.loads((tmp_path / "out/report.json").read_text(encoding="utf-8"))
    runs = {(run["dataset"], run["condition"], run["hardware"]): run for run in report["runs"]}
    assert runs["toyfaces", "cover:1", "toychip"]["accuracy"] == 0.5  # all images are black
    assert report["model"]["framework"] == "ToySpike"
    assert [check["outcome"] for check in report["checks"] if check["kind"] == "on_chip"] == [
        "pass"
    ]
    assert report["deployments"][0]["evidence"] == "documented"
