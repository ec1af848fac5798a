import argparse
import runpy
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from snnaudit import SnnauditError, audit
from snnaudit.checkpoints import load_model
from snnaudit.training import Recipe, train
from tests.datasets import trees
from tests.training.conftest import Interrupting, interrupted

SAMPLES = Path(__file__).parents[2] / "sample_checkpoints"
QUICK = {"limit": 120, "epochs": 1}


@pytest.fixture
def theirs(tmp_path):
    """A user's snnTorch model, and a recipe that fine-tunes it."""
    pytest.importorskip("snntorch")
    folder = Path(shutil.copytree(SAMPLES / "snntorch", tmp_path / "theirs"))
    data = trees.write(tmp_path / "UTKFace", trees.utkface_images(80))
    options = {"parent": folder / "gender.pt", "source": f"{folder}/net.py:Net", "data": str(data)}
    return folder, lambda **changes: Recipe(**options | QUICK | changes)


def test_the_new_model_has_seen_all_that_its_parent_saw(tiny, tmp_path):
    parent = train(tiny(data="sketch:leak=0.9"), tmp_path / "old.pt")
    recipe = Recipe(parent=tmp_path / "old.pt", data="sketch", seed=1, **QUICK)
    train(recipe, tmp_path / "new.pt")
    new = load_model(tmp_path / "new.pt")
    assert new.training_hashes > parent.training_hashes
    assert new.card.trained_on == ("sketch:leak=0.9", "sketch")
    assert new.info.notes == (*parent.training.notes, "Fine-tuned from old.pt.")
    assert str(tmp_path).encode() not in (tmp_path / "new.pt").read_bytes()


def test_baseline_and_data_default_to_the_cards(cli, tmp_path):
    parent = SAMPLES / "sketch-biased.pt"
    arguments = ("--from", parent, "--limit", 120, "--epochs", 1, "--out", tmp_path / "new.pt")
    assert "is not srn18" in cli("train", "srn18", *arguments).err
    assert "has the labels" in cli("train", *arguments, "--target", "skin_tone").err
    assert cli("train", *arguments).code == 0
    assert load_model(tmp_path / "new.pt").card == load_model(parent).card


def test_progress_from_another_parent_is_not_used(tiny, tmp_path):
    recipe = Recipe(parent=tmp_path / "old.pt", limit=120, epochs=2)
    train(tiny(), tmp_path / "old.pt")
    interrupted(recipe, tmp_path / "new.pt")
    train(tiny(seed=1), tmp_path / "old.pt", overwrite=True)
    with pytest.raises(SnnauditError, match="unfinished run with other options"):
        train(recipe, tmp_path / "new.pt")


@pytest.mark.parametrize("changed", ["net.py", "their_layers.py"])
def test_progress_from_other_code_is_not_used(theirs, changed):
    folder, recipe = theirs
    (folder / "net.py").rename(folder / "their_layers.py")
    (folder / "net.py").write_text("from their_layers import Net\n")
    asked = recipe(epochs=2)
    interrupted(asked, folder / "new.pt")
    before = (folder / changed).read_text(encoding="utf-8")
    doubling = "plain = Net.forward\nNet.forward = lambda self, x: plain(self, 2 * x)\n"
    (folder / changed).write_text(before + doubling, encoding="utf-8")
    with pytest.raises(SnnauditError, match="unfinished run with other options, code"):
        train(asked, folder / "new.pt")
    (folder / changed).write_text(before, encoding="utf-8")
    train(asked, folder / "new.pt", progress=Interrupting("Epoch 1"))


@pytest.mark.parametrize("out", ["gender.pt", "../theirs/gender.pt", "gender.pth", "net.py"])
def test_no_input_is_ever_replaced(theirs, out):
    folder, recipe = theirs
    with pytest.raises(SnnauditError, match="never replaces its input"):
        train(recipe(), folder / out, overwrite=True)


@pytest.mark.parametrize("hardware", [None, "loihi2"])
def test_the_users_own_code_loads_the_new_file(theirs, hardware):
    folder, recipe = theirs
    old = torch.load(folder / "gender.pt")["state_dict"]
    saved = {"model": {f"module.{k}": v for k, v in old.items()}, "args": argparse.Namespace(lr=1)}
    torch.save(saved, folder / "gender.pt")
    trained = train(recipe(hardware=hardware, mitigations=["reweight"]), folder / "fair.pt")

    new = torch.load(folder / "fair.pt", weights_only=False)
    assert new["args"] == saved["args"]
    net = torch.nn.DataParallel(runpy.run_path(folder / "net.py")["Net"]())
    net.load_state_dict(new["model"])
    for name, tensor in net.module.state_dict().items():
        assert "num_batches" in name or torch.equal(tensor, trained.state[f"wrapped.{name}"])
    assert not torch.equal(net.module.conv1[0].weight, old["conv1.0.weight"])
    card = load_model(folder / "fair.pt", source=recipe().source).card
    assert (card, card.trained_on) == (trained.card, ("fairface", "utkface"))
    with pytest.raises(SnnauditError, match="was trained on this set"):
        audit(folder / "fair.pt", source=recipe().source, data=recipe().data)


def test_safetensors_stay_safetensors(theirs):
    folder, recipe = theirs
    save_file(torch.load(folder / "gender.pt")["state_dict"], folder / "gender.safetensors")
    trained = train(recipe(parent=folder / "gender.safetensors"), folder / "fair.safetensors")
    new = load_file(folder / "fair.safetensors")
    assert torch.equal(new["fc.weight"], trained.state["wrapped.fc.weight"])
    loaded = load_model(folder / "fair.safetensors", source=recipe().source)
    assert loaded.training_hashes == trained.training_hashes


def test_a_users_file_remembers_the_images_of_every_fine_tuning(theirs):
    folder, recipe = theirs
    first = train(recipe(limit=40), folder / "first.pt")
    second = train(recipe(parent=folder / "first.pt", limit=40, seed=1), folder / "second.pt")
    assert first.training_hashes < second.training_hashes
    options = {"source": recipe().source, "data": recipe().data, "conditions": "original"}
    result = audit(folder / "second.pt", split="all", **options)
    assert result.datasets[0].seen_in_training == len(second.training_hashes)
    assert torch.load(folder / "second.pt", mmap=True).keys() == {"state_dict", "val_acc"}


def test_labels_are_matched_by_name(theirs):
    folder, recipe = theirs
    straight = train(recipe(learning_rate=1e-12), folder / "straight.pt")
    card = (folder / "gender.toml").read_text().replace('"Female", "Male"', '"male", "female"')
    (folder / "gender.toml").write_text(card)
    swapped = train(recipe(learning_rate=1e-12), folder / "swapped.pt")
    first, second = (run.training.history[0].accuracy for run in (straight, swapped))
    assert first + second == pytest.approx(1)


def test_a_card_that_hides_what_the_model_saw_is_refused(theirs):
    folder, recipe = theirs
    card = (folder / "gender.toml").read_text().replace("trained_on", "# trained_on")
    (folder / "gender.toml").write_text(card)
    with pytest.raises(SnnauditError, match="Add trained_on"):
        train(recipe(), folder / "fair.pt")
