"""Settings that a file holds in another form than a plain argument or attribute."""

import re
from argparse import Namespace
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from spikingjelly.activation_based import neuron
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.checkpoints.draft import draft_card
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import PIXELS, STEPS, card, images, lively, origins, repeated

SOURCE = f"{__name__}:Net"
OPTIONS = {"layers": [{"gain": 1.0, "act": torch.relu}], "device": "cpu"}


@dataclass(frozen=True)
class Scale:
    value: float = 1.0


class Net(nn.Module):
    def __init__(self, args=None, options=OPTIONS, v_reset=0.0, act=torch.relu, shifts=(0, 0, 1)):
        super().__init__()
        self.first, self.last = nn.Linear(PIXELS, 12), nn.Linear(12, 3)
        self.fire = neuron.IFNode(v_reset=v_reset, step_mode="m")
        self._args, self.options, self.act = args or Namespace(gain=1.0), options, act
        self.mean, self.scale = torch.full((1, 3, 1, 1), float(shifts[0])), Scale(shifts[2])
        self.register_buffer("floor", torch.tensor(float(shifts[1])), persistent=False)

    def forward(self, x):
        layer = self.options["layers"][0]
        x = self.first((x - self.mean).to(self.options["device"]).flatten(1)) - self.floor
        x = layer["act"](self.act(x)) * self._args.gain * layer["gain"] * self.scale.value
        return self.last(self.fire(repeated(x))).mean(0)


class Lit(Net):
    load_from_checkpoint = None

    def __init__(self, **kwargs):
        super().__init__(**kwargs)


TABLES = [
    {"args": Namespace(gain=0.5, lr=0.1, out="runs/7")},
    {"options": {"layers": [{"gain": 0.5, "act": torch.relu}], "device": "cpu"}},
]


def assert_loads_as_trained(loaded, arguments):
    expected = lively(lambda: Net(**arguments))(images())
    assert not torch.equal(lively(Net)(images()), expected)
    assert torch.equal(loaded.module(images()), expected)


@pytest.mark.parametrize(
    "arguments", [*TABLES, *({"shifts": s} for s in [(0.3, 0, 1), (0, 0.3, 1), (0, 0, 0.5)])]
)
def test_a_pickled_models_configuration_is_loaded(arguments, saved):
    net = lively(lambda: Net(**arguments))
    net.options = net.options | {"device": "cuda:1"}
    assert_loads_as_trained(load_model(saved(net), card=card(), source=SOURCE), arguments)
    assert OPTIONS["layers"][0]["gain"] == 1


def test_a_pickled_activation_must_be_the_codes(saved):
    with pytest.raises(SnnauditError, match="'act' is tanh in the file and relu in the code"):
        load_model(saved(Net(act=torch.tanh)), card=card(), source=SOURCE)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("Net", each) for each in TABLES),
        ("Net", {"v_reset": None}),
        ("Lit", {"v_reset": None}),
        ("Lit", {"v_reset": 0.9}),
    ],
)
def test_lightnings_arguments_reach_the_class(name, arguments, saved):
    state = lively(lambda: Net(**arguments)).state_dict()
    path = saved({"state_dict": state, "hyper_parameters": arguments})
    loaded = load_model(path, card=card(), source=f"{__name__}:{name}")
    assert_loads_as_trained(loaded, arguments)
    assert origins(loaded)[f"settings.{next(iter(arguments))}"] == "read"
    assert "null" not in draft_card(loaded.info.settings)


def with_layers(kind=neuron.IFNode, loss=nn.MSELoss, optimiser=torch.optim.SGD):
    return Net()


def test_a_saved_class_of_layer_must_be_the_codes_default(saved):
    def load(**arguments):
        path = saved({"state_dict": Net().state_dict(), "hyper_parameters": arguments})
        return load_model(path, card=card(), source=f"{__name__}:with_layers")

    load(kind=neuron.IFNode, loss=nn.CrossEntropyLoss(), optimiser=torch.optim.Adam)
    for kind in (neuron.LIFNode, nn.ReLU()):
        with pytest.raises(SnnauditError, match=r"trained with kind=(LIFNode|ReLU), not with"):
            load(kind=kind)


def with_slope(act=nn.LeakyReLU(0.01), table=None):  # noqa: B008
    return Net()


@pytest.mark.parametrize(
    ("name", "act"), [("Net", torch.tanh), ("with_slope", nn.LeakyReLU(0.3)), ("with_slope", Lit)]
)
def test_a_saved_activation_must_be_the_codes_default(name, act, saved):
    path = saved({"state_dict": Net().state_dict(), "hyper_parameters": {"act": act}})
    with pytest.raises(SnnauditError, match="was trained with act="):
        load_model(path, card=card(weights="state_dict"), source=f"{__name__}:{name}")


def test_a_table_is_passed_whole_or_shown_as_assumed(saved):
    arguments = {"table": {"gain": 0.5, "act": torch.tanh}}
    path = saved({"state_dict": Net().state_dict(), "hyper_parameters": arguments})
    loaded = load_model(path, card=card(), source=f"{__name__}:with_slope")
    assert origins(loaded)["settings.table"] == "assumed"
    assert "null" not in draft_card(loaded.info.settings)


class Reset(Enum):
    HARD, SOFT = (0, 0), (0, 1)


class Leak(NamedTuple):
    decay: torch.Tensor = torch.tensor(0.5)
    place: torch.device = torch.device("cpu")


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.fire = nn.Linear(PIXELS, 3), neuron.IFNode()
        self.mask, self.kind, self.leak = None, Reset.HARD, Leak()
        self.membranes, self.clock = [torch.zeros(1, 3)], {"t": 0, "gain": 1.0}

    def forward(self, x):
        x = x.flatten(1) if self.mask is None else x.flatten(1) * self.mask
        self.clock["t"] += 1
        self.membranes[0] = self.leak.decay * self.membranes[0] + self.layer(x) / self.clock["t"]
        return self.fire(self.membranes[0] * self.clock["gain"])


def load_masked(path):
    return load_model(path, card=card(forward={"time": "loop"}), source=f"{__name__}:Masked")


def test_a_pickles_constants_are_loaded_and_its_old_state_is_not(saved):
    used, fresh = lively(Masked), lively(Masked)
    used.mask = fresh.mask = torch.rand(1, PIXELS).round()
    used.clock["gain"] = fresh.clock["gain"] = 0.5
    with torch.no_grad():
        used(images(4))
    loaded = load_masked(saved(used))
    assert torch.equal(loaded.module(images()), sum(fresh(images()) for _ in range(STEPS)))
    assert re.search("values of 'clock'.* 'mask' replace", loaded.info.notes[0])


class Looping(nn.Module):
    def __init__(self, args=None):
        super().__init__()
        self.layer, self.fire = nn.Linear(PIXELS, 3), neuron.IFNode()
        self.args = args or Namespace(steps=STEPS - 2)

    def forward(self, x):
        return sum(self.fire(self.layer(x.flatten(1))) for _ in range(self.args.steps))


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_trial_runs_have_the_saved_settings(whole, mode, saved):
    args = Namespace(steps=STEPS, out=Path("runs"), device=torch.device("cpu"))
    net = lively(lambda: Looping(args))
    path = saved(net if whole else {"net": net.state_dict(), "hyper_parameters": {"args": args}})
    with mode():
        loaded = load_model(path, card=card(), source=f"{__name__}:Looping")
        assert torch.equal(loaded.module(images()), net(images()))


class Unlisted(Looping):
    def __init__(self):
        super().__init__(Namespace(steps=STEPS))
        self.mix = [nn.Parameter(torch.randn(3, 3))]

    def forward(self, x):
        return super().forward(x) @ self.mix[0]


def test_a_random_tensor_that_a_pickle_cannot_supply_is_refused(saved):
    with pytest.raises(SnnauditError, match=r"lacks 'mix\[0\]'"):
        load_model(saved(lively(Unlisted)), card=card(), source=f"{__name__}:Unlisted")


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        ("", "kind", Reset.SOFT),
        ("", "leak", Leak(torch.tensor(0.25))),
        ("fire", "v_threshold", torch.ones(1, 3)),
    ],
)
def test_a_pickled_constant_of_any_form_must_be_the_codes(layer, name, value, saved):
    net = lively(Masked)
    setattr(net.get_submodule(layer), name, value)
    with pytest.raises(SnnauditError, match=f"{name}.*' is .* in the file"):
        load_masked(saved(net))


def test_a_card_that_renames_one_class_cannot_move_the_others(saved):
    path = saved({"net": Net().state_dict(), "classes": ["East_Asian", "Latino_Hispanic", "White"]})
    load_model(path, card=card(classes=["East Asian", "Latino", "White"]), source=SOURCE)
    with pytest.raises(SnnauditError, match="by the saved 'classes'"):
        load_model(path, card=card(classes=["Latino", "East Asian", "White"]), source=SOURCE)
