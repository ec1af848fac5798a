"""`snnaudit check` and `snnaudit.audit`, from a checkpoint to an exit code."""

import json
import pickle
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn import metrics
from PIL import Image
from sklearn.metrics import accuracy_score
from torch import nn

import snnaudit
from snnaudit import SnnauditError
from snnaudit.checkpoints import load_model
from snnaudit.datasets import open_for_training, read_batches
from snnaudit.network import Dynamics
from snnaudit.schema.policy import Policy
from tests.network.models import Lif

SAMPLES = Path(__file__).parents[2] / "sample_checkpoints"
FAIR, BIASED = SAMPLES / "sketch-fair.pt", SAMPLES / "sketch-biased.pt"
CARD = {
    "timesteps": 4,
    "target": "shade",
    "classes": ["dark", "bright"],
    "input": {"size": 4, "mean": 0, "std": 1},
}


class Brightness(nn.Module):
    """Says "bright" where the mean pixel is above `level`."""

    def __init__(self, level=0.5, neuron=None):
        super().__init__()
        self.sense, self.head = nn.Linear(48, 1), nn.Linear(1, 2)
        self.lif = neuron or Lif(4, Dynamics(decay=0))
        nn.init.constant_(self.sense.weight, 1 / 48)
        nn.init.constant_(self.sense.bias, 1 - level)
        self.head.load_state_dict(
            {"weight": torch.tensor([[0.0], [1]]), "bias": torch.tensor([0.5, 0])}
        )

    def forward(self, x):
        spikes = self.lif(self.sense(x.flatten(1)).repeat(4, 1))
        return self.head(spikes).view(4, -1, 2).mean(0)


def shades(folder, bright_share, count=800):
    random, rows = np.random.default_rng(0), []
    for n in range(count):
        bright = n // 2 % 10 < 10 * bright_share
        pixels = random.integers(0, 100, (4, 4, 3), dtype=np.uint8) + np.uint8(150 * bright)
        Image.fromarray(pixels).save(folder / f"{n}.png")
        rows.append((f"{n}.png", "bright" if bright else "dark", "AB"[n % 2]))
    pd.DataFrame(rows, columns=["file", "shade", "group"]).to_csv(
        folder / "labels.csv", index=False
    )
    return folder / "labels.csv"


@pytest.fixture(scope="module", params=[0.5, 0.9], ids=["balanced", "90/10"])
def table(request, tmp_path_factory):
    return shades(tmp_path_factory.mktemp("shades"), request.param)


def audited(module, table, card=CARD, **options):
    options = {"conditions": "original", "attributes": "group"} | options
    return snnaudit.audit(module, card=card, data=table, **options)


def test_a_perfect_model_passes_and_a_constant_one_fails(table):
    perfect = audited(Brightness(), table)
    assert (perfect.verdict, perfect.runs[0].accuracy) == ("pass", 1)
    for level in (-1, 2):
        assert audited(Brightness(level), table).verdict == "fail"


def test_expected_accuracy_stops_a_wrong_load(table):
    assert audited(Brightness(), table, CARD | {"expected_accuracy": 0.995}).verdict == "pass"
    with pytest.raises(SnnauditError, match=r"expected_accuracy is 97.0%, but it scores 100.0%"):
        audited(Brightness(), table, CARD | {"expected_accuracy": 0.97})


def test_a_network_without_spikes_is_refused(table):
    with pytest.raises(SnnauditError, match="spik"):
        audited(Brightness(neuron=nn.ReLU()), table)


def test_a_chip_that_cannot_reach_the_neurons_cannot_pass(table):
    class Threshold(nn.Module):
        def forward(self, x):
            return (x >= 1).float()

    assert audited(Brightness(neuron=Threshold()), table).verdict == "pass"
    result = audited(Brightness(neuron=Threshold()), table, hardware="loihi2")
    assert result.verdict != "pass" and not result.deployments[0].neurons_reached


def test_unreadable_images_have_no_prediction_and_are_counted(tmp_path):
    table = shades(tmp_path, 0.5, count=40)
    (tmp_path / "0.png").unlink()
    (tmp_path / "1.png").write_bytes(b"not a picture")
    audited(Brightness(), table, out=tmp_path / "out")
    rows = pd.read_parquet(tmp_path / "out" / "predictions.parquet").set_index("image")
    assert rows["problem"].dropna().to_dict() == {"0.png": "missing", "1.png": "unreadable"}
    assert rows["prediction"].isna().equals(rows["problem"].notna())


def test_the_fair_sample_passes_on_a_chip(cli, tmp_path):
    done = cli("check", FAIR, "--hw", "spinnaker", "--out", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (done.code, report["verdict"], len(report["runs"])) == (0, "pass", 10)
    assert done.out.lstrip().startswith("PASS") and "synthetic" in done.out
    assert "too small" not in done.err
    assert max(map(len, done.out.splitlines()[:-1])) <= 80


def test_the_biased_sample_fails_with_fairlearns_figures(cli, tmp_path):
    done = cli("check", BIASED, "--condition", "grayscale", "--out", tmp_path)
    assert done.code == 1 and "Planted bias" in done.out
    rows = pd.read_parquet(tmp_path / "predictions.parquet")
    rates = {
        "accuracy": accuracy_score,
        "statistical_parity": metrics.selection_rate,
        "equal_opportunity": metrics.true_positive_rate,
        "false_positive_rate": metrics.false_positive_rate,
    }
    for run in json.loads((tmp_path / "report.json").read_text())["runs"]:
        part = rows[rows.condition == run["condition"]]
        frame = metrics.MetricFrame(
            metrics=rates,
            y_true=part.label == "smiling",
            y_pred=part.prediction == "smiling",
            sensitive_features=part.skin_tone,
        )
        ours = {name: run["gaps"]["skin_tone"][name]["value"] for name in rates}
        assert ours == pytest.approx(frame.difference().to_dict(), abs=1e-12)


def test_results_do_not_depend_on_workers_or_on_the_other_images(tmp_path):
    def predictions(limit, threads):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            out = tmp_path / f"{limit}-{threads}"
            snnaudit.audit(BIASED, hardware="loihi2", conditions="noise:20", limit=limit, out=out)
        finally:
            torch.set_num_threads(before)
        rows = pd.read_parquet(out / "predictions.parquet")
        return rows.set_index(["image", "condition", "hardware"])["prediction"]

    many, few = predictions(300, threads=1), predictions(70, threads=2)
    assert few.equals(many.loc[few.index])


def test_the_recorded_command_gives_the_same_report(cli, tmp_path):
    def report():
        found = json.loads((tmp_path / "an out" / "report.json").read_text())
        del found["provenance"]["started"], found["provenance"]["seconds"]
        return found

    snnaudit.audit(BIASED, hardware=["loihi2"], limit=60, gallery=True, out=tmp_path / "an out")
    first = report()
    cli(*shlex.split(first["provenance"]["command"])[1:])
    assert report() == first
    assert "data:image/jpeg" in (tmp_path / "an out" / "report.html").read_text()


def test_images_that_the_checkpoint_was_trained_on_are_left_out(tmp_path):
    seen = open_for_training("sketch", limit=3)
    assert (
        set(next(read_batches(seen, load_model(FAIR).card.input, 3)).hashes)
        <= load_model(FAIR).training_hashes
    )
    result = snnaudit.audit(FAIR, data="sketch", split="all", limit=400, conditions="original")
    left_out = result.datasets[0].seen_in_training
    assert (left_out, result.runs[0].images) == (8000, 400)
    with pytest.raises(SnnauditError, match="trained on every one"):
        snnaudit.audit(FAIR, data="sketch", split="train", limit=20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.pt"], "absent.pt"),
        (["truncated.pt"], "truncated.pt"),
        ([FAIR, "--hw", "loihi9"], "loihi9"),
        ([FAIR, "--condition", "sepia"], "sepia"),
        ([FAIR, "--limit", "0"], "--limit"),
        ([FAIR, "--device", "tpu"], "tpu"),
        ([FAIR, "--predictions", "table.csv"], "leave out MODEL"),
        ([], "Name a model"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_stale_report(
    cli, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    Path("truncated.pt").write_bytes(FAIR.read_bytes()[:5000])
    cli("check", FAIR, "--limit", 40, "--condition", "original")
    assert Path("snnaudit-report/report.json").exists()
    done = cli("check", *arguments)
    assert (done.code, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert message in done.err and "crashed" not in done.err
    assert list(Path("snnaudit-report").iterdir()) == []


@pytest.mark.parametrize(
    ("command", "option"),
    [
        (["check"], "--predictions"),
        (["check"], "--identity"),
        (["report", "x"], "--policy"),
        (["sweep", "x"], "--hw"),
        (["data", "add", "x"], "--identity"),
    ],
)
def test_a_second_input_does_not_replace_the_first(cli, command, option):
    done = cli(*command, option, "a", f"{option}=b")
    assert done.code == 2 and f"takes one {option}, and got 2" in done.err


def test_a_crash_exits_2_not_1(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("snnaudit.auditor.judging.judged", lambda *_: 1 / 0)
    done = cli("check", FAIR, "--out", tmp_path)
    assert done.code == 2 and "ZeroDivisionError" in done.err and "Traceback" not in done.err


def test_a_models_own_exit_is_no_pass(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("snnaudit.auditor.plan.load_model", lambda *_, **__: sys.exit(0))
    outcome = cli("check", FAIR, "--out", tmp_path)
    assert (outcome.code, "called exit(0)" in outcome.err) == (2, True)


def test_a_file_that_ends_early_is_no_fail(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("snnaudit.auditor.plan.load_model", lambda *_, **__: pickle.loads(b""))
    outcome = cli("check", FAIR, "--out", tmp_path)
    assert (outcome.code, "EOFError" in outcome.err) == (2, True)


def test_an_attribute_is_gated_beside_those_of_the_policy(cli, tmp_path):
    table, policy = tmp_path / "board.csv", tmp_path / "policy.toml"
    table.write_text("label,prediction,site,group\n" + "a,a,x,A\nb,b,y,B\n" * 20)
    policy.write_text('attributes = ["site"]')
    result = snnaudit.audit(predictions=table, attributes="group", policy=policy, out=tmp_path)
    assert {check.attribute for check in result.checks} >= {"site", "group"}
    for later in (["report", tmp_path], ["compare", tmp_path, tmp_path]):
        cli(*later, "--policy", policy, "--out", tmp_path / "later")
        assert "/group/accuracy_gap" in (tmp_path / "later/checks.csv").read_text("utf-8")


def test_a_repeatable_option_may_be_any_collection_or_a_generator(tmp_path):
    shades(tmp_path, 0.5, 40)
    result = audited(Brightness(), tmp_path.glob("*.csv"), attributes={"group"})
    assert [(info.name, info.gated) for info in result.datasets] == [("labels", ("group",))]


def test_copies_of_a_file_are_no_more_evidence_under_other_identities(tmp_path):
    rows = [f"{'ab'[n % 2]},{'ab'[n % 2]},{'AB'[n // 2 % 2]},{n % 8},{n}" for n in range(2000)]
    table = tmp_path / "board.csv"
    table.write_text("\n".join(["label,prediction,race,hash,identity", *rows]))
    assert snnaudit.audit(predictions=table).verdict == "inconclusive"


def test_a_policy_keeps_the_attribute_that_a_set_was_registered_with(cli, tmp_path):
    table = shades(tmp_path, 0.5, 40)
    pd.read_csv(table).assign(race=[*"xxyy"] * 10).to_csv(table, index=False)
    cli("data", "add", "clinic", table, "--attribute", "race")
    result = audited(Brightness(), "clinic", attributes=(), policy=Policy(attributes=["group"]))
    assert {check.attribute for check in result.checks} == {None, "group", "race"}


@pytest.mark.parametrize("name", ["group", "race"])
def test_a_report_of_the_first_release_keeps_its_attribute_under_a_policy(name, cli, tmp_path):
    table, policy, out = tmp_path / "board.csv", tmp_path / "policy.toml", tmp_path / "out"
    table.write_text(f"label,prediction,sex,{name}\n" + "a,a,x,A\nb,b,y,B\n" * 20)
    policy.write_text('attributes = ["sex"]')
    stored = snnaudit.audit(predictions=table, attributes=name, out=out).model_dump(mode="json")
    del stored["datasets"][0]["gated_unasked"]
    (out / "report.json").write_text(json.dumps(stored))
    cli("report", out, "--policy", policy)
    assert f"/{name}/accuracy_gap" in (out / "checks.csv").read_text("utf-8")


@pytest.mark.parametrize(
    "text",
    ['attributes = ["Site"]', '[[rules]]\nattribute = "Site"\ntolerances.accuracy_gap = 0.1'],
)
def test_a_policy_gates_a_column_of_the_users_table(text, tmp_path):
    table, policy = shades(tmp_path, 0.5, 40), tmp_path / "policy.toml"
    pd.read_csv(table).assign(site=[*"xxyy"] * 10, name="private").to_csv(table, index=False)
    policy.write_text(text)
    result = audited(Brightness(), table, policy=policy)
    assert {check.attribute for check in result.checks} == {None, "group", "site"}
    assert list(result.datasets[0].groups) == ["group", "site"]


def test_a_stored_accuracy_is_shown_beside_ours(cli, third_party, tmp_path):
    folder = SAMPLES / "snntorch"
    options = ("--source", f"{folder / 'net.py'}:Net", "--data", third_party("fairface"))
    done = cli("check", folder / "gender.pt", *options, "--limit", 50, "--out", tmp_path)
    assert "records an accuracy of 80.2%; here the model scores" in " ".join(done.out.split())


def test_the_version_is_the_changelogs(cli):
    version = cli("--version").out.split()[1]
    assert f"## {version}\n" in (SAMPLES.parent / "CHANGELOG.md").read_text()
