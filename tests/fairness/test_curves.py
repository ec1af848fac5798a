import numpy as np
import pytest

from snnaudit.fairness.curves import _images_behind, training_troubles
from snnaudit.schema.model import Epoch
from tests.fairness.synthetic import judged, model_info, predict, samples

FAIRFACE = (276, 280, 291, 322, 210, 236, 378)
"""The groups' sizes among the images that training sets aside."""


def history(accuracies, sizes, random, persistence=0.0):
    """`accuracies` is [epochs, groups]. With `persistence`, an image stays as hard as it was."""
    right = []
    for curve, size in zip(np.transpose(accuracies), sizes, strict=True):
        luck = random.random((len(curve), size))
        luck = np.where(random.random(luck.shape) < persistence, luck[0], luck)
        right.append((luck < curve[:, None]).sum(1))
    return [
        Epoch(
            epoch=number,
            loss=1,
            accuracy=row.sum() / sum(sizes),
            by_group={f"group {at}": count / sizes[at] for at, count in enumerate(row)},
        )
        for number, row in enumerate(np.transpose(right), 1)
    ]


def alike(epochs, groups, rise):
    """The groups lie up to 10 points apart, and all gain as much."""
    return np.linspace(0.55, 0.55 + rise, epochs)[:, None] + np.linspace(0, 0.1, groups)


def flagged(accuracies, sizes, trials, persistence=0.0):
    random = np.random.default_rng(0)
    return [
        dict(training_troubles(history(accuracies, sizes, random, persistence)))
        for _ in range(trials)
    ]


@pytest.mark.parametrize(
    ("epochs", "sizes", "rise", "persistence"),
    [
        (12, FAIRFACE, 0.06, 0.8),
        (12, FAIRFACE, 0.3, 0),
        (3, (30, 60, 1500), 0.3, 0),
        (40, (20, 50, 100, 400), 0, 0),
    ],
)
def test_noise_alone_is_seldom_flagged(epochs, sizes, rise, persistence):
    found = flagged(alike(epochs, len(sizes), rise), sizes, 150, persistence)
    assert np.mean([bool(troubles) for troubles in found]) <= 0.05


@pytest.mark.parametrize(
    ("kind", "curve"),
    [
        ("early_saturation", [0.6] * 9),
        ("collapse", [0.6, 0.7, 0.8, 0.85, 0.85, 0.8, 0.7, 0.6, 0.6]),
    ],
)
def test_real_trouble_is_flagged_in_its_group(kind, curve):
    accuracies = alike(9, len(FAIRFACE), 0.3)
    accuracies[:, 2] = curve
    found = flagged(accuracies, FAIRFACE, 40, persistence=0.8)
    assert np.mean(["group 2 " in troubles.get(kind, "") for troubles in found]) >= 0.9


def test_a_group_that_is_learnt_first_and_stays_ahead_is_no_trouble():
    accuracies = alike(9, len(FAIRFACE), 0.2)
    accuracies[:, 2] = 0.97
    assert not any(flagged(accuracies, FAIRFACE, 10))


def test_the_images_are_never_overcounted():
    random = np.random.default_rng(0)
    sizes = random.integers(1, 5000, 200)
    found = np.array([_images_behind(random.binomial(size, 0.8, 5) / size) for size in sizes])
    assert not (sizes % found).any()
    assert (found == sizes).mean() > 0.9
    assert _images_behind(random.random(5)) == 1


def test_the_report_gives_the_figures():
    curves = {"Asian": [601, 702, 903], "Black": [701] * 3, "Indian": [601, 851, 600]}
    epochs = [
        Epoch(
            epoch=at + 1,
            loss=1,
            accuracy=accuracy,
            by_group={name: curve[at] / 1000 for name, curve in curves.items()} | {"White": None},
        )
        for at, accuracy in enumerate((0.601, 0.751, 0.851))
    ]
    found = judged(predict(samples(50)), model=model_info(history=epochs)).findings.warnings
    assert [notice.kind for notice in found] == ["early_saturation", "collapse"]
    assert "Black group levelled off: it was 70.1% at epoch 1 and 70.1% at the end" in found[0].text
    assert "Indian group fell from 85.1% at epoch 2 to 60.0%" in found[1].text
