import sys

import pytest
import sinabs.layers as sl
import torch
from spikingjelly.activation_based import neuron
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import LOOP, PIXELS, STEPS, card, images, lively, origins
from tests.checkpoints.styles import sinabs_nets
from tests.checkpoints.styles.snntorch_nets import Loop

SCRIPT = """
import argparse
import torch
from neighbour import Loop

argparse.ArgumentParser().parse_args()
print("building")
device = torch.device("cuda:0")
built = Loop().to(device)

def make(steps):
    return Loop(steps).cuda()

def nothing():
    return None

if __name__ == "__main__":
    raise RuntimeError("training")
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "neighbour.py").write_text(f"from {Loop.__module__} import Loop")
    (tmp_path / "train.py").write_text(SCRIPT)
    yield tmp_path / "train.py"
    sys.modules.pop("neighbour", None)


@pytest.mark.parametrize(
    ("name", "settings"), [("Loop", {}), ("built", {}), ("make", {"steps": 6})]
)
def test_a_class_an_instance_or_a_factory_in_a_gpu_script(
    name, settings, script, net, saved, capsys
):
    paths = list(sys.path)
    loaded = load_model(
        saved(net.state_dict()), card=card(settings=settings), source=f"{script}:{name}"
    )
    assert torch.equal(loaded.module(images()), net(images())[0].sum(0))
    assert (capsys.readouterr().out, sys.path) == ("", paths)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{}", "name a class or function"),
        ("{}x.py:Net", "no such file"),
        ("{}:Net", "has no class or function 'Net'"),
        ("{}:make", r"needs settings\.steps \(an argument of make\)"),
        ("{}:nothing", "gives a NoneType"),
        ("no_such_package.net:Net", "ModuleNotFoundError"),
    ],
)
def test_a_bad_source_is_refused_by_cause(source, cause, script, net, saved):
    with pytest.raises(SnnauditError, match=cause):
        load_model(saved(net.state_dict()), card=card(), source=source.format(script))


def test_a_card_cannot_name_code(net, saved):
    with pytest.raises(SnnauditError, match="unknown key 'source'"):
        load_model(saved(net.state_dict()), card=card(source=LOOP))
    with pytest.raises(SnnauditError, match="Name its class with --source"):
        load_model(saved(net.state_dict()), card=card())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fc.bias": None}, "missing weights 'fc.bias'"),
        ({"fc2.weight": torch.ones(3, 3)}, "surplus weights 'fc2.weight'"),
        ({"fc.mem": torch.ones(3)}, "surplus weights 'fc.mem'"),
        ({"fc.weight": torch.ones(3, 7)}, r"'fc.weight' is \[3, 7\] in the file and \[3, 36\]"),
        ({"fc.weight": torch.ones(3, 36, dtype=torch.int8)}, "'fc.weight' is torch.int8"),
        ({"fc.bias": torch.full((3,), torch.nan)}, "'fc.bias' holds NaN"),
        ({"fc.weight": torch.full((3, 36), torch.inf)}, "'fc.weight' holds NaN or infinite"),
        ({"lif1.reset_mechanism_val": torch.tensor(1)}, '"zero" in the file and "subtract" in'),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(change, cause, net, saved):
    state = {
        name: value for name, value in (net.state_dict() | change).items() if value is not None
    }
    with pytest.raises(SnnauditError, match=cause):
        load_model(saved(state), card=card(), source=LOOP)


def test_sinabs_state_is_dropped_and_its_shared_threshold_is_spared(saved):
    net = lively(sinabs_nets.dense)
    net[2].spike_threshold.data = torch.tensor(0.3)
    expected = net(sinabs_nets.batch_first(images())).sum(1)
    loaded = load_model(
        saved(net.state_dict()), card=card(), source=f"{sinabs_nets.__name__}:dense"
    )
    assert torch.equal(loaded.module(images()), expected)
    assert sl.IAF().spike_threshold == loaded.module.wrapped[4].spike_threshold == 1


class Tunable(nn.Module):
    """Its state dict shows none of its arguments."""

    def __init__(self, T=4, tau=2.0, kind="LIFNode"):
        super().__init__()
        self.T, self.fc = T, nn.Linear(PIXELS, 3)
        self.lif = neuron.LIFNode(tau) if kind == "LIFNode" else neuron.IFNode()

    def forward(self, x):
        return sum(self.lif(self.fc(x.flatten(1))) for _ in range(self.T))


TUNABLE = f"{__name__}:Tunable"


def test_the_classes_defaults_are_shown_as_assumed_and_the_cards_steps_reach_it(saved):
    net = lively(lambda: Tunable(T=STEPS))
    loaded = load_model(saved(net.state_dict()), card=card(), source=TUNABLE)
    assert origins(loaded)["settings.tau"] == "assumed"
    assert torch.equal(loaded.module(images()), net(images()))


def test_a_card_cannot_contradict_a_saved_argument(saved):
    path = saved({"net": Tunable().state_dict(), "args": {"tau": 4.0}})
    with pytest.raises(SnnauditError, match=r"settings\.tau is 4\.0 by the saved .* but 2\.0"):
        load_model(path, card=card(settings={"tau": 2.0}), source=TUNABLE)
    meant = card(settings={"tau": 2.0}, overrides=["settings.tau"])
    assert load_model(path, card=meant, source=TUNABLE).module.wrapped.lif.tau == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tau": 5.0}, r"'lif\.tau' is 5\.0 in the file and 2\.0 in the code"),
        ({"kind": "IFNode"}, "'lif' is IFNode in the file and LIFNode in the code"),
    ],
)
def test_a_pickled_models_constants_are_not_replaced_by_the_codes(options, cause, saved):
    net = lively(lambda: Tunable(T=9, **options))
    expected = net(images())
    with pytest.raises(SnnauditError, match=cause):
        load_model(saved(net), card=card(timesteps=None), source=TUNABLE)
    loaded = load_model(saved(net), card=card(timesteps=None, settings=options), source=TUNABLE)
    assert torch.equal(loaded.module(images()), expected)


def test_an_instance_takes_no_settings(script, net, saved):
    with pytest.raises(SnnauditError, match=r"\[settings\] has no effect"):
        load_model(saved(net.state_dict()), card=card(settings={"a": 1}), source=f"{script}:built")


class WithExtraState(Tunable):
    def get_extra_state(self):
        return {"tau": self.lif.tau}


def test_extra_state_is_not_dropped(saved):
    path = saved(WithExtraState(tau=5.0).state_dict())
    with pytest.raises(SnnauditError, match="'_extra_state'"):
        load_model(path, card=card(), source=f"{__name__}:WithExtraState")


def test_each_source_gets_its_own_neighbours(net, saved, tmp_path):
    for steps in (2, 3):
        folder = tmp_path / str(steps)
        folder.mkdir()
        (folder / "options.py").write_text(f"STEPS = {steps}")
        (folder / "net.py").write_text(
            f"import options\nfrom {Loop.__module__} import Loop\nnet = Loop(options.STEPS)"
        )
        loaded = load_model(
            saved(net.state_dict()), card=card(timesteps=None), source=f"{folder}/net.py:net"
        )
        assert loaded.card.timesteps == steps
