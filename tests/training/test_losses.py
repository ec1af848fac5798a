import math

import pytest
import torch

from snnaudit.training.losses import TaskLoss

SCORES = torch.randn(4, 5, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
LABELS = torch.tensor([0, 2, 1, 1, 0])


def cross_entropy(scores):
    rows = zip(scores.tolist(), LABELS.tolist(), strict=True)
    return sum(math.log(sum(map(math.exp, row))) - row[label] for row, label in rows) / len(LABELS)


def test_the_plain_loss_is_that_of_the_mean_scores():
    loss = TaskLoss(tet=False)(SCORES, LABELS, LABELS)
    assert loss.item() == pytest.approx(cross_entropy(SCORES.mean(0)), abs=1e-12)


def test_the_tet_loss_follows_its_formula():
    per_step = sum(map(cross_entropy, SCORES)) / len(SCORES)
    spread = sum((score - 1) ** 2 for score in SCORES.flatten().tolist()) / SCORES.numel()
    loss = TaskLoss(tet=True)(SCORES, LABELS, LABELS)
    assert loss.item() == pytest.approx(0.999 * per_step + 0.001 * spread, abs=1e-12)
