"""Finished audits, through the commands `report` and `compare`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from snnaudit.fairness import load_audit, read_predictions, write_predictions
from snnaudit.fairness.predictions import digest, tidy
from snnaudit.report import write_reports
from snnaudit.schema.data import COLUMNS
from tests.fairness.synthetic import judged, predict, samples


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audits")
    for name, table in {
        "fair": predict(samples(800), 0.95),
        "biased": predict(samples(800), {None: 0.95, "Black": 0.7}),
        "small": predict(samples(50)),
    }.items():
        write_reports(judged(table), table, folder / name)
    return folder


@pytest.fixture
def here(audits, tmp_path, monkeypatch):
    shutil.copytree(audits, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_predictions_round_trip_as_plain_text_columns(tmp_path):
    table = predict(samples(20)).assign(tied=lambda table: table.index % 3 == 0, problem=None)
    table.loc[0, ["prediction", "problem", "race"]] = [None, "missing", None]
    write_predictions(table, tmp_path / "p.parquet")
    assert digest(read_predictions(tmp_path / "p.parquet")) == digest(tidy(table))
    plain = pd.read_parquet(tmp_path / "p.parquet")
    assert list(plain) == [*COLUMNS, "race", "age"]
    assert (plain["label"] == plain["prediction"]).equals(table["label"] == table["prediction"])


@pytest.mark.parametrize(("name", "code"), [("fair", 0), ("biased", 1), ("small", 3)])
def test_report_gives_the_same_report_again(cli, here, name, code):
    before = contents(here / name)
    assert cli("report", name).code == code
    assert contents(here / name) == before


def test_report_asks_for_the_folder_of_a_file(cli, here):
    assert "Name the folder" in cli("report", "fair/report.json").err


def test_report_applies_another_policy_and_keeps_it(cli, here):
    (here / "loose.toml").write_text('inconclusive = "allow"')
    assert cli("report", "small", "--policy", "loose.toml", "--out", "loose").code == 0
    assert load_audit(here / "small").result.exit_code == 3
    assert cli("report", "loose").code == 0
    provenance = load_audit(here / "loose").result.provenance
    assert provenance.rejudged_by == "snnaudit report small --policy loose.toml"


def test_a_bad_policy_loses_nothing_and_leaves_no_stale_copy(cli, here):
    (here / "bad.toml").write_text("toleranses = 1")
    before = contents(here / "fair")
    assert cli("report", "fair", "--policy", "bad.toml").code == 2
    assert contents(here / "fair") == before
    assert cli("report", "biased", "--policy", "bad.toml", "--out", "fair").code == 2
    assert not contents(here / "fair")


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [("fair", "biased", 1), ("biased", "fair", 0), ("biased", "biased", 0), ("fair", "small", 2)],
)
def test_compare(cli, here, old, new, code):
    before = contents(here / new)
    assert cli("compare", old, new).code == code
    assert contents(here / new) == before


def test_a_comparison_is_judged_again_against_the_same_baseline(cli, here):
    assert cli("compare", "fair", "biased", "--out", "fair").code == 2
    assert cli("compare", "fair", "biased", "--out", "both").code == 1
    before = contents(here / "both")
    assert cli("report", "both").code == 1
    assert contents(here / "both") == before
    shutil.copytree(here / "biased", here / "fair", dirs_exist_ok=True)
    assert "its baseline is no longer in fair" in cli("report", "both").err


@pytest.mark.parametrize("options", [[], ["--policy", "policy.toml"]])
def test_a_version_1_audit_and_policy_give_the_checks_that_they_gave(
    cli, tmp_path, monkeypatch, options
):
    monkeypatch.chdir(Path(__file__).parent / "version1")
    stored = json.loads(Path("audit/report.json").read_text())
    assert cli("report", "audit", *options, "--out", tmp_path).code == stored["exit_code"]
    now = {check.id: check for check in load_audit(tmp_path).result.checks}
    for check in stored["checks"]:
        for key in ("outcome", "tolerance", "value", "low", "high"):
            assert getattr(now[check["id"]], key) == pytest.approx(check[key])


def edited(**changes):
    def spoil(folder):
        stored = json.loads((folder / "report.json").read_text())
        (folder / "report.json").write_text(json.dumps(stored | changes))

    return spoil


def newer_predictions(folder):
    table = pq.read_table(folder / "predictions.parquet")
    pq.write_table(table.replace_schema_metadata({"snnaudit": "2"}), folder / "predictions.parquet")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "Name a folder that `snnaudit check` wrote"),
        (lambda folder: (folder / "report.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "report.json").write_text("[]"), "not a report"),
        (lambda folder: (folder / "predictions.parquet").unlink(), "no such file"),
        (lambda folder: (folder / "predictions.parquet").write_text("PAR1"), "damaged"),
        (lambda folder: shutil.copy("fair/predictions.parquet", folder), "is not the table"),
        (edited(schema=2), "newer snnaudit"),
        (edited(novelty=1), "'novelty' needs a newer snnaudit"),
        (edited(verdict="fine"), "damaged at 'verdict'"),
        (edited(datasets=[]), "report.json: Each data set needs"),
        (newer_predictions, "newer snnaudit"),
    ],
)
def test_a_damaged_audit_is_refused(cli, here, spoil, message):
    spoil(here / "biased")
    outcome = cli("report", "biased")
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.slow
def test_judging_loads_neither_torch_nor_scipy_stats():
    code = (
        "import sys, snnaudit.fairness; sys.exit(bool({'torch', 'scipy.stats'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
