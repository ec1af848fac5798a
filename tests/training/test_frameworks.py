import pytest
import torch

from snnaudit import SnnauditError
from snnaudit.checkpoints import load_model
from snnaudit.hardware import load_profile
from snnaudit.training.chip import ChipModel
from snnaudit.training.loop import Loop, step_scores
from snnaudit.training.losses import TaskLoss
from snnaudit.training.recipe import FINE_TUNING
from tests.checkpoints.helpers import card, images, lively
from tests.checkpoints.test_styles import STYLES


@pytest.mark.slow
@pytest.mark.parametrize("hardware", [None, "edge-4bit"])
@pytest.mark.parametrize("name", STYLES)
def test_every_style_of_network_learns_batch_after_batch(name, hardware):
    loaded = load_model(lively(STYLES[name].build), card=card(**STYLES[name].card))
    loop = Loop(loaded.module.train(), TaskLoss(tet=False), FINE_TUNING, 0, torch.device("cpu"))
    if hardware:
        loop.forward = ChipModel(loop.model, load_profile(hardware), loaded.card.input, images(5))
    for count in (5, 4):
        labels = torch.arange(count) % 3
        assert loop.step(images(count), labels, labels).isfinite()
    for name, parameter in loop.model.named_parameters():
        # Sinabs keeps the network that it converted, but does not run it.
        if parameter.ndim > 1 and "weight" in name and "analog_model" not in name:
            assert parameter.grad is not None and parameter.grad.any(), name


def test_a_model_that_cannot_learn_is_told_so():
    with pytest.raises(SnnauditError, match="No gradient reaches"):
        step_scores(torch.nn.Flatten(), images())
    with pytest.raises(SnnauditError, match="fails in training"):
        step_scores(torch.nn.Linear(1, 1), images())
