import snntorch as snn
import torch
from snntorch import surrogate, utils
from torch import nn

from tests.checkpoints.helpers import CLASSES, PIXELS, STEPS, Style, repeated


class Loop(nn.Module):
    """The state is passed by hand, inside the time loop."""

    def __init__(self, num_steps=STEPS, outputs=CLASSES, **options):
        super().__init__()
        self.num_steps = num_steps
        self.conv = nn.Conv2d(3, 4, 3)
        self.lif1 = snn.Leaky(0.8, spike_grad=surrogate.fast_sigmoid(), **options)
        self.fc = nn.Linear(36, outputs)
        self.lif2 = snn.Leaky(0.9, learn_beta=True, **options)

    def forward(self, x):
        mem1, mem2 = self.lif1.init_leaky(), self.lif2.init_leaky()
        spk_rec, mem_rec = [], []
        for _ in range(self.num_steps):
            spk1, mem1 = self.lif1(nn.functional.max_pool2d(self.conv(x), 2), mem1)
            spk2, mem2 = self.lif2(self.fc(spk1.view(x.size(0), -1)), mem2)
            spk_rec.append(spk2)
            mem_rec.append(mem2)
        return torch.stack(spk_rec), torch.stack(mem_rec)


def sequential():
    """One step, with hidden state and a decay for each channel."""
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        snn.Leaky(torch.linspace(0.5, 1.1, 4).view(4, 1, 1), init_hidden=True, learn_beta=True),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(36, CLASSES),
        snn.Leaky(0.9, threshold=torch.tensor([0.5, 1, 1.5]), init_hidden=True, output=True),
    )


def forward_pass(net, x):
    return sum(net(x)[0] for _ in range(STEPS))


class ResetsItself(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = sequential()

    def forward(self, x):
        utils.reset(self.net)
        return forward_pass(self.net, x)


class Recurrent(nn.Module):
    """Takes a sequence of flat images."""

    def __init__(self):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(PIXELS, 12), snn.RLeaky(0.8, linear_features=12)
        self.fc2, self.lif2 = nn.Linear(12, CLASSES), snn.Synaptic(0.6, 0.7)

    def forward(self, x):
        spk1, mem1 = self.lif1.init_rleaky()
        syn2, mem2 = self.lif2.init_synaptic()
        spk_rec = []
        for step in range(x.size(0)):
            spk1, mem1 = self.lif1(self.fc1(x[step]), spk1, mem1)
            spk2, syn2, mem2 = self.lif2(self.fc2(spk1), syn2, mem2)
            spk_rec.append(spk2)
        return torch.stack(spk_rec)


STYLES = {
    "loop": Style(Loop, lambda net, x: net(x)[0].sum(0), "inside"),
    "membranes": Style(
        lambda: Loop(reset_mechanism="zero"),
        lambda net, x: net(x)[1][-1],
        "inside",
        {"forward": {"output": 1, "readout": "last"}},
    ),
    "sequential": Style(sequential, forward_pass, "loop"),
    "resets itself": Style(ResetsItself, lambda net, x: net(x), "inside"),
    "recurrent": Style(Recurrent, lambda net, x: net(repeated(x.flatten(1))).sum(0), "time-first"),
}
