"""Unusual calls that torch accepts give the same scores through the kernels."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from snnaudit.engine import Machine
from snnaudit.engine.kernels import cuts
from snnaudit.network import Dynamics, Neuron, capture, run

STEPS, WIDTH = 4, 64


def eighths(like, *shape):
    """No order of summing these can change a spike."""
    generator = torch.Generator().manual_seed(0)
    return (torch.randint(-4, 5, shape, generator=generator) / 8).to(like.dtype)


def fire(x, v=None):
    return Neuron(Dynamics(), STEPS, keeps_state=False)(x, v).spikes


def weigh(x, bias=None):
    return functional.linear(x, eighths(x, WIDTH, x.shape[-1]), bias)


def total(x):
    return x.unflatten(0, (STEPS, -1)).sum(0)


class Net(nn.Module):
    def __init__(self, rest):
        super().__init__()
        self.rest = rest

    def forward(self, x):
        return self.rest(weigh(x.flatten(1)).repeat(STEPS, 1))


CALLS = {
    "one bias for all outputs": lambda x: total(weigh(fire(x), eighths(x, 1))),
    "a bias as a row": lambda x: total(weigh(fire(x), eighths(x, 1, WIDTH))),
    "a bias for each step": lambda x: total(weigh(fire(x), eighths(x, STEPS, WIDTH))),
    "a given first membrane": lambda x: total(weigh(fire(x, eighths(x, 1, WIDTH)))),
    "steps as a layer's inputs": lambda x: weigh(fire(x).flatten())[None],
    "a layer with no inputs": lambda x: total(weigh(fire(x)[:, :0]) + x),
}


@pytest.mark.parametrize("call", CALLS)
def test_scores_are_those_of_plain_torch(call, monkeypatch):
    # Lasting spikes are looked for wherever they can be.
    monkeypatch.setattr(cuts, "WORD_CYCLES", 0)
    monkeypatch.setattr(cuts, "LASTING_PASSES", 0)
    torch.manual_seed(0)
    model, x = Net(CALLS[call]), torch.randint(-8, 9, (1, 3, 4, 4)) / 8
    graph = capture(model, x)
    assert torch.equal(run(graph, x)["scores"], model(x))
    assert torch.equal(Machine(graph)(x, measure=True)["scores"], model(x))


READOUTS = {
    "sum": lambda y: y.sum(0),
    "mean": lambda y: y.mean(axis=0),
    "time second": lambda y: y.transpose(0, 1).sum(1),
    "two axes": lambda y: torch.stack([y, y * 0.3], 1).sum((0, 1)),
    "sigmoid": lambda y: y.mean(0).sigmoid(),
    "in place": lambda y: functional.silu(y.mean(0), inplace=True),
    "softmax over time": lambda y: (y.softmax(0) * y).sum(0),
    "normalised": lambda y: functional.normalize(y.mean(0)),
    "gated by a vector": lambda y: y[0] * (y[1] @ eighths(y, 8))[:, None],
    "an axis as a tensor": lambda y: y.sum(torch.tensor(0)),
    "logsumexp": lambda y: y.logsumexp(0),
}


@pytest.mark.parametrize("readout", READOUTS.values(), ids=READOUTS)
@pytest.mark.parametrize("steps", [5, 25])
def test_scores_do_not_depend_on_the_place_in_the_batch(readout, steps):
    def rest(x):
        drive = x[: len(x) // STEPS].repeat(steps, 1)
        spikes = Neuron(Dynamics(), steps)(drive).spikes
        scores = functional.linear(spikes, eighths(x, 8, WIDTH) / 7)
        return readout(scores.unflatten(0, (steps, -1)))

    torch.manual_seed(0)
    model, x = Net(rest), torch.randint(-8, 9, (13, 3, 4, 4)) / 8
    machine = Machine(capture(model, x))
    scores = machine(x)["scores"]
    assert machine.batch_size == len(x)
    torch.testing.assert_close(scores, model(x))
    assert torch.equal(machine(x.flip(0))["scores"].flip(0), scores)
