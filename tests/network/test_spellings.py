"""The many ways in which people write a forward pass."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import Variable
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from snnaudit import SnnauditError
from snnaudit.network import Neuron, Synapse, capture, first_steps, has_operations, ops, run
from tests.network.models import Cell, Lif, T, over_time, pictures


class Parts(nn.Module):
    """Layers for a forward pass that the test supplies."""

    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head = nn.Conv2d(3, 4, 3, np.int64(2), 1), nn.Linear(64, 2)
        self.mix = weight_norm(nn.Conv2d(4, 4, 1))
        self.deep = nn.Conv3d(3, 4, (3, 3, 1), padding=(1, 1, 0))
        self.lif, self.lif2, self.cell, self.cell2 = Lif(), Lif(), Cell(), Cell()
        self.written, self.log = forward, []

    def forward(self, x):
        return self.written(self, x)

    def train(self, mode=True):
        super().train(mode)

    def spikes(self, x):
        """[T, B, 4, 4, 4]"""
        return self.lif(over_time(self.conv, 3 * x.expand(T, *x.shape)))

    def read(self, spikes):
        return self.head(spikes.flatten(2)).mean(0)

    def loop(self, frames):
        v, spikes = None, []
        for frame in frames:
            fired, v = self.cell(3 * self.conv(frame), v)
            spikes.append(fired)
        return spikes


def captured(forward, batch=3):
    """The graph, once it has matched the untouched module on other images."""
    model, images = Parts(forward), pictures(batch, seed=7)
    graph = capture(model, pictures(batch), dtype=torch.float64)
    images = images[: graph.batch_size]
    if not graph.find(ops.Draw):
        with torch.no_grad():
            expected = model(images.float())
        torch.testing.assert_close(run(graph, images)["scores"].float(), expected)
    return graph


def between(change):
    return lambda m, x: m.read(change(m.spikes(x)))


def before(change):
    return lambda m, x: m.read(m.spikes(change(x)))


def framed(frames):
    return lambda m, x: m.read(torch.stack(m.loop(frames(x))))


def table_first(m, x):
    out = torch.zeros(T, len(x), 4, 4, 4)
    for t, fired in enumerate(m.loop([x] * T)):
        out[t] = fired
    return m.read(out)


def table_last(m, x):
    first, second, v = x.new_zeros(len(x), 4, 4, 4, T), torch.empty(len(x), 2, T), None
    for t, fired in enumerate(m.loop([x] * T)):
        first[..., t] = fired
    for t in range(T):
        second[:, :, t], v = m.cell2(9 * m.head(first[..., t].flatten(1)), v)
    return second.sum(2) / T


def numpy_table(m, x):
    out = torch.from_numpy(np.zeros((T, len(x), 4, 4, 4), np.float32))
    for t, fired in enumerate(m.loop([x] * T)):
        out[t, ...] = fired
    return m.read(out)


def conv3d(m, x):
    y = functional.max_pool3d(3 * m.deep(x.unsqueeze(-1).repeat(1, 1, 1, 1, T)), (2, 2, 1))
    return m.read(m.lif(y.permute(4, 0, 1, 2, 3)))


def keywords(m, x):
    spikes = torch.stack(tensors=m.loop([torch.clone(input=x)] * T), dim=0)
    spikes = torch.flatten(input=torch.mul(input=spikes, other=2), start_dim=2)
    return torch.mean(input=torch.matmul(input=spikes, other=m.head.weight.T), dim=0)


def logging(m, x):
    spikes = m.spikes(x)
    rate = spikes.mean().item()
    m.log += [rate * 100, f"{rate:.2f}", spikes.count_nonzero().item() / spikes.numel()]
    return m.read(spikes)


def asserting(m, x):
    assert x.min() >= 0
    spikes = m.spikes(x)
    torch._assert(spikes.max() <= 1, "not spikes")
    if torch.isnan(spikes).any().item() or not torch.equal(spikes, spikes.round()):
        raise ValueError
    return m.read(spikes)


def new_data(m, x):
    held = torch.zeros_like(x)
    held.data = held.data + x
    return m.read(m.spikes(held))


def swapped_weights(m, x):
    kept = m.head.weight.data
    m.head.weight.data = kept.sign()
    binary = m.read(m.spikes(x)).detach()
    m.head.weight.data = kept
    return binary + m.read(m.spikes(x))


def one_module_for_two_layers(m, x):
    return m.read(m.lif(9 * over_time(m.mix, m.spikes(x))))


PLAIN = {
    "table": table_first,
    "time-last tables": table_last,
    "numpy table": numpy_table,
    "conv3d": conv3d,
    "keywords": keywords,
    "logging": logging,
    "asserting": asserting,
    "new data": new_data,
    "shared neurons": one_module_for_two_layers,
    "inference mode": torch.inference_mode()(table_first),
    "iteration": framed(lambda x: x.repeat(T, 1, 1, 1, 1)),
    "unbind": framed(lambda x: torch.stack([x] * T, 1).unbind(dim=1)),
    "chunk": framed(lambda x: x.repeat(T, 1, 1, 1).chunk(T)),
    "split": framed(lambda x: torch.split(x.repeat(1, T, 1, 1), 3, dim=1)),
    "Variable": before(lambda x: Variable(x + 0)),
    "deepcopy": before(copy.deepcopy),
    "as_strided": between(lambda s: s.as_strided(s.shape, s.stride())),
    "padding": between(lambda s: functional.pad(s[..., 1:], (1, 0))),
    "dropout": between(lambda s: functional.dropout(s, 0.5, training=False)),
    "einsum": lambda m, x: torch.einsum(
        "...i,oi->...o", m.spikes(x).flatten(2), m.head.weight
    ).mean(0),
    "addmm": lambda m, x: (
        torch.addmm(m.head.bias, m.spikes(x).view(-1, 64), m.head.weight.T).view(T, -1, 2).mean(0)
    ),
    "weight on the left": lambda m, x: (m.head.weight @ m.spikes(x).flatten(2).mT).mean(0).T,
    "learnt offset": lambda m, x: m.read(m.spikes(x)) + m.head(torch.ones(1, 64)),
    "shift": between(lambda s: s.roll(1, -1)),
    "upsampling": between(lambda s: over_time(nn.Upsample(scale_factor=2), s[..., :2, :2])),
    "weight first": lambda m, x: torch.einsum(
        "ochw,tbchw->bot", [m.head.weight.view(2, 4, 4, 4), m.spikes(x)]
    ).mean(2),
}


@pytest.mark.parametrize("name", PLAIN)
def test_each_spelling_becomes_the_plain_graph(name):
    graph = captured(PLAIN[name])
    first, *later = graph.find(Synapse)
    assert (graph.batch_size, graph.timesteps, graph.unreached) == (3, T, ())
    assert first.shape == (3, *first.shape[1:]) and first.time is None
    assert len(later) == 1 + (name == "shared neurons")
    assert all(node.time and node.args[0].spikes for node in later)
    assert {node.op.steps for node in graph.find(Neuron)} == {T}
    assert first_steps(graph, 2)


def written_through_views(spikes):
    y = functional.linear(spikes, torch.eye(4))
    row, twin = y[1], Variable(y)
    y[..., 0] += 1
    twin.transpose(-1, -2)[..., 1].mul_(3)
    return y + row


@pytest.mark.parametrize(
    "change",
    [
        written_through_views,
        lambda s: functional.layer_norm(s, (4, 4)),
        lambda s: over_time(lambda y: functional.group_norm(y, 2), s),
        lambda s: over_time(nn.AdaptiveAvgPool2d(3), s).sum((3, 4), keepdim=True) * s,
        lambda s: torch.einsum("tbcik,tbcjk->tbcij", s, s),
        lambda s: s.new_tensor(1) * s + s.mean((2, 3, 4), keepdim=True),
    ],
)
def test_other_layers_keep_the_batch(change):
    assert captured(between(change)).batch_size == 3


@pytest.mark.filterwarnings("ignore:This overload")
@pytest.mark.parametrize("add", [torch.add, torch.Tensor.sub, torch.Tensor.add_])
def test_a_factor_between_two_terms_is_kept_as_alpha(add):
    graph = captured(between(lambda s: add(s * 3, 0.5, s)))
    (total,) = [node for node in graph.nodes if node.name in ("add", "sub")]
    assert (len(total.args), total.kwargs) == (2, {"alpha": 0.5})


def test_weights_may_be_swapped_during_the_pass():
    assert len({node.op for node in captured(swapped_weights).find(Synapse)}) == 3


def test_weights_that_no_chip_would_round_are_unreached():
    def spread(m, x):
        return m.read(
            over_time(lambda s: functional.conv_transpose2d(s, m.mix.weight), m.spikes(x))
        )

    assert captured(spread).unreached == ("model",)


@pytest.mark.parametrize("kind", [nn.RNN, nn.RNNCell])
@pytest.mark.parametrize("curve", ["tanh", "relu"])
def test_so_are_those_of_torchs_recurrent_layers(kind, curve):
    model = Parts(lambda m, x: m.head(m.rnn(m.spikes(x).flatten(0, 1).flatten(1))[0])[None])
    model.rnn = kind(64, 64, nonlinearity=curve)
    assert capture(model, pictures(1)).unreached == ("rnn",)


def test_copies_over_time_are_a_repeat_for_every_user():
    def shortcut(m, x):
        drive = m.conv(x).repeat(T, 1, 1, 1, 1)
        return m.read(m.lif2(drive + m.lif(drive)))

    names = [node.name for node in captured(shortcut).nodes]
    assert "repeat" not in names and names.count("Repeat") == 1


def test_a_shuffle_of_channels_keeps_a_scale_from_folding():
    scale = torch.arange(4.0).view(4, 1, 1)
    captured(
        lambda m, x: m.read(m.lif((m.conv(x)[:, [0, 2, 1, 3]] * scale).expand(T, -1, -1, -1, -1)))
    )


class Surrogate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        ctx.save_for_backward(v)
        return v.gt(0).float()


def masked(v):
    fired, spikes = v > 0, torch.zeros_like(v)
    v[fired] -= 1
    spikes[torch.where(v > 9)] += 1
    return spikes + fired


@pytest.mark.parametrize(
    "fire",
    [
        Surrogate.apply,
        masked,
        lambda v: (v > 0) * 0.3,
        lambda v: torch.where(v > 0, 1.0, 0.0),
        lambda v: v.clamp(0, 1).mul(4).to(torch.uint8).float(),
        lambda v: torch.div(v, 0.1, rounding_mode="floor"),
        lambda v: 1 - v.signbit().float(),
    ],
)
def test_any_hand_written_threshold_is_unreached(fire):
    def forward(m, x):
        drive = functional.conv_transpose2d(x.repeat(T, 1, 1, 1), m.conv.weight[:3])
        return m.read(fire(drive[:, :1, :8, :8]).unflatten(0, (T, -1)))

    assert captured(forward).unreached == ("model",)


@pytest.mark.parametrize(
    "branch",
    [
        lambda x: x if x.mean() > 0.1 else -x,
        lambda x: x if x.mean().item() > 0.1 else -x,
        lambda x: x + len(x[x < 0]),
        lambda x: x + (x < 0).nonzero().shape[0],
        lambda x: x + sum(1 for _ in torch.where(x < 0)[0]),
        lambda x: x + torch.ones(2)[: (x < 0).any().long()].sum(),
    ],
)
def test_an_image_that_takes_a_rare_branch_stops_the_run(branch):
    graph = captured(before(branch))
    images = pictures(3)[: graph.batch_size]
    images[-1] = -0.01
    with pytest.raises(SnnauditError, match=r"test_spellings.py, line \d+: .* for some image"):
        run(graph.copy(), images)


def test_a_branch_that_only_a_batch_takes_is_not_taken():
    assert captured(before(lambda x: x if x.sum() < 200 else -x)).batch_size == 1


@pytest.mark.parametrize(
    ("noise", "mean", "std"),
    [
        (functional.dropout, 1, 1),
        (lambda x: torch.empty_like(x).normal_(1, 2), 1, 2),
        (lambda x: torch.normal(x, 0.5), 1, 0.5),
        (lambda x: torch.normal(0, 3, size=x.shape), 0, 3),
        (lambda x: torch.empty_like(x).bernoulli_(0.2), 0.2, 0.4),
        (lambda x: torch.empty_like(x).uniform_(1, 4), 2.5, 0.866),
        (lambda x: torch.distributions.Bernoulli(x / 2).sample(), 0.5, 0.5),
    ],
)
def test_noise_is_drawn_afresh_from_each_images_seed(noise, mean, std):
    graph = captured(lambda m, x: noise((x * 0 + 1).flatten(1).repeat(1, 20)))
    scores = run(graph, pictures(3), [5, 6, 5])["scores"]
    assert torch.equal(scores[0], scores[2]) and not torch.equal(scores[0], scores[1])
    assert (scores.mean(), scores.std()) == pytest.approx((mean, std), abs=0.1)


@pytest.mark.parametrize("noise", [torch.poisson, lambda x: x + torch.randint(2, (8,))])
def test_other_noise_is_refused(noise):
    with pytest.raises(SnnauditError, match=r"test_spellings.py, line \d+: .* cannot be seeded"):
        captured(before(noise))


def test_a_synapse_that_also_feeds_a_feedback_loop_counts_once():
    def forward(m, x):
        v = w = None
        fired, outputs = 0, []
        for spikes in m.loop([x] * T):
            drive = m.head(spikes.flatten(1))
            other, w = m.cell(drive, w)
            fired, v = m.cell2(drive + other - fired, v)
            outputs.append(v)
        return torch.stack(outputs).mean(0)

    heads = [n for n in captured(forward).nodes if has_operations(n) and n.layer == "head"]
    assert sum(node.shape[0] for node in heads) == T * 3


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.read(m.spikes(x)[2:]),
        lambda m, x: m.head(m.spikes(x)[0].flatten(1)),
        lambda m, x: m.read(m.lif2(m.spikes(x) + m.spikes(x).mean(0))),
    ],
)
def test_a_readout_of_some_steps_has_no_early_answer(forward):
    assert first_steps(captured(forward), 2) is None


@pytest.mark.parametrize("steps", [1, 300])
def test_one_step_and_very_many(steps):
    def forward(m, x):
        frames = x[None]
        while len(frames) < steps:
            frames = torch.cat([frames, x[None]])
        return m.read(torch.stack(m.loop([frames[-1]] * steps)))

    graph = captured(forward, batch=2)
    assert (graph.batch_size, graph.timesteps, len(graph.find(Neuron))) == (2, steps, 1)
