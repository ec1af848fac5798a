import copy
from dataclasses import replace

import numpy as np
import pytest
import snntorch
import torch
from torch import nn

from snnaudit import SnnauditError
from snnaudit.network import Axis, BlackBox, Neuron, Spikes, Synapse, capture, frameworks, ops, run
from snnaudit.network.precision import Float64
from tests.network.models import Attention, Lif, Loop, MultiStep, T, built, pictures


def captured(model, batch=3):
    return capture(model, pictures(batch), dtype=torch.float64)


def own_scores(model, images):
    model = copy.deepcopy(model).double()
    with Float64().active():
        return model(images)


class SnnTorchLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.Linear(54, 2)
        self.lif1, self.lif2 = snntorch.Leaky(beta=0.9), snntorch.Leaky(beta=0.8, threshold=0.2)

    def forward(self, x):
        mem1, mem2, trace = self.lif1.init_leaky(), self.lif2.init_leaky(), []
        for _ in range(T):
            spk1, mem1 = self.lif1(nn.functional.max_pool2d(self.norm(self.conv(x)), 2), mem1)
            _, mem2 = self.lif2(self.fc(spk1.view(len(x), -1)), mem2)
            trace.append(mem2)
        return torch.stack(trace).sum(0)


READOUTS = ["stack", "batch_first", "running", "table", "peak", "last_membrane"]
STYLES = [(MultiStep,), (Attention,), (SnnTorchLoop,), (Loop, "stack", True)]
STYLES += [(Loop, readout) for readout in READOUTS]


@pytest.mark.parametrize("batch", [1, 2, T])
@pytest.mark.parametrize("style", STYLES, ids=str)
def test_the_graph_gives_the_models_scores_on_new_images(style, batch):
    model = built(*style)
    graph = captured(model, batch)
    images = pictures(batch, seed=5)
    assert (graph.batch_size, graph.timesteps, graph.unreached) == (batch, T, ())
    torch.testing.assert_close(run(graph, images)["scores"], own_scores(model, images))
    assert "batch_norm" not in [node.name for node in graph.nodes]


@pytest.mark.parametrize("kind", [MultiStep, Attention, SnnTorchLoop, Loop])
def test_the_first_layer_runs_once_and_each_neuron_takes_all_steps(kind):
    graph = captured(built(kind))
    synapses, neurons = graph.find(Synapse), graph.find(Neuron)
    assert synapses[0].args == (graph.input,)
    assert len({node.layer for node in synapses}) == len(synapses)
    assert {node.op.steps for node in neurons} == {T}
    assert all(node.time and node.batch for node in neurons)


def test_a_convolutional_network_is_a_plain_chain():
    names = [node.name for node in captured(built(MultiStep)).nodes]
    assert names[:8] == [
        *("images", "Synapse", "Repeat", "Neuron", "Pick", "avg_pool2d", "Synapse", "Neuron")
    ]


def test_only_the_layer_with_feedback_stays_unrolled():
    neurons = captured(built(Loop, feedback=True)).find(Neuron)
    assert [(node.layer, node.op.steps, node.step) for node in neurons] == [
        ("cell1", T, None),
        *(("cell2", 1, step) for step in range(T)),
    ]


def test_spikes_are_inferred_through_pooling_sums_and_products():
    inputs = {n.layer: n.args[0].spikes for n in captured(built(MultiStep)).find(Synapse)}
    assert inputs == {"first.0": None, "second.1": Spikes(0.25, 4, 4), "head": Spikes()}
    graph = captured(built(Attention))
    assert [n.spikes for n in graph.nodes if n.name == "matmul"] == [
        Spikes(1, 4),
        Spikes(0.125, 64),
    ]
    assert graph.find(Synapse)[-1].args[0].spikes == Spikes(1 / 64, 128, 128)


@pytest.mark.parametrize("kind", [MultiStep, Attention, Loop])
def test_inferred_spikes_hold_for_real_values(kind):
    def check(node, value):
        if node.spikes:
            counts = value / node.spikes.unit
            assert torch.equal(counts, counts.round())
            assert 0 <= counts.min() <= counts.max() <= node.spikes.peak

    run(captured(built(kind)), pictures(3, seed=9), observe=check)


def test_the_default_graph_is_float32():
    model = built(Attention)
    images = pictures(3).float()
    with torch.no_grad():
        torch.testing.assert_close(run(capture(model, images), images)["scores"], model(images))


def test_the_module_is_left_as_it_was():
    model = built(SnnTorchLoop).train()
    model(pictures(2).float())
    before = {key: value.clone() for key, value in model.state_dict().items()}
    membrane = model.lif1.mem
    captured(model)
    assert model.training and model.lif1.mem is membrane and "forward" not in vars(model.lif1)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    "coding",
    [
        torch.bernoulli,
        lambda x: (torch.rand_like(x) < x).float(),
        lambda x: x + torch.randn(x.shape),
    ],
)
def test_random_input_follows_each_images_seed(coding):
    model = built(Loop, coding=coding)
    three, two, images = captured(model, 3), captured(model, 2), pictures(3)
    scores = run(three, images, [7, 8, 9])["scores"]
    assert len(three.find(ops.Draw)) == T and three.unreached == ()
    torch.testing.assert_close(run(two, images[[2, 0]], [9, 7])["scores"], scores[[2, 0]])
    assert not torch.allclose(run(three, images, [1, 2, 3])["scores"], scores)


def test_a_draw_is_uniform_and_laid_out_along_the_batch_axis():
    draw = ops.Draw(0, (T * 2, 500), Axis(0, 2))
    first, swapped = draw([1, 2]), draw([2, 1])
    assert torch.equal(first[0::2], swapped[1::2])
    assert abs(first.mean() - 0.5) < 0.02 and len(first.unique()) > 3990


class Wrapped(nn.Module):
    def __init__(self, before=lambda x: x, steps=lambda x: T):
        super().__init__()
        self.conv, self.head, self.before, self.steps = (
            nn.Conv2d(3, 4, 8),
            nn.Linear(4, 2),
            before,
            steps,
        )

    def forward(self, x):
        drive = 4 * self.conv(self.before(x)).flatten(1).repeat(T, 1)
        spikes = Lif(self.steps(x))(drive)
        return self.head(spikes).view(T, -1, 2).mean(0)


@pytest.mark.parametrize(
    "leak",
    [
        {"before": lambda x: x - x.mean(0)},
        {"before": lambda x: x / x.max()},
        {"before": lambda x: x / x.max().item()},
        {"before": lambda x: torch.bernoulli(x) + torch.arange(len(x)).view(-1, 1, 1, 1)},
        {"before": lambda x: x + x.roll(1, 0)},
        {"steps": lambda x: T * len(x)},
    ],
)
def test_a_model_that_mixes_images_takes_them_one_at_a_time(leak):
    assert captured(built(Wrapped), 4).batch_size == 4
    assert captured(built(Wrapped, **leak), 4).batch_size == 1


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x if x.max() > 0.95 else -x,
        lambda x: x / float(x.max()),
        lambda x: torch.tensor(x.numpy()),
    ],
)
def test_a_pass_that_reads_values_is_refused_with_its_line(read):
    with pytest.raises(
        SnnauditError, match=r"test_capture.py, line \d+: .* reads a tensor's value"
    ):
        captured(built(Wrapped, before=read))


def test_randomness_that_cannot_be_seeded_is_refused():
    noise = np.random.default_rng(0)
    model = built(Wrapped, before=lambda x: x + 4 * torch.from_numpy(noise.random(x.shape)).float())
    with pytest.raises(SnnauditError, match="differs from its own forward pass"):
        captured(model)


def test_a_wrong_adapter_is_caught_by_layer(monkeypatch):
    right = frameworks.adapt

    def wrong(module):
        if adapter := right(module):
            adapter.neuron = Neuron(replace(adapter.dynamics, decay=0.95))
        return adapter

    monkeypatch.setattr(frameworks, "adapt", wrong)
    with pytest.raises(SnnauditError, match="the spikes of 'lif1, call 2'"):
        captured(built(SnnTorchLoop))


class HandWritten(nn.Module):
    def forward(self, x):
        v, total = torch.zeros_like(x), 0
        for _ in range(T):
            v.mul_(0.5).add_(x)
            fired = v > 0.3
            v[fired] = 0
            total = total + fired.float()
        return total


def test_hand_written_neurons_run_but_are_unreached():
    model = built(nn.Sequential, nn.Flatten(), nn.Linear(192, 9), HandWritten(), nn.Linear(9, 2))
    graph, images = captured(model), pictures(3, seed=4)
    assert graph.unreached == ("2",)
    torch.testing.assert_close(run(graph, images)["scores"], own_scores(model, images))


def test_weights_applied_element_by_element_are_unreached():
    class ByHand(nn.Linear):
        def forward(self, x):
            return (x[:, None] * self.weight).sum(-1)

    model = built(Wrapped)
    model.head = ByHand(4, 2)
    assert captured(model).unreached == ("head",)


def test_a_black_box_is_one_node():
    class Box(BlackBox):
        def forward(self, x):
            return torch.from_numpy(x.numpy()[:, :2, 0, 0].copy())

    graph = capture(nn.Sequential(Box()), pictures(3))
    assert (len(graph.nodes), graph.batch_size, graph.unreached) == (2, 3, ("model",))
