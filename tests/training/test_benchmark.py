import pandas as pd
import pytest
import torch

from snnaudit.checkpoints import load_model
from snnaudit.datasets.batches import content_hash
from snnaudit.fairness import load_audit
from snnaudit.report.plots import Point
from snnaudit.schema.measures import Estimate
from snnaudit.training.benchmark.page import frontier
from snnaudit.training.benchmark.tables import over_seeds
from tests.datasets import trees

QUICK = ("--epochs", 2, "--size", 16, "--baseline", "vggsnn-tet")


def test_the_frontier_keeps_what_nothing_beats():
    points = [Point(0.9, 0.2), Point(0.8, 0.25), Point(0.8, 0.1), Point(0.7, 0.1), Point(1, None)]
    assert frontier(points) == [Point(0.9, 0.2), Point(0.8, 0.1)]


def test_seeds_give_their_mean_in_an_interval_that_encloses_theirs():
    seeds = [Estimate(value=0.25, low=0.1, high=0.3), Estimate(value=0.75, low=0.3, high=0.8)]
    assert over_seeds(seeds) == Estimate(value=0.5, low=0.1, high=0.8)
    assert over_seeds([*seeds, Estimate()]) == Estimate()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--data"),
        ("--data sketch --baseline vgg", "choose from"),
        ("--data sketch --mitigate pray", "choose from reweight"),
        ("--data sketch --hw abacus", "abacus"),
        ("--data sketch --data nowhere", "nowhere"),
    ],
)
def test_a_bad_grid_is_refused_before_any_training(cli, tmp_path, arguments, message):
    outcome = cli("benchmark", *arguments.split(), "--out", tmp_path / "out")
    assert (outcome.code, message in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_grid_writes_its_tables_beside_the_papers_and_resumes(cli, tmp_path):
    utkface = trees.write(tmp_path / "UTKFace", trees.utkface_images(150))
    rfw = trees.write(tmp_path / "rfw", trees.rfw_images(20))
    out = tmp_path / "out"
    grid = ("benchmark", *QUICK, "--data", utkface, "--data", rfw, "--cleaned", rfw, "--out", out)
    assert cli(*grid).code == 0

    results = pd.read_csv(out / "results.csv").set_index(["dataset", "measure"])
    run = load_audit(out / "utkface" / "vggsnn-tet-seed0").result.runs[0]
    parity = results.loc["utkface", "statistical_parity"]
    assert parity["value"] == pytest.approx(run.gaps["race"]["statistical_parity"].value)
    assert parity["paper"] == 0.1383
    groups = pd.read_csv(out / "by-group.csv").set_index(["dataset", "group"])["paper"]
    assert (groups["rfw", "Indian"], groups["rfw-cleaned", "Indian"]) == (0.9108, 0.9045)
    epochs = pd.read_csv(out / "by-epoch.csv").set_index(["dataset", "epoch", "group"])["paper"]
    assert epochs["rfw-cleaned", 2, "Asian"] == 0.8676
    assert "paper 91.1%" in (out / "benchmark.html").read_text(encoding="utf-8")

    def written(name):
        return {path: path.stat().st_mtime_ns for path in out.glob(f"*/*seed0/{name}")}

    models, audits = written("model.pt"), written("report.json")
    assert cli(*grid, "--seed", 0, "--seed", 1).code == 0
    assert (written("model.pt"), written("report.json")) == (models, audits)
    assert set(pd.read_csv(out / "results.csv")["seed"]) == {0, 1}

    assert cli(*grid, "--hw", "loihi2").code == 0
    assert written("model.pt") == models
    assert set(pd.read_csv(out / "results.csv")["hardware"]) == {"float", "loihi2"}

    outcome = cli(*grid, "--limit", 50)
    assert (outcome.code, "trained with other options" in outcome.err) == (2, True)
    assert (out / "benchmark.html").exists()


@pytest.mark.slow
def test_a_mitigation_is_a_row_beside_its_baseline_in_float_and_on_each_chip(cli, tmp_path):
    utkface = trees.write(tmp_path / "UTKFace", trees.utkface_images(150))
    grid = ("--data", utkface, "--mitigate", "colour,reweight", "--hw", "edge-4bit")
    assert cli("benchmark", *QUICK, *grid, "--out", tmp_path / "out").code == 0
    results = pd.read_csv(tmp_path / "out" / "results.csv").query("measure == 'equal_opportunity'")
    names = ["vggsnn-tet", "vggsnn-tet+reweight+colour"]
    rows = results[["baseline", "hardware"]].to_numpy().tolist()
    assert rows == [[name, hardware] for name in names for hardware in ("float", "edge-4bit")]
    assert results["paper"].notna().tolist() == [True, False, False, False]
    model = load_audit(tmp_path / "out" / "utkface" / f"{names[1]}-seed0").result.model
    assert "Trained with --mitigate reweight+colour." in model.notes


@pytest.mark.slow
def test_another_attribute_is_tabulated_without_the_papers_gaps_between_races(cli, tmp_path):
    utkface = trees.write(tmp_path / "UTKFace", trees.utkface_images(80))
    grid = ("--data", utkface, "--attribute", "Age", "--mitigate", "reweight")
    assert cli("benchmark", *QUICK, *grid, "--out", tmp_path / "out").code == 0
    result = load_audit(tmp_path / "out" / "utkface" / "vggsnn-tet+reweight-seed0").result
    ages = set(result.datasets[0].groups["age"])
    for name in ("by-group.csv", "by-epoch.csv"):
        assert set(pd.read_csv(tmp_path / "out" / name)["group"]) == ages
    assert pd.read_csv(tmp_path / "out" / "results.csv")["paper"].isna().all()

    path = tmp_path / "out" / "utkface" / "vggsnn-tet+reweight-seed0" / "model.pt"
    contents = torch.load(path)
    for epoch in contents["training"]["history"]:
        epoch["by_group"] = dict.fromkeys(result.datasets[0].groups["race"], 0.5)
    torch.save(contents, path)
    assert "other options" in cli("benchmark", *QUICK, *grid, "--out", tmp_path / "out").err


@pytest.mark.slow
def test_a_model_is_kept_only_while_its_training_images_are_unchanged(cli, tmp_path):
    utkface = trees.write(tmp_path / "UTKFace", trees.utkface_images(80))
    whole = ("benchmark", *QUICK, "--data", utkface, "--out", tmp_path / "whole")
    grid = ("benchmark", *QUICK, "--data", utkface, "--limit", 50, "--out", tmp_path / "out")
    assert cli(*grid, "--seed", 0, "--seed", 1).code == 0
    assert cli(*grid, "--seed", 1).code == 0
    cell = tmp_path / "out" / "utkface" / "vggsnn-tet-seed0"
    assert cli(*whole).code == 0

    def refused(command):
        outcome = cli(*command)
        return outcome.code == 2 and "their labels have changed" in outcome.err

    seen = load_model(cell / "model.pt").training_hashes
    image = next(path for path in utkface.rglob("*.jpg") if content_hash(path.read_bytes()) in seen)
    age, gender, rest = image.name.split("_", 2)
    relabelled = image.rename(image.with_name(f"{age}_{1 - int(gender)}_{rest}"))
    assert refused(whole)
    relabelled.rename(image)

    (cell / ".trained-on").unlink()
    assert cli(*grid).code == 0
    image.unlink()
    assert refused(grid)
    assert (cell / "model.pt").exists()
    assert (tmp_path / "out" / "benchmark.html").exists()
