import numpy as np
import pytest

from snnaudit.conditions import parse_condition
from snnaudit.datasets import read_batches
from snnaudit.datasets.cleaning import ABNORMAL_COLOUR, BLACK_AND_WHITE, removal_reasons
from snnaudit.datasets.drawing import SKIN
from snnaudit.datasets.survey import survey
from snnaudit.schema.card import Geometry
from tests.datasets.trees import audited, card


def faces(background):
    """Each skin tone and a dimly lit one, filling half of the picture."""
    pixels = np.full((5, 32, 32, 3), background, np.uint8)
    pixels[:, :, :16] = np.array([*SKIN.values(), (40, 27, 22)])[:, None, None]
    return pixels


@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255), (70, 130, 240), (40, 160, 50)])
def test_no_skin_tone_is_removed_whatever_the_background(background):
    assert removal_reasons(faces(background)) == [None] * 5


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("grayscale", BLACK_AND_WHITE),
        ("hue:90", ABNORMAL_COLOUR),
        ("hue:180", ABNORMAL_COLOUR),
        ("hue:-15", None),
    ],
)
def test_grey_and_tinted_faces_are_removed(condition, reason):
    assert removal_reasons(parse_condition(condition).apply(faces(128), [])) == [reason] * 5


def test_the_rule_ignores_the_models_input_size():
    dataset = audited("sketch", card("smiling", ("neutral", "smiling")), limit=200)
    small, large = (next(read_batches(dataset, Geometry(size=n), 200)).removed for n in (2, 48))
    assert small == large
    assert set(small) == {None, BLACK_AND_WHITE}


@pytest.mark.slow
def test_the_documented_removals_from_fairface(third_party):
    found = survey(third_party("fairface"))
    counts = found.count("race", "removed", [BLACK_AND_WHITE, ABNORMAL_COLOUR])
    assert counts.T.to_numpy().tolist() == [[26, 16, 18, 9, 24, 22, 27], [0, 6, 4, 3, 4, 2, 11]]
    assert sum(r.images for r in found.dataset.info.removals if r.attribute == "race") == 172
