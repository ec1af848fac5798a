"""What a network holds besides its state dict."""

import pytest
import sinabs.layers as sl
import snntorch as snn
import torch
from sinabs.activation import MembraneReset, MembraneSubtract, SingleSpike
from spikingjelly.activation_based import neuron
from torch import nn
from torch.nn.utils import prune

from snnaudit.checkpoints import load_model
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import PIXELS, STEPS, card, images, lively, origins, repeated


class Reservoir(nn.Module):
    def __init__(self, kind="plain"):
        super().__init__()
        self.first, self.last = nn.Linear(PIXELS, 12), nn.Linear(12, 3)
        self.fire = neuron.IFNode(step_mode="m")
        seeded = torch.Generator().manual_seed(5) if kind in ("seeded", "pruned") else None
        mix = torch.randn(12, 12, generator=seeded)
        if kind == "buffer":
            self.register_buffer("mix", mix, persistent=False)
        else:
            self.mix = mix
        if kind == "pruned":
            prune.l1_unstructured(self.first, "weight", 0.5)

    def forward(self, x):
        return self.last(self.fire(repeated(self.first(x.flatten(1)))) @ self.mix).mean(0)


def load(path, kind):
    return load_model(path, card=card(settings={"kind": kind}), source=f"{__name__}:Reservoir")


@pytest.mark.parametrize("kind", ["plain", "buffer"])
def test_a_random_tensor_that_the_file_lacks_is_refused(kind, saved):
    with pytest.raises(SnnauditError, match="lacks 'mix', which the code draws anew"):
        load(saved(lively(lambda: Reservoir(kind)).state_dict()), kind)


@pytest.mark.parametrize(
    ("kind", "whole"), [("seeded", False), ("pruned", False), ("plain", True), ("buffer", True)]
)
def test_one_that_is_seeded_unused_or_pickled_loads(kind, whole, saved):
    net = lively(lambda: Reservoir(kind))
    loaded = load(saved(net if whole else net.state_dict()), kind)
    assert torch.equal(loaded.module(images()), net(images()))


SCRIPT = f"import torch\nfrom {__name__} import Reservoir\n"


def test_a_script_with_a_line_that_works_only_once_loads(saved, tmp_path):
    (tmp_path / "net.py").write_text(f"{SCRIPT}open({str(tmp_path / 'log')!r}, 'x').close()")
    net = lively(lambda: Reservoir("seeded"))
    given, source = card(settings={"kind": "seeded"}), f"{tmp_path / 'net.py'}:Reservoir"
    loaded = load_model(saved(net.state_dict()), card=given, source=source)
    assert torch.equal(loaded.module(images()), net(images()))


def test_a_module_named_by_its_package_is_run_again_like_a_file(saved, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "seeded_script.py").write_text(f"{SCRIPT}torch.manual_seed(1)")
    (tmp_path / "chance_script.py").write_text(f"{SCRIPT}net = Reservoir()")
    net = lively(Reservoir)
    path = saved(net.state_dict())
    loaded = load_model(path, card=card(), source="seeded_script:Reservoir")
    assert torch.equal(loaded.module(images()), net(images()))
    with pytest.raises(SnnauditError, match="lacks 'mix'"):
        load_model(path, card=card(), source="chance_script:net")


def consuming(sizes):
    sizes.pop()
    return Reservoir("seeded")


def test_each_run_of_the_code_gets_its_own_arguments(saved):
    path, given = saved(Reservoir().state_dict()), card(settings={"sizes": [1]})
    loaded = load_model(path, card=given, source=f"{__name__}:consuming")
    assert origins(loaded)["settings.sizes"] == "given"


def sinabs_net(layer=sl.IAF, **options):
    return nn.Sequential(nn.Flatten(2), nn.Linear(PIXELS, 3), layer(**options))


@pytest.mark.parametrize(
    "rule",
    [{"spike_fn": SingleSpike}, {"reset_fn": MembraneReset()}, {"reset_fn": MembraneSubtract(0.5)}],
)
def test_sinabs_rules_in_a_pickle_must_be_the_codes(rule, saved):
    with pytest.raises(SnnauditError, match=rf"'2\.{next(iter(rule))}' is .* in the file"):
        load_model(saved(sinabs_net(**rule)), card=card(), source=f"{__name__}:sinabs_net")


def adaptive():
    return sinabs_net(sl.ALIF, tau_mem=5.0, tau_adapt=5.0, norm_input=False)


def test_the_saved_state_of_any_frameworks_neuron_is_dropped(saved):
    net, x = lively(adaptive), repeated(images()).transpose(0, 1)
    expected = net(x).sum(1)
    given = card(forward={"time": "batch-first", "readout": "sum"})
    loaded = load_model(saved(net.state_dict()), card=given, source=f"{__name__}:adaptive")
    assert expected.any() and torch.equal(loaded.module(images()), expected)


def test_a_used_spiking_lstm_starts_afresh():
    layer = snn.SLSTM(PIXELS, 3, threshold=0.05, init_hidden=True)
    net = lively(lambda: nn.Sequential(nn.Flatten(), layer))
    expected = net(images())
    loaded = load_model(net, card=card(timesteps=1, forward={"time": "loop"}))
    assert expected.any() and torch.equal(loaded.module(images()), expected)


class Listed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.membranes = nn.Linear(PIXELS, 3), [0]

    def forward(self, x):
        v = self.membranes[0] + self.layer(x.flatten(1))
        self.membranes[0] = v * (v <= 1)
        return (v > 1).float()


def test_state_in_a_list_does_not_outlive_a_pass():
    net = lively(Listed)
    loaded = load_model(net, card=card(forward={"time": "loop"}))
    loaded.module(images(2))
    assert torch.equal(loaded.module(images()), sum(net(images()) for _ in range(STEPS)))


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:The .grad attribute")
def test_a_scripted_layer_is_refused_with_the_way_out():
    net = Reservoir()
    net.last = torch.jit.script(net.last)
    with pytest.raises(SnnauditError, match=r"'last' is TorchScript.*PYTORCH_JIT=0"):
        load_model(net, card=card())
