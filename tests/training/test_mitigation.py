import numpy as np
import pytest
import torch

from snnaudit import SnnauditError
from snnaudit.training import train
from snnaudit.training.losses import TaskLoss
from snnaudit.training.mitigation import MAX_REPEATS, FairLoss, even_draw, recoloured
from tests.datasets import trees


def fair_loss(*names, **tolerances):
    return FairLoss(names, tolerances, tet=False, groups=2, classes=2, positive=1)


def leaky(count):
    """A weak honest feature, and the group, which gives the label away four times in five."""
    groups = torch.randint(2, (count,))
    labels = groups ^ (torch.rand(count) < 0.2)
    features = torch.stack([2 * labels - 1 + torch.randn(count), 2 * groups - 1], 1)
    return features, labels, groups


def trained(model, objective, drawn):
    optimiser = torch.optim.SGD(model.parameters(), 0.2)
    for _ in range(400):
        features, labels, groups = drawn(512)
        optimiser.zero_grad()
        objective(model(features)[None], labels, groups).backward()
        optimiser.step()
    return model


def gaps_after_training(objective):
    model = trained(torch.nn.Linear(2, 2), objective, leaky)
    features, labels, groups = leaky(100_000)
    chosen = model(features).argmax(1).double()
    sets = {"parity": labels >= 0, "opportunity": labels == 1, "false positives": labels == 0}
    return {
        name: abs(chosen[rows & (groups == 0)].mean() - chosen[rows & (groups == 1)].mean()).item()
        for name, rows in sets.items()
    }


def test_without_a_mitigation_the_loss_is_the_papers():
    scores, labels = torch.randn(4, 6, 2), torch.randint(2, (6,))
    assert fair_loss()(scores, labels, labels) == TaskLoss(tet=False)(scores, labels, labels)
    assert gaps_after_training(fair_loss())["opportunity"] > 0.3


@pytest.mark.parametrize("tolerance", [0.02, 0.15])
def test_dual_ascent_brings_the_gaps_to_their_tolerance_and_no_further(tolerance):
    loss = fair_loss("constrain", equal_opportunity=tolerance, false_positive_rate=tolerance)
    gaps = gaps_after_training(loss)
    assert max(gaps["opportunity"], gaps["false positives"]) == pytest.approx(tolerance, abs=0.03)
    assert gaps["parity"] > 0.3
    assert not loss.constraints.multipliers[0].any()


def test_parity_is_constrained_on_request():
    loss = fair_loss(
        "constrain", statistical_parity=0.2, equal_opportunity=1, false_positive_rate=1
    )
    assert gaps_after_training(loss)["parity"] == pytest.approx(0.2, abs=0.03)


def test_of_several_classes_each_is_constrained():
    def drawn(count):
        """The group gives away the first two classes, and says nothing of the positive one."""
        groups = torch.randint(2, (count,))
        labels = (groups ^ (torch.rand(count) < 0.2)).where(torch.rand(count) < 0.7, 2)
        honest = 1.5 * torch.eye(3)[labels] + torch.randn(count, 3)
        return torch.cat([honest, 2 * groups[:, None] - 1], 1), labels, groups

    objective = FairLoss(["constrain"], {}, tet=False, groups=2, classes=3, positive=2)
    model = trained(torch.nn.Linear(4, 3), objective, drawn)
    features, labels, groups = drawn(100_000)
    right = (model(features).argmax(1) == labels).double()
    recalls = [[right[(labels == k) & (groups == g)].mean() for g in (0, 1)] for k in range(3)]
    assert max(abs(first - second) for first, second in recalls) < 0.06
    assert right.mean() > 0.7


def test_balancing_closes_the_gaps():
    gaps = gaps_after_training(fair_loss("balance"))
    assert max(gaps["opportunity"], gaps["false positives"]) < 0.05


def test_images_of_no_known_group_keep_the_plain_loss():
    scores, labels = torch.randn(1, 64, 2), torch.randint(2, (64,))
    loss = fair_loss("balance", "constrain")(scores, labels, torch.full((64,), -1))
    assert loss == TaskLoss(tet=False)(scores, labels, labels)


def test_reweighting_evens_out_the_cells_and_repeats_no_more_than_it_must():
    cells = torch.tensor([0, 1, 3, -1]).repeat_interleave(torch.tensor([700, 150, 50, 100]))
    rows = even_draw(cells)
    assert cells[rows].add(1).bincount().tolist() == pytest.approx([100, 300, 300, 0, 300], abs=12)
    repeats = rows.bincount(minlength=len(cells))
    assert [set(repeats[cells == cell].tolist()) for cell in (0, 1, 3)] == [{0, 1}, {2}, {6}]


def test_a_lone_image_does_not_fill_the_epoch():
    rows = even_draw(torch.tensor([0] + [1] * 999))
    assert MAX_REPEATS <= (rows == 0).sum() <= 2 * MAX_REPEATS


def test_recolouring_changes_most_images_and_moves_nothing():
    pixels = np.zeros((700, 4, 4, 3), np.uint8)
    pixels[:, 1, 2] = (200, 120, 90)
    changed = recoloured(pixels)
    assert 0.6 < (changed != pixels).any((1, 2, 3)).mean() < 0.9
    assert (changed.sum(3).reshape(700, -1).argmax(1) == 6).all()


def test_a_mitigation_without_groups_asks_for_them(tiny, tmp_path):
    folder = trees.write(tmp_path / "faces", trees.own_set(80))
    recipe = tiny(data=str(folder), limit=None, target="gender", mitigations=["reweight"])
    with pytest.raises(SnnauditError, match="--attribute"):
        train(recipe, tmp_path / "net.pt")
