"""Whole audits of models that snnaudit did not train."""

import importlib.util

import pandas as pd
import pytest
import torch
from torch import nn

import snnaudit
from snnaudit.checkpoints import load_model
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import PIXELS, card, images, lively
from tests.checkpoints.styles.snntorch_nets import Loop
from tests.conftest import ROOT

SAMPLE = ROOT / "sample_checkpoints" / "snntorch"
SKETCH = load_model(ROOT / "sample_checkpoints" / "sketch-fair.pt")
SMALL = {"data": ["sketch"], "conditions": ["original"], "limit": 200}
TASK = {"target": SKETCH.card.target, "classes": SKETCH.card.classes}


def test_a_live_module_is_audited_like_its_file():
    from_file = snnaudit.audit(ROOT / "sample_checkpoints" / "sketch-fair.pt", **SMALL)
    live = snnaudit.audit(SKETCH.module, card=own_card(), **SMALL)
    assert live.runs[0].accuracy == from_file.runs[0].accuracy


def own_card(**changes):
    return SKETCH.card.model_dump(exclude={"architecture", "settings"}) | changes


def test_swapped_classes_are_reported():
    result = snnaudit.audit(SKETCH.module, card=own_card(classes=TASK["classes"][::-1]), **SMALL)
    assert result.verdict == "fail"
    assert "swapped" in result.findings.model_dump_json()


def test_an_accuracy_that_contradicts_the_card_stops_the_audit():
    with pytest.raises(SnnauditError, match="expected_accuracy"):
        snnaudit.audit(SKETCH.module, card=own_card(expected_accuracy=0.7), **SMALL)


def test_a_network_without_spikes_is_refused():
    relus = nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, 5), nn.ReLU(), nn.Linear(5, 2))
    with pytest.raises(SnnauditError, match="not an SNN"):
        snnaudit.audit(relus, card=card(**TASK), **SMALL)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_chip_run_on_an_onnx_file_cannot_pass(tmp_path):
    path = tmp_path / "model.onnx"
    torch.onnx.export(lively(lambda: Loop(outputs=2)), (images(),), path, dynamo=False)
    result = snnaudit.audit(path, card=card(**TASK), hardware=["loihi2"], **SMALL)
    assert [run.hardware for run in result.runs] == ["float", "loihi2"]
    blocked = [check for check in result.checks if "could not reach" in "".join(check.obstacles)]
    assert {(check.run.hardware, check.outcome) for check in blocked} == {
        ("loihi2", "inconclusive")
    }


@pytest.mark.slow
def test_the_snntorch_sample_agrees_with_its_own_evaluation_loop(
    cli, third_party, tmp_path, monkeypatch
):
    folder = third_party("fairface")
    done = cli(
        *("check", SAMPLE / "gender.pt", "--source", f"{SAMPLE / 'net.py'}:Net", "--data", folder),
        *("--hw", "loihi2", "--condition", "original", "--out", tmp_path),
    )
    assert done.code in (1, 3), done.err
    monkeypatch.syspath_prepend(SAMPLE)
    spec = importlib.util.spec_from_file_location("sample_training", SAMPLE / "train.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    net = script.Net()
    net.load_state_dict(torch.load(SAMPLE / "gender.pt")["state_dict"])
    own = [script.CLASSES[index] for index in script.predict(net, script.read(folder, "val")[0])]
    ours = pd.read_parquet(tmp_path / "predictions.parquet").query("hardware == 'float'")
    files = pd.read_csv(folder / "fairface_label_val.csv")["file"]
    assert (ours.set_index("image").loc[files, "prediction"] == own).mean() >= 0.995
