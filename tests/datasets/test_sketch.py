import numpy as np
import pandas as pd
import pytest

from snnaudit.datasets import complete_info, content_hashes, open_for_training
from snnaudit.errors import SnnauditError
from tests.datasets.trees import audited, card

MODEL = card("smiling", ("neutral", "smiling"))


def test_the_pixels_that_checkpoints_were_trained_on_never_change():
    dataset = audited("sketch", MODEL, split="all", limit=300)
    info = complete_info(dataset, content_hashes(dataset), [None] * 300)
    assert info.synthetic
    assert info.sha256[:16] == "2734ba5111afee14"


def test_a_face_does_not_depend_on_its_neighbours():
    dataset = audited("sketch", MODEL, limit=70)
    assert content_hashes(dataset.take([69, 3])) == [content_hashes(dataset)[n] for n in (69, 3)]


@pytest.mark.parametrize("leak", [0, 0.5, 0.95, 1])
def test_tone_leaks_the_label_in_training_only(leak):
    training = open_for_training(f"sketch:leak={leak}").table
    light = training["skin_tone"].isin(["light", "medium"]).to_numpy(bool)
    smiling = (training["label"] == "smiling").to_numpy(bool)
    assert np.corrcoef(light, smiling)[0, 1] == pytest.approx(leak, abs=1e-9)
    held_out = audited(f"sketch:leak={leak}", MODEL)
    assert (pd.crosstab(held_out.table["skin_tone"], held_out.table["label"]) == 300).all(axis=None)
    assert any("Planted bias" in note for note in held_out.info.notes) == (leak > 0)


@pytest.mark.parametrize("source", ["sketch:leak=2", "sketch:leak=nan", "sketch:0.5", "sketch:"])
def test_a_bad_dial_is_refused(source):
    with pytest.raises(SnnauditError, match="L from 0 to 1"):
        open_for_training(source)
