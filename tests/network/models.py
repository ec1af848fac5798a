"""Small models, each written in a style that capture must follow."""

import torch
from torch import nn
from torch.nn import functional

from snnaudit.network import Dynamics, Neuron, NeuronLayer

T = 4
LEAKY = Dynamics(decay=0.5, threshold=0.6)


class Lif(NeuronLayer):
    def __init__(self, steps=T, dynamics=LEAKY):
        super().__init__(steps)
        self._dynamics = dynamics

    def dynamics(self):
        return self._dynamics


class Cell(nn.Module):
    """One step, with the membrane held by the caller."""

    def forward(self, x, v):
        return Neuron(LEAKY)(x, v)[:2]


def over_time(layer, x):
    return layer(x.flatten(0, 1)).unflatten(0, (T, -1))


class MultiStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8))
        self.second = nn.Sequential(
            nn.AvgPool2d(2), nn.Conv2d(8, 8, 3, padding="same", bias=False), nn.BatchNorm2d(8)
        )
        self.lif1, self.lif2, self.head = Lif(), Lif(), nn.Linear(8 * 16, 2)

    def forward(self, x):
        x = self.lif1(over_time(self.first, x.unsqueeze(0).repeat(T, 1, 1, 1, 1)))
        x = self.lif2(over_time(self.second, x))
        return self.head(x.flatten(2)).mean(0)


class Attention(nn.Module):
    """Tokens last, BatchNorm behind a transpose, two heads and a shortcut of spikes."""

    def __init__(self):
        super().__init__()
        self.embed, self.embed_norm, self.lif = nn.Conv2d(3, 8, 2, 2), nn.BatchNorm2d(8), Lif()
        self.linears = nn.ModuleList(nn.Linear(8, 8) for _ in "qkvp")
        self.norms = nn.ModuleList(nn.BatchNorm1d(8) for _ in "qkvp")
        self.lifs = nn.ModuleList(Lif() for _ in "qkvpa")
        self.head = nn.Linear(8, 2)

    def project(self, index, x):
        y = self.linears[index](x.flatten(0, 1)).transpose(-1, -2)
        return self.lifs[index](self.norms[index](y).transpose(-1, -2).reshape(x.shape))

    def forward(self, x):
        x = torch.stack([x] * T).flatten(0, 1)
        x = self.lif(self.embed_norm(self.embed(x))).unflatten(0, (T, -1)).flatten(-2).mT
        q, k, v = (self.project(i, x).unflatten(-1, (2, 4)).transpose(2, 3) for i in range(3))
        mixed = ((q @ k.transpose(-2, -1)) * 0.125) @ v
        x = x + self.project(3, self.lifs[4](mixed.transpose(2, 3).reshape(x.shape)))
        return self.head(x.mean(2).mean(0))


class Loop(nn.Module):
    def __init__(self, readout="stack", feedback=False, coding=lambda x: x):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6)
        self.hidden, self.head = nn.Linear(6 * 16, 12), nn.Linear(12, 2)
        self.back = nn.Linear(12, 12) if feedback else None
        self.cell1, self.cell2, self.cell3 = Cell(), Cell(), Cell()
        self.readout, self.coding, self.steps = readout, coding, T

    def forward(self, x):
        v1 = v2 = v3 = None
        s2 = torch.zeros(len(x), 12)
        outputs, total, table = [], torch.zeros(len(x), 2), torch.zeros(self.steps, len(x), 2)
        for step in range(self.steps):
            s1, v1 = self.cell1(self.norm(self.conv(self.coding(x))), v1)
            drive = 3 * self.hidden(functional.max_pool2d(s1, 2).view(len(x), -1))
            s2, v2 = self.cell2(drive + self.back(s2) if self.back else drive, v2)
            out = self.head(s2)
            _, v3 = self.cell3(out, v3)
            outputs.append(out)
            total += out
            table[step].copy_(out)
        return {
            "stack": lambda: torch.stack(outputs).mean(0),
            "batch_first": lambda: torch.stack(outputs, dim=1).mean(1),
            "running": lambda: total / self.steps,
            "table": lambda: table.mean(0),
            "peak": lambda: torch.stack(outputs).max(0).values,
            "last_membrane": lambda: v3,
        }[self.readout]()


def built(kind, *args, **kwargs):
    """Seeded, with BatchNorm statistics that make every layer fire."""
    torch.manual_seed(0)
    model = kind(*args, **kwargs)
    for norm in model.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            norm.momentum = None
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.uniform_(norm.bias, -0.2, 0.4)
    with torch.no_grad():
        model(pictures(16, seed=1).float())
    return model.eval()


def pictures(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(count, 3, 8, 8, generator=generator, dtype=torch.float64)
