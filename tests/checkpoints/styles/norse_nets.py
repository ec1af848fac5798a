import norse.torch as norse
import torch
from torch import nn

from tests.checkpoints.helpers import CLASSES, PIXELS, STEPS, Style, repeated

QUICK = norse.LIFParameters(tau_mem_inv=torch.tensor(400.0), v_th=torch.tensor(0.4))


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = norse.LIFRecurrentCell(PIXELS, 12, p=QUICK)
        self.fc = nn.Linear(12, CLASSES, bias=False)
        self.out = norse.LICell()

    def forward(self, x):
        s1 = so = None
        voltages = []
        for step in range(x.shape[0]):
            z, s1 = self.hidden(x[step].view(-1, PIXELS), s1)
            vo, so = self.out(self.fc(z), so)
            voltages += [vo]
        return torch.stack(voltages)


def stateful():
    return norse.SequentialState(
        nn.Conv2d(3, 4, 3),
        norse.LIFCell(QUICK),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(36, CLASSES),
        norse.LIFBoxCell(norse.LIFBoxParameters(tau_mem_inv=torch.tensor(500.0))),
    )


def carry_state(net, x):
    state, total = None, 0
    for _ in range(STEPS):
        spikes, state = net(x, state)
        total = total + spikes
    return total


def lifted():
    return norse.SequentialState(
        norse.Lift(nn.Conv2d(3, 4, 3)),
        norse.LIF(QUICK),
        nn.Flatten(2),
        nn.Linear(144, CLASSES),
        norse.LI(),
    )


STYLES = {
    "cells": Style(
        Cells,
        lambda net, x: net(repeated(x)).amax(0),
        "time-first",
        {"forward": {"readout": "max"}},
    ),
    "stateful": Style(stateful, carry_state, "loop"),
    "lifted": Style(
        lifted,
        lambda net, x: net(repeated(x))[0][-1],
        "time-first",
        {"forward": {"readout": "last"}},
    ),
}
