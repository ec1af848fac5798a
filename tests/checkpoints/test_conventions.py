import copy
import threading

import pytest
import snntorch as snn
import torch
from snntorch import spikegen
from spikingjelly.activation_based import encoding, neuron
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.checkpoints.driver import Feed
from snnaudit.errors import SnnauditError
from snnaudit.network import capture, run
from tests.checkpoints.helpers import PIXELS, STEPS, card, images, lively, origins
from tests.checkpoints.styles import norse_nets, spikingjelly_nets
from tests.checkpoints.styles.snntorch_nets import Loop, Recurrent, ResetsItself, sequential
from tests.checkpoints.test_equations import Sequence, around


class Then(nn.Module):
    def __init__(self, net, finish, start=lambda x: x):
        super().__init__()
        self.net, self.finish, self.start = net, finish, start

    def forward(self, x):
        return self.finish(self.net(self.start(x)))


def test_each_setting_has_its_origin(net):
    loaded = load_model(net, card=card(timesteps=None))
    assert loaded.card.timesteps == STEPS
    assert origins(loaded) == {
        **dict.fromkeys(["timesteps", "input.encoding", "forward.time"], "read"),
        **dict.fromkeys(["target", "classes", "input.size", "input.mean", "input.std"], "given"),
        **dict.fromkeys(["positive", "input.resize", "input.channels"], "assumed"),
        **dict.fromkeys(["forward.output", "forward.readout"], "assumed"),
    }


def test_the_completed_card_loads_the_same_model_again(net):
    first = load_model(net, card=card())
    assert load_model(net, card=first.card).card == first.card


@pytest.mark.parametrize(
    ("build", "changes", "cause"),
    [
        (Loop, {"timesteps": 4}, "timesteps is 6 by the model's own time loop, but 4 by the card"),
        (Loop, {"classes": ["a", "b"]}, "names 2 classes, but Loop has 3"),
        (Loop, {"input": {"encoding": "rate"}}, 'input.encoding is "direct" by the model'),
        (Loop, {"input": {"size": 12}}, "cannot be run on images of size 12: .*shapes"),
        (Loop, {"input": {"mean": None}}, r"needs input\.mean"),
        (Loop, {"classes": None}, "needs classes .the names of its 3 classes"),
        (Loop, {"forward": {"output": 2}}, "forward.output is 2, but .* at 0 or 1"),
        (Loop, {"forward": {"output": 1}}, r"needs forward\.readout .how the membranes"),
        (Loop, {"forward": {"time": "loop"}}, "more than one step in a call"),
        (ResetsItself, {"forward": {"readout": "max"}}, "forward.readout has no effect"),
        (Loop, {"settings": {"beta": 1}}, r"\[settings\] has no effect"),
        (Loop, {"weights": "ema"}, "weights has no effect"),
        (Loop, {"forward": {"time_axis": 1}}, "forward.time_axis has no effect"),
        (lambda: Loop(reset_mechanism="none"), {}, r"0 \(spikes\) or 1 \(membranes\)"),
        (lambda: Loop(num_steps=1), {}, "runs one time step"),
        (lambda: Loop(outputs=1), {"classes": ["a", "b"]}, r"needs forward\.threshold"),
        (sequential, {"timesteps": None}, "needs timesteps"),
        (norse_nets.Cells, {}, r"needs forward\.readout"),
    ],
)
def test_contradictions_and_open_questions_are_named(build, changes, cause):
    with pytest.raises(SnnauditError, match=cause):
        load_model(lively(build), card=card(**changes))


@pytest.mark.parametrize(
    "finish",
    [
        lambda out: out[0].transpose(0, 1),
        lambda out: out[0].permute(1, 2, 0),
        lambda out: list(out[0]),
        lambda out: {"loss": out[1].mean(), "counts": out[0].sum(0)},
        lambda out: (out[1].flatten(), out[0].sum(0)[..., None, None]),
    ],
)
def test_scores_are_found_wherever_they_are_returned(finish, net):
    loaded = load_model(Then(net, finish), card=card())
    assert torch.equal(loaded.module(images()), net(images())[0].sum(0))


@pytest.mark.parametrize(
    "finish", [lambda z: z, lambda z: z.mean(0).squeeze(1), lambda z: z.mean(0).sigmoid()]
)
def test_one_output_decides_between_two_classes(finish, net):
    torch.manual_seed(0)
    head = nn.Linear(3, 1)
    logits = nn.Sequential(Then(net, lambda out: out[0]), head)
    head.bias.data -= logits(images(9)).mean(0).quantile(0.45).item() - 1e-3
    loaded = load_model(Then(logits, finish), card=card(classes=["no", "yes"]))
    expected = logits(images(9)).mean(0)[:, 0] > 0
    assert 0 < expected.sum() < 9
    assert torch.equal(loaded.module(images(9)).argmax(1), expected.long())


def test_grey_and_non_square_images():
    def build():
        return nn.Sequential(nn.Linear(6 * 10, 3), snn.Leaky(0.9, init_hidden=True))

    loaded = load_model(lively(build), card=card(input={"size": [6, 10]}))
    assert (loaded.card.input.shape, loaded.card.forward.flatten) == ((1, 6, 10), True)


def test_a_model_that_normalises_for_itself_still_gets_colour(net):
    normalising = Then(
        net, lambda out: out, lambda x: x - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)
    )
    assert load_model(normalising, card=card()).card.input.channels == "rgb"


class OverSecondAxis(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.lif = nn.Linear(64, 3), snn.Leaky(0.9, init_hidden=True)

    def forward(self, x):
        return sum(self.lif(self.fc(now.flatten(1))) for now in x.unbind(1))


def test_colour_channels_are_not_taken_for_time_steps():
    loaded, grey = load_model(lively(OverSecondAxis), card=card(timesteps=3)), images(channels=1)
    assert loaded.card.input.channels == "gray"
    assert torch.equal(loaded.module(grey), lively(OverSecondAxis)(grey.repeat(1, 3, 1, 1)))


def test_a_model_may_return_fewer_steps_than_it_runs(net):
    loaded = load_model(Then(net, lambda out: out[0][2:]), card=card())
    assert torch.equal(loaded.module(images()), net(images())[0][2:].sum(0))


@pytest.mark.parametrize("build", [Recurrent, sequential, spikingjelly_nets.multi_step, "own"])
def test_random_input_spikes_follow_the_images_seed(build):
    if build == "own":
        network = Then(lively(Recurrent), lambda s: s, lambda x: spikegen.rate(x.flatten(1), STEPS))
        loaded = load_model(network, card=card())
    else:
        loaded = load_model(lively(build), card=card(input={"encoding": "rate"}))
    x = images().double()
    graph = capture(loaded.module, x, dtype=torch.float64)
    scores = run(graph, x, [1, 2, 3, 4, 5])["scores"]
    torch.testing.assert_close(run(graph, x.flip(0), [5, 4, 3, 2, 1])["scores"].flip(0), scores)
    assert not torch.equal(run(graph, x, [6, 7, 8, 9, 10])["scores"], scores)


def coded(x, name, steps):
    return Feed(layout="time-first", timesteps=steps, encoding=name).run(nn.Identity(), x)[0]


def test_rate_and_latency_codes():
    torch.manual_seed(0)
    x = images()
    assert (coded(x, "rate", 1000).mean(0) - x).abs().max() < 0.07
    theirs = encoding.LatencyEncoder(STEPS)
    assert torch.equal(coded(x, "latency", STEPS), torch.stack([theirs(x) for _ in range(STEPS)]))


@pytest.mark.parametrize("build", [ResetsItself, sequential, spikingjelly_nets.single_step])
def test_a_live_module_is_left_as_it_was_and_its_old_state_is_not_used(build):
    fresh = load_model(lively(build), card=card()).module(images())
    network = lively(build).train()
    for layer in network.modules():
        layer.momentum = 0
    network(images() * 3)

    def snapshot():
        held = [
            (m.training, getattr(m, "mem", None), getattr(m, "v", None)) for m in network.modules()
        ]
        return held, copy.deepcopy(network.state_dict())

    (held, weights), loaded = snapshot(), load_model(network, card=card())
    graph = capture(loaded.module, images())
    assert torch.equal(run(graph, images(), range(5))["scores"], fresh)
    assert all(torch.equal(loaded.module(images()), fresh) for _ in range(2))
    assert all(
        a is b
        for old, new in zip(held, snapshot()[0], strict=True)
        for a, b in zip(old, new, strict=True)
    )
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)


@pytest.mark.parametrize("axis", [1, 2])
def test_as_many_steps_as_classes_is_asked_about(axis):
    net = lively(lambda: Loop(num_steps=3))
    square = Then(net, lambda out: out[0].movedim(0, axis))
    with pytest.raises(SnnauditError, match=r"needs forward\.time_axis"):
        load_model(square, card=card(timesteps=3))
    loaded = load_model(square, card=card(timesteps=3, forward={"time_axis": axis}))
    assert torch.equal(loaded.module(images()), net(images())[0].sum(0))


@pytest.mark.parametrize("steps", [2, STEPS])
@pytest.mark.parametrize("finish", [lambda z: z.transpose(0, 1), lambda z: z[..., 0].T])
def test_the_steps_of_one_output_are_not_taken_for_classes(steps, finish):
    net = lively(lambda: Loop(steps, outputs=1))
    given = card(timesteps=steps, classes=["a", "b"], forward={"threshold": 0.5})
    loaded = load_model(Then(net, lambda out: finish(out[0])), card=given)
    assert torch.equal(loaded.module(images())[:, 1], net(images())[0].sum(0)[:, 0] - 0.5)


@pytest.mark.parametrize(
    ("outputs", "finish", "classes"),
    [(STEPS, lambda z: z.sum(0), 2), (3, lambda z: z.transpose(0, 1), STEPS)],
)
def test_a_wrong_number_of_classes_is_not_explained_by_time(outputs, finish, classes):
    network = Then(lively(lambda: Loop(outputs=outputs)), lambda out: finish(out[0]))
    with pytest.raises(SnnauditError, match=f"names {classes} classes, but Then has {outputs}"):
        load_model(network, card=card(classes=list("abcdef"[:classes])))


def test_output_and_readout_are_asked_for_together():
    with pytest.raises(SnnauditError, match=r"forward\.output .*forward\.readout"):
        load_model(lively(lambda: Loop(reset_mechanism="none")), card=card())


def test_a_step_of_unknown_neurons_is_not_taken_for_the_whole_loop():
    silent = nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, 3), neuron.QIFNode(v_threshold=50.0))
    with pytest.raises(SnnauditError, match=r'needs forward\.time .*"loop"'):
        load_model(silent, card=card())


def test_a_card_cannot_swap_time_and_batch():
    with pytest.raises(SnnauditError, match="one image changes another's scores"):
        load_model(lively(lambda: around(Sequence())), card=card(forward={"time": "time-first"}))


def test_a_loop_that_outruns_the_trial_asks_for_its_length():
    network = Then(lively(Recurrent), lambda s: s, lambda x: x[list(range(25))])
    with pytest.raises(SnnauditError, match="needs timesteps"):
        load_model(network, card=card(timesteps=None))


def test_a_live_module_that_cannot_be_copied_is_refused(net):
    net.lock = threading.Lock()
    with pytest.raises(SnnauditError, match="Loop: cannot be copied"):
        load_model(net, card=card())


class Reinitialises(Loop):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.ones(3, 36))

    def reset(self):
        self.fc.reset_parameters()


def test_a_reset_method_cannot_touch_the_weights():
    net = lively(Reinitialises)
    assert torch.equal(load_model(net, card=card()).module.wrapped.fc.weight, net.fc.weight)
