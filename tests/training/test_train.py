import shlex

import numpy as np
import pytest
import torch

from snnaudit import SnnauditError, audit, datasets, zoo
from snnaudit.checkpoints import load_model
from snnaudit.conditions import parse_condition
from snnaudit.progress import SILENT
from snnaudit.training import BASELINES, train
from snnaudit.training.examples import choose_images, decode, set_aside, shifted
from snnaudit.training.loop import learning_rate_share
from tests.datasets import trees
from tests.training.conftest import Interrupting, interrupted


def test_the_checkpoint_holds_the_best_epoch_and_its_history(tiny, tmp_path):
    recipe = tiny(epochs=3)
    trained = train(recipe, tmp_path / "net.pt")
    loaded = load_model(tmp_path / "net.pt")
    history = loaded.info.history
    assert [epoch.epoch for epoch in history] == [1, 2, 3]
    assert list(history[0].by_group) == ["light", "medium", "brown", "dark"]
    validation = decode(set_aside(choose_images(recipe))[1], "validation", loaded.card, [], SILENT)
    scores = loaded.module(validation.images(torch.arange(len(validation)), torch.device("cpu")))
    accuracy = (scores.argmax(1) == validation.labels).double().mean().item()
    assert accuracy == pytest.approx(max(epoch.accuracy for epoch in history))
    assert accuracy == pytest.approx(history[trained.training.best_epoch - 1].accuracy)
    assert [path.name for path in tmp_path.iterdir()] == ["net.pt"]


def test_the_audited_split_takes_no_part(tiny, tmp_path):
    trained = train(tiny(), tmp_path / "net.pt")
    (audited,), _ = datasets.select_for_audit(["sketch"], card=trained.card, limit=300)
    assert trained.training_hashes == set(datasets.content_hashes(choose_images(tiny())))
    assert trained.training_hashes.isdisjoint(datasets.content_hashes(audited))


@pytest.mark.parametrize(
    "changes",
    [{}, {"mitigations": ["reweight+constrain+balance+colour"], "hardware": "edge-4bit"}],
)
def test_a_resumed_run_writes_the_very_same_file(tiny, tmp_path, changes):
    recipe = tiny(epochs=3, **changes)
    train(recipe, tmp_path / "straight.pt")
    interrupted(recipe, tmp_path / "resumed.pt")
    assert not (tmp_path / "resumed.pt").exists()
    train(recipe, tmp_path / "resumed.pt", progress=Interrupting("Epoch 1"))
    assert (tmp_path / "resumed.pt").read_bytes() == (tmp_path / "straight.pt").read_bytes()


def test_the_seed_alone_decides_the_weights(tiny, tmp_path):
    before = torch.get_rng_state()
    first, second = (train(tiny(seed=seed), tmp_path / f"{seed}.pt").state for seed in (0, 1))
    assert not torch.equal(first["classifier.weight"], second["classifier.weight"])
    assert torch.equal(before, torch.get_rng_state())


def test_another_runs_progress_is_neither_used_nor_lost(tiny, tmp_path):
    interrupted(tiny(), tmp_path / "net.pt")
    saved = (tmp_path / "net.pt.resume").read_bytes()
    changes = {"epochs": 3, "limit": 150, "conditions": ["grayscale"]}
    for name, value in (changes | {"mitigations": ["colour"], "hardware": "loihi2"}).items():
        with pytest.raises(SnnauditError, match="unfinished run with other options"):
            train(tiny(**{name: value}), tmp_path / "net.pt")
    assert (tmp_path / "net.pt.resume").read_bytes() == saved


def test_a_run_that_finished_no_epoch_gives_way_to_another(tiny, tmp_path):
    interrupted(tiny(), tmp_path / "net.pt", at="Epoch 1")
    assert len(train(tiny(epochs=1), tmp_path / "net.pt").training.history) == 1


def test_a_run_that_diverged_leaves_nothing_in_the_way_of_the_next(tiny, tmp_path):
    with pytest.raises(SnnauditError, match="Lower --learning-rate"):
        train(tiny(learning_rate=1e30), tmp_path / "net.pt")
    assert not any(tmp_path.iterdir())


def test_a_damaged_progress_file_is_named(tiny, tmp_path):
    (tmp_path / "net.pt.resume").write_text("notes")
    with pytest.raises(SnnauditError, match=r"net\.pt\.resume: cannot resume"):
        train(tiny(), tmp_path / "net.pt")


def test_an_existing_file_is_replaced_only_on_request(tiny, tmp_path):
    (tmp_path / "net.pt").write_text("precious")
    with pytest.raises(SnnauditError, match="--overwrite"):
        train(tiny(), tmp_path / "net.pt")
    assert (tmp_path / "net.pt").read_text() == "precious"
    train(tiny(), tmp_path / "net.pt", overwrite=True)
    assert load_model(tmp_path / "net.pt").card.target == "smiling"


def test_the_recorded_command_makes_the_same_file(cli, tiny, tmp_path):
    recipe = tiny(coverage=["dark:0.5"], leakage="light:0.3", conditions=["hue:-15"], seed=3)
    fair = {"mitigations": ("constrain", "colour"), "tolerances": {"statistical_parity": 0.1}}
    recipe = recipe.model_copy(update=fair)
    trained = train(recipe, tmp_path / "first.pt")
    outcome = cli(*shlex.split(trained.training.command)[1:], "--out", tmp_path / "second.pt")
    assert outcome.code == 0
    assert (tmp_path / "first.pt").read_bytes() == (tmp_path / "second.pt").read_bytes()
    notes = " ".join(load_model(tmp_path / "first.pt").info.notes)
    assert all(words in notes for words in ("coverage gap", "Planted leakage", "under hue:-15"))


def test_a_users_own_table_leaves_no_path_in_the_checkpoint(tiny, tmp_path):
    folder = trees.write(tmp_path / "private" / "faces", trees.own_set(80))
    recipe = tiny(data=str(folder), limit=None, target="gender", attributes=["site"])
    train(recipe, tmp_path / "net.pt")
    assert b"private" not in (tmp_path / "net.pt").read_bytes()


def test_several_conditions_share_the_images(tiny):
    dataset = choose_images(tiny())
    card, conditions = tiny().card(dataset), map(parse_condition, ["original", "grayscale"])
    pixels = decode(dataset, "training", card, list(conditions), SILENT).pixels
    assert np.mean(np.ptp(pixels, axis=3).max(axis=(1, 2)) == 0) == pytest.approx(0.5, abs=0.1)
    cleaned = decode(dataset, "training", card, [parse_condition("cleaned")], SILENT).pixels
    assert 180 < len(cleaned) < 200
    assert np.ptp(cleaned, axis=3).max(axis=(1, 2)).all()


def test_shifting_moves_each_image_whole_and_no_further_than_asked():
    torch.manual_seed(0)
    dots = np.zeros((300, 9, 7, 3), np.uint8)
    dots[:, 4, 3] = 255
    images, rows, columns = np.nonzero(shifted(dots, 2).all(axis=3))
    assert images.tolist() == list(range(300))
    assert set(zip(rows, columns, strict=True)) == {
        (y, x) for y in range(2, 7) for x in range(1, 6)
    }


def test_the_schedule_warms_up_and_follows_a_cosine():
    shares = [learning_rate_share(done) for done in (0, 0.025, 1 / 3, 0.5, 1)]
    assert shares == pytest.approx([0, 0.5, 0.75, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resnet", "choose from srn18"),
        ("vggsnn --preset huge", "'small' or 'paper'"),
        ("vggsnn --epochs 0", "epochs"),
        ("vggsnn --limit 3", "too few"),
        ("vggsnn --set depth=2", "unknown key 'depth'"),
        ("vggsnn --set widths=4,4,4,4,4,4,4,4,4,4,4,4", "larger --size"),
        ("spikformer --set heads=5", "multiple of the heads"),
        ("statten --timesteps 3", "multiple of chunk_size"),
        ("sdt-v3 --timesteps 4", "no time axis"),
        ("vggsnn --coverage dark", "GROUP:SHARE"),
        ("vggsnn --leakage purple:0.5", "must be one of"),
        ("vggsnn --condition sepia", "Unknown condition"),
        ("vggsnn --device tpu", "Unknown device"),
        ("", "name a BASELINE"),
        ("vggsnn --mitigate pray", "choose from reweight"),
        ("vggsnn --tolerance equal_opportunity=0.1", "needs --mitigate constrain"),
        ("vggsnn --mitigate constrain --tolerance luck=0.1", "choose from statistical_parity"),
        ("vggsnn --mitigate constrain --tolerance equal_opportunity=5", "less than or equal to 1"),
        ("vggsnn --hw abacus", "abacus"),
        ("vggsnn --hw loihi2 --epochs 1", "needs 2 --epochs"),
        ("vggsnn --source net.py:Net", "name it with --from"),
        ("--from nowhere.pt", "no such file"),
        ("--from nowhere.pt --size 64", "keeps the network"),
    ],
)
def test_bad_options_exit_2_and_write_nothing(cli, tmp_path, arguments, message):
    outcome = cli("train", *arguments.split(), "--data", "sketch", "--out", tmp_path / "net.pt")
    assert (outcome.code, message in outcome.err, "crashed" in outcome.err) == (2, True, False)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("srn18", 11_689_512),
        ("sew-resnet", 11_689_512),
        ("srn19", 12_630_858 + 990 * 257),
        ("vggsnn", 9_271_498 + 64 * 9 + 990 * 4609),
        ("spikformer", 29_705_768 - 8 * 4 * 512),
        ("sdt-v1", 29_689_896 - 8 * 64),
        ("statten", 29_689_896 - 8 * 64),
        ("sdt-v2", 31_333_864),
        ("sdt-v3", 10_023_112),
        ("qkformer", 16_473_688),
    ],
)
def test_the_paper_presets_are_published_sizes(name, parameters):
    """The official counts, for 1,000 classes and RGB, less the tensors that are never used."""
    baseline = BASELINES[name]
    task = zoo.Task(classes=1000, timesteps=baseline.timesteps, size=(baseline.paper.size,) * 2)
    with torch.device("meta"):
        model = zoo.build(baseline.architecture, baseline.paper.settings, task)
    assert sum(weights.numel() for weights in model.parameters()) == parameters


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_trains_reloads_and_is_audited_on_a_chip(name, tiny, tmp_path):
    train(tiny(baseline=name, settings={}, size=None, epochs=1), tmp_path / "net.pt")
    result = audit(tmp_path / "net.pt", hardware="loihi2", conditions="original", limit=32)
    assert result.model.architecture == name.removesuffix("-tet")
    assert [(run.hardware, run.images) for run in result.runs] == [("float", 32), ("loihi2", 32)]
    assert result.deployments[0].neurons_reached == (name != "sdt-v3")


@pytest.mark.slow
def test_training_learns(tiny, tmp_path):
    settings = {"widths": [8, 8, 16, 16], "downsampling": "stride"}
    trained = train(tiny(settings=settings, size=32, limit=4000), tmp_path / "net.pt")
    assert trained.training.history[-1].accuracy > 0.9
