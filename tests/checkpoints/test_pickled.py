import pytest
import snntorch as snn
import torch
from snntorch import surrogate
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.errors import SnnauditError
from snnaudit.network import capture, run
from snnaudit.network.precision import Float64, float64_copy
from tests.checkpoints.helpers import PIXELS, Style, card, images, lively, own_scores
from tests.checkpoints.styles import sinabs_nets, snntorch_nets, spikingjelly_nets


def picklable_snntorch():
    options = {"init_hidden": True, "spike_grad": surrogate.StraightThroughEstimator.apply}
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(PIXELS, 12),
        snn.RLeaky(0.8, linear_features=12, reset_mechanism="zero", **options),
        nn.Linear(12, 3),
        snn.Leaky(0.7, output=True, **options),
    )


STYLES = {
    "snnTorch": Style(picklable_snntorch, snntorch_nets.forward_pass, "loop"),
    **{name: spikingjelly_nets.STYLES[name] for name in ("single step", "multi-step")},
    **sinabs_nets.STYLES,
}


@pytest.mark.parametrize("name", STYLES)
def test_a_pickled_sequential_needs_no_code(name, saved):
    style, x = STYLES[name], images(4).double()
    used = lively(style.build)
    style.evaluate(used, images(4) * 3)
    loaded = load_model(saved(used), card=card(**style.card))
    graph = capture(loaded.module, x, dtype=torch.float64)
    assert (loaded.info.format, graph.unreached) == ("pickled model", ())
    torch.testing.assert_close(run(graph, x, range(4))["scores"], own_scores(style, x))


def test_a_class_of_the_users_own_needs_its_source(saved):
    net = lively(spikingjelly_nets.Residual)
    path = saved(net)
    with pytest.raises(SnnauditError, match=r"the class tests\..*Residual\. Name its class"):
        load_model(path, card=card())
    loaded = load_model(path, card=card(), source=f"{spikingjelly_nets.__name__}:Residual")
    assert torch.equal(loaded.module(images()), net(images()))


def doubled(module, inputs, output):
    return output * 2


def test_an_unknown_hook_could_change_the_result_so_it_needs_the_source(saved):
    net = lively(spikingjelly_nets.single_step)
    net[1].register_forward_hook(doubled)
    with pytest.raises(SnnauditError, match=r"the hook .*doubled"):
        load_model(saved(net), card=card())


def test_sinabs_own_pickle_gives_sinabs_spikes(third_party):
    path = third_party("checkpoints/sinabs_whole_model.pth")
    theirs = torch.load(path, weights_only=False)
    for layer in theirs.modules():
        layer._forward_hooks.clear()
        getattr(layer, "v_mem", torch.zeros(1)).detach().zero_()
    x = images(4).double() * 8
    with Float64().active():
        expected = float64_copy(theirs)(sinabs_nets.batch_first(x).flatten(0, 1))
    graph = capture(load_model(path, card=card()).module, x, dtype=torch.float64)
    assert expected.any()
    assert torch.equal(run(graph, x, range(4))["scores"], expected.view(4, -1, 3).sum(1))


def test_a_replaced_forward_needs_the_source(saved):
    net = lively(spikingjelly_nets.single_step)
    net[1].forward = doubled
    with pytest.raises(SnnauditError, match=r"depends on a replaced forward"):
        load_model(saved(net), card=card())


@pytest.mark.parametrize("change", [{"in_features": 10**12}, {"out_features": "3"}])
def test_a_layer_at_odds_with_its_weights_is_not_built(change, saved):
    net = nn.Sequential(nn.Linear(2, 3))
    vars(net[0]).update(change)
    with pytest.raises(SnnauditError, match="cannot rebuild"):
        load_model(saved(net), card=card())
