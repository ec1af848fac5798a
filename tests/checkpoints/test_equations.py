import pytest
import torch
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.errors import SnnauditError
from snnaudit.network import capture
from tests.checkpoints.helpers import (
    CLASSES,
    PIXELS,
    STEPS,
    Style,
    assert_captured_exactly,
    card,
    images,
    lively,
    own_scores,
    repeated,
)

EQUATION = {"decay": "leak", "threshold": 0.5, "fires": ">", "reset": "value"}


class Explicit(nn.Module):
    leak = 0.25

    def forward(self, x, membrane):
        membrane = self.leak * membrane + x
        spikes = (membrane > 0.5).float()
        return membrane * (1 - spikes), spikes


class Hidden(Explicit):
    def __init__(self):
        super().__init__()
        self.membrane = None

    def forward(self, x):
        if self.membrane is None or self.membrane.shape != x.shape:
            self.membrane = torch.zeros_like(x)
        self.membrane, spikes = super().forward(x, self.membrane)
        return spikes


class Sequence(Explicit):
    def forward(self, x):
        membrane, steps = 0, []
        for now in x.unbind(1):
            membrane, spikes = super().forward(now, membrane)
            steps.append(spikes)
        return torch.stack(steps, 1)


def around(neuron):
    return nn.Sequential(nn.Flatten(-3), nn.Linear(PIXELS, 12), neuron, nn.Linear(12, CLASSES))


class Passing(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.lif = nn.Linear(PIXELS, CLASSES), Explicit()

    def forward(self, x):
        membrane = total = torch.zeros(x.size(0), CLASSES)
        for _ in range(STEPS):
            membrane, spikes = self.lif(self.fc(x.flatten(1) - 0.5), membrane)
            total = total + spikes
        return total


def stated(kind, **changes):
    return {"neurons": {kind: EQUATION | changes}}


HIDDEN = Style(
    lambda: around(Hidden()),
    lambda net, x: sum(net(x) for _ in range(STEPS)) / STEPS,
    "loop",
    stated("Hidden"),
)
SEQUENCE = Style(
    lambda: around(Sequence()),
    lambda net, x: net(repeated(x).transpose(0, 1)).mean(1),
    "batch-first",
    stated("Sequence", time="batch-first"),
)
PASSING = Style(Passing, lambda net, x: net(x), "inside", stated("Explicit"))


@pytest.mark.parametrize("style", [HIDDEN, SEQUENCE, PASSING], ids=lambda style: style.time)
def test_a_stated_equation_makes_the_neurons_reachable(style):
    assert_captured_exactly(style, batches=[4])


@pytest.mark.parametrize(
    "wrong", [{"decay": 0.3}, {"fires": ">="}, {"reset": "subtract"}, {"threshold": "missing"}]
)
def test_a_wrong_equation_is_refused(wrong):
    with pytest.raises(SnnauditError, match=r"\[neurons.Hidden\] is not the equation of '2'"):
        load_model(lively(HIDDEN.build), card=card(**stated("Hidden", **wrong)))


def test_an_equation_for_no_class_is_refused():
    with pytest.raises(SnnauditError, match="a class that the model does not use"):
        load_model(lively(HIDDEN.build), card=card(**stated("Hiden")))


@pytest.mark.parametrize(
    ("style", "forward"),
    [
        (HIDDEN, {"time": "loop", "readout": "mean"}),
        (SEQUENCE, {"time": "batch-first", "readout": "mean"}),
        (PASSING, {}),
    ],
    ids=["loop", "batch-first", "inside"],
)
def test_without_an_equation_the_model_runs_but_its_neurons_are_unreached(style, forward):
    network = lively(style.build)
    if style is HIDDEN:
        network(images() * 9)
    loaded = load_model(network, card=card(forward=forward))
    assert loaded.card.forward.time == style.time
    torch.testing.assert_close(loaded.module(images()), own_scores(style, images()).float())
    assert capture(loaded.module, images()).unreached


def test_an_unknown_neuron_with_state_leaves_the_time_loop_open():
    with pytest.raises(SnnauditError, match=r'needs forward.time .*"inside" or "loop"'):
        load_model(lively(HIDDEN.build), card=card())
