"""An audit goes on from saved work only if nothing that decides its predictions has changed."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import snnaudit
from snnaudit.auditor import fingerprint, saved
from snnaudit.engine import evaluation
from snnaudit.hardware import load_profile
from snnaudit.network import Dynamics, capture
from snnaudit.progress import Progress
from snnaudit.schema.policy import Policy
from snnaudit.sweep import sweep
from tests.auditor.test_check import CARD, Brightness, shades
from tests.conftest import copy_checked_out
from tests.launching import audit_in, names_in
from tests.network.models import Lif

IMAGES = 150


class Watching(Progress):
    """Counts the images that are run, and presses Ctrl-C after `most` of them."""

    def __init__(self, most=None):
        self.most, self.images, self.said = most, 0, ""

    def say(self, message):
        self.said += message

    @contextmanager
    def task(self, description, total):
        yield self.advance

    def advance(self, images):
        self.images += images
        if self.most and self.images >= self.most:
            raise KeyboardInterrupt


def audit(folder, most=None, model=None, out="out", call=snnaudit.audit, **changes):
    options = {"card": CARD, "data": folder / "labels.csv", "attributes": "group"}
    options |= {"conditions": ["noise:40"], "hardware": "edge-4bit"} | changes
    call(model or Brightness(), out=folder / out, progress=(watching := Watching(most)), **options)
    return watching


def interrupt(folder, most=1, **changes):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(saved, "SAVE_SECONDS", 0)
        audit(folder, most, **changes)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = shades(tmp_path_factory.mktemp("faces"), 0.5, IMAGES).parent
    (folder / "3.png").write_text("damaged")
    audit(folder, out="unbroken")
    interrupt(folder)
    return folder


@pytest.fixture
def folder(template, tmp_path):
    return shutil.copytree(template, tmp_path / template.name)


def test_a_resumed_audit_equals_an_unbroken_one_and_leaves_nothing(folder):
    interrupt(folder)
    watched = audit(folder)
    assert (watched.images < IMAGES / 2, "resuming" in watched.said) == (True, True)
    assert audit_in(folder / "out") == audit_in(folder / "unbroken")
    assert names_in(folder / "out") == names_in(folder / "unbroken")


def test_the_policy_may_change_since_it_decides_no_prediction(folder):
    assert audit(folder, policy=Policy(attributes=("group",))).images < IMAGES


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"model": Brightness(level=0.500001)}, "model"),
        ({"model": Brightness(neuron=Lif(4, Dynamics(decay=0, fires=">")))}, "model"),
        ({"card": CARD | {"input": CARD["input"] | {"resize": "nearest"}}}, "model"),
        ({"limit": IMAGES - 1}, "data"),
        ({"conditions": ["noise:41"]}, "settings"),
        ({"hardware": load_profile("edge-4bit").model_copy(update={"seed": 1})}, "settings"),
    ],
)
def test_another_audits_work_is_neither_used_nor_lost(folder, changes, part):
    before = sorted((folder / "out").rglob("*.npz"))
    watched = audit(folder, **changes)
    assert watched.images == changes.get("limit", IMAGES)
    assert f"differs from this one in its {part}," in watched.said
    assert sorted((folder / "out").rglob("*.npz")) == before != []


def test_changed_labels_start_afresh(folder):
    table = pd.read_csv(folder / "labels.csv")
    table.loc[IMAGES - 1, "group"] = "A"
    table.to_csv(folder / "labels.csv", index=False)
    assert audit(folder).images == IMAGES


def test_a_changed_image_starts_afresh_whatever_its_size_and_date(folder):
    path = folder / "40.png"
    before = path.stat()
    Image.fromarray(np.asarray(Image.open(path))[::-1]).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    watched = audit(folder)
    assert (watched.images, "images have changed" in watched.said) == (IMAGES, True)


def test_an_image_that_could_not_be_read_is_tried_again(folder):
    shutil.copy(folder / "2.png", folder / "3.png")
    assert audit(folder).images < IMAGES
    assert pd.read_parquet(folder / "out" / "predictions.parquet")["problem"].isna().all()


def test_changed_calibration_images_start_afresh(folder, tmp_path):
    (other := tmp_path / "calibration").mkdir()
    Image.new("RGB", (4, 4), "red").save(other / "0.png")
    options = {"hardware": "spinnaker-calibrated", "calibration_data": other, "out": "chip"}
    interrupt(folder, **options)
    Image.new("RGB", (4, 4), "blue").save(other / "0.png")
    assert audit(folder, **options).images == IMAGES


def test_changed_code_starts_afresh(folder, tmp_path, monkeypatch):
    code = copy_checked_out("snnaudit", tmp_path / "code")
    monkeypatch.setattr(fingerprint, "PACKAGE", code)
    monkeypatch.setattr(fingerprint, "software", fingerprint.software.__wrapped__)
    with (code / "conditions" / "colour.py").open("a") as file:
        file.write("\n")
    assert "in its software," in audit(folder).said


def test_results_that_this_machine_does_not_repeat_are_dropped(folder, monkeypatch):
    decide = evaluation._decisions
    monkeypatch.setattr(evaluation, "_decisions", lambda scores: decide(-scores))
    watched = audit(folder)
    assert (watched.images, "does not repeat" in watched.said) == (IMAGES, True)


def test_a_damaged_file_is_never_believed(template):
    (path,) = (template / "out").rglob("*.npz")
    whole, (rows, found) = path.read_bytes(), saved._read(path)
    work = saved.SavedWork(template / "out", dict(enumerate(path.parent.name.split("-"))), None)
    try:
        for place in np.random.default_rng(0).integers(len(whole), size=150):
            flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
            for damaged in (flipped, whole[:place]):
                path.write_bytes(damaged)
                for span in work.spans(0):
                    assert np.array_equal(span.rows, rows) and found.equals(span.found)
    finally:
        path.write_bytes(whole)


def test_what_is_saved_holds_no_pixel_name_or_label(template):
    (path,) = (template / "out").rglob("*.npz")
    assert not any(word in path.read_bytes() for word in (b".png", b"bright", b"faces"))
    runs = saved._read(path).found.runs.values()
    assert max(value[0].size for values in runs for value in values.values()) <= CARD["timesteps"]


def test_a_short_audit_saves_nothing(folder, monkeypatch):
    monkeypatch.setattr(saved, "SAVE_SECONDS", 1e9)
    with pytest.raises(KeyboardInterrupt):
        audit(folder, 1, out="short")
    assert not (folder / "short").exists()


def test_an_audit_that_cannot_save_says_so_once_and_finishes(folder, monkeypatch):
    def full(span, path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(saved, "SAVE_SECONDS", 0)
    monkeypatch.setattr(saved, "_write", full)
    assert audit(folder, out="full").said.count("not being saved") == 1
    assert audit_in(folder / "full") == audit_in(folder / "unbroken")


def test_a_sweep_resumes_too(folder):
    options = {"call": sweep, "vary": ["weight_bits=3"], "out": "sweep"}
    interrupt(folder, **options)
    assert audit(folder, **options).images < IMAGES
    assert not (folder / "sweep" / saved.FOLDER).exists()


class Shaped(Brightness):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return super().forward(self.change(x))


def guarded(limit):
    def change(x):
        assert x.max() < limit
        return x

    return change


def test_graphs_that_differ_in_one_detail_have_different_digests():
    changes = [torch.relu, torch.abs, lambda x: x.flip(2), lambda x: x.flip(3)]
    changes += [lambda x: 1 - x, lambda x: x - 1, lambda x: x - 1.0000001, lambda x: x.mT]
    changes += [guarded(2), guarded(3), lambda x: x]
    images = torch.rand(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    first, second = (
        [fingerprint.digest(capture(Shaped(change), images)) for change in changes] for _ in "12"
    )
    assert first == second
    assert len(set(first)) == len(changes)
