import re

import numpy as np
import pytest

from snnaudit.fairness import size_warning
from snnaudit.fairness.images import Images
from snnaudit.fairness.sizing import FairModel
from snnaudit.schema.policy import Policy
from tests.fairness.synthetic import CLASSES, dataset_info, judged, predict, samples


def warning(images, policy=None, **options):
    policy = Policy(**policy or {})
    return size_warning(images, dataset_info(images), policy, classes=CLASSES, **options)


def test_a_small_set_is_told_how_many_images_it_takes():
    text = warning(samples(200))
    assert "too small to prove a model fair" in text
    assert "On its 800 images" in text
    needed = int(re.search(r"takes about ([\d,]+)", text)[1].replace(",", ""))
    assert 3000 < needed < 5000
    assert warning(samples(needed // 4)) is None


def test_the_models_accuracy_the_policy_and_identities_count():
    assert warning(samples(200), accuracy=0.99) is None
    gaps = ("accuracy_gap", "equal_opportunity_gap", "false_positive_rate_gap")
    assert warning(samples(200), {"tolerances": dict.fromkeys(gaps, 0.3)}) is None
    assert warning(samples(1500).assign(identity=lambda images: images.index // 18))


def test_a_group_that_lacks_a_class_is_named_unless_waived():
    images = samples()
    images.loc[images["race"] == "Asian", "label"] = "Male"
    assert "no images of some class in Asian" in warning(images)
    assert warning(images, {"waivers": [{"group": "Asian", "reason": "All men."}]}) is None


def test_a_waiver_counts_only_for_a_group_that_it_can_excuse():
    policy = {"waivers": [{"group": "Black", "reason": "Few images."}]}
    assert warning(samples({"Asian": 1500, "Black": 20, "White": 1500}), policy) is None
    assert warning(samples({"Asian": 1500, "Black": 150, "White": 1500}), policy)


def test_a_set_without_the_target_needs_no_size():
    assert warning(samples(10).assign(label=None)) is None


@pytest.mark.slow
def test_the_predicted_chance_is_how_often_the_gate_passes():
    images = samples(750)
    model = FairModel(Images(images, dataset_info(images), CLASSES, "Male"), Policy(), 0.85)
    passes = [judged(predict(images, 0.85, seed=seed)).verdict == "pass" for seed in range(1, 201)]
    assert 0.2 < np.mean(passes) < 0.8
    assert model.passes(1) == pytest.approx(np.mean(passes), abs=0.1)
