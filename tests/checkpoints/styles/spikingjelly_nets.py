from spikingjelly.activation_based import functional, layer, neuron
from torch import nn

from tests.checkpoints.helpers import CLASSES, PIXELS, STEPS, Style, repeated


def single_step():
    return nn.Sequential(
        layer.Flatten(),
        layer.Linear(PIXELS, 12, bias=False),
        neuron.LIFNode(tau=3.0, v_reset=-0.2),
        layer.Linear(12, CLASSES),
        neuron.IFNode(v_reset=None),
    )


def multi_step():
    net = nn.Sequential(
        layer.Conv2d(3, 4, 3),
        layer.BatchNorm2d(4),
        neuron.ParametricLIFNode(init_tau=2.5),
        layer.MaxPool2d(2, 2),
        layer.SeqToANNContainer(nn.Flatten(), nn.Linear(36, 12)),
        neuron.LIFNode(decay_input=False),
        layer.Dropout(),
        layer.Linear(12, CLASSES),
    )
    functional.set_step_mode(net, "m")
    return net


class Residual(nn.Module):
    def __init__(self, T=STEPS):
        super().__init__()
        self.T = T
        self.stem = nn.Sequential(layer.Conv2d(3, 4, 3), neuron.IFNode())
        self.block = nn.Sequential(layer.Conv2d(4, 4, 3, padding=1), neuron.LIFNode())
        self.head = nn.Sequential(layer.Flatten(), layer.Linear(144, 2 * CLASSES))
        self.vote = nn.Sequential(neuron.LIFNode(), layer.VotingLayer(2))
        functional.set_step_mode(self, "m")

    def forward(self, x):
        x = self.stem(x.unsqueeze(0).repeat(self.T, 1, 1, 1, 1))
        return self.vote(self.head(x + self.block(x))).mean(0)


class MembraneReadout(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = single_step()[:-1]
        self.integrator = neuron.IFNode(v_threshold=float("inf"))

    def forward(self, x):
        functional.reset_net(self)
        for _ in range(STEPS):
            self.integrator(self.body(x))
        return self.integrator.v


STYLES = {
    "single step": Style(single_step, lambda net, x: sum(net(x) for _ in range(STEPS)), "loop"),
    "multi-step": Style(multi_step, lambda net, x: net(repeated(x)).mean(0), "time-first"),
    "residual": Style(Residual, lambda net, x: net(x), "inside"),
    "membrane": Style(MembraneReadout, lambda net, x: net(x), "inside"),
}
